/* A standing party's policy, which docs/host.md describes. It comes to a job for each guest, with
 * every setting that is ours to choose. Its paths start at the working folder. */
#ifndef VFL_STANDING_POLICY_H
#define VFL_STANDING_POLICY_H

#include "fl/job/job.h"

#include <cjson/cJSON.h>

#define VFL_POLICY_LIMIT ((size_t)16 << 20) /* bytes */
#define VFL_MOST_GUESTS 1000

typedef struct {
    const char *name;
    size_t max_runs;
    const char *until; /* the last day, or NULL */
    cJSON *json;       /* the job; a host is the last of its `hosts` */
    vfl_job *job; /* the same, as read. Its key_bits are the fewest that the guest may choose */
} vfl_policy_guest;

typedef struct {
    vfl_arena arena;
    const char *name; /* ours: "arbiter", or a host's */
    const char *listen, *http, *state;
    size_t guest_count; /* at least 1 */
    vfl_policy_guest *guests;
} vfl_policy;

/* `file` is what messages call the text. It reads our identity_file. A bad policy is VFL_EINPUT,
 * and names the key. Free it even after a failure. */
VFL_MUST_USE vfl_status vfl_policy_parse(vfl_policy *out, const char *text, size_t length,
                                         const char *file, vfl_error *err);
void vfl_policy_free(vfl_policy *policy);

/* NULL if it has no such guest. */
const vfl_policy_guest *vfl_policy_find(const vfl_policy *policy, const char *name);

/* Read a guest's job, with any changes that `json` has to its own, as ours. */
VFL_MUST_USE vfl_status vfl_policy_read_job(vfl_job **out, const vfl_policy *policy,
                                            const vfl_policy_guest *guest, const cJSON *json,
                                            bool resume, vfl_error *err);

/* VFL_EINPUT, with a reason for the guest, once its last day has ended in UTC. */
VFL_MUST_USE vfl_status vfl_policy_check_date(const vfl_policy_guest *guest, vfl_error *err);

/* Whether two policies' entries are for a guest that proves itself in the same way. */
bool vfl_policy_same_guest(const vfl_policy_guest *a, const vfl_policy_guest *b);

/* Whether look-ups that began under one entry may go on under the other, given its max_scores. */
bool vfl_policy_same_lookups(const vfl_policy_guest *a, const vfl_policy_guest *b);

#endif
