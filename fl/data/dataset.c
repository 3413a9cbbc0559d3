#include "fl/data/dataset.h"

#include "core/base/student.h"
#include "core/base/utf8.h"
#include "core/encode/bin_statistics.h"
#include "core/encode/bins.h"
#include "core/table/columns.h"
#include "core/table/repeats.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define NAMES_SHOWN 8
#define NAME_BYTES 72

static const vfl_job_party *own(const vfl_dataset *data)
{
    return &data->job->parties[data->party];
}

static vfl_status read_table(vfl_dataset *data, const vfl_table_options *options, vfl_error *err)
{
    const char *path = data->path;

    if (data->encoder != NULL)
        return vfl_encoder_read_table(data->encoder, &data->table, path, options, data->notes, err);
    return vfl_table_read(&data->table, path, options, data->notes, err);
}

static void open_file(vfl_dataset *data, const char *path)
{
    data->path = path;
    data->as_opened = vfl_fingerprint_of(path, &own(data)->table, "");
}

static vfl_status read_file(vfl_dataset *data, const char *path, vfl_error *err)
{
    open_file(data, path);
    return data->streamed ? VFL_OK : read_table(data, &own(data)->table, err);
}

vfl_status vfl_dataset_read_ids(vfl_dataset *data, vfl_error *err)
{
    VFL_TRY(vfl_job_need_data(data->job, data->party, err));
    open_file(data, own(data)->data);
    return vfl_table_read_ids(&data->table, data->path, &own(data)->table, data->notes, err);
}

vfl_status vfl_dataset_read_lines(vfl_dataset *data, vfl_rows lines, vfl_error *err)
{
    vfl_table_options options = own(data)->table;

    options.lines = lines.index;
    options.line_count = lines.count;
    return read_table(data, &options, err);
}

vfl_status vfl_dataset_check_unchanged(const vfl_dataset *data, vfl_error *err)
{
    return vfl_check_unchanged(&data->as_opened, data->path, &own(data)->table, err);
}

void vfl_dataset_count_keys(vfl_dataset *guest, const size_t by_key[VFL_MAX_MATCH_KEYS])
{
    if (!guest->table->later)
        memcpy(guest->by_key, by_key, sizeof guest->by_key);
}

vfl_status vfl_dataset_read(vfl_dataset *data, vfl_error *err)
{
    VFL_TRY(vfl_job_need_data(data->job, data->party, err));
    return read_file(data, own(data)->data, err);
}

typedef struct {
    char text[20];
} fingerprint;

/* A digest of a row, by which a validation file's rows are known to have been trained on. */
static fingerprint fingerprint_of(const vfl_dataset *guest, size_t row)
{
    fingerprint out;

    snprintf(out.text, sizeof out.text, "%" PRIx64,
             vfl_encoder_fingerprint(guest->encoder, guest->table, row));
    return out;
}

static vfl_status remember_trained(vfl_dataset *guest, vfl_error *err)
{
    const vfl_rows rows = guest->training_rows.rows;

    for (size_t i = 0; i < rows.count; i++) {
        const fingerprint row = fingerprint_of(guest, rows.index[i]);
        if (vfl_dictionary_add(&guest->trained, row.text) == VFL_NO_CODE)
            return vfl_no_memory(err);
    }
    return VFL_OK;
}

vfl_status vfl_dataset_read_validation(vfl_dataset *data, vfl_error *err)
{
    if (data->party == VFL_GUEST)
        VFL_TRY(remember_trained(data, err));
    vfl_dataset_drop_table(data);
    return read_file(data, own(data)->validation != NULL ? own(data)->validation : own(data)->data,
                     err);
}

static vfl_status refuse_repeats(const vfl_dataset *guest, vfl_error *err)
{
    const char *column = NULL;

    VFL_TRY(vfl_table_find_repeats(&column, guest->table, err));
    if (column == NULL)
        return VFL_OK;
    return vfl_refuse(err, "its file repeats people, and its job sets no guest.group",
                      "%s seems, by its column \"%s\", to have several rows for each person, so "
                      "that random held-out rows would flatter the model. Set guest.group to the "
                      "column that names the person, or to the id's if the rows are unrelated",
                      guest->table->path, vfl_excerpt_of(column).text);
}

