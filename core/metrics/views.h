/* The metrics of one list of scored rows, and of some parts of it. Each such set of rows is a
 * *view*. */
#ifndef VFL_METRICS_VIEWS_H
#define VFL_METRICS_VIEWS_H

#include "core/metrics/metrics.h"

enum {
    VFL_VIEW_JOINED,         /* every row but the unmatched ones, which only the guest has */
    VFL_VIEW_ALL_GUEST_ROWS, /* every row */
    VFL_FIRST_SLICE,         /* from here on, views of joined rows: months, and then segments */
    VFL_MAX_VIEWS = 256
};

#define VFL_MAX_SEGMENT_COLUMNS 6
#define VFL_MAX_SEGMENTS 120 /* the levels of all those columns */

typedef struct {
    vfl_target target; /* a row whose label is NaN is in no view */
    double *scores;    /* as for vfl_metrics_of_scores */
    uint8_t *view;     /* by row: the narrowest view that it is in, but for segments */
    /* For one column after another, by row: the view of its segment, or 0 for none. */
    uint8_t *segments;
    size_t segment_columns;
} vfl_score_list;

typedef struct {
    uint64_t count;
    uint64_t segments; /* how many of the last views are those */
    /* For each view, the `share` of vfl_metrics_widen_bands; NaN if it is to get no figures. */
    double band_share[VFL_MAX_VIEWS];
} vfl_views;

/* The list's target, with the labels of the rows outside the view made NaN. They are put in `y`. */
vfl_target vfl_view_target(double *y, const vfl_score_list *list, size_t view);

/* `out` gets the metrics of each view. Their arrays live in `arena`. */
VFL_MUST_USE vfl_status vfl_measure_views(vfl_metrics *out, vfl_arena *arena,
                                          const vfl_labels *labels, const vfl_score_list *list,
                                          const vfl_views *views, vfl_error *err);

#endif
