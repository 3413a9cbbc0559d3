#include "fl/host/model.h"

#include "core/base/json.h"
#include "core/privacy/blur.h"
#include "core/solver/vector.h"
#include "fl/data/apply_weights.h"
#include "fl/privacy/consent.h"

#include <sodium.h>
#include <string.h>

static const char *const troubles[VFL_TROUBLES] = {
    [VFL_COPIES] =
        "collinear with another party's columns, so that their coefficients are not unique",
    [VFL_ESCAPING] =
        "the labels are separated by these columns, or one of their cells is extreme, and "
        "the coefficients grow without end",
    [VFL_FLAT] = "the loss is almost flat along these columns, as comes of separated labels, far "
                 "outliers, or a near copy at another party",
    [VFL_HUGE] = "these columns are so nearly collinear with others, perhaps another party's, that "
                 "their coefficients are inexact"};

/* The numbers that come with a shared model. After them come the outcomes' factors. */
enum {
    L2,
    L1,
    CONVERGED,
    SETTLED,
    UNBOUNDED,
    DISPERSION,
    FREEDOM,
    CLUSTERS,
    TERMS
};

vfl_status vfl_warn_of_troubles(vfl_dataset *data, const double *vectors, size_t stride,
                                vfl_error *err)
{
    bool *marked = VFL_NEW(&data->arena, bool, vfl_dataset_columns(data));

    VFL_TRY(vfl_arena_check(&data->arena, err));
    for (size_t trouble = 0; trouble < VFL_TROUBLES; trouble++) {
        for (size_t j = 0; j < vfl_dataset_columns(data); j++)
            marked[j] = fabs(vectors[trouble * stride + j]) > 1;
        vfl_dataset_warn_of_columns(data, marked, troubles[trouble]);
    }
    return VFL_OK;
}

void vfl_warn_of_host_troubles(vfl_notes *notes, const char *host, const double *vectors,
                               size_t columns, size_t stride)
{
    for (size_t trouble = 0; trouble < VFL_TROUBLES; trouble++)
        if (vfl_norm(vectors + trouble * stride, columns) > 1)
            vfl_warn(notes, "%s: some of %s's, which it can name under guest.share_model",
                     troubles[trouble], host);
}

void vfl_warn_of_no_optimum(vfl_notes *notes)
{
    vfl_warn(notes, "no optimum exists, because some columns separate the labels (each party names "
                    "its own); set model.l2 above 0, or exclude them");
}

/* One host's part of each of `count` rows. */
static vfl_status send_rows(vfl_session *session, size_t host, const double *rows, size_t count,
                            size_t stride, vfl_error *err)
{
    const vfl_design *design = &session->designs[VFL_TRAINING];

    for (size_t k = 0; k < count; k++)
        VFL_TRY(vfl_net_send(session->party->net, host, "shared-model",
                             rows + k * stride + vfl_columns_before(design, host),
                             design->blocks[host].columns, sizeof *rows, err));
    return VFL_OK;
}

static vfl_status share_with(vfl_session *session, size_t host, vfl_model *model,
                             const vfl_fitted_columns *fitted, vfl_error *err)
{
    vfl_party *party = session->party;
    const size_t outcomes = vfl_labels_outcomes(&model->labels), stride = fitted->stride;
    double terms[TERMS + VFL_MAX_CLASSES] = {[L2] = model->l2,
                                             [L1] = model->l1,
                                             [CONVERGED] = model->converged,
                                             [SETTLED] = model->settled,
                                             [UNBOUNDED] = fitted->unbounded,
                                             [DISPERSION] = model->dispersion,
                                             [FREEDOM] = model->freedom,
                                             [CLUSTERS] = fitted->clusters};

    memcpy(terms + TERMS, fitted->factors, outcomes * sizeof *terms);
    VFL_TRY(vfl_net_send(party->net, host, "shared-model", terms, TERMS + outcomes, sizeof *terms,
                         err));
    if (outcomes > 1)
        VFL_TRY(vfl_pass_names(party, VFL_GUEST, host, "classes", &model->labels.classes,
                               &session->designs[VFL_TRAINING].arena, err));
    VFL_TRY(send_rows(session, host, fitted->w, outcomes, stride, err));
    VFL_TRY(send_rows(session, host, fitted->troubles, VFL_TROUBLES, stride, err));
    VFL_TRY(send_rows(session, host, fitted->dropped, 1, stride, err));
    VFL_TRY(send_rows(session, host, fitted->covariances, 1, stride, err));
    return fitted->errors != NULL ? send_rows(session, host, fitted->errors, outcomes, stride, err)
                                  : VFL_OK;
}

