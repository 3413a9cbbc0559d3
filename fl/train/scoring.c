#include "fl/train/scoring.h"

#include "core/solver/vector.h"
#include "fl/fit/models.h"
#include "fl/protocol/sum.h"

#include <string.h>

/* A close fit's squared residuals would be lost in a share's last place. */
#define RESIDUAL_GAIN 64.0

/* Add our shares of one lane's summed loss, but for its constant. */
static vfl_status share_loss(vfl_u128 *loss, vfl_row_work *work, const vfl_form *form,
                             vfl_error *err)
{
    const vfl_problem *problem = work->problem;
    const size_t own = vfl_has_data(problem->party) ? work->subset.span.count : 0;
    const bool gaussian = problem->party->job->model.family == VFL_GAUSSIAN;
    const vfl_term square = {VFL_SHAPE_SQUARE, RESIDUAL_GAIN, .a0 = 1},
                   line = {VFL_SHAPE_LINE, 1, .a0 = form->b0, .a1 = form->b1};

    for (size_t i = 0; i < own && gaussian && problem->guest; i++)
        work->scores[i] -= work->responses[0]->y[work->subset.span.first + i];
    VFL_TRY(vfl_rows_share(work, gaussian ? &square : &line, VFL_FINE, NULL, err));
    *loss +=
        vfl_rows_total(work->values, own, gaussian ? 0.5 / (RESIDUAL_GAIN * RESIDUAL_GAIN) : 1);
    for (size_t k = 0; k < form->count && !gaussian; k++)
        VFL_TRY(vfl_rows_share(work, &form->terms[k], VFL_FINE, loss, err));
    return VFL_OK;
}

static vfl_status find_losses(double *out, vfl_objective *objective, vfl_problem *problem,
                              vfl_row_work *work, vfl_arena *arena, vfl_dense *dense,
                              vfl_judged rows, vfl_error *err)
{
    vfl_party *party = problem->party;
    const vfl_subset subset = {0, &rows.encoded->x, vfl_party_rows(party, (vfl_span){0, rows.rows}),
                               NULL};
    vfl_u128 *shares = VFL_NEW(arena, vfl_u128, problem->lanes);
    vfl_response *responses = VFL_NEW(arena, vfl_response, problem->outcomes);
    double largest = 1;

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t k = 0; k < problem->outcomes && problem->guest; k++) {
        VFL_TRY(vfl_response_of(&responses[k], arena, problem, &rows.encoded->target, k,
                                rows.as_fitted && party->job->model.balanced, err));
        for (size_t i = 0; i < rows.rows; i++)
            largest =
                fmax(largest, vfl_row_factor(problem, &responses[k], i, problem->form.terms->a0,
                                             problem->form.terms->a1));
    }
    problem->terms.factor_bits = (uint64_t)fmin(2 * ceil(log2(largest) / 2), 30);
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "factor-bound",
                          &problem->terms.factor_bits, 1, sizeof(uint64_t), err));
    if (problem->terms.factor_bits > 30)
        return vfl_out_of_range(party, VFL_GUEST, "factor-bound", err);
    VFL_TRY(vfl_share(party, "coefficients", objective->is.w, problem->lanes * problem->columns,
                      sizeof(double), err));
    for (size_t lane = 0; lane < problem->lanes; lane++) {
        vfl_response response = responses[vfl_lane_outcome(problem, lane)];
        VFL_TRY(vfl_rows_start(work, subset, 1, err));
        VFL_TRY(vfl_rows_score(work, 0, &response, dense,
                               vfl_row_of(objective, objective->is.w, lane), err));
        VFL_TRY(share_loss(&shares[lane], work, &problem->form, err));
    }
    VFL_TRY(vfl_gather(party, "partial-losses", shares, problem->lanes, err));
    if (party->leader)
        VFL_TRY(vfl_sum_integers(party, VFL_GUEST, "masked-losses", shares, problem->lanes, err));
    for (size_t lane = 0; lane < problem->lanes && problem->guest; lane++) {
        vfl_response response = responses[vfl_lane_outcome(problem, lane)];
        response.offset = NULL; /* the line has had it */
        const double constant =
            party->job->model.family == VFL_GAUSSIAN ? 0 : vfl_constant_loss(problem, &response);
        out[lane] = vfl_true_loss(problem,
                                  constant + ldexp((double)(vfl_i128)shares[lane], -VFL_LOSS_BITS) /
                                                 (double)rows.rows);
    }
    return VFL_OK;
}

vfl_status vfl_mean_losses(double *out, vfl_objective *objective, vfl_judged rows, vfl_error *err)
{
    vfl_problem exact = *objective->problem; /* never the Taylor loss */
    vfl_row_work work = {.problem = &exact};
    vfl_arena arena = {0};
    vfl_dense *dense = NULL;

    exact.form = vfl_family_of(exact.party->job->model.family)->form();
    if (vfl_has_data(exact.party))
        VFL_TRY(vfl_dense_open(&dense, VFL_CPU, &rows.encoded->x, err));
    const vfl_status status = find_losses(out, objective, &exact, &work, &arena, dense, rows, err);
    vfl_dense_close(dense);
    vfl_arena_free(&work.arena);
    vfl_arena_free(&arena);
    return status;
}

static vfl_status rank(vfl_metrics *out, vfl_arena *arena, const vfl_problem *problem,
                       const double *w, vfl_judged rows, vfl_error *err)
{
    vfl_dataset *data = problem->data;
    const vfl_labels labels = {data->labels.family,
                               {problem->terms.classes, data->labels.classes.items}};
    double *scores = NULL;

    if (vfl_has_data(problem->party))
        VFL_TRY(vfl_encoded_scores(&scores, arena, rows.encoded, (vfl_span){0, rows.rows}, w,
                                   problem->outcomes, err));
    const vfl_ranking task = {rows.rows,
                              &labels,
                              &rows.encoded->target,
                              scores,
                              problem->terms.weighted,
                              rows.encoded != &data->training,
                              &data->arena,
                              out};
    return problem->scheme->rank(problem->party, &task, err);
}

vfl_status vfl_measure(const vfl_metrics **out, vfl_objective *objective, const double *w,
                       vfl_judged rows, double *losses, bool known, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    const vfl_job *job = problem->party->job;
    const bool ranking_is_exact = !job->two_party && job->model.family == VFL_BINOMIAL;
    vfl_metrics *metrics = VFL_NEW(&problem->data->arena, vfl_metrics, 1);
    vfl_arena arena = {0};

    VFL_TRY(vfl_arena_check(&problem->data->arena, err));
    if (!known && !ranking_is_exact)
        VFL_TRY(vfl_mean_losses(losses, objective, rows, err));
    if (!problem->party->leader)
        return VFL_OK;
    const vfl_status status = rank(metrics, &arena, problem, w, rows, err);
    vfl_arena_free(&arena);
    if (status == VFL_OK && problem->guest && !ranking_is_exact)
        vfl_metrics_set_losses(metrics, &problem->data->labels, &rows.encoded->target, losses);
    *out = problem->guest ? metrics : NULL;
    return status;
}
