/* A Gram matrix or a Hessian, decomposed so that it can be applied or inverted. */
#ifndef VFL_SOLVER_METRIC_H
#define VFL_SOLVER_METRIC_H

#include "core/base/error.h"

#include <stddef.h>

/* A symmetric matrix's eigenvectors, one after another, and its eigenvalues from the least. */
VFL_MUST_USE vfl_status vfl_decompose(double *axes, double *values, const double *matrix,
                                      size_t size, vfl_error *err);

/* Start it as {0}. */
typedef struct {
    size_t size;
    double *axes, *curvatures; /* the eigenvectors, and their eigenvalues from the least */
    double least;              /* but for the null space's */
} vfl_metric;

/* Replace it. `null` gets a unit vector in the matrix's null space, or zeros. */
VFL_MUST_USE vfl_status vfl_metric_set(vfl_metric *metric, double *null, const double *matrix,
                                       size_t size, vfl_error *err);
void vfl_metric_free(vfl_metric *metric);

void vfl_metric_apply(const vfl_metric *metric, double *out, const double *vector);

/* Multiply by the inverse. The result has no part in the null space. */
void vfl_metric_solve(const vfl_metric *metric, double *out, const double *vector);

/* The whole inverse, after curvatures too small to trust have been raised. `work` has room for a
 * vector. */
void vfl_metric_invert(vfl_metric *metric, double *out, double *work);

#endif
