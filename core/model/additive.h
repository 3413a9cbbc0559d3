/* A quick model of binned columns: a row's score is the sum of one term for each column's bin. It
 * costs a few sweeps over the cells, however many bins there are, and forms no matrix.
 *
 * A sweep takes a Newton step in one column after another (backfitting). A ridge falls on the jumps
 * between neighbouring intervals, and on the other bins' terms. Each column gets the ridge that
 * makes its rows likeliest, so a column of noise comes out nearly flat. */
#ifndef VFL_MODEL_ADDITIVE_H
#define VFL_MODEL_ADDITIVE_H

#include "core/encode/target.h"

typedef struct {
    size_t bins;
    size_t intervals; /* this many of the first bins are ranges of a number, in order */
    uint16_t *of_row; /* the bin of each training row, and then of each later row */
} vfl_binned_column;

typedef struct {
    const vfl_binned_column *columns;
    size_t column_count; /* at least 1 */
    const vfl_labels *labels;
    const vfl_target *training;
    size_t outcome;
    size_t later_rows;
} vfl_additive_problem;

/* Fit it, and give the later rows' scores, on the link's scale and with no offset. */
VFL_MUST_USE vfl_status vfl_additive_scores(double *out, const vfl_additive_problem *problem,
                                            vfl_error *err);

#endif
