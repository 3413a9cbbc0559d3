/* What a device does for dense.h. It sees only the dense columns, of which there is at least one,
 * and at least one row. The GPU module's table is "vfl_gpu_dense". */
#ifndef VFL_DENSE_OPS_H
#define VFL_DENSE_OPS_H

#include "core/base/error.h"
#include "core/dense/matrix.h"

typedef struct {
    /* At most `memory` bytes of x stay on a GPU, and the rest is streamed. */
    vfl_status (*open)(void **state, const vfl_matrix *x, size_t memory, vfl_error *err);
    void (*close)(void *state); /* accepts NULL */
    /* Lane l reads w + l * stride. */
    vfl_status (*scores)(void *state, double *z, const double *w, size_t stride, size_t lanes,
                         size_t first, size_t count, vfl_error *err);
    /* Write at least the lower triangle, with row j at gram + j * stride. */
    vfl_status (*gram)(void *state, double *gram, size_t stride, const double *weights,
                       vfl_error *err);
} vfl_dense_ops;

extern const vfl_dense_ops vfl_cpu_dense;

#endif
