/* Judging a fitted model on some rows, from sums and from lists that are tied to no row. */
#ifndef VFL_TRAIN_SCORING_H
#define VFL_TRAIN_SCORING_H

#include "fl/train/objective.h"

/* Some rows of a known number. */
typedef struct {
    const vfl_encoded *encoded;
    size_t rows;
    bool as_fitted; /* with the fit's class weights; or else with the file's weights alone */
} vfl_judged;

/* The guest's leader gets each lane's mean loss on the true scale, without its penalty. */
VFL_MUST_USE vfl_status vfl_mean_losses(double *out, vfl_objective *objective, vfl_judged rows,
                                        vfl_error *err);

/* The guest's leader gets the metrics of the model `w`, on the true scale, in the dataset's arena.
 * `losses` is each outcome's mean loss, if `known`. */
VFL_MUST_USE vfl_status vfl_measure(const vfl_metrics **out, vfl_objective *objective,
                                    const double *w, vfl_judged rows, double *losses, bool known,
                                    vfl_error *err);

#endif
