#include "fl/run/pooled.h"

#include "core/cost/cost.h"
#include "fl/data/slices.h"
#include "fl/job/exit.h"
#include "fl/output/report/publish.h"
#include "fl/run/driver.h"
#include "fl/run/select.h"

#include <math.h>
#include <string.h>

/* One stage's columns, and its last fit. */
typedef struct {
    vfl_pool pool;
    vfl_glm_problem problem;
    vfl_glm_cache cache;
    vfl_numbers spectrum; /* of every member, if the data chooses model.l2 */
    vfl_penalty penalty;
    vfl_glm_result fits[VFL_MAX_CLASSES]; /* one for each outcome, over the pooled columns */
} pooled_stage;

typedef struct {
    vfl_source source;
    vfl_device device;
    vfl_folder_lock locks[VFL_MAX_MEMBERS];
    vfl_origin origins[VFL_MAX_MEMBERS];
    pooled_stage whole, trial, fold;
    pooled_stage *open; /* one of those three */
    size_t stage;
} pooled;

static size_t outcomes_of(const pooled *self)
{
    return vfl_labels_outcomes(&self->source.guest->labels);
}

static vfl_status load(vfl_source *source, vfl_error *err)
{
    pooled *self = (pooled *)source;
    const vfl_job *job = source->job;

    for (size_t party = VFL_GUEST; party < job->party_count; party++)
        VFL_TRY(vfl_folder_claim(&self->locks[party - VFL_GUEST], job->output,
                                 job->parties[party].name, err));
    for (size_t party = VFL_GUEST; party < job->party_count; party++) {
        vfl_origin_start(&self->origins[party - VFL_GUEST], job->parties[party].data,
                         job->parties[party].validation);
        source->binned |= vfl_job_party_options(job, party).binned;
    }
    vfl_run_id(source->run);
    source->may_try = true;
    source->guest = self->whole.pool.members;
    /* "auto" waits for the size of the data. */
    VFL_TRY(vfl_device_open(&self->device,
                            job->device == VFL_DEVICE_GPU ? job->device : VFL_DEVICE_CPU, 0, err));
    VFL_TRY(vfl_pool_load(&self->whole.pool, job, err));
    vfl_end_phase(source, "read");
    return VFL_OK;
}

static void close_stage(pooled_stage *stage)
{
    vfl_glm_cache_free(&stage->cache);
    vfl_pool_free(&stage->pool);
    memset(stage, 0, sizeof *stage);
}

