/* vfl fit: the job's model in plaintext, written out as each party would have it from training. */
#include "fl/run/plain_fit.h"
#include "core/cost/cost.h"
#include "fl/data/pool.h"
#include "fl/data/slices.h"
#include "fl/data/trial.h"
#include "fl/job/exit.h"
#include "fl/learn/baseline.h"
#include "fl/output/report/publish.h"
#include "fl/run/select.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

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
    vfl_origin origins[VFL_MAX_MEMBERS];
    vfl_numbers spectrum;
    vfl_run_record record;
    char id[VFL_RUN_ID_BYTES];
} fit_run;

static bool chooses_l2(const vfl_job *job)
{
    bool binned = false;

    for (size_t party = VFL_GUEST; party < job->party_count; party++)
        binned |= vfl_job_stance(job, party).binned;
    return vfl_l2_is_chosen(job, binned);
}

/* From learning to the pooled matrix. The baseline needs the tables, and is prepared on the way. */
static vfl_status prepare(vfl_glm_problem *out, vfl_numbers *spectrum, fit_run *run, vfl_pool *pool,
                          vfl_glm_cache *cache, vfl_error *err)
{
    VFL_TRY(vfl_pool_encode(pool, &run->device, err));
    for (size_t m = 0; m < pool->count && chooses_l2(run->job); m++)
        VFL_TRY(vfl_add_spectrum(spectrum, &pool->members->arena, &pool->members[m], err));
    if (pool == &run->pool && pool->count > 1)
        VFL_TRY(vfl_baseline_prepare(&run->baseline, run->guest, err));
    VFL_TRY(vfl_pool_combine(pool, err));
    VFL_TRY(vfl_pool_select(pool, err));
    *out = (vfl_glm_problem){.x = &pool->training.x,
                             .max_passes = run->job->train.max_passes,
                             .cache = cache,
                             .signs = vfl_pool_signs(pool, SIZE_MAX)};
    return vfl_arena_check(&pool->members->arena, err);
}

static vfl_status settle_l2(vfl_lane *lane, const fit_run *run, const vfl_dataset *guest,
                            vfl_glm_problem problem, vfl_numbers spectrum, vfl_error *err)
{
    if (lane->l2 >= 0)
        return VFL_OK;
    lane->l2 = vfl_default_l2(guest);
    return chooses_l2(run->job)
               ? vfl_choose_l2(&lane->l2, guest, lane->l1, problem, spectrum, &run->device, err)
               : VFL_OK;
}

