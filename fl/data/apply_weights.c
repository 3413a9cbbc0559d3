#include "fl/data/apply_weights.h"

#include "core/dense/sparse.h"
#include "core/encode/bins.h"
#include "core/solver/vector.h"
#include "core/table/cell.h"

#include <stdlib.h>
#include <string.h>

#define COPY 0.995

/* S' times each of `count` vectors, one after the other, in the dataset's arena. */
static vfl_status statistics_plainly(vfl_numbers *out, vfl_dataset *data,
                                     vfl_statistics_kind bin_statistics, const double *vectors,
                                     size_t count, vfl_error *err)
{
    vfl_matrix s;
    vfl_status status = vfl_statistics_matrix(&s, data->encoder, bin_statistics, data->table,
                                              data->training_rows.rows, err);

    out->count = count * s.sparse_columns;
    out->items = VFL_NEW(&data->arena, double, out->count);
    if (status == VFL_OK)
        status = vfl_arena_check(&data->arena, err);
    for (size_t k = 0; k < count && status == VFL_OK; k++)
        vfl_sparse_correlate(&s, out->items + k * s.sparse_columns, vectors + k * s.rows, 0);
    vfl_matrix_free(&s);
    return status;
}

vfl_status vfl_dataset_apply_weights(vfl_dataset *data, const double *weights, vfl_error *err)
{
    const double total = vfl_norm_1(weights, data->training_rows.rows.count);
    vfl_numbers means;

    if (data->party != VFL_GUEST)
        VFL_TRY(vfl_dataset_learn_weighted(data, weights, err));
    VFL_TRY(statistics_plainly(&means, data, VFL_STATISTICS_MOMENTS, weights, 1, err));
    vfl_scale(means.items, 1 / total, means.items, means.count);
    return vfl_statistics_take_moments(data->encoder, means.items, err);
}

vfl_status vfl_dataset_count_bins(vfl_bin_counts *out, vfl_dataset *data, const vfl_target *target,
                                  vfl_error *err)
{
    double *vectors = calloc(2 * target->rows, sizeof *vectors);
    vfl_numbers sums;

    if (vectors == NULL)
        return vfl_no_memory(err);
    for (size_t i = 0; i < target->rows; i++) {
        vectors[i] = target->weight != NULL ? target->weight[i] : 1;
        vectors[target->rows + i] = vectors[i] * target->y[i];
    }
    const vfl_status status = statistics_plainly(&sums, data, VFL_STATISTICS_BINS, vectors, 2, err);
    free(vectors);
    VFL_TRY(status);
    *out = (vfl_bin_counts){sums.count / 2, sums.items, sums.items + sums.count / 2};
    return VFL_OK;
}

static void note_dropped(const vfl_dataset *data)
{
    vfl_listing weak = {0}, flat = {0};

    for (size_t c = 0; c < vfl_encoder_columns(data->encoder); c++) {
        const vfl_column_summary column = vfl_column_about(data->encoder, c);
        if (column.dropped != NULL)
            vfl_listing_add(strcmp(column.dropped, VFL_WHY_FLAT) == 0 ? &flat : &weak, column.name,
                            0);
    }
    if (weak.count > 0)
        vfl_note(data->notes, "dropped for an information value under min_iv: %s", weak.text);
    if (flat.count > 0)
        vfl_note(data->notes, "dropped because " VFL_WHY_FLAT ": %s", flat.text);
}

vfl_status vfl_dataset_take_bins(vfl_dataset *data, vfl_bin_counts counts, double noise,
                                 vfl_error *err)
{
    const vfl_encoder_options *options = &data->job->parties[data->party].encoding;
    const vfl_bin_terms terms = {.min_bin_share = vfl_min_bin_share(options),
                                 .min_iv = options->min_iv,
                                 .woe = options->binning == VFL_WOE,
                                 .rows = (double)data->training_rows.rows.count,
                                 .noise = noise};

    VFL_TRY(vfl_statistics_take_bins(data->encoder, counts, terms, err));
    note_dropped(data);
    return VFL_OK;
}

vfl_status vfl_datasets_apply_weights(vfl_dataset *members, size_t count, vfl_error *err)
{
    vfl_target *target = &members->training.target;
    vfl_bin_counts counts;

    VFL_TRY(vfl_target_read(target, &members->arena, members->table, members->training_rows.rows,
                            &members->labels, true, err));
    for (vfl_dataset *data = members; data < members + count; data++) {
        if (target->weight != NULL)
            VFL_TRY(vfl_dataset_apply_weights(data, target->weight, err));
        if (vfl_encoder_is_binned(data->encoder) && vfl_has_events(&members->labels)) {
            VFL_TRY(vfl_dataset_count_bins(&counts, data, target, err));
            VFL_TRY(vfl_dataset_take_bins(data, counts, 0, err));
        }
        VFL_TRY(vfl_dataset_encode(data, false, err));
    }
    return VFL_OK;
}

vfl_inflated vfl_inflated_of(const vfl_job *job, size_t column, double vif)
{
    vif = fmin(vif, 1e9);
    return (vfl_inflated){column, vif, vif > job->model.max_vif ? 1 + floor(2 * log2(vif)) : 0};
}

vfl_inflated vfl_dataset_most_inflated(const vfl_dataset *data, const double *vifs)
{
    vfl_inflated worst = {0};

    for (size_t c = 0; c < vfl_encoder_columns(data->encoder); c++) {
        const vfl_column_summary about = vfl_column_about(data->encoder, c);
        if (about.features != 1 || about.dropped != NULL)
            continue;
        const vfl_inflated found =
            vfl_inflated_of(data->job, c, vifs[about.first_feature + (data->party == VFL_GUEST)]);
        if (found.grade > 0 && found.grade >= worst.grade)
            worst = found;
    }
    return worst;
}

vfl_status vfl_dataset_drop_inflated(vfl_dataset *data, vfl_inflated worst, vfl_error *err)
{
    const char *why = vfl_arena_printf(
        &data->arena, "its VIF among all parties' columns, %.3g, is over model.max_vif", worst.vif);

    VFL_TRY(vfl_arena_check(&data->arena, err));
    vfl_note(data->notes, "\"%s\" is dropped: %s",
             vfl_excerpt_of(vfl_column_about(data->encoder, worst.column).name).text, why);
    return vfl_column_drop(data->encoder, worst.column, why, err);
}

vfl_status vfl_dataset_warn_of_copies(vfl_dataset *data, const double *covariances, vfl_error *err)
{
    bool *marked = VFL_NEW(&data->arena, bool, vfl_dataset_columns(data));

    VFL_TRY(vfl_arena_check(&data->arena, err));
    for (size_t j = 0; j < vfl_dataset_columns(data); j++) {
        const vfl_feature *feature = vfl_dataset_feature(data, j);
        const vfl_coding coding =
            feature != NULL ? vfl_column_about(data->encoder, feature->column).coding : VFL_WOE;
        marked[j] =
            (coding == VFL_PLAIN || coding == VFL_STEPS) &&
            fabs(covariances[j]) >
                COPY * (coding == VFL_STEPS ? sqrt(feature->mean * (1 - feature->mean)) : 1);
    }
    vfl_dataset_warn_of_columns(
        data, marked,
        "these columns all but copy the label, and may not be known when a row is scored");
    return VFL_OK;
}
