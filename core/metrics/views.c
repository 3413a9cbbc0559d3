#include "core/metrics/views.h"

#include "core/metrics/bands.h"

#include <math.h>
#include <stdlib.h>

static bool is_within(size_t narrowest, size_t view)
{
    if (view == VFL_VIEW_JOINED)
        return narrowest != VFL_VIEW_ALL_GUEST_ROWS;
    return view == VFL_VIEW_ALL_GUEST_ROWS || view == narrowest;
}

vfl_target vfl_view_target(double *y, const vfl_score_list *list, size_t view)
{
    vfl_target target = list->target;

    for (size_t i = 0; i < target.rows; i++)
        y[i] = is_within(list->view[i], view) ? target.y[i] : NAN;
    for (size_t c = 0; c < list->segment_columns && view >= VFL_FIRST_SLICE; c++)
        for (size_t i = 0; i < target.rows; i++)
            if (list->segments[c * target.rows + i] == view)
                y[i] = target.y[i];
    target.y = y;
    return target;
}

vfl_status vfl_measure_views(vfl_metrics *out, vfl_arena *arena, const vfl_labels *labels,
                             const vfl_score_list *list, const vfl_views *views, vfl_error *err)
{
    double *y = calloc(list->target.rows + 1, sizeof *y);
    vfl_status status = y != NULL ? VFL_OK : vfl_no_memory(err);

    for (size_t view = 0; view < views->count && status == VFL_OK; view++) {
        out[view] = vfl_metrics_unknown(&(vfl_target){0});
        if (isnan(views->band_share[view]))
            continue;
        const vfl_target target = vfl_view_target(y, list, view);
        status = vfl_metrics_of_scores(&out[view], arena, labels, &target, list->scores, err);
        if (status == VFL_OK)
            vfl_metrics_widen_bands(&out[view], vfl_labels_outcomes(labels),
                                    views->band_share[view]);
    }
    free(y);
    return status;
}
