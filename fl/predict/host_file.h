/* A host's file and its keys, as they are read for look-ups. */
#ifndef VFL_PREDICT_HOST_FILE_H
#define VFL_PREDICT_HOST_FILE_H

#include "core/match/row_keys.h"
#include "fl/predict/predictor.h"

/* Start it as {0}, and free it even after a failure. */
typedef struct {
    vfl_arena arena;
    vfl_table *table;
    vfl_row_keys keys;
    size_t rows, padded_width; /* of the whole file */
    bool whole;                /* the table has all of it */
} vfl_host_file;

/* Unless `only` is NULL, the file is streamed, and only rows that have one of those keys are kept.
 */
VFL_MUST_USE vfl_status vfl_host_file_read(vfl_host_file *out, const vfl_predictor *predictor,
                                           const vfl_dictionary *only, vfl_notes *notes,
                                           vfl_error *err);
void vfl_host_file_free(vfl_host_file *file);

#endif
