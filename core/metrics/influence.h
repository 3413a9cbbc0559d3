/* The sampling error of a difference of two AUCs on the same rows, as DeLong, DeLong and
 * Clarke-Pearson (1988) find it, with each person's rows taken together.
 *
 * A row's influence is, to first order, what it adds to the AUC's error. The influences sum to 0.
 * The variance of a difference is the sum over the people of the square of their rows' influences
 * on the one AUC less those on the other. */
#ifndef VFL_METRICS_INFLUENCE_H
#define VFL_METRICS_INFLUENCE_H

#include "core/metrics/metrics.h"

/* Add `factor` times each row's influence on the AUC of `scores` to `influences`. The arguments are
 * those of vfl_metrics_of_scores. If the AUC is undefined, nothing is added. */
VFL_MUST_USE vfl_status vfl_add_auc_influences(double *influences, double factor,
                                               const vfl_labels *labels, const vfl_target *target,
                                               const double *scores, vfl_error *err);

/* The sum of the squares of each person's total. A person's rows follow one another, and have one
 * number in `group`. If that is NULL, each row is a person. */
double vfl_squares_by_person(const double *influences, const uint32_t *group, size_t rows);

/* Half the width of a 95% interval, from those squares over this many people or blocks of people.
 * It is NaN for fewer than three. */
double vfl_interval_reach(double squares, size_t count);

#endif
