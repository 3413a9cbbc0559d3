/* vfl fit: the job's model in plaintext, written out as each party would have it from training. */
#include "fl/fit/command.h"
#include "core/cost/cost.h"
#include "fl/fit/models.h"
#include "fl/fit/pool.h"
#include "fl/job/exit.h"
#include "fl/output/report/publish.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    vfl_job *job;
    vfl_pool pool;
    vfl_dataset *guest;
    vfl_folder_lock locks[VFL_MAX_MEMBERS];
    vfl_arena arena;
    vfl_device device;
    vfl_glm_cache cache;
    vfl_plan plan;
    vfl_lane chosen;                      /* for its penalties */
    vfl_glm_result fits[VFL_MAX_CLASSES]; /* one for each outcome, over the pooled columns */
    vfl_baseline baseline;
    vfl_run_record record;
    char id[VFL_RUN_ID_BYTES];
} fit_run;

static vfl_status try_fold(double *losses, fit_run *run, vfl_pool *pool, size_t fold,
                           vfl_glm_cache *cache, vfl_error *err)
{
    VFL_TRY(vfl_pool_fold(pool, &run->pool, fold, err));
    VFL_TRY(vfl_pool_encode(pool, &run->device, err));
    vfl_dataset *guest = pool->members;
    const vfl_plan plan = vfl_plan_of_job(run->job, run->guest->training_rows.count,
                                          vfl_labels_outcomes(&guest->labels));
    const vfl_glm_problem problem = {
        .x = &pool->training.x, .max_passes = run->job->train.max_passes, .cache = cache};

    for (size_t index = fold; index < vfl_plan_lanes(&plan); index += plan.folds + 1) {
        const vfl_lane lane = vfl_plan_lane(&plan, index);
        vfl_glm_result fit;
        double *scores = NULL;
        VFL_TRY(vfl_lane_fit(&fit, &guest->arena, guest, lane, problem, &run->device, err));
        VFL_TRY(vfl_encoded_scores(&scores, &guest->arena, &pool->validation,
                                   (vfl_span){0, pool->validation.x.rows}, fit.w, 1, err));
        VFL_TRY(vfl_held_out_loss(&losses[index], guest, lane.outcome, scores, err));
        if (!fit.converged)
            vfl_warn(run->guest->notes, "a fit without fold %zu did not converge", fold + 1);
    }
    return VFL_OK;
}

static vfl_status cross_validate(double *losses, fit_run *run, vfl_error *err)
{
    vfl_status status = VFL_OK;

    for (size_t fold = 0; fold < run->job->validation.folds && status == VFL_OK; fold++) {
        vfl_glm_cache cache = {0};
        vfl_pool pool;
        status = try_fold(losses, run, &pool, fold, &cache, err);
        vfl_glm_cache_free(&cache);
        vfl_pool_free(&pool);
    }
    return status;
}

static vfl_status warn_of_faults(fit_run *run, size_t outcome, vfl_error *err)
{
    const vfl_glm_result *fit = &run->fits[outcome];
    vfl_arena *arena = &run->arena;
    vfl_notes *notes = run->guest->notes;
    const char *which =
        run->plan.outcomes == 1
            ? ""
            : vfl_arena_printf(arena, "class \"%s\": ", run->guest->labels.classes.items[outcome]);

    VFL_TRY(vfl_arena_check(arena, err));
    if (fit->separated)
        vfl_warn(notes,
                 "%sno optimum exists, because some rows are predicted perfectly (separation); "
                 "set model.l2 above 0",
                 which);
    else if (!fit->converged)
        vfl_warn(notes, "%sthe fit had not converged at train.max_passes = %zu", which,
                 fit->passes);
    if (run->job->model.standard_errors && fit->covariance == NULL)
        vfl_warn(notes,
                 "%sthere are no standard errors: they need a converged fit, more rows than "
                 "columns, and at most %d sparse columns",
                 which, VFL_GLM_COVARIANCE_COLUMNS);

    const bool *const marks[] = {fit->collinear, fit->diverging};
    const char *const faults[] = {
        vfl_arena_printf(arena, "%scollinear with other columns, so given coefficient 0", which),
        vfl_arena_printf(arena, "%sseparation makes these coefficients grow without end", which)};
    bool *marked = VFL_NEW(arena, bool, vfl_matrix_columns(&run->pool.training.x));
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t m = 0; m < run->pool.count; m++) {
        for (size_t f = 0; f < VFL_COUNT(faults); f++) {
            for (size_t j = 0; j < vfl_dataset_columns(&run->pool.members[m]); j++)
                marked[j] = marks[f][run->pool.place[m][j]];
            vfl_dataset_warn_of_columns(&run->pool.members[m], marked, faults[f]);
        }
    }
    return VFL_OK;
}

