#include "fl/learn/objective.h"

#include "core/paillier/lanes.h"
#include "core/solver/vector.h"
#include "fl/mpc/sum.h"

#include <string.h>

#define MIN_VARIANCE 0x1p-16 /* keeps whitened columns within the range of an exponent */
#define MAX_LOSS 0x1p60
#define PARALLEL 50000

vfl_status vfl_objective_open(vfl_objective *out, vfl_problem *problem, vfl_error *err)
{
    vfl_arena *arena = &problem->arena;
    const size_t lanes = problem->lanes, size = lanes * problem->columns,
                 outcomes = problem->outcomes;
    const vfl_job *job = problem->party->job;

    *out = (vfl_objective){
        .problem = problem,
        .is = {.w = VFL_NEW(arena, double, size),
               .states = VFL_NEW(arena, uint8_t, lanes),
               .values = VFL_NEW(arena, double, lanes),
               .history = VFL_NEW(arena, double, job->train.max_passes),
               .moments = VFL_NEW(arena, vfl_moments,
                                  (job->train.solver == VFL_SOLVER_MINIBATCH ? size : 0)),
               .best = INFINITY,
               .cold = true},
        .work.problem = problem,
        .variances = VFL_NEW(arena, double, outcomes),
        .anchors = VFL_NEW(arena, double, (problem->batches * outcomes * problem->columns)),
        .constants = VFL_NEW(arena, double, outcomes),
        .intercepts = VFL_NEW(arena, double, outcomes),
        .pulls = VFL_NEW(arena, double, (outcomes * problem->columns)),
        .sample_constants = VFL_NEW(arena, double, outcomes),
        .active = VFL_NEW(arena, uint8_t, lanes),
        .gradient = VFL_NEW(arena, double, size),
        .sums = VFL_NEW(arena, double, size),
        .loss_shares = VFL_NEW(arena, vfl_u128, lanes + 1),
    };
    return vfl_arena_check(arena, err);
}

void vfl_objective_close(vfl_objective *objective)
{
    vfl_sample_free(&objective->sample);
    vfl_arena_free(&objective->work.arena);
    *objective = (vfl_objective){0};
}

static vfl_subset rows_of(const vfl_objective *objective, size_t batch)
{
    return batch == VFL_THE_SAMPLE ? objective->sample.subset
                                   : vfl_layout_batch(objective->problem->layout, batch);
}

/* At all the shards. */
static double count_of(const vfl_objective *objective, size_t batch)
{
    const vfl_problem *problem = objective->problem;

    return (double)(batch == VFL_THE_SAMPLE
                        ? objective->sample.rows
                        : vfl_span_part((vfl_span){0, problem->terms.rows}, batch, problem->batches)
                              .count);
}

/* The terms' sum for a row, or their integrals', under the model with no columns. */
static double at_start(const vfl_objective *objective, size_t outcome, size_t row, bool integral)
{
    const vfl_problem *problem = objective->problem;
    const vfl_response *response = &problem->responses[outcome];
    const double score =
        objective->intercepts[outcome] + (response->offset != NULL ? response->offset[row] : 0);
    double sum = 0;

    for (const vfl_term *term = problem->form.terms;
         term < problem->form.terms + problem->form.count; term++) {
        const double x = term->rate * score + term->shift;
        sum += vfl_row_factor(problem, response, row, term->a0, term->a1) *
               (integral ? vfl_shape_integral(term->shape, x) / term->rate
                         : vfl_shape_value(term->shape, x));
    }
    return sum;
}

/* For each outcome, the mean of x times what the guest knows of a row: its linear part, or its
 * terms at the start. */
