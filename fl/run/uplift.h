/* What the guest learns of a fitted model: its metrics, and what the hosts add. */
#ifndef VFL_RUN_UPLIFT_H
#define VFL_RUN_UPLIFT_H

#include "fl/learn/fit.h"

/* Every rank calls it, once the guest's record has its baseline. `losses` is as in vfl_measure. */
VFL_MUST_USE vfl_status vfl_review(vfl_run_record *record, vfl_stage *stage, const vfl_model *model,
                                   const double *losses, vfl_error *err);

/* Only the part that judges the hosts. */
VFL_MUST_USE vfl_status vfl_review_hosts(vfl_run_record *record, vfl_stage *stage, vfl_error *err);

#endif
