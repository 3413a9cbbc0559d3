/* vfl fit: the job's model in plaintext, written out as each party would have it from training. */
#include "fl/fit/command.h"
#include "core/base/file.h"
#include "core/cost/cost.h"
#include "fl/fit/models.h"
#include "fl/job/exit.h"
#include "fl/output/report/publish.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

enum {
    NAMES_SHOWN = 8
};

typedef struct {
    vfl_job *job;
    vfl_pool pool;
    vfl_device device;
    vfl_models models;
    vfl_run_record record;
    vfl_phase phases[2];
    char id[VFL_RUN_ID_BYTES];
} fit_run;

/* NULL for the intercept. */
static const vfl_feature *feature_of(const vfl_member *member, size_t column)
{
    const vfl_feature *features = NULL;
    const size_t intercept = member->columns - vfl_encoder_features(member->encoder, &features);

    return column < intercept ? NULL : &features[column - intercept];
}

/* The member's columns that are marked, as a list for a message; or NULL if there is none. */
static const char *list_marked(vfl_arena *arena, const vfl_member *member, const bool *marked)
{
    const char *list = "";
    size_t count = 0;

    for (size_t j = 0; j < member->columns && list != NULL; j++) {
        const vfl_feature *feature = feature_of(member, j);
        if (feature != NULL && marked[member->place[j]] && ++count <= NAMES_SHOWN)
            list =
                vfl_arena_printf(arena, "%s%s\"%s\"", list, count > 1 ? ", " : "", feature->name);
    }
    if (count > NAMES_SHOWN && list != NULL)
        return vfl_arena_printf(arena, "%s and %zu more", list, count - NAMES_SHOWN);
    return count > 0 ? list : NULL;
}

static void warn_of_faults(fit_run *run, size_t outcome)
{
    vfl_pool *pool = &run->pool;
    vfl_notes *notes = &pool->members[0].notes;
    const vfl_glm_result *fit = &run->models.fits[outcome];
    const char *which =
        vfl_labels_outcomes(&pool->labels) == 1
            ? ""
            : vfl_arena_printf(&pool->arena, "class \"%s\": ", pool->labels.classes.items[outcome]);

    if (which == NULL)
        return;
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
    for (vfl_member *member = pool->members; member < pool->members + pool->member_count;
         member++) {
        const char *collinear = list_marked(&pool->arena, member, fit->collinear);
        const char *diverging = list_marked(&pool->arena, member, fit->diverging);
        if (collinear != NULL)
            vfl_warn(&member->notes, "%scollinear with other columns, so given coefficient 0: %s",
                     which, collinear);
        if (diverging != NULL)
            vfl_warn(&member->notes, "%sseparation makes these coefficients grow without end: %s",
                     which, diverging);
    }
}

/* On the raw scale the intercept is w[0] - sum of w[j] mean[j] / scale[j], a combination of them
 * all. */
static vfl_status intercept_error(double *out, vfl_pool *pool, const double *covariance,
                                  vfl_error *err)
{
    const size_t n = vfl_matrix_columns(&pool->training.x);
    double *combination = VFL_NEW(&pool->arena, double, n);
    double variance = 0;

    VFL_TRY(vfl_arena_check(&pool->arena, err));
    for (const vfl_member *member = pool->members; member < pool->members + pool->member_count;
         member++) {
        for (size_t j = 0; j < member->columns; j++) {
            const vfl_feature *feature = feature_of(member, j);
            combination[member->place[j]] = feature != NULL ? -feature->mean / feature->scale : 1;
        }
    }
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < n; j++)
            variance += combination[i] * covariance[i * n + j] * combination[j];
    *out = sqrt(variance);
    return VFL_OK;
}

static vfl_status take_share(vfl_model *model, fit_run *run, const vfl_member *member,
                             vfl_error *err)
{
    const size_t n = vfl_matrix_columns(&run->pool.training.x);
    const size_t outcomes = vfl_labels_outcomes(&run->pool.labels);
    double *errors = VFL_NEW(&run->pool.arena, double, member->columns *outcomes);

    model->w = VFL_NEW(&run->pool.arena, double, member->columns *outcomes);
    model->standard_errors = run->job->model.standard_errors ? errors : NULL;
    VFL_TRY(vfl_arena_check(&run->pool.arena, err));
    for (size_t k = 0; k < outcomes; k++) {
        const vfl_glm_result *fit = &run->models.fits[k];
        for (size_t j = 0; j < member->columns; j++) {
            const size_t place = member->place[j];
            const double variance =
                fit->covariance != NULL ? fit->covariance[place * n + place] : 0;
            model->w[k * member->columns + j] = fit->w[place];
            errors[k * member->columns + j] = variance > 0 ? sqrt(variance) : NAN;
        }
        if (model->guest && fit->covariance != NULL)
            VFL_TRY(
                intercept_error(&errors[k * member->columns], &run->pool, fit->covariance, err));
    }
    return VFL_OK;
}

