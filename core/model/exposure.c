#include "core/model/exposure.h"

#include "core/dense/blas.h"
#include "core/dense/cholesky.h"
#include "core/solver/vector.h"

#include <omp.h>

#define MAX_LEVERAGE 0.4999
#define MAX_GRAM_COLUMNS 5000
#define BLOCK_VALUES ((size_t)1 << 16)
#define LEAST_BLOCK_ROWS 256
#define MOST_PART_VALUES ((size_t)1 << 25) /* in all the threads' Gram matrices */

double vfl_effective_rows(const double *weights, vfl_span rows)
{
    if (weights == NULL)
        return (double)rows.count;
    const double sum = vfl_norm_1(weights + rows.first, rows.count);
    return sum > 0 ? sum * sum / vfl_dot(weights + rows.first, weights + rows.first, rows.count)
                   : 0;
}

typedef struct {
    const vfl_matrix *x;
    vfl_span rows;
    const double *weights;
    size_t size, step, threads; /* the columns with the intercept, which is last; rows in a block */
    double *blocks;             /* one for each thread */
} survey;

/* Gives the thread's block, filled with the rows from number `start`. */
static double *expand(const survey *s, size_t start, size_t count)
{
    double *block = s->blocks + (size_t)omp_get_thread_num() * s->size * s->step;

    vfl_matrix_expand(s->x, block, s->rows.first + start, count);
    for (size_t i = 0; i < count; i++)
        block[(s->size - 1) * count + i] = 1;
    for (size_t j = 0; j < s->size && s->weights != NULL; j++)
        for (size_t i = 0; i < count; i++)
            block[j * count + i] *= s->weights[s->rows.first + start + i];
    return block;
}

/* The Gram matrix in parts[0], or with `stride` 1 its diagonal. */
static void sum_squares(const survey *s, double *parts, size_t stride)
{
    const int size = (int)s->size;

#pragma omp parallel for schedule(dynamic) num_threads((int)s->threads)
    for (size_t start = 0; start < s->rows.count; start += s->step) {
        const size_t count = vfl_min(s->step, s->rows.count - start);
        const double *block = expand(s, start, count);
        double *own = parts + (size_t)omp_get_thread_num() * s->size * stride;
        if (stride > 1)
            cblas_dsyrk(CblasRowMajor, CblasLower, CblasNoTrans, size, (int)count, 1, block,
                        (int)count, 1, own, size);
        for (size_t j = 0; j < s->size && stride == 1; j++)
            own[j] += vfl_dot(block + j * count, block + j * count, count);
    }
    for (size_t thread = 1; thread < s->threads; thread++)
        vfl_add_scaled(parts, 1, parts + thread * s->size * stride, s->size * stride);
}

/* With X'X = L L', a row's leverage is |L^-1 x|^2. With no `collinear`, `factor` is the diagonal.
 */
static size_t count_high(const survey *s, const double *factor, const bool *collinear)
{
    size_t found = 0;

#pragma omp parallel for schedule(dynamic) reduction(+ : found) num_threads((int)s->threads)
    for (size_t start = 0; start < s->rows.count; start += s->step) {
        const size_t count = vfl_min(s->step, s->rows.count - start);
        double *block = expand(s, start, count);
        if (collinear != NULL)
            cblas_dtrsm(CblasColMajor, CblasRight, CblasUpper, CblasNoTrans, CblasNonUnit,
                        (int)count, (int)s->size, 1, factor, (int)s->size, block, (int)count);
        for (size_t j = 0; j < s->size; j++) {
            const double scale = collinear != NULL ? !collinear[j]
                                 : factor[j] > 0   ? 1 / factor[j]
                                                   : 0;
            for (size_t i = 0; i < count; i++) {
                const double part = scale * block[j * count + i] * block[j * count + i];
                block[i] = j == 0              ? part
                           : collinear != NULL ? block[i] + part
                                               : fmax(block[i], part);
            }
        }
        for (size_t i = 0; i < count; i++)
            found += block[i] > MAX_LEVERAGE;
    }
    return found;
}

vfl_status vfl_rows_singled_out(size_t *count, const vfl_matrix *x, vfl_span rows,
                                const double *weights, vfl_error *err)
{
    const size_t size = vfl_matrix_columns(x) + 1,
                 stride = size <= MAX_GRAM_COLUMNS + 1 && size > 1 ? size : 1;
    const size_t step = vfl_max(LEAST_BLOCK_ROWS, BLOCK_VALUES / size);
    const size_t threads =
        vfl_max(1, vfl_min(vfl_min((size_t)omp_get_max_threads(), rows.count / step),
                           MOST_PART_VALUES / (size * vfl_max(stride, step))));
    vfl_arena arena = {0};
    const survey s = {
        x, rows, weights, size, step, threads, VFL_NEW(&arena, double, (threads * size * step))};
    double *factor = VFL_NEW(&arena, double, (threads * size * stride));
    bool *collinear = stride > 1 ? VFL_NEW(&arena, bool, size) : NULL;
    const vfl_status status = vfl_arena_check(&arena, err);

    if (status == VFL_OK) {
        sum_squares(&s, factor, stride);
        if (collinear != NULL)
            vfl_cholesky(factor, size, collinear);
        *count = count_high(&s, factor, collinear);
    }
    vfl_arena_free(&arena);
    return status;
}
