#include "fl/train/stage.h"

#include "fl/train/start.h"

#include <string.h>

static vfl_status pass_done(void *context, const vfl_objective *objective, double passes_left,
                            vfl_error *err)
{
    vfl_stage *stage = context;

    VFL_TRY(vfl_checkpoint_save(stage->checkpoint, objective, err));
    if (stage->problem.guest && stage->problem.party->notes->speaker != NULL)
        vfl_progress_pass(&stage->progress, objective->is.passes,
                          objective->is.history[objective->is.passes - 1], passes_left);
    return VFL_OK;
}

vfl_status vfl_stage_open(vfl_stage *stage, vfl_party *party, vfl_dataset *data, vfl_error *err)
{
    stage->how = (vfl_solving){
        pass_done, stage, .silent = stage->checkpoint->course.stage < party->job->validation.folds};
    if (vfl_has_data(party)) {
        VFL_TRY(vfl_data_learn(data, party, err));
        VFL_TRY(vfl_dataset_encode(data, err));
    }
    VFL_TRY(vfl_problem_open(&stage->problem, party, data, err));
    return vfl_data_digest(stage->checkpoint->data_digest, &data->training, party, err);
}

vfl_status vfl_stage_bind(vfl_stage *stage, const vfl_penalty *penalties, size_t count,
                          size_t candidate, vfl_error *err)
{
    VFL_TRY(vfl_problem_bind(&stage->problem, penalties, count, err));
    VFL_TRY(vfl_objective_open(&stage->objective, &stage->problem, err));
    VFL_TRY(vfl_warm_start(&stage->objective, err));
    VFL_TRY(vfl_checkpoint_restore(stage->checkpoint, &stage->objective, candidate, err));
    return vfl_objective_anchor(&stage->objective, NULL, err);
}

static void warn_of_ending(const vfl_objective *objective)
{
    const vfl_party *party = objective->problem->party;
    const size_t lanes = objective->problem->lanes, passes = objective->is.passes;

    if (memchr(objective->is.states, VFL_LBFGS_UNBOUNDED, lanes) != NULL)
        vfl_warn(party->notes, "no optimum exists, because some columns separate the labels (each "
                               "party names its own); set model.l2 above 0, or exclude them");
    if (memchr(objective->is.states, VFL_LBFGS_STOPPED, lanes) != NULL)
        vfl_warn(party->notes, "not converged after %zu pass%s: %s", passes,
                 passes == 1 ? "" : "es",
                 passes == party->job->train.max_passes
                     ? "raise train.max_passes, or go on from here with train.warm_start"
                 : objective->clipped
                     ? "the parties' scores are too large, and may cancel, as when one has a near "
                       "copy of another's column; raise model.l2, or train.max_score"
                     : "the loss no longer falls, as when columns all but separate the labels; "
                       "raise model.l2");
}

vfl_status vfl_stage_solve(vfl_stage *stage, vfl_error *err)
{
    vfl_party *party = stage->problem.party;
    vfl_objective *objective = &stage->objective;
    const bool by_batches = party->job->train.solver == VFL_SOLVER_MINIBATCH;

    vfl_progress_start(&stage->progress);
    VFL_TRY((by_batches ? vfl_descend_minibatch : vfl_descend)(objective, &stage->how, err));
    uint8_t clipped = objective->clipped;
    if (party->leader)
        VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "verdict", &clipped, 1, 1, err));
    objective->clipped = clipped;
    for (size_t lane = 0; lane < stage->problem.lanes && clipped; lane++)
        if (objective->is.states[lane] == VFL_LBFGS_CONVERGED)
            objective->is.states[lane] = VFL_LBFGS_STOPPED;
    if (vfl_has_data(party))
        warn_of_ending(objective);
    return VFL_OK;
}

void vfl_stage_close(vfl_stage *stage)
{
    stage->checkpoint->course.rows_evaluated += stage->objective.rows_evaluated;
    vfl_objective_close(&stage->objective);
    vfl_problem_close(&stage->problem);
}
