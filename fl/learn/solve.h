/* The solvers. Each goes on from an objective's state, and calls `pass_done` at the data parties'
 * leaders after each pass. */
#ifndef VFL_LEARN_SOLVE_H
#define VFL_LEARN_SOLVE_H

#include "fl/learn/objective.h"

typedef struct {
    vfl_status (*pass_done)(void *context, const vfl_objective *objective, double passes_left,
                            vfl_error *err);
    void *context;
    bool rough;   /* a few digits will do */
    bool silent;  /* about the columns that trouble it */
    double *gram; /* the leader's X'X / rows, unless mini-batches need none */
} vfl_solving;

/* The quasi-Newton method, which also serves train.solver "direct". */
VFL_MUST_USE vfl_status vfl_descend(vfl_objective *objective, vfl_solving *how, vfl_error *err);

/* sgd, momentum, adagrad, rmsprop or adam. */
VFL_MUST_USE vfl_status vfl_descend_minibatch(vfl_objective *objective, vfl_solving *how,
                                              vfl_error *err);

/* Count a pass, and note the guest's objectives in the history. */
VFL_MUST_USE vfl_status vfl_end_pass(vfl_objective *objective, const vfl_solving *how,
                                     double passes_left, vfl_error *err);

#endif
