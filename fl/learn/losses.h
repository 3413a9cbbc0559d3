/* Mean losses of a fitted model on some rows, from shared sums. */
#ifndef VFL_LEARN_LOSSES_H
#define VFL_LEARN_LOSSES_H

#include "fl/learn/terms.h"
#include "fl/mpc/slice_losses.h"

/* Slices of the used rows that do not overlap, each by its increasing positions. No other party
 * learns which those are, or how many. */
typedef struct {
    size_t count; /* under VFL_MAX_SLICES */
    const vfl_rows *slices;
} vfl_division;

typedef struct {
    const vfl_row_set *rows;
    size_t outcome;
    const double *w; /* on the working scale */
    bool as_fitted;  /* with the fit's class weights; or else with the file's weights alone */
    size_t division_count;
    const vfl_division *divisions;
} vfl_loss_request;

/* The family's exact mean loss on the true scale, without the penalty: first over all the used
 * rows, and then over each slice of each division. They are NaN if a score is too large. */
VFL_MUST_USE vfl_status vfl_mean_losses(double *out, vfl_row_work *work,
                                        const vfl_loss_request *request, vfl_error *err);

/* With a log link: the weighted mean of (y - mean)^2 / mean^power, over all the used rows. */
VFL_MUST_USE vfl_status vfl_mean_squared_error(double *out, vfl_row_work *work,
                                               const vfl_row_set *rows, const double *w,
                                               double power, vfl_error *err);

#endif
