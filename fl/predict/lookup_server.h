/* A host's end of the look-ups (lookup.h), for one run. It counts them, and logs them if it
 * requires that. Any number of sessions may share a server, each on its own thread. */
#ifndef VFL_PREDICT_LOOKUP_SERVER_H
#define VFL_PREDICT_LOOKUP_SERVER_H

#include "fl/predict/table_source.h"

typedef struct {
    vfl_predictor predictor;
    vfl_table_source tables;
    _Atomic size_t max_scores; /* as in the job, and its owner may change it */
} vfl_lookup_server;

/* Read the model of `run`, or for NULL the latest, and begin to prepare the host's file. A session
 * waits for that. Stop the server even if this fails. */
VFL_MUST_USE vfl_status vfl_lookup_server_open(vfl_lookup_server *out, const vfl_job *job,
                                               size_t self, const char *run, vfl_error *err);

/* Wait for the file, and fail if it or the state cannot be used. */
VFL_MUST_USE vfl_status vfl_lookup_server_await(vfl_lookup_server *server, vfl_error *err);

/* Both of those. */
VFL_MUST_USE vfl_status vfl_lookup_server_start(vfl_lookup_server *out, const vfl_job *job,
                                                size_t self, const char *run, vfl_error *err);

/* Answer the guest until that fails. */
VFL_MUST_USE vfl_status vfl_lookup_server_run(vfl_lookup_server *server, vfl_party *party,
                                              vfl_error *err);

/* Once no session is left. Accepts a server that is {0}. */
void vfl_lookup_server_stop(vfl_lookup_server *server);

/* A host's whole part in `vfl predict`. */
VFL_MUST_USE vfl_status vfl_answer_batch(vfl_party *party, vfl_error *err);

#endif
