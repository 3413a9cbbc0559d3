/* A host's count of the rows that it has scored, in OUTPUT/NAME/scored.json, and its daily cap. */
#ifndef VFL_PREDICT_QUOTA_H
#define VFL_PREDICT_QUOTA_H

#include "fl/job/job.h"

/* Count `rows` more for today, by UTC, on the disk. VFL_EINPUT, and nothing is counted, if that
 * would pass the cap. `held` is the number of rows in the host's file. Processes may share the
 * file. */
VFL_MUST_USE vfl_status vfl_quota_spend(const vfl_job *job, size_t host, size_t held, double rows,
                                        vfl_error *err);

#endif
