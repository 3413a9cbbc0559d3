/* A matrix of bins and levels as a product, marks times effects, in which a row has one mark for
 * each of the file's columns. That stays so in a secret basis, which fills in every cell of the
 * matrix itself. So work on the marks costs about a tenth of work on the cells.
 *
 * A matrix has such a form if each column stores only one value other than 0. Where a column's rows
 * lie within its neighbour's, as do those of a step and the step before it, only the difference is
 * marked. */
#ifndef VFL_DENSE_INDICATORS_H
#define VFL_DENSE_INDICATORS_H

#include "core/base/error.h"
#include "core/dense/matrix.h"

/* The value of a mark: 1, once it is in fixed point. */
#define VFL_MARK (1.0 / (1 << VFL_FEATURE_BITS))

/* Row i of the matrix is the sum of the effects of its marks: exactly, if it is quantised. */
typedef struct vfl_indicators {
    vfl_matrix marks; /* all sparse and uncentred; every row has the last */
    double *effects;  /* a row of the matrix's length for each mark */
} vfl_indicators;

/* Give x its indicators, if it has that form and enough rows to gain by it. Its cells must not
 * change afterwards. False when memory runs out. */
bool vfl_indicators_find(vfl_matrix *x);

/* Those of x, if they pay in a product on this many of its rows; or else NULL. */
const vfl_indicators *vfl_indicators_for(const vfl_matrix *x, size_t rows);

/* As vfl_matrix_select, but `out` gets indicators too if x has them. */
bool vfl_indicators_select(vfl_matrix *out, const vfl_matrix *x, const uint32_t *rows,
                           size_t count);

/* x, which has indicators, times a square matrix that is given row after row. The result is dense
 * and quantised, and has indicators. False when memory runs out. Free `out` either way. */
bool vfl_indicators_map(vfl_matrix *out, const vfl_matrix *x, const double *map);

/* X' diag(weights) X, for an x that has indicators. `weights` may be NULL. */
VFL_MUST_USE vfl_status vfl_indicators_gram(double *gram, const vfl_matrix *x,
                                            const double *weights, vfl_error *err);

#endif
