#include "fl/fit/dataset.h"

#include "core/base/utf8.h"
#include "core/model/plan.h"

#include <stdio.h>

#define NAMES_SHOWN 8
#define NAME_BYTES 72

static const vfl_job_party *own(const vfl_dataset *data)
{
    return &data->job->parties[data->party];
}

static vfl_status read_file(vfl_dataset *data, const char *path, vfl_error *err)
{
    const vfl_table_options *options = &own(data)->table;

    if (data->encoder != NULL)
        return vfl_encoder_read_table(data->encoder, &data->table, path, options, data->notes, err);
    return vfl_table_read(&data->table, path, options, data->notes, err);
}

vfl_status vfl_dataset_read(vfl_dataset *data, vfl_error *err)
{
    VFL_TRY(vfl_job_need_data(data->job, data->party, err));
    return read_file(data, own(data)->data, err);
}

vfl_status vfl_dataset_read_validation(vfl_dataset *data, vfl_error *err)
{
    vfl_dataset_drop_table(data);
    return read_file(data, own(data)->validation != NULL ? own(data)->validation : own(data)->data,
                     err);
}

vfl_status vfl_dataset_split(vfl_dataset *data, vfl_rows joined, vfl_error *err)
{
    const vfl_job *job = data->job;
    const bool shuffle = job->validation.folds > 0 || job->train.solver == VFL_SOLVER_MINIBATCH;

    VFL_TRY(vfl_plan_rows(&data->training_rows, &data->held_out_rows, &data->arena, joined,
                          job->validation.fraction, shuffle, job->train.seed, err));
    if (job->validation.folds > data->training_rows.count)
        return vfl_fail(err, VFL_EINPUT, "%zu rows are too few for this many validation.folds",
                        data->training_rows.count);
    return VFL_OK;
}

static vfl_status learn_labels(vfl_dataset *data, vfl_error *err)
{
    data->labels.family = data->job->model.family;
    if (data->party != VFL_GUEST || data->labels.classes.count > 0)
        return VFL_OK;
    return vfl_labels_fit(&data->labels, &data->arena, data->table, data->training_rows,
                          data->labels.family, own(data)->event, data->notes, err);
}

vfl_status vfl_dataset_fold(vfl_dataset *out, vfl_dataset *whole, size_t fold, vfl_error *err)
{
    const vfl_rows all = whole->training_rows;
    const vfl_span held =
        vfl_span_part((vfl_span){0, all.count}, fold, whole->job->validation.folds);
    uint32_t *rest = VFL_NEW(&out->arena, uint32_t, all.count - held.count);

    VFL_TRY(vfl_arena_check(&out->arena, err));
    VFL_TRY(learn_labels(whole, err));
    for (size_t i = 0; i < all.count - held.count; i++)
        rest[i] = all.index[i < held.first ? i : i + held.count];
    out->table = whole->table;
    out->borrowed = true;
    out->labels = whole->labels;
    out->training_rows = (vfl_rows){all.count - held.count, rest};
    out->held_out_rows = (vfl_rows){held.count, all.index + held.first};
    return VFL_OK;
}

vfl_status vfl_dataset_learn(vfl_dataset *data, const vfl_device *device, vfl_error *err)
{
    VFL_TRY(learn_labels(data, err));
    if (data->encoder == NULL)
        VFL_TRY(vfl_encoder_fit(&data->encoder, data->table, data->training_rows,
                                &own(data)->encoding, device, data->notes, err));
    if (vfl_dataset_columns(data) + vfl_encoder_constants(data->encoder).count == 0)
        return vfl_fail(err, VFL_EINPUT,
                        "%s has no column to learn from beside its ids, so %s would add nothing "
                        "to the model",
                        own(data)->data, own(data)->name);
    return VFL_OK;
}

vfl_status vfl_dataset_check_width(const vfl_dataset *data, vfl_error *err)
{
    const vfl_job *job = data->job;

    if (vfl_dataset_columns(data) <= VFL_MAX_PARTY_COLUMNS ||
        (job->train.solver == VFL_SOLVER_MINIBATCH && !job->model.standard_errors))
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT,
                    "%zu encoded columns are over the limit of %d a party in training; pool rare "
                    "levels (min_level_rows), or use a mini-batch train.solver without standard "
                    "errors",
                    vfl_dataset_columns(data), VFL_MAX_PARTY_COLUMNS);
}

