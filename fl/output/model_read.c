/* Reading model.json. Nothing in the file is trusted, and it must agree with itself: coefficients
 * that were edited by hand would otherwise be ignored in silence. */
#include "core/base/json.h"
#include "core/solver/vector.h"
#include "fl/output/model.h"

#include <math.h>
#include <sodium.h>
#include <string.h>

#define MAX_FILE_BYTES ((size_t)1 << 28)
#define AGREEMENT 1e-9 /* allows for a tool that reprints numbers with fewer digits */

typedef struct {
    const char *path;
    vfl_arena *arena;
    vfl_error *err;
} reader;

static const cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

static size_t size_of(const cJSON *collection)
{
    return (size_t)cJSON_GetArraySize(collection);
}

static vfl_status expect(const reader *in, bool holds, const char *key, const char *what)
{
    if (holds)
        return VFL_OK;
    return vfl_fail(in->err, VFL_EINPUT, "%s is damaged: \"%s\" should be %s", in->path, key, what);
}

static vfl_status read_amount(const reader *in, double *out, const cJSON *json, const char *key)
{
    *out = cJSON_GetNumberValue(member(json, key));
    return expect(in, *out >= 0, key, "a number, 0 or more");
}

static vfl_status read_origin(const reader *in, vfl_model *out, const cJSON *json)
{
    const char *party = cJSON_GetStringValue(member(json, "party"));
    const char *run = cJSON_GetStringValue(member(json, "run"));
    const size_t digits = VFL_RUN_ID_BYTES - 1;
    double format, hosts;

    VFL_TRY(read_amount(in, &format, json, "format"));
    if (format > VFL_MODEL_FORMAT)
        return vfl_fail(in->err, VFL_EINPUT, "%s has format %g, from a newer vfl than " VFL_VERSION,
                        in->path, format);
    VFL_TRY(expect(in, format == 1 || format == 2 || format == 3, "format", "1, 2 or 3"));
    VFL_TRY(
        expect(in, format < 3 || cJSON_IsBool(member(json, "shared")), "shared", "true or false"));
    out->shared = format < 3 || cJSON_IsTrue(member(json, "shared"));
    if (format > 1 && vfl_model_has_coefficients(out))
        VFL_TRY(expect(in, cJSON_IsBool(member(json, "converged")), "converged", "true or false"));

    VFL_TRY(expect(in, party != NULL, "party", "a name"));
    if (strcmp(party, out->party) != 0)
        return vfl_fail(in->err, VFL_EINPUT, "%s is the model of \"%s\", not of \"%s\"", in->path,
                        party, out->party);

    VFL_TRY(expect(in, run != NULL && strspn(run, "0123456789abcdef") == digits && !run[digits],
                   "run", "32 hexadecimal digits"));
    memcpy(out->run, run, VFL_RUN_ID_BYTES);

    VFL_TRY(read_amount(in, &hosts, json, "hosts"));
    VFL_TRY(expect(in, hosts == floor(hosts) && hosts <= VFL_MAX_HOSTS, "hosts", "a count"));
    out->hosts = (size_t)hosts;
    return VFL_OK;
}

static vfl_status read_family(const reader *in, vfl_family_kind *out, const cJSON *json)
{
    const char *name = cJSON_GetStringValue(member(json, "family"));

    for (*out = VFL_BINOMIAL; name != NULL && *out < VFL_FAMILIES; ++*out)
        if (strcmp(name, vfl_family_of(*out)->name) == 0)
            return VFL_OK;
    return expect(in, false, "family", "the name of a family");
}

