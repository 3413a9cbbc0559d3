#include "core/table/repeats.h"

#include "core/table/columns.h"

#include <math.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#define LEAST_PEOPLE 50
#define MOST_ROWS_EACH 120
#define PERSON                                                                                     \
    "^(customer|cust|client|person|member|account|acct|borrower|user|patient|policy|firm|company|" \
    "loan|household)[ _.-]?(id|no|nr|num|number|key)?$"

typedef struct {
    size_t distinct, single;
    double least_gap, median_gap; /* between neighbouring values */
} census;

/* It spoils the values. */
static census count_values(double *values, size_t count)
{
    census found = {0};

    qsort(values, count, sizeof *values, vfl_compare_numbers);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (++end < count && values[end] == values[first])
            continue;
        found.single += end - first == 1;
        values[found.distinct++] = end < count ? values[end] - values[first] : INFINITY;
    }
    qsort(values, found.distinct, sizeof *values, vfl_compare_numbers);
    found.least_gap = values[0];
    found.median_gap = values[found.distinct / 2];
    return found;
}

static bool repeats(census found, size_t rows)
{
    return found.distinct >= LEAST_PEOPLE && 9 * found.distinct <= 5 * rows &&
           rows <= MOST_ROWS_EACH * found.distinct;
}

static double hashed(const char *text, size_t length)
{
    char part[VFL_MAX_CELL_BYTES + 1];

    *(char *)mempcpy(part, text, vfl_min(length, VFL_MAX_CELL_BYTES)) = '\0';
    return (double)(vfl_text_hash(part) >> 11);
}

/* Such as C017-2024-01: many beginnings, each with a few of the same few endings. */
static bool ids_repeat(vfl_ids ids, double *values)
{
    for (size_t i = 0; i < ids.count; i++) {
        const char *id = vfl_id_at(ids, i), *ending = id + strcspn(id, "0123456789");
        ending += strcspn(ending, "-_/:|. ");
        values[i] = hashed(id, (size_t)(ending - id));
        values[ids.count + i] = hashed(ending, strlen(ending));
    }
    return repeats(count_values(values, ids.count), ids.count) &&
           count_values(values + ids.count, ids.count).distinct <= MOST_ROWS_EACH;
}

/* By its name; or as a measurement, whose values lie at no regular steps, yet nearly all recur. */
static bool column_repeats(const vfl_column *column, size_t rows, double *values,
                           const regex_t *person)
{
    const bool named = regexec(person, column->name, 0, NULL, 0) == 0;
    size_t count = 0;

    if (column->role != VFL_ROLE_FEATURE ||
        (column->kind != VFL_COLUMN_NUMBER && !(named && column->kind == VFL_COLUMN_TEXT)))
        return false;
    for (size_t i = 0; i < rows; i++) {
        values[count] = column->kind == VFL_COLUMN_TEXT ? vfl_column_codes(column)[i]
                                                        : vfl_column_numbers(column)[i];
        count += isnan(values[count]) ? 0 : 1;
    }
    const census found = count_values(values, count);
    return repeats(found, count) && (named || (found.distinct >= (size_t)2 * LEAST_PEOPLE &&
                                               6 * found.single <= found.distinct &&
                                               found.median_gap > 20 * found.least_gap));
}

vfl_status vfl_table_find_repeats(const char **column, const vfl_table *table, vfl_error *err)
{
    regex_t person;
    size_t first = table->column_count;
    bool ok = true;

    if (regcomp(&person, PERSON, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
        return vfl_no_memory(err);
#pragma omp parallel for schedule(dynamic) reduction(min : first) reduction(&& : ok) if (table->rows > 10000)
    for (size_t c = 0; c < (table->sparse ? 1 : table->column_count); c++) {
        double *values = calloc(2 * table->rows + 1, sizeof *values);
        ok = ok && values != NULL;
        if (values != NULL &&
            (c == 0 ? ids_repeat(vfl_table_ids(table), values)
                    : column_repeats(&table->columns[c], table->rows, values, &person)))
            first = vfl_min(first, c);
        free(values);
    }
    regfree(&person);
    *column = first < table->column_count ? table->columns[first].name : NULL;
    return ok ? VFL_OK : vfl_no_memory(err);
}
