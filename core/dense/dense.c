#include "core/dense/dense.h"

#include "core/dense/blas.h"
#include "core/dense/indicators.h"
#include "core/dense/ops.h"
#include "core/dense/sparse.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define THREAD_ROWS 20000 /* with fewer, threads cost more than they save */

struct vfl_dense {
    const vfl_matrix *x;
    const vfl_dense_ops *ops;
    void *state; /* NULL if there is no dense cell */
};

vfl_status vfl_dense_open(vfl_dense **out, const vfl_device *device, const vfl_matrix *x,
                          vfl_error *err)
{
    return vfl_dense_open_within(out, device, x, SIZE_MAX, err);
}

vfl_status vfl_dense_open_within(vfl_dense **out, const vfl_device *device, const vfl_matrix *x,
                                 size_t memory, vfl_error *err)
{
    vfl_dense *dense = calloc(1, sizeof *dense);
    vfl_status status = VFL_OK;

    *out = NULL;
    if (dense == NULL)
        return vfl_no_memory(err);
    dense->x = x;
    dense->ops = vfl_device_table(device, "vfl_gpu_dense", &vfl_cpu_dense);
    if (x->rows > 0 && x->dense_columns > 0)
        status = dense->ops->open(&dense->state, x, memory, err);
    if (status == VFL_OK)
        *out = dense;
    else
        vfl_dense_close(dense);
    return status;
}

void vfl_dense_close(vfl_dense *dense)
{
    if (dense == NULL)
        return;
    dense->ops->close(dense->state);
    free(dense);
}

vfl_status vfl_dense_scores(vfl_dense *dense, double *z, const double *w, size_t lanes,
                            size_t first, size_t count, vfl_error *err)
{
    const size_t columns = vfl_matrix_columns(dense->x);

    assert(first + count <= dense->x->rows);
    if (lanes == 0 || count == 0)
        return VFL_OK;
    if (dense->state != NULL) {
        VFL_TRY(dense->ops->scores(dense->state, z, w, columns, lanes, first, count, err));
    } else {
#pragma omp parallel for if (lanes > 1 && count > THREAD_ROWS)
        for (size_t lane = 0; lane < lanes; lane++)
            memset(z + lane * count, 0, count * sizeof *z);
    }
    if (dense->x->sparse_columns > 0)
        vfl_sparse_add_scores(dense->x, z, w, lanes, first, count);
    return VFL_OK;
}

vfl_status vfl_dense_gram(vfl_dense *dense, double *gram, const double *weights, vfl_error *err)
{
    const size_t columns = vfl_matrix_columns(dense->x);
    vfl_status status = VFL_OK;
    vfl_arena arena = {0};
    vfl_sparse sparse;

    if (columns == 0)
        return VFL_OK;
    if (dense->x->indicators != NULL)
        return vfl_indicators_gram(gram, dense->x, weights, err);
    memset(gram, 0, columns * columns * sizeof *gram);
    if (dense->state != NULL)
        VFL_TRY(dense->ops->gram(dense->state, gram, columns, weights, err));
    if (dense->x->sparse_columns > 0 &&
        (status = vfl_sparse_index(&sparse, &arena, dense->x, err)) == VFL_OK)
        vfl_sparse_gram(&sparse, gram, weights);
    vfl_arena_free(&arena);
    vfl_mirror_lower(gram, columns);
    return status;
}
