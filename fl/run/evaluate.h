/* Judging a fitted model on some rows, from shared sums and from lists that are tied to no row. */
#ifndef VFL_RUN_EVALUATE_H
#define VFL_RUN_EVALUATE_H

#include "fl/learn/fit.h"

typedef struct {
    vfl_fit *fit;
    const vfl_fit_state *states; /* the model, by outcome */
    bool held_out;               /* or else it is judged on the training rows */
    const double *losses;        /* each outcome's mean loss on them, or NULL if it is not known */
    /* With this, every figure is found, and the record also gets the metrics of the slices and
     * of all the guest's rows, if those are of these rows. Without it, the family's main figure
     * will do. */
    bool in_full;
} vfl_judging;

/* The record has its baseline and its slices. The metrics live in the fit's dataset's arena. */
VFL_MUST_USE vfl_status vfl_evaluate_model(const vfl_metrics **out, vfl_run_record *record,
                                           vfl_judging how, vfl_error *err);

/* The guest's part of the scores on the true scale, outcome after outcome, in `arena`. */
VFL_MUST_USE vfl_status vfl_own_scores(double **out, vfl_arena *arena, const vfl_problem *problem,
                                       const vfl_fit_state *states, const vfl_encoded *rows,
                                       vfl_error *err);

#endif
