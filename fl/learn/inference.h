/* Standard errors, from the inverse of the Hessian. */
#ifndef VFL_LEARN_INFERENCE_H
#define VFL_LEARN_INFERENCE_H

#include "fl/learn/objective.h"

typedef struct {
    /* By served column, on the true scale; NaN where there is none. The first is the pooled
     * intercept's on the raw scale. Unless every host is open, only the guest's own are filled in.
     */
    double *errors;
    double factor; /* turns a closed host's variances into the model's */
    double dispersion, freedom;
    double clusters; /* the people that they rest on, if rows are grouped; or 0 */
} vfl_inference;

/* `out` brings `errors`. `w` is the fitted model, and `loss` its mean loss. */
VFL_MUST_USE vfl_status vfl_infer(vfl_inference *out, vfl_objective *objective, const double *w,
                                  double loss, vfl_error *err);

#endif
