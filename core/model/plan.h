/* What a job fits: which rows are held out, which models are trained side by side, and how rows
 * are weighted. Encrypted training and the plaintext fit share it, so that they agree. */
#ifndef VFL_MODEL_PLAN_H
#define VFL_MODEL_PLAN_H

#include "core/base/span.h"
#include "core/encode/target.h"

/* Shuffle the rows by a public seed, alike at every party. The new index lives in `arena`. */
VFL_MUST_USE vfl_status vfl_rows_shuffle(vfl_rows *rows, vfl_arena *arena, uint64_t seed,
                                         vfl_error *err);

/* One model among those that a job trains. */
typedef struct {
    size_t outcome, candidate;
    double l2, l1;
} vfl_planned_model;

/* Candidates are all pairs from the two lists of penalties, which are not empty. */
typedef struct {
    size_t rows, outcomes, folds;
    size_t l2_count, l1_count;
    const double *l2, *l1;
} vfl_plan;

static inline size_t vfl_plan_candidates(const vfl_plan *plan)
{
    return plan->l2_count * plan->l1_count;
}

/* Each outcome and candidate has a model for each fold, and then, as fold number plan->folds, one
 * for all the rows. */
static inline size_t vfl_plan_model_count(const vfl_plan *plan)
{
    return plan->outcomes * vfl_plan_candidates(plan) * (plan->folds + 1);
}

static inline size_t vfl_plan_index(const vfl_plan *plan, size_t outcome, size_t candidate,
                                    size_t fold)
{
    return (outcome * vfl_plan_candidates(plan) + candidate) * (plan->folds + 1) + fold;
}

vfl_planned_model vfl_plan_model(const vfl_plan *plan, size_t index);

/* A weight for each row in the fit of one outcome: the file's, or 1. If `balanced`, they are scaled
 * so that the event and the rest weigh the same, and the total is unchanged. */
void vfl_plan_weights(double *weights, const vfl_target *target, const vfl_labels *labels,
                      size_t outcome, bool balanced);

/* The weighted mean loss of one outcome on `rows`, where scores[0] is the first of those rows'.
 * NULL weights are all 1. */
double vfl_plan_loss(const vfl_target *target, const vfl_labels *labels, size_t outcome,
                     const double *weights, vfl_span rows, const double *scores);

/* From each model's held-out loss, give each candidate's mean over outcomes and folds and that
 * mean's standard error over the folds. Returns the candidate with the lowest mean. */
size_t vfl_plan_choose(double *means, double *errors, const vfl_plan *plan,
                       const double *fold_losses);

#endif
