/* The lanes' objectives and gradients, which no party can compute alone.
 *
 * The labels enter once, in the anchor: the gradient of the part of the loss that is linear in the
 * score. A gradient is the anchor plus X' times the shared terms. The mean loss is a constant of
 * the guest's, plus each party's anchor . w, plus their shares of the terms' integrals. A line's
 * integral is half of w times its own part of the gradient. */
#ifndef VFL_LEARN_OBJECTIVE_H
#define VFL_LEARN_OBJECTIVE_H

#include "core/solver/lbfgs.h"
#include "core/solver/minibatch.h"
#include "fl/learn/rows.h"
#include "fl/learn/sample.h"

/* Where a fit has got to: all that a checkpoint keeps of it. The leader's is the one that counts.
 */
typedef struct {
    uint64_t passes;
    double *w;            /* a row of our columns for each lane */
    uint8_t *states;      /* a vfl_lbfgs_state for each lane */
    double *values;       /* the guest's: each lane's objective */
    double *history;      /* the guest's: their mean on the true scale, after each pass */
    vfl_moments *moments; /* the rest is for mini-batches */
    double best;
    uint64_t stalled;
    bool cold; /* only the intercept is set */
} vfl_fit_state;

typedef struct {
    vfl_problem *problem;
    vfl_fit_state is;
    vfl_row_work work;
    double rows_evaluated;
    bool
        clipped; /* the guest's: the last totals came from scores that were too large to be exact */

    /* By outcome. Anchors have a row for each, batch after batch. */
    double *variances; /* near a row's curvature at the start, as a power of two */
    double *anchors, *constants, *intercepts;

    vfl_sample_rows sample;
    double *pulls, *sample_constants; /* in the place of those two, on the sample */

    uint8_t *active; /* the lanes to evaluate */
    double *gradient, *sums;
    vfl_u128 *loss_shares; /* by lane, and then a count of clippings */
} vfl_objective;

static inline double *vfl_row_of(const vfl_objective *objective, double *rows, size_t index)
{
    return rows + index * objective->problem->columns;
}

/* Make room for a bound problem's state. Close it even if this fails. */
VFL_MUST_USE vfl_status vfl_objective_open(vfl_objective *out, vfl_problem *problem,
                                           vfl_error *err);
void vfl_objective_close(vfl_objective *objective);

/* Find the anchors, and the start if it is cold. */
VFL_MUST_USE vfl_status vfl_objective_anchor(vfl_objective *objective, vfl_error *err);

/* At a cold start the guest alone knows every residual. The leaders get each lane's gradient there,
 * and the guest its objective. The sample's objective is made to agree with both. */
VFL_MUST_USE vfl_status vfl_evaluate_start(vfl_objective *objective, double *values,
                                           vfl_error *err);

#define VFL_THE_SAMPLE SIZE_MAX

/* The leaders get each active lane's gradient on a batch, or on the sample, with its L2 term. */
VFL_MUST_USE vfl_status vfl_evaluate(vfl_objective *objective, size_t batch,
                                     vfl_precision precision, vfl_error *err);

/* The guest's leader gets each active lane's objective, over the batches since last time. */
VFL_MUST_USE vfl_status vfl_total_losses(vfl_objective *objective, double *values, bool sampled,
                                         vfl_error *err);

/* Our part of a lane's penalty. */
double vfl_own_penalty(const vfl_objective *objective, size_t lane);

#endif
