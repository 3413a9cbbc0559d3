/* What someone who asks for a single row's score should know of its cells: which were filled in,
 * not recognised, or far from anything in training. */
#ifndef VFL_ENCODE_REMARKS_H
#define VFL_ENCODE_REMARKS_H

#include "core/encode/encoder.h"

/* Give each row of the table a list of sentences, one for each such cell, in `arena`. The table
 * was read by this encoder, and is not sparse. Dropped columns get none. */
VFL_MUST_USE vfl_status vfl_encoder_remarks(vfl_names **out, vfl_arena *arena,
                                            const vfl_encoder *encoder, const vfl_table *table,
                                            vfl_error *err);

#endif
