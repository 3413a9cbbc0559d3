/* A model on the raw scale, and as JSON. */
#include "fl/output/model.h"

#include "core/base/json.h"
#include "core/base/student.h"
#include "core/encode/bins.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

void vfl_run_id(char out[VFL_RUN_ID_BYTES])
{
    uint8_t id[VFL_RUN_ID_BYTES / 2];

    randombytes_buf(id, sizeof id);
    sodium_bin2hex(out, VFL_RUN_ID_BYTES, id, sizeof id);
}

void vfl_model_set_dispersion(vfl_model *model, double dispersion, double freedom, double clusters)
{
    const bool estimated =
        vfl_family_of(model->labels.family)->dispersion == VFL_DISPERSION_ESTIMATED;

    model->dispersion =
        model->labels.family == VFL_BINOMIAL || model->labels.family == VFL_NEGATIVE_BINOMIAL
            ? NAN
            : dispersion;
    model->freedom = !estimated || !(freedom > 0) ? INFINITY
                     : clusters > 1               ? fmin(freedom, clusters - 1)
                                                  : freedom;
    model->reach = vfl_student_95(model->freedom);
}

size_t vfl_model_columns(const vfl_model *model)
{
    return vfl_encoder_features(model->encoder, NULL) + model->guest;
}

vfl_status vfl_model_host_coefficients(vfl_numbers *out, const vfl_model *model, const char *name,
                                       vfl_error *err)
{
    for (size_t h = 0; h < model->hosts; h++) {
        *out = model->host_parts[h].coefficients;
        if (strcmp(model->host_parts[h].name, name) == 0)
            return VFL_OK;
    }
    return vfl_fail(err, VFL_EINPUT, "the guest's model was trained with no host named \"%s\"",
                    name);
}

size_t vfl_model_estimates(const vfl_model *model)
{
    return vfl_model_columns(model) - model->guest + vfl_encoder_constants(model->encoder).count;
}

vfl_estimate vfl_model_estimate(const vfl_model *model, size_t outcome, size_t index)
{
    const vfl_feature *features;
    const size_t count = vfl_encoder_features(model->encoder, &features);
    vfl_estimate estimate = {.error = NAN};

    if (index < count) {
        const size_t at = outcome * vfl_model_columns(model) + model->guest + index;
        estimate.name = features[index].name;
        estimate.scale = features[index].scale;
        estimate.value = model->w[at] / estimate.scale + 0.0; /* never -0 */
        if (model->standard_errors != NULL)
            estimate.error = model->standard_errors[at] / estimate.scale;
    } else {
        estimate.name = vfl_encoder_constants(model->encoder).items[index - count];
    }
    estimate.z = estimate.value / estimate.error;
    estimate.p = vfl_student_tails(estimate.z, model->freedom);
    estimate.low = estimate.value - model->reach * estimate.error;
    estimate.high = estimate.value + model->reach * estimate.error;
    return estimate;
}

double vfl_model_offset(const vfl_model *model, size_t outcome)
{
    const vfl_feature *features;
    const size_t count = vfl_encoder_features(model->encoder, &features);
    const double *w = model->w + outcome * vfl_model_columns(model);
    double offset = model->guest ? *w++ : 0;

    for (size_t j = 0; j < count; j++)
        offset -= w[j] / features[j].scale * features[j].mean;
    return offset;
}

double vfl_model_intercept_error(const vfl_model *model, size_t outcome)
{
    if (!model->guest || model->standard_errors == NULL)
        return NAN;
    return model->standard_errors[outcome * vfl_model_columns(model)];
}

/* Under one-vs-rest, a trend that suits one class must go against another, so none is judged. */
void vfl_model_warn_of_trends(const vfl_model *model, vfl_notes *notes)
{
    if (vfl_labels_outcomes(&model->labels) == 1)
        vfl_warn_of_flat_trends(model->encoder, model->w + model->guest, model->l1 > 0, notes);
}

