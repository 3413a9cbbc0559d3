#include "core/dense/sparse.h"

#include "core/base/basics.h"

#include <omp.h>
#include <stdlib.h>

/* With fewer rows than this, threads cost more than they save. */
#define THREAD_ROWS 20000
/* Up to this many sparse columns, their Gram matrix fits in a core's cache. */
#define CACHED_COLUMNS 400

/* A band of rows stays in the cache, unless it must be longer to repay finding it in every column.
 */
static size_t band_rows(const vfl_matrix *x)
{
    return vfl_max(2048, 64 * x->sparse_columns * x->rows / (x->start[x->sparse_columns] + 1));
}

static void index_band(const vfl_sparse *out, size_t first, size_t end, bool placing)
{
    const vfl_matrix *x = out->x;

    for (size_t k = 0; k < x->sparse_columns; k++) {
        for (size_t at = vfl_matrix_seek(x, k, first); at < x->start[k + 1] && x->row[at] < end;
             at++) {
            const size_t to = out->start[(size_t)x->row[at] + 2 - placing]++;
            if (placing) {
                out->column[to] = (uint32_t)k;
                out->value[to] = x->value[at];
            }
        }
    }
}

vfl_status vfl_sparse_index(vfl_sparse *out, vfl_arena *arena, const vfl_matrix *x, vfl_error *err)
{
    const size_t entries = x->start[x->sparse_columns], step = band_rows(x);

    *out = (vfl_sparse){
        .x = x,
        .start = VFL_NEW(arena, size_t, x->rows + 2),
        .column = VFL_NEW(arena, uint32_t, entries),
        .value = VFL_NEW(arena, double, entries),
        .sums = VFL_NEW(arena, double, vfl_matrix_columns(x)),
    };
    VFL_TRY(vfl_arena_check(arena, err));
    /* A counting sort. start[i + 1] is row i's cursor, and ends at the start of row i + 1. */
    for (size_t placing = 0; placing < 2; placing++) {
#pragma omp parallel for schedule(dynamic) if (x->rows > THREAD_ROWS)
        for (size_t first = 0; first < x->rows; first += step)
            index_band(out, first, first + step, placing);
        for (size_t i = 0; i < x->rows && !placing; i++)
            out->start[i + 2] += out->start[i + 1];
    }
    return VFL_OK;
}

static void add_band(const vfl_matrix *x, double *z, const double *w, size_t first, size_t end)
{
    double shift = 0;

    for (size_t k = 0; k < x->sparse_columns; k++)
        shift += x->centre[k] * w[k];
    for (size_t i = first; i < end; i++)
        z[i - first] -= shift;
    for (size_t k = 0; k < x->sparse_columns; k++) {
        const size_t last = x->start[k + 1];
        const double weight = w[k];
        for (size_t at = vfl_matrix_seek(x, k, first); at < last && x->row[at] < end; at++)
            z[x->row[at] - first] += x->value[at] * weight;
    }
}

void vfl_sparse_add_scores(const vfl_matrix *x, double *z, const double *w, size_t lanes,
                           size_t first, size_t count)
{
    const size_t step = band_rows(x), columns = vfl_matrix_columns(x);

#pragma omp parallel for schedule(dynamic) if (count > THREAD_ROWS)
    for (size_t at = 0; at < count; at += step)
        for (size_t lane = 0; lane < lanes; lane++)
            add_band(x, z + lane * count + at, w + lane * columns + x->dense_columns, first + at,
                     first + vfl_min(at + step, count));
}

static double weight_of(const double *weights, size_t row)
{
    return weights != NULL ? weights[row] : 1;
}

static double total_weight(const double *weights, size_t rows)
{
    double total = 0;

#pragma omp simd reduction(+ : total)
    for (size_t i = 0; i < rows; i++)
        total += weight_of(weights, i);
    return total;
}

/* The weighted sum of what a column stores, without its centre. */
static double stored_sum(const vfl_matrix *x, size_t column, const double *weights)
{
    double sum = 0;

    if (column < x->dense_columns) {
#pragma omp simd reduction(+ : sum)
        for (size_t i = 0; i < x->rows; i++)
            sum += x->dense[column * x->rows + i] * weight_of(weights, i);
        return sum;
    }
    const size_t k = column - x->dense_columns;
    for (size_t at = x->start[k]; at < x->start[k + 1]; at++)
        sum += x->value[at] * weight_of(weights, x->row[at]);
    return sum;
}

void vfl_sparse_correlate(const vfl_matrix *x, double *out, const double *r, size_t first)
{
    const size_t dense = x->dense_columns;
    const double total = total_weight(r, x->rows);

#pragma omp parallel if (x->rows > THREAD_ROWS)
    {
#pragma omp for schedule(dynamic) nowait
        for (size_t j = first; j < dense; j++)
            out[j] = stored_sum(x, j, r);
#pragma omp for schedule(dynamic, 8)
        for (size_t j = vfl_max(first, dense); j < vfl_matrix_columns(x); j++)
            out[j] = stored_sum(x, j, r) - x->centre[j - dense] * total;
    }
}

