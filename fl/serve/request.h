/* A request's JSON rows, read as the rows of a file are. */
#ifndef VFL_SERVE_REQUEST_H
#define VFL_SERVE_REQUEST_H

#include "fl/serve/desk.h"

typedef struct {
    vfl_arena arena;
    const cJSON *rows;
    vfl_names ids; /* their parts joined, as in a table */
    char decimal;
    int file; /* in memory: the rows as CSV; or -1 */
} vfl_request;

/* Start `out` as {.file = -1}. VFL_EINPUT names what is wrong. `json` must outlive it. */
VFL_MUST_USE vfl_status vfl_request_read(vfl_request *out, const cJSON *json,
                                         const vfl_scorer *scorer, vfl_error *err);

/* The rows as a table for this encoder, which the caller frees. */
VFL_MUST_USE vfl_status vfl_request_table(vfl_table **out, const vfl_request *request,
                                          const vfl_scorer *scorer, const vfl_encoder *encoder,
                                          vfl_notes *notes, vfl_error *err);
void vfl_request_free(vfl_request *request);

#endif
