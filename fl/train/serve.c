/* The arbiter's side of an evaluation, and of vectors that the data parties hold in parts. */
#include "fl/protocol/decrypt.h"
#include "fl/protocol/shares.h"
#include "fl/protocol/sum.h"
#include "fl/train/arbiter.h"

#include <string.h>

static vfl_status decrypt_gradients(vfl_arbiter *arbiter, vfl_error *err)
{
    for (size_t peer = VFL_GUEST; peer < arbiter->party->job->party_count; peer++)
        VFL_TRY(vfl_reveal_serve(arbiter->party, peer, arbiter->problem.columns[peer], err));
    return VFL_OK;
}

vfl_status vfl_serve_anchors(vfl_arbiter *arbiter, vfl_error *err)
{
    const vfl_problem *problem = &arbiter->problem;

    for (size_t batch = 0; batch < problem->batches; batch++)
        for (vfl_group group = {0}; vfl_problem_next_group(problem, arbiter->active, &group);)
            VFL_TRY(decrypt_gradients(arbiter, err));
    return VFL_OK;
}

vfl_status vfl_serve_evaluation(vfl_arbiter *arbiter, size_t batch, vfl_error *err)
{
    vfl_party *party = arbiter->party;
    const vfl_problem *problem = &arbiter->problem;
    const vfl_span rows = vfl_party_rows(party, vfl_problem_batch(problem, batch));

    for (vfl_group group = {0}; vfl_problem_next_group(problem, arbiter->active, &group);) {
        if (problem->sharing == VFL_BY_SERIES)
            VFL_TRY(vfl_shares_deal(party, VFL_SERIES_MEAN, rows, group.count, err));
        VFL_TRY(decrypt_gradients(arbiter, err));
        if (vfl_problem_sweeps_loss(problem))
            VFL_TRY(vfl_reveal_serve(party, VFL_GUEST, 1, err));
    }
    return VFL_OK;
}

vfl_status vfl_serve_losses(vfl_arbiter *arbiter, vfl_error *err)
{
    if (!arbiter->party->leader)
        return VFL_OK;
    return vfl_sum_relay(arbiter->party, "masked-losses", arbiter->problem.lanes, err);
}

vfl_status vfl_collect(vfl_arbiter *arbiter, const char *kind, double *number, double *vector,
                       vfl_error *err)
{
    const size_t skip = number != NULL;
    double total = 0;

    for (size_t peer = VFL_GUEST; peer < arbiter->party->job->party_count; peer++) {
        const size_t count = vector != NULL ? arbiter->problem.columns[peer] : 0;

        VFL_TRY(
            vfl_receive_numbers(arbiter->party, peer, kind, arbiter->message, skip + count, err));
        total += arbiter->message[0];
        if (vector != NULL)
            memcpy(vector + vfl_problem_offset(&arbiter->problem, peer), arbiter->message + skip,
                   count * sizeof *vector);
    }
    if (number != NULL)
        *number = total;
    return VFL_OK;
}

vfl_status vfl_distribute(vfl_arbiter *arbiter, const char *kind, const double *number,
                          const double *vector, vfl_error *err)
{
    const size_t skip = number != NULL;

    if (number != NULL)
        arbiter->message[0] = *number;
    for (size_t peer = VFL_GUEST; peer < arbiter->party->job->party_count; peer++) {
        const size_t count = arbiter->problem.columns[peer];

        memcpy(arbiter->message + skip, vector + vfl_problem_offset(&arbiter->problem, peer),
               count * sizeof *vector);
        VFL_TRY(vfl_net_send(arbiter->party->net, peer, kind, arbiter->message, skip + count,
                             sizeof *vector, err));
    }
    return VFL_OK;
}
