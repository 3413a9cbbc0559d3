#include "core/solver/blocks.h"

#include "core/base/basics.h"
#include "core/solver/vector.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK_COLUMNS 64
#define LEAST_BLOCKS 4 /* with fewer, a whole basis costs little more, and saves passes */

vfl_span vfl_block_columns(vfl_blocks blocks, size_t block)
{
    const size_t first_size = blocks.size - blocks.later * BLOCK_COLUMNS;

    if (block == 0)
        return (vfl_span){0, first_size};
    return (vfl_span){first_size + (block - 1) * BLOCK_COLUMNS, BLOCK_COLUMNS};
}

size_t vfl_blocks_stored(vfl_blocks blocks, const vfl_matrix *x)
{
    size_t stored = x->rows * vfl_block_columns(blocks, 0).count;

    for (size_t block = 1; block <= blocks.later; block++) {
        const size_t *start = x->start + vfl_block_columns(blocks, block).first - x->dense_columns;
        stored += BLOCK_COLUMNS * vfl_min(x->rows, start[BLOCK_COLUMNS] - start[0]);
    }
    return stored;
}

vfl_blocks vfl_blocks_for(const vfl_matrix *x)
{
    const vfl_blocks whole = {.size = vfl_matrix_columns(x)};

    if (x->sparse_columns < (size_t)LEAST_BLOCKS * BLOCK_COLUMNS)
        return whole;
    const vfl_blocks several = {whole.size, x->sparse_columns / BLOCK_COLUMNS - 1};
    return 2 * vfl_blocks_stored(several, x) < vfl_blocks_stored(whole, x) ? several : whole;
}

/* Add column j of x, uncentred, times a factor. Row i goes to out[i], or to out[place[i]]. */
static void add_column(double *out, const vfl_matrix *x, size_t j, double factor,
                       const uint32_t *place)
{
    if (j < x->dense_columns) {
        vfl_add_scaled(out, factor, x->dense + j * x->rows, x->rows);
        return;
    }
    for (size_t at = x->start[j - x->dense_columns]; at < x->start[j - x->dense_columns + 1]; at++)
        out[place != NULL ? place[x->row[at]] : x->row[at]] += factor * x->value[at];
}

/* Add up a column of the product, uncentred, and give its centre. */
static double mix(double *out, const vfl_matrix *x, const double *map, vfl_span block,
                  size_t column, const uint32_t *place)
{
    double centre = 0;

    for (size_t j = block.first; j < block.first + block.count; j++) {
        const double factor = map[j * vfl_matrix_columns(x) + column];
        add_column(out, x, j, factor, place);
        if (j >= x->dense_columns)
            centre += factor * x->centre[j - x->dense_columns];
    }
    return centre;
}

/* A later block's columns all store the rows that have a cell in any of them. `place` is room for
 * a number for each row. */
static void mix_block(vfl_matrix *out, const vfl_matrix *x, const double *map, vfl_span block,
                      uint32_t *place)
{
    const size_t first = block.first - out->dense_columns;
    const size_t *start = x->start + block.first - x->dense_columns;
    uint32_t *rows = out->row + out->start[first], count = 0;

    memset(place, 0, x->rows * sizeof *place);
    for (size_t at = start[0]; at < start[block.count]; at++)
        place[x->row[at]] = 1;
    for (uint32_t i = 0; i < x->rows; i++) {
        if (place[i] != 0) {
            place[i] = count;
            rows[count++] = i;
        }
    }
    for (size_t k = first; k < first + block.count; k++) {
        out->start[k + 1] = out->start[k] + count;
        memmove(out->row + out->start[k], rows, count * sizeof *rows);
        out->centre[k] =
            mix(out->value + out->start[k], x, map, block, out->dense_columns + k, place);
    }
}

bool vfl_matrix_in_blocks(vfl_matrix *out, const vfl_matrix *x, const double *map,
                          vfl_blocks blocks)
{
    const vfl_span first = vfl_block_columns(blocks, 0);
    const size_t sparse = blocks.size - first.count;
    const size_t stored = vfl_blocks_stored(blocks, x) - x->rows * first.count;
    uint32_t *place = malloc((x->rows + 1) * sizeof *place);

    *out = (vfl_matrix){.rows = x->rows,
                        .dense_columns = first.count,
                        .sparse_columns = sparse,
                        .dense = calloc(x->rows * first.count + 1, sizeof *out->dense),
                        .start = calloc(sparse + 1, sizeof *out->start),
                        .row = calloc(stored + 1, sizeof *out->row),
                        .value = calloc(stored + 1, sizeof *out->value),
                        .centre = calloc(sparse + 1, sizeof *out->centre)};
    if (place == NULL || out->dense == NULL || out->start == NULL || out->row == NULL ||
        out->value == NULL || out->centre == NULL) {
        free(place);
        return false;
    }
#pragma omp parallel for
    for (size_t j = 0; j < first.count; j++) {
        double *column = out->dense + j * x->rows;
        const double centre = mix(column, x, map, first, j, NULL);
        for (size_t i = 0; i < x->rows; i++)
            column[i] -= centre;
    }
    for (size_t block = 1; block <= blocks.later; block++)
        mix_block(out, x, map, vfl_block_columns(blocks, block), place);
    free(place);
    return true;
}
