/* How later rows differ from those that an encoder learnt from. Columns are as in bins.h. */
#ifndef VFL_ENCODE_DRIFT_H
#define VFL_ENCODE_DRIFT_H

#include "core/encode/encoder.h"

#define VFL_DRIFT_ROWS 100 /* the fewest whose stability means anything */

typedef struct {
    double *counts;         /* by bin, and then the texts that have none */
    double missing, unseen; /* cells */
    double sizes, log_sum;  /* of the ordinary numbers but 0 */
} vfl_column_drift;

/* Start it as {.encoder}. Freeing it starts it again. */
typedef struct {
    const vfl_encoder *encoder;
    /* The rows are all of a host's file, of which the encoder saw only the guest's customers. */
    bool whole_file;
    double rows;
    vfl_column_drift *columns;
    vfl_arena arena;
} vfl_drift;

VFL_MUST_USE vfl_status vfl_drift_add(vfl_drift *drift, const vfl_table *table, vfl_rows rows,
                                      vfl_error *err);
void vfl_drift_free(vfl_drift *drift);

/* A column's population stability index, or NaN if the model keeps no bins for it; and the sum. */
double vfl_drift_index(const vfl_drift *drift, size_t column);
double vfl_drift_total(const vfl_drift *drift);

/* VFL_EINPUT if a column that `allowed` does not list is blank, has mostly unseen levels, or is
 * plainly in another unit. In a whole file, the first two must hold of every row. `name` is what
 * the message calls the rows. */
VFL_MUST_USE vfl_status vfl_drift_check(const vfl_drift *drift, const char *name, vfl_names allowed,
                                        vfl_error *err);

/* VFL_EINPUT, naming the row, if a number in such a column is too large to be meant. The table is
 * not sparse. */
VFL_MUST_USE vfl_status vfl_drift_check_cells(const vfl_encoder *encoder, const vfl_table *table,
                                              vfl_names allowed, vfl_error *err);

/* Warn of the names in `allowed` that are none of the encoder's columns. */
void vfl_drift_warn_of_unused(const vfl_encoder *encoder, vfl_names allowed, vfl_notes *notes);

/* As vfl_drift_check, for the indices of a sparse file. */
VFL_MUST_USE vfl_status vfl_drift_check_indices(const vfl_encoder *encoder, const vfl_table *table,
                                                vfl_names allowed, vfl_notes *notes,
                                                vfl_error *err);

#endif