static vfl_status encode(vfl_source *source, size_t stage, vfl_dataset **guest, vfl_error *err)
{
    pooled *self = (pooled *)source;

    close_stage(&self->fold);
    self->stage = stage;
    if (stage == VFL_WHOLE_STAGE) {
        self->open = &self->whole;
    } else if (stage == VFL_TRIAL_STAGE) {
        self->open = &self->trial;
        VFL_TRY(vfl_pool_fold(&self->trial.pool, &self->whole.pool, VFL_THE_TRIAL, err));
    } else {
        self->open = &self->fold;
        VFL_TRY(vfl_pool_fold(&self->fold.pool, &self->whole.pool, stage, err));
    }

    vfl_pool *pool = &self->open->pool;
    *guest = pool->members;
    VFL_TRY(vfl_pool_encode(pool, &self->device, err));
    if (vfl_l2_is_chosen(source->job, source->binned))
        for (size_t m = 0; m < pool->count; m++)
            VFL_TRY(
                vfl_add_spectrum(&self->open->spectrum, &(*guest)->arena, &pool->members[m], err));
    return VFL_OK;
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

static vfl_status combine(vfl_source *source, vfl_error *err)
{
    pooled *self = (pooled *)source;
    const vfl_job *job = source->job;
    vfl_pool *pool = &self->open->pool;

    VFL_TRY(vfl_pool_combine(pool, err));
    VFL_TRY(vfl_pool_select(pool, err));
    self->open->problem = (vfl_glm_problem){.x = &pool->training.x,
                                            .max_passes = job->train.max_passes,
                                            .cache = &self->open->cache,
                                            .signs = vfl_pool_signs(pool, SIZE_MAX)};
    VFL_TRY(vfl_arena_check(&pool->members->arena, err));
    if (self->stage != VFL_WHOLE_STAGE)
        return VFL_OK;
    note_unused_settings(job, source->guest->notes);
    vfl_end_phase(source, "encode");
    return vfl_device_choose_for_fit(&self->device, job->device, &pool->training.x,
                                     outcomes_of(self), source->guest->notes, err);
}

/* Fit every outcome of the open stage, at its penalty. The results live in its guest's arena. */
static vfl_status fit_outcomes(vfl_glm_result *out, pooled *self, vfl_glm_problem problem,
                               vfl_error *err)
{
    vfl_dataset *guest = self->open->pool.members;
    const vfl_penalty penalty = self->open->penalty;

    for (size_t k = 0; k < outcomes_of(self); k++) {
        const vfl_planned_model planned = {.outcome = k, .l2 = penalty.l2, .l1 = penalty.l1};
        VFL_TRY(vfl_fit_in_plaintext(&out[k], &guest->arena, guest, planned, problem, &self->device,
                                     err));
    }
    return VFL_OK;
}

/* Each member warns of those of its columns that `marks` picks out among the pooled ones. */
static vfl_status warn_of_columns(vfl_pool *pool, const bool *marks, const char *fault,
                                  vfl_error *err)
{
    bool *own = VFL_NEW(&pool->members->arena, bool, vfl_matrix_columns(&pool->training.x));

    VFL_TRY(vfl_arena_check(&pool->members->arena, err));
    for (size_t m = 0; m < pool->count; m++) {
        for (size_t j = 0; j < vfl_dataset_columns(&pool->members[m]); j++)
            own[j] = marks[pool->place[m][j]];
        vfl_dataset_warn_of_columns(&pool->members[m], own, fault);
    }
    return VFL_OK;
}

static vfl_status warn_of_faults(pooled *self, size_t outcome, vfl_error *err)
{
    const vfl_glm_result *fit = &self->whole.fits[outcome];
    vfl_dataset *guest = self->source.guest;
    vfl_arena *arena = &guest->arena;
    const char *which = "";

    if (outcomes_of(self) > 1)
        which = vfl_arena_printf(arena, "class \"%s\": ", guest->labels.classes.items[outcome]);
    VFL_TRY(vfl_arena_check(arena, err));
    if (fit->separated)
        vfl_warn(guest->notes,
                 "%sno optimum exists, because some rows are predicted perfectly (separation); "
                 "set model.l2 above 0",
                 which);
    else if (!fit->converged)
        vfl_warn(guest->notes, "%sthe fit had not converged at train.max_passes = %zu", which,
                 fit->passes);
    if (guest->job->model.standard_errors && fit->covariance == NULL)
        vfl_warn(guest->notes,
                 "%sthere are no standard errors: they need a converged fit, more rows than "
                 "columns, and at most %d sparse columns",
                 which, VFL_GLM_COVARIANCE_COLUMNS);

    const char *collinear =
        vfl_arena_printf(arena, "%scollinear with other columns, so given coefficient 0", which);
    const char *diverging =
        vfl_arena_printf(arena, "%sseparation makes these coefficients grow without end", which);
    VFL_TRY(warn_of_columns(&self->whole.pool, fit->collinear, collinear, err));
    return warn_of_columns(&self->whole.pool, fit->diverging, diverging, err);
}

/* The whole job's fit also has standard errors, warnings, and its passes in the record. */
static vfl_status fit_whole(pooled *self, double started, vfl_error *err)
{
    vfl_run_record *record = &self->source.record;
    vfl_dataset *guest = self->source.guest;
    vfl_glm_problem problem = self->whole.problem;
    vfl_glm_result *fits = self->whole.fits;
    vfl_numbers histories[VFL_MAX_CLASSES];

    problem.covariance = guest->job->model.standard_errors;
    problem.groups = guest->training_rows.group;
    problem.robust = guest->job->model.robust || problem.groups != NULL;
    VFL_TRY(fit_outcomes(fits, self, problem, err));
    record->converged = true;
    for (size_t k = 0; k < outcomes_of(self); k++) {
        VFL_TRY(warn_of_faults(self, k, err));
        record->converged &= fits[k].converged;
        histories[k] = (vfl_numbers){.count = fits[k].passes, .items = fits[k].loss};
    }
    VFL_TRY(vfl_record_passes(record, &guest->arena, histories, outcomes_of(self), err));
    record->pass_seconds = (vfl_now() - started) / (double)record->passes;
    if (fits->streamed)
        vfl_note(guest->notes,
                 "the data does not fit on the GPU, so part of it was streamed in each pass");
    return VFL_OK;
}

static vfl_status fit(vfl_source *source, vfl_penalty penalty, vfl_error *err)
{
    pooled *self = (pooled *)source;
    pooled_stage *stage = self->open;
    const vfl_dataset *guest = stage->pool.members;
    const double started = vfl_now();

    if (vfl_l2_is_chosen(source->job, source->binned))
        VFL_TRY(vfl_choose_l2(&penalty.l2, guest, penalty.l1, stage->problem, stage->spectrum,
                              &self->device, err));
    else if (penalty.l2 < 0)
        penalty.l2 = vfl_default_l2(guest);
    stage->penalty = penalty;
    if (self->stage == VFL_WHOLE_STAGE)
        return fit_whole(self, started, err);
    return fit_outcomes(stage->fits, self, stage->problem, err);
}

/* Score some rows of the open stage, by a fit for each outcome. */
static vfl_status score(vfl_scored *out, pooled *self, const vfl_glm_result *fits,
                        const vfl_encoded *rows, vfl_error *err)
{
    vfl_arena *arena = &self->open->pool.members->arena;
    const size_t columns = vfl_matrix_columns(&rows->x), outcomes = outcomes_of(self);
    double *w = VFL_NEW(arena, double, (outcomes * columns));
    double *scores = NULL;

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t k = 0; k < outcomes; k++)
        memcpy(w + k * columns, fits[k].w, columns * sizeof *w);
    if (rows->x.rows > 0)
        VFL_TRY(vfl_encoded_scores(&scores, arena, rows, (vfl_span){.count = rows->x.rows}, w,
                                   outcomes, err));
    out->target = rows->target;
    out->scores = scores;
    return VFL_OK;
}

