#include "core/dense/matrix.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void quantise(double *values, size_t count)
{
    const double scale = (double)(1 << VFL_FEATURE_BITS);

#pragma omp parallel for if (count > 100000)
    for (size_t i = 0; i < count; i++)
        values[i] = rint(values[i] * scale) / scale;
}

void vfl_matrix_quantise(vfl_matrix *x)
{
    quantise(x->dense, x->rows * x->dense_columns);
    if (x->sparse_columns > 0) {
        quantise(x->value, x->start[x->sparse_columns]);
        quantise(x->centre, x->sparse_columns);
    }
}

size_t vfl_matrix_seek(const vfl_matrix *x, size_t sparse_column, size_t row)
{
    size_t low = x->start[sparse_column];
    size_t high = x->start[sparse_column + 1];

    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (x->row[middle] < row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void vfl_matrix_expand(const vfl_matrix *x, double *out, size_t first, size_t count)
{
    for (size_t j = 0; j < x->dense_columns; j++)
        memcpy(out + j * count, x->dense + j * x->rows + first, count * sizeof *out);
    for (size_t k = 0; k < x->sparse_columns; k++) {
        double *column = out + (x->dense_columns + k) * count;
        const size_t end = vfl_matrix_seek(x, k, first + count);

        for (size_t i = 0; i < count; i++)
            column[i] = -x->centre[k];
        for (size_t at = vfl_matrix_seek(x, k, first); at < end; at++)
            column[x->row[at] - first] += x->value[at];
    }
}

static bool join_sparse(vfl_matrix *x, vfl_matrix *const *parts, size_t count, size_t values)
{
    x->start = calloc(x->sparse_columns + 1, sizeof *x->start);
    x->row = calloc(values + 1, sizeof *x->row);
    x->value = calloc(values + 1, sizeof *x->value);
    x->centre = calloc(x->sparse_columns, sizeof *x->centre);
    if (x->start == NULL || x->row == NULL || x->value == NULL || x->centre == NULL)
        return false;
    for (size_t m = 0, to = 0; m < count; m++) {
        for (size_t k = 0; k < parts[m]->sparse_columns; k++, to++) {
            const size_t from = parts[m]->start[k], length = parts[m]->start[k + 1] - from;
            memcpy(x->row + x->start[to], parts[m]->row + from, length * sizeof *x->row);
            memcpy(x->value + x->start[to], parts[m]->value + from, length * sizeof *x->value);
            x->start[to + 1] = x->start[to] + length;
            x->centre[to] = parts[m]->centre[k];
        }
    }
    return true;
}

bool vfl_matrix_join(vfl_matrix *out, vfl_matrix *const *parts, size_t count)
{
    const size_t rows = parts[0]->rows;
    size_t values = 0;

    *out = (vfl_matrix){.rows = rows};
    for (size_t m = 0; m < count; m++) {
        out->dense_columns += parts[m]->dense_columns;
        out->sparse_columns += parts[m]->sparse_columns;
        values += parts[m]->sparse_columns > 0 ? parts[m]->start[parts[m]->sparse_columns] : 0;
    }
    out->dense = calloc(rows * out->dense_columns + 1, sizeof *out->dense);
    if (out->dense == NULL)
        return false;
    for (size_t m = 0, to = 0; m < count; to += parts[m++]->dense_columns) {
#pragma omp parallel for if (rows > 100000)
        for (size_t j = 0; j < parts[m]->dense_columns; j++)
            memcpy(out->dense + (to + j) * rows, parts[m]->dense + j * rows, rows * sizeof(double));
    }
    return out->sparse_columns == 0 || join_sparse(out, parts, count, values);
}

void vfl_matrix_free(vfl_matrix *x)
{
    free(x->dense);
    free(x->start);
    free(x->row);
    free(x->value);
    free(x->centre);
    *x = (vfl_matrix){0};
}
