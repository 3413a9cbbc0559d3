/* A standing party's count of each guest's trainings and matches, for its policy's max_runs. A run
 * counts for 30 days from when the parties start to match ids, however it ends. */
#ifndef VFL_STATE_RUN_COUNT_H
#define VFL_STATE_RUN_COUNT_H

#include "fl/job/job.h"
#include "fl/state/database.h"

/* The runs of the job's guest that count now. */
VFL_MUST_USE vfl_status vfl_runs_counted(double *out, vfl_database *database, const vfl_job *job,
                                         vfl_error *err);

/* VFL_EINPUT if the guest may have no more. */
VFL_MUST_USE vfl_status vfl_check_run_count(const vfl_job *job, vfl_error *err);

/* The same, and otherwise count one more. It does nothing unless we are a standing party. */
VFL_MUST_USE vfl_status vfl_count_run(const vfl_job *job, const char *command, const char *run,
                                      vfl_error *err);

#endif
