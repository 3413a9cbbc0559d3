/* The input is a guest's or a host's model.json. One that is accepted must then encode a table
 * safely. */
#include "fl/output/model.h"
#include "tests/fuzz/input.h"

#include <assert.h>
#include <math.h>

static vfl_status use(const vfl_model *model, vfl_table **table, vfl_matrix *x, vfl_notes *notes,
                      vfl_error *err)
{
    static const char dense[] = "id,y,a,b,c\n1,0,1.5,,red\n2,1,,4,\n3,,2,1e9,new\n";
    static const char sparse[] = "1 0 1:2 3:1\n2 1\n3 0 2:1e9 9:1\n";
    static const uint32_t index[] = {2, 0, 1};
    const vfl_table_options options = {.label = "y"};
    const vfl_rows rows = {VFL_COUNT(index), index};
    vfl_target target;

    if (vfl_encoder_read_table(model->encoder, table,
                               fuzz_file((const uint8_t *)dense, sizeof dense - 1), &options, notes,
                               err) != VFL_OK)
        VFL_TRY(vfl_encoder_read_table(model->encoder, table,
                                       fuzz_file((const uint8_t *)sparse, sizeof sparse - 1),
                                       &options, notes, err));
    if (model->guest)
        VFL_TRY(vfl_target_read(&target, &notes->arena, *table, rows, &model->labels, false, err));
    VFL_TRY(vfl_encoder_apply(model->encoder, x, *table, rows, model->guest, notes, err));
    assert(vfl_matrix_columns(x) == vfl_model_columns(model));
    for (size_t i = 0; i < vfl_labels_outcomes(&model->labels) * vfl_model_columns(model); i++)
        assert(isfinite(model->w[i]));
    return VFL_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    vfl_error err = {0};
    vfl_notes notes = {0};
    vfl_arena arena = {0};
    vfl_table *table = NULL;
    vfl_matrix x = {0};
    vfl_model model;

    fuzz_file(data, size);
    /* A host of the second name has the same file. */
    if (fuzz_accepted(vfl_model_read(&model, &arena, fuzz_folder(), "guest", &err), &err) ||
        fuzz_accepted(vfl_model_read(&model, &arena, fuzz_folder(), "guest/.", &err), &err)) {
        fuzz_accepted(use(&model, &table, &x, &notes, &err), &err);
        vfl_model_free_encoders(&model);
    }
    vfl_matrix_free(&x);
    vfl_table_free(table);
    vfl_notes_free(&notes);
    vfl_arena_free(&arena);
    return 0;
}
