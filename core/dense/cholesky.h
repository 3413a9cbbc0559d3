/* Cholesky factors of Gram matrices and Hessians, which may be singular. Matrices are n x n and
 * row-major. */
#ifndef VFL_DENSE_CHOLESKY_H
#define VFL_DENSE_CHOLESKY_H

#include <stdbool.h>
#include <stddef.h>

/* A column is collinear if earlier ones explain all but this fraction of its diagonal entry. Exact
 * dependence leaves about 1e-14 of rounding, and real ill-conditioned data far more. */
#define VFL_PIVOT_TOLERANCE 1e-11

/* Replace the symmetric `a` with lower triangular L, where L L' = a. Only the lower triangle is
 * read, and the upper is zeroed. A collinear column is marked, and gets a row and a column of zeros
 * with 1 on the diagonal, so that the rest is the factor of the other columns. Gives their number.
 */
size_t vfl_cholesky(double *a, size_t n, bool *collinear);

/* Replace b with the solution of a x = b over the unmarked columns, and 0 at the marked ones. */
void vfl_cholesky_solve(const double *l, size_t n, const bool *collinear, double *b);

/* Replace L with both triangles of a's inverse over the unmarked columns, and zeros elsewhere. */
void vfl_cholesky_invert(double *l, size_t n, const bool *collinear);

#endif