static vfl_status find_trained(bool **out, vfl_dataset *guest, vfl_rows joined, vfl_error *err)
{
    size_t count = 0;

    *out = VFL_NEW(&guest->arena, bool, joined.count);
    VFL_TRY(vfl_arena_check(&guest->arena, err));
    for (size_t i = 0; i < joined.count; i++) {
        const fingerprint row = fingerprint_of(guest, joined.index[i]);
        (*out)[i] = vfl_dictionary_find(&guest->trained, row.text) != VFL_NO_CODE;
        count += (*out)[i];
    }
    if (count == joined.count)
        return vfl_fail(err, VFL_EINPUT,
                        "every row of %s was trained on, so none can judge the model",
                        guest->table->path);
    if (count > 0)
        vfl_note(guest->notes, "%s: %zu rows were trained on too, and do not count as held out",
                 guest->table->path, count);
    return VFL_OK;
}

vfl_status vfl_dataset_group_rows(vfl_row_groups *out, vfl_dataset *guest, vfl_rows joined,
                                  vfl_error *err)
{
    const vfl_job *job = guest->job;
    bool *trained = NULL;

    if (guest->table->later)
        VFL_TRY(find_trained(&trained, guest, joined, err));
    VFL_TRY(vfl_row_groups_find(out, &guest->arena, job, guest->table, joined, trained, err));
    const bool splits_at_random = job->validation.fraction > 0 || job->validation.folds > 0;
    if (splits_at_random && !out->grouped && !guest->table->later)
        return refuse_repeats(guest, err);
    return VFL_OK;
}

vfl_status vfl_check_two_classes(const vfl_job *job, const vfl_labels *labels, vfl_error *err)
{
    bool needed = job->scorecard.wanted || job->parties[VFL_GUEST].event_rate > 0 ||
                  job->parties[VFL_GUEST].reasons > 0;

    for (size_t party = VFL_GUEST; party < job->party_count; party++)
        needed |= job->parties[party].encoding.min_iv > 0 ||
                  job->parties[party].encoding.binning == VFL_WOE;
    if (vfl_labels_outcomes(labels) == 1)
        return VFL_OK;
    for (size_t party = VFL_GUEST; party < job->party_count; party++)
        if (vfl_any_auto(job->parties[party].encoding.bins) ||
            vfl_any_auto(job->parties[party].encoding.monotone))
            return vfl_fail(err, VFL_EINPUT, VFL_AUTO_NEEDS_TWO_CLASSES);
    if (!needed)
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT,
                    "scorecard, reasons, event_rate, min_iv and binning \"woe\" need a label with "
                    "two classes: set guest.event");
}

/* The classes come from the held-out rows too, or one of those could have none. */
static vfl_status learn_labels(vfl_dataset *data, vfl_error *err)
{
    const vfl_rows training = data->training_rows.rows, held = data->held_out_rows.rows;

    data->labels = (vfl_labels){.family = data->job->model.family,
                                .parameter = vfl_job_distribution(data->job).parameter,
                                .proportions = own(data)->proportions};
    if (data->party != VFL_GUEST)
        return VFL_OK;
    uint32_t *all = VFL_NEW(&data->arena, uint32_t, training.count + held.count);
    VFL_TRY(vfl_arena_check(&data->arena, err));
    for (size_t i = 0; i < training.count + held.count; i++)
        all[i] = i < training.count ? training.index[i] : held.index[i - training.count];
    VFL_TRY(vfl_labels_fit(&data->labels, &data->arena, data->table,
                           (vfl_rows){training.count + held.count, all}, own(data)->event,
                           data->notes, err));
    return vfl_check_two_classes(data->job, &data->labels, err);
}

vfl_status vfl_dataset_split(vfl_dataset *data, vfl_rows joined, vfl_row_groups row_groups,
                             vfl_error *err)
{
    data->joined = joined;
    VFL_TRY(vfl_row_groups_split(&data->training_rows, &data->held_out_rows, &data->arena,
                                 data->job, joined, row_groups, err));
    data->used_rows = data->training_rows.rows.count + data->held_out_rows.rows.count;
    return learn_labels(data, err);
}

void vfl_dataset_borrow(vfl_dataset *out, const vfl_dataset *whole)
{
    out->table = whole->table;
    out->borrowed = true;
    out->joined = whole->joined;
    out->labels = whole->labels;
    out->limits = whole->limits;
}

