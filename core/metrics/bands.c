#include "core/metrics/bands.h"

#define ROUNDING 1e-9

static void merge_bin(vfl_bin *upper, vfl_bin lower)
{
    const double share = upper->share + lower.share;

    upper->predicted = (upper->predicted * upper->share + lower.predicted * lower.share) / share;
    upper->observed = (upper->observed * upper->share + lower.observed * lower.share) / share;
    upper->lift = lower.lift;
    upper->lowest = lower.lowest;
    upper->share = share;
}

static void widen_bins(vfl_outcome_metrics *figures, double least)
{
    vfl_bin *bins = figures->bins;
    size_t kept = 0;

    for (size_t b = 0; b < figures->bin_count; b++) {
        if (kept > 0 && bins[kept - 1].share < least)
            merge_bin(&bins[kept - 1], bins[b]);
        else
            bins[kept++] = bins[b];
    }
    if (kept > 1 && bins[kept - 1].share < least) {
        kept--;
        merge_bin(&bins[kept - 1], bins[kept]);
    }
    for (size_t b = kept; b < figures->bin_count; b++)
        bins[b] = (vfl_bin){0};
    figures->bin_count = kept;
}

static void thin_roc(vfl_outcome_metrics *figures, double least)
{
    double event_rate = 0, last = 0;
    size_t kept = 0;

    for (size_t b = 0; b < figures->bin_count; b++)
        event_rate += figures->bins[b].share * figures->bins[b].observed;
    for (size_t k = 0; k < figures->roc_count; k++) {
        const vfl_point point = figures->roc[k];
        const double above = point.x * (1 - event_rate) + point.y * event_rate;
        const bool end = k == 0 || k + 1 == figures->roc_count;
        figures->roc[k] = (vfl_point){0};
        if (end || (above - last >= least && 1 - above >= least)) {
            figures->roc[kept++] = point;
            last = above;
        }
    }
    figures->roc_count = kept;
}

void vfl_metrics_widen_bands(vfl_metrics *metrics, size_t outcomes, double share)
{
    vfl_outcome_metrics *each = metrics->by_class != NULL ? metrics->by_class : &metrics->overall;

    for (size_t k = 0; k < outcomes; k++) {
        widen_bins(&each[k], share + ROUNDING);
        thin_roc(&each[k], share + ROUNDING);
    }
}
