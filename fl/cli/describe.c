#include "fl/cli/describe.h"

#include "core/table/columns.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define LEVELS_SHOWN 4

static size_t missing_cells(const vfl_column *column)
{
    return column->tally[VFL_CELL_MISSING].count +
           (column->kind == VFL_COLUMN_NUMBER ? column->tally[VFL_CELL_DASH].count : 0);
}

static void describe_numbers(const vfl_column *column, size_t rows)
{
    const double *numbers = vfl_column_numbers(column);
    double least = INFINITY, most = -INFINITY, sum = 0;

    for (size_t i = 0; i < rows; i++) {
        least = numbers[i] < least ? numbers[i] : least;
        most = numbers[i] > most ? numbers[i] : most;
        sum += isnan(numbers[i]) ? 0 : numbers[i];
    }
    if (least > most)
        printf("empty");
    else if (least == most)
        printf("always %.6g", least);
    else
        printf("%.6g to %.6g, mean %.6g", least, most,
               sum / (double)(rows - missing_cells(column)));
}

static void describe_text(const vfl_column *column)
{
    const size_t levels = column->levels.count - 1;

    printf("%zu level%s", levels, levels == 1 ? "" : "s");
    for (size_t l = 1; l <= vfl_min(levels, LEVELS_SHOWN); l++)
        printf("%s %s", l == 1 ? ":" : ",",
               vfl_excerpt_of(vfl_dictionary_text(&column->levels, l)).text);
    if (levels > LEVELS_SHOWN)
        printf(", ...");
}

static void describe_column(const vfl_table *table, const vfl_column *column, int width)
{
    static const char *const kinds[] = {"number", "text", "sparse", "date"};
    const bool feature = column->role == VFL_ROLE_FEATURE;

    printf("  %-*s  %-8s  %7zu  ", width, vfl_excerpt_of(column->name).text,
           feature ? kinds[column->kind] : vfl_role_key(column->role), missing_cells(column));
    if (column->role == VFL_ROLE_ID && !table->loose_ids)
        printf("%s", table->id_parts > 1 ? "with the id's other columns, all different"
                                         : "all different");
    else if (column->role < VFL_ROLE_LABEL)
        printf("as written");
    else if (column->kind == VFL_COLUMN_NUMBER)
        describe_numbers(column, table->rows);
    else if (column->kind == VFL_COLUMN_TEXT)
        describe_text(column);
    else
        printf("left out");
    printf("\n");
}

void vfl_describe_table(const vfl_table *table, const char *party)
{
    const vfl_column *end = table->columns + table->column_count;
    const char separator[] = {'"', table->separator, '"', '\0'};
    size_t width = strlen("column"), indices = 0;

    printf("%s: %s\n  %zu rows; ", party, table->path, table->rows);
    if (table->sparse)
        printf("index:value pairs\n");
    else if (table->format != NULL)
        printf("%s\n", table->format);
    else
        printf("header on line %zu; separator %s; decimal mark \"%c\"\n", table->header_line,
               table->separator == '\t' ? "tab" : separator, table->decimal);

    for (const vfl_column *column = table->columns; column < end; column++)
        width = vfl_max(width, strlen(vfl_excerpt_of(column->name).text));
    printf("  %-*s  %-8s  %7s  %s\n", (int)width, "column", "read as", "missing", "values");
    for (const vfl_column *column = table->columns; column < end; column++) {
        if (column->kind == VFL_COLUMN_SPARSE)
            indices++;
        else
            describe_column(table, column, (int)width);
    }
    if (table->sparse)
        printf("  %zu indices are used, and the file has %zu pairs\n", indices,
               table->entries.bytes / sizeof(vfl_entry));
}
