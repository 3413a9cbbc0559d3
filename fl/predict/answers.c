#include "fl/predict/answers.h"

#include "core/base/json.h"
#include "core/base/log.h"
#include "core/encode/remarks.h"
#include "fl/output/scorecard.h"
#include "fl/predict/decisions.h"
#include "fl/predict/request.h"

#include <microhttpd.h>
#include <omp.h>
#include <stdio.h>

/* The two models that may score a row. */
enum {
    JOINT,
    OWN,
    MODEL_END
};

typedef struct {
    vfl_served_model *model;
    const vfl_predictor *predictor;
    const vfl_predictor *met; /* the queue's, once we have entered it */
    vfl_score_request request;
    vfl_rows rows;
    vfl_table *tables[MODEL_END];
    vfl_drift drifts[MODEL_END];
    vfl_predicted scored[MODEL_END];
    vfl_names *remarks[MODEL_END]; /* for each row */
    vfl_host_scores hosts;
    bool fell_back;
    vfl_notes notes;
    unsigned refusal; /* the status of VFL_EINPUT, so far */
} scoring;

static vfl_answered_by answered_by(const scoring *s, size_t row)
{
    if (s->fell_back)
        return VFL_BY_FALLBACK;
    if (s->hosts.matched[row])
        return VFL_BY_ALL;
    return s->model->job->parties[VFL_GUEST].guest_only ? VFL_BY_GUEST : VFL_BY_NONE;
}

static vfl_status score_with(scoring *s, size_t which, vfl_error *err)
{
    const vfl_model *model = which == JOINT ? &s->predictor->model : s->predictor->model.alone;
    const vfl_names allowed = s->model->job->parties[VFL_GUEST].table.allow_unknown;
    vfl_arena *arena = &s->request.arena;

    s->refusal = MHD_HTTP_UNPROCESSABLE_CONTENT;
    s->drifts[which].encoder = model->encoder;
    VFL_TRY(vfl_request_table(&s->tables[which], &s->request, s->predictor, model->encoder,
                              &s->notes, err));
    VFL_TRY(vfl_drift_check_cells(model->encoder, s->tables[which], allowed, err));
    VFL_TRY(vfl_encoder_remarks(&s->remarks[which], arena, model->encoder, s->tables[which], err));
    return vfl_predictor_score(&s->scored[which], arena, s->predictor, s->tables[which], s->rows,
                               &s->drifts[which], &s->notes, err);
}

static vfl_status read_rows(scoring *s, const cJSON *json, vfl_error *err)
{
    VFL_TRY(vfl_request_read(&s->request, json, s->predictor, err));
    const size_t count = s->request.ids.count;
    s->rows = vfl_all_rows(&s->request.arena, count);
    return vfl_host_scores_new(&s->hosts, &s->request.arena, s->predictor, count, err);
}

static vfl_status ask_hosts(scoring *s, vfl_error *err)
{
    vfl_names keys;

    s->met = vfl_lookup_queue_enter(&s->model->queue);
    if (s->met == NULL) {
        vfl_served_model_state(s->model, err);
        return VFL_EPROTO;
    }
    VFL_TRY(vfl_request_keys(&keys, &s->request, &s->met->rules, err));
    s->refusal = MHD_HTTP_TOO_MANY_REQUESTS;
    VFL_TRY(vfl_look_up(&s->model->queue, s->hosts, keys, err));
    vfl_predictor_add_hosts(s->met, &s->scored[JOINT], s->hosts);
    return VFL_OK;
}

