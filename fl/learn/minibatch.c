/* A step after every batch. A pass's loss is the mean of its batches', each at the coefficients of
 * its time. A closed host's basis is a rotation, which changes no step of sgd or momentum. */
#include "fl/learn/solve.h"

#include "core/solver/vector.h"

/* Training has settled after this many passes without a fall of this size in the working loss. */
#define PATIENCE 3
#define MIN_FALL 1e-4
#define MOST_GRADIENT 0x1p17 /* beyond this, an exponential may have been capped */

/* `number` counts the steps from 1. */
static void step(vfl_fit_state *state, const vfl_objective *objective, const double *gradient,
                 size_t number)
{
    const vfl_problem *problem = objective->work->problem;
    const vfl_job *job = vfl_problem_job(problem);

    for (size_t party = VFL_GUEST; party < job->party_count; party++) {
        const vfl_party_block *block = &problem->blocks[party];
        for (size_t j = 0; j < block->size && !objective->absent[party]; j++) {
            const size_t at = block->first + j;
            const double moved = vfl_minibatch_step(
                job->train.rule, &state->moments[at], number, job->train.learning_rate,
                state->w[at], gradient[at], at == 0 ? 0 : objective->penalty.l1);
            state->w[at] = vfl_sign_allow(block->signs[j], moved);
        }
    }
}

static vfl_lbfgs_state judge(vfl_fit_state *state, const vfl_job *job)
{
    state->stalled = state->value < state->best - MIN_FALL ? 0 : state->stalled + 1;
    if (state->stalled == 0)
        state->best = state->value;
    /* A loss that has risen and stays up has not settled: the learning rate is too high. */
    if (state->stalled >= PATIENCE && state->value < state->best + 10 * MIN_FALL)
        return VFL_LBFGS_CONVERGED;
    return state->passes + 1 < job->train.max_passes ? VFL_LBFGS_RUNNING : VFL_LBFGS_STOPPED;
}

vfl_status vfl_solve_by_batches(vfl_fit_state *state, vfl_objective *objective,
                                const vfl_solving *how, vfl_error *err)
{
    const vfl_problem *problem = objective->work->problem;
    double *gradient = objective->sums;

    while (state->state == VFL_LBFGS_RUNNING) {
        for (uint32_t batch = 0; batch < problem->batches; batch++) {
            VFL_TRY(
                vfl_evaluate(gradient, objective, batch, VFL_FINE, VFL_ADD_LOSS, state->w, err));
            if (objective->work->too_large ||
                !(vfl_norm_max(gradient, problem->size) < MOST_GRADIENT))
                return vfl_diverged(problem, err);
            step(state, objective, gradient, state->passes * problem->batches + batch + 1);
        }
        VFL_TRY(vfl_open_loss(&state->value, objective, problem->rows, err));
        state->state = judge(state, vfl_problem_job(problem));
        VFL_TRY(vfl_end_pass(state, problem, how, state->state == VFL_LBFGS_RUNNING ? INFINITY : 0,
                             err));
    }
    return VFL_OK;
}
