#include "fl/run/evaluate.h"

#include "core/solver/vector.h"
#include "fl/learn/models.h"
#include "fl/mpc/sum.h"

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
    if (form->b0 != 0 || form->b1 != 0) {
        VFL_TRY(vfl_rows_share(work, gaussian ? &square : &line, VFL_FINE, NULL, err));
        *loss +=
            vfl_rows_total(work->values, own, gaussian ? 0.5 / (RESIDUAL_GAIN * RESIDUAL_GAIN) : 1);
    }
    return gaussian ? VFL_OK
                    : vfl_rows_share_terms(work, form->terms->a1 != 0 ? VFL_FINEST : VFL_FINE, loss,
                                           err);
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

/* It is the sum of y^2 mean^-power, -2 y mean^(1 - power) and mean^(2 - power), on a scale on which
 * the last is near 1. */
static vfl_status find_squares(double *out, vfl_objective *objective, vfl_problem *problem,
                               vfl_row_work *work, vfl_arena *arena, vfl_dense *dense,
                               vfl_judged rows, vfl_error *err)
{
    vfl_party *party = problem->party;
    const vfl_subset subset = {0, &rows.encoded->x, vfl_party_rows(party, (vfl_span){0, rows.rows}),
                               NULL};
    const double power = *out;
    const vfl_term terms[] = {{VFL_SHAPE_EXP, -power, .a1 = 1},
                              {VFL_SHAPE_EXP, 1 - power, .a1 = -2},
                              {VFL_SHAPE_EXP, 2 - power, .a0 = 1}};
    double *squares = VFL_NEW(arena, double, (problem->guest ? rows.rows : 0)), known = 0;
    vfl_response plain = {0};
    vfl_u128 share = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    if (problem->guest) {
        VFL_TRY(vfl_response_of(&plain, arena, problem, &rows.encoded->target, 0, false, err));
        problem->terms.scale = pow(vfl_target_mean(&problem->data->training.target), 2 - power);
    }
    for (size_t i = 0; i < plain.rows; i++)
        squares[i] = plain.y[i] * plain.y[i];
    const vfl_response squared = {plain.rows, squares, plain.weight, plain.offset};
    VFL_TRY(vfl_rows_start(work, subset, 1, err));
    VFL_TRY(vfl_rows_score(work, 0, &plain, dense, objective->is.w, err));
    for (const vfl_term *term = terms; term < terms + VFL_COUNT(terms); term++) {
        work->responses[0] = term == terms ? &squared : &plain;
        for (size_t i = 0; i < plain.rows && term->rate == 0; i++)
            known += vfl_row_factor(problem, work->responses[0], i, term->a0, term->a1);
        if (term->rate == 0)
            continue;
        VFL_TRY(vfl_rows_share(work, term, VFL_FINE, NULL, err));
        share += vfl_rows_total(work->values, vfl_has_data(party) ? subset.span.count : 0, 1);
    }
    VFL_TRY(vfl_gather(party, "partial-losses", &share, 1, err));
    if (party->leader)
        VFL_TRY(vfl_sum_integers(party, VFL_GUEST, "masked-losses", &share, 1, err));
    *out = fmax(known + ldexp((double)(vfl_i128)share, -VFL_LOSS_BITS), 0) / (double)rows.rows *
           problem->terms.scale;
    return VFL_OK;
}

