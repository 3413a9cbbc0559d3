#include "core/impute/descent.h"

#include "core/base/huge_pages.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define EPOCHS 40
#define FIRST_RATE 0.05F
#define SMALLEST_COMPONENT 0.2 /* the penalty removes those with a smaller standard deviation */

static bool has_cell(vfl_gaps x, size_t tile, size_t band)
{
    const size_t last_row = vfl_min(x.rows, (band + 1) * VFL_BAND_ROWS);

    for (size_t j = tile * VFL_TILE_COLUMNS; j < vfl_min(x.columns, (tile + 1) * VFL_TILE_COLUMNS);
         j++)
        for (size_t i = band * VFL_BAND_ROWS; i < last_row; i++)
            if (!isnan(x.cells[j * x.rows + i]))
                return true;
    return false;
}

/* Fill a block, and count each column's cells in it. */
static void pack(int16_t *cells, float *counts, vfl_gaps x, size_t tile, size_t band)
{
    const size_t rows = vfl_min(VFL_BAND_ROWS, x.rows - band * VFL_BAND_ROWS);
    const size_t columns = vfl_min(VFL_TILE_COLUMNS, x.columns - tile * VFL_TILE_COLUMNS);

    for (size_t i = 0; i < VFL_BLOCK_CELLS; i++)
        cells[i] = VFL_NO_CELL;
    for (size_t j = 0; j < columns; j++) {
        const double *from =
            x.cells + (tile * VFL_TILE_COLUMNS + j) * x.rows + band * VFL_BAND_ROWS;
        int16_t column[VFL_BAND_ROWS];
        int count = 0;
#pragma omp simd reduction(+ : count)
        for (size_t i = 0; i < rows; i++) {
            float units = (float)from[i] / VFL_CELL_UNIT;
            units = units > INT16_MAX ? INT16_MAX : units;
            units = units < -INT16_MAX ? -INT16_MAX : units;
            column[i] = (int16_t)(isnan(units) ? VFL_NO_CELL : units);
            count += !isnan(units);
        }
        for (size_t i = 0; i < rows; i++)
            cells[i * VFL_TILE_COLUMNS + j] = column[i];
        counts[j] = (float)count;
    }
}

static void pack_tile(vfl_descent *descent, vfl_gaps x, size_t tile)
{
    const size_t first = descent->first_block[tile], end = descent->first_block[tile + 1];
    double totals[VFL_TILE_COLUMNS] = {0};

#pragma omp parallel for schedule(dynamic, 8) if (end - first > 8)
    for (size_t b = first; b < end; b++)
        pack(descent->cells + b * VFL_BLOCK_CELLS, descent->weights + b * VFL_TILE_COLUMNS, x, tile,
             descent->band[b]);
    for (size_t i = first * VFL_TILE_COLUMNS; i < end * VFL_TILE_COLUMNS; i++)
        totals[i % VFL_TILE_COLUMNS] += descent->weights[i];
    for (size_t i = first * VFL_TILE_COLUMNS; i < end * VFL_TILE_COLUMNS; i++)
        descent->weights[i] /= (float)fmax(1, totals[i % VFL_TILE_COLUMNS]);
}

vfl_status vfl_descent_prepare(vfl_descent *out, vfl_gaps x, vfl_error *err)
{
    size_t blocks = 0;

    *out = (vfl_descent){.bands = vfl_ceil_div(x.rows, VFL_BAND_ROWS),
                         .tiles = vfl_ceil_div(x.columns, VFL_TILE_COLUMNS),
                         .epochs = EPOCHS,
                         .first_rate = FIRST_RATE,
                         .penalty = (float)(SMALLEST_COMPONENT / sqrt((double)x.columns))};
    out->first_block = calloc(out->tiles + 1, sizeof *out->first_block);
    out->band = calloc(out->tiles * out->bands + 1, sizeof *out->band);
    if (out->first_block == NULL || out->band == NULL)
        return vfl_no_memory(err);
    for (size_t tile = 0; tile < out->tiles; tile++) {
        for (uint32_t band = 0; band < out->bands; band++)
            if (has_cell(x, tile, band))
                out->band[blocks++] = band;
        out->first_block[tile + 1] = blocks;
    }

    out->cells = calloc(blocks + 1, VFL_BLOCK_CELLS * sizeof *out->cells);
    out->weights = calloc(blocks + 1, VFL_TILE_COLUMNS * sizeof *out->weights);
    if (out->cells == NULL || out->weights == NULL)
        return vfl_no_memory(err);
    vfl_prefer_huge_pages(out->cells, blocks * VFL_BLOCK_CELLS * sizeof *out->cells);
    for (size_t tile = 0; tile < out->tiles; tile++)
        pack_tile(out, x, tile);
    return VFL_OK;
}

void vfl_descent_free(vfl_descent *descent)
{
    free(descent->first_block);
    free(descent->band);
    free(descent->cells);
    free(descent->weights);
    *descent = (vfl_descent){0};
}

void vfl_descent_start(float *v, size_t tiles, size_t rank)
{
    unsigned short state[3] = {1, 2, 3};

    for (size_t i = 0; i < tiles * VFL_TILE_FACTORS; i++)
        v[i] = i % VFL_MAX_RANK < rank ? (float)((erand48(state) - 0.5) / sqrt((double)rank)) : 0;
}
