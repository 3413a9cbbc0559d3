#include "core/solver/metric.h"

#include "core/dense/blas.h"
#include "core/solver/vector.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define NULL_CURVATURE 1e-14     /* quantising the columns leaves less than this */
#define SHARED_CURVATURE 0x1p-27 /* the rounding of a Hessian in shares hides anything flatter */

/* Divide and conquer can fail to converge, and the slower QR method then takes over. */
vfl_status vfl_decompose(double *axes, double *values, const double *matrix, size_t size,
                         vfl_error *err)
{
    const lapack_int n = (lapack_int)size;

    memcpy(axes, matrix, size * size * sizeof *matrix);
    int code = LAPACKE_dsyevd(LAPACK_COL_MAJOR, 'V', 'L', n, axes, n, values);
    if (code > 0) {
        memcpy(axes, matrix, size * size * sizeof *matrix);
        code = LAPACKE_dsyev(LAPACK_COL_MAJOR, 'V', 'L', n, axes, n, values);
    }
    if (code != 0)
        return vfl_fail(err, VFL_ENUMERIC, "the Hessian could not be decomposed (LAPACK's code %d)",
                        code);
    return VFL_OK;
}

vfl_status vfl_metric_set(vfl_metric *metric, double *null, const double *matrix, size_t size,
                          vfl_error *err)
{
    size_t flat = 0;

    vfl_metric_free(metric);
    metric->axes = malloc((size + 1) * size * sizeof *matrix);
    if (metric->axes == NULL)
        return vfl_no_memory(err);
    metric->size = size;
    metric->curvatures = metric->axes + size * size;
    VFL_TRY(vfl_decompose(metric->axes, metric->curvatures, matrix, size, err));

    const double least = NULL_CURVATURE * fmax(1, metric->curvatures[size - 1]);
    memset(null, 0, size * sizeof *null);
    for (; flat < size && metric->curvatures[flat] < least; flat++) {
        metric->curvatures[flat] = 0;
        vfl_add_scaled(null, 1, metric->axes + flat * size, size);
    }
    vfl_scale(null, 1 / sqrt(fmax((double)flat, 1)), null, size);
    metric->least = flat < size ? metric->curvatures[flat] : 1;
    return VFL_OK;
}

void vfl_metric_free(vfl_metric *metric)
{
    free(metric->axes);
    *metric = (vfl_metric){0};
}

static void multiply(const vfl_metric *metric, double *out, const double *vector, bool inverse)
{
    const size_t size = metric->size;

    memset(out, 0, size * sizeof *out);
    for (size_t k = 0; k < size; k++) {
        const double *axis = metric->axes + k * size, value = metric->curvatures[k];
        if (value > 0)
            vfl_add_scaled(out, vfl_dot(axis, vector, size) * (inverse ? 1 / value : value), axis,
                           size);
    }
}

void vfl_metric_apply(const vfl_metric *metric, double *out, const double *vector)
{
    multiply(metric, out, vector, false);
}

void vfl_metric_solve(const vfl_metric *metric, double *out, const double *vector)
{
    multiply(metric, out, vector, true);
}

void vfl_metric_invert(vfl_metric *metric, double *out, double *work)
{
    const size_t size = metric->size;

    for (size_t k = 0; k < size; k++)
        metric->curvatures[k] = fmax(metric->curvatures[k], SHARED_CURVATURE);
    for (size_t j = 0; j < size; j++) {
        memset(work, 0, size * sizeof *work);
        work[j] = 1;
        vfl_metric_solve(metric, out + j * size, work);
    }
}
