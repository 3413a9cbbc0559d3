/* The step that every solver repeats: X'(mean(z) - y) for a group of lanes, where z is the sum of
 * the parties' scores. Each party shares the mean row by row, the sweep turns the shares into
 * [[X'd]], and the arbiter decrypts that under a mask. */
#include "core/solver/vector.h"
#include "fl/protocol/decrypt.h"
#include "fl/protocol/shares.h"
#include "fl/protocol/sweep.h"
#include "fl/train/trainer.h"

#include <string.h>

#define MAX_LINEAR_SCORE 0x1p20 /* what the lanes have room for */
#define MAX_CLIPPED_SCORE 0x1p40
#define MAX_FACTOR 0x1p31

/* What a sweep multiplies X by. */
typedef enum {
    RESIDUAL, /* mean(z) - y */
    ANCHOR,   /* the same without the part that depends on z, so that only the guest contributes */
    LOSS,     /* the loss shares that the last sweep left in row_losses */
} sweep_of;

typedef struct {
    vfl_trainer *trainer;
    const vfl_group *group;
    vfl_span rows;
    sweep_of what;
} evaluation;

static vfl_status diverged(const vfl_trainer *trainer, vfl_error *err)
{
    return vfl_fail(err, VFL_ENUMERIC, "the fit has diverged; %s",
                    trainer->party->job->train.solver == VFL_SOLVER_MINIBATCH
                        ? "lower train.learning_rate"
                        : "raise model.l2, or look for extreme cells with vfl check");
}

static vfl_status compute_scores(const evaluation *task, vfl_error *err)
{
    vfl_trainer *trainer = task->trainer;
    const vfl_span rows = task->rows;
    const bool clipped = trainer->problem.sharing == VFL_BY_SERIES;

    for (size_t l = 0; l < task->group->count; l++) {
        const size_t lane = task->group->lane[l];
        const vfl_span held_out = vfl_problem_lane(&trainer->problem, lane).held_out;
        double *scores = trainer->scores + l * rows.count;

        VFL_TRY(vfl_dense_scores(trainer->data.dense, scores,
                                 vfl_lane_row(trainer, trainer->w, lane), 1, rows.first, rows.count,
                                 err));
        for (size_t i = held_out.first; i < held_out.first + held_out.count; i++)
            if (vfl_span_holds(rows, i))
                scores[i - rows.first] = 0;
        if (!(vfl_norm_max(scores, rows.count) < (clipped ? MAX_CLIPPED_SCORE : MAX_LINEAR_SCORE)))
            return diverged(trainer, err);
    }
    return VFL_OK;
}

vfl_status vfl_poisson_factors(vfl_trainer *trainer, size_t lane, vfl_span rows, vfl_error *err)
{
    const vfl_span held_out = vfl_problem_lane(&trainer->problem, lane).held_out;
    const double *offset = trainer->data.training.target.offset;
    const uint64_t *weights = trainer->weights;

    for (size_t i = 0; i < rows.count; i++) {
        const size_t row = rows.first + i;
        double factor = exp(trainer->scores[i] + (offset != NULL ? offset[row] : 0));

        if (weights != NULL)
            factor *= (double)weights[row] / (1 << VFL_WEIGHT_BITS);
        if (vfl_span_holds(held_out, row))
            factor = 0;
        if (!(factor < MAX_FACTOR))
            return diverged(trainer, err);
        trainer->factors[i] = (uint64_t)vfl_to_fixed(factor, VFL_SHARE_BITS);
    }
    return VFL_OK;
}

/* The series covers clipped scores. Beyond the clip the loss grows by half the excess, on top of
 * its linear part; the line search fails without that. */
static vfl_status share_by_series(const evaluation *task, size_t l, vfl_span chunk, vfl_error *err)
{
    vfl_trainer *trainer = task->trainer;
    const size_t lane = task->group->lane[l];
    const vfl_span held_out = vfl_problem_lane(&trainer->problem, lane).held_out;
    const size_t at = l * task->rows.count + (chunk.first - task->rows.first);
    const bool kept = vfl_problem_sweeps_loss(&trainer->problem);
    const double limit = vfl_score_limit(trainer->party->job);
    vfl_i128 *losses = trainer->row_losses + (kept ? at : 0);

    VFL_TRY(
        vfl_shares_take(trainer->party, trainer->values + l * chunk.count, losses, l, chunk, err));
    for (size_t i = 0; i < chunk.count; i++) {
        const double excess = fabs(trainer->scores[at + i]) - limit;
        if (excess > 0)
            losses[i] += vfl_to_fixed(excess / 2, VFL_SHARE_BITS);
        if (!kept && !vfl_span_holds(held_out, chunk.first + i))
            trainer->loss_shares[lane] += (vfl_u128)losses[i];
    }
    return VFL_OK;
}

