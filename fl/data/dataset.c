/* Reading a dataset's files, and dividing their rows. */
#include "fl/data/dataset.h"

#include "core/table/columns.h"
#include "core/table/repeats.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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
    data->as_opened = vfl_fingerprint_of(path, &vfl_dataset_party(data)->table, "");
}

static vfl_status read_file(vfl_dataset *data, const char *path, vfl_error *err)
{
    open_file(data, path);
    return data->streamed ? VFL_OK : read_table(data, &vfl_dataset_party(data)->table, err);
}

vfl_status vfl_dataset_read_ids(vfl_dataset *data, vfl_error *err)
{
    VFL_TRY(vfl_job_need_data(data->job, data->party, err));
    open_file(data, vfl_dataset_party(data)->data);
    return vfl_table_read_ids(&data->table, data->path, &vfl_dataset_party(data)->table,
                              data->notes, err);
}

vfl_status vfl_dataset_read_lines(vfl_dataset *data, vfl_rows lines, vfl_error *err)
{
    vfl_table_options options = vfl_dataset_party(data)->table;

    options.lines = lines.index;
    options.line_count = lines.count;
    return read_table(data, &options, err);
}

vfl_status vfl_dataset_check_unchanged(const vfl_dataset *data, vfl_error *err)
{
    return vfl_check_unchanged(&data->as_opened, data->path, &vfl_dataset_party(data)->table, err);
}

void vfl_dataset_count_keys(vfl_dataset *guest, const size_t by_key[VFL_MAX_MATCH_KEYS])
{
    if (!guest->table->later)
        memcpy(guest->by_key, by_key, sizeof guest->by_key);
}

vfl_status vfl_dataset_read(vfl_dataset *data, vfl_error *err)
{
    VFL_TRY(vfl_job_need_data(data->job, data->party, err));
    return read_file(data, vfl_dataset_party(data)->data, err);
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
    return read_file(data,
                     vfl_dataset_party(data)->validation != NULL
                         ? vfl_dataset_party(data)->validation
                         : vfl_dataset_party(data)->data,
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
                                .proportions = vfl_dataset_party(data)->proportions};
    if (data->party != VFL_GUEST)
        return VFL_OK;
    uint32_t *all = VFL_NEW(&data->arena, uint32_t, training.count + held.count);
    VFL_TRY(vfl_arena_check(&data->arena, err));
    for (size_t i = 0; i < training.count + held.count; i++)
        all[i] = i < training.count ? training.index[i] : held.index[i - training.count];
    VFL_TRY(vfl_labels_fit(&data->labels, &data->arena, data->table,
                           (vfl_rows){training.count + held.count, all},
                           vfl_dataset_party(data)->event, data->notes, err));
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