/* Each name comes after a sign and a space. */
static vfl_status hear_disclosure(vfl_names *names, vfl_arena *arena, vfl_party *party, size_t host,
                                  vfl_error *err)
{
    VFL_TRY(vfl_pass_names(party, host, VFL_GUEST, "column-names", names, arena, err));
    for (size_t c = 0; c < names->count; c++)
        if (strlen(names->items[c]) < 2 || strchr("+-~", *names->items[c]) == NULL ||
            names->items[c][1] != ' ')
            return vfl_out_of_range(party, host, "column-names", err);
    return VFL_OK;
}

/* The host's encoder makes a model of the coefficients that the guest has of it. */
static vfl_status hear_encoder(vfl_host_part *part, const vfl_model *own, vfl_arena *arena,
                               vfl_party *party, size_t host, vfl_error *err)
{
    size_t length = 0;
    cJSON *json = NULL;
    vfl_error cause;

    VFL_TRY(vfl_net_peek(party->net, host, "preprocessing", &length, VFL_JSON_MOST_BYTES, 1, err));
    char *text = VFL_NEW(arena, char, length + 1);
    vfl_model *model = VFL_NEW(arena, vfl_model, 1);
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_net_receive(party->net, host, "preprocessing", text, length, 1, err));
    *model = (vfl_model){.labels = own->labels, .w = part->coefficients.items, .freedom = INFINITY};
    part->disclosed = model;
    const bool sound =
        vfl_json_parse(&json, text, length, part->name, &cause) == VFL_OK &&
        vfl_encoder_from_json(&model->encoder, json, &cause) == VFL_OK &&
        vfl_labels_outcomes(&own->labels) * vfl_model_columns(model) == part->coefficients.count;
    cJSON_Delete(json);
    return sound ? VFL_OK : vfl_out_of_range(party, host, "preprocessing", err);
}

void vfl_free_disclosed_encoders(vfl_model *model)
{
    for (size_t h = 0; h < model->hosts; h++)
        if (model->host_parts[h].disclosed != NULL)
            vfl_model_free_encoders(model->host_parts[h].disclosed);
}

vfl_status vfl_ask_model(vfl_model *model, vfl_run_record *record, vfl_arena *arena,
                         vfl_session *session, const vfl_fitted_columns *fitted, vfl_error *err)
{
    vfl_party *party = session->party;
    const vfl_design *design = &session->designs[VFL_TRAINING];
    const size_t outcomes = vfl_labels_outcomes(&model->labels);
    const vfl_request request = {.kind = VFL_ASK_MODEL,
                                 .options = fitted->errors != NULL ? VFL_OPENED : 0,
                                 .models = (uint32_t)outcomes};

    model->shared = party->job->share_model;
    VFL_TRY(vfl_request_send(party, &request, err));
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        const size_t size = design->blocks[host].columns;
        vfl_host_part *part = &model->host_parts[host - VFL_FIRST_HOST];
        vfl_numbers *kept = &part->coefficients;
        part->name = party->job->parties[host].name;
        *kept = (vfl_numbers){outcomes * size, VFL_NEW(arena, double, (outcomes * size))};
        VFL_TRY(vfl_arena_check(arena, err));
        for (size_t k = 0; k < outcomes; k++)
            memcpy(kept->items + k * size,
                   fitted->w + k * fitted->stride + vfl_columns_before(design, host),
                   size * sizeof(double));
        if (model->shared)
            VFL_TRY(share_with(session, host, model, fitted, err));
        if (party->options[host].disclose == VFL_DISCLOSE_MODEL)
            VFL_TRY(hear_encoder(part, model, arena, party, host, err));
        if (party->options[host].disclose_columns)
            VFL_TRY(hear_disclosure(&record->disclosed[host - VFL_FIRST_HOST], arena, party, host,
                                    err));
    }
    return VFL_OK;
}

