/* The arbiter's part in `vfl train`, from top to bottom. train.c has the data parties'. */
#include "fl/train/arbiter.h"

#include "core/base/file.h"
#include "core/solver/lbfgs.h"
#include "fl/protocol/finish.h"
#include "fl/protocol/keys.h"
#include "fl/protocol/score.h"
#include "fl/protocol/sum.h"

#include <sodium.h>
#include <string.h>

static vfl_status prepare(vfl_arbiter *arbiter, vfl_error *err)
{
    vfl_party *party = arbiter->party;
    const vfl_problem *problem = &arbiter->problem;

    arbiter->size = vfl_problem_offset(problem, party->job->party_count);
    arbiter->active = VFL_NEW(&party->arena, uint8_t, problem->lanes);
    arbiter->message = VFL_NEW(&party->arena, double, 1 + arbiter->size);
    VFL_TRY(vfl_arena_check(&party->arena, err));
    memset(arbiter->active, 1, problem->lanes);

    arbiter->checkpoint = (vfl_checkpoint){.party = party, .run = problem->terms.run};
    crypto_generichash(arbiter->checkpoint.data_digest, VFL_DIGEST_BYTES,
                       (const uint8_t *)problem->columns, sizeof problem->columns, NULL, 0);
    return party->leader ? vfl_start_cipher(party, 0, arbiter->size, err) : VFL_OK;
}

static vfl_status walk_state(void *context, vfl_state *state, vfl_error *err)
{
    (void)err;
    vfl_state_field(state, context, 1);
    return VFL_OK;
}

static vfl_status serve_epoch(vfl_arbiter *arbiter, vfl_error *err)
{
    for (size_t batch = 0; batch < arbiter->problem.batches; batch++)
        VFL_TRY(vfl_serve_evaluation(arbiter, batch, err));
    return vfl_serve_losses(arbiter, err);
}

static vfl_status serve_minibatches(vfl_arbiter *arbiter, vfl_error *err)
{
    vfl_party *party = arbiter->party;
    vfl_checkpoint checkpoint = arbiter->checkpoint;
    uint8_t state = VFL_LBFGS_RUNNING;

    checkpoint.walk = walk_state;
    checkpoint.context = &state;
    if (party->leader)
        VFL_TRY(vfl_checkpoint_begin(&checkpoint, err));
    for (;;) {
        VFL_TRY(vfl_share(party, "active-lanes", &state, 1, 1, err));
        if (state != VFL_LBFGS_RUNNING)
            break;
        if (checkpoint.pass == party->job->train.max_passes)
            return vfl_out_of_range(party, VFL_GUEST, "verdict", err);
        VFL_TRY(serve_epoch(arbiter, err));
        if (party->leader) {
            VFL_TRY(vfl_announce(party, VFL_ARBITER, "verdict", &state, 1, 1, err));
            VFL_TRY(vfl_checkpoint_advance(&checkpoint, err));
        }
    }
    return vfl_problem_needs_final_loss(&arbiter->problem) ? serve_epoch(arbiter, err) : VFL_OK;
}

static vfl_status solve(vfl_arbiter *arbiter, vfl_error *err)
{
    if (arbiter->party->job->train.solver == VFL_SOLVER_LBFGS)
        return vfl_steer_lbfgs(arbiter, err);
    if (arbiter->party->job->train.solver == VFL_SOLVER_MINIBATCH)
        return serve_minibatches(arbiter, err);
    VFL_TRY(vfl_take_hessian(arbiter, err));
    if (arbiter->party->leader)
        VFL_TRY(vfl_serve_newton_step(arbiter, err));
    return vfl_serve_losses(arbiter, err);
}

static vfl_status choose_candidate(vfl_arbiter *arbiter, vfl_error *err)
{
    const vfl_problem *problem = &arbiter->problem;
    uint64_t chosen = 0;

    for (size_t lane = 0; lane < problem->lanes && arbiter->party->leader; lane++)
        VFL_TRY(
            vfl_score_relay(arbiter->party, vfl_problem_lane(problem, lane).held_out.count, err));
    return vfl_problem_agree_on_candidate(problem, arbiter->party, &chosen, err);
}

static vfl_status infer(vfl_arbiter *arbiter, vfl_error *err)
{
    vfl_party *party = arbiter->party;
    const size_t outcomes = arbiter->problem.terms.outcomes;

    if (party->leader && vfl_problem_needs_final_loss(&arbiter->problem))
        VFL_TRY(vfl_sum_relay(party, "masked-penalties", outcomes, err));
    for (size_t outcome = 0; outcome < outcomes && party->job->model.standard_errors; outcome++) {
        if (party->job->train.solver != VFL_SOLVER_DIRECT)
            VFL_TRY(vfl_take_hessian(arbiter, err));
        if (party->leader)
            VFL_TRY(vfl_serve_covariance(arbiter, err));
    }
    return VFL_OK;
}

static vfl_status relay_scores(vfl_arbiter *arbiter, vfl_error *err)
{
    const vfl_terms *terms = &arbiter->problem.terms;
    uint64_t held_out = 0;

    VFL_TRY(vfl_announce(arbiter->party, VFL_ARBITER, "row-counts", &held_out, 1, sizeof held_out,
                         err));
    if (held_out > UINT32_MAX)
        return vfl_out_of_range(arbiter->party, VFL_GUEST, "row-counts", err);
    if (!terms->scoring)
        return VFL_OK;
    VFL_TRY(vfl_score_relay(arbiter->party, terms->outcomes * terms->rows, err));
    return vfl_score_relay(arbiter->party, terms->outcomes * held_out, err);
}

vfl_status vfl_play_arbiter(vfl_party *party, vfl_error *err)
{
    vfl_arbiter arbiter = {.party = party};
    uint64_t bytes_sent = 0;

    if (party->leader)
        VFL_TRY(vfl_folder_prepare(party->job->output, party->name, err));
    VFL_TRY(vfl_deal_seeds(party, err));
    VFL_TRY(vfl_deal_key(party, err));
    VFL_TRY(vfl_problem_agree(&arbiter.problem, party, err));
    VFL_TRY(vfl_problem_open_device(&arbiter.problem, party, err));
    VFL_TRY(prepare(&arbiter, err));
    VFL_TRY(vfl_serve_anchors(&arbiter, err));

    VFL_TRY(solve(&arbiter, err));
    VFL_TRY(choose_candidate(&arbiter, err));
    VFL_TRY(infer(&arbiter, err));
    if (party->leader)
        VFL_TRY(relay_scores(&arbiter, err));

    VFL_TRY(vfl_meet(party, &bytes_sent, err)); /* the data parties have their results */
    VFL_TRY(vfl_meet(party, &bytes_sent, err)); /* and have staged their outputs */
    return vfl_leave(party, err);
}
