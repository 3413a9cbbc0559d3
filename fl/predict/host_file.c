#include "fl/predict/host_file.h"

#include "core/match/fingerprint.h"

#include <string.h>

typedef struct {
    const vfl_match_rules *rules;
    const vfl_dictionary *only;
    vfl_buffer lines;
    vfl_buffer keys, chosen; /* room for one batch */
    size_t rows;
    vfl_padding padding;
} choosing;

static vfl_status choose_lines(void *context, vfl_ids batch, const uint32_t *lines, vfl_error *err)
{
    choosing *self = context;
    const bool plain = self->rules->keys.count == 0;

    if (!vfl_buffer_reserve(&self->chosen, batch.count) ||
        !vfl_buffer_reserve(&self->keys, plain ? 0 : batch.count * VFL_MATCH_KEY_BYTES))
        return vfl_no_memory(err);
    bool *chosen = memset(self->chosen.data, 0, batch.count);
    char *keys = self->keys.data;
    chosen[0] = self->rows == 0; /* since a table must have a row */
    for (size_t k = 0; k < vfl_match_key_count(self->rules); k++) {
        if (!plain)
            vfl_match_keys_of(keys, self->rules, k, batch);
#pragma omp parallel for if (batch.count > 10000)
        for (size_t row = 0; row < batch.count; row++) {
            const char *key = plain ? vfl_id_at(batch, row) : keys + row * VFL_MATCH_KEY_BYTES;
            chosen[row] |= *key != '\0' && vfl_dictionary_find(self->only, key) != VFL_NO_CODE;
        }
    }
    for (size_t row = 0; row < batch.count; row++)
        if (chosen[row] && !vfl_buffer_append(&self->lines, &lines[row], sizeof *lines))
            return vfl_no_memory(err);
    if (plain)
        vfl_padding_add(&self->padding, batch);
    self->rows += batch.count;
    return VFL_OK;
}

static vfl_status read_rows(vfl_host_file *out, choosing *chosen, const vfl_predictor *predictor,
                            vfl_notes *notes, vfl_error *err)
{
    const vfl_job_party *own = &predictor->job->parties[predictor->self];
    vfl_table_options options = own->table;

    out->whole = chosen->only == NULL;
    if (!out->whole) {
        VFL_TRY(vfl_table_scan_keys(own->data, &options, choose_lines, chosen, err));
        options.lines = chosen->lines.data;
        options.line_count = chosen->lines.bytes / sizeof *options.lines;
    }
    VFL_TRY(vfl_encoder_read_table(predictor->model.encoder, &out->table, own->data, &options,
                                   notes, err));
    VFL_TRY(vfl_row_keys_read(&out->keys, &out->arena, out->table, own->data, &options,
                              chosen->rules, err));
    if (out->whole && options.match.count == 0)
        vfl_padding_add(&chosen->padding, vfl_table_ids(out->table));
    out->rows = out->whole ? out->table->rows : chosen->rows;
    out->padded_width = vfl_padding_width(chosen->padding);
    if (out->whole)
        vfl_note_unusable_keys(notes, &options, out->rows, out->keys.blank, out->keys.shared);
    return VFL_OK;
}

vfl_status vfl_host_file_read(vfl_host_file *out, const vfl_predictor *predictor,
                              const vfl_dictionary *only, vfl_notes *notes, vfl_error *err)
{
    const vfl_job_party *own = &predictor->job->parties[predictor->self];
    const vfl_fingerprint before = vfl_fingerprint_of(own->data, &own->table, "");
    const vfl_match_rules *rules = &predictor->rules;
    choosing chosen = {.rules = rules, .only = only};
    const vfl_status status = read_rows(out, &chosen, predictor, notes, err);

    vfl_buffer_free(&chosen.lines);
    vfl_buffer_free(&chosen.keys);
    vfl_buffer_free(&chosen.chosen);
    if (status != VFL_OK || (out->whole && rules->keys.count == 0))
        return status;
    return vfl_check_unchanged(&before, own->data, &own->table, err);
}

void vfl_host_file_free(vfl_host_file *file)
{
    vfl_table_free(file->table);
    vfl_arena_free(&file->arena);
    *file = (vfl_host_file){0};
}
