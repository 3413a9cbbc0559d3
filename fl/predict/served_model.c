#include "fl/predict/served_model.h"

#include "core/base/log.h"
#include "fl/net/credentials.h"
#include "fl/predict/decisions.h"

#include <malloc.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define RECENT_ROWS 100
#define FIRST_PAUSE 0.1 /* seconds between two connections */
#define LONGEST_PAUSE 3.0
#define REFUSAL_SECONDS                                                                            \
    15.0 /* after which a refusal that was not repeated is no longer the cause */

static vfl_status check_model(const vfl_served_model *model, vfl_error *err)
{
    const vfl_model *fitted = &model->predictor.model;

    if (vfl_encoder_is_sparse(fitted->encoder))
        return vfl_fail(err, VFL_EINPUT,
                        "a guest that trained on a sparse file cannot serve: use vfl predict");
    if (model->job->fallback && fitted->hosts > 0 && fitted->alone == NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "this model lacks the guest's own, which serve.fallback needs: train it "
                        "again");
    return VFL_OK;
}

/* Waiting would not mend these, as it may a host's refusal. */
static vfl_status check_channels(const vfl_job *job, vfl_error *err)
{
    vfl_notes unspoken = {0};
    vfl_credentials credentials;

    VFL_TRY(vfl_job_need_identities(job, err));
    const vfl_status status = vfl_credentials_read(&credentials, job, VFL_GUEST, &unspoken, err);
    vfl_credentials_free(&credentials);
    vfl_notes_free(&unspoken);
    return status;
}

static vfl_status start_hosts(vfl_served_model *model, vfl_error *err)
{
    const vfl_job *job = model->job;

    if ((model->hosts = calloc(job->party_count, sizeof *model->hosts)) == NULL)
        return vfl_no_memory(err);
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++) {
        model->hosts_started++;
        VFL_TRY(vfl_lookup_server_start(&model->hosts[host], job, host, model->predictor.model.run,
                                        err));
    }
    return VFL_OK;
}

static vfl_status load(vfl_served_model *model, vfl_names arguments, vfl_notes *notes,
                       vfl_error *err)
{
    VFL_TRY(vfl_job_from_arguments(&model->job, arguments, err));
    vfl_job *job = model->job;
    vfl_job_for_serving(job);
    VFL_TRY(vfl_predictor_open_run(&model->predictor, job, VFL_GUEST, job->served_run, notes, err));
    VFL_TRY(check_model(model, err));
    VFL_TRY(vfl_predictor_go_alone(&model->predictor, err));
    model->all.encoder = model->recent.encoder = model->predictor.model.encoder;
    vfl_lookup_queue_start(&model->queue, &model->predictor);
    model->decisions = job->decisions;
    if (model->decisions == NULL)
        model->decisions = vfl_arena_printf(&job->arena, "%s/guest/decisions.jsonl", job->output);
    VFL_TRY(vfl_arena_check(&job->arena, err));
    VFL_TRY(vfl_decisions_prepare(model->decisions, err));
    if (job->party_count == VFL_FIRST_HOST)
        return VFL_OK;
    return job->one_party ? check_channels(job, err) : start_hosts(model, err);
}

static void free_model(vfl_served_model *model)
{
    for (size_t i = 0; i < model->hosts_started; i++)
        vfl_lookup_server_stop(&model->hosts[VFL_FIRST_HOST + i]);
    free(model->hosts);
    vfl_drift_free(&model->all);
    vfl_drift_free(&model->recent);
    vfl_predictor_free(&model->predictor);
    vfl_job_free(model->job);
    free(model);
    malloc_trim(0); /* or the heaps of ended threads would keep its tables' pages */
}

vfl_status vfl_served_model_load(vfl_served_model **out, vfl_names arguments, vfl_error *err)
{
    vfl_served_model *model = calloc(1, sizeof *model);
    vfl_notes notes = {.speaker = "guest"};

    *out = NULL;
    if (model == NULL)
        return vfl_no_memory(err);
    pthread_mutex_init(&model->lock, NULL);
    const vfl_status status = load(model, arguments, &notes, err);
    vfl_notes_free(&notes);
    model->loaded = vfl_now();
    if (status == VFL_OK)
        *out = model;
    else
        free_model(model);
    return status;
}

static vfl_status play(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                       vfl_error *err)
{
    vfl_served_model *model = context;
    vfl_party party;

    vfl_log_set_run(model->predictor.model.run);
    vfl_status status = vfl_party_open(&party, job, net, notes, err);
    if (status == VFL_OK && party.self == VFL_GUEST)
        status = vfl_lookup_queue_run(&model->queue, &party, err);
    else if (status == VFL_OK)
        status = vfl_lookup_server_run(&model->hosts[party.self], &party, err);
    vfl_party_close(&party);
    return status;
}

