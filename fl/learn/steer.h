/* Steering one lane. The data parties give the solver their gradients in their secret bases, side
 * by side, and take their steps back in those bases. The solver runs an ordinary quasi-Newton
 * method on them (core/solver/lbfgs.h), and knows nothing of rows or ciphertexts. Only leaders take
 * part. */
#ifndef VFL_LEARN_STEER_H
#define VFL_LEARN_STEER_H

#include "fl/learn/curvature.h"

typedef struct {
    vfl_objective *objective;
    size_t lane;
    vfl_basis basis;
    double *start, *base,
        *direction; /* a data party's first and last accepted points, and its line */
    double *message;
    vfl_lbfgs solver; /* the rest is the solver's */
    double *hidden;
    double trial_value, tolerance;
} vfl_steering;

/* What the solver tells a data party: go to the last accepted point plus `length` times the
 * direction. */
typedef struct {
    uint32_t state; /* a vfl_lbfgs_state */
    uint32_t flat;  /* by vfl_lbfgs_is_flat, and this party's columns have a hand in it */
    double length, passes_left;
    double fall; /* of the objective, as the solver expects */
} vfl_step;

/* Its arrays live in `arena`, but for the solver's own. */
VFL_MUST_USE vfl_status vfl_steering_open(vfl_steering *out, vfl_arena *arena,
                                          vfl_objective *objective, const double *gram, size_t lane,
                                          vfl_error *err);

/* The solver gets the gradient in `hidden`, and the guest's `value` in `trial_value`. */
VFL_MUST_USE vfl_status vfl_steer_report(vfl_steering *s, double value, vfl_error *err);

/* The solver takes a new metric. The data parties mark their columns that it cannot tell apart. */
VFL_MUST_USE vfl_status vfl_steer_measure(vfl_steering *s, const double *metric, bool *copies,
                                          vfl_error *err);

/* Accept the trial point, and find the next direction. */
VFL_MUST_USE vfl_status vfl_steer_turn(vfl_steering *s, vfl_error *err);

/* Move to the next trial point, or to the answer. */
VFL_MUST_USE vfl_status vfl_steer_step(vfl_steering *s, vfl_step *step, vfl_error *err);

/* Leave the sample: the line now runs from the start to where we are. */
VFL_MUST_USE vfl_status vfl_steer_to_all_rows(vfl_steering *s, vfl_error *err);

#endif
