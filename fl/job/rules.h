/* What a job must satisfy beyond each key's own range. For fl/job alone. */
#ifndef VFL_JOB_RULES_H
#define VFL_JOB_RULES_H

#include "fl/job/job.h"

/* VFL_EINPUT, naming the keys, if one is missing or two contradict each other. */
VFL_MUST_USE vfl_status vfl_job_check_rules(const vfl_job *job, vfl_error *err);

/* Whether a party's name can be a folder's, and a spreadsheet's cell. */
bool vfl_is_safe_name(const char *name);

#endif