/* `count` rows of numbers for our columns. With `coefficients`, they are in the basis that we
 * serve. */
static vfl_status receive_rows(double *out, vfl_host *host, size_t count, bool coefficients,
                               vfl_error *err)
{
    vfl_party *party = host->session->party;
    const size_t size = vfl_dataset_columns(host->data);

    for (size_t k = 0; k < count; k++) {
        double *row = out + k * size;
        double *wire = coefficients && host->closed ? host->basis.work : row;
        VFL_TRY(
            vfl_net_receive(party->net, VFL_GUEST, "shared-model", wire, size, sizeof *row, err));
        if (coefficients && !isfinite(vfl_norm_max(wire, size)))
            return vfl_out_of_range(party, VFL_GUEST, "shared-model", err);
        if (wire != row)
            vfl_basis_restore(&host->basis, row, wire);
    }
    return VFL_OK;
}

static vfl_status take_remarks(vfl_host *host, vfl_error *err)
{
    vfl_dataset *data = host->data;
    const size_t size = vfl_dataset_columns(data);
    double *vectors = VFL_NEW(&host->arena, double, (VFL_TROUBLES * size));

    VFL_TRY(vfl_arena_check(&host->arena, err));
    VFL_TRY(receive_rows(vectors, host, VFL_TROUBLES, true, err));
    VFL_TRY(vfl_warn_of_troubles(data, vectors, size, err));
    VFL_TRY(receive_rows(vectors, host, 1, false, err));
    for (size_t j = 0; j < size; j++) {
        const vfl_inflated inflated = {vfl_dataset_feature(data, j)->column, vectors[j], 1};
        if (inflated.vif > 0)
            VFL_TRY(vfl_dataset_drop_inflated(data, inflated, err));
    }
    VFL_TRY(receive_rows(vectors, host, 1, false, err));
    return vfl_dataset_warn_of_copies(data, vectors, err);
}

static vfl_status take_errors(vfl_host *host, const vfl_request *request, const double *factors,
                              vfl_error *err)
{
    const vfl_session *session = host->session;
    const size_t size = vfl_dataset_columns(host->data), count = request->models * size;
    double *errors = host->model.standard_errors;
    bool *missing = VFL_NEW(&host->arena, bool, size);

    VFL_TRY(vfl_arena_check(&host->arena, err));
    if (request->options & VFL_OPENED)
        VFL_TRY(receive_rows(errors, host, request->models, false, err));
    else if (session->variance_count != count)
        return vfl_bad_request(session->party, err);
    for (size_t at = 0; at < count; at++) {
        if (!(request->options & VFL_OPENED))
            errors[at] = sqrt(factors[at / size] * session->variances[at]);
        if (host->basis.collinear[at % size])
            errors[at] = NAN;
        else
            missing[at % size] |= isnan(errors[at]) && host->model.w[at] != 0; /* 0 if merged */
    }
    vfl_dataset_warn_of_missing_errors(host->data, missing);
    return VFL_OK;
}

