/* Making an encoder's columns coarser, one column at a time, until none picks out a row. */
#ifndef VFL_ENCODE_LIMITS_H
#define VFL_ENCODE_LIMITS_H

#include "core/encode/encoder.h"

/* An encoder, with what it was learnt from. */
typedef struct {
    const vfl_encoder *encoder;
    const vfl_table *table;
    vfl_rows rows;
    size_t parts; /* into which the rows are divided; a rare cell must hide in each */
} vfl_learnt;

/* Tighten the limits, by one step, of each column that has a feature at fault. A number is clipped
 * further, a text pools more levels, and a binned number loses the cut at fault. A column that can
 * get no coarser is left out. `at_fault` has a flag for each feature, and the coding must not be
 * VFL_WOE. The limits grow in `arena`. */
VFL_MUST_USE vfl_status vfl_limits_tighten(vfl_encoder_limits *limits, vfl_arena *arena,
                                           vfl_learnt learnt, const bool *at_fault, vfl_error *err);

/* The bits that it takes to say which bin of a binned column a training row is in. */
double vfl_column_entropy(const vfl_encoder *encoder, size_t column);

/* Whether the limits changed anything when this encoder was learnt. */
bool vfl_encoder_is_limited(const vfl_encoder *encoder);

#endif