vfl_status vfl_dataset_fold(vfl_dataset *out, vfl_dataset *whole, size_t fold, vfl_error *err)
{
    const vfl_grouped_rows all = whole->training_rows;
    const vfl_span held = vfl_fold_rows(all, fold, whole->job->validation.folds);
    const size_t count = all.rows.count - held.count;
    uint32_t *rest = VFL_NEW(&out->arena, uint32_t, 2 * count);

    VFL_TRY(vfl_arena_check(&out->arena, err));
    for (size_t i = 0; i < count; i++) {
        const size_t from = i < held.first ? i : i + held.count;
        rest[i] = all.rows.index[from];
        rest[count + i] = all.group != NULL ? all.group[from] : 0;
    }
    vfl_dataset_borrow(out, whole);
    out->training_rows = (vfl_grouped_rows){.rows = {.count = count, .index = rest}};
    if (all.group != NULL)
        out->training_rows.group = rest + count;
    out->held_out_rows.rows = (vfl_rows){held.count, all.rows.index + held.first};
    return VFL_OK;
}

/* The reader has checked that these keys name columns of the file, but one may be left out or have
 * another use. A list of columns may well have the id and the label. */
static void warn_of_unused_names(const vfl_dataset *data, vfl_arena *scratch)
{
    const vfl_table_options *options = &own(data)->table;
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
    vfl_encoder_options options = own(data)->encoding;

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

    if (own(data)->table.weight != NULL)
        VFL_TRY(vfl_target_read(&target, scratch, data->table, data->training_rows.rows,
                                &data->labels, true, err));
    VFL_TRY(fit_encoder(data, target.weight, device, data->notes, err));
    warn_of_unused_names(data, scratch);
    return vfl_arena_check(scratch, err);
}

vfl_status vfl_dataset_learn_weighted(vfl_dataset *host, const double *weights, vfl_error *err)
{
    const vfl_encoder_options *options = &own(host)->encoding;
    vfl_notes unspoken = {0}; /* the first encoder has said the same */

    if (options->bins.count + options->base_levels.count == 0 && options->winsorise == 0)
        return VFL_OK;
    const vfl_status status = fit_encoder(host, weights, VFL_CPU, &unspoken, err);
    vfl_notes_free(&unspoken);
    return status;
}

void vfl_dataset_warn_of_unweighted(const vfl_dataset *host)
{
    const vfl_encoder_options *options = &own(host)->encoding;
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
                        own(data)->data, own(data)->name);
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

/* Copy them out of the table. If allocation fails, there are none, and arena.failed is set. */
static void keep_held_out_ids(vfl_dataset *data)
{
    const vfl_ids ids = vfl_table_ids(data->table);
    const vfl_rows rows = data->held_out_rows.rows;
    size_t *start = VFL_NEW(&data->arena, size_t, rows.count + 1);

    data->held_out_ids = (vfl_ids){0};
    if (start == NULL)
        return;
    for (size_t i = 0; i < rows.count; i++)
        start[i + 1] = start[i] + strlen(vfl_id_at(ids, rows.index[i])) + 1;
    char *text = VFL_NEW(&data->arena, char, start[rows.count]);
    if (text == NULL)
        return;
    for (size_t i = 0; i < rows.count; i++)
        memcpy(text + start[i], vfl_id_at(ids, rows.index[i]), start[i + 1] - start[i]);
    data->held_out_ids = (vfl_ids){.count = rows.count, .text = text, .start = start};
}

void vfl_dataset_drop_table(vfl_dataset *data)
{
    if (!data->borrowed && data->table != NULL && data->party == VFL_GUEST)
        keep_held_out_ids(data);
    if (!data->borrowed && data->table != NULL && data->keeps_tables)
        data->kept[data->kept[0] != NULL] = data->table;
    else if (!data->borrowed)
        vfl_table_free(data->table);
    data->table = NULL;
}

void vfl_dataset_free_kept_tables(vfl_dataset *data)
{
    for (size_t k = 0; k < VFL_COUNT(data->kept); k++) {
        vfl_table_free(data->kept[k]);
        data->kept[k] = NULL;
    }
}

