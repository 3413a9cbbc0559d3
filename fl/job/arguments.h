/* The words that follow a command which takes a job. For fl/job alone. */
#ifndef VFL_JOB_ARGUMENTS_H
#define VFL_JOB_ARGUMENTS_H

#include "core/base/arena.h"
#include "core/base/basics.h"

typedef struct {
    const char *job;          /* a path, or the JSON itself */
    const char *party, *http; /* or NULL */
    vfl_names settings;       /* each KEY=VALUE */
    bool resume;
} vfl_job_arguments;

/* The results point into `words`. Threads may call this at the same time. */
VFL_MUST_USE vfl_status vfl_job_arguments_parse(vfl_job_arguments *out, vfl_arena *arena,
                                                vfl_names words, vfl_error *err);

#endif
