/* The models that a job asks of a pool: one for each outcome, at penalties that cross-validation
 * may choose, and the guest-only baseline beside it. Results live in the pool's arena. */
#ifndef VFL_FIT_MODELS_H
#define VFL_FIT_MODELS_H

#include "core/model/glm.h"
#include "fl/fit/pool.h"
#include "fl/output/output.h"

typedef struct {
    double l2, l1;
    vfl_glm_result *fits; /* one for each outcome, over the pooled columns */
} vfl_models;

/* How many fits of the pooled columns the job takes. */
size_t vfl_models_count(const vfl_job *job, const vfl_pool *pool);

/* Also fills in the record's candidates, passes, losses, scores and time for a pass. */
VFL_MUST_USE vfl_status vfl_models_fit(vfl_models *out, vfl_run_record *record, const vfl_job *job,
                                       vfl_pool *pool, const vfl_device *device, vfl_error *err);

#endif
