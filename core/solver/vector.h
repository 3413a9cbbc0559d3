/* The little algebra that solvers do on short vectors, where a BLAS call costs more than it saves.
 */
#ifndef VFL_SOLVER_VECTOR_H
#define VFL_SOLVER_VECTOR_H

#include <math.h>
#include <stddef.h>

static inline double vfl_dot(const double *a, const double *b, size_t size)
{
    double sum = 0;

#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < size; i++)
        sum += a[i] * b[i];
    return sum;
}

/* vector' matrix vector. */
static inline double vfl_quadratic(const double *matrix, const double *vector, size_t size)
{
    double sum = 0;

    for (size_t j = 0; j < size; j++)
        sum += vector[j] * vfl_dot(matrix + j * size, vector, size);
    return sum;
}

static inline double vfl_norm(const double *a, size_t size)
{
    return sqrt(vfl_dot(a, a, size));
}

static inline double vfl_norm_1(const double *a, size_t size)
{
    double sum = 0;

    for (size_t i = 0; i < size; i++)
        sum += fabs(a[i]);
    return sum;
}

/* The largest magnitude, or NaN if there is one. */
static inline double vfl_norm_max(const double *a, size_t size)
{
    double largest = 0;

    for (size_t i = 0; i < size; i++)
        if (fabs(a[i]) > largest || isnan(a[i]))
            largest = fabs(a[i]);
    return largest;
}

/* out += factor * a. */
static inline void vfl_add_scaled(double *out, double factor, const double *a, size_t size)
{
#pragma omp simd
    for (size_t i = 0; i < size; i++)
        out[i] += factor * a[i];
}

/* out = factor * a, which may be the same array. */
static inline void vfl_scale(double *out, double factor, const double *a, size_t size)
{
    for (size_t i = 0; i < size; i++)
        out[i] = factor * a[i];
}

#endif
