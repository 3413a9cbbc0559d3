/* The solvers. Each goes on from a state, to the minimum of one objective. */
#ifndef VFL_LEARN_SOLVE_H
#define VFL_LEARN_SOLVE_H

#include "core/solver/lbfgs.h"
#include "core/solver/minibatch.h"
#include "fl/learn/objective.h"

/* Where the fit of one outcome has got to: all that a checkpoint keeps of it. */
typedef struct {
    uint64_t passes;
    uint64_t state;       /* a vfl_lbfgs_state */
    double value;         /* of the objective */
    double *w;            /* on the working scale */
    double *history;      /* the value on the true scale, after each pass */
    vfl_moments *moments; /* this and the next two are for mini-batches */
    double best;
    uint64_t stalled;

    bool cold;      /* no coefficient is set yet */
    bool too_large; /* the last scores were */
} vfl_fit_state;

/* What the quasi-Newton method has learnt of one objective's curvature. Freeing accepts NULL. */
typedef struct vfl_lbfgs_loop vfl_lbfgs_loop;
void vfl_lbfgs_loop_free(vfl_lbfgs_loop *loop);

typedef struct {
    /* Called after each pass, unless it is NULL. `passes_left` is a guess, and 0 after the last. */
    vfl_status (*pass_done)(void *context, const vfl_fit_state *state, double passes_left,
                            vfl_error *err);
    void *context;
    bool rough; /* a few digits will do */
    /* NULL, or room for a vector of coefficients for each vfl_trouble, which gains the columns at
     * fault. The guest is then also warned of its collinear columns. */
    double *troubles;
    /* NULL, or where fits of one state that differ only in l2 hand on what they learn. It starts as
     * NULL, and the caller frees it. No other metric may be measured between those fits. */
    vfl_lbfgs_loop **kept;
} vfl_solving;

/* Its arrays live in the problem's arena. */
VFL_MUST_USE vfl_status vfl_fit_state_new(vfl_fit_state *out, vfl_problem *problem, vfl_error *err);

/* Run the job's solver. */
VFL_MUST_USE vfl_status vfl_solve(vfl_fit_state *state, vfl_objective *objective,
                                  const vfl_solving *how, vfl_error *err);

/* The quasi-Newton method, which also serves train.solver "direct"; and sgd, momentum, adagrad,
 * rmsprop or adam. */
VFL_MUST_USE vfl_status vfl_solve_by_lbfgs(vfl_fit_state *state, vfl_objective *objective,
                                           const vfl_solving *how, vfl_error *err);
VFL_MUST_USE vfl_status vfl_solve_by_batches(vfl_fit_state *state, vfl_objective *objective,
                                             const vfl_solving *how, vfl_error *err);

/* Count a pass, and note its value in the history. */
VFL_MUST_USE vfl_status vfl_end_pass(vfl_fit_state *state, const vfl_problem *problem,
                                     const vfl_solving *how, double passes_left, vfl_error *err);

#endif