static vfl_status read_classes(const reader *in, vfl_model *out, const cJSON *json)
{
    const cJSON *list = member(json, "labels");
    const bool binomial = out->labels.family == VFL_BINOMIAL;
    vfl_names *classes = &out->labels.classes;

    if (list == NULL && !(binomial && out->guest))
        return VFL_OK;
    VFL_TRY(expect(in, binomial, "labels", "absent from this family"));
    VFL_TRY(expect(in, list != NULL && cJSON_IsArray(list), "labels", "the list of classes"));
    VFL_TRY(expect(in, size_of(list) >= 2 && size_of(list) <= VFL_MAX_CLASSES, "labels",
                   "a list of 2 to 64 classes"));
    classes->items = VFL_NEW(in->arena, const char *, size_of(list));
    VFL_TRY(vfl_arena_check(in->arena, in->err));
    for (const cJSON *item = list->child; item != NULL; item = item->next) {
        VFL_TRY(expect(in, cJSON_IsString(item), "labels", "a list of text"));
        for (size_t k = 0; k < classes->count; k++)
            VFL_TRY(expect(in, strcmp(classes->items[k], item->valuestring) != 0, "labels",
                           "distinct"));
        classes->items[classes->count++] = vfl_arena_printf(in->arena, "%s", item->valuestring);
        VFL_TRY(vfl_arena_check(in->arena, in->err));
    }
    return VFL_OK;
}

static vfl_status read_encoder(const reader *in, vfl_model *out, const cJSON *json)
{
    const cJSON *preprocessing = member(json, "preprocessing");
    vfl_error cause;

    VFL_TRY(expect(in, preprocessing != NULL, "preprocessing", "present"));
    const vfl_status status = vfl_encoder_from_json(&out->encoder, preprocessing, &cause);
    if (status != VFL_OK)
        return vfl_fail(in->err, status, "%s: %s", in->path, cause.message);
    return VFL_OK;
}

static vfl_status agree(const reader *in, const cJSON *item, const char *name, double value,
                        double size)
{
    if (isfinite(size) && fabs(cJSON_GetNumberValue(item) - value) <= AGREEMENT * size)
        return VFL_OK;
    return vfl_fail(in->err, VFL_EINPUT,
                    "%s is damaged or was edited: \"%s\" does not agree with \"standardised\"",
                    in->path, name);
}

static vfl_status check_raw_scale(const reader *in, const vfl_model *model, const cJSON *json,
                                  size_t outcome)
{
    const cJSON *coefficients = member(json, "coefficients");
    const vfl_feature *features;
    const size_t count = vfl_encoder_features(model->encoder, &features);
    const double offset = vfl_model_offset(model, outcome);
    const char *offset_key = model->guest ? "intercept" : "offset";
    double terms = fabs(offset);

    VFL_TRY(expect(
        in, cJSON_IsObject(coefficients) && size_of(coefficients) == vfl_model_estimates(model),
        "coefficients", "a number for each column"));
    const cJSON *next = coefficients->child;
    for (size_t j = 0; next != NULL; j++, next = next->next) {
        const vfl_estimate estimate = vfl_model_estimate(model, outcome, j);
        /* Searching is slow, and is needed only if the keys have been reordered. */
        const bool in_place = strcmp(next->string, estimate.name) == 0;
        VFL_TRY(agree(in, in_place ? next : member(coefficients, estimate.name), estimate.name,
                      estimate.value, fabs(estimate.value)));
        terms += j < count ? fabs(estimate.value * features[j].mean) : 0;
    }
    return agree(in, member(json, offset_key), offset_key, offset, terms);
}

static vfl_status read_list(const reader *in, double *out, const cJSON *list, const char *key,
                            size_t count)
{
    VFL_TRY(expect(in, cJSON_IsArray(list) && size_of(list) == count, key,
                   "a list with a number for each column"));
    for (const cJSON *item = list->child; item != NULL; item = item->next) {
        VFL_TRY(expect(in, cJSON_IsNumber(item), key, "a list of numbers"));
        *out++ = item->valuedouble;
    }
    return VFL_OK;
}

