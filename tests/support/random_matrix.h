/* Repeatable design matrices. */
#ifndef VFL_TESTS_RANDOM_MATRIX_H
#define VFL_TESTS_RANDOM_MATRIX_H

#include "core/dense/matrix.h"

/* Column 0, if it is dense, is all ones, and the other dense ones are normal. A sparse column
 * stores a value on about one row in `rarity`, and is centred. The caller frees the matrix. */
vfl_matrix test_design_matrix(size_t rows, size_t dense_columns, size_t sparse_columns,
                              size_t rarity);

#define TEST_BIN_COLUMNS 5

/* Standardised columns, with perhaps an intercept. Each run of TEST_BIN_COLUMNS codes a random bin:
 * by turns as steps outwards from the third bin, and as levels. */
vfl_matrix test_binned_matrix(size_t rows, bool intercept, size_t sparse_columns);

#endif
