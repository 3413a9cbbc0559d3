/* The plaintext fit, for someone who holds every column: `vfl fit`, and the guest-only baseline.
 * It minimises weighted mean loss + l2 / 2 |w|^2 + l1 |w|_1, leaving column 0, the intercept, free.
 */
#ifndef VFL_MODEL_GLM_H
#define VFL_MODEL_GLM_H

#include "core/base/arena.h"
#include "core/dense/matrix.h"
#include "core/device/device.h"
#include "core/model/family.h"

typedef struct {
    const vfl_matrix *x; /* standardised, after a column of ones */
    const double *y;
    const double *weight, *offset; /* either may be NULL */
    vfl_family_kind family;
    double l2, l1;
    size_t max_passes;
    bool covariance; /* also invert the Hessian */
} vfl_glm_problem;

/* Its arrays live in the caller's arena. */
typedef struct {
    double *w;
    bool converged;
    size_t passes;
    double *loss;       /* the objective after each pass */
    double *covariance; /* columns x columns, if asked for and the Hessian has an inverse */
    bool *collinear;    /* the columns that earlier ones explain */
} vfl_glm_result;

VFL_MUST_USE vfl_status vfl_glm_fit(vfl_glm_result *out, vfl_arena *arena, const vfl_device *device,
                                    const vfl_glm_problem *problem, vfl_error *err);

#endif