static void put_inference(bool *ok, cJSON *parent, const vfl_model *model, size_t outcome)
{
    cJSON *errors = vfl_json_put(ok, parent, "standard_errors", cJSON_CreateObject());
    cJSON *z = vfl_json_put(ok, parent, "z", cJSON_CreateObject());
    cJSON *p = vfl_json_put(ok, parent, "p_values", cJSON_CreateObject());
    cJSON *intervals = vfl_json_put(ok, parent, "intervals", cJSON_CreateObject());
    const char *intercept = "intercept";

    for (size_t j = 0; j < vfl_model_estimates(model); j++) {
        const vfl_estimate estimate = vfl_model_estimate(model, outcome, j);
        vfl_json_put_number(ok, errors, estimate.name, estimate.error);
        vfl_json_put_number(ok, z, estimate.name, estimate.z);
        vfl_json_put_number(ok, p, estimate.name, estimate.p);
        cJSON *interval = vfl_json_put(ok, intervals, estimate.name, cJSON_CreateArray());
        vfl_json_put_number(ok, interval, NULL, estimate.low);
        vfl_json_put_number(ok, interval, NULL, estimate.high);
        if (strcmp(estimate.name, intercept) == 0)
            intercept = "(intercept)";
    }
    if (model->guest)
        vfl_json_put_number(ok, errors, intercept, vfl_model_intercept_error(model, outcome));
}

static void put_list(bool *ok, cJSON *parent, const char *key, const double *items, size_t count)
{
    cJSON *list = vfl_json_put(ok, parent, key, cJSON_CreateArray());

    for (size_t j = 0; j < count; j++)
        vfl_json_put_number(ok, list, NULL, items[j]);
}

static void put_base64(bool *ok, cJSON *parent, const char *key, const void *data, size_t bytes)
{
    const size_t length = sodium_base64_ENCODED_LEN(bytes, sodium_base64_VARIANT_ORIGINAL);
    char *text = malloc(length);

    if (text != NULL)
        sodium_bin2base64(text, length, data, bytes, sodium_base64_VARIANT_ORIGINAL);
    vfl_json_put(ok, parent, key, cJSON_CreateString(text));
    free(text);
}

static void put_outcome(bool *ok, cJSON *parent, const vfl_model *model, size_t outcome)
{
    const size_t columns = vfl_model_columns(model);

    vfl_json_put_number(ok, parent, model->guest ? "intercept" : "offset",
                        vfl_model_offset(model, outcome));
    cJSON *coefficients = vfl_json_put(ok, parent, "coefficients", cJSON_CreateObject());
    for (size_t j = 0; j < vfl_model_estimates(model); j++) {
        const vfl_estimate estimate = vfl_model_estimate(model, outcome, j);
        vfl_json_put_number(ok, coefficients, estimate.name, estimate.value);
    }
    if (model->standard_errors != NULL)
        put_inference(ok, parent, model, outcome);

    /* Scoring uses these, because undoing the division by the scale would not be exact. */
    put_list(ok, parent, "standardised", model->w + outcome * columns, columns);
}

static void put_outcomes(bool *ok, cJSON *json, const vfl_model *model)
{
    const vfl_names classes = model->labels.classes;

    if (vfl_labels_outcomes(&model->labels) == 1) {
        put_outcome(ok, json, model, 0);
        return;
    }
    cJSON *by_label = vfl_json_put(ok, json, "classes", cJSON_CreateObject());
    for (size_t k = 0; k < classes.count; k++)
        put_outcome(ok, vfl_json_put(ok, by_label, classes.items[k], cJSON_CreateObject()), model,
                    k);
}

