#include "core/impute/descent.h"

#include <stdlib.h>
#include <string.h>

/* The loader picks the widest version that the processor runs. */
#if defined(__x86_64__) && !defined(__clang__)
#define WIDEST __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define WIDEST
#endif

/* A factor vector, as the compiler's vectors. */
#define LANES 8
#define PARTS (VFL_MAX_RANK / LANES)
typedef float lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

WIDEST static void step_block(float *restrict u_band, float *restrict v_tile, const int16_t *cells,
                              float rate, float keep)
{
    /* Each step waits for the one before it in its row. Taking a few rows column by column lets
     * them overlap, and gives every factor its steps in the same order as row by row. */
    enum {
        TOGETHER = 8
    };

    for (size_t first = 0; first < VFL_BAND_ROWS; first += TOGETHER) {
        for (size_t turn = 0; turn < VFL_TILE_COLUMNS + TOGETHER - 1; turn++) {
            const size_t end = vfl_min(TOGETHER, turn + 1);
            for (size_t r = turn < VFL_TILE_COLUMNS ? 0 : turn - VFL_TILE_COLUMNS + 1; r < end;
                 r++) {
                const size_t i = first + r, j = turn - r;
                const int16_t cell = cells[i * VFL_TILE_COLUMNS + j];
                if (cell == VFL_NO_CELL)
                    continue;
                lanes *u = (lanes *)u_band + i * PARTS, *v = (lanes *)v_tile + j * PARTS;
                const lanes p = (u[0] * v[0] + u[1] * v[1]) + (u[2] * v[2] + u[3] * v[3]);
                const float dot = ((p[0] + p[4]) + (p[2] + p[6])) + ((p[1] + p[5]) + (p[3] + p[7]));
                float error = (float)cell * VFL_CELL_UNIT - dot;
                error = error > VFL_MAX_ERROR ? VFL_MAX_ERROR : error;
                error = rate * (error < -VFL_MAX_ERROR ? -VFL_MAX_ERROR : error);
#pragma GCC unroll 4
                for (size_t k = 0; k < PARTS; k++) {
                    const lanes old = u[k];
                    u[k] = keep * old + error * v[k];
                    v[k] = keep * v[k] + error * old;
                }
            }
        }
    }
}

static void average(float *v, const float *copies, const float *weights, size_t blocks)
{
#pragma omp parallel for if (blocks > 64)
    for (size_t j = 0; j < VFL_TILE_COLUMNS; j++) {
        float sum[VFL_MAX_RANK] = {0};
        for (size_t b = 0; b < blocks; b++)
            for (size_t k = 0; k < VFL_MAX_RANK; k++)
                sum[k] += weights[b * VFL_TILE_COLUMNS + j] *
                          copies[b * VFL_TILE_FACTORS + j * VFL_MAX_RANK + k];
        memcpy(v + j * VFL_MAX_RANK, sum, sizeof sum);
    }
}

static void step_tile(float *u, float *v, float *copies, const vfl_descent *descent, size_t tile,
                      float rate)
{
    const size_t first = descent->first_block[tile];
    const size_t blocks = descent->first_block[tile + 1] - first;

#pragma omp parallel for schedule(dynamic, 4) if (blocks > 4)
    for (size_t b = 0; b < blocks; b++) {
        float *copy = memcpy(copies + b * VFL_TILE_FACTORS, v, VFL_TILE_FACTORS * sizeof *v);
        step_block(u + (size_t)descent->band[first + b] * VFL_BAND_ROWS * VFL_MAX_RANK, copy,
                   descent->cells + (first + b) * VFL_BLOCK_CELLS, rate,
                   1 - rate * descent->penalty);
    }
    average(v, copies, descent->weights + first * VFL_TILE_COLUMNS, blocks);
}

static vfl_status descend(float *v, const vfl_descent *descent, vfl_error *err)
{
    const size_t u_count = descent->bands * VFL_BAND_ROWS * VFL_MAX_RANK;
    float *u = aligned_alloc(64, (u_count + descent->bands * VFL_TILE_FACTORS) * sizeof *u);

    if (u == NULL)
        return vfl_no_memory(err);
    memset(u, 0, u_count * sizeof *u);
    for (size_t epoch = 0; epoch < descent->epochs; epoch++)
        for (size_t tile = 0; tile < descent->tiles; tile++)
            step_tile(u, v + tile * VFL_TILE_FACTORS, u + u_count, descent, tile,
                      vfl_descent_rate(descent, epoch));
    free(u);
    return VFL_OK;
}

const vfl_impute_ops vfl_cpu_impute = {descend};
