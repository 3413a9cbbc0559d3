/* One of a job's fits, from a party's rows to converged coefficients. With validation.folds there
 * is one for each fold, which learns everything anew without that fold, and then one of all the
 * rows. */
#ifndef VFL_LEARN_FIT_H
#define VFL_LEARN_FIT_H

#include "fl/learn/baseline.h"
#include "fl/learn/solve.h"
#include "fl/output/output.h"
#include "fl/run/checkpoint.h"
#include "fl/run/progress.h"

typedef struct {
    vfl_checkpoint *checkpoint;
    vfl_problem problem;
    vfl_objective objective;
    vfl_solving how;
    vfl_progress progress;
    vfl_budget budget;
} vfl_stage;

/* Learn what the dataset has yet to learn from its training rows, encode it, and settle the terms.
 * Start the stage as {.checkpoint}, and close it even if this fails. */
VFL_MUST_USE vfl_status vfl_stage_open(vfl_stage *stage, vfl_party *party, vfl_dataset *data,
                                       vfl_error *err);

/* Get ready to fit these penalties. `candidate` is the first's number among the job's. */
VFL_MUST_USE vfl_status vfl_stage_bind(vfl_stage *stage, const vfl_penalty *penalties, size_t count,
                                       size_t candidate, vfl_error *err);

/* At the guest's leader: start its own model, with the penalty that it would have had alone. */
VFL_MUST_USE vfl_status vfl_stage_start_baseline(const vfl_stage *stage, vfl_baseline *baseline,
                                                 vfl_penalty penalty, vfl_error *err);

VFL_MUST_USE vfl_status vfl_stage_solve(vfl_stage *stage, vfl_error *err);
void vfl_stage_close(vfl_stage *stage);

#endif
