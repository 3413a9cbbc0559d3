/* The descent behind vfl_impute_fit, as each device runs it.
 *
 * The matrix is cut into bands of rows and tiles of columns, and only the blocks that have an
 * observed cell are kept. An epoch takes the tiles in turn. A tile's blocks all run at once: they
 * share no row, and each steps its own copy of the tile's column factors. Then the copies are
 * averaged. So the work in flight grows with the rows, however few the columns are. */
#ifndef VFL_IMPUTE_DESCENT_H
#define VFL_IMPUTE_DESCENT_H

#include "core/impute/impute.h"

#define VFL_BAND_ROWS 256
#define VFL_TILE_COLUMNS 32
#define VFL_BLOCK_CELLS ((size_t)VFL_BAND_ROWS * VFL_TILE_COLUMNS)
#define VFL_TILE_FACTORS ((size_t)VFL_TILE_COLUMNS * VFL_MAX_RANK)

/* A cell is a multiple of this, cut off at 8 standard deviations. */
#define VFL_CELL_UNIT (1.0F / 4096)
#define VFL_NO_CELL INT16_MIN

/* Errors are cut off here, so that an outlier cannot make the descent diverge. */
#define VFL_MAX_ERROR 2.0F

typedef struct {
    size_t bands, tiles;
    size_t *first_block; /* tile t has blocks [first_block[t], first_block[t + 1]) */
    uint32_t *band;      /* of each block */
    int16_t *cells;      /* of each block, row by row */
    float *weights;      /* for each block and column, its share of the column's observed cells */
    size_t epochs;
    float first_rate, penalty;
} vfl_descent;

/* The caller frees *out with vfl_descent_free, even after a failure. */
VFL_MUST_USE vfl_status vfl_descent_prepare(vfl_descent *out, vfl_gaps x, vfl_error *err);
void vfl_descent_free(vfl_descent *descent);

/* Descend on the device, and set the model's factors for the matrix's `columns`. */
VFL_MUST_USE vfl_status vfl_descent_run(vfl_low_rank *model, size_t columns,
                                        const vfl_descent *descent, const vfl_device *device,
                                        vfl_error *err);

/* Starting values for VFL_TILE_FACTORS floats a tile. Those beyond the rank are 0, and stay so. */
void vfl_descent_start(float *v, size_t tiles, size_t rank);

static inline float vfl_descent_rate(const vfl_descent *descent, size_t epoch)
{
    return descent->first_rate * (float)(descent->epochs - epoch) / (float)descent->epochs;
}

/* The GPU's is "vfl_gpu_impute". Row factors start at 0. For each observed cell in turn, with
 * e = x - u . v, both factors step at once: u += rate (e v - penalty u), and v likewise. */
typedef struct {
    vfl_status (*descend)(float *v, const vfl_descent *descent, vfl_error *err);
} vfl_impute_ops;

extern const vfl_impute_ops vfl_cpu_impute;

#endif
