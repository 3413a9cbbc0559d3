#include "fl/data/cover.h"

#include "core/table/columns.h"

vfl_status vfl_cover_of(vfl_cover *out, vfl_arena *arena, const vfl_table *table,
                        vfl_grouped_rows used, const vfl_grouped_rows *everyone, vfl_error *err)
{
    *out = (vfl_cover){.shown = {used.rows, used.group, NULL}, .used = used.rows.count};
    if (everyone == NULL || used.rows.count == 0)
        return VFL_OK;
    uint32_t *by_table_row = VFL_NEW(arena, uint32_t, table->rows);
    uint32_t *position = VFL_NEW(arena, uint32_t, used.rows.count);
    VFL_TRY(vfl_arena_check(arena, err));
    for (uint32_t i = 0; i < everyone->rows.count; i++)
        by_table_row[everyone->rows.index[i]] = i;
    for (size_t i = 0; i < used.rows.count; i++)
        position[i] = by_table_row[used.rows.index[i]];
    out->shown = (vfl_grouped_rows){everyone->rows, everyone->group, NULL};
    out->position = position;
    return VFL_OK;
}

/* NULL numbers are all 1. */
static double *spread(const vfl_cover *cover, vfl_arena *arena, const double *numbers,
                      double filler)
{
    double *out = VFL_NEW(arena, double, cover->shown.rows.count);

    if (out == NULL)
        return NULL;
    for (size_t i = 0; i < cover->shown.rows.count; i++)
        out[i] = filler;
    for (size_t i = 0; i < cover->used; i++)
        out[cover->position[i]] = numbers != NULL ? numbers[i] : 1;
    return out;
}

const double *vfl_cover_spread(const vfl_cover *cover, vfl_arena *arena, const double *numbers,
                               double filler)
{
    return cover->position == NULL ? numbers : spread(cover, arena, numbers, filler);
}

vfl_target vfl_cover_target(const vfl_cover *cover, vfl_arena *arena, const vfl_target *target)
{
    if (cover->position == NULL)
        return *target;
    /* An unused row still needs a label that its family allows. */
    return (vfl_target){.rows = cover->shown.rows.count,
                        .y = spread(cover, arena, target->y, target->y[0]),
                        .weight = spread(cover, arena, target->weight, 0),
                        .offset = target->offset != NULL ? spread(cover, arena, target->offset, 0)
                                                         : NULL};
}
