/* An encoder as JSON.
 *
 * preprocessing in model.json has format (3 if any column has homes or featureless, and otherwise
 * 2), how the file was written, missing, constants, with low_rank also rank and ridge, and a list
 * of columns:
 *
 *   Key                                     Meaning
 *   --------------------------------------  ------------------------------------------------------
 *   name, type, missing_cells               The type is number, text or sparse
 *   mean, scale                             The feature is (value - mean) / scale
 *   lower, upper                            The bounds of winsorising
 *   levels, shares, pooled                  The levels, base first, with "" for missing; their
 *                                           shares of the rows; whether the last is the pool
 *   coding, cuts, special_values, rows      The bins and their training counts. A plain number has
 *                                           them too, to measure drift
 *   homes                                   After auto bins are merged: for each bin or level, the
 *                                           number of the one that it counts as, from 0
 *   fine                                    The bins are a host's fine ones, which the guest has
 *                                           merged by their coefficients
 *   dropped, featureless                    Why the column scores nothing; and that it has no
 *                                           features, as it was dropped before the fit
 *   log_mean, log_spread                    The usual size of its numbers
 *   observed_mean, observed_scale, factors  The units of the factorisation, and the column's v
 */
#include "core/base/json.h"
#include "core/encode/rules.h"
#include "core/solver/vector.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Format 1 has no bins, and nothing of how its file was read. Format 2 has no "homes" and no
 * "featureless", and is still written for an encoder that needs neither. */
#define FORMAT 3
#define MAX_FACTOR 1e3 /* fitted ones are near 1, and huge ones would swamp the ridge */

static const char *const missing_rules[] = {"mean", "refuse", "low_rank"};
static const char *const kinds[] = {"number", "text", "sparse"};

static const char *const codings[] = {"steps", "lines", "woe", "plain"};
static const char *const trends[] = {"none", "up", "down"};

static void put_numbers(bool *ok, cJSON *parent, const char *key, const double *values,
                        size_t count)
{
    cJSON *list = vfl_json_put(ok, parent, key, cJSON_CreateArray());

    for (size_t i = 0; i < count; i++)
        vfl_json_put_number(ok, list, NULL, values[i]);
}

static void put_names(bool *ok, cJSON *parent, const char *key, vfl_names names)
{
    cJSON *list = vfl_json_put(ok, parent, key, cJSON_CreateArray());

    for (size_t i = 0; i < names.count; i++)
        vfl_json_put(ok, list, NULL, cJSON_CreateString(names.items[i]));
}

static void put_bins(bool *ok, cJSON *json, const vfl_rule *rule)
{
    vfl_json_put(ok, json, "coding", cJSON_CreateString(codings[rule->coding]));
    if (rule->trend != VFL_SIGN_FREE)
        vfl_json_put(ok, json, "trend", cJSON_CreateString(trends[rule->trend]));
    if (rule->dropped != NULL)
        vfl_json_put(ok, json, "dropped", cJSON_CreateString(rule->dropped));
    if (rule->featureless)
        vfl_json_put(ok, json, "featureless", cJSON_CreateTrue());
    if (rule->unmerged)
        vfl_json_put(ok, json, "fine", cJSON_CreateTrue());
    if (rule->rows == NULL)
        return;
    put_numbers(ok, json, "rows", rule->rows, rule->bin_count);
    if (rule->homes != NULL) {
        cJSON *homes = vfl_json_put(ok, json, "homes", cJSON_CreateArray());
        for (size_t bin = 0; bin < rule->bin_count; bin++)
            vfl_json_put_number(ok, homes, NULL, rule->homes[bin]);
    }
    if (rule->coding == VFL_WOE)
        put_numbers(ok, json, "woe", rule->woe, rule->bin_count);
    if (rule->kind != VFL_COLUMN_NUMBER)
        return;
    put_numbers(ok, json, "cuts", rule->cuts.items, rule->cuts.count);
    put_numbers(ok, json, "special_values", rule->specials.items, rule->specials.count);
    put_numbers(ok, json, "ends", rule->ends, 2);
    vfl_json_put_number(ok, json, "base", (double)rule->base);
    vfl_json_put_number(ok, json, "least_rows", (double)rule->least);
    if (!isnan(rule->log_mean)) {
        vfl_json_put_number(ok, json, "log_mean", rule->log_mean);
        vfl_json_put_number(ok, json, "log_spread", rule->log_spread);
    }
}

