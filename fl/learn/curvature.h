/* The metric that the quasi-Newton method starts from: the pooled Gram matrix or Hessian, in the
 * solver's coordinates. If every host is open, the guest has it. If every host is closed, the guest
 * gets only Newton's steps. With hosts of both kinds there is none, and the fit takes some more
 * passes.
 */
#ifndef VFL_LEARN_CURVATURE_H
#define VFL_LEARN_CURVATURE_H

#include "core/solver/lbfgs.h"
#include "fl/learn/whitening.h"

typedef struct {
    const vfl_whitening *whitening;
    bool gram_pays, hessian_pays;
    bool hessian_after_sample; /* at once; or else it waits until the steps shrink slowly */
    size_t hessian_price, sample_price; /* in passes over all the rows, and over the sample */
    bool open;
    vfl_metric metric; /* if so */
    bool measured;
} vfl_curvature;

vfl_curvature vfl_curvature_plan(const vfl_whitening *whitening);
void vfl_curvature_free(vfl_curvature *curvature);

/* Give the solver a new metric: the Hessian at `w`, or if that is NULL the Gram matrix. `null` gets
 * a unit vector in its null space, or zeros. */
VFL_MUST_USE vfl_status vfl_measure_curvature(vfl_curvature *curvature, vfl_lbfgs *solver,
                                              double *null, const double *w,
                                              vfl_precision precision, vfl_error *err);

/* Give the solver the metric's inverse times its gradient. `scratch` has room for that. */
VFL_MUST_USE vfl_status vfl_precondition(const vfl_curvature *curvature, vfl_lbfgs *solver,
                                         double *scratch, vfl_error *err);

#endif
