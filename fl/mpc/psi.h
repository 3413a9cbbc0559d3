/* Private set intersection, by Diffie-Hellman on ristretto255. For align.c alone.
 *
 * Each party hashes its ids to points, multiplies them by a fresh secret scalar and sends them in a
 * random order. Each multiplies what it gets by its own scalar, so equal ids end as equal points,
 * and only the guest sees both sides' results. The guest learns which of its ids each host holds,
 * a host learns the ids that all parties hold, and each learns how many ids the other has. A host
 * with a shorter id also learns how many of the guest's rows each of its own joins. */
#ifndef VFL_MPC_PSI_H
#define VFL_MPC_PSI_H

#include "fl/mpc/align.h"

/* Our rows for the common ids, in `arena` and in no particular order. */
VFL_MUST_USE vfl_status vfl_psi(uint32_t **rows, size_t *count, vfl_arena *arena, vfl_party *party,
                                vfl_ids ids, vfl_error *err);

#endif
