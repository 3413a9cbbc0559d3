#include "fl/fit/models.h"

#include "core/dense/dense.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#define BASELINE_PASSES 100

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

vfl_status vfl_lane_fit(vfl_glm_result *out, vfl_arena *arena, const vfl_dataset *guest,
                        vfl_lane lane, vfl_glm_problem problem, const vfl_device *device,
                        vfl_error *err)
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
    problem.l2 = lane.l2;
    problem.l1 = lane.l1;
    if (vfl_labels_outcomes(&guest->labels) > 1) {
        for (size_t i = 0; i < target->rows; i++)
            y[i] = vfl_labels_response(&guest->labels, lane.outcome, target->y[i]);
        problem.y = y;
    }
    if (balanced) {
        double *weights = y + target->rows;
        vfl_plan_weights(weights, target, &guest->labels, lane.outcome, balanced);
        problem.weight = weights;
    }
    const vfl_status status = vfl_glm_fit(out, arena, device, &problem, err);
    free(y);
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
                                const vfl_plan *plan, const double *lane_losses, vfl_error *err)
{
    const size_t count = vfl_plan_candidates(plan);
    double *means = VFL_NEW(&guest->arena, double, count);
    double *errors = VFL_NEW(&guest->arena, double, count);
    vfl_candidate *candidates = VFL_NEW(&guest->arena, vfl_candidate, count);

    VFL_TRY(vfl_arena_check(&guest->arena, err));
    *chosen = vfl_plan_choose(means, errors, plan, lane_losses);
    for (size_t c = 0; c < count; c++) {
        const vfl_lane lane = vfl_plan_lane(plan, vfl_plan_index(plan, 0, c, 0));
        candidates[c] = (vfl_candidate){lane.l2, lane.l1, means[c], errors[c], c == *chosen};
    }
    record->candidate_count = count;
    record->candidates = candidates;
    vfl_note(guest->notes, "%zu-fold cross-validation chose l2 = %g and l1 = %g", plan->folds,
             candidates[*chosen].l2, candidates[*chosen].l1);
    return VFL_OK;
}

static vfl_status fit_baseline(vfl_baseline *self, vfl_glm_cache *cache, vfl_error *err)
{
    const vfl_dataset *guest = self->guest;
    const vfl_encoded *training = &guest->training, *validation = &guest->validation;
    const vfl_glm_problem problem = {
        .x = &training->x, .max_passes = BASELINE_PASSES, .cache = cache};
    const size_t outcomes = vfl_labels_outcomes(&guest->labels);
    const size_t columns = vfl_matrix_columns(&training->x);
    double *w = VFL_NEW(&self->arena, double, (outcomes * columns));

    VFL_TRY(vfl_arena_check(&self->arena, err));
    for (size_t k = 0; k < outcomes; k++) {
        const vfl_lane lane = {.outcome = k, .l2 = self->l2, .l1 = self->l1};
        vfl_glm_result fit;

        VFL_TRY(vfl_lane_fit(&fit, &self->arena, guest, lane, problem, VFL_CPU, err));
        memcpy(w + k * columns, fit.w, columns * sizeof *w);
    }
    if (validation->x.rows > 0)
        VFL_TRY(vfl_encoded_scores(&self->validation, &self->arena, validation,
                                   (vfl_span){0, validation->x.rows}, w, outcomes, err));
    return vfl_encoded_scores(&self->training, &self->arena, training,
                              (vfl_span){0, training->x.rows}, w, outcomes, err);
}

static void *run_baseline(void *baseline)
{
    vfl_baseline *self = baseline;
    vfl_glm_cache cache = {0};

    omp_set_num_threads(self->threads);
    self->status = fit_baseline(self, &cache, &self->error);
    vfl_glm_cache_free(&cache);
    return NULL;
}

vfl_status vfl_baseline_start(vfl_baseline *baseline, const vfl_dataset *guest, double l2,
                              double l1, vfl_error *err)
{
    *baseline =
        (vfl_baseline){.guest = guest, .l2 = l2, .l1 = l1, .threads = omp_get_max_threads()};
    baseline->running = pthread_create(&baseline->thread, NULL, run_baseline, baseline) == 0;
    return baseline->running ? VFL_OK : vfl_no_memory(err);
}

static void wait_for(vfl_baseline *baseline)
{
    if (baseline->running)
        pthread_join(baseline->thread, NULL);
    baseline->running = false;
}

vfl_status vfl_baseline_finish(vfl_baseline *baseline, vfl_run_record *record, vfl_error *err)
{
    wait_for(baseline);
    if (baseline->status != VFL_OK)
        *err = baseline->error;
    record->training.target = baseline->guest->training.target;
    record->training.baseline = baseline->training;
    record->validation.target = baseline->guest->validation.target;
    record->validation.baseline = baseline->validation;
    return baseline->status;
}

void vfl_baseline_free(vfl_baseline *baseline)
{
    wait_for(baseline);
    vfl_arena_free(&baseline->arena);
}
