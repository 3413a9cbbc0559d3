/* A host's record of the look-ups that it answers, in its state: the count of scores, against its
 * daily cap, and the ids if it logs them. Enough scores of one row span its columns, so every class
 * counts, and every model that it scores for the guest. */
#ifndef VFL_PREDICT_QUOTA_H
#define VFL_PREDICT_QUOTA_H

#include "fl/job/job.h"
#include "fl/state/database.h"

#include <limits.h>

/* For one thread. Start it as {0}, and close it even after a failure. */
typedef struct {
    const vfl_job *job;
    size_t host;
    vfl_database *database; /* NULL where one person has all the files, and asks for no record */
    char guest[PATH_MAX];   /* what the state calls it */
} vfl_quota;

/* The first time, it takes over the count in OUTPUT/NAME/scored.json. */
VFL_MUST_USE vfl_status vfl_quota_open(vfl_quota *out, const vfl_job *job, size_t host,
                                       vfl_error *err);
void vfl_quota_close(vfl_quota *quota);

/* The scores that a host gives in a day. `held` is the number of rows in its file. */
double vfl_quota_cap(const vfl_job *job, size_t max_scores, size_t held);

typedef struct {
    double scores, cap;
    /* For the log: the ids, if they are to be logged, and whether the host has each. */
    const char *run;
    vfl_names ids;
    const uint8_t *found;
} vfl_spending;

/* Count the scores for today, by UTC, and log the ids: both or neither. If that would pass the cap,
 * it sets *over, and is VFL_EINPUT. */
VFL_MUST_USE vfl_status vfl_quota_spend(bool *over, vfl_quota *quota, const vfl_spending *spending,
                                        vfl_error *err);

/* What a guest has been given: out[0] today, and out[1] in all. */
VFL_MUST_USE vfl_status vfl_scores_given(double out[2], vfl_database *database, const char *host,
                                         const char *guest, vfl_error *err);

#endif
