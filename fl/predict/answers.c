#include "fl/predict/answers.h"

#include "core/base/json.h"
#include "core/encode/bins.h"
#include "core/encode/remarks.h"
#include "fl/output/scorecard.h"
#include "fl/predict/request.h"

#include <microhttpd.h>
#include <omp.h>
#include <stdio.h>

#define RECENT_ROWS 100
#define AWAY "a host is away, or has not yet sent its scores"

typedef struct {
    vfl_service *service;
    const vfl_predictor *predictor;
    vfl_score_request request;
    vfl_table *tables[2]; /* for the model, and for the guest's own */
    vfl_drift drifts[2];
    vfl_predicted scored[2];
    vfl_names *remarks[2]; /* for each row */
    vfl_host_scores hosts;
    vfl_notes notes;
    unsigned refusal; /* the status of VFL_EINPUT, so far */
} scoring;

/* Single rows show no drift, so they are judged a hundred at a time. Refused rows count too, so
 * that scoring starts again once they are sound. */
static vfl_status watch_drift(vfl_service *service, const vfl_table *table, vfl_rows rows,
                              vfl_error *err)
{
    const vfl_predictor *predictor = &service->queue.predictor;

    service->all.encoder = service->recent.encoder = predictor->model.encoder;
    VFL_TRY(vfl_drift_add(&service->all, table, rows, err));
    VFL_TRY(vfl_drift_add(&service->recent, table, rows, err));
    if (service->recent.rows >= RECENT_ROWS) {
        service->stopped = vfl_drift_check(&service->recent, "the latest requests",
                                           predictor->job->parties[VFL_GUEST].table.allow_unknown,
                                           &service->why) != VFL_OK;
        vfl_drift_free(&service->recent);
    }
    if (service->stopped)
        *err = service->why;
    return service->stopped ? VFL_EINPUT : VFL_OK;
}

static vfl_status score_with(scoring *s, size_t which, vfl_rows rows, vfl_error *err)
{
    s->drifts[which].encoder =
        (which == 0 ? &s->predictor->model : s->predictor->model.alone)->encoder;
    VFL_TRY(vfl_request_table(&s->tables[which], &s->request, s->predictor,
                              s->drifts[which].encoder, &s->notes, err));
    VFL_TRY(vfl_encoder_remarks(&s->remarks[which], &s->request.arena, s->drifts[which].encoder,
                                s->tables[which], err));
    return vfl_predictor_score(&s->scored[which], &s->request.arena, s->predictor, s->tables[which],
                               rows, &s->drifts[which], &s->notes, err);
}

static vfl_status score(scoring *s, const cJSON *json, vfl_error *err)
{
    VFL_TRY(vfl_request_read(&s->request, json, s->predictor, err));
    const size_t count = s->request.ids.count;
    uint32_t *index = VFL_NEW(&s->request.arena, uint32_t, count);
    bool all = true;
    VFL_TRY(vfl_host_scores_new(&s->hosts, &s->request.arena, s->predictor, count, err));
    for (uint32_t i = 0; i < count; i++)
        index[i] = i;
    const vfl_rows rows = {count, index};

    s->refusal = MHD_HTTP_UNPROCESSABLE_CONTENT;
    VFL_TRY(score_with(s, 0, rows, err));
    pthread_mutex_lock(&s->service->lock);
    const vfl_status status = watch_drift(s->service, s->tables[0], rows, err);
    pthread_mutex_unlock(&s->service->lock);
    VFL_TRY(status);
    s->refusal = MHD_HTTP_TOO_MANY_REQUESTS;
    VFL_TRY(vfl_look_up(&s->service->queue, s->hosts, s->request.ids, err));
    vfl_predictor_add_hosts(s->predictor, s->scored, s->hosts);
    s->refusal = MHD_HTTP_UNPROCESSABLE_CONTENT;
    for (size_t i = 0; i < count; i++)
        all &= s->hosts.matched[i];
    return !all && s->predictor->job->parties[VFL_GUEST].guest_only ? score_with(s, 1, rows, err)
                                                                    : VFL_OK;
}

static void put_scores(bool *ok, cJSON *json, const vfl_predictor *predictor,
                       const vfl_predicted *scored, size_t i)
{
    const vfl_labels *labels = &predictor->model.labels;
    const size_t outcomes = vfl_labels_outcomes(labels);
    const double prediction = vfl_prediction_at(labels, scored, i);

    vfl_json_put(ok, json, "prediction",
                 outcomes > 1 ? cJSON_CreateString(labels->classes.items[(size_t)prediction])
                              : vfl_json_number(prediction));
    cJSON *classes =
        outcomes > 1 ? vfl_json_put(ok, json, "probabilities", cJSON_CreateObject()) : NULL;
    for (size_t k = 0; k < outcomes && classes != NULL; k++)
        vfl_json_put_number(
            ok, classes, labels->classes.items[k],
            vfl_family_of(labels->family)->mean(scored->scores[k * scored->rows.count + i]));
    if (predictor->job->scorecard.wanted)
        vfl_json_put_number(ok, json, "points", vfl_points(predictor->job, scored->scores[i]));
    for (size_t k = 0; k < predictor->wanted; k++) {
        const uint32_t column = scored->reasons[i * predictor->wanted + k].column;
        char key[32];
        snprintf(key, sizeof key, "reason_%zu", k + 1);
        vfl_json_put(ok, json, key,
                     column != VFL_NO_REASON ? cJSON_CreateString(predictor->reasons.items[column])
                                             : cJSON_CreateNull());
    }
}

