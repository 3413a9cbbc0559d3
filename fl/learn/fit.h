/* The guest's fit of every outcome to one problem, under one pair of penalties at a time. */
#ifndef VFL_LEARN_FIT_H
#define VFL_LEARN_FIT_H

#include "fl/learn/solve.h"

/* Start it as {0}, with the problem's first fields set. It must not move. */
typedef struct {
    vfl_problem problem;
    vfl_row_work work;
    vfl_objective *objectives; /* by outcome */
    vfl_fit_state *states;     /* likewise */
    vfl_penalty penalty;       /* on the true scale */
    double chosen_l2;          /* for l2 "auto": how far it has been chosen, or 0 */
    double *troubles;          /* a vector of coefficients for each vfl_trouble */
} vfl_fit;

/* Open the problem, whose rows are encoded, and get ready to fit it. Close the fit even if this
 * fails. */
VFL_MUST_USE vfl_status vfl_fit_open(vfl_fit *fit, vfl_error *err);
void vfl_fit_close(vfl_fit *fit);

/* Make the states ready for other penalties. The coefficients stay as a start, unless the solver's
 * path matters or the last fit ended badly. */
VFL_MUST_USE vfl_status vfl_fit_restart(vfl_fit *fit, vfl_error *err);

/* Fit them from their states. An l2 that is no number is chosen. Unless `silent`, say what troubles
 * the fit. */
VFL_MUST_USE vfl_status vfl_fit_solve(vfl_fit *fit, vfl_penalty penalty, vfl_solving how,
                                      bool silent, vfl_error *err);

/* A rough fit from the fitted model in which some hosts are absent, by number. It gives a state for
 * each outcome, in the problem's arena. */
VFL_MUST_USE vfl_status vfl_fit_without(vfl_fit_state **out, vfl_fit *fit, const bool *absent,
                                        vfl_error *err);

/* Each outcome's mean loss on the training rows, on the true scale and without the penalty. */
VFL_MUST_USE vfl_status vfl_fit_losses(double *out, vfl_fit *fit, vfl_error *err);

/* Whether every outcome is at its optimum, or for mini-batches has settled. */
bool vfl_fit_is_optimal(const vfl_fit *fit);

double vfl_fit_rows_evaluated(const vfl_fit *fit);

#endif