/* Fill lane l of trainer->values with our additive shares, before the label and the weight. */
static vfl_status share_lane(const evaluation *task, size_t l, vfl_span chunk, vfl_error *err)
{
    vfl_trainer *trainer = task->trainer;
    const size_t at = l * task->rows.count + (chunk.first - task->rows.first);
    const double slope = trainer->party->job->model.taylor ? 0.25 : 1;
    vfl_i128 *values = trainer->values + l * chunk.count;

    if (task->what == LOSS) {
        memcpy(values, trainer->row_losses + at, chunk.count * sizeof *values);
    } else if (task->what == ANCHOR || trainer->problem.sharing == VFL_BY_PRODUCT) {
        memset(values, 0, chunk.count * sizeof *values);
    } else if (trainer->problem.sharing == VFL_BY_SUM) {
        for (size_t i = 0; i < chunk.count; i++)
            values[i] = vfl_to_fixed(slope * trainer->scores[at + i], VFL_SHARE_BITS);
    } else {
        return share_by_series(task, l, chunk, err);
    }
    return VFL_OK;
}

/* One plaintext for each row: the lanes' shares, less the label at the guest, times the weight. */
static void pack(const evaluation *task, vfl_span chunk, size_t words)
{
    const vfl_trainer *trainer = task->trainer;
    const vfl_problem *problem = &trainer->problem;
    const bool labelled = trainer->guest && task->what != LOSS;
    const double mean_at_zero = problem->job->model.family == VFL_BINOMIAL ? 0.5 : 0;
    vfl_lane lanes[VFL_MAX_GROUP] = {0};

    for (size_t l = 0; l < task->group->count; l++)
        lanes[l] = vfl_problem_lane(problem, task->group->lane[l]);
    const uint64_t *weights = vfl_row_weights(trainer, lanes[0].outcome);
    const size_t shift = problem->gradient.fraction_bits - VFL_FEATURE_BITS - VFL_SHARE_BITS -
                         (problem->terms.weighted ? VFL_WEIGHT_BITS : 0);

#pragma omp parallel for if (chunk.count * task->group->count > 65536)
    for (size_t i = 0; i < chunk.count; i++) {
        const size_t row = chunk.first + i;
        uint64_t *plain = trainer->plain + i * words;

        memset(plain, 0, words * sizeof *plain);
        for (size_t l = 0; l < task->group->count; l++) {
            vfl_i128 value = trainer->values[l * chunk.count + i];
            if (labelled)
                value += vfl_to_fixed(mean_at_zero - vfl_response(trainer, lanes[l].outcome, row),
                                      VFL_SHARE_BITS);
            if (!vfl_span_holds(lanes[l].held_out, row))
                vfl_plain_add(plain, words, value, shift + l * problem->gradient.bits);
        }
        if (weights != NULL)
            mpn_mul_1(plain, plain, (mp_size_t)words, weights[row]);
    }
}

static vfl_status contribute_factors(const evaluation *task, vfl_span chunk, vfl_error *err)
{
    vfl_party *party = task->trainer->party;
    const uint64_t *factors = task->trainer->factors + (chunk.first - task->rows.first);

    if (party->self != VFL_FIRST_HOST)
        return vfl_relay_product(party, party->self - 1, factors, chunk.count, err);
    VFL_TRY(party->cipher->ops->encrypt(party->cipher, party->mine, factors, 1, chunk.count,
                                        VFL_BY_TABLE, err));
    return vfl_relay_onward(party, chunk.count, err);
}

static vfl_status contribute(void *context, vfl_span chunk, vfl_error *err)
{
    const evaluation *task = context;
    vfl_trainer *trainer = task->trainer;
    vfl_party *party = trainer->party;
    const size_t words = vfl_lanes_words(trainer->problem.gradient, task->group->count);

    if (!trainer->guest && task->what == ANCHOR)
        return VFL_OK;
    if (!trainer->guest && trainer->problem.sharing == VFL_BY_PRODUCT)
        return contribute_factors(task, chunk, err);
    for (size_t l = 0; l < task->group->count; l++)
        VFL_TRY(share_lane(task, l, chunk, err));
    pack(task, chunk, words);
    return party->cipher->ops->encrypt(party->cipher, party->mine, trainer->plain, words,
                                       chunk.count, VFL_BY_TABLE, err);
}

