/* A party's design matrix, in host memory: dense columns first, then sparse ones.
 * A sparse column's entry is its stored value (0 where none is stored) minus its centre, so that
 * centring never fills it in. Rows number under 2^32. */
#ifndef VFL_DENSE_MATRIX_H
#define VFL_DENSE_MATRIX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Features are quantised to this many fractional bits. With 16, ill-conditioned fits end 3% off. */
#define VFL_FEATURE_BITS 24

/* Every array comes from malloc, and belongs to the matrix. */
typedef struct {
    size_t rows, dense_columns, sparse_columns;
    double *dense;  /* column-major: entry (i, j) is dense[j * rows + i] */
    size_t *start;  /* sparse column k stores [start[k], start[k + 1]); NULL if there is none */
    uint32_t *row;  /* increasing within a column */
    double *value;  /* beside `row` */
    double *centre; /* one for each sparse column */
    struct vfl_indicators *indicators; /* NULL, or the same matrix as in indicators.h */
} vfl_matrix;

static inline size_t vfl_matrix_columns(const vfl_matrix *x)
{
    return x->dense_columns + x->sparse_columns;
}

/* Round every stored value and centre to a multiple of 2^-VFL_FEATURE_BITS. */
void vfl_matrix_quantise(vfl_matrix *x);

/* Clear the dense cells and the stored values of the rows whose weight is 0. */
void vfl_matrix_keep_rows(vfl_matrix *x, const double *weights);

/* Where a sparse column stores its first entry at or after `row`. */
size_t vfl_matrix_seek(const vfl_matrix *x, size_t sparse_column, size_t row);

/* Write rows [first, first + count) with every column filled in: out[j * count + i]. */
void vfl_matrix_expand(const vfl_matrix *x, double *out, size_t first, size_t count);

/* The rows with these increasing numbers. False when memory runs out. Free `out` either way. */
bool vfl_matrix_select(vfl_matrix *out, const vfl_matrix *x, const uint32_t *rows, size_t count);

/* The same for at most `most` rows, evenly spaced. */
bool vfl_matrix_sample(vfl_matrix *out, const vfl_matrix *x, size_t most);

/* A row for each run of rows with one number in `groups`: their mean. False when memory runs out.
 * Free `out` either way. */
bool vfl_matrix_average(vfl_matrix *out, const vfl_matrix *x, const uint32_t *groups);

/* The same matrix, with only its first column dense. False when memory runs out. Free `out` either
 * way. */
bool vfl_matrix_as_sparse(vfl_matrix *out, const vfl_matrix *x);

/* Cut rows [first, first + count) into `parts` runs of equal length, the last filled out with rows
 * that store nothing, and lay the runs side by side: column j of run p is column j * parts + p.
 * False when memory runs out. Free `out` either way. */
bool vfl_matrix_fold(vfl_matrix *out, const vfl_matrix *x, size_t first, size_t count,
                     size_t parts);

void vfl_matrix_means(const vfl_matrix *x, double *out);

/* Each column of those rows times `numbers`, which has one for each of them. */
void vfl_matrix_sums(const vfl_matrix *x, double *out, const double *numbers, size_t first,
                     size_t count);

/* Matrices of the same rows, side by side: all their dense columns, and then all their sparse ones.
 * False when memory runs out. Free `out` either way. */
bool vfl_matrix_join(vfl_matrix *out, vfl_matrix *const *parts, size_t count);

/* Free the arrays and leave an empty matrix. */
void vfl_matrix_free(vfl_matrix *x);

#endif
