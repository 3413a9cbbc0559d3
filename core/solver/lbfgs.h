/* The arbiter's quasi-Newton method, for a caller that does the evaluations. It keeps every pair of
 * a step and its change of gradient, and its line search allows for 1e-6 of noise in the loss.
 *
 * After each evaluation call vfl_lbfgs_judge. If that accepts the trial point, get a direction from
 * vfl_lbfgs_turn or vfl_proximal_turn and call vfl_lbfgs_aim. Then move to the last accepted point
 * plus step * direction, which is the answer once the state is no longer VFL_LBFGS_RUNNING. */
#ifndef VFL_SOLVER_LBFGS_H
#define VFL_SOLVER_LBFGS_H

#include "core/base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    VFL_LBFGS_RUNNING,
    VFL_LBFGS_CONVERGED,
    VFL_LBFGS_STOPPED,   /* out of passes, or the line search found nothing */
    VFL_LBFGS_UNBOUNDED, /* the loss flattens out along `direction`, and has no minimum */
} vfl_lbfgs_state;

/* With `vectors`, this is all that has to be saved. Checkpoints hold it as it lies in memory. */
typedef struct {
    uint64_t state, evaluations, pairs;
    uint64_t trials, bracketed; /* in this line search */
    uint64_t small_steps;       /* in a row */
    double start_square;        /* the squared length of the starting point; the caller sets it */
    double loss;                /* at the last accepted point */
    double lowest;              /* at any accepted point */
    double step, max_step;
    double slope;          /* along the direction, at the last accepted point */
    double penalty_change; /* of the L1 term, over a whole step */
} vfl_lbfgs_scalars;

typedef struct {
    size_t size;
    bool proximal;   /* the objective has an L1 term */
    bool may_escape; /* nothing guarantees that it has a minimum */
    vfl_lbfgs_scalars is;
    double *vectors; /* direction, gradient, displacement, then s and y of each pair */
} vfl_lbfgs;

/* Start it as {.size, .proximal, .may_escape}, then make room for `pairs` pairs, keeping what is
 * there. The caller frees `vectors`. */
VFL_MUST_USE vfl_status vfl_lbfgs_reserve(vfl_lbfgs *solver, size_t pairs, vfl_error *err);

static inline size_t vfl_lbfgs_values(const vfl_lbfgs *solver, size_t pairs)
{
    return (3 + 2 * pairs) * solver->size;
}

static inline double *vfl_lbfgs_direction(const vfl_lbfgs *solver)
{
    return solver->vectors;
}

static inline double *vfl_lbfgs_gradient(const vfl_lbfgs *solver)
{
    return solver->vectors + solver->size;
}

/* A pair's s, with its y after it. */
static inline double *vfl_lbfgs_pair(const vfl_lbfgs *solver, size_t pair)
{
    return solver->vectors + vfl_lbfgs_values(solver, pair);
}

/* Take the objective at the trial point, and the gradient of its smooth part. */
VFL_MUST_USE vfl_status vfl_lbfgs_judge(vfl_lbfgs *solver, bool *accepted, double loss,
                                        const double *gradient, vfl_error *err);

/* The inverse Hessian that the pairs correct is this multiple of the identity. */
double vfl_lbfgs_scaling(const vfl_lbfgs *solver);

VFL_MUST_USE vfl_status vfl_lbfgs_turn(vfl_lbfgs *solver, vfl_error *err);

/* Choose the first step along the new direction, or stop. No step will pass `max_step`. */
void vfl_lbfgs_aim(vfl_lbfgs *solver, double max_step);

/* Whether an unpenalised loss is too flat along the direction for its optimum there to be trusted.
 */
bool vfl_lbfgs_is_flat(const vfl_lbfgs *solver);

/* Stop at the last accepted point, if still running. */
void vfl_lbfgs_give_up(vfl_lbfgs *solver);

/* A guess at the evaluations still to come, from how fast the steps have shrunk. */
double vfl_lbfgs_remaining(const vfl_lbfgs *solver);

#endif
