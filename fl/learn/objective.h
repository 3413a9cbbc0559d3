/* One outcome's objective and its gradient, which no party can compute alone.
 *
 * The labels enter once, in the *label gradient*: that of the part of the loss that is linear in
 * the score. A gradient is that plus X' times the shared terms. The mean loss is a constant, plus
 * the label gradient . w, plus the shared integrals of the terms. A line's integral needs no
 * sharing: it is half of w times its own part of the gradient. */
#ifndef VFL_LEARN_OBJECTIVE_H
#define VFL_LEARN_OBJECTIVE_H

#include "fl/learn/terms.h"

/* The part of an objective that is linear in the coefficients. */
typedef struct {
    double constant;
    double *gradient;
} vfl_linear_part;

/* Start it as {.work, .outcome}. Its arrays live in the problem's arena. */
typedef struct {
    vfl_row_work *work;
    size_t outcome;
    vfl_penalty penalty; /* on the working scale; the caller sets it for each fit */
    /* Hosts that are left out of a fit, with coefficients of 0; the caller sets these too. */
    bool absent[VFL_MAX_PARTIES];

    const vfl_response *response;
    double intercept; /* of the model with no columns */
    double variance;  /* near a row's curvature under that model, as a power of two */
    vfl_linear_part *batches;
    /* In its place on the sample, which makes the sample's objective agree with the whole one at
     * the start. So a logistic fit does not use the sample's labels. */
    vfl_linear_part sample;
    vfl_linear_part start; /* the whole objective and its gradient there, once they are known */

    double *sums, *served_sums;
    double known_loss; /* the guest's own part of the summed loss since it was last opened */
    bool loss_is_open; /* so that nothing more is shared */
    double rows_evaluated;
    double least_curvature; /* in the solver's coordinates, if a fit with a noisy link found it;
                               else 0 */
} vfl_objective;

/* Find the label gradients. */
VFL_MUST_USE vfl_status vfl_objective_open(vfl_objective *objective, vfl_error *err);

/* With no columns, the guest alone knows every residual, so no link is needed. Fill in `start`, and
 * `sample` if the design has one. */
VFL_MUST_USE vfl_status vfl_evaluate_start(vfl_objective *objective, vfl_error *err);

/* What an evaluation does with its loss. */
typedef enum {
    VFL_NO_LOSS,
    VFL_ADD_LOSS,  /* to that of any earlier batches */
    VFL_OPEN_LOSS, /* likewise, and vfl_open_loss will come next */
} vfl_loss_use;

/* The gradient of the smooth part of the objective, on a batch or on the sample. If the scores are
 * too large, work->too_large is set instead. */
VFL_MUST_USE vfl_status vfl_evaluate(double *gradient, vfl_objective *objective, uint32_t part,
                                     vfl_precision precision, vfl_loss_use loss, const double *w,
                                     vfl_error *err);

/* The mean objective over the `rows` rows that were evaluated since last time. */
VFL_MUST_USE vfl_status vfl_open_loss(double *out, vfl_objective *objective, size_t rows,
                                      vfl_error *err);

/* The L1 norm of the coefficients that are penalised, where the guest can tell it. */
double vfl_open_norm_1(const vfl_problem *problem, const double *w);

/* The sum of the squares of all of them. The closed hosts' part is opened for it. */
VFL_MUST_USE vfl_status vfl_find_squares(double *out, vfl_row_work *work, const double *w,
                                         vfl_error *err);

#endif
