#include "core/privacy/exposure.h"

#include "core/dense/blas.h"
#include "core/dense/cholesky.h"
#include "core/solver/vector.h"

#include "core/encode/bins.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LEVERAGE 0.4999
#define MAX_GRAM_COLUMNS 1000
#define ENTROPY_ROWS 2048
#define BLOCK_VALUES ((size_t)1 << 16)
#define LEAST_BLOCK_ROWS 256
#define MOST_PART_VALUES ((size_t)1 << 25) /* in all the threads' Gram matrices */

typedef struct {
    const vfl_matrix *x;
    vfl_span rows;
    const double *weights;
    size_t size, step, threads; /* the columns with the intercept, which is last; rows in a block */
    double *blocks;             /* one for each thread */
} bin_statistics;

/* Gives the thread's block, filled with the rows from number `start`. */
static double *expand(const bin_statistics *s, size_t start, size_t count)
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

/* The Gram matrix, in parts[0]. */
static void sum_squares(const bin_statistics *s, double *parts)
{
    const int size = (int)s->size;

#pragma omp parallel for schedule(dynamic) num_threads((int)s->threads)
    for (size_t start = 0; start < s->rows.count; start += s->step) {
        const size_t count = vfl_min(s->step, s->rows.count - start);
        cblas_dsyrk(CblasRowMajor, CblasLower, CblasNoTrans, size, (int)count, 1,
                    expand(s, start, count), (int)count, 1,
                    parts + (size_t)omp_get_thread_num() * s->size * s->size, size);
    }
    for (size_t thread = 1; thread < s->threads; thread++)
        vfl_add_scaled(parts, 1, parts + thread * s->size * s->size, s->size * s->size);
}

/* The rows' Gram matrix, factored as L L'. */
typedef struct {
    double *factor;
    bool *collinear;
    double *means; /* of the columns, with each row counted by the square of its weight */
} factored;

/* A row's leverage is x' G^-1 x. With the columns centred, that is a sum of one term for each
 * column, and the column at fault has the largest. `room` holds twice the columns. */
static size_t column_at_fault(const bin_statistics *s, const factored *gram, size_t row,
                              double *room)
{
    const size_t columns = s->size - 1;
    double *x = room, *solved = room + s->size;
    size_t worst = 0;

    vfl_matrix_expand(s->x, x, s->rows.first + row, 1);
    x[columns] = 1;
    memcpy(solved, x, s->size * sizeof *x);
    vfl_cholesky_solve(gram->factor, s->size, gram->collinear, solved);
    for (size_t j = 0; j < columns; j++) {
        x[j] = (x[j] - gram->means[j]) * solved[j];
        if (x[j] > x[worst])
            worst = j;
    }
    return worst;
}

/* A row's leverage is |L^-1 x|^2. `at_fault` may be NULL. */
static size_t count_high(const bin_statistics *s, const factored *gram, bool *at_fault)
{
    size_t found = 0;

#pragma omp parallel for schedule(dynamic) reduction(+ : found) num_threads((int)s->threads)
    for (size_t start = 0; start < s->rows.count; start += s->step) {
        const size_t count = vfl_min(s->step, s->rows.count - start);
        double *block = expand(s, start, count);
        double room[2 * (MAX_GRAM_COLUMNS + 1)];
        cblas_dtrsm(CblasColMajor, CblasRight, CblasUpper, CblasNoTrans, CblasNonUnit, (int)count,
                    (int)s->size, 1, gram->factor, (int)s->size, block, (int)count);
        for (size_t j = 0; j < s->size; j++)
            for (size_t i = 0; i < count; i++)
                block[i] = (j > 0 ? block[i] : 0) +
                           (gram->collinear[j] ? 0 : block[j * count + i] * block[j * count + i]);
        for (size_t i = 0; i < count; i++) {
            if (!(block[i] > MAX_LEVERAGE))
                continue;
            found++;
            if (at_fault != NULL && s->size > 1) {
                const size_t column = column_at_fault(s, gram, start + i, room);
#pragma omp atomic write
                at_fault[column] = true;
            }
        }
    }
    return found;
}

/* The columns, as they are stored, in which one row has half of the sum of squares. `at_fault` may
 * be NULL. */