static vfl_status take_shared_model(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    vfl_party *party = host->session->party;
    vfl_dataset *data = host->data;
    vfl_model *model = &host->model;
    double terms[TERMS + VFL_MAX_CLASSES];

    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "shared-model", terms, TERMS + request->models,
                            sizeof *terms, err));
    if (request->models > 1)
        VFL_TRY(vfl_pass_names(party, VFL_GUEST, party->self, "classes", &data->labels.classes,
                               &data->arena, err));
    if (!(terms[L2] >= 0 && terms[L1] >= 0 && isfinite(terms[L2] + terms[L1] + terms[CLUSTERS])) ||
        terms[DISPERSION] < 0 || vfl_labels_outcomes(&data->labels) != request->models)
        return vfl_out_of_range(party, VFL_GUEST, "shared-model", err);
    VFL_TRY(vfl_dataset_model(model, data, host->run, terms[L2], terms[L1], err));
    model->converged = terms[CONVERGED] != 0;
    model->settled = terms[SETTLED] != 0;
    VFL_TRY(receive_rows(model->w, host, request->models, true, err));
    VFL_TRY(take_remarks(host, err));
    if (terms[UNBOUNDED] != 0)
        vfl_warn_of_no_optimum(party->notes);
    if (model->standard_errors == NULL)
        return VFL_OK;
    vfl_model_set_dispersion(model, terms[DISPERSION], terms[FREEDOM], terms[CLUSTERS]);
    return take_errors(host, request, terms + TERMS, err);
}

static vfl_status keep_basis(vfl_host *host, vfl_error *err)
{
    vfl_model *model = &host->model;

    VFL_TRY(vfl_dataset_model(model, host->data, host->run, NAN, NAN, err));
    model->shared = false;
    model->settled = true; /* whether the fit converged is the guest's to know */
    model->standard_errors = NULL;
    model->basis = host->closed ? host->basis.map : NULL;
    model->blur.widths = VFL_NEW(&host->arena, double, vfl_model_columns(model));
    randombytes_buf(model->blur.key, sizeof model->blur.key);
    return vfl_arena_check(&host->arena, err);
}

/* A host's own score_rounding stands in for all of it, and one that only warns has none. */
static vfl_status choose_blur(vfl_host *host, vfl_error *err)
{
    const vfl_party *party = host->session->party;
    const double given = party->job->parties[party->self].score_rounding;
    vfl_model *model = &host->model;

    model->rounding = fmax(given, 0);
    if (given >= 0 || party->job->privacy.warn)
        return VFL_OK;
    if (model->shared)
        return vfl_safe_rounding(&model->rounding,
                                 (vfl_explained){model->encoder, &host->sample, model->w},
                                 vfl_is_trusting(party), err);
    model->blur.step = VFL_BLUR_STEP;
    return vfl_blur_widths(model->blur.widths, model->encoder, &host->sample, err);
}

static vfl_status send_encoder(const vfl_host *host, vfl_error *err)
{
    cJSON *json = vfl_encoder_to_json(host->model.encoder);
    char *text = cJSON_PrintUnformatted(json);
    const vfl_status status = text != NULL
                                  ? vfl_net_send(host->session->party->net, VFL_GUEST,
                                                 "preprocessing", text, strlen(text), 1, err)
                                  : vfl_no_memory(err);

    cJSON_free(text);
    cJSON_Delete(json);
    return status;
}

vfl_status vfl_answer_model(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    vfl_party *party = host->session->party;

    if (host->data != host->whole || host->has_model || request->models == 0 ||
        request->models > VFL_MAX_CLASSES)
        return vfl_bad_request(party, err);
    host->has_model = true;
    if (party->options[VFL_GUEST].share_model)
        VFL_TRY(take_shared_model(host, request, err));
    else
        VFL_TRY(keep_basis(host, err));
    VFL_TRY(choose_blur(host, err));
    if (party->options[party->self].disclose == VFL_DISCLOSE_MODEL)
        VFL_TRY(send_encoder(host, err));
    if (!party->options[party->self].disclose_columns)
        return VFL_OK;
    vfl_names names = vfl_dataset_disclosure(host->data, &host->model);
    VFL_TRY(vfl_arena_check(&host->data->arena, err));
    return vfl_pass_names(party, party->self, VFL_GUEST, "column-names", &names, &host->arena, err);
}
