/* A host's rows, made ready for look-ups (lookup.h). */
#ifndef VFL_PREDICT_SCORE_TABLE_H
#define VFL_PREDICT_SCORE_TABLE_H

#include "fl/predict/host_file.h"
#include "fl/predict/lookup.h"

typedef struct {
    uint8_t output[VFL_OPRF_BYTES]; /* of the oblivious function, for the entry's id */
    uint32_t entry;
} vfl_tagged_row;

typedef struct {
    /* A row has an entry for its id, or for each of its keys. */
    size_t entries;
    size_t file_rows;   /* of the whole file */
    vfl_dictionary ids; /* numbers the entries */
    uint32_t *row_of;   /* each entry */
    /* For each row, its first key that is not blank; and if look-ups are logged, its own id. */
    const char **names, **logged_ids;
    vfl_predicted scored; /* if the host has its coefficients */
    vfl_matrix features;  /* if it has not */
    double drift;         /* in sum, as the guest may know it */
    size_t padded_width;  /* of the ids */
    /* For anonymous look-ups: the function's key, and the entries in the order of their tags, which
     * says nothing of whose they are. */
    vfl_scalar key;
    vfl_tagged_row *tagged;
    _Atomic size_t users;
    vfl_arena arena;
} vfl_score_table;

/* From the rows of the host's file whose ids are in `only`, or if that is NULL from all. It writes
 * their drift.csv. *out has one user, who releases it even after a failure. */
VFL_MUST_USE vfl_status vfl_score_table_make(vfl_score_table **out, const vfl_predictor *predictor,
                                             const vfl_host_file *file, const vfl_dictionary *only,
                                             bool anonymous, vfl_notes *notes, vfl_error *err);

/* The last user frees it. Accepts NULL. */
void vfl_score_table_release(vfl_score_table *table);

/* Write these entries' records, `stride` bytes apart. Unless the model is shared, the guest must
 * meanwhile take its shares of them. */
VFL_MUST_USE vfl_status vfl_score_table_records(uint8_t *out, size_t stride,
                                                vfl_lookup_session *session,
                                                const vfl_score_table *table, vfl_rows entries,
                                                vfl_error *err);

#endif
