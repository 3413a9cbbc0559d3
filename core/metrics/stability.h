/* How far a model's scores have moved between two sets of rows. */
#ifndef VFL_METRICS_STABILITY_H
#define VFL_METRICS_STABILITY_H

#include "core/metrics/metrics.h"

/* The population stability index, over the bands of the `earlier` rows. It needs no scores: the
 * later rows' shares of those bands are interpolated between the edges of their own. It is NaN
 * unless both have three bands. */
double vfl_score_stability(const vfl_outcome_metrics *earlier, const vfl_outcome_metrics *later);

#endif
