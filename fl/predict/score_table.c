#include "fl/predict/score_table.h"

#include "core/match/hint.h"
#include "core/paillier/fixed_point.h"
#include "core/solver/vector.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define MOST_SCORE 0x1p56
#define MOST_FEATURE 0x1p24 /* beyond it, one row's score could spill into the next one's lane */

static vfl_status tag_rows(vfl_score_table *table, vfl_arena *scratch, vfl_error *err)
{
    const size_t count = table->ids.count;
    vfl_curve_point *points = VFL_NEW(scratch, vfl_curve_point, count);

    table->tagged = VFL_NEW(&table->arena, vfl_tagged_row, count);
    if (points == NULL || table->tagged == NULL)
        return vfl_no_memory(err);
    crypto_core_ristretto255_scalar_random(table->key.bytes);
#pragma omp parallel for
    for (size_t i = 0; i < count; i++) {
        const char *id = vfl_dictionary_text(&table->ids, i);
        vfl_oprf_point(&points[i], id, strlen(id));
    }
    if (!vfl_blind_points(points, count, &table->key))
        return vfl_fail(err, VFL_ENUMERIC, "an id hashes to the identity");
#pragma omp parallel for
    for (size_t i = 0; i < count; i++) {
        const char *id = vfl_dictionary_text(&table->ids, i);
        vfl_oprf_output(table->tagged[i].output, id, strlen(id), &points[i]);
        table->tagged[i].entry = (uint32_t)i;
    }
    qsort(table->tagged, count, sizeof *table->tagged, vfl_compare_tags);
    return VFL_OK;
}

/* Add the entries of one of the file's rows, which becomes the table's row number `place`. */
static vfl_status add_entries(vfl_score_table *table, const vfl_row_keys *keys, size_t row,
                              size_t place, const vfl_dictionary *only, vfl_error *err)
{
    for (size_t k = 0; k < keys->count; k++) {
        const char *key = vfl_id_at(keys->values[k], row);
        if (!vfl_has_key(keys, k, row) ||
            (only != NULL && vfl_dictionary_find(only, key) == VFL_NO_CODE))
            continue;
        if (vfl_dictionary_add(&table->ids, key) == VFL_NO_CODE)
            return vfl_no_memory(err);
        table->row_of[table->entries++] = (uint32_t)place;
    }
    return VFL_OK;
}

static vfl_status choose_rows(vfl_rows *out, vfl_score_table *table, const vfl_row_keys *keys,
                              const vfl_dictionary *only, vfl_error *err)
{
    uint32_t *index = VFL_NEW(&table->arena, uint32_t, keys->rows);

    table->row_of = VFL_NEW(&table->arena, uint32_t, (keys->rows * keys->count));
    VFL_TRY(vfl_arena_check(&table->arena, err));
    *out = (vfl_rows){0, index};
    for (uint32_t row = 0; row < keys->rows; row++) {
        const size_t before = table->entries;
        VFL_TRY(add_entries(table, keys, row, out->count, only, err));
        if (table->entries > before)
            index[out->count++] = row;
    }
    return VFL_OK;
}

/* Copies of these rows' first texts that are not blank, among `count` lists. */
static vfl_status copy_names(const char ***out, vfl_arena *arena, const vfl_ids *lists,
                             size_t count, vfl_rows rows, vfl_error *err)
{
    const char **names = *out = VFL_NEW(arena, const char *, rows.count);
    size_t bytes = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < rows.count; i++) {
        names[i] = "";
        for (size_t k = 0; k < count && *names[i] == '\0'; k++)
            names[i] = vfl_id_at(lists[k], rows.index[i]);
        bytes += strlen(names[i]) + 1;
    }
    char *text = VFL_NEW(arena, char, bytes);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < rows.count; i++) {
        const char *name = names[i];
        names[i] = text;
        text = stpcpy(text, name) + 1;
    }
    return VFL_OK;
}

