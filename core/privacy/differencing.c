#include "core/privacy/differencing.h"

#include <stdlib.h>

#define LEAST_PIVOT 1e-6 /* the entries are counts of cells */

typedef struct {
    uint64_t cell;
    uint32_t row;
} placed;

static int compare_cells(const void *left, const void *right)
{
    const placed *a = left, *b = right;

    if (a->cell != b->cell)
        return a->cell < b->cell ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

/* `gram` counts the cells that each two sets share. Set 0 is all the rows. */
static void add_cell(double *gram, size_t size, uint64_t cell)
{
    size_t sets[1 + VFL_MAX_DIVISIONS] = {0}, count = 1;

    for (; cell != 0; cell >>= 8)
        if (cell % 256 != 0)
            sets[count++] = cell % 256;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < count; j++)
            gram[sets[i] * size + sets[j]]++;
}

/* By elimination, which spoils the matrix. */
static size_t rank_of(double *gram, size_t size)
{
    size_t rank = 0;

    for (size_t k = 0; k < size; k++) {
        const double *pivot_row = gram + k * size;
        if (pivot_row[k] < LEAST_PIVOT)
            continue;
        rank++;
        for (size_t i = k + 1; i < size; i++)
            for (size_t j = i; j < size; j++)
                gram[i * size + j] -= pivot_row[i] * pivot_row[j] / pivot_row[k];
    }
    return rank;
}

static vfl_status test(bool *out, vfl_arena *arena, const vfl_row_sets *sets, vfl_error *err)
{
    const size_t size = sets->sets + 1;
    placed *rows = VFL_NEW(arena, placed, sets->rows);
    uint32_t *index = VFL_NEW(arena, uint32_t, sets->rows);
    double *all = VFL_NEW(arena, double, (size * size));
    double *large = VFL_NEW(arena, double, (size * size));

    VFL_TRY(vfl_arena_check(arena, err));
    for (uint32_t i = 0; i < sets->rows; i++)
        rows[i] = (placed){sets->sets_of_row[i], i};
    qsort(rows, sets->rows, sizeof *rows, compare_cells);
    for (size_t first = 0, end = 0; first < sets->rows; first = end) {
        for (; end < sets->rows && rows[end].cell == rows[first].cell; end++)
            index[end - first] = rows[end].row;
        const vfl_rows cell = {end - first, index};
        add_cell(all, size, rows[first].cell);
        if (vfl_crowd_is_enough(vfl_crowd_of(sets->weight, sets->group, cell)))
            add_cell(large, size, rows[first].cell);
    }
    *out = rank_of(large, size) == rank_of(all, size);
    return VFL_OK;
}

vfl_status vfl_survives_differencing(bool *out, const vfl_row_sets *sets, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = test(out, &arena, sets, err);

    vfl_arena_free(&arena);
    return status;
}
