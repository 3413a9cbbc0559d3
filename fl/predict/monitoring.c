#include "fl/predict/monitoring.h"

#include "core/base/json.h"
#include "core/encode/bins.h"
#include "fl/service/metrics.h"

#include <microhttpd.h>

/* After that long, a balancer that heeds /health may send a request again, which tries the log. */
#define UNLOGGED_SECONDS 5.0

static bool cannot_log(vfl_service *service, vfl_error *why)
{
    pthread_mutex_lock(&service->lock);
    const bool failing = service->unlogged > 0 && vfl_now() < service->unlogged + UNLOGGED_SECONDS;
    if (failing)
        *why = service->why_unlogged;
    pthread_mutex_unlock(&service->lock);
    return failing;
}

/* A replica that has only just started is not yet healthy, even with a fallback, or it would take
 * requests from replicas that can give them the whole model. */
static unsigned judge_health(const char **state, vfl_error *why, vfl_service *service,
                             vfl_served_model *model)
{
    const vfl_hosts_state hosts = vfl_served_model_state(model, why);
    const bool starting =
        !vfl_lookup_queue_has_been_ready(&model->queue) &&
        (hosts == VFL_HOSTS_LOADING || vfl_now() < model->loaded + VFL_START_SECONDS);

    *state = "unavailable";
    if (cannot_log(service, why) ||
        (hosts != VFL_HOSTS_READY && (!model->job->fallback || starting)))
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    *state = hosts == VFL_HOSTS_READY ? "ready" : "fallback";
    if (hosts == VFL_HOSTS_READY)
        why->message[0] = '\0';
    return MHD_HTTP_OK;
}

static void put_next(bool *ok, cJSON *json, const vfl_served_models *models)
{
    vfl_error why = models->failure;

    if (models->next == NULL && !models->last_failed)
        return;
    cJSON *next = vfl_json_put(ok, json, "next", cJSON_CreateObject());
    if (models->next != NULL)
        vfl_json_put(ok, next, "run", cJSON_CreateString(models->next->predictor.model.run));
    if (models->next == NULL || vfl_served_model_state(models->next, &why) != VFL_HOSTS_READY)
        vfl_json_put(ok, next, "error", cJSON_CreateString(why.message));
}

/* Drift leaves the status alone, since only more requests can end it. */
static void put_drift_warning(bool *ok, cJSON *json, vfl_served_model *model)
{
    pthread_mutex_lock(&model->lock);
    if (model->drifted)
        vfl_json_put(ok, json, "drift", cJSON_CreateString(model->why_drifted.message));
    pthread_mutex_unlock(&model->lock);
}

/* Causes name files and partners, so they are not for a caller without the token. */
unsigned vfl_answer_health(cJSON **out, void *context, const vfl_http_request *request)
{
    vfl_service *service = context;
    const vfl_served_models models = vfl_rollover_borrow(&service->rollover);
    const char *state = NULL;
    vfl_error why;
    const unsigned status = judge_health(&state, &why, service, models.current);
    bool ok = true;

    *out = cJSON_CreateObject();
    vfl_json_put(&ok, *out, "status", cJSON_CreateString(state));
    vfl_json_put(&ok, *out, "run", cJSON_CreateString(models.current->predictor.model.run));
    if (why.message[0] != '\0')
        vfl_json_put(&ok, *out, "error",
                     cJSON_CreateString(request->authorised ? why.message
                                                            : "give the token to see the cause"));
    if (request->authorised) {
        put_drift_warning(&ok, *out, models.current);
        put_next(&ok, *out, &models);
    }
    vfl_rollover_give_back(&service->rollover, &models);
    return ok ? status : MHD_HTTP_INTERNAL_SERVER_ERROR;
}