/* A row's noise must be the same by whichever key it is asked for, or asking by all would narrow
 * it.
 */
static vfl_status name_rows(vfl_score_table *table, const vfl_predictor *predictor,
                            const vfl_host_file *file, vfl_rows rows, vfl_error *err)
{
    const vfl_job_party *own = &predictor->job->parties[predictor->self];
    const vfl_ids ids = vfl_table_ids(file->table);

    if (own->logged && own->table.match.count > 0)
        VFL_TRY(copy_names(&table->logged_ids, &table->arena, &ids, 1, rows, err));
    if (predictor->model.shared)
        return VFL_OK;
    return copy_names(&table->names, &table->arena, file->keys.values, file->keys.count, rows, err);
}

static bool is_in_range(const vfl_score_table *table, const vfl_model *model)
{
    const vfl_matrix *x = &table->features;
    const size_t stored = x->sparse_columns > 0 ? x->start[x->sparse_columns] : 0;

    if (model->shared)
        return vfl_norm_max(table->scored.scores, vfl_labels_outcomes(&model->labels) *
                                                      table->scored.rows.count) < MOST_SCORE;
    return vfl_norm_max(x->dense, x->rows * x->dense_columns) < MOST_FEATURE &&
           vfl_norm_max(x->value, stored) < MOST_FEATURE;
}

/* It goes beside its model. A host that others rely on does not fail them for want of this file,
 * which another of its jobs may be writing. */
static vfl_status write_drift(const vfl_predictor *predictor, const vfl_drift *drift,
                              vfl_notes *notes, vfl_error *err)
{
    vfl_job job = *predictor->job;

    job.output = predictor->folder;
    const vfl_status status = vfl_output_drift(&job, predictor->model.party, drift, notes, err);
    if (status != VFL_EIO || (!job.serving && job.guest_name == NULL))
        return status;
    vfl_warn(notes, "%s", err->message);
    return VFL_OK;
}

static vfl_status review_ids(vfl_score_table *table, const vfl_table_options *options,
                             const vfl_host_file *file, vfl_rows rows, bool all, vfl_notes *notes,
                             vfl_error *err)
{
    if (all && rows.count == 0)
        return vfl_refuse(err, "none of its rows has a key of \"match\" that can be used",
                          "no row of %s has a key of \"match\" that can be used",
                          file->table->path);
    if (all || !file->whole) {
        table->padded_width = file->padded_width;
        return VFL_OK;
    }
    if (options->match.count > 0)
        return VFL_OK;
    VFL_TRY(vfl_ids_check_zeros(vfl_table_ids(file->table), rows, options, err));
    return vfl_warn_of_spellings(notes, vfl_table_ids(file->table), rows, options, err);
}

static vfl_status fill(vfl_score_table *table, const vfl_predictor *predictor,
                       const vfl_host_file *file, const vfl_dictionary *only, vfl_drift *drift,
                       vfl_notes *notes, vfl_error *err)
{
    const vfl_table_options *options = &predictor->job->parties[predictor->self].table;
    vfl_rows rows;

    VFL_TRY(choose_rows(&rows, table, &file->keys, only, err));
    VFL_TRY(review_ids(table, options, file, rows, only == NULL, notes, err));
    VFL_TRY(name_rows(table, predictor, file, rows, err));
    if (predictor->model.shared)
        VFL_TRY(vfl_predictor_score(&table->scored, &table->arena, predictor, file->table, rows,
                                    drift, notes, err));
    else
        VFL_TRY(vfl_predictor_encode(&table->features, predictor, file->table, rows, drift, notes,
                                     err));
    if (!is_in_range(table, &predictor->model))
        return vfl_fail(err, VFL_EINPUT,
                        "a row's score is out of range: a cell is far outside the range of the "
                        "training data, or the fit has diverged");
    /* Over a few rows, the sum would tell which bins they are in. */
    table->drift = rows.count >= VFL_DRIFT_ROWS ? vfl_shown_drift(drift) : NAN;
    return write_drift(predictor, drift, notes, err);
}