/* Sweep, and leave the leader's first `count` sums for each lane in `sums`. */
static vfl_status sweep_and_reveal(evaluation *task, size_t batch, double *sums, size_t count,
                                   vfl_error *err)
{
    vfl_trainer *trainer = task->trainer;
    vfl_party *party = trainer->party;
    const size_t outcome = vfl_problem_lane(&trainer->problem, task->group->lane[0]).outcome;
    const uint64_t *weights = vfl_row_weights(trainer, outcome);
    vfl_sweep sweep = {.rows = task->rows,
                       .product = trainer->products[batch],
                       .contribute = contribute,
                       .context = task,
                       .senders = {VFL_FIRST_HOST, vfl_party_hosts(party)},
                       .guest_only = task->what == LOSS,
                       .exponents = weights != NULL ? weights + task->rows.first : NULL};

    if (task->what == ANCHOR) {
        sweep.senders.count = 0;
    } else if (trainer->problem.sharing == VFL_BY_PRODUCT) {
        sweep.senders = (vfl_span){party->job->party_count - 1, 1};
        sweep.exponents = trainer->factors;
    }
    VFL_TRY(vfl_sweep_run(party, &sweep, err));
    if (sweep.guest_only && !trainer->guest)
        return VFL_OK;
    return vfl_reveal(party, sums, count, trainer->problem.gradient, task->group->count, err);
}

/* The guest's first column is all ones, so its sum is that of the weighted loss shares. */
static vfl_status weigh_losses(evaluation *task, size_t batch, vfl_error *err)
{
    double sums[VFL_MAX_GROUP] = {0};

    task->what = LOSS;
    VFL_TRY(sweep_and_reveal(task, batch, sums, 1, err));
    for (size_t l = 0; l < task->group->count; l++)
        task->trainer->loss_shares[task->group->lane[l]] +=
            (vfl_u128)vfl_to_fixed(sums[l], VFL_SHARE_BITS);
    return VFL_OK;
}

static vfl_status evaluate_group(evaluation *task, size_t batch, double *out, vfl_error *err)
{
    vfl_trainer *trainer = task->trainer;
    const vfl_problem *problem = &trainer->problem;
    const vfl_group *group = task->group;
    const bool residual = task->what == RESIDUAL;

    if (residual)
        VFL_TRY(compute_scores(task, err));
    if (residual && problem->sharing == VFL_BY_SERIES)
        VFL_TRY(vfl_shares_begin(trainer->party, VFL_SERIES_MEAN, task->rows, group->count,
                                 trainer->scores, err));
    if (residual && problem->sharing == VFL_BY_PRODUCT)
        VFL_TRY(vfl_poisson_factors(trainer, group->lane[0], task->rows, err));
    VFL_TRY(sweep_and_reveal(task, batch, trainer->sums, trainer->columns, err));

    for (size_t l = 0; l < group->count; l++)
        vfl_scale(vfl_lane_row(trainer, out, group->lane[l]),
                  1 / vfl_batch_weight(trainer, group->lane[l], batch),
                  vfl_lane_row(trainer, trainer->sums, l), trainer->columns);
    return residual && vfl_problem_sweeps_loss(problem) ? weigh_losses(task, batch, err) : VFL_OK;
}

static vfl_status evaluate_active(vfl_trainer *trainer, sweep_of what, size_t batch, double *out,
                                  vfl_error *err)
{
    const vfl_span rows = vfl_problem_batch(&trainer->problem, batch);

    for (vfl_group group = {0};
         vfl_problem_next_group(&trainer->problem, trainer->active, &group);) {
        evaluation task = {trainer, &group, vfl_party_rows(trainer->party, rows), what};
        VFL_TRY(evaluate_group(&task, batch, out, err));
    }
    return VFL_OK;
}

vfl_status vfl_find_anchors(vfl_trainer *trainer, vfl_error *err)
{
    for (size_t batch = 0; batch < trainer->problem.batches; batch++)
        VFL_TRY(evaluate_active(
            trainer, ANCHOR, batch,
            vfl_lane_row(trainer, trainer->anchors, batch * trainer->problem.lanes), err));
    return VFL_OK;
}

vfl_status vfl_evaluate(vfl_trainer *trainer, size_t batch, vfl_error *err)
{
    const size_t lanes = trainer->problem.lanes;
    const size_t skip = trainer->guest;

    VFL_TRY(vfl_share(trainer->party, "coefficients", trainer->w, lanes * trainer->columns,
                      sizeof *trainer->w, err));
    VFL_TRY(evaluate_active(trainer, RESIDUAL, batch, trainer->gradient, err));
    for (size_t lane = 0; lane < lanes && trainer->party->leader; lane++) {
        if (!trainer->active[lane])
            continue;
        vfl_add_known_loss(trainer, lane, batch);
        vfl_add_scaled(vfl_lane_row(trainer, trainer->gradient, lane) + skip,
                       vfl_problem_lane(&trainer->problem, lane).l2,
                       vfl_lane_row(trainer, trainer->w, lane) + skip, trainer->columns - skip);
    }
    return VFL_OK;
}
