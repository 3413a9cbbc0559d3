/* BLAS on the CPU. OpenBLAS gains little from its own threads on tall, skinny shapes, and they spin
 * against OpenMP's. So each call runs on one thread, and OpenMP deals out tiles of rows. */
#ifndef VFL_DENSE_BLAS_H
#define VFL_DENSE_BLAS_H

#include "core/dense/matrix.h"

#include <cblas.h>

/* Keep OpenBLAS on its caller's thread, from now on. */
void vfl_blas_start(void);

/* How many rows of x's dense columns stay in a core's cache. */
size_t vfl_tile_rows(const vfl_matrix *x);

/* How many threads are worth starting on this many rows of x's dense columns. */
int vfl_tile_threads(const vfl_matrix *x, size_t rows);

/* Copy the dense columns' rows [first, first + count) to tile[j * count + i]. */
void vfl_tile_load(const vfl_matrix *x, double *tile, size_t first, size_t count);

/* Add tile' diag(weights) tile to the lower triangle of the row-major `gram`. The upper triangle
 * becomes junk. `scratch` is as large as the tile. NULL weights are all 1. */
void vfl_tile_gram(double *gram, double *scratch, const double *tile, const double *weights,
                   size_t count, size_t columns);

/* Copy a row-major matrix's lower triangle to its upper one. */
void vfl_mirror_lower(double *a, size_t n);

#endif
