/* What each of a party's columns adds to a row's score, and the columns that add most. */
#ifndef VFL_MODEL_REASONS_H
#define VFL_MODEL_REASONS_H

#include "core/encode/encoder.h"

#define VFL_NO_REASON UINT32_MAX

/* A column's cost is its part of the score above the best that it could give. */
typedef struct {
    uint32_t column;
    float cost;
} vfl_reason;

/* A party's encoded rows, and a coefficient for each of their columns. */
typedef struct {
    const vfl_encoder *encoder;
    const vfl_matrix *x;
    const double *w;
} vfl_explained;

/* Column c's parts of rows [first, first + count) go to out[c * count...]. `room` holds as many
 * rows of the matrix. */
void vfl_column_scores(double *out, double *room, vfl_explained rows, size_t first, size_t count);

/* `wanted` reasons for each row, the costliest first, and then VFL_NO_REASON. */
VFL_MUST_USE vfl_status vfl_reasons_find(vfl_reason *out, size_t wanted, vfl_explained rows,
                                         vfl_error *err);

/* Put one more among a row's reasons, if it costs enough. A host's costs are rounded, so they often
 * tie: equal ones stay in the order in which they were offered. */
void vfl_reasons_offer(vfl_reason *reasons, size_t wanted, vfl_reason offered);

#endif
