/* A request's JSON rows, read as the rows of a file are. */
#ifndef VFL_PREDICT_REQUEST_H
#define VFL_PREDICT_REQUEST_H

#include "fl/predict/lookup_queue.h"

typedef struct {
    vfl_arena arena;
    /* The columns that scoring reads. The id's come first, and an exposure last; the used ones
     * leave that out if no row has it. */
    vfl_names columns;
    size_t id_columns, used_columns;
    const cJSON *rows;
    const cJSON **cells; /* for each row, a cell for each of those, or NULL if it has none */
    vfl_names ids;       /* their parts joined, as in a table */
    char decimal;
    int file; /* in memory: the rows as CSV; or -1 */
} vfl_score_request;

/* Parse a request's body, which is followed by a NUL. The caller deletes *out. */
VFL_MUST_USE vfl_status vfl_request_parse(cJSON **out, const char *body, size_t length,
                                          vfl_error *err);

/* Start `out` as {.file = -1}. VFL_EINPUT names what is wrong. `json` must outlive it. */
VFL_MUST_USE vfl_status vfl_request_read(vfl_score_request *out, const cJSON *json,
                                         const vfl_predictor *predictor, vfl_error *err);

/* What the hosts are asked for each row: its id, or under `match` its keys, as vfl_lookup_round
 * takes them. They live in the request's arena. */
VFL_MUST_USE vfl_status vfl_request_keys(vfl_names *out, vfl_score_request *request,
                                         const vfl_match_rules *rules, vfl_error *err);

/* The rows as a table for this encoder, which the caller frees. VFL_EINPUT if a row lacks
 * a column, or has a cell that cannot be read. */
VFL_MUST_USE vfl_status vfl_request_table(vfl_table **out, const vfl_score_request *request,
                                          const vfl_predictor *predictor,
                                          const vfl_encoder *encoder, vfl_notes *notes,
                                          vfl_error *err);
void vfl_request_free(vfl_score_request *request);

static inline const cJSON *vfl_request_cell(const vfl_score_request *request, size_t row,
                                            size_t column)
{
    return request->cells[row * request->columns.count + column];
}

#endif
