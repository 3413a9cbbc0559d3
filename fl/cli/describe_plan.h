/* The plan that a job's keys resolve to: who would learn what in training. */
#ifndef VFL_CLI_DESCRIBE_PLAN_H
#define VFL_CLI_DESCRIBE_PLAN_H

#include "fl/job/job.h"

/* Print it on standard output, as if every party's copy of the job were this one. */
void vfl_describe_plan(const vfl_job *job);

#endif