static void put_rule(bool *ok, cJSON *json, const vfl_encoder *encoder, size_t r)
{
    const vfl_rule *rule = &encoder->rules[r];
    const vfl_low_rank *model = &encoder->low_rank;

    vfl_json_put(ok, json, "name", cJSON_CreateString(rule->name));
    vfl_json_put(ok, json, "type", cJSON_CreateString(kinds[rule->kind]));
    vfl_json_put_number(ok, json, "missing_cells", (double)rule->missing);
    put_bins(ok, json, rule);
    if (rule->kind == VFL_COLUMN_TEXT) {
        put_names(ok, json, "levels", rule->levels);
        put_numbers(ok, json, "shares", rule->shares, rule->levels.count);
        vfl_json_put(ok, json, "pooled", cJSON_CreateBool(rule->pooled));
        return;
    }
    if (rule->coding != VFL_PLAIN)
        return;
    vfl_json_put_number(ok, json, "mean", rule->mean);
    vfl_json_put_number(ok, json, "scale", rule->scale);
    if (isfinite(rule->lower)) {
        vfl_json_put_number(ok, json, "lower", rule->lower);
        vfl_json_put_number(ok, json, "upper", rule->upper);
    }
    if (rule->kind == VFL_COLUMN_NUMBER && model->rank > 0) {
        vfl_json_put_number(ok, json, "observed_mean", rule->fill);
        vfl_json_put_number(ok, json, "observed_scale", rule->spread);
        put_numbers(ok, json, "factors", model->factors + r * model->rank, model->rank);
    }
}

static unsigned format_for(const vfl_encoder *encoder)
{
    for (size_t r = 0; r < encoder->rule_count; r++)
        if (encoder->rules[r].homes != NULL || encoder->rules[r].featureless)
            return FORMAT;
    return 2;
}

cJSON *vfl_encoder_to_json(const vfl_encoder *encoder)
{
    cJSON *json = cJSON_CreateObject();
    bool ok = true;

    vfl_json_put_number(&ok, json, "format", format_for(encoder));
    vfl_json_put(&ok, json, "sparse", cJSON_CreateBool(encoder->sparse));
    vfl_json_put(&ok, json, "missing", cJSON_CreateString(missing_rules[encoder->missing]));
    if (encoder->low_rank.rank > 0) {
        vfl_json_put_number(&ok, json, "rank", (double)encoder->low_rank.rank);
        vfl_json_put_number(&ok, json, "ridge", encoder->low_rank.ridge);
    }
    vfl_json_put(&ok, json, "binned", cJSON_CreateBool(encoder->binned));
    vfl_json_put(&ok, json, "verbatim", cJSON_CreateBool(encoder->verbatim));
    vfl_json_put(&ok, json, "decimal", cJSON_CreateString((char[]){encoder->decimal, '\0'}));
    put_names(&ok, json, "missing_values", encoder->missing_values);
    put_names(&ok, json, "not_missing", encoder->not_missing);
    put_names(&ok, json, "constants", encoder->constants);
    cJSON *columns = vfl_json_put(&ok, json, "columns", cJSON_CreateArray());
    for (size_t r = 0; r < encoder->rule_count; r++)
        put_rule(&ok, vfl_json_put(&ok, columns, NULL, cJSON_CreateObject()), encoder, r);
    if (ok)
        return json;
    cJSON_Delete(json);
    return NULL;
}

/* Reading goes on past a bad value, with a harmless one in its place. */
typedef struct {
    vfl_encoder *encoder;
    const char *bad; /* the first key at fault */
    double format;
} loading;

static bool expect(loading *load, bool holds, const char *key)
{
    if (!holds && load->bad == NULL)
        load->bad = key;
    return holds;
}

static const cJSON *item(const cJSON *json, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(json, key);
}

