/* The objective of glm.h and its derivatives, over dense and sparse columns together. */
#ifndef VFL_MODEL_OBJECTIVE_H
#define VFL_MODEL_OBJECTIVE_H

#include "core/dense/sparse.h"
#include "core/model/pass.h"

typedef struct {
    const vfl_glm_problem *problem;
    size_t columns;
    double l2;       /* the problem's, until it is changed */
    bool expected;   /* as in vfl_pass */
    size_t sampling; /* as in vfl_pass; 1 until it is changed, and with sparse columns */

    /* From the latest evaluation. The derivatives include l2, but not l1. */
    double value, mean_loss, weight;
    double *gradient;
    double *hessian;   /* both triangles; NULL if there are too many sparse columns to form it */
    double *curvature; /* with sparse columns: the Hessian is X' diag(curvature) X, plus l2 */
    bool streamed;

    double *offset, *residual;
    vfl_glm_cache *cache; /* the problem's, or own_cache */
    vfl_glm_cache own_cache;
} vfl_glm_objective;

/* The arrays live in `arena`. Close the objective even if opening it fails. */
VFL_MUST_USE vfl_status vfl_glm_objective_open(vfl_glm_objective *out, vfl_arena *arena,
                                               const vfl_device *device,
                                               const vfl_glm_problem *problem, vfl_error *err);
void vfl_glm_objective_close(vfl_glm_objective *objective);

/* Without `hessian`, that array is left as it was. The value is not finite if a score overflows. */
VFL_MUST_USE vfl_status vfl_glm_objective_evaluate(vfl_glm_objective *objective, const double *w,
                                                   bool hessian, vfl_error *err);

static inline vfl_sign vfl_glm_sign(const vfl_glm_problem *problem, size_t column)
{
    return problem->signs != NULL ? problem->signs[column] : VFL_SIGN_FREE;
}

/* Fill in the covariance of a converged fit, in `arena`. The Hessian must be formed. */
VFL_MUST_USE vfl_status vfl_glm_covariance(vfl_glm_result *out, vfl_arena *arena,
                                           vfl_glm_objective *objective, vfl_error *err);

#endif
