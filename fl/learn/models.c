#include "fl/learn/models.h"

#include "core/dense/dense.h"
#include "core/family/row.h"
#include "core/solver/vector.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

vfl_plan vfl_plan_of_job(const vfl_job *job, size_t rows, size_t outcomes)
{
    const vfl_numbers l2 = job->validation.l2;
    const vfl_numbers l1 = job->validation.l1;

    return (vfl_plan){.rows = rows,
                      .outcomes = outcomes,
                      .folds = job->validation.folds,
                      .l2_count = vfl_max(l2.count, 1),
                      .l1_count = vfl_max(l1.count, 1),
                      .l2 = l2.count > 0 ? l2.items : &job->model.l2,
                      .l1 = l1.count > 0 ? l1.items : &job->model.l1};
}

vfl_status vfl_fit_in_plaintext(vfl_glm_result *out, vfl_arena *arena, const vfl_dataset *guest,
                                vfl_planned_model planned, vfl_glm_problem problem,
                                const vfl_device *device, vfl_error *err)
{
    const vfl_target *target = &guest->training.target;
    const bool balanced = guest->job->model.balanced;
    double *y = malloc(2 * target->rows * sizeof *y);

    if (y == NULL)
        return vfl_no_memory(err);
    problem.y = target->y;
    problem.weight = target->weight;
    problem.offset = target->offset;
    problem.family = guest->labels.family;
    problem.parameter = guest->labels.parameter;
    problem.l2 = planned.l2;
    problem.l1 = planned.l1;
    if (vfl_labels_outcomes(&guest->labels) > 1) {
        for (size_t i = 0; i < target->rows; i++)
            y[i] = vfl_labels_response(&guest->labels, planned.outcome, target->y[i]);
        problem.y = y;
    }
    if (balanced) {
        double *weights = y + target->rows;
        vfl_plan_weights(weights, target, &guest->labels, planned.outcome, balanced);
        problem.weight = weights;
    }
    const vfl_status status = vfl_glm_fit(out, arena, device, &problem, err);
    free(y);
    return status;
}

double vfl_default_l2(const vfl_dataset *guest)
{
    return 1 /
           fmax(vfl_target_weight(&guest->training.target), (double)guest->training.target.rows);
}

vfl_evidence_terms vfl_evidence_of(const vfl_dataset *guest, size_t columns)
{
    const vfl_labels *labels = &guest->labels;
    const vfl_grouped_rows grouped_rows = guest->training_rows;
    const vfl_span all = {.count = grouped_rows.rows.count};
    const double mean = labels->classes.count > 2 ? 1 / (double)labels->classes.count
                                                  : vfl_target_mean(&guest->training.target);
    const double score = vfl_family_of(labels->family)->link(mean);
    const double curvature =
        vfl_family_row(labels->family, labels->parameter, true, score, mean, 1).curvature;
    vfl_evidence_terms terms = {
        .rows = 1 / vfl_default_l2(guest), .curvature = 1, .columns = (double)columns};

    if (grouped_rows.group != NULL)
        terms.rows = (double)vfl_count_people(grouped_rows, all);
    if (curvature > 0) /* the nearest power of two is close enough */
        terms.curvature = exp2(round(log2(curvature)));
    return terms;
}

double vfl_rough_dispersion(const vfl_labels *labels, double objective)
{
    return vfl_family_of(labels->family)->dispersion == VFL_DISPERSION_ESTIMATED
               ? fmax(2 * objective, 1e-300)
               : 1;
}

static vfl_status find_spectrum(vfl_numbers *out, vfl_arena *arena, const vfl_dataset *data,
                                vfl_error *err)
{
    const vfl_matrix *x = &data->training.x;
    const size_t size = vfl_matrix_columns(x);
    double *gram = VFL_NEW(arena, double, (size <= VFL_MAX_PARTY_COLUMNS ? size * size : size));
    vfl_dense *dense = NULL;

    VFL_TRY(vfl_arena_check(arena, err));
    if (size > VFL_MAX_PARTY_COLUMNS || size == 0) { /* as if they were unrelated */
        *out = (vfl_numbers){.count = size, .items = gram};
        for (size_t j = 0; j < size; j++)
            out->items[j] = 1;
        return VFL_OK;
    }
    VFL_TRY(vfl_dense_open(&dense, VFL_CPU, x, err));
    const vfl_status status = vfl_dense_gram(dense, gram, NULL, err);
    vfl_dense_close(dense);
    VFL_TRY(status);
    vfl_scale(gram, 1 / (double)x->rows, gram, size * size);
    return vfl_evidence_spectrum(out, arena, gram, size, data->party == VFL_GUEST, err);
}