static vfl_status multiply_known(vfl_objective *objective, double *out, size_t batch, bool linear,
                                 vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    vfl_layout *layout = problem->layout;
    vfl_multiplying task = {rows_of(objective, batch), .from = VFL_GUEST};
    const size_t rows = task.rows.span.count;

    for (size_t first = 0; first < problem->outcomes; first += task.lanes) {
        task.lanes = vfl_min(layout->capacity, problem->outcomes - first);
        VFL_TRY(vfl_rows_start(&objective->work, task.rows, task.lanes, err));
        task.shares = objective->work.values;
        task.out = vfl_row_of(objective, out, first);
#pragma omp parallel for if (rows > PARALLEL)
        for (size_t at = 0; at < (problem->guest ? task.lanes * rows : 0); at++) {
            const size_t outcome = first + at / rows, row = vfl_rows_number(&task.rows, at % rows);
            task.shares[at] =
                vfl_to_fixed(linear ? vfl_row_factor(problem, &problem->responses[outcome], row,
                                                     problem->form.b0, problem->form.b1)
                                    : at_start(objective, outcome, row, false),
                             VFL_SHARE_BITS);
        }
        VFL_TRY(layout->ops->multiply(layout, &task, err));
    }
    vfl_scale(out, 1 / count_of(objective, batch), out, problem->outcomes * problem->columns);
    if (isnan(vfl_norm_max(out, problem->outcomes * problem->columns)))
        return vfl_fail(err, VFL_EPROTO,
                        "a decrypted sum is past its bound: a ciphertext was garbled, or the key "
                        "is the wrong one");
    return VFL_OK;
}

static void describe_outcome(vfl_objective *objective, size_t outcome)
{
    const vfl_problem *problem = objective->problem;
    const vfl_response *response = &problem->responses[outcome];
    double mean = 0;

    for (size_t i = 0; i < response->rows && !problem->terms.noisy; i++)
        mean += (response->weight != NULL ? response->weight[i] : 1) * response->y[i] /
                (double)response->rows;
    if (problem->terms.noisy) /* nothing but the noisy sums may depend on the labels */
        mean = (vfl_row_of(objective, objective->anchors, outcome)[0] - problem->form.b0) /
               problem->form.b1;
    objective->intercepts[outcome] = vfl_null_intercept(problem, response, mean);
    objective->constants[outcome] = vfl_constant_loss(problem, response);
    objective->variances[outcome] = problem->form.information.shape == VFL_SHAPE_ONE
                                        ? problem->form.information.a0 / problem->terms.scale
                                    : problem->form.information.shape == VFL_SHAPE_SLOPE
                                        ? exp2(round(log2(fmax(mean * (1 - mean), MIN_VARIANCE))))
                                        : 1;
}

/* Every batch has the anchor of all the rows. */
static void anchor_on_noise(vfl_objective *objective)
{
    const vfl_problem *problem = objective->problem;

    for (size_t k = 0; k < problem->batches * problem->outcomes && problem->noisy.sums != NULL;
         k++) {
        double *anchor = vfl_row_of(objective, objective->anchors, k);
        vfl_matrix_means(&problem->data->training.x, anchor);
        vfl_scale(anchor, problem->form.b0, anchor, problem->columns);
        vfl_add_scaled(anchor, problem->form.b1 / (double)problem->terms.rows,
                       vfl_row_of(objective, problem->noisy.sums, k % problem->outcomes),
                       problem->columns);
    }
}

vfl_status vfl_objective_anchor(vfl_objective *objective, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    vfl_party *party = problem->party;
    const size_t outcomes = problem->outcomes;

    anchor_on_noise(objective);
    for (size_t batch = 0; batch < problem->batches && !problem->terms.noisy &&
                           (problem->form.b0 != 0 || problem->form.b1 != 0);
         batch++)
        VFL_TRY(multiply_known(objective,
                               vfl_row_of(objective, objective->anchors, batch * outcomes), batch,
                               true, err));
    for (size_t outcome = 0; outcome < outcomes && problem->guest && party->leader; outcome++)
        describe_outcome(objective, outcome);
    if (party->leader)
        VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "variances", objective->variances,
                              outcomes, sizeof(double), err));
    VFL_TRY(vfl_share(party, "variances", objective->variances, outcomes, sizeof(double), err));
    VFL_TRY(vfl_share(party, "coefficients", objective->intercepts, outcomes, sizeof(double), err));
    for (size_t lane = 0; lane < problem->lanes; lane++) {
        const double variance = objective->variances[vfl_lane_outcome(problem, lane)];
        if (!(variance >= MIN_VARIANCE && variance <= 2))
            return vfl_out_of_range(party, VFL_GUEST, "variances", err);
        if (problem->guest && objective->is.cold)
            vfl_row_of(objective, objective->is.w, lane)[0] =
                objective->intercepts[vfl_lane_outcome(problem, lane)];
    }
    return VFL_OK;
}