static vfl_status encode_later(vfl_dataset *data, vfl_rows rows, bool labelled, vfl_drift *drift,
                               vfl_error *err)
{
    const vfl_names allowed = own(data)->table.allow_unknown;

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

void vfl_dataset_free(vfl_dataset *data)
{
    vfl_dataset_drop_table(data);
    vfl_dataset_free_kept_tables(data);
    vfl_encoder_free(data->encoder);
    vfl_dictionary_free(&data->trained);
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

vfl_sign *vfl_dataset_signs(vfl_dataset *data)
{
    const size_t columns = data->encoder != NULL ? vfl_dataset_columns(data) : 0;
    vfl_sign *signs = VFL_NEW(&data->arena, vfl_sign, columns);

    for (size_t j = 0; j < columns && signs != NULL; j++) {
        const vfl_feature *feature = vfl_dataset_feature(data, j);
        if (feature != NULL)
            signs[j] = feature->sign;
    }
    return signs;
}

double *vfl_dataset_centring(vfl_dataset *data)
{
    double *centring = VFL_NEW(&data->arena, double, vfl_dataset_columns(data));

    for (size_t j = 0; j < vfl_dataset_columns(data) && centring != NULL; j++) {
        const vfl_feature *feature = vfl_dataset_feature(data, j);
        centring[j] = feature != NULL ? -feature->mean / feature->scale : 1;
    }
    return centring;
}

void vfl_dataset_warn_of_columns(const vfl_dataset *data, const bool *marked, const char *what)
{
    char list[NAMES_SHOWN * (NAME_BYTES + sizeof ", \"\"")];
    size_t used = 0, count = 0;

    for (size_t j = 0; j < vfl_dataset_columns(data); j++) {
        const vfl_feature *feature = vfl_dataset_feature(data, j);
        if (feature != NULL && feature->sign != VFL_SIGN_ZERO && marked[j] &&
            ++count <= NAMES_SHOWN)
            used += (size_t)snprintf(list + used, sizeof list - used, "%s\"%.*s\"",
                                     count > 1 ? ", " : "", vfl_utf8_cut(feature->name, NAME_BYTES),
                                     feature->name);
    }
    if (count > NAMES_SHOWN)
        vfl_warn(data->notes, "%s: %s and %zu more", what, list, count - NAMES_SHOWN);
    else if (count > 0)
        vfl_warn(data->notes, "%s: %s", what, list);
}

void vfl_dataset_warn_of_collinear(const vfl_dataset *data, const bool *marked)
{
    vfl_dataset_warn_of_columns(
        data, marked, "collinear with this party's earlier columns, and so left out of the fit");
}

void vfl_dataset_warn_of_missing_errors(const vfl_dataset *data, const bool *marked)
{
    vfl_dataset_warn_of_columns(data, marked,
                                "no standard error exists for columns that are collinear with "
                                "another party's, or separate the labels");
}

/* The share of events that the model was fitted to; NaN if the party knows of none. */
static double event_rate(const vfl_dataset *data)
{
    if (data->job->model.balanced)
        return 0.5;
    if (data->party == VFL_GUEST && data->labels.classes.count == 2)
        return vfl_target_mean(&data->training.target);
    return NAN;
}

vfl_status vfl_dataset_model(vfl_model *out, vfl_dataset *data, const char *run, double l2,
                             double l1, vfl_error *err)
{
    const size_t size = vfl_labels_outcomes(&data->labels) * vfl_dataset_columns(data);

    *out = (vfl_model){.party = own(data)->name,
                       .guest = data->party == VFL_GUEST,
                       .hosts = data->job->party_count - VFL_FIRST_HOST,
                       .labels = data->labels,
                       .exposure = own(data)->table.exposure != NULL,
                       .offset = own(data)->table.offset != NULL,
                       .event_rate = event_rate(data),
                       .shared = true,
                       .dispersion = NAN,
                       .freedom = INFINITY,
                       .reach = vfl_student_95(INFINITY),
                       .l2 = l2,
                       .l1 = l1,
                       .encoder = data->encoder,
                       .w = VFL_NEW(&data->arena, double, size)};
    if (data->job->model.standard_errors)
        out->standard_errors = VFL_NEW(&data->arena, double, size);
    snprintf(out->run, sizeof out->run, "%s", run);
    return vfl_arena_check(&data->arena, err);
}

vfl_names vfl_dataset_disclosure(vfl_dataset *data, const vfl_model *model)
{
    const double *w = model->w + model->guest;
    vfl_names names = {0, VFL_NEW(&data->arena, const char *, vfl_encoder_columns(data->encoder))};

    for (size_t c = 0; c < vfl_encoder_columns(data->encoder) && names.items != NULL; c++) {
        const vfl_column_summary column = vfl_column_about(data->encoder, c);
        const int trend =
            vfl_labels_outcomes(&model->labels) == 1 ? vfl_column_trend(data->encoder, c, w) : 0;
        if (column.dropped == NULL)
            names.items[names.count++] =
                vfl_arena_printf(&data->arena, "%c %s", "-~+"[trend + 1], column.name);
    }
    return names;
}