/* The guest's own part comes first, so that a bad request costs no look-up. */
static vfl_status score(scoring *s, const cJSON *json, vfl_error *err)
{
    VFL_TRY(read_rows(s, json, err));
    VFL_TRY(score_with(s, JOINT, err));
    VFL_TRY(vfl_served_model_watch(s->model, s->tables[JOINT], s->rows, err));
    const vfl_status status = ask_hosts(s, err);
    s->fell_back = status == VFL_EPROTO && s->model->job->fallback;
    if (s->fell_back) {
        vfl_warn(&s->notes, "the guest's own model scored these rows, because %s", err->message);
        return score_with(s, OWN, err);
    }
    VFL_TRY(status);
    for (size_t i = 0; i < s->rows.count; i++)
        if (answered_by(s, i) == VFL_BY_GUEST)
            return score_with(s, OWN, err);
    return VFL_OK;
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
    const vfl_answered_by by = answered_by(s, i);
    const size_t which = by == VFL_BY_ALL ? JOINT : OWN;
    const bool scored = by != VFL_BY_NONE;

    for (size_t k = 0; k < request->id_columns; k++)
        vfl_json_put(ok, row, request->id_columns > 1 ? request->columns.items[k] : "id",
                     cJSON_Duplicate(vfl_request_cell(request, i, k), false));
    if (scored)
        put_scores(ok, row, which == JOINT ? s->met : s->predictor, &s->scored[which], i);
    else
        vfl_json_put(ok, row, "prediction", cJSON_CreateNull());
    vfl_json_put(ok, row, "matched", cJSON_CreateBool(by == VFL_BY_ALL));
    if (by == VFL_BY_FALLBACK)
        vfl_json_put(ok, row, "fallback", cJSON_CreateString("guest_only"));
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

/* Nothing is answered before it is on record. */
static vfl_status record(vfl_service *service, const scoring *s, const cJSON *answer,
                         const char *request_id, vfl_error *err)
{
    const vfl_status status =
        vfl_decisions_add(s->model->decisions, cJSON_GetObjectItemCaseSensitive(answer, "rows"),
                          s->predictor->model.run, request_id, err);

    pthread_mutex_lock(&service->lock);
    if (status != VFL_OK && service->unlogged == 0)
        vfl_log("guest", "warning: requests are refused: %s", err->message);
    if (status == VFL_OK && service->unlogged > 0)
        vfl_log("guest", "decisions are logged again");
    service->unlogged = status == VFL_OK ? 0 : vfl_now();
    if (status != VFL_OK)
        service->why_unlogged = *err;
    for (size_t i = 0; i < s->rows.count && status == VFL_OK; i++)
        service->rows[answered_by(s, i)]++;
    pthread_mutex_unlock(&service->lock);
    return status;
}

static void free_scoring(scoring *s)
{
    if (s->met != NULL)
        vfl_lookup_queue_leave(&s->model->queue);
    for (size_t which = 0; which < MODEL_END; which++) {
        vfl_table_free(s->tables[which]);
        vfl_drift_free(&s->drifts[which]);
    }
    vfl_request_free(&s->request);
    vfl_notes_free(&s->notes);
}

static unsigned status_of_failure(vfl_status status, unsigned refusal)
{
    if (status == VFL_EINPUT)
        return refusal;
    if (status == VFL_EPROTO || status == VFL_EIO)
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    return MHD_HTTP_INTERNAL_SERVER_ERROR;
}

unsigned vfl_answer_score(cJSON **out, void *context, const vfl_http_request *request)
{
    vfl_service *service = context;
    const vfl_served_models models = vfl_rollover_borrow(&service->rollover);
    scoring s = {.model = models.current,
                 .predictor = &models.current->predictor,
                 .request.file = -1,
                 .refusal = MHD_HTTP_BAD_REQUEST};
    cJSON *json = NULL;
    vfl_error err;

    *out = NULL;
    omp_set_num_threads(1); /* each connection has a thread already */
    vfl_log_set_run(s.predictor->model.run);
    vfl_status status = vfl_request_parse(&json, request->body, request->length, &err);
    if (status == VFL_OK)
        status = score(&s, json, &err);
    if (status == VFL_OK && (*out = reply(&s)) == NULL)
        status = vfl_no_memory(&err);
    if (status == VFL_OK)
        status = record(service, &s, *out, request->id, &err);
    free_scoring(&s);
    cJSON_Delete(json);
    vfl_rollover_give_back(&service->rollover, &models);
    if (status == VFL_OK)
        return MHD_HTTP_OK;
    cJSON_Delete(*out);
    return vfl_http_error(out, status_of_failure(status, s.refusal), err.message);
}
