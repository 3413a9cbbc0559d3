#include "fl/learn/fit.h"

#include "core/solver/vector.h"
#include "fl/host/model.h"
#include "fl/learn/inflation.h"
#include "fl/learn/losses.h"
#include "fl/learn/models.h"
#include "fl/learn/sample.h"

#include <string.h>

#define MOST_COEFFICIENT 0x1p13 /* on the working scale */
/* Noise can put the sums where no labels could, and a ridge of a few times its size keeps the fit
 * sound. */
#define NOISE_RIDGE 3

vfl_status vfl_fit_open(vfl_fit *fit, vfl_error *err)
{
    vfl_problem *problem = &fit->problem;
    const vfl_job *job = vfl_problem_job(problem);

    fit->work.problem = problem;
    VFL_TRY(vfl_problem_open(problem, err));
    if (job->model.max_vif > 0)
        VFL_TRY(vfl_drop_inflated(problem, err));
    fit->objectives = VFL_NEW(&problem->arena, vfl_objective, problem->outcomes);
    fit->states = VFL_NEW(&problem->arena, vfl_fit_state, problem->outcomes);
    fit->troubles = VFL_NEW(&problem->arena, double, (VFL_TROUBLES * problem->size));
    VFL_TRY(vfl_arena_check(&problem->arena, err));
    for (size_t k = 0; k < problem->outcomes; k++) {
        fit->objectives[k] = (vfl_objective){.work = &fit->work, .outcome = k};
        VFL_TRY(vfl_objective_open(&fit->objectives[k], err));
        VFL_TRY(vfl_fit_state_new(&fit->states[k], problem, err));
    }
    return job->train.solver == VFL_SOLVER_MINIBATCH ? VFL_OK : vfl_choose_sample(problem, err);
}

void vfl_fit_close(vfl_fit *fit)
{
    vfl_arena_free(&fit->work.arena);
    vfl_problem_close(&fit->problem);
    *fit = (vfl_fit){0};
}

vfl_status vfl_fit_restart(vfl_fit *fit, vfl_error *err)
{
    const bool by_batches = vfl_problem_job(&fit->problem)->train.solver == VFL_SOLVER_MINIBATCH;

    fit->chosen_l2 = 0;
    for (vfl_fit_state *state = fit->states; state < fit->states + fit->problem.outcomes; state++) {
        if (by_batches || state->state != VFL_LBFGS_CONVERGED)
            VFL_TRY(vfl_fit_state_new(state, &fit->problem, err));
        state->passes = 0;
        state->state = VFL_LBFGS_RUNNING;
    }
    return VFL_OK;
}

static vfl_status solve_outcomes(vfl_fit *fit, vfl_fit_state *states, const vfl_solving *how,
                                 vfl_error *err)
{
    for (size_t k = 0; k < fit->problem.outcomes; k++) {
        fit->objectives[k].penalty = vfl_working_penalty(&fit->problem, fit->penalty);
        VFL_TRY(vfl_solve(&states[k], &fit->objectives[k], how, err));
    }
    return VFL_OK;
}

/* Of the Gram matrices that the guest has: its own and the open hosts'. */
static vfl_status find_freedom(double *out, vfl_fit *fit, const vfl_freedom_table *closed,
                               double curvature, vfl_error *err)
{
    vfl_problem *problem = &fit->problem;

    *out = vfl_freedom_at(closed, fit->penalty.l2 / curvature);
    for (size_t party = VFL_GUEST; party < vfl_problem_job(problem)->party_count; party++) {
        const vfl_party_block *block = &problem->blocks[party];
        vfl_numbers spectrum = {0};
        if (!block->closed)
            VFL_TRY(vfl_evidence_spectrum(&spectrum, &problem->arena, block->gram, block->size,
                                          party == VFL_GUEST, err));
        *out += vfl_evidence_freedom(spectrum, curvature, fit->penalty.l2);
    }
    return VFL_OK;
}