/* For each outcome: the mean of x times the terms at the start, and at the guest that of their
 * integrals. */
static vfl_status terms_at_start(vfl_objective *objective, double *out, double *losses,
                                 size_t batch, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    const vfl_subset subset = rows_of(objective, batch);
    const size_t rows = (size_t)count_of(objective, batch);
    bool alike = !problem->terms.weighted && !problem->terms.offset; /* in every row */
    double values[VFL_MAX_CLASSES];

    for (size_t k = 0; k < problem->form.count; k++)
        alike &= problem->form.terms[k].a1 == 0;
    for (size_t outcome = 0; outcome < problem->outcomes && problem->guest; outcome++) {
        double sum = 0;
#pragma omp parallel for reduction(+ : sum) if (!alike && rows > PARALLEL)
        for (size_t i = 0; i < (alike ? 1 : rows); i++)
            sum += at_start(objective, outcome, subset.index != NULL ? subset.index[i] : i, true);
        losses[outcome] = sum / (double)(alike ? 1 : rows);
        values[outcome] = at_start(objective, outcome, 0, false);
    }
    if (!alike) {
        objective->rows_evaluated += (double)rows;
        return multiply_known(objective, out, batch, false, err);
    }
    /* The hosts' columns are centred, so for them this says nothing but on a sample. There it is
     * the mean label, which their anchors have told them. */
    VFL_TRY(vfl_broadcast(problem->party, VFL_GUEST, VFL_GUEST, "start-residuals", values,
                          problem->outcomes, sizeof *values, err));
    if (vfl_has_data(problem->party))
        vfl_matrix_means(subset.x, out);
    for (size_t outcome = problem->outcomes; outcome-- > 0 && vfl_has_data(problem->party);)
        vfl_scale(vfl_row_of(objective, out, outcome), values[outcome], out, problem->columns);
    return VFL_OK;
}

vfl_status vfl_evaluate_start(vfl_objective *objective, double *values, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    const size_t size = problem->outcomes * problem->columns;
    double whole[VFL_MAX_CLASSES] = {0}, part[VFL_MAX_CLASSES] = {0};
    double *gradients = objective->sums;

    VFL_TRY(terms_at_start(objective, gradients, whole, 0, err));
    vfl_add_scaled(gradients, 1, objective->anchors, size);
    if (objective->sample.rows > 0)
        VFL_TRY(terms_at_start(objective, objective->pulls, part, VFL_THE_SAMPLE, err));
    for (size_t at = 0; at < size; at++)
        objective->pulls[at] = gradients[at] - objective->pulls[at];
    for (size_t lane = 0; lane < problem->lanes; lane++) {
        const size_t k = vfl_lane_outcome(problem, lane);
        memcpy(vfl_row_of(objective, objective->gradient, lane),
               vfl_row_of(objective, gradients, k), problem->columns * sizeof *gradients);
        if (!problem->guest)
            continue;
        values[lane] = objective->constants[k] +
                       vfl_row_of(objective, objective->anchors, k)[0] * objective->intercepts[k] +
                       whole[k];
        objective->sample_constants[k] =
            values[lane] -
            vfl_row_of(objective, objective->pulls, k)[0] * objective->intercepts[k] - part[k];
    }
    return VFL_OK;
}

double vfl_own_penalty(const vfl_objective *objective, size_t lane)
{
    const vfl_problem *problem = objective->problem;
    const vfl_penalty penalty = vfl_lane_penalty(problem, lane);
    const double *w = vfl_row_of(objective, objective->is.w, lane) + problem->guest;
    const size_t count = problem->columns - problem->guest;

    return penalty.l2 / 2 * vfl_dot(w, w, count) + penalty.l1 * vfl_norm_1(w, count);
}

