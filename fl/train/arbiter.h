/* The arbiter in training. It holds the private key and no data. */
#ifndef VFL_TRAIN_ARBITER_H
#define VFL_TRAIN_ARBITER_H

#include "fl/protocol/checkpoint.h"
#include "fl/train/problem.h"

typedef struct {
    vfl_party *party;
    vfl_problem problem;
    size_t size;     /* everyone's columns */
    uint8_t *active; /* the lanes that are being evaluated */
    vfl_checkpoint checkpoint;
    double *message; /* scratch: a number and a vector */

    /* Of the last Hessian, at the leader: the inverse where there is one, the projection on the
     * rest, and the rank. */
    double *inverse, *null;
    size_t rank;
} vfl_arbiter;

/* arbiter.c: the whole role. */
VFL_MUST_USE vfl_status vfl_play_arbiter(vfl_party *party, vfl_error *err);

/* serve.c: the arbiter's part in vfl_find_anchors and in vfl_evaluate. */
VFL_MUST_USE vfl_status vfl_serve_anchors(vfl_arbiter *arbiter, vfl_error *err);
VFL_MUST_USE vfl_status vfl_serve_evaluation(vfl_arbiter *arbiter, size_t batch, vfl_error *err);

/* serve.c: its part in vfl_total_losses. */
VFL_MUST_USE vfl_status vfl_serve_losses(vfl_arbiter *arbiter, vfl_error *err);

/* serve.c: take each data party's part of a vector, and give each its part. With `number`, a
 * party's message starts with one more: on the way in they are summed. */
VFL_MUST_USE vfl_status vfl_collect(vfl_arbiter *arbiter, const char *kind, double *number,
                                    double *vector, vfl_error *err);
VFL_MUST_USE vfl_status vfl_distribute(vfl_arbiter *arbiter, const char *kind, const double *number,
                                       const double *vector, vfl_error *err);

/* steer.c: run the quasi-Newton method for every lane. */
VFL_MUST_USE vfl_status vfl_steer_lbfgs(vfl_arbiter *arbiter, vfl_error *err);

/* covariance.c: its part in vfl_send_hessian, vfl_solve_directly and vfl_standard_errors. */
VFL_MUST_USE vfl_status vfl_take_hessian(vfl_arbiter *arbiter, vfl_error *err);
VFL_MUST_USE vfl_status vfl_serve_newton_step(vfl_arbiter *arbiter, vfl_error *err);
VFL_MUST_USE vfl_status vfl_serve_covariance(vfl_arbiter *arbiter, vfl_error *err);

#endif
