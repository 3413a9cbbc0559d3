#include "fl/predict/rollover.h"

#include "core/base/log.h"

#include <poll.h>
#include <string.h>

#define STOP_SECONDS 3.0

static const char *run_of(const vfl_served_model *model)
{
    return model->predictor.model.run;
}

void vfl_rollover_start(vfl_rollover *out, vfl_served_model *first)
{
    *out = (vfl_rollover){.models.current = first};
    pthread_mutex_init(&out->lock, NULL);
}

static void retire(vfl_rollover *rollover, vfl_served_model *model)
{
    if (model == NULL)
        return;
    model->next_retired = rollover->retired;
    rollover->retired = model;
}

static void free_retired(vfl_rollover *rollover)
{
    for (vfl_served_model **link = &rollover->retired; *link != NULL;) {
        vfl_served_model *model = *link, *next = model->next_retired;
        pthread_mutex_lock(&rollover->lock);
        const bool unused = model->users == 0;
        pthread_mutex_unlock(&rollover->lock);
        if (unused && vfl_served_model_try_free(model))
            *link = next;
        else
            link = &model->next_retired;
    }
}

void vfl_rollover_load(vfl_rollover *rollover, vfl_names arguments)
{
    vfl_served_models *models = &rollover->models;
    vfl_served_model *model = NULL;
    vfl_error err = {0};

    vfl_log_set_run(NULL);
    const bool failed = vfl_served_model_load(&model, arguments, &err) != VFL_OK;
    retire(rollover, models->next);
    pthread_mutex_lock(&rollover->lock);
    models->next = model;
    models->loads += !failed;
    models->failed_loads += failed;
    models->last_failed = failed;
    models->failure = err;
    pthread_mutex_unlock(&rollover->lock);
    rollover->said[1] = (vfl_error){0};
    vfl_log_set_run(run_of(failed ? models->current : model));
    if (failed)
        vfl_log("guest", "warning: this model stays, because no other could be loaded: %s",
                err.message);
    else
        vfl_log("guest", "loaded the model");
}

/* Such a host connects to our one port, so two models cannot be connected at once. */
static bool has_host_that_dials(const vfl_job *job)
{
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        if (job->one_party && job->parties[host].address == NULL)
            return true;
    return false;
}

static void take_over(vfl_rollover *rollover)
{
    vfl_served_models *models = &rollover->models;
    vfl_served_model *old = models->current;

    pthread_mutex_lock(&rollover->lock);
    models->current = models->next;
    models->next = NULL;
    pthread_mutex_unlock(&rollover->lock);
    retire(rollover, old);
    rollover->said[0] = (vfl_error){0};
    vfl_log_set_run(run_of(models->current));
    vfl_log("guest", "this model takes over from that of run %s", run_of(old));
}

/* Log the model's state, if that has changed. Hosts that a model has yet to meet are not news. */
static void report(vfl_error *said, vfl_served_model *model, bool current)
{
    vfl_error why;
    const vfl_hosts_state state = vfl_served_model_state(model, &why);

    if (state == VFL_HOSTS_READY)
        vfl_explain(&why, "ready to score");
    if (strcmp(why.message, said->message) == 0 || (state == VFL_HOSTS_READY && !current) ||
        (state != VFL_HOSTS_READY && vfl_now() < model->loaded + VFL_START_SECONDS &&
         said->message[0] == '\0'))
        return;
    *said = why;
    vfl_log_set_run(run_of(model));
    if (state == VFL_HOSTS_READY)
        vfl_log("guest", "%s", why.message);
    else if (!current)
        vfl_log("guest", "this model cannot take over yet: %s", why.message);
    else
        vfl_log("guest", "%s: %s",
                model->job->fallback ? "scoring with the guest's own model" : "cannot score",
                why.message);
}

void vfl_rollover_advance(vfl_rollover *rollover)
{
    const vfl_served_models *models = &rollover->models;

    if (models->next != NULL && (has_host_that_dials(models->next->job) ||
                                 vfl_lookup_queue_state(&models->next->queue) == VFL_HOSTS_READY))
        take_over(rollover);
    free_retired(rollover);
    if (rollover->retired == NULL || !has_host_that_dials(models->current->job))
        vfl_served_model_connect(models->current);
    report(&rollover->said[0], models->current, true);
    if (models->next == NULL)
        return;
    vfl_served_model_connect(models->next);
    report(&rollover->said[1], models->next, false);
}

bool vfl_rollover_stop(vfl_rollover *rollover)
{
    const double deadline = vfl_now() + STOP_SECONDS;

    retire(rollover, rollover->models.current);
    retire(rollover, rollover->models.next);
    for (free_retired(rollover); rollover->retired != NULL && vfl_now() < deadline;
         free_retired(rollover))
        poll(NULL, 0, 10);
    return rollover->retired == NULL;
}

vfl_served_models vfl_rollover_borrow(vfl_rollover *rollover)
{
    pthread_mutex_lock(&rollover->lock);
    const vfl_served_models models = rollover->models;
    models.current->users++;
    if (models.next != NULL)
        models.next->users++;
    pthread_mutex_unlock(&rollover->lock);
    return models;
}

void vfl_rollover_give_back(vfl_rollover *rollover, const vfl_served_models *borrowed)
{
    pthread_mutex_lock(&rollover->lock);
    borrowed->current->users--;
    if (borrowed->next != NULL)
        borrowed->next->users--;
    pthread_mutex_unlock(&rollover->lock);
}
