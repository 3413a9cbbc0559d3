/* The pooled Gram matrix or Hessian, for the solver's steps and for standard errors.
 *
 * Its block between two parties holds whole rows of each. So the guest gets the matrix only if
 * every host is open. Otherwise it gets only what it needs of the inverse: Newton's steps and
 * single variances. An arbiter has the matrix in the parties' secret bases; two parties share its
 * inverse. */
#ifndef VFL_MPC_CURVATURE_H
#define VFL_MPC_CURVATURE_H

#include "fl/mpc/session.h"

/* The sum over some training rows of weight * u u', where u is all the parties' columns. */
typedef struct {
    uint32_t part;
    /* Whether the weights are the session's `values`, on that part. If not, they are all 1. */
    bool weighted;
    /* The rest is for a matrix that stays closed. The guest's u is X map. Its own block gains
     * `own_penalty`, and each host's B'B times `penalty`, which stays the guest's secret. */
    const double *map, *own_penalty;
    double penalty;
} vfl_curvature_task;

/* The matrix itself, on the columns as they are served, with no penalty. Between two parties, only
 * the Gram matrix is cheap. */
VFL_MUST_USE vfl_status vfl_ask_open_curvature(double *out, vfl_session *session,
                                               const vfl_curvature_task *task, vfl_error *err);

/* The matrix times `unit` becomes the session's metric. The guest gets its `least`, and from an
 * arbiter its `null` (core/solver/metric.h). Between two parties, it must be weighted. */
VFL_MUST_USE vfl_status vfl_ask_metric(double *least, double *null, vfl_session *session,
                                       const vfl_curvature_task *task, double unit, vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_curvature(vfl_session *session, const vfl_request *request,
                                             vfl_error *err);

/* That metric's inverse times a gradient. */
VFL_MUST_USE vfl_status vfl_ask_newton_step(double *out, vfl_session *session,
                                            const double *gradient, vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_newton_step(vfl_session *session, const vfl_request *request,
                                               vfl_error *err);

/* For standard errors. The task is on all the rows, and weighted. For a sandwich, the session's
 * `losses` hold each row's residual. */
typedef struct {
    bool robust;
    /* If every host is open: the Hessian, and for a sandwich the sum of the squares of the
     * clusters' gradients. They are on the columns as served. */
    double *hessian, *meat;
    /* If not: the variance of each of the guest's coefficients, and then of centring . w, summed
     * over the parties. It is NaN where there is none. If `shared`, each host keeps its own in its
     * session. */
    bool shared;
    const double *centring; /* the guest's part */
    double *variances;
    uint64_t rank; /* of the Hessian */
} vfl_variance_request;

VFL_MUST_USE vfl_status vfl_ask_variances(vfl_variance_request *asked, vfl_session *session,
                                          const vfl_curvature_task *task, vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_variances(vfl_session *session, const vfl_request *request,
                                             vfl_error *err);

#endif