/* A number strictly between two bounds. */
static double between(loading *load, const cJSON *json, const char *key, double low, double high)
{
    const double value = cJSON_GetNumberValue(json);

    return expect(load, value > low && value < high, key) ? value : 1;
}

static double get_number(loading *load, const cJSON *json, const char *key, double low, double high)
{
    return between(load, item(json, key), key, low, high);
}

static size_t list_size(loading *load, const cJSON *list, const char *key, size_t most)
{
    const size_t count = (size_t)cJSON_GetArraySize(list);

    return expect(load, cJSON_IsArray(list) && count <= most, key) ? count : 0;
}

static void get_numbers(loading *load, double *out, size_t count, const cJSON *json,
                        const char *key, double low, double high)
{
    const cJSON *list = item(json, key);

    if (out == NULL || !expect(load, list_size(load, list, key, count) == count, key) || count == 0)
        return;
    for (const cJSON *value = list->child; value != NULL; value = value->next)
        *out++ = between(load, value, key, low, high);
}

static const char *text_of(loading *load, const cJSON *json, const char *key)
{
    const char *text = cJSON_GetStringValue(json);

    if (!expect(load, text != NULL && strlen(text) <= VFL_MAX_CELL_BYTES, key))
        return "";
    return vfl_arena_printf(&load->encoder->arena, "%s", text);
}

static vfl_names get_names(loading *load, const cJSON *json, const char *key, size_t most)
{
    const cJSON *list = item(json, key);
    const size_t count = list_size(load, list, key, most);
    vfl_names names = {0, VFL_NEW(&load->encoder->arena, const char *, count)};

    if (names.items != NULL && count > 0)
        for (const cJSON *name = list->child; name != NULL; name = name->next)
            names.items[names.count++] = text_of(load, name, key);
    return names;
}

static size_t get_choice(loading *load, const cJSON *json, const char *key,
                         const char *const *choices, size_t count)
{
    const char *text = cJSON_GetStringValue(item(json, key));

    for (size_t i = 0; text != NULL && i < count; i++)
        if (strcmp(text, choices[i]) == 0)
            return i;
    expect(load, false, key);
    return 0;
}

static bool get_flag(loading *load, const cJSON *json, const char *key)
{
    return expect(load, cJSON_IsBool(item(json, key)), key) && cJSON_IsTrue(item(json, key));
}

static void get_text_rule(loading *load, vfl_rule *rule, const cJSON *json)
{
    rule->levels = get_names(load, json, "levels", VFL_MAX_LEVELS);
    rule->bin_count = rule->levels.count;
    expect(load, rule->levels.count >= 2, "levels");
    rule->shares = VFL_NEW(&load->encoder->arena, double, rule->levels.count);
    get_numbers(load, rule->shares, rule->levels.count, json, "shares", 0, 1);
    rule->pooled = get_flag(load, json, "pooled");
}

static vfl_numbers get_increasing(loading *load, const cJSON *json, const char *key)
{
    const size_t count = list_size(load, item(json, key), key, (size_t)3 * VFL_MAX_BINS);
    vfl_numbers numbers = {0, VFL_NEW(&load->encoder->arena, double, count)};

    numbers.count = numbers.items != NULL ? count : 0;
    get_numbers(load, numbers.items, count, json, key, -INFINITY, INFINITY);
    for (size_t k = 1; k < numbers.count; k++)
        expect(load, numbers.items[k] > numbers.items[k - 1], key);
    return numbers;
}

/* A level's home is the first of its group. An interval is its own, and any other bin of a number
 * is its own or the base's. */
static bool is_home(const vfl_rule *rule, const uint32_t *homes, size_t bin, size_t home)
{
    if (home == bin)
        return true;
    if (rule->kind == VFL_COLUMN_TEXT)
        return home < bin && homes[home] == home;
    return bin >= vfl_rule_intervals(rule) && home == rule->base;
}

