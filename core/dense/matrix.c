#include "core/dense/matrix.h"

#include "core/base/basics.h"
#include "core/base/huge_pages.h"
#include "core/dense/indicators.h"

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

void vfl_matrix_keep_rows(vfl_matrix *x, const double *weights)
{
    const size_t stored = x->sparse_columns > 0 ? x->start[x->sparse_columns] : 0;

    for (size_t j = 0; j < x->dense_columns; j++)
        for (size_t i = 0; i < x->rows; i++)
            x->dense[j * x->rows + i] *= weights[i] != 0;
    for (size_t at = 0; at < stored; at++)
        x->value[at] *= weights[x->row[at]] != 0;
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

/* How many of a sparse column's entries lie in those rows. Unless `out` is NULL, they are put
 * there. */
static size_t select_entries(vfl_matrix *out, const vfl_matrix *x, size_t k, const uint32_t *rows,
                             size_t count)
{
    size_t found = 0;

    for (size_t at = x->start[k], i = 0; at < x->start[k + 1] && i < count;) {
        if (x->row[at] == rows[i] && out != NULL) {
            out->row[out->start[k] + found] = (uint32_t)i;
            out->value[out->start[k] + found] = x->value[at];
        }
        const bool passed = x->row[at] <= rows[i];
        found += x->row[at] == rows[i];
        at += passed;
        i += !passed;
    }
    return found;
}

bool vfl_matrix_select(vfl_matrix *out, const vfl_matrix *x, const uint32_t *rows, size_t count)
{
    const size_t sparse = x->sparse_columns;

    *out = (vfl_matrix){count,
                        x->dense_columns,
                        sparse,
                        malloc((count * x->dense_columns + 1) * sizeof *out->dense),
                        calloc(sparse + 1, sizeof *out->start),
                        .centre = malloc((sparse + 1) * sizeof *out->centre)};
    if (out->dense == NULL || out->start == NULL || out->centre == NULL)
        return false;
#pragma omp parallel for
    for (size_t at = 0; at < count * x->dense_columns; at++)
        out->dense[at] = x->dense[at / count * x->rows + rows[at % count]];
#pragma omp parallel for schedule(dynamic)
    for (size_t k = 0; k < sparse; k++)
        out->start[k + 1] = select_entries(NULL, x, k, rows, count);
    for (size_t k = 0; k < sparse; k++) {
        out->start[k + 1] += out->start[k];
        out->centre[k] = x->centre[k];
    }
    out->row = malloc((out->start[sparse] + 1) * sizeof *out->row);
    out->value = malloc((out->start[sparse] + 1) * sizeof *out->value);
    if (out->row == NULL || out->value == NULL)
        return false;
#pragma omp parallel for schedule(dynamic)
    for (size_t k = 0; k < sparse; k++)
        select_entries(out, x, k, rows, count);
    return true;
}

bool vfl_matrix_sample(vfl_matrix *out, const vfl_matrix *x, size_t most)
{
    const size_t count = vfl_min(x->rows, most);
    uint32_t *rows = calloc(count + 1, sizeof *rows);

    *out = (vfl_matrix){0};
    if (rows == NULL)
        return false;
    for (size_t i = 0; i < count; i++)
        rows[i] = (uint32_t)(i * x->rows / count);
    const bool selected = vfl_matrix_select(out, x, rows, count);
    free(rows);
    return selected;
}

bool vfl_matrix_fold(vfl_matrix *out, const vfl_matrix *x, size_t first, size_t count, size_t parts)
{
    const size_t rows = vfl_ceil_div(count, parts), sparse = x->sparse_columns * parts;

    *out = (vfl_matrix){.rows = rows,
                        .dense_columns = x->dense_columns * parts,
                        .sparse_columns = sparse,
                        .dense = calloc(rows * parts * x->dense_columns + 1, sizeof *out->dense),
                        .start = calloc(sparse + 1, sizeof *out->start),
                        .centre = malloc((sparse + 1) * sizeof *out->centre)};
    if (out->dense == NULL || out->start == NULL || out->centre == NULL)
        return false;
    vfl_prefer_huge_pages(out->dense, rows * out->dense_columns * sizeof *out->dense);
#pragma omp parallel for if (count > 10000)
    for (size_t j = 0; j < x->dense_columns; j++)
        memcpy(out->dense + j * parts * rows, x->dense + j * x->rows + first,
               count * sizeof *x->dense);
    for (size_t k = 0; k < sparse; k++) {
        const size_t begin = vfl_min(count, k % parts * rows), end = vfl_min(count, begin + rows);
        out->start[k + 1] = out->start[k] + vfl_matrix_seek(x, k / parts, first + end) -
                            vfl_matrix_seek(x, k / parts, first + begin);
        out->centre[k] = x->centre[k / parts];
    }
    out->row = malloc((out->start[sparse] + 1) * sizeof *out->row);
    out->value = malloc((out->start[sparse] + 1) * sizeof *out->value);
    if (out->row == NULL || out->value == NULL)
        return false;
#pragma omp parallel for schedule(dynamic) if (count > 10000)
    for (size_t k = 0; k < x->sparse_columns; k++) {
        size_t from = vfl_matrix_seek(x, k, first);
        for (size_t at = out->start[k * parts]; at < out->start[(k + 1) * parts]; at++, from++) {
            out->row[at] = (uint32_t)((x->row[from] - first) % rows);
            out->value[at] = x->value[from];
        }
    }
    return true;
}

void vfl_matrix_sums(const vfl_matrix *x, double *out, const double *numbers, size_t first,
                     size_t count)
{
    double total = 0;

    for (size_t i = 0; i < count; i++)
        total += numbers[i];
#pragma omp parallel for if (count > 10000)
    for (size_t j = 0; j < x->dense_columns; j++) {
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (size_t i = 0; i < count; i++)
            sum += x->dense[j * x->rows + first + i] * numbers[i];
        out[j] = sum;
    }
#pragma omp parallel for schedule(dynamic) if (count > 10000)
    for (size_t k = 0; k < x->sparse_columns; k++) {
        const size_t end = vfl_matrix_seek(x, k, first + count);
        double sum = 0;
        for (size_t at = vfl_matrix_seek(x, k, first); at < end; at++)
            sum += x->value[at] * numbers[x->row[at] - first];
        out[x->dense_columns + k] = sum - x->centre[k] * total;
    }
}

void vfl_matrix_means(const vfl_matrix *x, double *out)
{
#pragma omp parallel for schedule(dynamic)
    for (size_t j = 0; j < vfl_matrix_columns(x); j++) {
        const size_t k = j - x->dense_columns;
        const bool dense = j < x->dense_columns;
        const double *values = dense ? x->dense + j * x->rows : x->value + x->start[k];
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (size_t i = 0; i < (dense ? x->rows : x->start[k + 1] - x->start[k]); i++)
            sum += values[i];
        out[j] = sum / (double)x->rows - (dense ? 0 : x->centre[k]);
    }
}

static void free_arrays(const vfl_matrix *x)
{
    free(x->dense);
    free(x->start);
    free(x->row);
    free(x->value);
    free(x->centre);
}

void vfl_matrix_free(vfl_matrix *x)
{
    if (x->indicators != NULL) {
        free_arrays(&x->indicators->marks);
        free(x->indicators->effects);
        free(x->indicators);
    }
    free_arrays(x);
    *x = (vfl_matrix){0};
}

static void average_runs(vfl_matrix *out, const vfl_matrix *x, const uint32_t *run,
                         const double *size)
{
    for (size_t at = 0; at < x->rows * x->dense_columns; at++)
        out->dense[at / x->rows * out->rows + run[at % x->rows]] +=
            x->dense[at] / size[run[at % x->rows]];
    for (size_t k = 0, next = 0; k < x->sparse_columns; out->start[++k] = next) {
        out->centre[k] = x->centre[k];
        for (size_t at = x->start[k]; at < x->start[k + 1]; at++) {
            const uint32_t row = run[x->row[at]];
            if (next == out->start[k] || out->row[next - 1] != row)
                out->row[next++] = row;
            out->value[next - 1] += x->value[at] / size[row];
        }
    }
}

bool vfl_matrix_average(vfl_matrix *out, const vfl_matrix *x, const uint32_t *groups)
{
    const size_t stored = x->sparse_columns > 0 ? x->start[x->sparse_columns] : 0;
    uint32_t *run = calloc(x->rows + 1, sizeof *run);
    double *size = calloc(x->rows + 1, sizeof *size);

    *out = (vfl_matrix){.dense_columns = x->dense_columns, .sparse_columns = x->sparse_columns};
    for (size_t i = 0; i < x->rows && run != NULL && size != NULL; i++) {
        out->rows += i == 0 || groups[i] != groups[i - 1];
        size[run[i] = (uint32_t)out->rows - 1]++;
    }
    out->dense = calloc(out->rows * x->dense_columns + 1, sizeof *out->dense);
    out->start = calloc(x->sparse_columns + 1, sizeof *out->start);
    out->centre = calloc(x->sparse_columns + 1, sizeof *out->centre);
    out->row = calloc(stored + 1, sizeof *out->row);
    out->value = calloc(stored + 1, sizeof *out->value);
    const bool ok = run != NULL && size != NULL && out->dense != NULL && out->start != NULL &&
                    out->centre != NULL && out->row != NULL && out->value != NULL;
    if (ok)
        average_runs(out, x, run, size);
    free(run);
    free(size);
    return ok;
}

bool vfl_matrix_as_sparse(vfl_matrix *out, const vfl_matrix *x)
{
    const size_t rows = x->rows, moved = x->dense_columns - 1, columns = moved + x->sparse_columns;
    const size_t entries = moved * rows + (x->sparse_columns > 0 ? x->start[x->sparse_columns] : 0);

    *out = (vfl_matrix){rows,
                        1,
                        columns,
                        malloc((rows + 1) * sizeof *out->dense),
                        calloc(columns + 1, sizeof *out->start),
                        malloc((entries + 1) * sizeof *out->row),
                        malloc((entries + 1) * sizeof *out->value),
                        calloc(columns + 1, sizeof *out->centre),
                        NULL};
    if (out->dense == NULL || out->start == NULL || out->row == NULL || out->value == NULL ||
        out->centre == NULL)
        return false;
    memcpy(out->dense, x->dense, rows * sizeof *x->dense);
    for (size_t at = 0; at < entries; at++) {
        out->row[at] = at < moved * rows ? (uint32_t)(at % rows) : x->row[at - moved * rows];
        out->value[at] = at < moved * rows ? x->dense[rows + at] : x->value[at - moved * rows];
    }
    for (size_t k = 0; k < columns; k++) {
        out->start[k + 1] = k < moved ? (k + 1) * rows : moved * rows + x->start[k - moved + 1];
        out->centre[k] = k < moved ? 0 : x->centre[k - moved];
    }
    return true;
}