/* Gives whether the connection ended in the same refusal as the last. */
static bool keep_ending(vfl_served_model *model, vfl_status status, const vfl_error *err)
{
    pthread_mutex_lock(&model->lock);
    const bool repeated = model->refused > 0 && strcmp(err->message, model->refusal.message) == 0;
    model->refusal = *err;
    model->refused = status == VFL_EINPUT ? vfl_now() : 0;
    pthread_mutex_unlock(&model->lock);
    return repeated;
}

static void *keep_connected(void *context)
{
    vfl_served_model *model = context;
    vfl_command command = {
        .name = "serve", .run = play, .context = model, .run_id = model->predictor.model.run};
    double pause = 0;
    vfl_error err;

    vfl_log_set_run(command.run_id);
    while (!model->stop) {
        const double start = vfl_now();
        const vfl_status status = vfl_launch_once(model->job, &command, &model->stop, &err);
        if (status == VFL_OK || model->stop)
            continue;
        command.quiet = keep_ending(model, status, &err);
        if (status != VFL_EINPUT)
            vfl_log("guest", "%s; waiting to meet again", err.message);
        pause = vfl_now() - start > LONGEST_PAUSE ? FIRST_PAUSE
                                                  : fmin(2 * pause + FIRST_PAUSE, LONGEST_PAUSE);
        for (const double due = vfl_now() + pause; vfl_now() < due && !model->stop;)
            poll(NULL, 0, (int)(1000 * FIRST_PAUSE));
    }
    return NULL;
}

void vfl_served_model_connect(vfl_served_model *model)
{
    vfl_error err;

    if (model->has_thread || model->job->party_count == VFL_FIRST_HOST)
        return;
    model->has_thread = pthread_create(&model->thread, NULL, keep_connected, model) == 0;
    if (!model->has_thread)
        keep_ending(model, vfl_fail(&err, VFL_EINPUT, "out of memory, or of threads"), &err);
}

bool vfl_served_model_try_free(vfl_served_model *model)
{
    model->stop = 1;
    if (model->has_thread && pthread_tryjoin_np(model->thread, NULL) != 0)
        return false;
    free_model(model);
    return true;
}

vfl_hosts_state vfl_served_model_state(vfl_served_model *model, vfl_error *why)
{
    const vfl_hosts_state state = vfl_lookup_queue_state(&model->queue);
    const char *host = vfl_hosts_name(model->job);

    pthread_mutex_lock(&model->lock);
    if (state != VFL_HOSTS_AWAY)
        model->refused = 0;
    if (state == VFL_HOSTS_LOADING)
        vfl_explain(why, "%s has not yet sent all its scores", host);
    else if (model->refused > 0 && vfl_now() < model->refused + REFUSAL_SECONDS)
        *why = model->refusal;
    else
        vfl_explain(why, "%s is away", host);
    pthread_mutex_unlock(&model->lock);
    return state;
}

/* Single rows show no drift, so they are judged a hundred at a time. Refused rows count too, so
 * that scoring starts again once they are sound. */
static vfl_status watch(vfl_served_model *model, const vfl_table *table, vfl_rows rows,
                        vfl_error *err)
{
    const vfl_names allowed = model->job->parties[VFL_GUEST].table.allow_unknown;

    VFL_TRY(vfl_drift_add(&model->all, table, rows, err));
    VFL_TRY(vfl_drift_add(&model->recent, table, rows, err));
    if (model->recent.rows >= RECENT_ROWS) {
        const bool before = model->drifted;
        model->drifted = vfl_drift_check(&model->recent, "the latest requests", allowed,
                                         &model->why_drifted) != VFL_OK;
        vfl_drift_free(&model->recent);
        if (model->drifted && !before)
            vfl_log("guest", "warning: requests are refused: %s", model->why_drifted.message);
        if (before && !model->drifted)
            vfl_log("guest", "the latest requests are sound again");
    }
    if (!model->drifted)
        return VFL_OK;
    *err = model->why_drifted;
    return VFL_EINPUT;
}

vfl_status vfl_served_model_watch(vfl_served_model *model, const vfl_table *table, vfl_rows rows,
                                  vfl_error *err)
{
    pthread_mutex_lock(&model->lock);
    const vfl_status status = watch(model, table, rows, err);
    pthread_mutex_unlock(&model->lock);
    return status;
}
