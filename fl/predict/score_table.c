#include "fl/predict/score_table.h"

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
        table->tagged[i].row = (uint32_t)i;
    }
    qsort(table->tagged, count, sizeof *table->tagged, vfl_compare_tags);
    return VFL_OK;
}

static vfl_status choose_rows(vfl_rows *out, vfl_score_table *table, vfl_ids ids,
                              const vfl_dictionary *only, vfl_error *err)
{
    uint32_t *index = VFL_NEW(&table->arena, uint32_t, ids.count);

    VFL_TRY(vfl_arena_check(&table->arena, err));
    *out = (vfl_rows){0, index};
    for (uint32_t row = 0; row < ids.count; row++) {
        if (only != NULL && vfl_dictionary_find(only, vfl_id_at(ids, row)) == VFL_NO_CODE)
            continue;
        if (vfl_dictionary_add(&table->ids, vfl_id_at(ids, row)) == VFL_NO_CODE)
            return vfl_no_memory(err);
        index[out->count++] = row;
    }
    return VFL_OK;
}

static bool is_in_range(const vfl_score_table *table, const vfl_model *model)
{
    const vfl_matrix *x = &table->features;
    const size_t stored = x->sparse_columns > 0 ? x->start[x->sparse_columns] : 0;

    if (model->shared)
        return vfl_norm_max(table->scored.scores,
                            vfl_labels_outcomes(&model->labels) * table->ids.count) < MOST_SCORE;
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

static vfl_status fill(vfl_score_table *table, const vfl_predictor *predictor, vfl_table *file,
                       const vfl_dictionary *only, vfl_drift *drift, vfl_notes *notes,
                       vfl_error *err)
{
    const vfl_ids ids = vfl_table_ids(file);
    vfl_rows rows;

    VFL_TRY(choose_rows(&rows, table, ids, only, err));
    if (only == NULL)
        table->padded_width = vfl_ids_padded_width(ids);
    else
        VFL_TRY(
            vfl_ids_check_zeros(ids, rows, &predictor->job->parties[predictor->self].table, err));
    if (predictor->model.shared)
        VFL_TRY(vfl_predictor_score(&table->scored, &table->arena, predictor, file, rows, drift,
                                    notes, err));
    else
        VFL_TRY(vfl_predictor_encode(&table->features, predictor, file, rows, drift, notes, err));
    if (!is_in_range(table, &predictor->model))
        return vfl_fail(err, VFL_EINPUT,
                        "a row's score is out of range: a cell is far outside the range of the "
                        "training data, or the fit has diverged");
    /* Over a few rows, the sum would tell which bins they are in. */
    table->drift = rows.count >= VFL_DRIFT_ROWS ? vfl_shown_drift(drift) : NAN;
    return write_drift(predictor, drift, notes, err);
}

vfl_status vfl_score_table_make(vfl_score_table **out, const vfl_predictor *predictor,
                                vfl_table *file, const vfl_dictionary *only, bool anonymous,
                                vfl_notes *notes, vfl_error *err)
{
    const bool all_applicants = predictor->job->same_order && !predictor->job->serving;
    vfl_drift drift = {.encoder = predictor->model.encoder,
                       .whole_file = only == NULL && !all_applicants};
    vfl_arena scratch = {0};

    if ((*out = calloc(1, sizeof **out)) == NULL)
        return vfl_no_memory(err);
    (*out)->users = 1;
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
                                   const vfl_score_table *table, vfl_rows rows, vfl_error *err)
{
    const vfl_predictor *predictor = session->predictor;
    const size_t outcomes = session->sharing.outcomes;
    const size_t reasons = vfl_record_reasons(session, predictor->self);
    const vfl_rows_to_share asked = {.host = predictor->self,
                                     .table_rows = table->ids.count,
                                     .rows = rows,
                                     .features = &table->features,
                                     .ids = &table->ids};
    vfl_arena arena = {0};
    vfl_u128 *shares = VFL_NEW(&arena, vfl_u128, (rows.count * outcomes));
    vfl_status status = vfl_arena_check(&arena, err);

    if (status == VFL_OK && !predictor->model.shared)
        status = vfl_share_scores(shares, &session->sharing, asked, err);
    for (size_t i = 0; i < rows.count && status == VFL_OK; i++) {
        const size_t row = rows.index[i];
        vfl_u128 numbers[VFL_MAX_CLASSES + 1] = {0};
        if (predictor->model.shared)
            own_numbers(numbers, session, &table->scored, row);
        else
            memcpy(numbers, shares + i * outcomes, outcomes * sizeof *numbers);
        vfl_lookup_mask(session, numbers, vfl_dictionary_text(&table->ids, row));
        uint8_t *end = mempcpy(out + i * stride, numbers, session->numbers * sizeof *numbers);
        if (reasons > 0)
            memcpy(end, table->scored.reasons + row * predictor->wanted,
                   reasons * sizeof(vfl_reason));
    }
    vfl_arena_free(&arena);
    return status;
}