static vfl_status move_l2(bool *again, vfl_fit *fit, const vfl_freedom_table *closed,
                          vfl_evidence_terms terms, vfl_error *err)
{
    const vfl_problem *problem = &fit->problem;
    const double dispersion =
        vfl_rough_dispersion(&problem->data->labels, vfl_true_loss(problem, fit->states->value));
    double freedom = 0, mean = 0;

    VFL_TRY(find_freedom(&freedom, fit, closed, terms.curvature, err));
    for (size_t k = 0; k < problem->outcomes; k++) {
        double squares = 0;
        VFL_TRY(vfl_find_squares(&squares, &fit->work, fit->states[k].w, err));
        mean += squares * problem->unit * problem->unit / (double)problem->outcomes;
    }
    *again = vfl_evidence_next(&fit->penalty.l2, terms, freedom, mean / dispersion);
    return VFL_OK;
}

static void set_running(vfl_fit *fit)
{
    fit->chosen_l2 = fit->penalty.l2;
    for (size_t k = 0; k < fit->problem.outcomes; k++)
        fit->states[k].state = VFL_LBFGS_RUNNING;
}

/* By rough fits, each from the one before (core/model/evidence.h). */
static vfl_status choose_l2(vfl_fit *fit, vfl_evidence_terms terms, vfl_solving how, vfl_error *err)
{
    vfl_freedom_table closed;
    bool again = true;

    how.rough = true;
    if (fit->chosen_l2 > 0)
        fit->penalty.l2 = fit->chosen_l2;
    VFL_TRY(vfl_ask_freedom(&closed, fit->problem.session->party, err));
    for (size_t round = 0; round < VFL_EVIDENCE_ROUNDS && again; round++) {
        set_running(fit);
        VFL_TRY(solve_outcomes(fit, fit->states, &how, err));
        VFL_TRY(move_l2(&again, fit, &closed, terms, err));
    }
    set_running(fit);
    return VFL_OK;
}

static vfl_status settle_l2(vfl_fit *fit, vfl_solving how, vfl_error *err)
{
    const vfl_problem *problem = &fit->problem;
    const vfl_party *party = problem->session->party;
    const vfl_evidence_terms terms = vfl_evidence_of(problem->data, problem->size);

    if (problem->noisy.sums != NULL) {
        fit->penalty.l2 =
            NOISE_RIDGE * problem->noisy.deviation / (double)problem->training.cover.used;
        return VFL_OK;
    }
    if (!vfl_l2_is_chosen(party->job, vfl_any_bins(party))) {
        fit->penalty.l2 = vfl_default_l2(problem->data);
        return VFL_OK;
    }
    fit->penalty.l2 = vfl_evidence_first(terms);
    if (!vfl_evidence_matters(terms) || party->job->train.solver == VFL_SOLVER_MINIBATCH)
        return VFL_OK;
    return choose_l2(fit, terms, how, err);
}

/* An optimum is not the true one if coefficients cancel so finely that the rounding of the columns
 * shows. */
static void doubt_optimum(vfl_fit *fit, vfl_fit_state *state)
{
    const size_t size = fit->problem.size;

    if (vfl_norm_max(state->w, size) <= MOST_COEFFICIENT)
        return;
    vfl_scale(fit->troubles + VFL_HUGE * size, 1 / MOST_COEFFICIENT, state->w, size);
    state->too_large = true;
    if (state->state == VFL_LBFGS_CONVERGED)
        state->state = VFL_LBFGS_STOPPED;
}

static const char *remedy_for(const vfl_fit_state *state, const vfl_job *job)
{
    if (state->passes == job->train.max_passes)
        return "raise train.max_passes, or go on from here with train.warm_start";
    if (state->too_large)
        return "the parties' scores are too large, or cancel, as when one has a near copy of "
               "another's "
               "column; drop that, or raise model.l2";
    return "the loss no longer falls, as when columns all but separate the labels; raise model.l2";
}

static void warn_of_ending(const vfl_fit *fit)
{
    const vfl_job *job = vfl_problem_job(&fit->problem);
    vfl_notes *notes = fit->problem.session->party->notes;
    const vfl_fit_state *stopped = NULL;
    bool unbounded = false;

    for (size_t k = 0; k < fit->problem.outcomes; k++) {
        unbounded |= fit->states[k].state == VFL_LBFGS_UNBOUNDED;
        if (fit->states[k].state == VFL_LBFGS_STOPPED)
            stopped = &fit->states[k];
    }
    if (unbounded)
        vfl_warn_of_no_optimum(notes);
    if (stopped != NULL && !(job->train.solver == VFL_SOLVER_MINIBATCH && job->train.passes_given))
        vfl_warn(notes, "not converged after %zu pass%s: %s", (size_t)stopped->passes,
                 stopped->passes == 1 ? "" : "es", remedy_for(stopped, job));
}