static vfl_status held_out_losses(vfl_source *source, double *out, vfl_error *err)
{
    pooled *self = (pooled *)source;
    const vfl_pool *pool = &self->fold.pool;
    vfl_scored held_out = {0};

    VFL_TRY(score(&held_out, self, self->fold.fits, &pool->validation, err));
    for (size_t k = 0; k < outcomes_of(self); k++) {
        const double *scores = held_out.scores + k * pool->validation.x.rows;
        VFL_TRY(vfl_held_out_loss(&out[k], pool->members, k, scores, err));
        if (!self->fold.fits[k].converged)
            vfl_warn(source->guest->notes, "a fit without fold %zu did not converge",
                     self->stage + 1);
    }
    return VFL_OK;
}

/* Fit the model again without one member, and measure it on the rows that it is judged on. */
static vfl_status leave_out(const vfl_metrics **out, pooled *self, size_t member, vfl_error *err)
{
    vfl_pool *pool = &self->open->pool;
    vfl_dataset *guest = pool->members;
    const vfl_encoded *judged = pool->validation.x.rows > 0 ? &pool->validation : &pool->training;
    vfl_glm_result *fits = VFL_NEW(&guest->arena, vfl_glm_result, outcomes_of(self));
    vfl_metrics *metrics = VFL_NEW(&guest->arena, vfl_metrics, 1);
    vfl_glm_problem problem = self->open->problem;
    vfl_scored scored = {0};

    problem.signs = vfl_pool_signs(pool, member);
    VFL_TRY(vfl_arena_check(&guest->arena, err));
    VFL_TRY(fit_outcomes(fits, self, problem, err));
    VFL_TRY(score(&scored, self, fits, judged, err));
    *out = metrics;
    return vfl_metrics_of_scores(metrics, &guest->arena, &guest->labels, &scored.target,
                                 scored.scores, err);
}