/* All that comes of the labels. */
static void put_fit(bool *ok, cJSON *json, const vfl_model *model)
{
    const vfl_names classes = model->labels.classes;

    if (classes.count > 0)
        vfl_json_put(ok, json, "labels",
                     cJSON_CreateStringArray(classes.items, (int)classes.count));
    vfl_json_put(ok, json, "exposure", cJSON_CreateBool(model->exposure));
    if (model->labels.parameter != 0)
        vfl_json_put_number(ok, json, model->labels.family == VFL_TWEEDIE ? "power" : "theta",
                            model->labels.parameter);
    if (model->labels.proportions)
        vfl_json_put(ok, json, "proportions", cJSON_CreateTrue());
    if (model->offset)
        vfl_json_put(ok, json, "offset_column", cJSON_CreateTrue());
    vfl_json_put(ok, json, "converged", cJSON_CreateBool(model->converged));
    if (model->settled)
        vfl_json_put(ok, json, "settled", cJSON_CreateTrue());
    if (model->event_rate > 0)
        vfl_json_put_number(ok, json, "event_rate", model->event_rate);
    if (model->dispersion >= 0)
        vfl_json_put_number(ok, json, "dispersion", model->dispersion);
    vfl_json_put_number(ok, json, "l2", model->l2);
    vfl_json_put_number(ok, json, "l1", model->l1);
    put_outcomes(ok, json, model);
}

/* What a host keeps in place of coefficients. */
static void put_secrets(bool *ok, cJSON *json, const vfl_model *model)
{
    const size_t columns = vfl_model_columns(model);
    cJSON *blur = vfl_json_put(ok, json, "blur", cJSON_CreateObject());

    put_base64(ok, blur, "key", model->blur.key, sizeof model->blur.key);
    vfl_json_put_number(ok, blur, "step", model->blur.step);
    put_list(ok, blur, "widths", model->blur.widths, columns);
    if (model->basis != NULL)
        put_base64(ok, json, "basis", model->basis, columns * columns * sizeof *model->basis);
}

static void put_host_parts(bool *ok, cJSON *json, const vfl_model *model)
{
    const vfl_host_part *end = model->host_parts + model->hosts;
    cJSON *kept = NULL, *disclosed = NULL;

    if (!model->shared)
        kept = vfl_json_put(ok, json, "host_coefficients", cJSON_CreateObject());
    for (const vfl_host_part *part = model->host_parts; part < end; part++) {
        if (!model->shared)
            put_list(ok, kept, part->name, part->coefficients.items, part->coefficients.count);
        if (part->disclosed == NULL)
            continue;
        if (disclosed == NULL)
            disclosed = vfl_json_put(ok, json, "host_models", cJSON_CreateObject());
        cJSON *one = vfl_json_put(ok, disclosed, part->name, cJSON_CreateObject());
        put_outcomes(ok, one, part->disclosed);
        vfl_json_put(ok, one, "preprocessing", vfl_encoder_to_json(part->disclosed->encoder));
    }
}

static cJSON *one_model(bool *ok, const vfl_model *model)
{
    cJSON *json = cJSON_CreateObject();

    vfl_json_put_number(ok, json, "format", VFL_MODEL_FORMAT);
    vfl_json_put(ok, json, "party", cJSON_CreateString(model->party));
    vfl_json_put(ok, json, "run", cJSON_CreateString(model->run));
    vfl_json_put_number(ok, json, "hosts", (double)model->hosts);
    vfl_json_put(ok, json, "family", cJSON_CreateString(vfl_family_of(model->labels.family)->name));
    vfl_json_put(ok, json, "shared", cJSON_CreateBool(model->shared));
    if (model->rounding > 0)
        vfl_json_put_number(ok, json, "score_rounding", model->rounding);
    if (vfl_model_has_coefficients(model))
        put_fit(ok, json, model);
    else
        put_secrets(ok, json, model);
    vfl_json_put(ok, json, "preprocessing", vfl_encoder_to_json(model->encoder));
    return json;
}

cJSON *vfl_model_to_json(const vfl_model *model)
{
    bool ok = true;
    cJSON *json = one_model(&ok, model);

    if (model->guest)
        put_host_parts(&ok, json, model);
    if (model->alone != NULL)
        vfl_json_put(&ok, json, "guest_only", one_model(&ok, model->alone));
    if (ok)
        return json;
    cJSON_Delete(json);
    return NULL;
}
