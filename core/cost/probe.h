/* Measuring a device's rates for plaintext algebra. The GPU module's table is "vfl_gpu_probe". */
#ifndef VFL_COST_PROBE_H
#define VFL_COST_PROBE_H

#include "core/cost/rates.h"

/* Fill in the kinds from VFL_COST_TRANSFER to VFL_COST_TRIANGULAR_SOLVES, and add the time that the
 * device's BLAS takes to start, if it has not yet, to VFL_COST_START. */
VFL_MUST_USE vfl_status vfl_probe(vfl_device_rates *rates, const vfl_device *device,
                                  vfl_error *err);

typedef struct {
    /* The time of one VFL_COST_DOT or VFL_COST_TRIANGULAR_SOLVES of order n, with the operands in
     * place. The others are timed through the passes of a fit. */
    vfl_status (*time)(double *seconds, vfl_cost_kind kind, size_t n, vfl_error *err);
} vfl_probe_ops;

#define VFL_PROBE_REPEATS 5 /* the fastest counts */

#endif