static vfl_status evaluate(vfl_source *source, vfl_run_record *record, vfl_error *err)
{
    pooled *self = (pooled *)source;
    vfl_pool *pool = &self->open->pool;

    VFL_TRY(score(&record->training, self, self->open->fits, &pool->training, err));
    VFL_TRY(score(&record->validation, self, self->open->fits, &pool->validation, err));
    VFL_TRY(vfl_slices_choose(record, pool->members, err));
    if (pool->count <= 2) /* the guest's own model already shows what one host adds */
        return VFL_OK;
    for (size_t m = 1; m < pool->count; m++)
        VFL_TRY(leave_out(&record->without[m - 1], self, m, err));
    return VFL_OK;
}

/* On the raw scale the intercept is w[0] - sum of w[j] mean[j] / scale[j], a combination of them
 * all. */
static vfl_status intercept_error(double *out, vfl_pool *pool, const double *covariance,
                                  vfl_error *err)
{
    const size_t n = vfl_matrix_columns(&pool->training.x);
    double *combination = VFL_NEW(&pool->members->arena, double, n);
    double variance = 0;

    VFL_TRY(vfl_arena_check(&pool->members->arena, err));
    for (size_t m = 0; m < pool->count; m++) {
        const double *centring = vfl_dataset_centring(&pool->members[m]);
        VFL_TRY(vfl_arena_check(&pool->members[m].arena, err));
        for (size_t j = 0; j < vfl_dataset_columns(&pool->members[m]); j++)
            combination[pool->place[m][j]] = centring[j];
    }
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++)
            variance += combination[i] * covariance[i * n + j] * combination[j];
    *out = sqrt(variance);
    return VFL_OK;
}

/* Member m's part of the whole job's fit. */
static vfl_status make_model(vfl_model *out, pooled *self, size_t m, vfl_error *err)
{
    vfl_pool *pool = &self->whole.pool;
    const vfl_glm_result *fits = self->whole.fits;
    const vfl_grouped_rows rows = self->source.guest->training_rows;
    const size_t n = vfl_matrix_columns(&pool->training.x);
    const size_t columns = vfl_dataset_columns(&pool->members[m]);

    VFL_TRY(vfl_dataset_model(out, &pool->members[m], self->source.run, self->whole.penalty.l2,
                              self->whole.penalty.l1, err));
    out->converged = self->source.record.converged;
    for (size_t k = 0; k < outcomes_of(self); k++) {
        const double *covariance = fits[k].covariance;

        for (size_t j = 0; j < columns; j++) {
            const size_t place = pool->place[m][j];
            const double variance = covariance != NULL ? covariance[place * n + place] : 0;
            out->w[k * columns + j] = fits[k].w[place];
            if (out->standard_errors != NULL)
                out->standard_errors[k * columns + j] = variance > 0 ? sqrt(variance) : NAN;
        }
        if (out->guest && covariance != NULL && out->standard_errors != NULL)
            VFL_TRY(intercept_error(&out->standard_errors[k * columns], pool, covariance, err));
    }
    if (fits->covariance != NULL) {
        const vfl_span all = {.count = rows.rows.count};
        const size_t clusters = rows.group != NULL ? vfl_count_people(rows, all) : 0;
        vfl_model_set_dispersion(out, fits->dispersion, fits->freedom, (double)clusters);
    }
    return VFL_OK;
}

