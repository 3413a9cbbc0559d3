/* Scoring rounds, in which the guest learns the hosts' summed score for each row. */
#include "core/model/glm.h"
#include "fl/protocol/score.h"
#include "fl/protocol/shares.h"
#include "fl/train/trainer.h"

#include <math.h>

#define BASELINE_PASSES 100

/* The guest's weights for an outcome, or NULL if they are all 1. */
static double *plain_weights(vfl_trainer *trainer, double *buffer, size_t outcome)
{
    if (!trainer->problem.terms.weighted)
        return NULL;
    vfl_plan_weights(buffer, &trainer->data.training.target, &trainer->data.labels, outcome,
                     trainer->party->job->model.balanced);
    return buffer;
}

static vfl_status score_folds(vfl_trainer *trainer, double *lane_losses, vfl_error *err)
{
    const vfl_data *data = &trainer->data;
    vfl_arena *arena = &trainer->party->arena;
    double *scores = VFL_NEW(arena, double, trainer->problem.terms.rows);
    double *weights = VFL_NEW(arena, double, data->training.target.rows);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t index = 0; index < trainer->problem.lanes; index++) {
        const vfl_lane lane = vfl_problem_lane(&trainer->problem, index);
        const vfl_span fold = lane.held_out;

        vfl_true_coefficients(trainer, trainer->sums, vfl_lane_row(trainer, trainer->w, index));
        VFL_TRY(
            vfl_dense_scores(data->dense, scores, trainer->sums, 1, fold.first, fold.count, err));
        VFL_TRY(vfl_score_rows(trainer->party, scores, 1, &data->training.target, fold, err));
        if (trainer->guest)
            lane_losses[index] =
                vfl_plan_loss(&data->training.target, &data->labels, lane.outcome,
                              plain_weights(trainer, weights, lane.outcome), fold, scores);
    }
    return VFL_OK;
}

static vfl_status compare_candidates(vfl_trainer *trainer, uint64_t *best, vfl_run_record *record,
                                     vfl_error *err)
{
    const vfl_plan *plan = &trainer->problem.plan;
    const size_t count = vfl_plan_candidates(plan);
    vfl_arena *arena = &trainer->party->arena;
    double *lane_losses = VFL_NEW(arena, double, trainer->problem.lanes);
    double *means = VFL_NEW(arena, double, count);
    double *errors = VFL_NEW(arena, double, count);
    vfl_candidate *candidates = VFL_NEW(arena, vfl_candidate, count);

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(score_folds(trainer, lane_losses, err));
    if (trainer->guest) {
        *best = vfl_plan_choose(means, errors, plan, lane_losses);
        for (size_t k = 0; k < count; k++) {
            const vfl_lane lane = vfl_plan_lane(plan, vfl_plan_index(plan, 0, k, 0));
            candidates[k] = (vfl_candidate){lane.l2, lane.l1, means[k], errors[k], k == *best};
        }
        record->candidates = candidates;
        record->candidate_count = count;
    }
    return VFL_OK;
}

vfl_status vfl_choose_candidate(vfl_trainer *trainer, size_t *chosen, vfl_run_record *record,
                                vfl_error *err)
{
    uint64_t best = 0;

    if (trainer->problem.plan.folds > 0 && trainer->party->leader)
        VFL_TRY(compare_candidates(trainer, &best, record, err));
    VFL_TRY(vfl_problem_agree_on_candidate(&trainer->problem, trainer->party, &best, err));
    *chosen = best;
    return VFL_OK;
}

