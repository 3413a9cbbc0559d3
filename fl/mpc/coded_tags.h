/* The messages that give the guest its tags through a coded table (core/match/coded_table.h).
 *
 * The guest proposes one if it has no GPU for the curve. A host may decline, and the two then use
 * the curve (oblivious_tags.h). */
#ifndef VFL_MPC_CODED_TAGS_H
#define VFL_MPC_CODED_TAGS_H

#include "core/match/coded_table.h"
#include "fl/mpc/party.h"

#define VFL_LEAST_CODED_KEYS 4096 /* fewer take no longer on the curve than the base transfers */

/* The guest's, to one host. Its holder wipes it. */
typedef struct {
    uint64_t keys; /* 0 if there is no proposal */
    vfl_curve_point offer;
    vfl_scalar secret;
} vfl_table_proposal;

/* Every host waits for this before it makes its tags, even if `keys` is 0. */
VFL_MUST_USE vfl_status vfl_propose_table(vfl_table_proposal *out, vfl_party *party, size_t host,
                                          size_t keys, vfl_error *err);

/* If the host takes up the proposal, `tags` gets what stands for each key's point. */
VFL_MUST_USE vfl_status vfl_send_table(bool *taken, vfl_curve_point *tags, vfl_party *party,
                                       size_t host, const vfl_table_proposal *proposal,
                                       vfl_ids keys, vfl_error *err);

/* The host's side of both. It declines a table of fewer than `least` keys. *keys is 0 unless it has
 * a table, which it can then tag its rows by. Free the table's arena even if this fails. */
VFL_MUST_USE vfl_status vfl_receive_table(vfl_coded_table *table, size_t *keys, vfl_party *party,
                                          size_t least, vfl_error *err);

#endif
