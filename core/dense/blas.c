#include "core/dense/blas.h"

#include "core/base/basics.h"
#include "core/dense/ops.h"
#include "core/dense/tile.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

void vfl_blas_start(void)
{
    if (openblas_get_num_threads() != 1)
        openblas_set_num_threads(1);
}

void vfl_mirror_lower(double *a, size_t n)
{
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < i; j++)
            a[j * n + i] = a[i * n + j];
}

static vfl_status blas_open(void **state, const vfl_matrix *x, size_t memory, vfl_error *err)
{
    (void)memory;
    (void)err;
    vfl_blas_start();
    *state = (void *)x;
    return VFL_OK;
}

static void blas_close(void *state)
{
    (void)state;
}

static vfl_status blas_scores(void *state, double *z, const double *w, size_t stride, size_t lanes,
                              size_t first, size_t count, vfl_error *err)
{
    const vfl_matrix *x = state;
    const size_t step = 4 * vfl_tile_rows(x);

    (void)err;
    /* A column at a time, since BLAS cannot step over 2^31 rows to the next. */
#pragma omp parallel for num_threads(vfl_tile_threads(x, count *lanes))
    for (size_t at = 0; at < count; at += step) {
        const size_t rows = vfl_min(step, count - at);
        for (size_t lane = 0; lane < lanes; lane++) {
            double *out = z + lane * count + at;
            memset(out, 0, rows * sizeof *out);
            for (size_t j = 0; j < x->dense_columns; j++)
                cblas_daxpy((int)rows, w[lane * stride + j], x->dense + j * x->rows + first + at, 1,
                            out, 1);
        }
    }
    return VFL_OK;
}

static vfl_status blas_gram(void *state, double *gram, size_t stride, const double *weights,
                            vfl_error *err)
{
    const vfl_matrix *x = state;
    const size_t columns = x->dense_columns;
    const size_t step = vfl_tile_rows(x);
    const size_t each = columns * (columns + 2 * step);
    const int threads = vfl_tile_threads(x, x->rows);
    double *work = calloc((size_t)threads * each, sizeof *work);

    if (work == NULL)
        return vfl_no_memory(err);
#pragma omp parallel for schedule(static) num_threads(threads)
    for (size_t first = 0; first < x->rows; first += step) {
        const size_t count = vfl_min(step, x->rows - first);
        double *sum = work + (size_t)omp_get_thread_num() * each;
        double *tile = sum + columns * columns;

        vfl_tile_load(x, tile, NULL, NULL, first, count);
        vfl_tile_gram(sum, tile + columns * step, tile, weights != NULL ? weights + first : NULL,
                      count, columns);
    }
    for (size_t t = 1; t < (size_t)threads; t++)
        cblas_daxpy((int)(columns * columns), 1, work + t * each, 1, work, 1);
    for (size_t j = 0; j < columns; j++)
        memcpy(gram + j * stride, work + j * columns, (j + 1) * sizeof *gram);
    free(work);
    return VFL_OK;
}

const vfl_dense_ops vfl_cpu_dense = {blas_open, blas_close, blas_scores, blas_gram};
