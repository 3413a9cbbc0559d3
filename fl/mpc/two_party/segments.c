#include "fl/mpc/two_party/segments.h"

#include "core/metrics/bands.h"

#include <math.h>
#include <stdlib.h>

/* The most of a segment's events, or of its other rows, that other segments' rows may stand in for.
 */
#define MOST_MIXED 0.05

static bool is_blurred(const double *shares, const double *weights, const vfl_tagging *tagging)
{
    double own[2] = {0}, mixed[2] = {0};

    for (size_t t = 1; t < tagging->count; t++) {
        const double of_class[2] = {1 - tagging->tags[t].y, tagging->tags[t].y};
        for (size_t k = 0; k < 2; k++) {
            own[k] += of_class[k] * weights[t] * shares[t];
            mixed[k] += of_class[k] * weights[t] * shares[t] * (1 - shares[t]);
        }
    }
    return own[0] + own[1] == 0 || mixed[0] > MOST_MIXED * own[0] || mixed[1] > MOST_MIXED * own[1];
}

vfl_status vfl_share_out_tags(vfl_tag_shares *out, vfl_arena *arena, const vfl_tag_request *rows,
                              const vfl_tagging *tagging, const vfl_views *views, vfl_error *err)
{
    const size_t tags = tagging->count, count = rows->target.rows;
    double *weights = VFL_NEW(arena, double, tags);

    *out = (vfl_tag_shares){.first_view = views->count - views->segments,
                            .count = views->segments,
                            .tags = tags,
                            .shares = VFL_NEW(arena, double, (views->segments * tags))};
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < count; i++)
        weights[tagging->of_row[i]] += rows->target.weight[i];
    for (size_t at = 0; at < rows->segment_columns * count; at++) {
        const size_t view = rows->segments[at], tag = tagging->of_row[at % count];
        if (view != 0 && tag != 0)
            out->shares[(view - out->first_view) * tags + tag] +=
                rows->target.weight[at % count] / weights[tag];
    }
    for (size_t s = 0; s < out->count; s++)
        out->blurred[out->first_view + s] = is_blurred(out->shares + s * tags, weights, tagging);
    return VFL_OK;
}

vfl_status vfl_measure_segments(vfl_metrics *out, vfl_arena *arena, const vfl_labels *labels,
                                const vfl_score_list *list, const uint32_t *tags,
                                const vfl_tag_shares *shares, vfl_error *err)
{
    vfl_target target = list->target;

    target.weight = calloc(target.rows + 1, sizeof *target.weight);
    vfl_status status = target.weight != NULL ? VFL_OK : vfl_no_memory(err);
    for (size_t s = 0; s < shares->count && status == VFL_OK; s++) {
        const size_t view = shares->first_view + s;
        if (shares->blurred[view])
            continue;
        for (size_t i = 0; i < target.rows; i++)
            target.weight[i] = list->target.weight[i] * shares->shares[s * shares->tags + tags[i]];
        status = vfl_metrics_of_scores(&out[view], arena, labels, &target, list->scores, err);
        if (status == VFL_OK)
            vfl_metrics_widen_bands(&out[view], 1, VFL_ONE_BAND);
    }
    free(target.weight);
    return status;
}