/* An outcome that finished early keeps its last objective. */
static vfl_status record_passes(fit_run *run, double seconds, vfl_error *err)
{
    vfl_run_record *record = &run->record;
    const vfl_glm_result *end = run->fits + run->plan.outcomes;

    record->converged = true;
    for (const vfl_glm_result *fit = run->fits; fit < end; fit++) {
        record->passes = vfl_max(record->passes, fit->passes);
        record->converged &= fit->converged;
    }
    record->pass_seconds = seconds / (double)record->passes;
    record->loss = (vfl_numbers){record->passes, VFL_NEW(&run->arena, double, record->passes)};
    VFL_TRY(vfl_arena_check(&run->arena, err));
    for (size_t pass = 0; pass < record->passes; pass++)
        for (const vfl_glm_result *fit = run->fits; fit < end; fit++)
            record->loss.items[pass] +=
                fit->loss[vfl_min(pass, fit->passes - 1)] / (double)run->plan.outcomes;
    return VFL_OK;
}

static vfl_status score(vfl_scored *out, fit_run *run, const vfl_encoded *rows, vfl_error *err)
{
    const size_t columns = vfl_matrix_columns(&rows->x);
    double *w = VFL_NEW(&run->arena, double, (run->plan.outcomes * columns));
    double *scores = NULL;

    VFL_TRY(vfl_arena_check(&run->arena, err));
    for (size_t at = 0; at < run->plan.outcomes * columns; at++)
        w[at] = run->fits[at / columns].w[at % columns];
    if (rows->x.rows > 0)
        VFL_TRY(vfl_encoded_scores(&scores, &run->arena, rows, (vfl_span){0, rows->x.rows}, w,
                                   run->plan.outcomes, err));
    *out = (vfl_scored){.target = rows->target, .scores = scores};
    return VFL_OK;
}

static vfl_status fit_models(fit_run *run, const double *fold_losses, vfl_error *err)
{
    const vfl_plan *plan = &run->plan;
    const vfl_glm_problem problem = {.x = &run->pool.training.x,
                                     .max_passes = run->job->train.max_passes,
                                     .covariance = run->job->model.standard_errors,
                                     .cache = &run->cache};
    size_t candidate = 0;

    if (plan->folds > 0)
        VFL_TRY(vfl_choose_penalties(&candidate, &run->record, run->guest, plan, fold_losses, err));
    const double start = vfl_now();
    for (size_t k = 0; k < plan->outcomes; k++) {
        run->chosen = vfl_plan_lane(plan, vfl_plan_index(plan, k, candidate, plan->folds));
        VFL_TRY(vfl_lane_fit(&run->fits[k], &run->arena, run->guest, run->chosen, problem,
                             &run->device, err));
        VFL_TRY(warn_of_faults(run, k, err));
    }
    VFL_TRY(record_passes(run, vfl_now() - start, err));
    if (run->fits[0].streamed)
        vfl_note(run->guest->notes,
                 "the data does not fit on the GPU, so part of it was streamed in each pass");
    VFL_TRY(score(&run->record.training, run, &run->pool.training, err));
    VFL_TRY(score(&run->record.validation, run, &run->pool.validation, err));
    if (run->pool.count == 1)
        return VFL_OK;
    VFL_TRY(vfl_baseline_start(&run->baseline, run->guest, run->chosen.l2, run->chosen.l1, err));
    return vfl_baseline_finish(&run->baseline, &run->record, err);
}

/* On the raw scale the intercept is w[0] - sum of w[j] mean[j] / scale[j], a combination of them
 * all. */
static vfl_status intercept_error(double *out, fit_run *run, const double *covariance,
                                  vfl_error *err)
{
    const vfl_pool *pool = &run->pool;
    const size_t n = vfl_matrix_columns(&pool->training.x);
    double *combination = VFL_NEW(&run->arena, double, n);
    double variance = 0;

    VFL_TRY(vfl_arena_check(&run->arena, err));
    for (size_t m = 0; m < pool->count; m++) {
        for (size_t j = 0; j < vfl_dataset_columns(&pool->members[m]); j++) {
            const vfl_feature *feature = vfl_dataset_feature(&pool->members[m], j);
            combination[pool->place[m][j]] = feature != NULL ? -feature->mean / feature->scale : 1;
        }
    }
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++)
            variance += combination[i] * covariance[i * n + j] * combination[j];
    *out = sqrt(variance);
    return VFL_OK;
}