vfl_status vfl_add_spectrum(vfl_numbers *all, vfl_arena *arena, const vfl_dataset *data,
                            vfl_error *err)
{
    vfl_numbers own;

    VFL_TRY(find_spectrum(&own, arena, data, err));
    double *items = VFL_NEW(arena, double, all->count + own.count);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t k = 0; k < all->count; k++)
        items[k] = all->items[k];
    for (size_t k = 0; k < own.count; k++)
        items[all->count + k] = own.items[k];
    *all = (vfl_numbers){all->count + own.count, items};
    return VFL_OK;
}

vfl_status vfl_choose_l2(double *l2, const vfl_dataset *guest, double l1, vfl_glm_problem problem,
                         vfl_numbers spectrum, const vfl_device *device, vfl_error *err)
{
    const size_t columns = vfl_matrix_columns(problem.x),
                 outcomes = vfl_labels_outcomes(&guest->labels);
    const vfl_evidence_terms terms = vfl_evidence_of(guest, columns);
    vfl_status status = VFL_OK;
    bool again = vfl_evidence_matters(terms);

    *l2 = vfl_evidence_first(terms);
    problem.covariance = false;
    for (size_t round = 0; round < VFL_EVIDENCE_ROUNDS && again && status == VFL_OK; round++) {
        vfl_arena arena = {0};
        double squares = 0, objective = 0;
        for (size_t k = 0; k < outcomes; k++) {
            const vfl_planned_model planned = {.outcome = k, .l2 = *l2, .l1 = l1};
            vfl_glm_result fit;
            status = vfl_fit_in_plaintext(&fit, &arena, guest, planned, problem, device, err);
            if (status != VFL_OK)
                break;
            squares += vfl_dot(fit.w + 1, fit.w + 1, columns - 1) / (double)outcomes;
            objective = fit.loss[fit.passes - 1];
        }
        again = vfl_evidence_next(l2, terms, vfl_evidence_freedom(spectrum, terms.curvature, *l2),
                                  squares / vfl_rough_dispersion(&guest->labels, objective));
        vfl_arena_free(&arena);
    }
    return status;
}

/* One product never repays sending the matrix to a GPU. */
vfl_status vfl_encoded_scores(double **out, vfl_arena *arena, const vfl_encoded *encoded,
                              vfl_span rows, const double *w, size_t count, vfl_error *err)
{
    const double *offset = encoded->target.offset;
    vfl_dense *dense = NULL;

    *out = VFL_NEW(arena, double, (count * rows.count));
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_dense_open(&dense, VFL_CPU, &encoded->x, err));
    const vfl_status status = vfl_dense_scores(dense, *out, w, count, rows.first, rows.count, err);
    vfl_dense_close(dense);
    for (size_t k = 0; offset != NULL && k < count; k++)
        for (size_t i = 0; i < rows.count; i++)
            (*out)[k * rows.count + i] += offset[rows.first + i];
    return status;
}

vfl_status vfl_held_out_loss(double *out, const vfl_dataset *guest, size_t outcome,
                             const double *scores, vfl_error *err)
{
    const vfl_target *target = &guest->validation.target;
    double *weights = malloc(target->rows * sizeof *weights);

    if (weights == NULL)
        return vfl_no_memory(err);
    vfl_plan_weights(weights, target, &guest->labels, outcome, guest->job->model.balanced);
    *out = vfl_plan_loss(target, &guest->labels, outcome, weights, (vfl_span){0, target->rows},
                         scores);
    free(weights);
    return VFL_OK;
}

vfl_status vfl_choose_penalties(size_t *chosen, vfl_run_record *record, vfl_dataset *guest,
                                const vfl_plan *plan, const double *fold_losses, vfl_error *err)
{
    const size_t count = vfl_plan_candidates(plan);
    double *means = VFL_NEW(&guest->arena, double, count);
    double *errors = VFL_NEW(&guest->arena, double, count);
    vfl_candidate *candidates = VFL_NEW(&guest->arena, vfl_candidate, count);

    VFL_TRY(vfl_arena_check(&guest->arena, err));
    *chosen = vfl_plan_choose(means, errors, plan, fold_losses);
    for (size_t c = 0; c < count; c++) {
        const vfl_planned_model planned = vfl_plan_model(plan, vfl_plan_index(plan, 0, c, 0));
        candidates[c] = (vfl_candidate){.l2 = planned.l2 < 0 ? NAN : planned.l2,
                                        .l1 = planned.l1,
                                        .loss = means[c],
                                        .loss_error = errors[c],
                                        .chosen = c == *chosen};
    }
    record->candidate_count = count;
    record->candidates = candidates;
    if (isnan(candidates->l2))
        vfl_note(guest->notes, "%zu-fold cross-validation chose l1 = %g", plan->folds,
                 candidates[*chosen].l1);
    else
        vfl_note(guest->notes, "%zu-fold cross-validation chose l2 = %g and l1 = %g", plan->folds,
                 candidates[*chosen].l2, candidates[*chosen].l1);
    return VFL_OK;
}
