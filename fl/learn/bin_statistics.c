#include "fl/learn/bin_statistics.h"

#include "fl/data/apply_weights.h"
#include "fl/learn/label_noise.h"
#include "fl/privacy/consent.h"

static vfl_status count_hosts_bins(vfl_problem *problem, vfl_arena *scratch, vfl_error *err)
{
    const vfl_target target =
        vfl_cover_target(&problem->training.cover, scratch, &problem->data->training.target);

    VFL_TRY(vfl_arena_check(scratch, err));
    return vfl_ask_bin_counts(problem->statistics, &problem->arena, problem->session->party,
                              problem->asked.options & VFL_PART, &target, err);
}

/* Judge a host's columns as the host would, if it had their counts. */
static vfl_status judge_columns(vfl_problem *problem, size_t host, vfl_error *err)
{
    vfl_party_statistics *statistics = &problem->statistics[host];
    const vfl_bin_terms terms = {.min_bin_share = statistics->min_bin_share,
                                 .min_iv = statistics->min_iv,
                                 .woe = problem->session->party->options[host].woe,
                                 .rows = (double)problem->data->training_rows.rows.count,
                                 .noise = problem->noisy.deviation};
    vfl_bin_counts counts = statistics->counts;
    uint32_t *homes = VFL_NEW(&problem->arena, uint32_t, counts.bins);
    double *woe = VFL_NEW(&problem->arena, double, counts.bins);

    statistics->verdicts = VFL_NEW(&problem->arena, vfl_bin_verdict, statistics->columns);
    VFL_TRY(vfl_arena_check(&problem->arena, err));
    for (size_t c = 0, first = 0; c < statistics->columns; c++, first += counts.bins) {
        counts = (vfl_bin_counts){statistics->outlines[c].bins, statistics->counts.weights + first,
                                  statistics->counts.events + first};
        statistics->verdicts[c] = (vfl_bin_verdict){.homes = homes + first, .woe = woe + first};
        if (!vfl_judge_bins(&statistics->verdicts[c], counts, statistics->outlines[c], terms))
            return vfl_no_memory(err);
    }
    return VFL_OK;
}

/* A trusted host learns from its own counts. Any other is told at most which columns it loses. */
static vfl_status use_hosts_counts(vfl_problem *problem, vfl_error *err)
{
    vfl_party *party = problem->session->party;
    const uint32_t options = problem->asked.options & VFL_PART;

    if (vfl_is_trusting(party))
        return vfl_give_counts(party, options, problem->statistics, problem->noisy.deviation, err);
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
        VFL_TRY(judge_columns(problem, host, err));
    if (!party->job->share_model)
        return VFL_OK;
    return vfl_tell_drops(party, &problem->arena, options, problem->statistics, err);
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
    if (hosts_bins > 0)
        VFL_TRY(use_hosts_counts(problem, err));
    if (own->bins == 0)
        return VFL_OK;
    VFL_TRY(vfl_dataset_take_bins(data, *own, problem->noisy.deviation, err));
    return vfl_dataset_check_width(data, err);
}

/* The guest's copy of the job need not have the hosts' settings, so its rules have not seen them.
 */
static vfl_status refuse_auto(const vfl_problem *problem, vfl_error *err)
{
    for (size_t host = VFL_FIRST_HOST; host < vfl_problem_job(problem)->party_count; host++) {
        const vfl_party_statistics *statistics = &problem->statistics[host];
        for (size_t c = 0; c < statistics->columns; c++)
            if (statistics->outlines[c].fine || statistics->outlines[c].finds_trend)
                return vfl_fail(err, VFL_EINPUT, VFL_AUTO_NEEDS_TWO_CLASSES);
    }
    return VFL_OK;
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
    if (!vfl_has_events(&data->labels))
        return refuse_auto(problem, err);
    return count_bins(problem, scratch, err);
}

vfl_status vfl_take_statistics(vfl_problem *problem, vfl_error *err)
{
    const vfl_party *party = problem->session->party;
    const vfl_party_options guest = party->options[VFL_GUEST];
    vfl_dataset *data = problem->data;
    vfl_arena scratch = {0};
    vfl_status status = VFL_OK;

    if (guest.weighted || guest.noisy || vfl_any_bins(party))
        status = take_statistics(problem, &scratch, err);
    vfl_arena_free(&scratch);
    VFL_TRY(status);
    if (guest.weighted || vfl_counts_change_features(guest) || data->training.x.rows == 0)
        return vfl_dataset_encode(data, true, err);
    return VFL_OK;
}
