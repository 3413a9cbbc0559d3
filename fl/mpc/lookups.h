/* Functions of a shared score that the guest and its partner find by look-ups
 * (core/transfer/lookup.h), under either protocol.
 *
 * Both shares are taken modulo a circle that is a little longer than the range, and the circle is
 * cut into cells. The partner knows the cell of its share, and its place within it. For each cell
 * the guest knows what the score would be at its start, because only one turn of the circle puts it
 * in range. Other parties may call these functions, to no effect. */
#ifndef VFL_MPC_LOOKUPS_H
#define VFL_MPC_LOOKUPS_H

#include "fl/mpc/party.h"

/* z = own + s, for some rows. */
typedef struct {
    size_t count;
    vfl_i128 *shares;            /* of s */
    uint32_t range;              /* bounds s */
    const double *own, *factors; /* the guest's; NULL for zeros and for ones */
} vfl_shared_scores;

/* Shrink the range about 15 times, down to a little over `margin`. Afterwards s stands for all of
 * z, and `own` is NULL. A z within the margin is unchanged, and any other stays beyond it. Unless
 * `excess` is NULL, it gains shares of factor * |what was taken off z| / 2. */
VFL_MUST_USE vfl_status vfl_clamp_scores(vfl_party *party, vfl_shared_scores *scores,
                                         uint32_t margin, vfl_i128 *excess, vfl_error *err);

#define VFL_EXPONENTIAL_MAX_RANGE 63

/* Shares of factor * e^z, to 8 digits or to 2^-31. A value that would be over 2^27 comes out
 * between that and 2^30. */
VFL_MUST_USE vfl_status vfl_exponentiate(vfl_party *party, vfl_i128 *out,
                                         const vfl_shared_scores *scores, vfl_error *err);

#endif
