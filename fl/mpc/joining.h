/* The steps of a data party's pipeline (fl/data/dataset.h) that need the other parties, or its own
 * shards. Every shard reads the whole file, and takes the leader's rows and encoder. */
#ifndef VFL_MPC_JOINING_H
#define VFL_MPC_JOINING_H

#include "fl/data/dataset.h"
#include "fl/mpc/party.h"

#define VFL_DIGEST_BYTES 32

/* Join the file that was read last. */
VFL_MUST_USE vfl_status vfl_data_align(vfl_rows *out, vfl_dataset *data, vfl_party *party,
                                       vfl_error *err);

/* The guest tells the hosts the places of the joined rows. */
VFL_MUST_USE vfl_status vfl_data_place(vfl_places *out, vfl_dataset *data, vfl_party *party,
                                       vfl_rows joined, vfl_error *err);

/* The other shards take the leader's encoder. */
VFL_MUST_USE vfl_status vfl_data_share_encoder(vfl_dataset *data, vfl_party *party, vfl_error *err);

/* A digest of all that a pass reads, on which the shards must agree. */
VFL_MUST_USE vfl_status vfl_data_digest(uint8_t digest[VFL_DIGEST_BYTES],
                                        const vfl_encoded *encoded, vfl_party *party,
                                        vfl_error *err);

#endif