/* The same model, fitted in plaintext on the guest's columns alone. */
static vfl_status fit_baseline(vfl_trainer *trainer, vfl_arena *arena, double *w,
                               const vfl_model *model, vfl_error *err)
{
    const vfl_data *data = &trainer->data;
    const vfl_target *target = &data->training.target;
    double *y = VFL_NEW(arena, double, target->rows);
    double *weights = VFL_NEW(arena, double, (trainer->problem.terms.weighted ? target->rows : 0));

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t outcome = 0; outcome < trainer->problem.terms.outcomes; outcome++) {
        const vfl_glm_problem problem = {.x = &data->training.x,
                                         .y = y,
                                         .weight = plain_weights(trainer, weights, outcome),
                                         .offset = target->offset,
                                         .family = data->labels.family,
                                         .l2 = model->l2,
                                         .l1 = model->l1,
                                         .max_passes = BASELINE_PASSES};
        vfl_glm_result fit;

        for (size_t i = 0; i < target->rows; i++)
            y[i] = vfl_labels_response(&data->labels, outcome, target->y[i]);
        VFL_TRY(vfl_glm_fit(&fit, arena, &trainer->party->device, &problem, err));
        for (size_t j = 0; j < trainer->columns; j++)
            vfl_lane_row(trainer, w, outcome)[j] = fit.w[j];
    }
    return VFL_OK;
}

static vfl_status score_sample(vfl_trainer *trainer, vfl_scored *out, const vfl_sample *sample,
                               const double *w, const double *baseline, vfl_error *err)
{
    vfl_party *party = trainer->party;
    const size_t outcomes = trainer->problem.terms.outcomes;
    const vfl_span rows = {0, sample->x.rows};
    double *scores = NULL;

    out->target = sample->target;
    if (rows.count == 0)
        return VFL_OK;
    if (trainer->problem.terms.scoring) {
        VFL_TRY(vfl_own_scores(party, &scores, &sample->x, w, outcomes, err));
        VFL_TRY(vfl_score_rows(party, scores, outcomes, &sample->target, rows, err));
        out->scores = trainer->guest ? scores : NULL;
    }
    if (trainer->guest) {
        VFL_TRY(vfl_own_scores(party, &scores, &sample->x, baseline, outcomes, err));
        vfl_add_offsets(scores, outcomes, &sample->target, rows);
        out->baseline = scores;
    }
    return VFL_OK;
}

static vfl_status warn_of_clipping(vfl_trainer *trainer, const vfl_model *model, vfl_error *err)
{
    const size_t outcomes = trainer->problem.terms.outcomes;
    const size_t rows = trainer->problem.terms.rows;
    const double limit = vfl_score_limit(trainer->party->job);
    double *scores = NULL;
    size_t clipped = 0;

    VFL_TRY(vfl_own_scores(trainer->party, &scores, &trainer->data.training.x, model->w, outcomes,
                           err));
    for (size_t i = 0; i < rows; i++) {
        bool beyond = false;
        for (size_t outcome = 0; outcome < outcomes; outcome++)
            beyond |= fabs(scores[outcome * rows + i]) > limit;
        clipped += beyond;
    }
    if (clipped > 0)
        vfl_warn(trainer->party->notes,
                 "the scores of %zu row%s were clipped to %g in training, which matters only if "
                 "another party's scores cancel them; train.max_score raises the limit",
                 clipped, clipped == 1 ? "" : "s", limit);
    return VFL_OK;
}

vfl_status vfl_score_model(vfl_trainer *trainer, const vfl_model *model, vfl_run_record *record,
                           vfl_error *err)
{
    vfl_party *party = trainer->party;
    const vfl_data *data = &trainer->data;
    double *baseline =
        VFL_NEW(&party->arena, double, (trainer->problem.terms.outcomes * trainer->columns));
    uint64_t held_out = data->validation.x.rows;

    VFL_TRY(vfl_arena_check(&party->arena, err));
    if (trainer->problem.sharing == VFL_BY_SERIES)
        VFL_TRY(warn_of_clipping(trainer, model, err));
    if (trainer->guest) {
        vfl_arena arena = {0};
        const vfl_status status = fit_baseline(trainer, &arena, baseline, model, err);
        vfl_arena_free(&arena);
        VFL_TRY(status);
    }
    VFL_TRY(vfl_announce(party, VFL_ARBITER, "row-counts", &held_out, 1, sizeof held_out, err));
    if (trainer->problem.terms.scoring)
        vfl_note(party->notes, "scoring round: the guest learns the hosts' summed score for each "
                               "row (a host's allow_scoring key can refuse this)");
    VFL_TRY(score_sample(trainer, &record->training, &data->training, model->w, baseline, err));
    return score_sample(trainer, &record->validation, &data->validation, model->w, baseline, err);
}