static vfl_status encode(vfl_encoded *out, vfl_dataset *data, vfl_rows rows, bool labelled,
                         vfl_error *err)
{
    const bool guest = data->party == VFL_GUEST;

    if (guest)
        VFL_TRY(vfl_target_read(&out->target, &data->arena, data->table, rows, &data->labels,
                                labelled, err));
    return vfl_encoder_apply(data->encoder, &out->x, data->table, rows, guest, data->notes, err);
}

vfl_status vfl_dataset_encode(vfl_dataset *data, vfl_error *err)
{
    VFL_TRY(encode(&data->training, data, data->training_rows, true, err));
    return data->held_out_rows.count > 0
               ? encode(&data->validation, data, data->held_out_rows, true, err)
               : VFL_OK;
}

void vfl_dataset_drop_table(vfl_dataset *data)
{
    if (!data->borrowed)
        vfl_table_free(data->table);
    data->table = NULL;
}

vfl_status vfl_dataset_encode_validation(vfl_dataset *data, vfl_rows joined, vfl_error *err)
{
    vfl_matrix_free(&data->validation.x);
    if (joined.count > 0)
        VFL_TRY(encode(&data->validation, data, joined, true, err));
    vfl_dataset_drop_table(data);
    return VFL_OK;
}

vfl_status vfl_dataset_encode_new(vfl_dataset *data, vfl_rows joined, vfl_error *err)
{
    return encode(&data->validation, data, joined, false, err);
}

void vfl_dataset_free(vfl_dataset *data)
{
    vfl_dataset_drop_table(data);
    vfl_encoder_free(data->encoder);
    vfl_matrix_free(&data->training.x);
    vfl_matrix_free(&data->validation.x);
    vfl_arena_free(&data->arena);
}

size_t vfl_dataset_columns(const vfl_dataset *data)
{
    return vfl_encoder_features(data->encoder, NULL) + (data->party == VFL_GUEST);
}

const vfl_feature *vfl_dataset_feature(const vfl_dataset *data, size_t column)
{
    const size_t intercepts = data->party == VFL_GUEST;
    const vfl_feature *features = NULL;

    vfl_encoder_features(data->encoder, &features);
    return column < intercepts ? NULL : &features[column - intercepts];
}

void vfl_dataset_warn_of_columns(const vfl_dataset *data, const bool *marked, const char *what)
{
    char list[NAMES_SHOWN * (NAME_BYTES + sizeof ", \"\"")];
    size_t used = 0, count = 0;

    for (size_t j = 0; j < vfl_dataset_columns(data); j++) {
        const vfl_feature *feature = vfl_dataset_feature(data, j);
        if (feature != NULL && marked[j] && ++count <= NAMES_SHOWN)
            used += (size_t)snprintf(list + used, sizeof list - used, "%s\"%.*s\"",
                                     count > 1 ? ", " : "", vfl_utf8_cut(feature->name, NAME_BYTES),
                                     feature->name);
    }
    if (count > NAMES_SHOWN)
        vfl_warn(data->notes, "%s: %s and %zu more", what, list, count - NAMES_SHOWN);
    else if (count > 0)
        vfl_warn(data->notes, "%s: %s", what, list);
}

vfl_status vfl_dataset_model(vfl_model *out, vfl_dataset *data, const char *run, double l2,
                             double l1, vfl_error *err)
{
    const size_t size = vfl_labels_outcomes(&data->labels) * vfl_dataset_columns(data);

    *out = (vfl_model){.party = own(data)->name,
                       .guest = data->party == VFL_GUEST,
                       .hosts = data->job->party_count - VFL_FIRST_HOST,
                       .labels = data->labels,
                       .exposure = data->training.target.offset != NULL,
                       .l2 = l2,
                       .l1 = l1,
                       .encoder = data->encoder,
                       .w = VFL_NEW(&data->arena, double, size)};
    if (data->job->model.standard_errors)
        out->standard_errors = VFL_NEW(&data->arena, double, size);
    snprintf(out->run, sizeof out->run, "%s", run);
    return vfl_arena_check(&data->arena, err);
}
