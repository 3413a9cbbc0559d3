/* The record for a reviewer: what was run, when, and on which of the party's files. */
#ifndef VFL_OUTPUT_RECORD_H
#define VFL_OUTPUT_RECORD_H

#include "fl/job/job.h"

#include <cjson/cJSON.h>
#include <pthread.h>

/* A party's data and validation files, which a thread hashes while the job runs. Start it as {0}.
 */
typedef struct {
    const char *paths[2];
    char digests[2][65]; /* SHA-256; empty for a pipe, which can be read only once */
    bool running;
    pthread_t thread;
} vfl_origin;

void vfl_origin_start(vfl_origin *origin, const char *data, const char *validation);
void vfl_origin_finish(vfl_origin *origin);

/* The caller deletes it. NULL when memory runs out. */
cJSON *vfl_record_json(const vfl_job *job, const char *command, const char *run,
                       vfl_origin *origin);

/* The time now, as 2030-01-31T12:00:00Z. */
typedef struct {
    char text[24];
} vfl_timestamp;

vfl_timestamp vfl_timestamp_now(void);

#endif
