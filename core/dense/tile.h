/* Tiles of rows: a thread copies one into its cache, and does everything to it there.
 * A tile is column-major and without gaps, tile[j * count + i].
 *
 * Products on a narrow tile take microseconds, and OpenBLAS takes a process-wide lock for each, so
 * these have loops of their own. A wide tile's Gram matrix goes to dgemm. */
#ifndef VFL_DENSE_TILE_H
#define VFL_DENSE_TILE_H

#include "core/dense/matrix.h"

/* Compile a function for each width of vector unit, and choose when the program starts. */
#ifdef __x86_64__
#define VFL_WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VFL_WIDEST_VECTORS
#endif

/* How many rows of x's dense columns make a tile. */
size_t vfl_tile_rows(const vfl_matrix *x);

/* How many threads are worth starting on this many rows of x's dense columns. */
int vfl_tile_threads(const vfl_matrix *x, size_t rows);

/* Copy the dense columns' rows [first, first + count). Unless w is NULL, also add tile w to z. */
void vfl_tile_load(const vfl_matrix *x, double *tile, double *z, const double *w, size_t first,
                   size_t count);

/* Add tile' r to `sums`. */
void vfl_tile_correlate(double *sums, const double *tile, const double *r, size_t count,
                        size_t columns);

/* Add tile' diag(weights) tile to the lower triangle of the row-major `gram`. The upper triangle
 * becomes junk. `scratch` is as large as the tile. NULL weights are all 1. */
void vfl_tile_gram(double *gram, double *scratch, const double *tile, const double *weights,
                   size_t count, size_t columns);

#endif
