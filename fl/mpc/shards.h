/* A party may have several shards, each with processors or a GPU of its own. The first, its leader,
 * plays the party's whole part in the protocol. The others only take a part of its two largest
 * jobs: encrypting its rows, and holding the other parties' rows and raising them to its shares. */
#ifndef VFL_MPC_SHARDS_H
#define VFL_MPC_SHARDS_H

#include "core/cipher/held.h"
#include "fl/mpc/keys.h"

/* What a shard other than the leader does, between the leader's next two calls. The first comes
 * once the leader has chosen its device. */
VFL_MUST_USE vfl_status vfl_shard_serve(vfl_party *party, vfl_error *err);
VFL_MUST_USE vfl_status vfl_shards_begin(vfl_party *leader, vfl_error *err);
VFL_MUST_USE vfl_status vfl_shards_dismiss(vfl_party *leader, vfl_error *err);

/* Encrypt whole plaintexts under our own key. */
VFL_MUST_USE vfl_status vfl_shards_encrypt(vfl_party *leader, uint64_t *wire, const uint64_t *plain,
                                           size_t count, vfl_error *err);

/* Another party's encrypted rows (core/cipher/held.h), of which shard s holds part s. */
typedef struct {
    vfl_party *party;
    size_t slot, owner;
    size_t rows, width; /* the width is 0 until it is opened */
    vfl_held *held;
} vfl_store;

/* It replaces any with the same slot, which is under VFL_STORE_SLOTS, and the same owner. */
#define VFL_STORE_SLOTS 4
VFL_MUST_USE vfl_status vfl_store_open(vfl_store *out, vfl_party *leader, size_t slot, size_t owner,
                                       size_t rows, size_t width, vfl_error *err);

/* Rows arrive in order. */
VFL_MUST_USE vfl_status vfl_store_add(const vfl_store *store, const uint64_t *wire, vfl_span rows,
                                      vfl_error *err);

/* The product of those rows, each raised to its scalar: `width` ciphertexts, not re-randomised. */
VFL_MUST_USE vfl_status vfl_store_raise(const vfl_store *store, uint64_t *wire,
                                        const vfl_i128 *scalars, vfl_span rows, vfl_error *err);
void vfl_store_close(vfl_store *store);

#endif
