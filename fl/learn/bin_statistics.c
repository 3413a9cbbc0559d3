#include "fl/learn/bin_statistics.h"

#include "core/solver/vector.h"
#include "fl/data/apply_weights.h"
#include "fl/learn/label_noise.h"
#include "fl/privacy/consent.h"

/* `target` is of the shown rows, and `numbers` has room for one beside each. The weights are summed
 * with a mean of 1, whatever their unit. */
static vfl_status sum_hosts_bins(vfl_problem *problem, const vfl_target *target, double *numbers,
                                 vfl_error *err)
{
    vfl_session *session = problem->session;
    const vfl_design *design = &session->designs[VFL_FOR_STATISTICS];
    const double mean = vfl_target_weight(target) / (double)target->rows;
    double *weights = NULL, *events = NULL;

    for (size_t i = 0; i < target->rows; i++)
        numbers[i] = target->weight != NULL ? target->weight[i] / mean : 1;
    VFL_TRY(vfl_sum_design(&weights, &problem->arena, session, VFL_FOR_STATISTICS, numbers, err));
    for (size_t i = 0; i < target->rows; i++)
        numbers[i] *= target->y[i];
    VFL_TRY(vfl_sum_design(&events, &problem->arena, session, VFL_FOR_STATISTICS, numbers, err));
    vfl_scale(weights, mean, weights, vfl_design_columns(design));
    vfl_scale(events, mean, events, vfl_design_columns(design));

    for (size_t host = VFL_FIRST_HOST; host < vfl_problem_job(problem)->party_count; host++) {
        vfl_bin_counts *counts = &problem->statistics[host].counts;
        if (design->blocks[host].columns != counts->bins)
            return vfl_out_of_range(session->party, host, "column-counts", err);
        counts->weights = weights + vfl_columns_before(design, host);
        counts->events = events + vfl_columns_before(design, host);
    }
    return VFL_OK;
}

static vfl_status count_hosts_bins(vfl_problem *problem, vfl_arena *scratch, vfl_error *err)
{
    const vfl_target target =
        vfl_cover_target(&problem->training.cover, scratch, &problem->data->training.target);
    const vfl_matrix none = {.rows = target.rows};
    double *numbers = VFL_NEW(scratch, double, target.rows);

    VFL_TRY(vfl_arena_check(scratch, err));
    vfl_status status = vfl_open_statistics(problem->session, &none, target.weight == NULL, err);
    if (status == VFL_OK)
        status = sum_hosts_bins(problem, &target, numbers, err);
    vfl_design_close(&problem->session->designs[VFL_FOR_STATISTICS]);
    return status;
}

static vfl_status count_bins(vfl_problem *problem, vfl_arena *scratch, vfl_error *err)
{
    vfl_party *party = problem->session->party;
    vfl_dataset *data = problem->data;
    vfl_bin_counts *own = &problem->statistics[VFL_GUEST].counts;
    size_t hosts_bins = 0;

    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
        hosts_bins += problem->statistics[host].counts.bins;
    if (hosts_bins > 0)
        VFL_TRY(count_hosts_bins(problem, scratch, err));
    if (own->bins > 0)
        VFL_TRY(vfl_dataset_count_bins(own, data, &data->training.target, err));
    if (party->job->privacy.epsilon > 0)
        vfl_add_noise_to_counts(problem);
    if (hosts_bins > 0 && vfl_is_trusting(party))
        VFL_TRY(
            vfl_give_counts(party, problem->asked.options & VFL_PART, problem->statistics, err));
    return own->bins > 0 ? vfl_dataset_take_bins(data, *own, err) : VFL_OK;
}

static vfl_status take_statistics(vfl_problem *problem, vfl_arena *scratch, vfl_error *err)
{
    vfl_party *party = problem->session->party;
    vfl_dataset *data = problem->data;
    vfl_target *target = &data->training.target;

    VFL_TRY(vfl_target_read(target, &data->arena, data->table, data->training_rows.rows,
                            &data->labels, true, err));
    VFL_TRY(vfl_ask_outlines(problem->statistics, &problem->arena, party,
                             problem->asked.options & VFL_PART,
                             (vfl_numbers){target->rows, (double *)target->weight}, err));
    if (target->weight != NULL)
        VFL_TRY(vfl_dataset_apply_weights(data, target->weight, err));
    VFL_TRY(vfl_statistics_own(&problem->statistics[VFL_GUEST], &problem->arena, party, data,
                               problem->noise_secret, err));
    if (party->job->privacy.epsilon > 0)
        VFL_TRY(vfl_draw_label_noise(problem, err));
    return vfl_has_events(&data->labels) ? count_bins(problem, scratch, err) : VFL_OK;
}

vfl_status vfl_take_statistics(vfl_problem *problem, vfl_error *err)
{
    const vfl_party *party = problem->session->party;
    const vfl_party_options guest = party->options[VFL_GUEST];
    const bool woe = party->job->parties[VFL_GUEST].encoding.binning == VFL_WOE;
    vfl_dataset *data = problem->data;
    vfl_arena scratch = {0};
    vfl_status status = VFL_OK;

    if (guest.weighted || guest.noisy || vfl_any_bins(party))
        status = take_statistics(problem, &scratch, err);
    vfl_arena_free(&scratch);
    VFL_TRY(status);
    if (guest.weighted || woe || data->training.x.rows == 0)
        return vfl_dataset_encode(data, true, err);
    return VFL_OK;
}
