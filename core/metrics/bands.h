/* Widening the score bands of some metrics, so that none is about a few people. */
#ifndef VFL_METRICS_BANDS_H
#define VFL_METRICS_BANDS_H

#include "core/metrics/metrics.h"

#define VFL_ONE_BAND 1.0 /* the share that leaves a single bin */

/* Merge neighbouring bins, and drop points of the ROC curve, until each bin and each stretch of the
 * curve holds more than `share` of the weight, or only one is left. */
void vfl_metrics_widen_bands(vfl_metrics *metrics, size_t outcomes, double share);

#endif
