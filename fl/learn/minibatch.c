/* Each data party steps on its own gradient after every batch. A pass's loss is the mean of its
 * batches', each at the coefficients of its time. */
#include "fl/learn/solve.h"

#include "core/solver/vector.h"

#include <string.h>

/* Training has settled after this many passes without a fall of this size in the working loss. */
#define PATIENCE 3
#define MIN_FALL 1e-4

static vfl_status step(vfl_objective *objective, size_t batch, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    const vfl_job *job = problem->party->job;
    vfl_fit_state *is = &objective->is;
    const size_t number = is->passes * problem->batches + batch + 1;

    if (isnan(vfl_norm_max(objective->gradient, problem->lanes * problem->columns)))
        return vfl_fail(err, VFL_ENUMERIC, "the fit has diverged; lower train.learning_rate");
    for (size_t lane = 0; lane < problem->lanes; lane++) {
        const double l1 = vfl_lane_penalty(problem, lane).l1;
        for (size_t j = 0, at = lane * problem->columns; j < problem->columns; j++, at++)
            is->w[at] = vfl_sign_allow(problem->signs[j],
                                       vfl_minibatch_step(job->train.rule, &is->moments[at], number,
                                                          job->train.learning_rate, is->w[at],
                                                          objective->gradient[at],
                                                          problem->guest && j == 0 ? 0 : l1));
    }
    return VFL_OK;
}

static uint8_t judge(vfl_objective *objective)
{
    const vfl_problem *problem = objective->problem;
    vfl_fit_state *is = &objective->is;
    double loss = 0;

    for (size_t lane = 0; lane < problem->lanes; lane++)
        loss += is->values[lane] / (double)problem->lanes;
    is->stalled = loss < is->best - MIN_FALL ? 0 : is->stalled + 1;
    if (is->stalled == 0)
        is->best = loss;
    /* A loss that has risen and stays up has not settled: the learning rate is too high. */
    if (is->stalled >= PATIENCE && loss < is->best + 10 * MIN_FALL)
        return VFL_LBFGS_CONVERGED;
    return is->passes + 1 < problem->party->job->train.max_passes ? VFL_LBFGS_RUNNING
                                                                  : VFL_LBFGS_STOPPED;
}

static vfl_status end_pass(vfl_objective *objective, const vfl_solving *how, vfl_error *err)
{
    vfl_party *party = objective->problem->party;
    uint8_t state = objective->problem->guest ? judge(objective) : 0;

    if (objective->clipped && objective->problem->form.terms->shape == VFL_SHAPE_EXP)
        return vfl_fail(err, VFL_ENUMERIC, "the fit has diverged; lower train.learning_rate");
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "verdict", &state, 1, 1, err));
    if (state > VFL_LBFGS_STOPPED ||
        (state == VFL_LBFGS_RUNNING && objective->is.passes + 1 == party->job->train.max_passes))
        return vfl_out_of_range(party, VFL_GUEST, "verdict", err);
    memset(objective->is.states, state, objective->problem->lanes);
    return vfl_end_pass(objective, how, state == VFL_LBFGS_RUNNING ? INFINITY : 0, err);
}

vfl_status vfl_descend_minibatch(vfl_objective *objective, vfl_solving *how, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    vfl_party *party = problem->party;

    memset(objective->active, 1, problem->lanes);
    for (;;) {
        VFL_TRY(vfl_share(party, "active-lanes", objective->is.states, 1, 1, err));
        if (objective->is.states[0] != VFL_LBFGS_RUNNING)
            return VFL_OK;
        for (size_t batch = 0; batch < problem->batches; batch++) {
            VFL_TRY(vfl_evaluate(objective, batch, VFL_FINE, err));
            if (party->leader)
                VFL_TRY(step(objective, batch, err));
        }
        VFL_TRY(vfl_total_losses(objective, objective->is.values, false, err));
        if (party->leader)
            VFL_TRY(end_pass(objective, how, err));
    }
}
