#include "fl/run/fitted.h"

#include "core/base/log.h"
#include "core/solver/vector.h"
#include "fl/data/apply_weights.h"
#include "fl/learn/inference.h"
#include "fl/privacy/consent.h"
#include "fl/run/source.h"

#include <string.h>

static vfl_status find_coefficients(vfl_fitted *out, vfl_fit *fit, vfl_error *err)
{
    vfl_problem *problem = &fit->problem;
    const size_t own = problem->blocks[VFL_GUEST].size;
    double *w = VFL_NEW(&problem->arena, double, problem->size);
    double *served = VFL_NEW(&problem->arena, double, (problem->outcomes * problem->served));

    VFL_TRY(vfl_arena_check(&problem->arena, err));
    for (size_t k = 0; k < problem->outcomes; k++) {
        vfl_true_coefficients(problem, w, fit->states[k].w);
        vfl_to_served(problem, served + k * problem->served, w);
        memcpy(out->model.w + k * own, w, own * sizeof *w);
    }
    out->columns.w = served;
    return VFL_OK;
}

static vfl_status find_errors(vfl_fitted *out, vfl_fit *fit, vfl_error *err)
{
    vfl_problem *problem = &fit->problem;
    const size_t own = problem->blocks[VFL_GUEST].size;
    const char *speaker = problem->session->party->notes->speaker;
    double *errors = VFL_NEW(&problem->arena, double, (problem->outcomes * problem->served));
    double *factors = VFL_NEW(&problem->arena, double, problem->outcomes);

    VFL_TRY(vfl_arena_check(&problem->arena, err));
    out->columns.factors = factors;
    if (out->model.standard_errors == NULL)
        return VFL_OK;
    for (size_t k = 0; k < problem->outcomes; k++) {
        vfl_inference found = {.errors = errors + k * problem->served};
        if (speaker != NULL && problem->outcomes > 1)
            vfl_log(speaker, "finding the standard errors of class %zu of %zu", k + 1,
                    problem->outcomes);
        else if (speaker != NULL)
            vfl_log(speaker,
                    "finding the standard errors, which can take as long as several passes");
        VFL_TRY(vfl_infer(&found, &fit->objectives[k], fit->states[k].w, out->losses[0], err));
        memcpy(out->model.standard_errors + k * own, found.errors, own * sizeof *errors);
        vfl_model_set_dispersion(&out->model, found.dispersion, found.freedom, found.clusters);
        factors[k] = found.factor;
        out->columns.clusters = found.clusters;
    }
    if (vfl_design_is_open(&problem->session->designs[VFL_TRAINING]))
        out->columns.errors = errors;
    return VFL_OK;
}

static vfl_status warn_of_troubles(vfl_fitted *out, vfl_fit *fit, vfl_error *err)
{
    vfl_problem *problem = &fit->problem;
    const vfl_party *party = problem->session->party;
    double *troubles = VFL_NEW(&problem->arena, double, (VFL_TROUBLES * problem->served));

    VFL_TRY(vfl_arena_check(&problem->arena, err));
    for (size_t k = 0; k < VFL_TROUBLES; k++)
        vfl_to_served(problem, troubles + k * problem->served, fit->troubles + k * problem->size);
    out->columns.troubles = troubles;
    for (size_t k = 0; k < problem->outcomes; k++)
        out->columns.unbounded |= fit->states[k].state == VFL_LBFGS_UNBOUNDED;
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count && !party->job->share_model;
         host++)
        vfl_warn_of_host_troubles(party->notes, party->job->parties[host].name,
                                  troubles + problem->blocks[host].served_first,
                                  problem->blocks[host].served, problem->served);
    return vfl_warn_of_troubles(problem->data, troubles, problem->served, err);
}

/* The label gradient holds each column's covariance with the label. Those of a host's columns are
 * sums over the labels, which only a trusted host gets. */
static vfl_status warn_of_copies(vfl_fitted *out, vfl_fit *fit, vfl_error *err)
{
    vfl_problem *problem = &fit->problem;
    const vfl_party *party = problem->session->party;
    const double mean = vfl_target_mean(&problem->data->training.target);
    double *covariances = VFL_NEW(&problem->arena, double, problem->size);
    double *told = VFL_NEW(&problem->arena, double, problem->served);

    VFL_TRY(vfl_arena_check(&problem->arena, err));
    out->columns.covariances = told;
    if (problem->data->labels.classes.count != 2 || problem->noisy.sums != NULL ||
        party->job->model.balanced)
        return VFL_OK;
    for (size_t batch = 0; batch < problem->batches; batch++)
        vfl_add_scaled(covariances, 1 / sqrt(mean * (1 - mean)) / (double)problem->batches,
                       fit->objectives->batches[batch].gradient, problem->size);
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        const vfl_party_block *block = &problem->blocks[host];
        if (vfl_is_trusting(party) && !block->closed && block->map == NULL)
            memcpy(told + block->served_first, covariances + block->first,
                   block->size * sizeof *told);
    }
    return vfl_dataset_warn_of_copies(problem->data, covariances, err);
}

vfl_status vfl_fitted_make(vfl_fitted *out, vfl_fit *fit, const char *run, vfl_error *err)
{
    vfl_problem *problem = &fit->problem;
    const vfl_job *job = vfl_problem_job(problem);
    const bool by_batches = job->train.solver == VFL_SOLVER_MINIBATCH;

    VFL_TRY(
        vfl_dataset_model(&out->model, problem->data, run, fit->penalty.l2, fit->penalty.l1, err));
    out->model.converged = vfl_fit_is_optimal(fit) && !by_batches;
    out->model.settled = by_batches && (vfl_fit_is_optimal(fit) || job->train.passes_given);
    out->columns = (vfl_fitted_columns){.stride = problem->served, .dropped = problem->dropped};
    VFL_TRY(find_coefficients(out, fit, err));
    VFL_TRY(warn_of_troubles(out, fit, err));
    VFL_TRY(warn_of_copies(out, fit, err));
    VFL_TRY(vfl_fit_losses(out->losses, fit, err));
    return find_errors(out, fit, err);
}

vfl_status vfl_fitted_record(vfl_run_record *record, const vfl_fitted *fitted, vfl_fit *fit,
                             vfl_error *err)
{
    vfl_problem *problem = &fit->problem;
    vfl_numbers histories[VFL_MAX_CLASSES];

    record->converged = fitted->model.converged;
    record->noisy = problem->noisy.sums != NULL;
    record->budget = problem->budget;
    record->host_bins = problem->host_bins;
    for (size_t k = 0; k < problem->outcomes; k++)
        histories[k] =
            (vfl_numbers){.count = fit->states[k].passes, .items = fit->states[k].history};
    return vfl_record_passes(record, &problem->arena, histories, problem->outcomes, err);
}