static size_t count_by_column(bool *at_fault, const vfl_matrix *x, vfl_span rows,
                              const double *weights)
{
    size_t found = 0;

#pragma omp parallel for schedule(dynamic) reduction(+ : found) if (rows.count > BLOCK_VALUES)
    for (size_t j = 0; j < vfl_matrix_columns(x); j++) {
        const bool dense = j < x->dense_columns;
        const size_t first =
            dense ? rows.first : vfl_matrix_seek(x, j - x->dense_columns, rows.first);
        const size_t end = dense
                               ? rows.first + rows.count
                               : vfl_matrix_seek(x, j - x->dense_columns, rows.first + rows.count);
        double sum = 0, largest = 0;
        for (size_t at = first; at < end; at++) {
            const double value = (dense ? x->dense[j * x->rows + at] : x->value[at]) *
                                 (weights != NULL ? weights[dense ? at : x->row[at]] : 1);
            sum += value * value;
            largest = fmax(largest, value * value);
        }
        if (largest > MAX_LEVERAGE * sum) {
            found++;
            if (at_fault != NULL)
                at_fault[j] = true;
        }
    }
    return found;
}

static vfl_status find_high(size_t *count, bool *at_fault, const vfl_matrix *x, vfl_span rows,
                            const double *weights, vfl_error *err)
{
    const size_t size = vfl_matrix_columns(x) + 1,
                 step = vfl_max(LEAST_BLOCK_ROWS, BLOCK_VALUES / size);
    const size_t threads =
        vfl_max(1, vfl_min(vfl_min((size_t)omp_get_max_threads(), rows.count / step),
                           MOST_PART_VALUES / (size * vfl_max(size, step))));
    vfl_arena arena = {0};

    if (size > MAX_GRAM_COLUMNS + 1) {
        *count = count_by_column(at_fault, x, rows, weights);
        return VFL_OK;
    }
    const bin_statistics s = {
        x, rows, weights, size, step, threads, VFL_NEW(&arena, double, (threads * size * step))};
    const factored gram = {
        .factor = VFL_NEW(&arena, double, (threads * size * size)),
        .collinear = VFL_NEW(&arena, bool, size),
        .means = VFL_NEW(&arena, double, size),
    };
    const vfl_status status = vfl_arena_check(&arena, err);

    if (status == VFL_OK) {
        const double *by_intercept = gram.factor + (size - 1) * size;
        sum_squares(&s, gram.factor);
        vfl_scale(gram.means, 1 / by_intercept[size - 1], by_intercept, size);
        vfl_cholesky(gram.factor, size, gram.collinear);
        *count = count_high(&s, &gram, at_fault);
    }
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_rows_singled_out(size_t *count, const vfl_matrix *x, vfl_span rows,
                                const double *weights, vfl_error *err)
{
    return find_high(count, NULL, x, rows, weights, err);
}

/* Where many columns pick out the same row, the first test finds them all at once. */
vfl_status vfl_columns_at_fault(size_t *count, bool *at_fault, const vfl_matrix *x, vfl_span rows,
                                const double *weights, vfl_error *err)
{
    *count = count_by_column(at_fault, x, rows, weights);
    return *count > 0 ? VFL_OK : find_high(count, at_fault, x, rows, weights, err);
}

double vfl_entropy(double *values, size_t count)
{
    double bits = 0;

    qsort(values, count, sizeof *values, vfl_compare_numbers);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (++end < count && values[end] == values[first])
            continue;
        const double share = (double)(end - first) / (double)count;
        bits -= share * log2(share);
    }
    return bits;
}

vfl_status vfl_row_bits(double *out, const vfl_matrix *x, vfl_error *err)
{
    const size_t columns = vfl_matrix_columns(x);
    const size_t most = vfl_min(ENTROPY_ROWS, MOST_PART_VALUES / 8 / (columns + 1));
    double *cells = calloc(vfl_min(x->rows, most) * columns + 1, sizeof *cells);
    vfl_matrix some = {0};
    const bool ok = cells != NULL && vfl_matrix_sample(&some, x, most);

    *out = 0;
    if (ok)
        vfl_matrix_expand(&some, cells, 0, some.rows);
    for (size_t j = 0; j < columns && *out < VFL_AMPLE_BITS && ok; j++)
        *out += vfl_entropy(cells + j * some.rows, some.rows);
    *out = fmin(*out, VFL_AMPLE_BITS);
    vfl_matrix_free(&some);
    free(cells);
    return ok ? VFL_OK : vfl_no_memory(err);
}
