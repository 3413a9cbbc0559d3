#include "fl/data/apply_weights.h"

#include "core/dense/sparse.h"
#include "core/encode/bins.h"
#include "core/solver/vector.h"
#include "core/table/cell.h"

#define COPY 0.995

vfl_status vfl_survey_vectors(double **out, vfl_arena *arena, const vfl_dataset *guest,
                              vfl_error *err)
{
    const vfl_target *target = &guest->training.target;
    const double mean = vfl_target_weight(target) / (double)target->rows;

    *out = VFL_NEW(arena, double, 2 * target->rows);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < target->rows; i++) {
        (*out)[i] = target->weight != NULL ? target->weight[i] / mean : 1;
        (*out)[target->rows + i] = (*out)[i] * target->y[i];
    }
    return VFL_OK;
}

vfl_status vfl_dataset_take_survey(vfl_dataset *data, vfl_survey survey, double *sums,
                                   size_t columns, double mean_weight, vfl_error *err)
{
    vfl_listing dropped = {0};

    vfl_scale(sums,
              survey == VFL_SURVEY_MOMENTS ? 1 / (double)data->training_rows.rows.count
                                           : mean_weight,
              sums, 2 * columns);
    if (survey == VFL_SURVEY_MOMENTS)
        return vfl_survey_take_moments(data->encoder, sums, err);
    VFL_TRY(vfl_survey_take_bins(data->encoder, survey, sums, sums + columns,
                                 data->job->parties[data->party].encoding.min_iv, err));
    for (size_t c = 0; c < vfl_encoder_columns(data->encoder); c++)
        if (vfl_column_about(data->encoder, c).dropped != NULL)
            vfl_listing_add(&dropped, vfl_column_about(data->encoder, c).name, 0);
    if (dropped.count > 0)
        vfl_note(data->notes, "dropped for an information value under min_iv: %s", dropped.text);
    return VFL_OK;
}

static vfl_status survey_plainly(vfl_dataset *data, vfl_survey survey, const double *vectors,
                                 double mean_weight, vfl_error *err)
{
    vfl_matrix s;
    vfl_status status =
        vfl_survey_matrix(&s, data->encoder, survey, data->table, data->training_rows.rows, 0, err);
    double *sums = VFL_NEW(&data->arena, double, 2 * s.sparse_columns);

    status = status == VFL_OK ? vfl_arena_check(&data->arena, err) : status;
    for (size_t k = 0; k < 2 && status == VFL_OK; k++)
        vfl_sparse_correlate(&s, sums + k * s.sparse_columns, vectors + k * s.rows, 0);
    if (status == VFL_OK)
        status = vfl_dataset_take_survey(data, survey, sums, s.sparse_columns, mean_weight, err);
    vfl_matrix_free(&s);
    return status;
}

vfl_status vfl_datasets_weigh(vfl_dataset *members, size_t count, vfl_error *err)
{
    vfl_target *target = &members->training.target;
    double *vectors = NULL;

    VFL_TRY(vfl_target_read(target, &members->arena, members->table, members->training_rows.rows,
                            &members->labels, true, err));
    VFL_TRY(vfl_survey_vectors(&vectors, &members->arena, members, err));
    const double mean_weight = vfl_target_weight(target) / (double)target->rows;
    for (vfl_dataset *data = members; data < members + count; data++) {
        if (target->weight != NULL && data != members)
            VFL_TRY(vfl_dataset_learn_weighted(data, target->weight, err));
        if (target->weight != NULL)
            VFL_TRY(survey_plainly(data, VFL_SURVEY_MOMENTS, vectors, mean_weight, err));
        if (vfl_encoder_is_binned(data->encoder) && vfl_has_events(&members->labels))
            VFL_TRY(survey_plainly(data, VFL_SURVEY_BINS, vectors, mean_weight, err));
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
