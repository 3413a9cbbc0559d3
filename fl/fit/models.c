#include "fl/fit/models.h"

#include "core/dense/dense.h"
#include "core/model/plan.h"

#include <string.h>

typedef struct {
    const vfl_job *job;
    vfl_pool *pool;
    const vfl_device *device;
    vfl_plan plan;
    double *y, *weights;  /* of the latest lane */
    vfl_glm_cache *cache; /* of the matrix that is being fitted */
} fitter;

static vfl_plan plan_of(const vfl_job *job, const vfl_pool *pool)
{
    const vfl_numbers l2 = job->validation.l2;
    const vfl_numbers l1 = job->validation.l1;

    return (vfl_plan){
        .rows = pool->training.x.rows,
        .outcomes = vfl_labels_outcomes(&pool->labels),
        .folds = job->validation.folds,
        .l2_count = vfl_max(l2.count, 1),
        .l1_count = vfl_max(l1.count, 1),
        .l2 = l2.count > 0 ? l2.items : &job->model.l2,
        .l1 = l1.count > 0 ? l1.items : &job->model.l1,
    };
}

size_t vfl_models_count(const vfl_job *job, const vfl_pool *pool)
{
    const vfl_plan plan = plan_of(job, pool);

    return plan.outcomes * (vfl_plan_candidates(&plan) * plan.folds + 1);
}

static void weigh(const fitter *f, size_t outcome)
{
    vfl_plan_weights(f->weights, &f->pool->training.target, &f->pool->labels, outcome,
                     f->job->model.balanced);
}

static vfl_status fit_lane(vfl_glm_result *out, const fitter *f, const vfl_matrix *x, vfl_lane lane,
                           bool covariance, vfl_error *err)
{
    const vfl_target *target = &f->pool->training.target;
    const bool weighted =
        target->weight != NULL || f->job->model.balanced || lane.held_out.count > 0;
    const vfl_glm_problem problem = {
        .x = x,
        .y = f->y,
        .weight = weighted ? f->weights : NULL,
        .offset = target->offset,
        .family = f->pool->labels.family,
        .l2 = lane.l2,
        .l1 = lane.l1,
        .max_passes = f->job->train.max_passes,
        .covariance = covariance,
        .cache = f->cache,
    };

    for (size_t i = 0; i < target->rows; i++)
        f->y[i] = vfl_labels_response(&f->pool->labels, lane.outcome, target->y[i]);
    if (weighted)
        weigh(f, lane.outcome);
    memset(f->weights + lane.held_out.first, 0, lane.held_out.count * sizeof *f->weights);
    return vfl_glm_fit(out, &f->pool->arena, f->device, &problem, err);
}

/* Every fit's scores, one after another, with the offset. One product never repays sending x to a
 * GPU. */
static vfl_status score(double *scores, const vfl_matrix *x, const double *offset, vfl_span rows,
                        const vfl_glm_result *fits, size_t count, vfl_error *err)
{
    vfl_dense *dense = NULL;
    vfl_status status = vfl_dense_open(&dense, &(vfl_device){.kind = VFL_DEVICE_CPU}, x, err);

    for (size_t k = 0; status == VFL_OK && k < count; k++, scores += rows.count) {
        status = vfl_dense_scores(dense, scores, fits[k].w, 1, rows.first, rows.count, err);
        for (size_t i = 0; offset != NULL && i < rows.count; i++)
            scores[i] += offset[rows.first + i];
    }
    vfl_dense_close(dense);
    return status;
}

static vfl_status held_out_losses(double *losses, const fitter *f, vfl_error *err)
{
    const vfl_pooled_sample *training = &f->pool->training;
    double *scores = VFL_NEW(&f->pool->arena, double, f->plan.rows / f->plan.folds + 1);
    size_t unfinished = 0;

    VFL_TRY(vfl_arena_check(&f->pool->arena, err));
    for (size_t index = 0; index < vfl_plan_lanes(&f->plan); index++) {
        const vfl_lane lane = vfl_plan_lane(&f->plan, index);
        vfl_glm_result fit;

        if (lane.held_out.count == 0)
            continue;
        VFL_TRY(fit_lane(&fit, f, &training->x, lane, false, err));
        VFL_TRY(score(scores, &training->x, training->target.offset, lane.held_out, &fit, 1, err));
        weigh(f, lane.outcome);
        losses[index] = vfl_plan_loss(&training->target, &f->pool->labels, lane.outcome, f->weights,
                                      lane.held_out, scores);
        unfinished += !fit.converged;
    }
    if (unfinished > 0)
        vfl_warn(&f->pool->members[0].notes, "%zu of the folds' fits did not converge", unfinished);
    return VFL_OK;
}

static vfl_status cross_validate(size_t *chosen, vfl_run_record *record, const fitter *f,
                                 vfl_error *err)
{
    vfl_arena *arena = &f->pool->arena;
    const size_t count = vfl_plan_candidates(&f->plan);
    double *losses = VFL_NEW(arena, double, vfl_plan_lanes(&f->plan));
    double *means = VFL_NEW(arena, double, count);
    double *errors = VFL_NEW(arena, double, count);
    vfl_candidate *candidates = VFL_NEW(arena, vfl_candidate, count);

    VFL_TRY(vfl_arena_check(arena, err));
    if (f->plan.folds > f->plan.rows)
        return vfl_fail(err, VFL_EINPUT, "validation.folds is %zu, but there are only %zu rows",
                        f->plan.folds, f->plan.rows);
    VFL_TRY(held_out_losses(losses, f, err));
    *chosen = vfl_plan_choose(means, errors, &f->plan, losses);
    for (size_t c = 0; c < count; c++) {
        const vfl_lane lane = vfl_plan_lane(&f->plan, vfl_plan_index(&f->plan, 0, c, 0));
        candidates[c] = (vfl_candidate){lane.l2, lane.l1, means[c], errors[c], c == *chosen};
    }
    record->candidate_count = count;
    record->candidates = candidates;
    vfl_note(&f->pool->members[0].notes, "%zu-fold cross-validation chose l2 = %g and l1 = %g",
             f->plan.folds, candidates[*chosen].l2, candidates[*chosen].l1);
    return VFL_OK;
}

