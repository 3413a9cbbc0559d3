#include "fl/data/segments.h"

#include "core/base/decimal.h"
#include "core/table/columns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A level is a number, or the code of a text. The missing one has no text. */
typedef struct {
    double value;
    const char *text;
    size_t rows;
} level;

static const vfl_column *find_column(const vfl_table *table, const char *name)
{
    const vfl_column *column = vfl_table_column(table, name);

    for (size_t c = 0; c < table->column_count && column == NULL; c++)
        if (strcasecmp(table->columns[c].name, name) == 0)
            column = &table->columns[c];
    return column;
}

static double value_at(const vfl_column *column, size_t row)
{
    if (column->kind == VFL_COLUMN_TEXT)
        return vfl_column_codes(column)[row] != 0 ? (double)vfl_column_codes(column)[row]
                                                  : INFINITY;
    return isnan(vfl_column_numbers(column)[row]) ? INFINITY : vfl_column_numbers(column)[row];
}

/* It gives `count` if the value is not among them. */
static size_t find_level(const level *levels, size_t count, double value)
{
    size_t l = 0;

    while (l < count && levels[l].value != value)
        l++;
    return l;
}

static int compare_levels(const void *left, const void *right)
{
    const level *a = left, *b = right;

    if (a->text != NULL && b->text != NULL)
        return strcmp(a->text, b->text);
    return (a->value > b->value) - (a->value < b->value);
}

/* It stops at one more than `most`. */
static size_t list_levels(level *levels, size_t most, const vfl_column *column, vfl_rows rows)
{
    size_t count = 0;

    for (size_t i = 0; i < rows.count && count <= most; i++) {
        const double value = value_at(column, rows.index[i]);
        const size_t l = find_level(levels, count, value);
        if (l == count) {
            levels[count++] = (level){.value = value};
            if (column->kind == VFL_COLUMN_TEXT && isfinite(value))
                levels[l].text = vfl_dictionary_text(&column->levels, (size_t)value);
        }
        levels[l].rows++;
    }
    qsort(levels, count, sizeof *levels, compare_levels);
    return count;
}

static const char *name_level(vfl_arena *arena, level one)
{
    if (!isfinite(one.value))
        return "(missing)";
    return vfl_arena_printf(arena, "%s",
                            one.text != NULL ? one.text : vfl_decimal_of(one.value).text);
}

static vfl_status add_column(vfl_slices *out, vfl_dataset *guest, const vfl_table *table,
                             size_t place, vfl_error *err)
{
    const char *name = guest->job->parties[VFL_GUEST].table.segments.items[place];
    const vfl_column *column = find_column(table, name);
    const vfl_rows rows = guest->held_out_rows.rows;
    level levels[VFL_MAX_SEGMENTS + 1];
    uint32_t *next[VFL_MAX_SEGMENTS];

    if (column == NULL || column->role < VFL_ROLE_INCUMBENT || column->kind > VFL_COLUMN_TEXT)
        return vfl_fail(err, VFL_EINPUT,
                        "%s cannot be divided by \"%s\", which \"segments\" names. That must be "
                        "a feature, the incumbent, or a column that is listed in \"exclude\" and "
                        "has no other role",
                        table->path, vfl_excerpt_of(name).text);
    const size_t count = list_levels(levels, VFL_MAX_SEGMENTS - out->count, column, rows);
    if (out->count + count > VFL_MAX_SEGMENTS)
        return vfl_fail(err, VFL_EINPUT,
                        "%s: with column \"%s\", \"segments\" has over %d levels in all, which is "
                        "the limit. Divide by a column of wider groups",
                        table->path, vfl_excerpt_of(name).text, VFL_MAX_SEGMENTS);
    for (size_t l = 0; l < count; l++) {
        next[l] = VFL_NEW(&guest->arena, uint32_t, levels[l].rows);
        out->items[out->count++] = (vfl_slice){.division = VFL_FIRST_SEGMENT_COLUMN + place,
                                               .column = name,
                                               .level = name_level(&guest->arena, levels[l]),
                                               .rows = {levels[l].rows, next[l]}};
    }
    VFL_TRY(vfl_arena_check(&guest->arena, err));
    for (uint32_t i = 0; i < rows.count; i++) {
        const size_t l = find_level(levels, count, value_at(column, rows.index[i]));
        if (l < count)
            *next[l]++ = i;
    }
    return VFL_OK;
}

vfl_status vfl_segments_read(vfl_slices *out, vfl_dataset *guest, const vfl_table *table,
                             vfl_error *err)
{
    const vfl_names names = guest->job->parties[VFL_GUEST].table.segments;

    if (names.count > VFL_MAX_SEGMENT_COLUMNS)
        return vfl_fail(err, VFL_EINPUT,
                        "guest.segments lists more than %d columns, which is the limit",
                        VFL_MAX_SEGMENT_COLUMNS);
    *out = (vfl_slices){.items = VFL_NEW(&guest->arena, vfl_slice, VFL_MAX_SEGMENTS)};
    VFL_TRY(vfl_arena_check(&guest->arena, err));
    for (size_t place = 0; place < names.count; place++) {
        if (vfl_names_hold((vfl_names){place, names.items}, names.items[place]))
            return vfl_fail(err, VFL_EINPUT, "guest.segments lists \"%s\" twice",
                            vfl_excerpt_of(names.items[place]).text);
        VFL_TRY(add_column(out, guest, table, place, err));
    }
    return VFL_OK;
}
