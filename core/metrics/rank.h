/* Labelled rows in order of score, which every ranking metric is read from. */
#ifndef VFL_METRICS_RANK_H
#define VFL_METRICS_RANK_H

#include "core/base/basics.h"
#include "core/base/error.h"

typedef struct {
    double score, y, weight;
} vfl_ranked;

/* Sort by falling score, on every thread. The sort is stable, so the order does not depend on the
 * number of threads. It takes as much memory again while it runs. */
VFL_MUST_USE vfl_status vfl_rank(vfl_ranked *rows, size_t count, vfl_error *err);

#endif
