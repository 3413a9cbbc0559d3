#include "fl/train/data.h"

#include "core/base/json.h"
#include "fl/protocol/align.h"

#include <stdlib.h>
#include <string.h>

vfl_status vfl_data_read(vfl_data *data, vfl_party *party, vfl_error *err)
{
    const vfl_job_party *own = &party->job->parties[party->self];

    VFL_TRY(vfl_job_need_data(party->job, party->self, err));
    return vfl_table_read(&data->table, own->data, &own->table, party->notes, err);
}

vfl_status vfl_data_align(vfl_data *data, vfl_party *party, vfl_error *err)
{
    const vfl_ids ids = vfl_table_ids(data->table);
    uint64_t counts[2] = {ids.count, 0};

    if (party->leader)
        VFL_TRY(vfl_align(&data->joined, &party->arena, party->job, party->net, ids, party->notes,
                          err));
    if (party->job->shards == 1)
        return VFL_OK;

    counts[1] = data->joined.count;
    VFL_TRY(vfl_share(party, "row-counts", counts, 2, sizeof *counts, err));
    if (counts[0] != ids.count || counts[1] > ids.count)
        return vfl_fail(err, VFL_EINPUT, "the shards of %s read different files", party->name);
    uint32_t *index = VFL_NEW(&party->arena, uint32_t, counts[1]);
    VFL_TRY(vfl_arena_check(&party->arena, err));
    if (party->leader)
        memcpy(index, data->joined.index, counts[1] * sizeof *index);
    VFL_TRY(vfl_share(party, "joined-rows", index, counts[1], sizeof *index, err));
    for (size_t i = 0; i < counts[1]; i++)
        if (index[i] >= ids.count)
            return vfl_out_of_range(party, party->self, "joined-rows", err);
    data->joined = (vfl_rows){counts[1], index};
    return VFL_OK;
}

static vfl_status give_encoder(const vfl_data *data, vfl_party *party, vfl_error *err)
{
    cJSON *json = vfl_encoder_to_json(data->encoder);
    char *text = cJSON_PrintUnformatted(json);
    const vfl_status status =
        text != NULL ? vfl_share(party, "encoder", text, strlen(text), 1, err) : vfl_no_memory(err);

    cJSON_free(text);
    cJSON_Delete(json);
    return status;
}

static vfl_status take_encoder(vfl_data *data, vfl_party *party, vfl_error *err)
{
    size_t length = 0;
    cJSON *json = NULL;

    VFL_TRY(vfl_net_peek(party->net, vfl_net_sibling(party->net, 0), "encoder", &length, INT32_MAX,
                         1, err));
    char *text = VFL_NEW(&party->arena, char, length + 1);
    VFL_TRY(vfl_arena_check(&party->arena, err));
    VFL_TRY(vfl_share(party, "encoder", text, length, 1, err));
    VFL_TRY(vfl_json_parse(&json, text, length, "the leader's encoder", err));
    const vfl_status status = vfl_encoder_from_json(&data->encoder, json, err);
    cJSON_Delete(json);
    return status;
}

static vfl_status fit_encoder(vfl_data *data, vfl_party *party, vfl_rows rows, vfl_error *err)
{
    const vfl_encoder_options *options = &party->job->parties[party->self].encoding;
    vfl_device device = *VFL_CPU; /* the party has none yet, and only imputation gains from a GPU */

    if (!party->leader)
        return take_encoder(data, party, err);
    if (options->missing == VFL_MISSING_LOW_RANK)
        VFL_TRY(vfl_device_open(&device, party->job->device, vfl_net_local_rank(party->net), err));
    VFL_TRY(
        vfl_encoder_fit(&data->encoder, data->table, rows, options, &device, party->notes, err));
    return party->job->shards > 1 ? give_encoder(data, party, err) : VFL_OK;
}

static vfl_status encode_sample(vfl_data *data, vfl_party *party, vfl_sample *out, vfl_rows rows,
                                vfl_error *err)
{
    const bool guest = party->self == VFL_GUEST;

    if (guest)
        VFL_TRY(vfl_target_read(&out->target, &party->arena, data->table, rows, &data->labels, true,
                                err));
    return vfl_encoder_apply(data->encoder, &out->x, data->table, rows, guest, party->notes, err);
}

static void drop_table(vfl_data *data)
{
    vfl_table_free(data->table);
    data->table = NULL;
}

vfl_status vfl_data_encode(vfl_data *data, vfl_party *party, vfl_error *err)
{
    const vfl_job *job = party->job;
    const bool shuffle = job->validation.folds > 0 || job->train.solver == VFL_SOLVER_MINIBATCH;
    vfl_rows training;
    vfl_rows held_out;

    VFL_TRY(vfl_plan_rows(&training, &held_out, &party->arena, data->joined,
                          job->validation.fraction, shuffle, job->train.seed, err));
    data->labels.family = job->model.family;
    if (party->self == VFL_GUEST)
        VFL_TRY(vfl_labels_fit(&data->labels, &party->arena, data->table, training,
                               job->model.family, job->parties[VFL_GUEST].event, party->notes,
                               err));
    VFL_TRY(fit_encoder(data, party, training, err));
    VFL_TRY(encode_sample(data, party, &data->training, training, err));
    if (held_out.count > 0 && party->leader)
        VFL_TRY(encode_sample(data, party, &data->validation, held_out, err));
    drop_table(data);
    vfl_matrix_quantise(&data->training.x);
    return vfl_dense_open(&data->dense, VFL_CPU, &data->training.x, err);
}

vfl_status vfl_data_add_validation(vfl_data *data, vfl_party *party, vfl_error *err)
{
    const vfl_job_party *own = &party->job->parties[party->self];
    vfl_rows joined;

    VFL_TRY(vfl_encoder_read_table(data->encoder, &data->table, own->validation, &own->table,
                                   party->notes, err));
    VFL_TRY(vfl_align(&joined, &party->arena, party->job, party->net, vfl_table_ids(data->table),
                      party->notes, err));
    VFL_TRY(encode_sample(data, party, &data->validation, joined, err));
    drop_table(data);
    return VFL_OK;
}

const char *vfl_data_column_name(const vfl_data *data, size_t column)
{
    const vfl_feature *features = NULL;
    const size_t count = vfl_encoder_features(data->encoder, &features);
    const size_t intercepts = vfl_matrix_columns(&data->training.x) - count;

    return column < intercepts ? "the intercept" : features[column - intercepts].name;
}

void vfl_data_free(vfl_data *data)
{
    drop_table(data);
    vfl_dense_close(data->dense);
    vfl_matrix_free(&data->training.x);
    vfl_matrix_free(&data->validation.x);
    vfl_encoder_free(data->encoder);
}
