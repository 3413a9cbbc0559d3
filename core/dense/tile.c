#include "core/dense/tile.h"

#include "core/base/basics.h"

#include <cblas.h>
#include <omp.h>
#include <string.h>

/* ISO C keeps GCC from fusing a multiplication with an addition, as BLAS does. */
#ifndef __clang__
#pragma GCC optimize("fp-contract=fast")
#endif

enum {
    TILE_CELLS = 8192,
    THREAD_CELLS = 1 << 18,
    WIDE = 192, /* columns */
    /* A patch of the Gram matrix whose sums, with their operands, fill 16 vector registers. */
    PATCH_ROWS = 4,
    PATCH_COLUMNS = 3,
};

size_t vfl_tile_rows(const vfl_matrix *x)
{
    /* An odd number of cache lines, or the columns would compete for the same cache sets. */
    return 8 * (vfl_max(TILE_CELLS / 8 / vfl_max(x->dense_columns, 8), 32) | 1);
}

int vfl_tile_threads(const vfl_matrix *x, size_t rows)
{
    return (int)vfl_min((size_t)omp_get_max_threads(), 1 + rows * x->dense_columns / THREAD_CELLS);
}

VFL_WIDEST_VECTORS static void copy_and_add(double *to, double *z, const double *from, double w,
                                            size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        to[i] = from[i];
        z[i] += w * from[i];
    }
}

void vfl_tile_load(const vfl_matrix *x, double *tile, double *z, const double *w, size_t first,
                   size_t count)
{
    for (size_t j = 0; j < x->dense_columns; j++) {
        const double *column = x->dense + j * x->rows + first;

        /* The runs are too short for the processor to see the next one coming. */
        for (size_t i = 0; j + 1 < x->dense_columns && i < count; i += 8)
            __builtin_prefetch(column + x->rows + i);
        if (w != NULL)
            copy_and_add(tile + j * count, z, column, w[j], count);
        else
            memcpy(tile + j * count, column, count * sizeof *tile);
    }
}

void vfl_tile_correlate(double *sums, const double *tile, const double *r, size_t count,
                        size_t columns)
{
    for (size_t j = 0; j < columns; j++)
        sums[j] += cblas_ddot((int)count, tile + j * count, 1, r, 1);
}

VFL_WIDEST_VECTORS static void scale_rows(double *out, const double *tile, const double *weights,
                                          size_t count, size_t columns)
{
    for (size_t j = 0; j < columns; j++) {
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            out[j * count + i] = tile[j * count + i] * weights[i];
    }
}

VFL_WIDEST_VECTORS static void sum_patch(double out[PATCH_ROWS][PATCH_COLUMNS],
                                         const double *const left[PATCH_ROWS],
                                         const double *const right[PATCH_COLUMNS], size_t count)
{
    const double *a = left[0], *b = left[1], *c = left[2], *d = left[3];
    const double *x = right[0], *y = right[1], *z = right[2];
    double ax = 0, ay = 0, az = 0, bx = 0, by = 0, bz = 0;
    double cx = 0, cy = 0, cz = 0, dx = 0, dy = 0, dz = 0;

#pragma omp simd reduction(+ : ax, ay, az, bx, by, bz, cx, cy, cz, dx, dy, dz)
    for (size_t i = 0; i < count; i++) {
        ax += a[i] * x[i], ay += a[i] * y[i], az += a[i] * z[i];
        bx += b[i] * x[i], by += b[i] * y[i], bz += b[i] * z[i];
        cx += c[i] * x[i], cy += c[i] * y[i], cz += c[i] * z[i];
        dx += d[i] * x[i], dy += d[i] * y[i], dz += d[i] * z[i];
    }
    memcpy(out, (double[]){ax, ay, az, bx, by, bz, cx, cy, cz, dx, dy, dz},
           PATCH_ROWS * sizeof *out);
}

/* Rows [top, bottom) of the Gram matrix. A patch that overhangs repeats a column, and drops it. */
static void add_patches(double *gram, const double *scaled, const double *tile, size_t top,
                        size_t bottom, size_t count, size_t columns)
{
    const double *left[PATCH_ROWS];
    const double *right[PATCH_COLUMNS];
    double patch[PATCH_ROWS][PATCH_COLUMNS];

    for (size_t j = 0; j < PATCH_ROWS; j++)
        left[j] = scaled + vfl_min(j, bottom - top - 1) * count;
    for (size_t first = 0; first < bottom; first += PATCH_COLUMNS) {
        for (size_t k = 0; k < PATCH_COLUMNS; k++)
            right[k] = tile + vfl_min(first + k, bottom - 1) * count;
        sum_patch(patch, left, right, count);
        for (size_t j = 0; j < PATCH_ROWS && top + j < bottom; j++)
            for (size_t k = 0; k < PATCH_COLUMNS && first + k < bottom; k++)
                gram[(top + j) * columns + first + k] += patch[j][k];
    }
}

void vfl_tile_gram(double *gram, double *scratch, const double *tile, const double *weights,
                   size_t count, size_t columns)
{
    const size_t strip = columns > WIDE ? WIDE / 2 : PATCH_ROWS;

    for (size_t top = 0; top < columns; top += strip) {
        const size_t bottom = vfl_min(top + strip, columns);
        const double *scaled = weights != NULL ? scratch : tile + top * count;

        if (weights != NULL)
            scale_rows(scratch, tile + top * count, weights, count, bottom - top);
        if (columns > WIDE)
            cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)(bottom - top), (int)bottom,
                        (int)count, 1, scaled, (int)count, tile, (int)count, 1,
                        gram + top * columns, (int)columns);
        else
            add_patches(gram, scaled, tile, top, bottom, count, columns);
    }
}
