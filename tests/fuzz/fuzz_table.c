/* The first two bytes choose the options, and the rest is a data file. A file that is accepted is
 * encoded, and its features must be finite and its encoder must load again. */
#include "core/base/json.h"
#include "core/encode/encoder.h"
#include "core/encode/target.h"
#include "tests/fuzz/input.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *path;
    vfl_table_options reading;
    vfl_encoder_options encoding;
    vfl_family_kind family;
    vfl_table *table;
    vfl_encoder *encoder;
    vfl_matrix x;
    vfl_notes notes;
    vfl_arena arena;
} trial;

static void choose_options(trial *t, unsigned reading, unsigned encoding)
{
    static const char *a[] = {"a"}, *words[] = {"-999", "none"};

    t->reading = (vfl_table_options){.label = reading & 1 ? "y" : NULL,
                                     .weight = reading & 2 ? "w" : NULL,
                                     .exposure = encoding & 128 ? "e" : NULL,
                                     .format = reading & 4 ? "sparse" : NULL,
                                     .decimal = reading & 8 ? "," : NULL,
                                     .header_line = reading & 16 ? 2 : 0,
                                     .categorical = {(reading & 32) != 0, a},
                                     .exclude = {(reading & 64) != 0, a},
                                     .missing_values = {reading & 128 ? 2 : 0, words}};
    t->encoding = (vfl_encoder_options){.missing = (vfl_missing_rule)((encoding & 3) % 3),
                                        .min_level_rows = encoding & 4 ? 2 : 0,
                                        .winsorise = encoding & 8 ? 0.25 : 0};
    static vfl_column_setting bins = {"*", .count = 3};
    t->encoding.bins = (vfl_by_column){(encoding & 3) == 3, &bins};
    t->encoding.binning = (encoding & 7) == 7 ? VFL_LINES : VFL_STEPS;
    t->family = (vfl_family_kind)((encoding >> 4 & 7) % 6);
}

static void reload_encoder(trial *t)
{
    cJSON *json = vfl_encoder_to_json(t->encoder);
    char *text = cJSON_PrintUnformatted(json);
    vfl_error err;

    cJSON_Delete(json);
    vfl_encoder_free(t->encoder);
    if (vfl_json_parse(&json, text, strlen(text), "encoder", &err) != VFL_OK ||
        vfl_encoder_from_json(&t->encoder, json, &err) != VFL_OK)
        abort();
    cJSON_Delete(json);
    free(text);
}

static vfl_status run(trial *t, vfl_error *err)
{
    const vfl_device device = {.kind = VFL_DEVICE_CPU};
    vfl_labels labels = {t->family};
    vfl_target target;

    VFL_TRY(vfl_table_read(&t->table, t->path, &t->reading, &t->notes, err));
    const size_t count = vfl_table_ids(t->table).count;
    uint32_t *index = VFL_NEW(&t->arena, uint32_t, count);
    const vfl_rows all = {count, index}, most = {count - count / 4, index};
    for (size_t i = 0; i < count; i++)
        index[i] = (uint32_t)(count - 1 - i);
    if (t->reading.label != NULL) {
        VFL_TRY(vfl_labels_fit(&labels, &t->arena, t->table, most, NULL, &t->notes, err));
        VFL_TRY(vfl_target_read(&target, &t->arena, t->table, most, &labels, true, err));
    }
    VFL_TRY(vfl_encoder_fit(&t->encoder, t->table, most, &t->encoding, &device, &t->notes, err));
    reload_encoder(t);

    vfl_table_free(t->table);
    VFL_TRY(vfl_encoder_read_table(t->encoder, &t->table, t->path, &t->reading, &t->notes, err));
    assert(vfl_table_ids(t->table).count == count);
    if (t->reading.label != NULL)
        VFL_TRY(vfl_target_read(&target, &t->arena, t->table, all, &labels, false, err));
    VFL_TRY(vfl_encoder_apply(t->encoder, &t->x, t->table, all, true, &t->notes, err));

    const size_t cells = count * vfl_matrix_columns(&t->x);
    double *expanded = VFL_NEW(&t->arena, double, cells);
    vfl_matrix_expand(&t->x, expanded, 0, count);
    for (size_t i = 0; i < cells; i++)
        assert(isfinite(expanded[i]));
    return VFL_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    vfl_error err = {0};

    if (size < 2)
        return 0;
    trial t = {.path = fuzz_file(data + 2, size - 2)};
    choose_options(&t, data[0] ^ '0', data[1] ^ '0'); /* so that the seeds can be text */
    fuzz_accepted(run(&t, &err), &err);
    vfl_matrix_free(&t.x);
    vfl_encoder_free(t.encoder);
    vfl_table_free(t.table);
    vfl_notes_free(&t.notes);
    vfl_arena_free(&t.arena);
    return 0;
}
