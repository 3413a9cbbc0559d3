#include "core/model/plan.h"

#include <math.h>
#include <sodium.h>
#include <string.h>

vfl_status vfl_rows_shuffle(vfl_rows *rows, vfl_arena *arena, uint64_t seed, vfl_error *err)
{
    uint8_t key[randombytes_SEEDBYTES] = {0};
    uint32_t *index = VFL_NEW(arena, uint32_t, rows->count);
    uint64_t *draws = VFL_NEW(arena, uint64_t, rows->count);

    VFL_TRY(vfl_arena_check(arena, err));
    memcpy(key, &seed, sizeof seed);
    randombytes_buf_deterministic(draws, rows->count * sizeof *draws, key);
    for (size_t i = 0; i < rows->count; i++) {
        const size_t place = draws[i] % (i + 1);
        index[i] = index[place];
        index[place] = rows->index[i];
    }
    rows->index = index;
    return VFL_OK;
}

vfl_planned_model vfl_plan_model(const vfl_plan *plan, size_t index)
{
    const size_t model = index / (plan->folds + 1);
    const size_t candidate = model % vfl_plan_candidates(plan);

    return (vfl_planned_model){.outcome = model / vfl_plan_candidates(plan),
                               .candidate = candidate,
                               .l2 = plan->l2[candidate / plan->l1_count],
                               .l1 = plan->l1[candidate % plan->l1_count]};
}

void vfl_plan_weights(double *weights, const vfl_target *target, const vfl_labels *labels,
                      size_t outcome, bool balanced)
{
    double totals[2] = {0, 0};

    for (size_t i = 0; i < target->rows; i++) {
        weights[i] = target->weight != NULL ? target->weight[i] : 1;
        totals[vfl_labels_response(labels, outcome, target->y[i]) != 0] += weights[i];
    }
    if (!balanced || totals[0] == 0 || totals[1] == 0)
        return;
    for (size_t i = 0; i < target->rows; i++)
        weights[i] *= (totals[0] + totals[1]) / 2 /
                      totals[vfl_labels_response(labels, outcome, target->y[i]) != 0];
}

double vfl_plan_loss(const vfl_target *target, const vfl_labels *labels, size_t outcome,
                     const double *weights, vfl_span rows, const double *scores)
{
    double loss = 0;
    double total = 0;

    for (size_t i = 0; i < rows.count; i++) {
        const double weight = weights != NULL ? weights[rows.first + i] : 1;
        const double y = vfl_labels_response(labels, outcome, target->y[rows.first + i]);
        loss += weight * vfl_loss(vfl_labels_distribution(labels), scores[i], y);
        total += weight;
    }
    return total > 0 ? loss / total : 0;
}

size_t vfl_plan_choose(double *means, double *errors, const vfl_plan *plan,
                       const double *fold_losses)
{
    size_t best = 0;

    for (size_t candidate = 0; candidate < vfl_plan_candidates(plan); candidate++) {
        double mean = 0;
        double squares = 0;

        for (size_t fold = 0; fold < plan->folds; fold++) {
            double loss = 0;
            for (size_t outcome = 0; outcome < plan->outcomes; outcome++)
                loss += fold_losses[vfl_plan_index(plan, outcome, candidate, fold)];
            loss /= (double)plan->outcomes;

            const double before = loss - mean;
            mean += before / (double)(fold + 1);
            squares += before * (loss - mean);
        }
        means[candidate] = mean;
        errors[candidate] = sqrt(squares / (double)(plan->folds * (plan->folds - 1)));
        if (mean < means[best] || isnan(means[best]))
            best = candidate;
    }
    return best;
}
