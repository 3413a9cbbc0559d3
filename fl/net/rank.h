/* Ranks are numbered party * shards + shard. */
#ifndef VFL_NET_RANK_H
#define VFL_NET_RANK_H

#include "fl/job/job.h"

#include <stdio.h>

typedef struct {
    char text[VFL_MAX_NAME + 24];
} vfl_rank_name;

static inline size_t vfl_rank_count(const vfl_job *job)
{
    return job->party_count * job->shards;
}

/* "guest" for a party's first shard, and "guest/1" for its second. "vfl" if `job` is NULL or has no
 * such rank. */
static inline vfl_rank_name vfl_rank_named(const vfl_job *job, size_t rank)
{
    vfl_rank_name name = {"vfl"};

    if (job == NULL || rank >= vfl_rank_count(job))
        return name;
    const char *party = job->parties[rank / job->shards].name;
    if (rank % job->shards == 0)
        snprintf(name.text, sizeof name.text, "%s", party);
    else
        snprintf(name.text, sizeof name.text, "%s/%zu", party, rank % job->shards);
    return name;
}

#endif
