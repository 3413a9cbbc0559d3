#include "core/dense/cholesky.h"

#include "core/base/basics.h"
#include "core/dense/blas.h"

#include <lapacke.h>
#include <math.h>
#include <string.h>

/* Columns are factored this many at a time, so that most of the work is matrix products. */
enum {
    PANEL = 64
};

/* Finish columns [first, end) on rows [top, bottom). Their pivots are known, or are on these rows.
 * The diagonal is still the original, so each pivot is tested against it. */
static void factor_rows(double *a, size_t n, bool *collinear, size_t first, size_t end, size_t top,
                        size_t bottom)
{
    for (size_t i = top; i < bottom; i++) {
        double *row = a + i * n;

        for (size_t j = first; j < vfl_min(i, end); j++) {
            const double *pivot_row = a + j * n;
            const double known = cblas_ddot((int)(j - first), row + first, 1, pivot_row + first, 1);
            row[j] = collinear[j] ? 0 : (row[j] - known) / pivot_row[j];
        }
        if (i >= end)
            continue;
        const double pivot = row[i] - cblas_ddot((int)i, row, 1, row, 1);
        collinear[i] = !(pivot > VFL_PIVOT_TOLERANCE * fabs(row[i]));
        if (collinear[i])
            memset(row, 0, i * sizeof *row);
        row[i] = collinear[i] ? 1 : sqrt(pivot);
        memset(row + i + 1, 0, (n - i - 1) * sizeof *row);
    }
}

/* Take the columns before `first` out of columns [first, end), on rows [top, bottom). */
static void subtract_earlier(double *a, size_t n, size_t first, size_t end, size_t top,
                             size_t bottom)
{
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)(bottom - top), (int)(end - first),
                (int)first, -1, a + top * n, (int)n, a + first * n, (int)n, 1, a + top * n + first,
                (int)n);
}

size_t vfl_cholesky(double *a, size_t n, bool *collinear)
{
    size_t marked = 0;

    vfl_blas_start();
    for (size_t first = 0; first < n; first += PANEL) {
        const size_t end = vfl_min(first + PANEL, n);
        double diagonal[PANEL];

        for (size_t j = first; j < end; j++)
            diagonal[j - first] = a[j * n + j];
        subtract_earlier(a, n, first, end, first, end);
        for (size_t j = first; j < end; j++)
            a[j * n + j] = diagonal[j - first];
        factor_rows(a, n, collinear, first, end, first, end);
#pragma omp parallel for if (n > 512)
        for (size_t top = end; top < n; top += PANEL) {
            subtract_earlier(a, n, first, end, top, vfl_min(top + PANEL, n));
            factor_rows(a, n, collinear, first, end, top, vfl_min(top + PANEL, n));
        }
    }
    for (size_t j = 0; j < n; j++)
        marked += collinear[j];
    return marked;
}

void vfl_cholesky_solve(const double *l, size_t n, const bool *collinear, double *b)
{
    if (n == 0)
        return;
    for (size_t j = 0; j < n; j++)
        b[j] = collinear[j] ? 0 : b[j];
    cblas_dtrsv(CblasRowMajor, CblasLower, CblasNoTrans, CblasNonUnit, (int)n, l, (int)n, b, 1);
    cblas_dtrsv(CblasRowMajor, CblasLower, CblasTrans, CblasNonUnit, (int)n, l, (int)n, b, 1);
}

void vfl_cholesky_invert(double *l, size_t n, const bool *collinear)
{
    if (n == 0)
        return;
    /* A row-major lower triangle is LAPACK's upper one. It fails only on a zero pivot. */
    LAPACKE_dpotri_work(LAPACK_COL_MAJOR, 'U', (int)n, l, (int)n);
    for (size_t j = 0; j < n; j++)
        l[j * n + j] = collinear[j] ? 0 : l[j * n + j];
    vfl_mirror_lower(l, n);
}
