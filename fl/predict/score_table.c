#include "fl/predict/score_table.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

/* An output is used once, for one record: its first bytes are the tag, and its last the key. */
static void seal(uint8_t *record, size_t bytes, const uint8_t *output)
{
    static const uint8_t nonce[crypto_stream_chacha20_NONCEBYTES] = {0};

    crypto_stream_chacha20_xor(record, record, bytes, nonce,
                               output + VFL_OPRF_BYTES - crypto_stream_chacha20_KEYBYTES);
}

static int compare_tags(const void *a, const void *b)
{
    return memcmp(a, b, VFL_TAG_BYTES);
}

static vfl_status seal_all(vfl_shelf *shelf, vfl_arena *arena, vfl_ids ids, vfl_error *err)
{
    const size_t size = VFL_TAG_BYTES + shelf->record_bytes;
    vfl_curve_point *points = VFL_NEW(arena, vfl_curve_point, ids.count);

    VFL_TRY(vfl_arena_check(arena, err));
    crypto_core_ristretto255_scalar_random(shelf->key.bytes);
#pragma omp parallel for
    for (size_t i = 0; i < ids.count; i++)
        vfl_oprf_point(&points[i], vfl_id_at(ids, i), strlen(vfl_id_at(ids, i)));
    if (!vfl_blind_points(points, ids.count, &shelf->key))
        return vfl_fail(err, VFL_ENUMERIC, "an id hashes to the identity");
#pragma omp parallel for
    for (size_t i = 0; i < ids.count; i++) {
        uint8_t output[VFL_OPRF_BYTES];
        vfl_oprf_output(output, vfl_id_at(ids, i), strlen(vfl_id_at(ids, i)), &points[i]);
        memcpy(shelf->entries + i * size, output, VFL_TAG_BYTES);
        seal(shelf->entries + i * size + VFL_TAG_BYTES, shelf->record_bytes, output);
    }
    qsort(shelf->entries, ids.count, size, compare_tags);
    return VFL_OK;
}

static vfl_status fill(vfl_shelf *shelf, vfl_arena *arena, const vfl_scorer *scorer,
                       vfl_table *table, vfl_drift *drift, vfl_notes *notes, vfl_error *err)
{
    const vfl_ids ids = vfl_table_ids(table);
    const bool logged = scorer->job->parties[scorer->self].logged;
    const size_t outcomes = vfl_labels_outcomes(&scorer->model.labels),
                 skip = logged ? 0 : VFL_TAG_BYTES;
    uint32_t *index = VFL_NEW(arena, uint32_t, ids.count);
    vfl_predicted scored;

    shelf->count = ids.count;
    shelf->record_bytes = vfl_record_bytes(&scorer->model, scorer->wanted);
    shelf->entries = calloc(ids.count + 1, skip + shelf->record_bytes);
    if (index == NULL || shelf->entries == NULL)
        return vfl_no_memory(err);
    for (uint32_t i = 0; i < ids.count; i++)
        index[i] = i;
    VFL_TRY(vfl_scorer_score(&scored, arena, scorer, table, (vfl_rows){ids.count, index}, drift,
                             notes, err));
    VFL_TRY(vfl_output_drift(scorer->job, scorer->model.party, drift, notes, err));
    shelf->drift = ids.count >= VFL_DRIFT_ROWS ? rint(1e3 * vfl_drift_total(drift)) / 1e3 : NAN;
    for (size_t i = 0; i < ids.count; i++) {
        uint8_t *record = shelf->entries + i * (skip + shelf->record_bytes) + skip;
        for (size_t k = 0; k < outcomes; k++)
            record = mempcpy(record, &scored.scores[k * ids.count + i], sizeof(double));
        memcpy(record, scored.reasons + i * scorer->wanted, scorer->wanted * sizeof(vfl_reason));
        if (logged && vfl_dictionary_add(&shelf->ids, vfl_id_at(ids, i)) == VFL_NO_CODE)
            return vfl_no_memory(err);
    }
    return logged ? VFL_OK : seal_all(shelf, arena, ids, err);
}

vfl_status vfl_shelf_make(vfl_shelf **out, const vfl_scorer *scorer, vfl_notes *notes,
                          vfl_error *err)
{
    const vfl_job_party *own = &scorer->job->parties[scorer->self];
    vfl_drift drift = {.encoder = scorer->model.encoder};
    vfl_table *table = NULL;
    vfl_arena arena = {0};

    if ((*out = calloc(1, sizeof **out)) == NULL)
        return vfl_no_memory(err);
    (*out)->users = 1;
    vfl_status status =
        vfl_encoder_read_table(drift.encoder, &table, own->data, &own->table, notes, err);
    if (status == VFL_OK)
        status = fill(*out, &arena, scorer, table, &drift, notes, err);
    vfl_drift_free(&drift);
    vfl_table_free(table);
    vfl_arena_free(&arena);
    if (status != VFL_OK) {
        vfl_shelf_release(*out);
        *out = NULL;
    }
    return status;
}

void vfl_shelf_release(vfl_shelf *shelf)
{
    if (shelf == NULL || --shelf->users > 0)
        return;
    free(shelf->entries);
    vfl_dictionary_free(&shelf->ids);
    sodium_memzero(shelf, sizeof *shelf);
    free(shelf);
}

bool vfl_shelf_open(uint8_t *record, const vfl_shelf *shelf, const uint8_t output[VFL_OPRF_BYTES])
{
    const uint8_t *entry = bsearch(output, shelf->entries, shelf->count,
                                   VFL_TAG_BYTES + shelf->record_bytes, compare_tags);

    if (entry != NULL)
        seal(memcpy(record, entry + VFL_TAG_BYTES, shelf->record_bytes), shelf->record_bytes,
             output);
    return entry != NULL;
}