vfl_status vfl_fit_solve(vfl_fit *fit, vfl_penalty penalty, vfl_solving how, bool silent,
                         vfl_error *err)
{
    vfl_lbfgs_loop *kept = NULL;

    /* The partners hold one metric at a time, so several outcomes can keep nothing. */
    how.kept = fit->problem.outcomes == 1 ? &kept : NULL;
    fit->penalty = penalty;
    vfl_status status = penalty.l2 < 0 ? settle_l2(fit, how, err) : VFL_OK;
    how.troubles = silent ? NULL : fit->troubles;
    if (status == VFL_OK)
        status = solve_outcomes(fit, fit->states, &how, err);
    vfl_lbfgs_loop_free(kept);
    VFL_TRY(status);
    for (size_t k = 0; k < fit->problem.outcomes; k++)
        doubt_optimum(fit, &fit->states[k]);
    warn_of_ending(fit);
    return VFL_OK;
}

vfl_status vfl_fit_without(vfl_fit_state **out, vfl_fit *fit, const bool *absent, vfl_error *err)
{
    vfl_problem *problem = &fit->problem;
    const size_t parties = vfl_problem_job(problem)->party_count;
    vfl_fit_state *states = *out = VFL_NEW(&problem->arena, vfl_fit_state, problem->outcomes);

    VFL_TRY(vfl_arena_check(&problem->arena, err));
    for (size_t k = 0; k < problem->outcomes; k++) {
        VFL_TRY(vfl_fit_state_new(&states[k], problem, err));
        states[k].cold = false;
        for (size_t party = VFL_GUEST; party < parties; party++) {
            const vfl_party_block *block = &problem->blocks[party];
            if (!absent[party])
                memcpy(states[k].w + block->first, fit->states[k].w + block->first,
                       block->size * sizeof(double));
        }
        memcpy(fit->objectives[k].absent, absent, parties * sizeof *absent);
    }
    const vfl_status status = solve_outcomes(fit, states, &(vfl_solving){.rough = true}, err);
    for (size_t k = 0; k < problem->outcomes; k++)
        memset(fit->objectives[k].absent, 0, parties * sizeof *absent);
    return status;
}

/* Whether the solver's objective, less the penalty, is the loss of the model that it leaves. A
 * close gaussian fit's would lose its digits, and that of a fit cut short may be noisy, or a
 * sample's. */
static bool solver_knows_losses(const vfl_fit *fit)
{
    const vfl_job *job = vfl_problem_job(&fit->problem);

    return vfl_fit_is_optimal(fit) && fit->problem.noisy.sums == NULL &&
           job->train.solver != VFL_SOLVER_MINIBATCH && !job->model.taylor &&
           !job->model.balanced && job->model.family != VFL_GAUSSIAN;
}

vfl_status vfl_fit_losses(double *out, vfl_fit *fit, vfl_error *err)
{
    const vfl_problem *problem = &fit->problem;
    const vfl_penalty penalty = vfl_working_penalty(problem, fit->penalty);

    for (size_t k = 0; k < problem->outcomes; k++) {
        const vfl_fit_state *state = &fit->states[k];
        const vfl_loss_request request = {.rows = &problem->training, .outcome = k, .w = state->w};
        double squares = 0;
        if (!solver_knows_losses(fit)) {
            VFL_TRY(vfl_mean_losses(&out[k], &fit->work, &request, err));
            continue;
        }
        if (penalty.l2 > 0)
            VFL_TRY(vfl_find_squares(&squares, &fit->work, state->w, err));
        out[k] = vfl_true_loss(problem, state->value - penalty.l2 / 2 * squares -
                                            penalty.l1 * vfl_open_norm_1(problem, state->w));
    }
    return VFL_OK;
}

bool vfl_fit_is_optimal(const vfl_fit *fit)
{
    for (size_t k = 0; k < fit->problem.outcomes; k++)
        if (fit->states[k].state != VFL_LBFGS_CONVERGED)
            return false;
    return true;
}

double vfl_fit_rows_evaluated(const vfl_fit *fit)
{
    double most = 0;

    for (size_t k = 0; k < fit->problem.outcomes && fit->objectives != NULL; k++)
        most = fmax(most, fit->objectives[k].rows_evaluated);
    return most;
}