static vfl_status stage_member(fit_run *run, vfl_staged *out, size_t m, vfl_error *err)
{
    const vfl_member *member = &run->pool.members[m];
    vfl_run_record record = run->record;
    vfl_model model = {
        .party = member->entry->name,
        .guest = m == 0,
        .hosts = run->pool.member_count - 1,
        .labels = run->pool.labels,
        .exposure = m == 0 && member->entry->table.exposure != NULL,
        .l2 = run->models.l2,
        .l1 = run->models.l1,
        .encoder = member->encoder,
    };

    memcpy(model.run, run->id, sizeof model.run);
    record.notes = &member->notes;
    if (!model.guest) { /* its folder may be handed on, so it holds what a host would learn */
        record.training = record.validation = (vfl_scored){0};
        record.loss.count = record.candidate_count = 0;
        record.final_loss = NAN;
        if (vfl_labels_outcomes(&model.labels) == 1)
            model.labels.classes = (vfl_names){0};
    }
    VFL_TRY(take_share(&model, run, member, err));
    return vfl_output_stage(out, run->job, &model, &record, err);
}

static vfl_status write_outputs(fit_run *run, vfl_error *err)
{
    const size_t count = run->pool.member_count;
    vfl_staged *staged = calloc(count, sizeof *staged);
    vfl_status status = VFL_OK;

    if (staged == NULL)
        return vfl_no_memory(err);
    for (size_t m = 0; m < count && status == VFL_OK; m++)
        status = stage_member(run, &staged[m], m, err);
    for (size_t m = count; m-- > 0;) /* the guest's verdict comes last */
        status = vfl_output_publish(&staged[m], status, err);
    free(staged);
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
    vfl_pool *pool = &run->pool;
    uint8_t id[VFL_RUN_ID_BYTES / 2];

    /* "auto" waits for the size of the data. */
    VFL_TRY(vfl_device_open(&run->device,
                            job->device == VFL_DEVICE_GPU ? job->device : VFL_DEVICE_CPU, 0, err));
    VFL_TRY(vfl_pool_load(pool, job, &run->device, err));
    for (size_t m = 0; m < pool->member_count; m++)
        VFL_TRY(vfl_folder_prepare(job->output, pool->members[m].entry->name, err));
    vfl_notes *notes = &pool->members[0].notes;
    note_unused_settings(job, notes);
    const double loaded = vfl_now();

    const vfl_workload work = vfl_workload_of_fit(&pool->training.x, vfl_models_count(job, pool));
    VFL_TRY(vfl_cost_open_device(&run->device, job->device, 0, &work, notes, err));
    VFL_TRY(vfl_models_fit(&run->models, &run->record, job, pool, &run->device, err));
    if (run->models.fits[0].streamed)
        vfl_note(notes,
                 "the data does not fit on the GPU, so part of it was streamed in each pass");
    for (size_t k = 0; k < vfl_labels_outcomes(&pool->labels); k++)
        warn_of_faults(run, k);

    const bool gpu = run->device.kind == VFL_DEVICE_GPU;
    run->phases[0] = (vfl_phase){"read", loaded - start};
    run->phases[1] = (vfl_phase){"fit", vfl_now() - loaded};
    run->record.rows = pool->joined_rows;
    run->record.device = vfl_device_name(&run->device);
    run->record.back_end = gpu ? "cublas" : "blas";
    run->record.hardware = run->device.hardware;
    run->record.phases = run->phases;
    run->record.phase_count = VFL_COUNT(run->phases);
    run->record.total_seconds = vfl_now() - start;
    randombytes_buf(id, sizeof id);
    sodium_bin2hex(run->id, sizeof run->id, id, sizeof id);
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
    vfl_pool_free(&run.pool);
    vfl_job_free(run.job);
    return vfl_exit_status(status, "vfl", &err);
}
