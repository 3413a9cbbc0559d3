/* The objective, which no party can compute alone. With g a party's gradient and c its anchor, the
 * mean loss is a constant of the guest's plus the sum over the parties of
 *
 *   exact sigmoid       c . w, and their shares of the series
 *   gaussian, Taylor    (c . w + g . w) / 2
 *   Poisson             c . w, and at the guest the mean of e^z, which is g[0] - c[0]
 */
#include "core/solver/vector.h"
#include "fl/protocol/sum.h"
#include "fl/train/trainer.h"

#include <string.h>

double vfl_batch_weight(const vfl_trainer *trainer, size_t lane, size_t batch)
{
    return trainer->lane_terms[lane].weight / (double)trainer->problem.terms.rows *
           (double)vfl_problem_batch(&trainer->problem, batch).count;
}

double vfl_penalty(const vfl_trainer *trainer, size_t lane)
{
    const vfl_lane penalties = vfl_problem_lane(&trainer->problem, lane);
    const double *w = vfl_lane_row(trainer, trainer->w, lane) + trainer->guest;
    const size_t count = trainer->columns - trainer->guest;

    return penalties.l2 / 2 * vfl_dot(w, w, count) + penalties.l1 * vfl_norm_1(w, count);
}

void vfl_add_known_loss(vfl_trainer *trainer, size_t lane, size_t batch)
{
    const double *w = vfl_lane_row(trainer, trainer->w, lane);
    const double *gradient = vfl_lane_row(trainer, trainer->gradient, lane);
    const double *anchor =
        vfl_lane_row(trainer, trainer->anchors, batch * trainer->problem.lanes + lane);
    double loss = vfl_dot(anchor, w, trainer->columns);

    if (trainer->problem.sharing == VFL_BY_SUM)
        loss = (loss + vfl_dot(gradient, w, trainer->columns)) / 2;
    else if (trainer->problem.sharing == VFL_BY_PRODUCT && trainer->guest)
        loss += gradient[0] - anchor[0];
    loss += vfl_penalty(trainer, lane);
    trainer->loss_shares[lane] +=
        (vfl_u128)vfl_to_fixed(loss * vfl_batch_weight(trainer, lane, batch), VFL_SHARE_BITS);
}

vfl_status vfl_total_losses(vfl_trainer *trainer, double *out, vfl_error *err)
{
    vfl_party *party = trainer->party;
    const size_t lanes = trainer->problem.lanes;

    VFL_TRY(vfl_gather(party, "partial-losses", trainer->loss_shares, lanes, err));
    if (party->leader)
        VFL_TRY(vfl_sum_integers(party, "masked-losses", trainer->loss_shares, lanes, err));
    for (size_t lane = 0; lane < lanes && trainer->guest; lane++)
        if (trainer->active[lane])
            out[lane] = trainer->lane_labels[lane].constant +
                        ldexp((double)(vfl_i128)trainer->loss_shares[lane], -VFL_SHARE_BITS) /
                            trainer->lane_terms[lane].weight;
    memset(trainer->loss_shares, 0, lanes * sizeof *trainer->loss_shares);
    return VFL_OK;
}

vfl_status vfl_end_pass(vfl_trainer *trainer, double passes_left, vfl_error *err)
{
    const vfl_problem *problem = &trainer->problem;
    const size_t candidates = vfl_plan_candidates(&problem->plan);
    const size_t pass = trainer->checkpoint.pass;
    double *history = trainer->history + pass * candidates;

    for (size_t candidate = 0; candidate < candidates && trainer->guest; candidate++) {
        for (size_t outcome = 0; outcome < problem->terms.outcomes; outcome++) {
            const size_t lane = vfl_problem_final_lane(problem, outcome, candidate);
            history[candidate] += vfl_true_loss(trainer, lane, trainer->objective[lane]) /
                                  (double)problem->terms.outcomes;
        }
    }
    if (trainer->checkpoint.walk != NULL)
        VFL_TRY(vfl_checkpoint_advance(&trainer->checkpoint, err));
    else
        trainer->checkpoint.pass++; /* the direct solver has nothing to resume */
    if (trainer->guest)
        vfl_progress_pass(&trainer->progress, pass + 1, history[0],
                          fmin(passes_left, (double)(problem->job->train.max_passes - pass - 1)));
    return VFL_OK;
}

void vfl_walk_common(vfl_trainer *trainer, vfl_state *state)
{
    const size_t lanes = trainer->problem.lanes;
    const size_t losses = trainer->checkpoint.pass * vfl_plan_candidates(&trainer->problem.plan);

    vfl_state_field(state, trainer->basis_seed, sizeof trainer->basis_seed);
    vfl_state_field(state, trainer->states, lanes);
    vfl_state_field(state, trainer->w, lanes * trainer->columns * sizeof *trainer->w);
    vfl_state_field(state, trainer->objective, lanes * sizeof *trainer->objective);
    vfl_state_field(state, trainer->history, losses * sizeof *trainer->history);
}
