/* Ranks are numbered party * shards + shard. */
#ifndef VFL_NET_RANK_H
#define VFL_NET_RANK_H

#include "fl/job/job.h"

#include <assert.h>
#include <stdio.h>

typedef struct {
    char text[VFL_MAX_NAME + 24];
} vfl_rank_name;

/* An absent arbiter keeps its numbers, so the ranks that exist start here. */
static inline size_t vfl_rank_first(const vfl_job *job)
{
    return job->two_party ? job->shards : 0;
}

static inline size_t vfl_rank_end(const vfl_job *job)
{
    return job->party_count * job->shards;
}

static inline size_t vfl_rank_party(const vfl_job *job, size_t rank)
{
    assert(job->shards > 0);
    return rank / job->shards;
}

/* Whether two ranks exchange messages: shards of one party, or the same shard of two. */
static inline bool vfl_ranks_talk(const vfl_job *job, size_t a, size_t b)
{
    if (job->serving && vfl_min(a, b) >= VFL_FIRST_HOST)
        return false;
    return a != b && vfl_min(a, b) >= vfl_rank_first(job) &&
           (vfl_rank_party(job, a) == vfl_rank_party(job, b) || a % job->shards == b % job->shards);
}

/* Where a party listens, or NULL. */
static inline const char *vfl_party_port(const vfl_job_party *party)
{
    return party->listen != NULL ? party->listen : party->address;
}

/* "guest" for a party's first shard, and "guest/1" for its second. "vfl" if `job` is NULL or has no
 * such rank. */
static inline vfl_rank_name vfl_rank_named(const vfl_job *job, size_t rank)
{
    vfl_rank_name name = {"vfl"};

    if (job == NULL || rank >= vfl_rank_end(job))
        return name;
    const char *party = job->parties[vfl_rank_party(job, rank)].name;
    if (rank % job->shards == 0)
        snprintf(name.text, sizeof name.text, "%s", party);
    else
        snprintf(name.text, sizeof name.text, "%s/%zu", party, rank % job->shards);
    return name;
}

#endif