static void get_homes(loading *load, vfl_rule *rule, const cJSON *json)
{
    vfl_arena *arena = &load->encoder->arena;
    double *numbers = VFL_NEW(arena, double, rule->bin_count);
    uint32_t *homes = VFL_NEW(arena, uint32_t, rule->bin_count);

    get_numbers(load, numbers, rule->bin_count, json, "homes", -1, (double)rule->bin_count);
    expect(load, rule->coding == VFL_STEPS || rule->coding == VFL_WOE, "homes");
    for (size_t bin = 0; bin < rule->bin_count && !arena->failed && load->bad == NULL; bin++) {
        homes[bin] = (uint32_t)numbers[bin];
        expect(load, homes[bin] == numbers[bin] && is_home(rule, homes, bin, homes[bin]), "homes");
    }
    if (arena->failed || load->bad != NULL)
        return;
    if (rule->kind == VFL_COLUMN_TEXT)
        vfl_rule_set_homes(rule, arena, homes);
    else
        rule->homes = homes;
}

static void get_bins(loading *load, vfl_rule *rule, const cJSON *json)
{
    vfl_arena *arena = &load->encoder->arena;

    rule->coding = (vfl_coding)get_choice(load, json, "coding", codings, VFL_COUNT(codings));
    if (item(json, "trend") != NULL)
        rule->trend = (vfl_sign)get_choice(load, json, "trend", trends, VFL_COUNT(trends));
    if (item(json, "dropped") != NULL)
        rule->dropped = text_of(load, item(json, "dropped"), "dropped");
    rule->unmerged = item(json, "fine") != NULL && get_flag(load, json, "fine");
    rule->featureless = item(json, "featureless") != NULL && get_flag(load, json, "featureless");
    expect(load, !rule->featureless || (rule->dropped != NULL && rule->coding != VFL_PLAIN),
           "featureless");
    if (item(json, "rows") == NULL || rule->kind == VFL_COLUMN_SPARSE) {
        expect(load, rule->coding == VFL_PLAIN, "rows");
        return;
    }
    if (rule->kind == VFL_COLUMN_NUMBER) {
        rule->cuts = get_increasing(load, json, "cuts");
        rule->specials = get_increasing(load, json, "special_values");
        get_numbers(load, rule->ends, 2, json, "ends", -INFINITY, INFINITY);
        rule->base = (size_t)get_number(load, json, "base", -1, (double)vfl_rule_intervals(rule));
        rule->least = (size_t)get_number(load, json, "least_rows", 0, 1e18);
        rule->bin_count = vfl_rule_intervals(rule) + rule->specials.count + 1;
    }
    expect(load, rule->kind == VFL_COLUMN_NUMBER || rule->coding != VFL_LINES, "coding");
    rule->rows = VFL_NEW(arena, double, rule->bin_count);
    get_numbers(load, rule->rows, rule->bin_count, json, "rows", -1e-300, 1e18);
    expect(load, rule->rows == NULL || vfl_norm_1(rule->rows, rule->bin_count) >= 1, "rows");
    if (rule->coding == VFL_WOE)
        get_numbers(load, rule->woe = VFL_NEW(arena, double, rule->bin_count), rule->bin_count,
                    json, "woe", -1e3, 1e3);
    if (item(json, "homes") != NULL)
        get_homes(load, rule, json);
    if (item(json, "log_mean") != NULL) {
        rule->log_mean = get_number(load, json, "log_mean", -1e3, 1e3);
        rule->log_spread = get_number(load, json, "log_spread", -1, 1e3);
    }
}

