/* A guest's proposal: the part of its job that a standing party needs, as a job file would have it.
 *
 * It holds the settings on which the parties must agree, the hosts' names, and in the entry of the
 * host that gets it, any of that host's keys that a guest may choose. It holds no path, and nothing
 * of the guest's own entry. */
#ifndef VFL_JOB_PROPOSAL_H
#define VFL_JOB_PROPOSAL_H

#include "fl/job/job.h"

#include <cjson/cJSON.h>

/* For the party numbered `to`. The caller frees it. NULL when memory runs out. */
char *vfl_proposal_write(const vfl_job *job, size_t to, bool scoring);

/* Parse what a guest sent, and check that it has only such keys, and that each host is an object
 * with a name. The values are for the job's reader to check. The caller deletes *out, even after a
 * failure, whose reason may go to the guest. */
VFL_MUST_USE vfl_status vfl_proposal_read(cJSON **out, const char *text, size_t length,
                                          vfl_error *err);

#endif
