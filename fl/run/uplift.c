/* An AUC's 95% interval is DeLong's paired one, with each person's rows taken together. For R^2
 * and deviance it comes from the gain's spread over up to 64 blocks of held-out people.
 *
 * With several hosts, a rough fit without each gives what it adds to the others. */
#include "fl/run/uplift.h"

#include "fl/data/slices.h"
#include "fl/run/evaluate.h"

/* Under label privacy, the hosts are judged against the guest's columns with the same noisy sums
 * and the same ridge. That fit uses nothing new of the labels, so it spends nothing. */
static vfl_status fit_noisy_baseline(vfl_run_record *record, vfl_fit *fit, vfl_error *err)
{
    const vfl_problem *problem = &fit->problem;
    vfl_dataset *data = problem->data;
    const bool held_out = problem->held_out.cover.used > 0;
    bool absent[VFL_MAX_PARTIES] = {false};
    vfl_fit_state *states = NULL;
    double *training = NULL, *validation = NULL;

    for (size_t host = VFL_FIRST_HOST; host < vfl_problem_job(problem)->party_count; host++)
        absent[host] = true;
    VFL_TRY(vfl_fit_without(&states, fit, absent, err));
    VFL_TRY(vfl_own_scores(&training, &data->arena, problem, states, &data->training, err));
    if (held_out)
        VFL_TRY(vfl_own_scores(&validation, &data->arena, problem, states, &data->validation, err));
    record->noiseless_baseline = held_out ? record->validation.baseline : record->training.baseline;
    record->training.baseline = training;
    record->validation.baseline = validation;

    const vfl_scored *joined =
        record->all_guest_rows_held_out ? &record->validation : &record->training;
    if (record->all_guest_rows.target.rows > 0)
        record->all_guest_rows.baseline = vfl_all_guest_rows_scores(
            &data->arena, record, joined->baseline, joined->target.rows, problem->outcomes);
    return vfl_arena_check(&data->arena, err);
}

static vfl_status leave_out(vfl_run_record *record, vfl_fit *fit, size_t host, vfl_error *err)
{
    bool absent[VFL_MAX_PARTIES] = {false};
    vfl_fit_state *states = NULL;

    absent[host] = true;
    VFL_TRY(vfl_fit_without(&states, fit, absent, err));
    const vfl_judging how = {
        .fit = fit, .states = states, .held_out = fit->problem.held_out.cover.used > 0};
    return vfl_evaluate_model(&record->without[host - VFL_FIRST_HOST], record, how, err);
}

vfl_status vfl_measure_uplift(vfl_run_record *record, vfl_fit *fit, vfl_error *err)
{
    const vfl_party *party = fit->problem.session->party;
    const vfl_judging how = {.fit = fit, .states = fit->states, .held_out = true, .in_full = true};

    if (fit->problem.held_out.cover.used > 0) {
        VFL_TRY(vfl_slices_choose(record, fit->problem.data, err));
        VFL_TRY(vfl_evaluate_model(&record->validation.metrics, record, how, err));
    }
    if (vfl_party_hosts(party) == 1 || party->job->train.solver == VFL_SOLVER_MINIBATCH)
        return VFL_OK;
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
        VFL_TRY(leave_out(record, fit, host, err));
    return VFL_OK;
}

vfl_status vfl_measure_model(vfl_run_record *record, vfl_fit *fit, const double *losses,
                             vfl_error *err)
{
    const vfl_judging how = {.fit = fit, .states = fit->states, .losses = losses, .in_full = true};

    if (fit->problem.noisy.sums != NULL)
        VFL_TRY(fit_noisy_baseline(record, fit, err));
    VFL_TRY(vfl_evaluate_model(&record->training.metrics, record, how, err));
    return vfl_measure_uplift(record, fit, err);
}
