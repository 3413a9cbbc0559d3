/* Learning a dataset's encoder, and encoding its rows. */
#include "core/encode/bin_statistics.h"
#include "core/table/columns.h"
#include "fl/data/dataset.h"

#include <math.h>

/* The reader has checked that these keys name columns of the file, but one may be left out or have
 * another use. A list of columns may well have the id and the label. */
static void warn_of_unused_names(const vfl_dataset *data, vfl_arena *scratch)
{
    const vfl_table_options *options = &vfl_dataset_party(data)->table;
    const char *label = options->label;
    const vfl_names usual =
        vfl_names_join(scratch, options->id, (vfl_names){label != NULL, &label});

    vfl_encoder_warn_of_unused(data->encoder, "columns", options->columns,
                               vfl_names_join(scratch, usual, options->exclude), data->notes);
    vfl_encoder_warn_of_unused(data->encoder, "categorical", options->categorical, usual,
                               data->notes);
    vfl_drift_warn_of_unused(data->encoder, options->allow_unknown, data->notes);
}

static vfl_status fit_encoder(vfl_dataset *data, const double *weights, const vfl_device *device,
                              vfl_notes *notes, vfl_error *err)
{
    vfl_encoder_options options = vfl_dataset_party(data)->encoding;

    options.limits = data->limits;
    options.people = data->training_rows.group;
    options.weights = weights;
    vfl_encoder_free(data->encoder);
    return vfl_encoder_fit(&data->encoder, data->table, data->training_rows.rows, &options, device,
                           notes, err);
}

static vfl_status learn_encoder(vfl_dataset *data, vfl_arena *scratch, const vfl_device *device,
                                vfl_error *err)
{
    vfl_target target = {0};

    if (vfl_dataset_party(data)->table.weight != NULL)
        VFL_TRY(vfl_target_read(&target, scratch, data->table, data->training_rows.rows,
                                &data->labels, true, err));
    VFL_TRY(fit_encoder(data, target.weight, device, data->notes, err));
    warn_of_unused_names(data, scratch);
    return vfl_arena_check(scratch, err);
}

vfl_status vfl_dataset_learn_weighted(vfl_dataset *host, const double *weights, vfl_error *err)
{
    const vfl_encoder_options *options = &vfl_dataset_party(host)->encoding;
    vfl_notes unspoken = {0}; /* the first encoder has said the same */

    if (options->bins.count + options->base_levels.count == 0 && options->winsorise == 0)
        return VFL_OK;
    const vfl_status status = fit_encoder(host, weights, VFL_CPU, &unspoken, err);
    vfl_notes_free(&unspoken);
    return status;
}

void vfl_dataset_warn_of_unweighted(const vfl_dataset *host)
{
    const vfl_encoder_options *options = &vfl_dataset_party(host)->encoding;
    bool quantiles = options->winsorise > 0;

    for (size_t i = 0; i < options->bins.count; i++)
        quantiles |= options->bins.items[i].count > 0 || vfl_bins_are_auto(&options->bins.items[i]);
    if (quantiles)
        vfl_warn(host->notes,
                 "the guest's weights are secret, so our quantiles for \"bins\" and \"winsorise\" "
                 "count each row once. To place the bins otherwise, give their cuts");
}

vfl_status vfl_dataset_learn(vfl_dataset *data, const vfl_device *device, vfl_error *err)
{
    vfl_arena scratch = {0};
    const vfl_status status =
        data->encoder == NULL ? learn_encoder(data, &scratch, device, err) : VFL_OK;

    vfl_arena_free(&scratch);
    VFL_TRY(status);
    if (vfl_dataset_columns(data) + vfl_encoder_constants(data->encoder).count == 0)
        return vfl_fail(err, VFL_EINPUT,
                        "%s has no column to learn from beside its ids, so %s would add nothing "
                        "to the model",
                        vfl_dataset_party(data)->data, vfl_dataset_party(data)->name);
    return VFL_OK;
}

vfl_status vfl_dataset_check_width(const vfl_dataset *data, vfl_error *err)
{
    const vfl_job *job = data->job;

    if (vfl_dataset_columns(data) <= VFL_MAX_PARTY_COLUMNS ||
        vfl_statistics_may_shrink(data->encoder) ||
        (job->train.solver == VFL_SOLVER_MINIBATCH && !job->model.standard_errors))
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT,
                    "%zu encoded columns are over the limit of %d a party in training; pool rare "
                    "levels (min_level_rows), or use a mini-batch train.solver without standard "
                    "errors",
                    vfl_dataset_columns(data), VFL_MAX_PARTY_COLUMNS);
}

