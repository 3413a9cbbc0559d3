#include "fl/mpc/scheme.h"

#include "core/paillier/lanes.h"
#include "core/solver/vector.h"
#include "fl/mpc/arbiter/arbiter.h"
#include "fl/mpc/two_party/two_party.h"

const vfl_scheme *vfl_scheme_of(const vfl_job *job)
{
    static const vfl_scheme arbiter = {
        vfl_dealer_share,     vfl_dealer_curvature, true,           false,
        vfl_dealer_variances, vfl_dealer_weigh,     vfl_dealer_rank};
    static const vfl_scheme two_party = {vfl_pair_share,     vfl_pair_curvature, false,        true,
                                         vfl_pair_variances, vfl_pair_weigh,     vfl_pair_rank};

    return job->two_party ? &two_party : &arbiter;
}

/* The solver sees each bound, so it is rounded up: to a multiple of 2, with three leading bits. */
static uint32_t coarse_bound(const double *scores, size_t count)
{
    double largest = 0, grain = 2;

#pragma omp parallel for simd reduction(max : largest) if (count > 100000)
    for (size_t i = 0; i < count; i++)
        largest = fabs(scores[i]) > largest ? fabs(scores[i]) : largest;
    largest = fmin(largest, 2 * VFL_MAX_RANGE);
    while (largest > 8 * grain)
        grain *= 2;
    return (uint32_t)(grain * fmax(1, ceil(largest / grain)));
}

/* A score that no other can bring back from the sigmoid's flat ends may as well be smaller. */
static vfl_status settle_limits(vfl_reach *reaches, const vfl_party *party, const uint32_t *bounds,
                                const vfl_sharing *task, vfl_error *err)
{
    const size_t parties = party->job->party_count;
    const uint32_t most =
        (uint32_t)fmax(1, floor(party->job->train.max_score / (double)(parties - 1)));
    const uint32_t margin =
        task->shape == VFL_SHAPE_EXP
            ? 2 * VFL_MAX_RANGE
            : 2 * (uint32_t)ceil(-log(vfl_precision_error(task->precision) / 4) / 2);
    uint32_t total = 0, range = 0, clipped = false;

    for (size_t p = VFL_GUEST; p < parties; p++) {
        if (bounds[p] == 0 || bounds[p] > 2 * VFL_MAX_RANGE)
            return vfl_out_of_range(party, p, "score-bound", err);
        total += bounds[p];
    }
    for (size_t p = VFL_GUEST; p < parties; p++) {
        const uint32_t needed = (uint32_t)vfl_min(bounds[p], total - bounds[p] + margin);
        reaches[p].own = (uint32_t)vfl_min(needed, most);
        clipped |= needed > most;
        range += reaches[p].own;
    }
    for (size_t p = VFL_ARBITER; p < parties; p++)
        reaches[p] = (vfl_reach){reaches[p].own, range - reaches[p].own, clipped};
    return VFL_OK;
}

vfl_status vfl_agree_on_reach(vfl_reach *out, vfl_party *party, const vfl_sharing *task,
                              vfl_error *err)
{
    uint32_t bounds[VFL_MAX_PARTIES] = {0};
    vfl_reach reaches[VFL_MAX_PARTIES] = {0};

    bounds[party->self] = vfl_has_data(party) ? coarse_bound(task->scores, task->count) : 0;
    VFL_TRY(vfl_report(party, party->solver, "score-bound", bounds, sizeof *bounds, err));
    if (party->self == party->solver)
        VFL_TRY(settle_limits(reaches, party, bounds, task, err));
    for (size_t to = VFL_GUEST; to < party->job->party_count; to++)
        VFL_TRY(vfl_hand_over(party, party->solver, to, "range", &reaches[to], 1, sizeof *reaches,
                              err));
    *out = reaches[party->self];
    if (out->own > bounds[party->self] || (out->own == 0 && vfl_has_data(party)) ||
        out->others == 0 || out->others > VFL_MAX_RANGE - out->own)
        return vfl_out_of_range(party, party->solver, "range", err);
    return VFL_OK;
}

bool vfl_share_alone(const vfl_party *party, vfl_sharing *task)
{
    const bool guest = party->self == VFL_GUEST;

    if (task->shape != VFL_SHAPE_ONE && (task->shape != VFL_SHAPE_LINE || task->factored))
        return false;
    for (size_t i = 0; i < task->count && vfl_has_data(party); i++)
        task->values[i] = vfl_to_fixed(task->shape == VFL_SHAPE_LINE ? task->scores[i]
                                       : !guest                      ? 0
                                       : task->factored              ? task->factors[i]
                                                                     : 1,
                                       VFL_SHARE_BITS);
    return true;
}
