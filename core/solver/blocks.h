/* A secret basis (basis.h) that mixes a wide, sparse matrix's columns only within blocks, so that
 * the matrix stays sparse in it. The first block takes in the dense columns. */
#ifndef VFL_SOLVER_BLOCKS_H
#define VFL_SOLVER_BLOCKS_H

#include "core/base/span.h"
#include "core/dense/matrix.h"

/* Start it as {.size} for one block of all the columns. */
typedef struct {
    size_t size;
    size_t later; /* the number of blocks after the first, which hold the last columns */
} vfl_blocks;

/* See vfl_basis_flat_directions. */
typedef struct {
    size_t count;
    double *vectors; /* one after another */
} vfl_flat_directions;

/* One block, unless several leave most cells unstored. */
vfl_blocks vfl_blocks_for(const vfl_matrix *x);

/* The columns of a block, which is numbered from 0 to `later`. */
vfl_span vfl_block_columns(vfl_blocks blocks, size_t block);

/* At most this many cells are stored by vfl_matrix_in_blocks. */
size_t vfl_blocks_stored(vfl_blocks blocks, const vfl_matrix *x);

/* x times a square matrix, given row after row, that is 0 outside the blocks. The first block's
 * columns come out dense. False when memory runs out. Free `out` either way. */
bool vfl_matrix_in_blocks(vfl_matrix *out, const vfl_matrix *x, const double *map,
                          vfl_blocks blocks);

#endif
