/* A serving host: it answers look-ups, counts them, and takes up its file again when that changes.
 */
#ifndef VFL_PREDICT_LOOKUP_SERVER_H
#define VFL_PREDICT_LOOKUP_SERVER_H

#include "fl/predict/score_table.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

typedef struct {
    vfl_scorer scorer;
    pthread_mutex_t lock; /* over `newest` and the shelves' users */
    vfl_shelf *newest;
    struct stat loaded;
    FILE *log;
} vfl_serving_host;

/* It lasts until the process ends. */
VFL_MUST_USE vfl_status vfl_host_start(vfl_serving_host *out, const vfl_job *job, size_t self,
                                       vfl_error *err);

/* Answer the guest until that fails. */
VFL_MUST_USE vfl_status vfl_host_answer(vfl_serving_host *host, vfl_party *party, vfl_error *err);

#endif
