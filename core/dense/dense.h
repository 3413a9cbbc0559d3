/* Tall-skinny plaintext algebra on a design matrix: cuBLAS on a GPU, BLAS on the CPU.
 * Sparse columns are always the CPU's work. Vectors and results are in host memory. */
#ifndef VFL_DENSE_DENSE_H
#define VFL_DENSE_DENSE_H

#include "core/dense/matrix.h"
#include "core/device/device.h"

typedef struct vfl_dense vfl_dense;

/* Put x on the device, or arrange to stream it if it does not fit. x must outlive the result. */
VFL_MUST_USE vfl_status vfl_dense_open(vfl_dense **out, const vfl_device *device,
                                       const vfl_matrix *x, vfl_error *err);

/* The same, keeping at most `memory` bytes of x on a GPU. */
VFL_MUST_USE vfl_status vfl_dense_open_within(vfl_dense **out, const vfl_device *device,
                                              const vfl_matrix *x, size_t memory, vfl_error *err);
void vfl_dense_close(vfl_dense *dense); /* accepts NULL */

/* z = X w on rows [first, first + count), for several w at once.
 * Lane l reads w + l * columns and writes z + l * count. */
VFL_MUST_USE vfl_status vfl_dense_scores(vfl_dense *dense, double *z, const double *w, size_t lanes,
                                         size_t first, size_t count, vfl_error *err);

/* gram = X' diag(weights) X, both triangles. NULL weights are all 1. */
VFL_MUST_USE vfl_status vfl_dense_gram(vfl_dense *dense, double *gram, const double *weights,
                                       vfl_error *err);

#endif
