/* A host's end of the look-ups (lookup.h). It counts them, and logs them if it requires that. */
#ifndef VFL_PREDICT_LOOKUP_SERVER_H
#define VFL_PREDICT_LOOKUP_SERVER_H

#include "fl/predict/score_table.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

typedef struct {
    vfl_predictor predictor;
    pthread_mutex_t lock; /* over `newest` and the tables' users */
    vfl_score_table *newest;
    struct stat loaded;
    uint64_t tables_sent;
    FILE *log;
} vfl_lookup_server;

/* For `vfl serve`. It lasts until the process ends, and takes up its file again when that changes.
 */
VFL_MUST_USE vfl_status vfl_lookup_server_start(vfl_lookup_server *out, const vfl_job *job,
                                                size_t self, vfl_error *err);

/* Answer the guest until that fails. */
VFL_MUST_USE vfl_status vfl_lookup_server_run(vfl_lookup_server *server, vfl_party *party,
                                              vfl_error *err);

/* A host's whole part in `vfl predict`. */
VFL_MUST_USE vfl_status vfl_answer_batch(vfl_party *party, vfl_error *err);

#endif