static vfl_status sum_over(double *out, vfl_objective *objective, vfl_judged rows, bool squares,
                           vfl_error *err)
{
    vfl_problem exact = *objective->problem; /* never the Taylor loss */
    vfl_row_work work = {.problem = &exact};
    vfl_arena arena = {0};
    vfl_dense *dense = NULL;

    exact.form = vfl_form_of(vfl_job_distribution(exact.party->job));
    VFL_TRY(vfl_share(exact.party, "coefficients", objective->is.w, exact.lanes * exact.columns,
                      sizeof(double), err));
    if (vfl_has_data(exact.party))
        VFL_TRY(vfl_dense_open(&dense, VFL_CPU, &rows.encoded->x, err));
    const vfl_status status = (squares ? find_squares : find_losses)(out, objective, &exact, &work,
                                                                     &arena, dense, rows, err);
    vfl_dense_close(dense);
    vfl_arena_free(&work.arena);
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_mean_losses(double *out, vfl_objective *objective, vfl_judged rows, vfl_error *err)
{
    return sum_over(out, objective, rows, false, err);
}

vfl_status vfl_mean_squared_error(double *out, vfl_objective *objective, vfl_judged rows,
                                  double power, vfl_error *err)
{
    *out = power;
    return sum_over(out, objective, rows, true, err);
}

vfl_status vfl_own_scores(double **out, vfl_arena *arena, const vfl_objective *objective,
                          const vfl_encoded *rows, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    double *w = VFL_NEW(arena, double, (problem->outcomes * problem->columns));

    VFL_TRY(vfl_arena_check(arena, err));
    if (!vfl_has_data(problem->party))
        return VFL_OK;
    for (size_t k = 0; k < problem->outcomes; k++)
        vfl_true_coefficients(problem, vfl_row_of(objective, w, k),
                              vfl_row_of(objective, objective->is.w, k));
    return vfl_encoded_scores(out, arena, rows, (vfl_span){0, rows->x.rows}, w, problem->outcomes,
                              err);
}

static vfl_status rank(const vfl_metrics **out, const vfl_problem *problem, vfl_ranking task,
                       vfl_error *err)
{
    vfl_labels labels = problem->data->labels;

    labels.classes.count = problem->terms.classes;
    task.labels = &labels;
    if (problem->guest)
        task.few_share =
            vfl_crowd_of(task.target->weight, task.group, (vfl_rows){task.rows, NULL}).few_share;
    task.weighted |= problem->terms.weighted;
    task.arena = &problem->data->arena;
    task.out = VFL_NEW(task.arena, vfl_metrics, 1);
    VFL_TRY(vfl_arena_check(task.arena, err));
    *out = problem->guest ? task.out : NULL;
    return problem->scheme->rank(problem->party, &task, err);
}

/* With an exposure, rows are ranked as rates that weigh as much as their exposures. */
static vfl_status rank_rows(const vfl_metrics **out, vfl_arena *arena,
                            const vfl_objective *objective, vfl_judged rows, bool paired,
                            vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    const bool rates =
        problem->terms.offset && vfl_family_of(problem->party->job->model.family)->log_link;
    const vfl_target *given = &rows.encoded->target;
    vfl_encoded ranked = *rows.encoded;
    double *scores = NULL, *own_rates = VFL_NEW(arena, double, (rates ? rows.rows : 0));

    if (rates && problem->guest)
        ranked.target = (vfl_target){rows.rows, VFL_NEW(arena, double, rows.rows),
                                     VFL_NEW(arena, double, rows.rows), NULL};
    VFL_TRY(vfl_own_scores(&scores, arena, objective, &ranked, err));
    for (size_t i = 0; i < rows.rows && rates && problem->guest; i++) {
        own_rates[i] = rows.baseline[i] - given->offset[i];
        ranked.target.y[i] = given->y[i] / exp(given->offset[i]);
        ranked.target.weight[i] =
            (given->weight != NULL ? given->weight[i] : 1) * exp(given->offset[i]);
    }
    return rank(out, problem,
                (vfl_ranking){rows.rows, .target = &ranked.target, .scores = scores,
                              .weighted = rates,
                              .thorough = rows.encoded != &problem->data->training,
                              .baseline = rates ? own_rates : rows.baseline, .group = rows.group,
                              .paired = paired},
                err);
}

vfl_status vfl_measure(const vfl_metrics **out, vfl_objective *objective, vfl_judged rows,
                       const double *losses, bool whole, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    const vfl_job *job = problem->party->job;
    const bool binomial = job->model.family == VFL_BINOMIAL,
               summed = !binomial || (job->two_party && (whole || problem->outcomes > 1));
    double found[VFL_MAX_CLASSES] = {0}, squared_error = NAN;
    vfl_arena arena = {0};

    if (summed && losses == NULL)
        VFL_TRY(vfl_mean_losses(found, objective, rows, err));
    if (whole && vfl_family_of(job->model.family)->log_link)
        VFL_TRY(vfl_mean_squared_error(&squared_error, objective, rows, 0, err));
    if (!problem->party->leader)
        return VFL_OK;
    const bool paired = binomial && whole && rows.encoded == &problem->data->validation;
    const vfl_status status =
        binomial || whole ? rank_rows(out, &arena, objective, rows, paired, err) : VFL_OK;
    vfl_arena_free(&arena);
    if (status != VFL_OK || !problem->guest || !summed)
        return status;

    vfl_metrics *metrics = VFL_NEW(&problem->data->arena, vfl_metrics, 1);
    VFL_TRY(vfl_arena_check(&problem->data->arena, err));
    *metrics = binomial || whole ? **out : vfl_metrics_unknown(&rows.encoded->target);
    vfl_metrics_set_losses(metrics, &problem->data->labels, &rows.encoded->target,
                           losses != NULL ? losses : found, squared_error);
    *out = metrics;
    return VFL_OK;
}

static vfl_status rank_book(vfl_run_record *record, vfl_arena *arena, vfl_objective *objective,
                            vfl_judged rows, size_t book_rows, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    double *own = NULL;

    VFL_TRY(vfl_own_scores(&own, arena, objective, rows.encoded, err));
    double *scores = problem->guest
                         ? vfl_book_scores(arena, record, own, rows.rows, problem->outcomes)
                         : VFL_NEW(arena, double, (problem->outcomes * book_rows));
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t k = 0; k < problem->outcomes && own != NULL; k++)
        memcpy(scores + k * book_rows, own + k * rows.rows, rows.rows * sizeof *own);
    return rank(&record->book.metrics, problem,
                (vfl_ranking){book_rows, .target = &record->book.target, .scores = scores,
                              .thorough = true, .baseline = record->book.baseline,
                              .joined_rows = problem->terms.noisy ? rows.rows : 0},
                err);
}

vfl_status vfl_measure_book(vfl_run_record *record, vfl_objective *objective, vfl_judged rows,
                            size_t book_rows, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = rank_book(record, &arena, objective, rows, book_rows, err);

    vfl_arena_free(&arena);
    return status;
}
