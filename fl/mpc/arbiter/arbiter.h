/* The scheme with an arbiter (scheme.h). The data parties share a seed that it lacks, so they can
 * hand it masked numbers, let it do the one step that is not linear, and take the masks off
 * afterwards. */
#ifndef VFL_MPC_ARBITER_ARBITER_H
#define VFL_MPC_ARBITER_ARBITER_H

#include "core/link/wide.h"
#include "fl/mpc/scheme.h"

VFL_MUST_USE vfl_status vfl_dealer_share(vfl_party *party, vfl_sharing *task, vfl_error *err);
VFL_MUST_USE vfl_status vfl_dealer_curvature(const vfl_curving *task, double *out, vfl_error *err);
VFL_MUST_USE vfl_status vfl_dealer_variances(const vfl_curving *task, vfl_inverting *asked,
                                             vfl_error *err);
VFL_MUST_USE vfl_status vfl_dealer_weigh(vfl_party *party, vfl_i128 *shares, size_t count,
                                         size_t owner, const double *factors, unsigned bits,
                                         vfl_error *err);
VFL_MUST_USE vfl_status vfl_dealer_rank(vfl_party *party, const vfl_ranking *task, vfl_error *err);
void vfl_dealer_free(vfl_party *party);

/* Multiply shared integers by one party's numbers, modulo 2^(64 words), and divide them by 2^shift.
 */
typedef struct {
    size_t owner;
    const double *factors;
    int factor_bits; /* fractional */
    size_t words, shift;
    size_t result_bits; /* bounds the results; with `shift` and 42 more, it fits the words */
} vfl_scaling;

VFL_MUST_USE vfl_status vfl_dealer_scale(vfl_party *party, vfl_wide *shares, size_t count,
                                         const vfl_scaling *by, vfl_error *err);

#endif