static vfl_status try_fold(double *losses, fit_run *run, vfl_pool *pool, size_t fold,
                           vfl_glm_cache *cache, vfl_error *err)
{
    vfl_glm_problem problem;
    vfl_numbers spectrum = {0};

    VFL_TRY(vfl_pool_fold(pool, &run->pool, fold, err));
    VFL_TRY(prepare(&problem, &spectrum, run, pool, cache, err));
    vfl_dataset *guest = pool->members;
    const vfl_plan plan = vfl_plan_of_job(run->job, run->guest->training_rows.rows.count,
                                          vfl_labels_outcomes(&guest->labels));

    for (size_t index = fold; index < vfl_plan_lanes(&plan); index += plan.folds + 1) {
        vfl_lane lane = vfl_plan_lane(&plan, index);
        vfl_glm_result fit;
        double *scores = NULL;
        VFL_TRY(settle_l2(&lane, run, guest, problem, spectrum, err));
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

static vfl_status score(vfl_scored *out, fit_run *run, const vfl_glm_result *fits,
                        const vfl_encoded *rows, vfl_error *err)
{
    const size_t columns = vfl_matrix_columns(&rows->x);
    double *w = VFL_NEW(&run->arena, double, (run->plan.outcomes * columns));
    double *scores = NULL;

    VFL_TRY(vfl_arena_check(&run->arena, err));
    for (size_t k = 0; k < run->plan.outcomes; k++)
        memcpy(w + k * columns, fits[k].w, columns * sizeof *w);
    if (rows->x.rows > 0)
        VFL_TRY(vfl_encoded_scores(&scores, &run->arena, rows, (vfl_span){0, rows->x.rows}, w,
                                   run->plan.outcomes, err));
    *out = (vfl_scored){.target = rows->target, .scores = scores};
    return VFL_OK;
}

/* The model again without each host, on the rows that it is judged on. */
static vfl_status leave_hosts_out(fit_run *run, vfl_glm_problem problem, vfl_error *err)
{
    const vfl_encoded *judged =
        run->pool.validation.x.rows > 0 ? &run->pool.validation : &run->pool.training;
    vfl_glm_result *fits = VFL_NEW(&run->arena, vfl_glm_result, run->plan.outcomes);
    vfl_scored scored;

    VFL_TRY(vfl_arena_check(&run->arena, err));
    problem.covariance = false;
    for (size_t m = 1; m < run->pool.count && run->pool.count > 2; m++) {
        vfl_metrics *metrics = VFL_NEW(&run->arena, vfl_metrics, 1);
        if ((problem.signs = vfl_pool_signs(&run->pool, m)) == NULL || metrics == NULL)
            return vfl_no_memory(err);
        for (size_t k = 0; k < run->plan.outcomes; k++)
            VFL_TRY(vfl_lane_fit(&fits[k], &run->arena, run->guest,
                                 (vfl_lane){k, 0, run->chosen.l2, run->chosen.l1}, problem,
                                 &run->device, err));
        VFL_TRY(score(&scored, run, fits, judged, err));
        VFL_TRY(vfl_metrics_of_scores(metrics, &run->arena, &run->guest->labels, &scored.target,
                                      scored.scores, err));
        run->record.without[m - 1] = metrics;
    }
    return VFL_OK;
}

static vfl_status fit_models(fit_run *run, vfl_glm_problem problem, const double *fold_losses,
                             vfl_error *err)
{
    const vfl_plan *plan = &run->plan;
    size_t candidate = 0;
    vfl_portion *portions = NULL;

    problem.covariance = run->job->model.standard_errors;
    problem.groups = run->guest->training_rows.group;
    problem.robust = run->job->model.robust || problem.groups != NULL;
    if (plan->folds > 0)
        VFL_TRY(vfl_choose_penalties(&candidate, &run->record, run->guest, plan, fold_losses, err));
    const double start = vfl_now();
    run->chosen = vfl_plan_lane(plan, vfl_plan_index(plan, 0, candidate, plan->folds));
    VFL_TRY(settle_l2(&run->chosen, run, run->guest, problem, run->spectrum, err));
    for (size_t k = 0; k < plan->outcomes; k++) {
        run->chosen.outcome = k;
        VFL_TRY(vfl_lane_fit(&run->fits[k], &run->arena, run->guest, run->chosen, problem,
                             &run->device, err));
        VFL_TRY(warn_of_faults(run, k, err));
    }
    VFL_TRY(record_passes(run, vfl_now() - start, err));
    if (run->fits[0].streamed)
        vfl_note(run->guest->notes,
                 "the data does not fit on the GPU, so part of it was streamed in each pass");
    VFL_TRY(score(&run->record.training, run, run->fits, &run->pool.training, err));
    VFL_TRY(score(&run->record.validation, run, run->fits, &run->pool.validation, err));
    VFL_TRY(vfl_portions_choose(&portions, &run->record.portion_count, run->guest, err));
    run->record.portions = portions;
    run->record.held_out = run->guest->held_out_ids;
    VFL_TRY(leave_hosts_out(run, problem, err));
    if (run->pool.count == 1)
        return VFL_OK;
    VFL_TRY(vfl_baseline_start(&run->baseline, chooses_l2(run->job) ? VFL_L2_AUTO : run->chosen.l2,
                               run->chosen.l1, err));
    return vfl_baseline_finish(&run->baseline, &run->record, run->id, err);
}

static vfl_status hold_trial(fit_run *trial, fit_run *run, const double *fold_losses,
                             vfl_error *err)
{
    vfl_glm_problem problem;

    run->record.revisits = vfl_dataset_revisits(run->guest);
    if (!vfl_dataset_can_try(run->guest))
        return VFL_OK;
    *trial = (fit_run){.job = run->job, .guest = trial->pool.members, .device = run->device};
    run->record.trial = &trial->record;
    VFL_TRY(vfl_pool_fold(&trial->pool, &run->pool, VFL_THE_TRIAL, err));
    VFL_TRY(prepare(&problem, &trial->spectrum, trial, &trial->pool, &trial->cache, err));
    trial->plan = vfl_plan_of_job(run->job, trial->pool.training.x.rows,
                                  vfl_labels_outcomes(&run->guest->labels));
    return fit_models(trial, problem, fold_losses, err);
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
        if (model.guest && covariance != NULL && model.standard_errors != NULL)
            VFL_TRY(intercept_error(&model.standard_errors[k * columns], run, covariance, err));
    }
    model.converged = run->record.converged;
    model.alone = model.guest && run->pool.count > 1 ? &run->baseline.model : NULL;
    if (run->fits->covariance != NULL)
        vfl_model_set_dispersion(&model, run->fits->dispersion, run->fits->freedom,
                                 run->guest->training_rows.group != NULL
                                     ? (double)vfl_placed_people(run->guest->training_rows,
                                                                 (vfl_span){0, run->plan.rows})
                                     : 0);
    if (run->job->parties[member->party].disclose_columns)
        run->record.disclosed[m - 1] = vfl_dataset_disclosure(member, &model);
    VFL_TRY(vfl_arena_check(&member->arena, err));

    vfl_model_warn_of_trends(&model, member->notes);
    vfl_run_record record = run->record;
    record.origin = &run->origins[m];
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
    for (size_t m = run->pool.count; m-- > 0 && status == VFL_OK;) /* the guest quotes the hosts */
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
    if (job->privacy.epsilon > 0)
        vfl_warn(notes, "privacy.label_epsilon applies to training; this fit adds no noise");
    if (job->train.warm_start != NULL || job->resume)
        vfl_note(notes, "the plaintext fit always starts afresh");
}

static vfl_status fit_job(fit_run *run, fit_run *trial, double start, vfl_error *err)
{
    const vfl_job *job = run->job;
    vfl_run_record *record = &run->record;
    vfl_glm_problem problem;

    for (size_t party = VFL_GUEST; party < job->party_count; party++)
        VFL_TRY(vfl_folder_claim(&run->locks[party - VFL_GUEST], job->output,
                                 job->parties[party].name, err));
    for (size_t party = VFL_GUEST; party < job->party_count; party++)
        vfl_origin_start(&run->origins[party - VFL_GUEST], job->parties[party].data,
                         job->parties[party].validation);
    vfl_run_id(run->id);
    /* "auto" waits for the size of the data. */
    VFL_TRY(vfl_device_open(&run->device,
                            job->device == VFL_DEVICE_GPU ? job->device : VFL_DEVICE_CPU, 0, err));
    VFL_TRY(vfl_pool_load(&run->pool, job, err));
    run->guest = &run->pool.members[0];
    const vfl_plan most = vfl_plan_of_job(job, 0, VFL_MAX_CLASSES);
    double *fold_losses = VFL_NEW(&run->arena, double, vfl_plan_lanes(&most));
    VFL_TRY(vfl_arena_check(&run->arena, err));
    VFL_TRY(cross_validate(fold_losses, run, err));
    VFL_TRY(hold_trial(trial, run, fold_losses, err));
    VFL_TRY(prepare(&problem, &run->spectrum, run, &run->pool, &run->cache, err));
    run->plan =
        vfl_plan_of_job(job, run->pool.training.x.rows, vfl_labels_outcomes(&run->guest->labels));
    note_unused_settings(job, run->guest->notes);
    const double loaded = vfl_now();

    VFL_TRY(vfl_device_choose_for_fit(&run->device, job->device, &run->pool.training.x,
                                      run->plan.outcomes, run->guest->notes, err));
    VFL_TRY(fit_models(run, problem, fold_losses, err));

    const vfl_phase phases[] = {{"read", loaded - start}, {"fit", vfl_now() - loaded}};
    record->rows = run->guest->used_rows;
    record->full_passes = (double)(record->passes * run->plan.rows) / (double)record->rows;
    record->device = vfl_device_name(&run->device);
    record->back_end = run->device.kind == VFL_DEVICE_GPU ? "cublas" : "blas";
    record->hardware = run->device.hardware;
    record->phases = phases;
    record->phase_count = VFL_COUNT(phases);
    record->total_seconds = vfl_now() - start;
    return write_outputs(run, err);
}

static void free_fits(fit_run *run)
{
    vfl_baseline_free(&run->baseline);
    vfl_glm_cache_free(&run->cache);
    vfl_pool_free(&run->pool);
    vfl_arena_free(&run->arena);
}

int vfl_command_fit(vfl_names arguments)
{
    const double start = vfl_now();
    fit_run run = {0}, trial = {0};
    vfl_error err;
    vfl_status status = vfl_job_from_arguments(&run.job, arguments, &err);

    if (status == VFL_OK)
        status = fit_job(&run, &trial, start, &err);
    free_fits(&trial);
    free_fits(&run);
    for (size_t m = 0; m < VFL_MAX_MEMBERS; m++) {
        vfl_origin_finish(&run.origins[m]);
        vfl_folder_release(&run.locks[m]);
    }
    vfl_job_free(run.job);
    return status == VFL_OK && !run.record.converged ? VFL_EXIT_UNCONVERGED
                                                     : vfl_exit_status(status, "vfl", &err);
}