/* What centring adds to sparse column k's products with sparse columns [first, k]. sparse->sums
 * holds X' weights. */
static void centring_products(const vfl_sparse *sparse, double *out, size_t first, size_t k,
                              double total)
{
    const double *centre = sparse->x->centre, *sums = sparse->sums + sparse->x->dense_columns;

    for (size_t l = first; l <= k; l++)
        out[l - first] = -centre[k] * sums[l] - centre[l] * (sums[k] + centre[k] * total);
}

/* Where a row stores its first entry at or after a column. */
static size_t seek_column(const vfl_sparse *sparse, size_t row, size_t column)
{
    size_t low = sparse->start[row];

    for (size_t high = sparse->start[row + 1]; low < high && column > 0;) {
        const size_t middle = (low + high) / 2;
        if (sparse->column[middle] < column)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Those products in full. */
static void sparse_products(const vfl_sparse *sparse, double *out, size_t first, size_t k,
                            const double *weights, double total)
{
    const vfl_matrix *x = sparse->x;

    centring_products(sparse, out, first, k, total);
    for (size_t at = x->start[k]; at < x->start[k + 1]; at++) {
        const size_t i = x->row[at];
        const double scaled = x->value[at] * weight_of(weights, i);

        out[k - first] += scaled * x->value[at];
        for (size_t e = seek_column(sparse, i, first); sparse->column[e] < k; e++)
            out[sparse->column[e] - first] += scaled * sparse->value[e];
    }
}

/* Its products with the dense columns. */
static void dense_products(const vfl_sparse *sparse, double *out, size_t k, const double *weights)
{
    const vfl_matrix *x = sparse->x;

    for (size_t j = 0; j < x->dense_columns; j++) {
        const double *column = x->dense + j * x->rows;
        double sum = -x->centre[k] * sparse->sums[j];
        for (size_t at = x->start[k]; at < x->start[k + 1]; at++)
            sum += x->value[at] * weight_of(weights, x->row[at]) * column[x->row[at]];
        out[j] = sum;
    }
}

/* A square of the stored values' products for each of `parts` runs of rows. It reads the rows in
 * order, where sparse_products jumps to each. */
static void products_by_row(const vfl_sparse *sparse, double *squares, size_t parts,
                            const double *weights)
{
    const size_t size = sparse->x->sparse_columns, rows = sparse->x->rows;

#pragma omp parallel for
    for (size_t part = 0; part < parts; part++) {
        for (size_t i = rows * part / parts; i < rows * (part + 1) / parts; i++) {
            for (size_t at = sparse->start[i]; at < sparse->start[i + 1]; at++) {
                double *out = squares + (part * size + sparse->column[at]) * size;
                const double scaled = sparse->value[at] * weight_of(weights, i);
                for (size_t e = sparse->start[i]; e <= at; e++)
                    out[sparse->column[e]] += scaled * sparse->value[e];
            }
        }
    }
}

void vfl_sparse_gram(const vfl_sparse *sparse, double *gram, const double *weights)
{
    const vfl_matrix *x = sparse->x;
    const double total = total_weight(weights, x->rows);
    const size_t size = x->sparse_columns, parts = (size_t)omp_get_max_threads();
    double *squares = size > 0 && size <= CACHED_COLUMNS && x->rows > THREAD_ROWS
                          ? calloc(parts * size * size, sizeof *squares)
                          : NULL;

    vfl_sparse_correlate(x, sparse->sums, weights, 0);
    if (squares != NULL)
        products_by_row(sparse, squares, parts, weights);
#pragma omp parallel for schedule(dynamic) if (x->rows > THREAD_ROWS)
    for (size_t k = 0; k < x->sparse_columns; k++) {
        double *out = gram + (x->dense_columns + k) * vfl_matrix_columns(x);
        dense_products(sparse, out, k, weights);
        out += x->dense_columns;
        if (squares == NULL) {
            sparse_products(sparse, out, 0, k, weights, total);
            continue;
        }
        centring_products(sparse, out, 0, k, total);
        for (size_t part = 0; part < parts; part++)
            for (size_t l = 0; l <= k; l++)
                out[l] += squares[(part * size + k) * size + l];
    }
    free(squares);
}

void vfl_sparse_gram_blocks(const vfl_sparse *sparse, double *out, const double *weights,
                            size_t block)
{
    const vfl_matrix *x = sparse->x;
    const double total = total_weight(weights, x->rows);

    vfl_sparse_correlate(x, sparse->sums, weights, x->dense_columns);
#pragma omp parallel for schedule(dynamic, 8) if (x->rows > THREAD_ROWS)
    for (size_t k = 0; k < x->sparse_columns; k++) {
        const size_t first = k - k % block;
        const size_t n = vfl_min(block, x->sparse_columns - first);
        sparse_products(sparse, out + first * block + (k - first) * n, first, k, weights, total);
    }
}
