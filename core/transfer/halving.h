/* The halving link: integer shares of factor * shape(own + s), for the sigmoid or its slope. The
 * holder has `own` and the factor, and the two have integer shares of s, with |s| <= range.
 *
 * The shares are taken modulo 4 range, and b is the chooser's. On each half of that circle the
 * holder knows the function of b that is wanted, because only one turn puts s within its range. The
 * state is that function's Chebyshev coefficients on an interval that contains b. Each bit of b
 * picks a half of it, on which fewer terms are needed, until one is left. The sigmoid's integral at
 * the interval's centre rides along. Each value lives modulo a power of two that is `spare_bits`
 * wider than its largest size, so read as signed, its shares add up to it as integers and each
 * party can round its own. A value wraps with a chance under 2^-spare_bits.
 *
 * Values are within 2.5 times the precision's error, and integrals within 10 times, for each unit
 * of factor. Large factors take the place of fractional bits, which adds a rounding error without
 * bias, far under the heaviest row's own. The plan and the maps use only arithmetic that IEEE 754
 * fixes, so all machines agree on them. */
#ifndef VFL_TRANSFER_HALVING_H
#define VFL_TRANSFER_HALVING_H

#include "core/base/arena.h"
#include "core/family/form.h"
#include "core/transfer/steps.h"

#define VFL_HALVING_MAX_RANGE 128
#define VFL_HALVING_MAX_STEPS 48

typedef struct {
    vfl_shape shape;
    vfl_precision precision;
    uint32_t range;       /* from 1 to VFL_HALVING_MAX_RANGE */
    unsigned factor_bits; /* factors are from 0 to 2^this */
    unsigned spare_bits;  /* up to 48 */
    bool integral;        /* is wanted too */
} vfl_halving_request;

typedef struct {
    vfl_steps steps;
    /* Set these before a run. Shares have VFL_SHARE_BITS fractional bits. */
    const vfl_i128 *scores;      /* of s */
    const double *own, *factors; /* the holder's, which are all 0 and all 1 if NULL */
    vfl_i128 *values, *integrals;

    vfl_halving_request request;
    int fraction_bits;
    struct vfl_halving_step {
        size_t terms;
        uint8_t *widths; /* in bytes: the integral's, then the terms' */
        int64_t *map;    /* from the last step's state to this one's, on the upper half */
    } plan[VFL_HALVING_MAX_STEPS];
    size_t nodes;
    double *growth, *projection; /* for the first step: e^x at its nodes, and from there to terms */
} vfl_halving;

/* Its arrays live in `arena`. */
VFL_MUST_USE vfl_status vfl_halving_plan(vfl_halving *out, vfl_arena *arena,
                                         vfl_halving_request request, vfl_error *err);

#endif