static void get_rule(loading *load, const cJSON *json)
{
    vfl_encoder *encoder = load->encoder;
    const vfl_low_rank *model = &encoder->low_rank;
    const size_t r = encoder->rule_count++;
    vfl_rule *rule = &encoder->rules[r];

    *rule = (vfl_rule){.lower = -INFINITY, .upper = INFINITY, .coding = VFL_PLAIN, .log_mean = NAN};
    rule->name = text_of(load, item(json, "name"), "name");
    rule->kind = (vfl_column_kind)get_choice(load, json, "type", kinds, VFL_COUNT(kinds));
    rule->missing = (size_t)get_number(load, json, "missing_cells", -1, VFL_MAX_LINES);
    expect(load, encoder->sparse == (rule->kind == VFL_COLUMN_SPARSE), "type");
    expect(load, r == 0 || rule->kind != VFL_COLUMN_NUMBER || rule[-1].kind == rule->kind, "type");
    if (rule->kind == VFL_COLUMN_TEXT)
        get_text_rule(load, rule, json);
    if (load->format > 1)
        get_bins(load, rule, json);
    if (rule->kind == VFL_COLUMN_TEXT || rule->coding != VFL_PLAIN)
        return;
    rule->fill = rule->mean = get_number(load, json, "mean", -INFINITY, INFINITY);
    rule->scale = get_number(load, json, "scale", 0, INFINITY);
    expect(load, isfinite(rule->mean / rule->scale), "scale");
    if (rule->kind == VFL_COLUMN_SPARSE)
        return;

    expect(load, encoder->number_count++ == r, "type");
    if (item(json, "lower") != NULL) {
        rule->lower = get_number(load, json, "lower", -INFINITY, INFINITY);
        rule->upper = get_number(load, json, "upper", rule->lower, INFINITY);
    }
    if (model->rank > 0) {
        rule->fill = get_number(load, json, "observed_mean", -INFINITY, INFINITY);
        rule->spread = get_number(load, json, "observed_scale", 0, INFINITY);
        get_numbers(load, model->factors + r * model->rank, model->rank, json, "factors",
                    -MAX_FACTOR, MAX_FACTOR);
    }
}

static vfl_status get_encoder(vfl_encoder *encoder, const cJSON *json, vfl_error *err)
{
    loading load = {encoder, NULL, cJSON_GetNumberValue(item(json, "format"))};
    const cJSON *columns = item(json, "columns");

    expect(&load, load.format == 1 || load.format == 2 || load.format == FORMAT, "format");
    encoder->verbatim = load.format == 1 || get_flag(&load, json, "verbatim");
    if (load.format > 1) {
        static const char *const marks[] = {"", ".", ","};
        encoder->binned = get_flag(&load, json, "binned");
        encoder->decimal = *marks[get_choice(&load, json, "decimal", marks, VFL_COUNT(marks))];
        encoder->missing_values = get_names(&load, json, "missing_values", VFL_MAX_LEVELS);
        encoder->not_missing = get_names(&load, json, "not_missing", VFL_MAX_LEVELS);
    }
    encoder->sparse = get_flag(&load, json, "sparse");
    encoder->missing = (vfl_missing_rule)get_choice(&load, json, "missing", missing_rules,
                                                    VFL_COUNT(missing_rules));
    if (item(json, "rank") != NULL) {
        encoder->low_rank.rank = (size_t)get_number(&load, json, "rank", 0, VFL_MAX_RANK + 1);
        encoder->low_rank.ridge = get_number(&load, json, "ridge", 1e-3, INFINITY);
    }
    encoder->constants = get_names(&load, json, "constants", VFL_MAX_COLUMNS);

    const size_t count = list_size(&load, columns, "columns", VFL_MAX_COLUMNS);
    encoder->rules = VFL_NEW(&encoder->arena, vfl_rule, count);
    encoder->low_rank.factors = VFL_NEW(&encoder->arena, double, count * encoder->low_rank.rank);
    VFL_TRY(vfl_arena_check(&encoder->arena, err));
    for (const cJSON *column = count > 0 ? columns->child : NULL; column != NULL;
         column = column->next)
        get_rule(&load, column);
    VFL_TRY(vfl_arena_check(&encoder->arena, err));
    if (load.bad != NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "\"%s\" in \"preprocessing\" is damaged, or from a newer "
                        "version of vfl",
                        load.bad);
    return vfl_encoder_finish(encoder, err);
}

vfl_status vfl_encoder_from_json(vfl_encoder **out, const cJSON *json, vfl_error *err)
{
    vfl_encoder *encoder = calloc(1, sizeof *encoder);

    *out = NULL;
    if (encoder == NULL)
        return vfl_no_memory(err);
    const vfl_status status = get_encoder(encoder, json, err);
    if (status == VFL_OK)
        *out = encoder;
    else
        vfl_encoder_free(encoder);
    return status;
}