vfl_status vfl_score_table_make(vfl_score_table **out, const vfl_predictor *predictor,
                                const vfl_host_file *file, const vfl_dictionary *only,
                                bool anonymous, vfl_notes *notes, vfl_error *err)
{
    const bool all_applicants = predictor->job->same_order && !predictor->job->serving;
    vfl_drift drift = {.encoder = predictor->model.encoder,
                       .whole_file = only == NULL && !all_applicants};
    vfl_arena scratch = {0};

    if ((*out = calloc(1, sizeof **out)) == NULL)
        return vfl_no_memory(err);
    (*out)->users = 1;
    (*out)->file_rows = file->rows;
    vfl_status status = fill(*out, predictor, file, only, &drift, notes, err);
    if (status == VFL_OK && anonymous)
        status = tag_rows(*out, &scratch, err);
    vfl_drift_free(&drift);
    vfl_arena_free(&scratch);
    return status;
}

void vfl_score_table_release(vfl_score_table *table)
{
    if (table == NULL || --table->users > 0)
        return;
    vfl_dictionary_free(&table->ids);
    vfl_matrix_free(&table->features);
    vfl_arena_free(&table->arena);
    sodium_memzero(table, sizeof *table);
    free(table);
}

static void own_numbers(vfl_u128 *out, const vfl_lookup_session *session,
                        const vfl_predicted *scored, size_t row)
{
    const vfl_predictor *predictor = session->predictor;
    const size_t outcomes = session->sharing.outcomes;
    const double cost = vfl_predictor_silent_cost(predictor, scored->scores[row]);

    for (size_t k = 0; k < outcomes; k++)
        out[k] =
            (vfl_u128)vfl_to_fixed(scored->scores[k * scored->rows.count + row], VFL_RECORD_BITS);
    out[outcomes] = (vfl_u128)vfl_to_fixed(cost, VFL_RECORD_BITS);
}

vfl_status vfl_score_table_records(uint8_t *out, size_t stride, vfl_lookup_session *session,
                                   const vfl_score_table *table, vfl_rows entries, vfl_error *err)
{
    const vfl_predictor *predictor = session->predictor;
    const size_t outcomes = session->sharing.outcomes;
    const size_t reasons = vfl_record_reasons(session, predictor->self);
    vfl_arena arena = {0};
    uint32_t *index = VFL_NEW(&arena, uint32_t, entries.count);
    const vfl_rows rows = {entries.count, index};
    const vfl_rows_to_share asked = {.host = predictor->self,
                                     .table_rows = table->entries,
                                     .rows = rows,
                                     .features = &table->features,
                                     .names = table->names};
    vfl_u128 *shares = VFL_NEW(&arena, vfl_u128, (rows.count * outcomes));
    vfl_status status = vfl_arena_check(&arena, err);

    for (size_t i = 0; i < rows.count && status == VFL_OK; i++)
        index[i] = table->row_of[entries.index[i]];
    if (status == VFL_OK && !predictor->model.shared)
        status = vfl_share_scores(shares, &session->sharing, asked, err);
    for (size_t i = 0; i < rows.count && status == VFL_OK; i++) {
        const size_t row = rows.index[i];
        vfl_u128 numbers[VFL_MAX_CLASSES + 1] = {0};
        if (predictor->model.shared)
            own_numbers(numbers, session, &table->scored, row);
        else
            memcpy(numbers, shares + i * outcomes, outcomes * sizeof *numbers);
        vfl_lookup_mask(session, numbers, vfl_dictionary_text(&table->ids, entries.index[i]));
        uint8_t *end = mempcpy(out + i * stride, numbers, session->numbers * sizeof *numbers);
        if (reasons > 0)
            memcpy(end, table->scored.reasons + row * predictor->wanted,
                   reasons * sizeof(vfl_reason));
    }
    vfl_arena_free(&arena);
    return status;
}
