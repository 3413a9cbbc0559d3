/* A host's count of the scores that it has given, and its daily cap. Enough scores of one row span
 * its columns, so every class counts, and every model. The model's count is
 * OUTPUT/NAME/scored.json, and between companies the count of them all is in the state folder. */
#ifndef VFL_PREDICT_QUOTA_H
#define VFL_PREDICT_QUOTA_H

#include "fl/job/job.h"

/* Make the count's folder, once, before any is spent. */
VFL_MUST_USE vfl_status vfl_quota_prepare(const vfl_job *job, size_t host, vfl_error *err);

/* Count `scores` more for today, by UTC, on the disk. VFL_EINPUT, and nothing is counted, if that
 * would pass the cap. `held` is the number of rows in the host's file. Processes may share the
 * file. */
VFL_MUST_USE vfl_status vfl_quota_spend(const vfl_job *job, size_t host, size_t held, double scores,
                                        vfl_error *err);

#endif