static vfl_status read_outcome(const reader *in, vfl_model *out, const cJSON *json, size_t outcome)
{
    const size_t columns = vfl_model_columns(out);

    VFL_TRY(read_list(in, out->w + outcome * columns, member(json, "standardised"), "standardised",
                      columns));
    return check_raw_scale(in, out, json, outcome);
}

static vfl_status read_base64(const reader *in, void *out, const cJSON *json, const char *key,
                              size_t bytes)
{
    const char *text = cJSON_GetStringValue(member(json, key));
    size_t found = 0;
    const bool read =
        text != NULL && sodium_base642bin(out, bytes, text, strlen(text), NULL, &found, NULL,
                                          sodium_base64_VARIANT_ORIGINAL) == 0;

    return expect(in, read && found == bytes, key, "base64 of the right length");
}

static vfl_status read_basis(const reader *in, vfl_model *out, const cJSON *json)
{
    const size_t entries = vfl_model_columns(out) * vfl_model_columns(out);

    VFL_TRY(expect(in, entries <= MAX_FILE_BYTES / sizeof(double), "basis", "absent"));
    double *basis = VFL_NEW(in->arena, double, entries);
    VFL_TRY(vfl_arena_check(in->arena, in->err));
    VFL_TRY(read_base64(in, basis, json, "basis", entries * sizeof *basis));
    out->basis = basis;
    return expect(in, isfinite(vfl_norm_max(basis, entries)), "basis", "finite");
}

/* The model of a host that has no coefficients. Whether the fit converged is the guest's to know.
 */
static vfl_status read_secrets(const reader *in, vfl_model *out, const cJSON *json)
{
    const cJSON *blur = member(json, "blur");
    const size_t columns = vfl_model_columns(out);

    out->settled = true;
    out->w = VFL_NEW(in->arena, double, columns);
    out->blur.widths = VFL_NEW(in->arena, double, columns);
    VFL_TRY(vfl_arena_check(in->arena, in->err));
    VFL_TRY(read_base64(in, out->blur.key, blur, "key", sizeof out->blur.key));
    VFL_TRY(read_amount(in, &out->blur.step, blur, "step"));
    VFL_TRY(read_list(in, out->blur.widths, member(blur, "widths"), "widths", columns));
    return member(json, "basis") != NULL ? read_basis(in, out, json) : VFL_OK;
}

static vfl_status read_host_parts(const reader *in, vfl_model *out, const cJSON *json)
{
    const char *key = "host_coefficients";
    const cJSON *by_name = member(json, key);
    vfl_host_part *part = out->host_parts;

    VFL_TRY(expect(in, cJSON_IsObject(by_name) && size_of(by_name) == out->hosts, key,
                   "a list for each host"));
    for (const cJSON *list = by_name->child; list != NULL; list = list->next, part++) {
        const size_t count = size_of(list);
        part->name = vfl_arena_printf(in->arena, "%s", list->string);
        part->coefficients = (vfl_numbers){count, VFL_NEW(in->arena, double, count)};
        VFL_TRY(vfl_arena_check(in->arena, in->err));
        VFL_TRY(expect(in, count % vfl_labels_outcomes(&out->labels) == 0, key,
                       "as many for each class"));
        VFL_TRY(read_list(in, part->coefficients.items, list, key, count));
    }
    return VFL_OK;
}

static vfl_status read_optional(const reader *in, double *out, const cJSON *json, const char *key,
                                double most)
{
    if (member(json, key) == NULL)
        return VFL_OK;
    *out = cJSON_GetNumberValue(member(json, key));
    return expect(in, *out > 0 && *out <= most, key, "a number in its range");
}

