/* What a device does for glm.h: one pass over the dense columns, at given coefficients.
 * The GPU module's table is "vfl_gpu_pass". */
#ifndef VFL_MODEL_PASS_H
#define VFL_MODEL_PASS_H

#include "core/model/glm.h"

typedef struct {
    const double *w;
    const double *offset; /* in place of the problem's, unless NULL */
    bool expected;        /* as in vfl_family_row */
    size_t sampling;      /* read one tile of rows in this many; always 1 on a GPU */

    /* Weighted sums over the rows. */
    double weight, loss;
    double *gradient;
    double *hessian; /* NULL, or gets at least its lower triangle, row j at hessian + j * stride */
    size_t stride;

    double *residual, *curvature; /* both NULL, or they get each row's terms (row.h) */
    bool streamed;                /* set if rows had to be sent that will not stay */
} vfl_pass;

typedef struct vfl_pass_ops {
    /* *state is NULL, or is from an earlier problem with the same x, which a GPU then keeps. */
    vfl_status (*open)(void **state, const vfl_glm_problem *problem, vfl_error *err);
    void (*close)(void *state); /* accepts NULL */
    vfl_status (*run)(void *state, vfl_pass *pass, vfl_error *err);
} vfl_pass_ops;

extern const vfl_pass_ops vfl_cpu_pass;

#endif