static vfl_status fit_outcomes(vfl_glm_result **out, const fitter *f, const vfl_matrix *x,
                               size_t candidate, bool covariance, vfl_error *err)
{
    *out = VFL_NEW(&f->pool->arena, vfl_glm_result, f->plan.outcomes);
    VFL_TRY(vfl_arena_check(&f->pool->arena, err));
    for (size_t k = 0; k < f->plan.outcomes; k++) {
        const size_t index = vfl_plan_index(&f->plan, k, candidate, f->plan.folds);
        VFL_TRY(fit_lane(*out + k, f, x, vfl_plan_lane(&f->plan, index), covariance, err));
    }
    return VFL_OK;
}

static vfl_status score_sample(vfl_scored *out, const fitter *f, const vfl_pooled_sample *sample,
                               const vfl_glm_result *fits, const vfl_glm_result *baseline,
                               vfl_error *err)
{
    const size_t outcomes = f->plan.outcomes;
    const vfl_span all = {0, sample->x.rows};

    if (all.count == 0)
        return VFL_OK;
    double *scores = VFL_NEW(&f->pool->arena, double, outcomes *all.count);
    double *alone = baseline != NULL ? VFL_NEW(&f->pool->arena, double, all.count *outcomes) : NULL;
    VFL_TRY(vfl_arena_check(&f->pool->arena, err));
    *out = (vfl_scored){sample->target, scores, alone};
    if (baseline != NULL)
        VFL_TRY(
            score(alone, &sample->guest_x, sample->target.offset, all, baseline, outcomes, err));
    return score(scores, &sample->x, sample->target.offset, all, fits, outcomes, err);
}

/* An outcome that finished early keeps its last objective. */
static vfl_status record_progress(vfl_run_record *record, const fitter *f,
                                  const vfl_glm_result *fits, double seconds, vfl_error *err)
{
    const vfl_target *target = &record->training.target;
    const size_t outcomes = f->plan.outcomes;

    record->converged = true;
    for (size_t k = 0; k < outcomes; k++) {
        record->passes = vfl_max(record->passes, fits[k].passes);
        record->converged &= fits[k].converged;
        record->final_loss +=
            vfl_plan_loss(target, &f->pool->labels, k, target->weight, (vfl_span){0, target->rows},
                          record->training.scores + k * target->rows) /
            (double)outcomes;
    }
    record->pass_seconds = seconds / (double)record->passes;
    record->loss = (vfl_numbers){record->passes, VFL_NEW(&f->pool->arena, double, record->passes)};
    VFL_TRY(vfl_arena_check(&f->pool->arena, err));
    for (size_t pass = 0; pass < record->passes; pass++)
        for (size_t k = 0; k < outcomes; k++)
            record->loss.items[pass] +=
                fits[k].loss[vfl_min(pass, fits[k].passes - 1)] / (double)outcomes;
    return VFL_OK;
}

static vfl_status fit_models(vfl_models *out, vfl_run_record *record, const fitter *f,
                             vfl_error *err)
{
    vfl_pool *pool = f->pool;
    vfl_glm_result *baseline = NULL;
    size_t chosen = 0;

    VFL_TRY(vfl_arena_check(&pool->arena, err));
    if (f->plan.folds > 0)
        VFL_TRY(cross_validate(&chosen, record, f, err));
    const vfl_lane lane =
        vfl_plan_lane(&f->plan, vfl_plan_index(&f->plan, 0, chosen, f->plan.folds));
    out->l2 = lane.l2;
    out->l1 = lane.l1;

    const double start = vfl_now();
    VFL_TRY(
        fit_outcomes(&out->fits, f, &pool->training.x, chosen, f->job->model.standard_errors, err));
    const double seconds = vfl_now() - start;
    vfl_glm_cache_free(f->cache);
    if (pool->member_count > 1)
        VFL_TRY(fit_outcomes(&baseline, f, &pool->training.guest_x, chosen, false, err));
    VFL_TRY(score_sample(&record->training, f, &pool->training, out->fits, baseline, err));
    VFL_TRY(score_sample(&record->validation, f, &pool->validation, out->fits, baseline, err));
    return record_progress(record, f, out->fits, seconds, err);
}

vfl_status vfl_models_fit(vfl_models *out, vfl_run_record *record, const vfl_job *job,
                          vfl_pool *pool, const vfl_device *device, vfl_error *err)
{
    vfl_glm_cache cache = {0};
    const fitter f = {
        .job = job,
        .pool = pool,
        .device = device,
        .plan = plan_of(job, pool),
        .y = VFL_NEW(&pool->arena, double, pool->training.x.rows),
        .weights = VFL_NEW(&pool->arena, double, pool->training.x.rows),
        .cache = &cache,
    };
    const vfl_status status = fit_models(out, record, &f, err);

    vfl_glm_cache_free(&cache);
    return status;
}