static bool put_drift(cJSON *json, vfl_served_model *model)
{
    const vfl_encoder *encoder = model->predictor.model.encoder;
    bool ok = true;
    cJSON *columns = vfl_json_put(&ok, json, "columns", cJSON_CreateObject());
    cJSON *sums = vfl_json_put(&ok, json, "stability_index", cJSON_CreateObject());
    cJSON *subjects = vfl_json_put(&ok, json, "measured_on", cJSON_CreateObject());

    pthread_mutex_lock(&model->lock);
    vfl_json_put_number(&ok, json, "rows", model->all.rows);
    for (size_t c = 0; c < vfl_encoder_columns(encoder); c++)
        vfl_json_put_number(&ok, columns, vfl_column_about(encoder, c).name,
                            vfl_drift_index(&model->all, c));
    vfl_json_put_number(&ok, sums, "guest", vfl_drift_total(&model->all));
    pthread_mutex_unlock(&model->lock);
    vfl_json_put(&ok, subjects, "guest", cJSON_CreateString("the requests"));
    for (size_t host = VFL_FIRST_HOST; host < model->job->party_count; host++) {
        const char *name = model->job->parties[host].name;
        vfl_json_put_number(&ok, sums, name, vfl_lookup_queue_drift(&model->queue, host));
        vfl_json_put(&ok, subjects, name, cJSON_CreateString("its whole file, not the applicants"));
    }
    vfl_json_put(&ok, json, "run", cJSON_CreateString(model->predictor.model.run));
    return ok;
}

unsigned vfl_answer_drift(cJSON **out, void *context, const vfl_http_request *request)
{
    vfl_service *service = context;
    const vfl_served_models models = vfl_rollover_borrow(&service->rollover);

    (void)request;
    *out = cJSON_CreateObject();
    const bool ok = put_drift(*out, models.current);
    vfl_rollover_give_back(&service->rollover, &models);
    return ok ? MHD_HTTP_OK : MHD_HTTP_INTERNAL_SERVER_ERROR;
}

static void write_models(FILE *out, const vfl_served_models *models)
{
    static const char info[] = "vfl_model_info", loads[] = "vfl_model_loads_total";

    vfl_metric_declare(out, info, "gauge", "The run that is served, and any that waits to be.");
    vfl_metric_sample(
        out, info, VFL_LABELS("role", "current", "run", models->current->predictor.model.run), 1);
    if (models->next != NULL)
        vfl_metric_sample(out, info,
                          VFL_LABELS("role", "next", "run", models->next->predictor.model.run), 1);
    vfl_metric_declare(out, loads, "counter", "Models that were read on SIGHUP.");
    vfl_metric_sample(out, loads, VFL_LABELS("result", "loaded"), (double)models->loads);
    vfl_metric_sample(out, loads, VFL_LABELS("result", "failed"), (double)models->failed_loads);
    vfl_metric_single(out, "vfl_hosts_ready", "gauge", "1 if every host answers look-ups.",
                      vfl_lookup_queue_state(&models->current->queue) == VFL_HOSTS_READY);
}

static void write_drift(FILE *out, vfl_served_model *model)
{
    pthread_mutex_lock(&model->lock);
    vfl_metric_single(out, "vfl_stability_index", "gauge",
                      "The requests' population stability index, summed over the guest's columns.",
                      vfl_drift_total(&model->all));
    vfl_metric_single(out, "vfl_drift_refusing", "gauge",
                      "1 while requests are refused because a column has plainly changed.",
                      model->drifted);
    pthread_mutex_unlock(&model->lock);
}

void vfl_write_guest_metrics(FILE *out, void *context)
{
    static const char decisions[] = "vfl_decisions_total";
    static const char *const ways[VFL_BY_END] = {[VFL_BY_ALL] = "all_parties",
                                                 [VFL_BY_GUEST] = "guest_only",
                                                 [VFL_BY_FALLBACK] = "fallback",
                                                 [VFL_BY_NONE] = "none"};
    vfl_service *service = context;
    const vfl_served_models models = vfl_rollover_borrow(&service->rollover);

    write_models(out, &models);
    write_drift(out, models.current);
    vfl_rollover_give_back(&service->rollover, &models);
    vfl_metric_declare(out, decisions, "counter", "Rows that were answered, by which model.");
    pthread_mutex_lock(&service->lock);
    for (size_t way = 0; way < VFL_BY_END; way++)
        vfl_metric_sample(out, decisions, VFL_LABELS("model", ways[way]),
                          (double)service->rows[way]);
    pthread_mutex_unlock(&service->lock);
}
