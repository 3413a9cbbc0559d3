/* A quasi-Newton method for a caller that does the evaluations. It starts from a metric, which is a
 * Gram matrix or a Hessian, and corrects that by every later pair of a step and its change of
 * gradient. Its line search allows for noise in the loss.
 *
 * After each evaluation call vfl_lbfgs_judge. If that accepts the trial point, give it the metric's
 * inverse times its gradient with vfl_lbfgs_precondition, and again after any new metric. So the
 * metric may be another party's secret. Then get a direction from vfl_lbfgs_turn or
 * vfl_proximal_turn, and call vfl_lbfgs_aim. Move to the last accepted point plus step * direction,
 * which is the answer once the state is no longer VFL_LBFGS_RUNNING. */
#ifndef VFL_SOLVER_LBFGS_H
#define VFL_SOLVER_LBFGS_H

#include "core/solver/metric.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    VFL_LBFGS_RUNNING,
    VFL_LBFGS_CONVERGED,
    VFL_LBFGS_STOPPED,   /* out of passes, or the line search found nothing */
    VFL_LBFGS_UNBOUNDED, /* the loss flattens out along `direction`, and has no minimum */
} vfl_lbfgs_state;

/* Start it with the first four fields and `separated`; then call vfl_lbfgs_open and _start. */
typedef struct {
    size_t size;
    bool proximal;   /* the objective has an L1 term */
    bool may_escape; /* nothing guarantees that it has a minimum */
    double relative; /* the least tolerance, as a share of the answer's length */

    double tolerance; /* of the answer. For one shorter than 1 it shrinks with the length */
    vfl_lbfgs_state state;
    size_t evaluations, pairs;
    size_t trials, small_steps; /* in this line search; in a row */
    bool bracketed, spoiled;    /* this line search; the last evaluation */
    bool flat;                  /* some step has found very little curvature */
    bool blurred;               /* a gradient with noise has been accepted since the last refresh */
    bool borrowed;              /* the line was found on another objective */
    bool has_metric;            /* or else it is the identity */
    bool new_pair;              /* the last one waits for vfl_lbfgs_precondition */
    double separated;           /* a loss under this proves that there is no minimum */
    double start_square;        /* the squared length of the starting point */
    double loss, lowest;        /* at the last accepted point; at any */
    double noise;               /* in that loss */
    double
        gradient_noise[2]; /* its length: at the trial point, which the caller sets; at that one */
    double step_noise;     /* the caller sets it too: what that noise adds to the next direction */
    double step, max_step;
    double slope;          /* along the direction, at the last accepted point */
    double penalty_change; /* of the L1 term, over a whole step */
    double lengths[2];     /* of the latest directions, this one first */
    double flattest;       /* the least curvature along a long step */
    double probed;         /* what it was at the last probe */
    enum {
        VFL_LBFGS_SEARCHING,
        VFL_LBFGS_PROBING,
        VFL_LBFGS_RETURNING,
        VFL_LBFGS_REFRESHING /* the last accepted point again, since noise may have misled us there
                              */
    } trial;

    /* direction, gradient, displacement, first gradient, flattest step, Newton's step, pairs */
    double *vectors;
    const vfl_metric *metric;         /* if it is known here, as vfl_proximal_turn needs */
    double metric_least;              /* its least curvature */
    size_t metric_age;                /* in accepted points */
    double first_loss, borrowed_loss; /* the second is the other objective's, where its line ends */
} vfl_lbfgs;

VFL_MUST_USE vfl_status vfl_lbfgs_open(vfl_lbfgs *solver, vfl_error *err);
void vfl_lbfgs_free(vfl_lbfgs *solver);

/* Set out from a point of this squared length. The metric and the pairs of any earlier objective
 * stay, so that must have curved much as this one does. */
void vfl_lbfgs_start(vfl_lbfgs *solver, double tolerance, double start_square);

static inline double *vfl_lbfgs_direction(const vfl_lbfgs *solver)
{
    return solver->vectors;
}

static inline double *vfl_lbfgs_gradient(const vfl_lbfgs *solver)
{
    return solver->vectors + solver->size;
}

/* A pair's s, with its y after it, and then the metric's inverse times y. */
static inline double *vfl_lbfgs_pair(const vfl_lbfgs *solver, size_t pair)
{
    return solver->vectors + (6 + 3 * pair) * solver->size;
}

/* How short a step must be for the fit to end. */
double vfl_lbfgs_tolerance(const vfl_lbfgs *solver);

/* The least curvature that the metric or any long step has shown, and at most 1. */
double vfl_lbfgs_least_curvature(const vfl_lbfgs *solver);

/* The smooth objective at the trial point, if it is a parabola along the step, or is as the last
 * objective was. */
double vfl_lbfgs_infer_loss(const vfl_lbfgs *solver, const double *gradient);

/* Take the objective at the trial point, within `noise`, and the gradient of its smooth part. A
 * loss of NaN stands for an evaluation that was spoiled. */
VFL_MUST_USE vfl_status vfl_lbfgs_judge(vfl_lbfgs *solver, bool *accepted, double loss,
                                        double noise, const double *gradient, vfl_error *err);

/* Whether the steps shrink so slowly that a Hessian at the accepted point would pay, at a
 * price of this many evaluations. */
bool vfl_lbfgs_wants_hessian(vfl_lbfgs *solver, size_t price);

/* Take the metric's inverse times vfl_lbfgs_gradient. */
void vfl_lbfgs_precondition(vfl_lbfgs *solver, const double *newton);

/* Forget the pairs, because the metric is new. It is NULL if another party holds it, and `least` is
 * its least curvature but for zeros. */
void vfl_lbfgs_set_metric(vfl_lbfgs *solver, const vfl_metric *metric, double least);

/* The inverse Hessian that the pairs correct is this multiple of the metric's inverse. */
double vfl_lbfgs_scaling(const vfl_lbfgs *solver);

VFL_MUST_USE vfl_status vfl_lbfgs_turn(vfl_lbfgs *solver, vfl_error *err);

/* Choose the first step along the new direction, or stop. No step will pass `max_step`. */
void vfl_lbfgs_aim(vfl_lbfgs *solver, double max_step);

/* Go on with another objective, which has the same value and gradient at the start: as the whole
 * data has, after a sample. The line now runs from the start to where the solver had got to. */
void vfl_lbfgs_change_objective(vfl_lbfgs *solver, double tolerance, double penalty_change);

/* Whether an unpenalised loss is too flat along the direction for its optimum there to be trusted.
 */
bool vfl_lbfgs_is_flat(const vfl_lbfgs *solver);

/* Stop at the last accepted point, if still running. */
void vfl_lbfgs_give_up(vfl_lbfgs *solver);

/* How far the objective should fall over the step. */
double vfl_lbfgs_fall(const vfl_lbfgs *solver);

/* A guess at the evaluations still to come, from how fast the steps have shrunk. */
double vfl_lbfgs_remaining(const vfl_lbfgs *solver);

#endif