vfl_status vfl_dataset_check_extremes(const vfl_dataset *data, vfl_error *err)
{
    if (data->borrowed)
        return VFL_OK;
    const vfl_status status =
        vfl_encoder_check_extremes(data->encoder, data->table, data->training_rows.rows, err);
    if (status == VFL_OK || (data->job->model.l2 == 0 && data->job->model.l1 == 0))
        return status;
    vfl_warn(data->notes, "%s", err->message);
    return VFL_OK;
}

static vfl_status encode(vfl_encoded *out, vfl_dataset *data, vfl_rows rows, bool labelled,
                         vfl_notes *notes, vfl_error *err)
{
    const bool guest = data->party == VFL_GUEST;

    vfl_matrix_free(&out->x);
    if (guest)
        VFL_TRY(vfl_target_read(&out->target, &data->arena, data->table, rows, &data->labels,
                                labelled, err));
    return vfl_encoder_apply(data->encoder, &out->x, data->table, rows, guest, notes, err);
}

/* Without both events and other rows, the intercept alone has no optimum. */
static vfl_status check_events(const vfl_dataset *guest, vfl_error *err)
{
    const vfl_target *target = &guest->training.target;
    const bool binary = guest->labels.classes.count == 2;
    const char *fault = NULL;
    double least = INFINITY, most = -INFINITY;

    if (guest->borrowed)
        return VFL_OK;
    for (size_t i = 0; i < target->rows; i++) {
        least = fmin(least, target->y[i]);
        most = fmax(most, target->y[i]);
    }
    if (binary && most <= 0)
        fault = "no training row that has any weight is an event";
    else if (binary && least == 1)
        fault = "every training row that has any weight is an event";
    else if (vfl_family_of(guest->labels.family)->log_link && most <= 0)
        fault = "the label is 0 in every training row that has any weight";
    if (fault == NULL)
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT, "%s: %s, so there is nothing to fit", guest->table->path,
                    fault);
}

static vfl_status encode_all(vfl_dataset *data, vfl_notes *notes, vfl_error *err)
{
    VFL_TRY(encode(&data->training, data, data->training_rows.rows, true, notes, err));
    if (data->party == VFL_GUEST)
        VFL_TRY(check_events(data, err));
    if (data->held_out_rows.rows.count == 0)
        return VFL_OK;
    return encode(&data->validation, data, data->held_out_rows.rows, true, notes, err);
}

vfl_status vfl_dataset_encode(vfl_dataset *data, bool quietly, vfl_error *err)
{
    vfl_notes unspoken = {0};
    const vfl_status status = encode_all(data, quietly ? &unspoken : data->notes, err);

    vfl_notes_free(&unspoken);
    return status;
}

static vfl_status encode_later(vfl_dataset *data, vfl_rows rows, bool labelled, vfl_drift *drift,
                               vfl_error *err)
{
    const vfl_names allowed = vfl_dataset_party(data)->table.allow_unknown;

    VFL_TRY(vfl_drift_add(drift, data->table, rows, err));
    VFL_TRY(vfl_drift_check(drift, data->table->path, allowed, err));
    VFL_TRY(vfl_drift_check_indices(data->encoder, data->table, allowed, data->notes, err));
    return encode(&data->validation, data, rows, labelled, data->notes, err);
}

vfl_status vfl_dataset_encode_validation(vfl_dataset *data, vfl_rows joined,
                                         vfl_row_groups row_groups, vfl_error *err)
{
    VFL_TRY(vfl_row_groups_split(NULL, &data->held_out_rows, &data->arena, data->job, joined,
                                 row_groups, err));
    return vfl_dataset_encode_held_out(data, err);
}

vfl_status vfl_dataset_encode_held_out(vfl_dataset *data, vfl_error *err)
{
    vfl_drift drift = {.encoder = data->encoder};
    const vfl_status status = encode_later(data, data->held_out_rows.rows, true, &drift, err);
    vfl_drift_free(&drift);
    vfl_dataset_drop_table(data);
    return status;
}

vfl_status vfl_dataset_encode_new(vfl_dataset *data, vfl_rows joined, vfl_drift *drift,
                                  vfl_error *err)
{
    return encode_later(data, joined, false, drift, err);
}