static void put_row(bool *ok, cJSON *row, const scoring *s, size_t i)
{
    const vfl_score_request *request = &s->request;
    const size_t which = !s->hosts.matched[i];
    const bool scored = s->hosts.matched[i] || s->predictor->job->parties[VFL_GUEST].guest_only;

    for (size_t k = 0; k < request->id_columns; k++)
        vfl_json_put(ok, row, request->id_columns > 1 ? request->columns.items[k] : "id",
                     cJSON_Duplicate(vfl_request_cell(request, i, k), false));
    if (scored)
        put_scores(ok, row, s->predictor, &s->scored[which], i);
    else
        vfl_json_put(ok, row, "prediction", cJSON_CreateNull());
    vfl_json_put(ok, row, "matched", cJSON_CreateBool(s->hosts.matched[i]));
    const vfl_names remarks = scored ? s->remarks[which][i] : (vfl_names){0};
    if (remarks.count > 0)
        vfl_json_put(ok, row, "warnings",
                     cJSON_CreateStringArray(remarks.items, (int)remarks.count));
}

static cJSON *reply(const scoring *s)
{
    bool ok = true;
    cJSON *json = cJSON_CreateObject(),
          *rows = vfl_json_put(&ok, json, "rows", cJSON_CreateArray()), *warnings = NULL;

    for (size_t i = 0; i < s->request.ids.count; i++)
        put_row(&ok, vfl_json_put(&ok, rows, NULL, cJSON_CreateObject()), s, i);
    vfl_json_put(&ok, json, "run", cJSON_CreateString(s->predictor->model.run));
    for (const vfl_note_entry *note = s->notes.first; note != NULL; note = note->next)
        if (note->warning)
            vfl_json_put(&ok,
                         warnings != NULL ? warnings
                                          : (warnings = vfl_json_put(&ok, json, "warnings",
                                                                     cJSON_CreateArray())),
                         NULL, cJSON_CreateString(note->text));
    if (ok)
        return json;
    cJSON_Delete(json);
    return NULL;
}

unsigned vfl_answer_score(cJSON **out, void *context, const vfl_http_request *request)
{
    vfl_service *service = context;
    scoring s = {service, &service->queue.predictor, {.file = -1}, .refusal = MHD_HTTP_BAD_REQUEST};
    cJSON *json = NULL;
    vfl_error err;

    omp_set_num_threads(1);
    if (!vfl_lookup_queue_enter(&service->queue))
        return vfl_http_error(out, MHD_HTTP_SERVICE_UNAVAILABLE, AWAY);
    vfl_status status = vfl_request_parse(&json, request->body, request->length, &err);
    if (status == VFL_OK)
        status = score(&s, json, &err);
    if (status == VFL_OK)
        *out = reply(&s);
    vfl_lookup_queue_leave(&service->queue);
    for (size_t which = 0; which < 2; which++) {
        vfl_table_free(s.tables[which]);
        vfl_drift_free(&s.drifts[which]);
    }
    vfl_request_free(&s.request);
    vfl_notes_free(&s.notes);
    cJSON_Delete(json);
    if (status == VFL_OK)
        return MHD_HTTP_OK;
    return vfl_http_error(out,
                          status == VFL_EINPUT   ? s.refusal
                          : status == VFL_EPROTO ? MHD_HTTP_SERVICE_UNAVAILABLE
                                                 : MHD_HTTP_INTERNAL_SERVER_ERROR,
                          err.message);
}

unsigned vfl_answer_health(cJSON **out, void *context, const vfl_http_request *request)
{
    vfl_service *service = context;
    (void)request;
    if (!vfl_lookup_queue_enter(&service->queue))
        return vfl_http_error(out, MHD_HTTP_SERVICE_UNAVAILABLE, AWAY);
    vfl_lookup_queue_leave(&service->queue);
    *out = cJSON_CreateObject();
    cJSON_AddStringToObject(*out, "run", service->queue.predictor.model.run);
    return MHD_HTTP_OK;
}

unsigned vfl_answer_drift(cJSON **out, void *context, const vfl_http_request *request)
{
    vfl_service *service = context;
    (void)request;
    const vfl_job *job = service->queue.predictor.job;
    const vfl_encoder *encoder = service->queue.predictor.model.encoder;
    bool ok = true;

    *out = cJSON_CreateObject();
    cJSON *columns = vfl_json_put(&ok, *out, "columns", cJSON_CreateObject()),
          *sums = vfl_json_put(&ok, *out, "stability_index", cJSON_CreateObject());
    pthread_mutex_lock(&service->lock);
    service->all.encoder = encoder;
    vfl_json_put_number(&ok, *out, "rows", service->all.rows);
    for (size_t c = 0; c < vfl_encoder_columns(encoder); c++)
        vfl_json_put_number(&ok, columns, vfl_column_about(encoder, c).name,
                            vfl_drift_index(&service->all, c));
    vfl_json_put_number(&ok, sums, "guest", vfl_drift_total(&service->all));
    pthread_mutex_unlock(&service->lock);
    pthread_mutex_lock(&service->queue.lock);
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        vfl_json_put_number(&ok, sums, job->parties[host].name, service->queue.drift[host]);
    pthread_mutex_unlock(&service->queue.lock);
    return ok ? MHD_HTTP_OK : MHD_HTTP_INTERNAL_SERVER_ERROR;
}