static vfl_status stage_member(vfl_staged *out, pooled *self, size_t m, vfl_model *models,
                               vfl_error *err)
{
    const vfl_job *job = self->source.job;
    vfl_dataset *member = &self->whole.pool.members[m];
    const vfl_model model = models[m];

    if (!model.guest && job->parties[member->party].disclose == VFL_DISCLOSE_MODEL)
        models->host_parts[m - 1] = (vfl_host_part){.name = model.party, .disclosed = &models[m]};
    if (job->parties[member->party].disclose_columns)
        self->source.record.disclosed[m - 1] = vfl_dataset_disclosure(member, &model);
    VFL_TRY(vfl_arena_check(&member->arena, err));
    vfl_model_warn_of_trends(&model, member->notes);

    vfl_run_record record = self->source.record;
    record.origin = &self->origins[m];
    record.notes = member->notes;
    if (!model.guest) { /* its folder may be handed on, so it holds what a host would learn */
        record.training = record.validation = (vfl_scored){0};
        record.loss.count = record.candidate_count = 0;
    }
    return vfl_output_stage(out, job, &model, &record, err);
}

static vfl_status write_outputs(vfl_source *source, vfl_model *alone, vfl_error *err)
{
    pooled *self = (pooled *)source;
    vfl_run_record *record = &source->record;
    const size_t members = self->whole.pool.count, rows = self->whole.pool.training.x.rows;
    vfl_staged *staged = VFL_NEW(&source->arena, vfl_staged, members);
    vfl_model *models = VFL_NEW(&source->arena, vfl_model, members);
    vfl_status status = VFL_OK;

    VFL_TRY(vfl_arena_check(&source->arena, err));
    for (size_t m = 0; m < members; m++)
        VFL_TRY(make_model(&models[m], self, m, err));
    models->alone = alone;
    vfl_end_phase(source, "fit");
    record->full_passes = (double)(record->passes * rows) / (double)record->rows;
    record->device = vfl_device_name(&self->device);
    record->back_end = self->device.kind == VFL_DEVICE_GPU ? "cublas" : "blas";
    record->hardware = self->device.hardware;
    record->total_seconds = vfl_now() - source->started;
    for (size_t m = members; m-- > 0 && status == VFL_OK;) /* the guest quotes the hosts */
        status = stage_member(&staged[m], self, m, models, err);
    for (size_t m = members; m-- > 0;) /* the guest's verdict comes last */
        status = vfl_output_publish(&staged[m], status, err);
    return status;
}

int vfl_command_fit(vfl_names arguments)
{
    static const vfl_source_ops ops = {.load = load,
                                       .encode = encode,
                                       .combine = combine,
                                       .fit = fit,
                                       .held_out_losses = held_out_losses,
                                       .evaluate = evaluate,
                                       .write = write_outputs};
    pooled self = {.source = {.ops = &ops}};
    vfl_job *job = NULL;
    vfl_error err;
    vfl_status status = vfl_job_from_arguments(&job, arguments, &err);

    self.source.job = job;
    if (status == VFL_OK) {
        vfl_job_place(job, true); /* even with --party */
        status = vfl_drive(&self.source, &err);
    }
    close_stage(&self.fold);
    close_stage(&self.trial);
    close_stage(&self.whole);
    for (size_t m = 0; m < VFL_MAX_MEMBERS; m++) {
        vfl_origin_finish(&self.origins[m]);
        vfl_folder_release(&self.locks[m]);
    }
    vfl_arena_free(&self.source.arena);
    vfl_job_free(job);
    if (status == VFL_OK && !self.source.record.converged)
        return VFL_EXIT_UNCONVERGED;
    return vfl_exit_status(status, "vfl", &err);
}
