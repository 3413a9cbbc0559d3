/* lbfgs is a quasi-Newton method on whitened columns. With l1 or monotone it takes proximal steps,
 * whose zeros are exact. It saves passes in five ways:
 *
 * - At the start the hosts' scores are zero, so no link is needed.
 * - It starts from the pooled Gram matrix or Hessian. If every host is open, the guest gets that.
 *   If every host is closed, it gets only Newton's steps. An arbiter works those out in the secret
 *   bases. Two parties share its inverse, found as for standard errors (fl/mpc/inverse.c). With
 *   hosts of both kinds, or a closed host between two parties with under 8,192 rows or very many
 *   columns, there is none, and the fit takes more passes.
 * - From 12,288 rows on, it first converges on a sample, and takes its Hessian there. The sample
 *   is a 16th, an 8th or a quarter of the rows: the least that has 3,072 and resembles the whole.
 *   If none does, there is no sample.
 * - The last step needs no pass to confirm it.
 * - Fits that choose l2 hand on what they have learnt of the curvature, unless a Hessian is cheap.
 *
 * direct is the same for a gaussian model, and uses the Gram matrix wherever it may. sgd,
 * momentum, adagrad, rmsprop and adam step after each mini-batch. With "sigmoid": "taylor" this is
 * the algorithm of FATE's HeteroLR. */
#include "fl/learn/solve.h"

#include <math.h>

vfl_status vfl_fit_state_new(vfl_fit_state *out, vfl_problem *problem, vfl_error *err)
{
    const vfl_job *job = vfl_problem_job(problem);
    const size_t moments = job->train.solver == VFL_SOLVER_MINIBATCH ? problem->size : 0;

    *out = (vfl_fit_state){.w = VFL_NEW(&problem->arena, double, problem->size),
                           .history = VFL_NEW(&problem->arena, double, job->train.max_passes),
                           .moments = VFL_NEW(&problem->arena, vfl_moments, moments),
                           .best = INFINITY,
                           .cold = true};
    return vfl_arena_check(&problem->arena, err);
}

vfl_status vfl_solve(vfl_fit_state *state, vfl_objective *objective, const vfl_solving *how,
                     vfl_error *err)
{
    const vfl_job *job = vfl_problem_job(objective->work->problem);

    if (state->state == VFL_LBFGS_RUNNING && state->passes >= job->train.max_passes)
        state->state = VFL_LBFGS_STOPPED;
    if (state->state != VFL_LBFGS_RUNNING)
        return VFL_OK;
    if (state->cold)
        state->w[0] = objective->intercept;
    if (job->train.solver == VFL_SOLVER_MINIBATCH)
        return vfl_solve_by_batches(state, objective, how, err);
    return vfl_solve_by_lbfgs(state, objective, how, err);
}

vfl_status vfl_end_pass(vfl_fit_state *state, const vfl_problem *problem, const vfl_solving *how,
                        double passes_left, vfl_error *err)
{
    state->history[state->passes++] = vfl_true_loss(problem, state->value);
    state->cold = false;
    if (how->pass_done == NULL)
        return VFL_OK;
    const double allowed = (double)(vfl_problem_job(problem)->train.max_passes - state->passes);
    return how->pass_done(how->context, state, fmin(passes_left, allowed), err);
}
