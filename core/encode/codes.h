/* The bin that each row is in, for a model that needs no matrix. Columns are as in bins.h. */
#ifndef VFL_ENCODE_CODES_H
#define VFL_ENCODE_CODES_H

#include "core/encode/encoder.h"

/* How many of a column's first bins are ranges of a number: none for text. */
size_t vfl_column_intervals(const vfl_encoder *encoder, size_t column);

/* The table must have the column. A text that has no bin gets the number after the last bin's.
 * False when memory runs out. */
bool vfl_column_bin_codes(uint16_t *out, const vfl_encoder *encoder, size_t column,
                          const vfl_table *table, vfl_rows rows);

#endif