static vfl_status stage_member(vfl_staged *out, fit_run *run, size_t m, vfl_error *err)
{
    vfl_dataset *member = &run->pool.members[m];
    const size_t n = vfl_matrix_columns(&run->pool.training.x);
    const size_t columns = vfl_dataset_columns(member);
    vfl_run_record record = run->record;
    vfl_model model;

    VFL_TRY(vfl_dataset_model(&model, member, run->id, run->chosen.l2, run->chosen.l1, err));
    for (size_t k = 0; k < run->plan.outcomes; k++) {
        const double *covariance = run->fits[k].covariance;

        for (size_t j = 0; j < columns; j++) {
            const size_t place = run->pool.place[m][j];
            const double variance = covariance != NULL ? covariance[place * n + place] : 0;
            model.w[k * columns + j] = run->fits[k].w[place];
            if (model.standard_errors != NULL)
                model.standard_errors[k * columns + j] = variance > 0 ? sqrt(variance) : NAN;
        }
        if (model.guest && covariance != NULL)
            VFL_TRY(intercept_error(&model.standard_errors[k * columns], run, covariance, err));
    }
    record.notes = member->notes;
    if (!model.guest) { /* its folder may be handed on, so it holds what a host would learn */
        record.training = record.validation = (vfl_scored){0};
        record.loss.count = record.candidate_count = 0;
    }
    return vfl_output_stage(out, run->job, &model, &record, err);
}

static vfl_status write_outputs(fit_run *run, vfl_error *err)
{
    vfl_staged *staged = VFL_NEW(&run->arena, vfl_staged, run->pool.count);
    vfl_status status = VFL_OK;

    VFL_TRY(vfl_arena_check(&run->arena, err));
    vfl_run_id(run->id);
    for (size_t m = 0; m < run->pool.count && status == VFL_OK; m++)
        status = stage_member(&staged[m], run, m, err);
    for (size_t m = run->pool.count; m-- > 0;) /* the guest's verdict comes last */
        status = vfl_output_publish(&staged[m], status, err);
    return status;
}

static void note_unused_settings(const vfl_job *job, vfl_notes *notes)
{
    if (job->model.taylor)
        vfl_warn(notes, "model.sigmoid \"taylor\" applies to training; this fit is exact");
    if (job->train.solver == VFL_SOLVER_MINIBATCH)
        vfl_note(notes, "train.solver \"%s\" applies to training; this fit takes Newton's steps",
                 job->train.solver_name);
    if (job->train.warm_start != NULL || job->resume)
        vfl_note(notes, "the plaintext fit always starts afresh");
}

static vfl_status fit_job(fit_run *run, double start, vfl_error *err)
{
    const vfl_job *job = run->job;
    vfl_run_record *record = &run->record;

    for (size_t party = VFL_GUEST; party < job->party_count; party++)
        VFL_TRY(vfl_folder_claim(&run->locks[party - VFL_GUEST], job->output,
                                 job->parties[party].name, err));
    /* "auto" waits for the size of the data. */
    VFL_TRY(vfl_device_open(&run->device,
                            job->device == VFL_DEVICE_GPU ? job->device : VFL_DEVICE_CPU, 0, err));
    VFL_TRY(vfl_pool_load(&run->pool, job, err));
    run->guest = &run->pool.members[0];
    const vfl_plan most = vfl_plan_of_job(job, 0, VFL_MAX_CLASSES);
    double *fold_losses = VFL_NEW(&run->arena, double, vfl_plan_lanes(&most));
    VFL_TRY(vfl_arena_check(&run->arena, err));
    VFL_TRY(cross_validate(fold_losses, run, err));
    VFL_TRY(vfl_pool_encode(&run->pool, &run->device, err));
    run->plan =
        vfl_plan_of_job(job, run->pool.training.x.rows, vfl_labels_outcomes(&run->guest->labels));
    note_unused_settings(job, run->guest->notes);
    const double loaded = vfl_now();

    VFL_TRY(vfl_device_choose_for_fit(&run->device, job->device, &run->pool.training.x,
                                      run->plan.outcomes, run->guest->notes, err));
    VFL_TRY(fit_models(run, fold_losses, err));

    const vfl_phase phases[] = {{"read", loaded - start}, {"fit", vfl_now() - loaded}};
    record->rows = run->guest->training_rows.count + run->guest->held_out_rows.count;
    record->full_passes = (double)(record->passes * run->plan.rows) / (double)record->rows;
    record->device = vfl_device_name(&run->device);
    record->back_end = run->device.kind == VFL_DEVICE_GPU ? "cublas" : "blas";
    record->hardware = run->device.hardware;
    record->phases = phases;
    record->phase_count = VFL_COUNT(phases);
    record->total_seconds = vfl_now() - start;
    return write_outputs(run, err);
}

int vfl_command_fit(vfl_names arguments)
{
    const double start = vfl_now();
    fit_run run = {0};
    vfl_error err;
    vfl_status status = vfl_job_from_arguments(&run.job, arguments, &err);

    if (status == VFL_OK)
        status = fit_job(&run, start, &err);
    vfl_baseline_free(&run.baseline);
    vfl_glm_cache_free(&run.cache);
    vfl_pool_free(&run.pool);
    vfl_arena_free(&run.arena);
    for (size_t m = 0; m < VFL_MAX_MEMBERS; m++)
        vfl_folder_release(&run.locks[m]);
    vfl_job_free(run.job);
    return vfl_exit_status(status, "vfl", &err);
}