/* At the leader, from X' times the shared terms. */
static void complete(vfl_objective *objective, size_t lane, size_t batch, const double *sums)
{
    const vfl_problem *problem = objective->problem;
    const size_t columns = problem->columns, skip = problem->guest,
                 outcome = vfl_lane_outcome(problem, lane);
    const double rows = count_of(objective, batch),
                 *w = vfl_row_of(objective, objective->is.w, lane);
    const double *anchor =
        batch == VFL_THE_SAMPLE
            ? vfl_row_of(objective, objective->pulls, outcome)
            : vfl_row_of(objective, objective->anchors, batch * problem->outcomes + outcome);
    double *gradient = vfl_row_of(objective, objective->gradient, lane);

    vfl_scale(gradient, 1 / rows, sums, columns);
    const double line =
        problem->form.terms->shape == VFL_SHAPE_LINE ? vfl_dot(gradient, w, columns) / 2 : 0;
    const double loss =
        rows * (vfl_dot(anchor, w, columns) + line + vfl_own_penalty(objective, lane));
    objective->loss_shares[lane] += (vfl_u128)vfl_to_fixed(
        fabs(loss) < MAX_LOSS ? loss : MAX_LOSS / VFL_MAX_PARTIES, VFL_LOSS_BITS);
    vfl_add_scaled(gradient, 1, anchor, columns);
    vfl_add_scaled(gradient + skip, vfl_lane_penalty(problem, lane).l2, w + skip, columns - skip);
}

static vfl_status evaluate_group(vfl_objective *objective, const size_t *lanes, size_t count,
                                 size_t batch, vfl_precision precision, vfl_error *err)
{
    vfl_problem *problem = objective->problem;
    vfl_row_work *work = &objective->work;
    vfl_multiplying task = {rows_of(objective, batch), count, VFL_EVERYONE, .out = objective->sums};
    vfl_u128 losses[VFL_MAX_CLASSES] = {0};

    VFL_TRY(vfl_rows_start(work, task.rows, count, err));
    for (size_t l = 0; l < count; l++)
        VFL_TRY(vfl_rows_score(
            work, l,
            problem->guest ? &problem->responses[vfl_lane_outcome(problem, lanes[l])] : NULL,
            batch == VFL_THE_SAMPLE ? objective->sample.dense : problem->dense,
            vfl_row_of(objective, objective->is.w, lanes[l]), err));
    VFL_TRY(vfl_rows_share_terms(work, precision, losses, err));
    task.shares = work->values;
    VFL_TRY(problem->layout->ops->multiply(problem->layout, &task, err));
    for (size_t l = 0; l < count; l++) {
        objective->loss_shares[lanes[l]] += losses[l];
        if (problem->party->leader && vfl_has_data(problem->party))
            complete(objective, lanes[l], batch, vfl_row_of(objective, objective->sums, l));
    }
    return VFL_OK;
}

vfl_status vfl_evaluate(vfl_objective *objective, size_t batch, vfl_precision precision,
                        vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    size_t lanes[VFL_MAX_CLASSES], count = 0;

    VFL_TRY(vfl_share(problem->party, "coefficients", objective->is.w,
                      problem->lanes * problem->columns, sizeof(double), err));
    objective->rows_evaluated += count_of(objective, batch);
    for (size_t lane = 0; lane < problem->lanes; lane++) {
        if (objective->active[lane])
            lanes[count++] = lane;
        if (count == vfl_min(problem->layout->capacity, VFL_COUNT(lanes)) ||
            (count > 0 && lane + 1 == problem->lanes)) {
            VFL_TRY(evaluate_group(objective, lanes, count, batch, precision, err));
            count = 0;
        }
    }
    return VFL_OK;
}

vfl_status vfl_total_losses(vfl_objective *objective, double *values, bool sampled, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    const size_t lanes = problem->lanes;
    const double rows = (double)(sampled ? objective->sample.rows : problem->terms.rows);
    vfl_u128 *shares = objective->loss_shares;

    shares[lanes] = objective->work.clipped;
    objective->work.clipped = false;
    VFL_TRY(vfl_gather(problem->party, "partial-losses", shares, lanes + 1, err));
    if (problem->party->leader)
        VFL_TRY(
            vfl_sum_integers(problem->party, VFL_GUEST, "masked-losses", shares, lanes + 1, err));
    for (size_t lane = 0; lane < lanes && problem->guest; lane++)
        if (objective->active[lane])
            values[lane] = (sampled ? objective->sample_constants
                                    : objective->constants)[vfl_lane_outcome(problem, lane)] +
                           ldexp((double)(vfl_i128)shares[lane], -VFL_LOSS_BITS) / rows;
    objective->clipped = problem->guest && shares[lanes] != 0;
    memset(shares, 0, (lanes + 1) * sizeof *shares);
    return VFL_OK;
}
