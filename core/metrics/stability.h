/* How far a model's scores have moved between two sets of rows. */
#ifndef VFL_METRICS_STABILITY_H
#define VFL_METRICS_STABILITY_H

#include "core/metrics/metrics.h"

/* The population stability index of the later rows' scores, over the bands of the `earlier` rows.
 * It is NaN if they have only one. */
double vfl_score_stability(const vfl_outcome_metrics *earlier, const vfl_target *later,
                           const double *scores);

/* The same without the scores: the later rows' shares of those bands are interpolated between the
 * edges of their own. That is rough if many rows have the same score. It is NaN unless both have
 * three bands. */
double vfl_estimate_stability(const vfl_outcome_metrics *earlier, const vfl_outcome_metrics *later);

#endif