/* Format 1 has none of these, and does not say whether it converged. */
static vfl_status read_circumstances(const reader *in, vfl_model *out, const cJSON *json)
{
    const vfl_family_kind family = out->labels.family;

    out->labels.proportions = family == VFL_BINOMIAL && cJSON_IsTrue(member(json, "proportions"));
    out->offset = cJSON_IsTrue(member(json, "offset_column"));
    out->converged = !cJSON_IsFalse(member(json, "converged"));
    out->settled = cJSON_IsTrue(member(json, "settled"));
    out->event_rate = out->dispersion = NAN;
    out->freedom = INFINITY;
    VFL_TRY(read_optional(in, &out->event_rate, json, "event_rate", 1));
    if (family == VFL_TWEEDIE || family == VFL_NEGATIVE_BINOMIAL)
        VFL_TRY(read_amount(in, &out->labels.parameter, json,
                            family == VFL_TWEEDIE ? "power" : "theta"));
    return expect(in, !out->labels.proportions || out->labels.classes.count <= 2, "labels", "two");
}

static vfl_status read_model(const reader *in, vfl_model *out, const cJSON *json)
{
    VFL_TRY(read_origin(in, out, json));
    VFL_TRY(read_family(in, &out->labels.family, json));
    VFL_TRY(read_optional(in, &out->rounding, json, "score_rounding", 1e300));
    VFL_TRY(read_encoder(in, out, json));
    if (!vfl_model_has_coefficients(out))
        return read_secrets(in, out, json);
    VFL_TRY(read_classes(in, out, json));
    VFL_TRY(expect(in, cJSON_IsBool(member(json, "exposure")), "exposure", "true or false"));
    out->exposure = cJSON_IsTrue(member(json, "exposure"));
    VFL_TRY(read_circumstances(in, out, json));
    VFL_TRY(read_amount(in, &out->l2, json, "l2"));
    VFL_TRY(read_amount(in, &out->l1, json, "l1"));
    if (!out->shared)
        VFL_TRY(read_host_parts(in, out, json));

    const size_t outcomes = vfl_labels_outcomes(&out->labels);
    out->w = VFL_NEW(in->arena, double, vfl_model_columns(out) * outcomes);
    VFL_TRY(vfl_arena_check(in->arena, in->err));
    if (outcomes == 1)
        return read_outcome(in, out, json, 0);

    const cJSON *by_label = member(json, "classes");
    VFL_TRY(expect(in, size_of(by_label) == outcomes, "classes", "a model for each label"));
    for (size_t k = 0; k < outcomes; k++)
        VFL_TRY(read_outcome(in, out, member(by_label, out->labels.classes.items[k]), k));
    return VFL_OK;
}

static vfl_status read_alone(const reader *in, vfl_model *out, const cJSON *json)
{
    if (json == NULL || !out->guest)
        return VFL_OK;
    out->alone = VFL_NEW(in->arena, vfl_model, 1);
    VFL_TRY(vfl_arena_check(in->arena, in->err));
    *out->alone = (vfl_model){.party = out->party, .guest = true};
    VFL_TRY(read_model(in, out->alone, json));
    return expect(in,
                  out->alone->labels.classes.count == out->labels.classes.count &&
                      out->alone->labels.family == out->labels.family,
                  "guest_only", "a model of the same label");
}

void vfl_model_free_encoders(vfl_model *model)
{
    vfl_encoder_free(model->encoder);
    if (model->alone != NULL)
        vfl_encoder_free(model->alone->encoder);
    model->encoder = NULL;
    model->alone = NULL;
}

vfl_status vfl_model_read(vfl_model *out, vfl_arena *arena, const char *folder, const char *party,
                          vfl_error *err)
{
    const reader in = {vfl_arena_printf(arena, "%s/%s/model.json", folder, party), arena, err};
    cJSON *json;

    *out = (vfl_model){.party = vfl_arena_printf(arena, "%s", party),
                       .guest = strcmp(party, "guest") == 0};
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_json_read(&json, in.path, MAX_FILE_BYTES, err));

    vfl_status status = read_model(&in, out, json);
    if (status == VFL_OK)
        status = read_alone(&in, out, member(json, "guest_only"));
    cJSON_Delete(json);
    if (status != VFL_OK)
        vfl_model_free_encoders(out);
    return status;
}
