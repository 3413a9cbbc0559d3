/* One key's value: from text to JSON, from JSON to its field, and back to text. */
#include "fl/job/keys.h"

#include "core/base/json.h"
#include "core/table/cell.h"
#include "core/table/dates.h"
#include "fl/job/match_keys.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

_Static_assert(sizeof(vfl_device_kind) == sizeof(unsigned), "enums are stored as unsigned");

static const size_t field_bytes[] = {
    [VFL_KEY_FLAG] = sizeof(bool),
    [VFL_KEY_NUMBER] = sizeof(double),
    [VFL_KEY_COUNT] = sizeof(size_t),
    [VFL_KEY_BITS] = sizeof(unsigned),
    [VFL_KEY_ENUM] = sizeof(unsigned),
    [VFL_KEY_SWITCH] = sizeof(bool),
    [VFL_KEY_WORD] = sizeof(char *),
    [VFL_KEY_TEXT] = sizeof(char *),
    [VFL_KEY_INPUT] = sizeof(char *),
    [VFL_KEY_IDENTITY] = sizeof(char *),
    [VFL_KEY_NAMES] = sizeof(vfl_names),
    [VFL_KEY_NUMBERS] = sizeof(vfl_numbers),
    [VFL_KEY_PENALTY] = sizeof(double),
    [VFL_KEY_DATE] = sizeof(char *),
    [VFL_KEY_MATCH] = sizeof(vfl_match_keys),
    [VFL_KEY_COLUMN_BINS] = sizeof(vfl_by_column),
    [VFL_KEY_COLUMN_NUMBERS] = sizeof(vfl_by_column),
    [VFL_KEY_COLUMN_TEXT] = sizeof(vfl_by_column),
};

static bool has_type(const vfl_key *key, const cJSON *value)
{
    switch (key->type) {
    case VFL_KEY_SECTION:
    case VFL_KEY_MATCH:
        return cJSON_IsObject(value) || cJSON_IsArray(value);
    case VFL_KEY_FLAG:
        return cJSON_IsBool(value);
    case VFL_KEY_NUMBER:
    case VFL_KEY_COUNT:
    case VFL_KEY_PENALTY:
        return cJSON_IsNumber(value);
    case VFL_KEY_COLUMN_BINS:
    case VFL_KEY_COLUMN_NUMBERS:
    case VFL_KEY_COLUMN_TEXT:
        return true;
    case VFL_KEY_NAMES:
        return cJSON_IsArray(value) || cJSON_IsString(value);
    case VFL_KEY_NUMBERS:
        return cJSON_IsArray(value) || cJSON_IsNumber(value);
    default:
        return cJSON_IsString(value);
    }
}

cJSON *vfl_key_parse(const vfl_key *key, const char *text)
{
    cJSON *value = NULL;
    vfl_error ignored;

    if (vfl_json_parse(&value, text, strlen(text), key->name, &ignored) == VFL_OK &&
        (cJSON_IsNull(value) || has_type(key, value)))
        return value;
    cJSON_Delete(value);

    /* People also type .3, +2 and 5., which JSON lacks. */
    const bool numeric = key->type == VFL_KEY_NUMBER || key->type == VFL_KEY_COUNT ||
                         key->type == VFL_KEY_NUMBERS || key->type == VFL_KEY_PENALTY;
    double number = 0;
    if (numeric && text[strspn(text, "0123456789+-.eE")] == '\0' &&
        vfl_cell_number(&number, text, '.'))
        return cJSON_CreateNumber(number);
    return cJSON_CreateString(text);
}

/* It reads back as the same double. Checkpoints hold a digest of this very spelling. */
static const char *number_text(vfl_arena *arena, double number)
{
    const char *text = vfl_arena_printf(arena, "%.15g", number);

    if (text != NULL && strtod(text, NULL) != number)
        text = vfl_arena_printf(arena, "%.17g", number);
    return text != NULL ? text : "";
}

/* A label, a column's name or a missing value may look like a number, so a number counts as text.
 * NULL for anything else. */
static const char *text_of(vfl_arena *arena, const cJSON *value)
{
    if (cJSON_IsNumber(value))
        return number_text(arena, value->valuedouble);
    return cJSON_IsString(value) ? vfl_arena_printf(arena, "%s", value->valuestring) : NULL;
}

static vfl_status read_number(const vfl_key *key, double *out, const cJSON *value, vfl_error *err)
{
    const bool whole = key->type == VFL_KEY_COUNT;
    const char *wanted = key->type == VFL_KEY_NUMBERS   ? "a list of numbers"
                         : key->type == VFL_KEY_PENALTY ? "\"auto\", or a number"
                         : whole                        ? "a whole number"
                                                        : "a number";

    *out = cJSON_GetNumberValue(value) + 0.0; /* NaN if it is no number, and never -0 */
    if (*out >= key->least && *out <= key->most && (!whole || *out == floor(*out)))
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT, "must be %s from %.10g to %.10g", wanted, key->least,
                    key->most);
}

static vfl_status store_choice(const vfl_key *key, void *field, const char *text, vfl_error *err)
{
    unsigned at = 0;

    if (text != NULL && strcmp(text, "\t") == 0)
        text = "tab";
    while (key->choices[at] != NULL && (text == NULL || strcasecmp(text, key->choices[at]) != 0))
        at++;
    if (key->choices[at] == NULL) {
        const char *quote = key->type == VFL_KEY_BITS ? "" : "\"";
        vfl_explain(err, "must be");
        for (unsigned i = 0; i < at; i++)
            vfl_explain(err, "%s%s %s%s%s", err->message, i == 0 ? "" : (i + 1 < at ? "," : " or"),
                        quote, key->choices[i], quote);
        return VFL_EINPUT;
    }
    if (key->type == VFL_KEY_WORD)
        *(const char **)field = key->choices[at];
    else if (key->type == VFL_KEY_SWITCH)
        *(bool *)field = at == 1;
    else if (key->type == VFL_KEY_BITS)
        *(unsigned *)field = (unsigned)strtoul(key->choices[at], NULL, 10);
    else
        *(unsigned *)field = at;
    return VFL_OK;
}

static vfl_status store_text(const vfl_key *key, const char **field, vfl_arena *arena,
                             const char *text, const char *folder, vfl_error *err)
{
    if (text == NULL || text[0] == '\0')
        return vfl_fail(err, VFL_EINPUT, "must be text in quotes, and not empty");
    if (key->type == VFL_KEY_IDENTITY && (strlen(text) != 2 * VFL_IDENTITY_BYTES ||
                                          text[strspn(text, "0123456789abcdefABCDEF")] != '\0'))
        return vfl_fail(err, VFL_EINPUT,
                        "must be the %d hexadecimal digits that vfl identity prints",
                        2 * VFL_IDENTITY_BYTES);
    if (key->type == VFL_KEY_DATE && vfl_day_of_setting(text) == 0)
        return vfl_fail(err, VFL_EINPUT, "must be a date, as YYYY-MM-DD or YYYY-MM");
    const bool relative = key->type == VFL_KEY_INPUT && text[0] != '/';
    *field = relative ? vfl_arena_printf(arena, "%s%s", folder, text) : text;
    return VFL_OK;
}

/* In both kinds of list, a lone value is a list of one. */
static size_t list_length(const cJSON *value)
{
    return cJSON_IsArray(value) ? (size_t)cJSON_GetArraySize(value) : 1;
}

static vfl_status store_names(vfl_names *field, vfl_arena *arena, const cJSON *value,
                              vfl_error *err)
{
    const cJSON *item = cJSON_IsArray(value) ? value->child : value;

    *field = (vfl_names){list_length(value), VFL_NEW(arena, const char *, list_length(value))};
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < field->count; i++, item = item->next) {
        field->items[i] = text_of(arena, item);
        if (field->items[i] == NULL)
            return vfl_fail(err, VFL_EINPUT, "must be a list of texts, such as [\"a\", \"b\"]");
    }
    return VFL_OK;
}

static vfl_status store_numbers(const vfl_key *key, vfl_numbers *field, vfl_arena *arena,
                                const cJSON *value, vfl_error *err)
{
    enum {
        LONGEST = 100
    };
    const cJSON *item = cJSON_IsArray(value) ? value->child : value;

    if (list_length(value) > LONGEST)
        return vfl_fail(err, VFL_EINPUT, "must list at most %d numbers", LONGEST);
    *field = (vfl_numbers){list_length(value), VFL_NEW(arena, double, list_length(value))};
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < field->count; i++, item = item->next)
        VFL_TRY(read_number(key, &field->items[i], item, err));
    return VFL_OK;
}

static vfl_status store_for_column(const vfl_key *key, vfl_column_setting *out, vfl_arena *arena,
                                   const cJSON *value, vfl_error *err)
{
    const vfl_key list = {.type = VFL_KEY_NUMBERS, .least = -1e300, .most = 1e300};
    const vfl_key word = {.type = VFL_KEY_WORD, .choices = key->choices};

    if (key->type == VFL_KEY_COLUMN_TEXT) {
        out->text = text_of(arena, value);
        if (key->choices != NULL)
            return store_choice(&word, (void *)&out->text, out->text, err);
        return out->text != NULL ? VFL_OK
                                 : vfl_fail(err, VFL_EINPUT, "must give a text for each column");
    }
    if (key->type == VFL_KEY_COLUMN_BINS && cJSON_IsString(value) &&
        strcasecmp(value->valuestring, "auto") == 0) {
        out->text = "auto";
        return VFL_OK;
    }
    if (key->type == VFL_KEY_COLUMN_BINS && !cJSON_IsArray(value)) {
        const double count = cJSON_GetNumberValue(value);
        if (count != 0 && !(count >= 2 && count <= VFL_MAX_BINS && count == floor(count)))
            return vfl_fail(
                err, VFL_EINPUT,
                "must be a count from 2 to %d or \"auto\", or give columns one of those, 0 or a "
                "list of cuts",
                VFL_MAX_BINS);
        out->count = (size_t)count;
        return VFL_OK;
    }
    VFL_TRY(store_numbers(&list, &out->numbers, arena, value, err));
    qsort(out->numbers.items, out->numbers.count, sizeof(double), vfl_compare_numbers);
    for (size_t i = 1; i < out->numbers.count; i++)
        if (out->numbers.items[i] == out->numbers.items[i - 1])
            return vfl_fail(err, VFL_EINPUT, "must not list a number twice");
    return VFL_OK;
}

static vfl_status store_by_column(const vfl_key *key, vfl_by_column *field, vfl_arena *arena,
                                  const cJSON *value, vfl_error *err)
{
    const bool named = cJSON_IsObject(value);
    const size_t count = named ? (size_t)cJSON_GetArraySize(value) : 1;
    const cJSON *item = named ? value->child : value;

    *field = (vfl_by_column){count, VFL_NEW(arena, vfl_column_setting, count)};
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < count; i++, item = item->next) {
        field->items[i].column = named ? vfl_arena_printf(arena, "%s", item->string) : "*";
        VFL_TRY(store_for_column(key, &field->items[i], arena, item, err));
    }
    return VFL_OK;
}

static vfl_status store(const vfl_key *key, void *field, vfl_arena *arena, const cJSON *value,
                        const char *folder, vfl_error *err)
{
    double number = 0;

    switch (key->type) {
    case VFL_KEY_FLAG:
        *(bool *)field = cJSON_IsTrue(value);
        return cJSON_IsBool(value) ? VFL_OK : vfl_fail(err, VFL_EINPUT, "must be true or false");
    case VFL_KEY_PENALTY:
        *(double *)field = VFL_L2_AUTO;
        if (cJSON_IsString(value) && strcasecmp(value->valuestring, "auto") == 0)
            return VFL_OK;
        return read_number(key, field, value, err);
    case VFL_KEY_NUMBER:
        return read_number(key, field, value, err);
    case VFL_KEY_COLUMN_BINS:
    case VFL_KEY_COLUMN_NUMBERS:
    case VFL_KEY_COLUMN_TEXT:
        return store_by_column(key, field, arena, value, err);
    case VFL_KEY_COUNT:
        VFL_TRY(read_number(key, &number, value, err));
        *(size_t *)field = (size_t)number;
        return VFL_OK;
    case VFL_KEY_MATCH:
        return vfl_match_keys_read(field, arena, value, err);
    case VFL_KEY_NAMES:
        return store_names(field, arena, value, err);
    case VFL_KEY_NUMBERS:
        return store_numbers(key, field, arena, value, err);
    default:
        return key->choices != NULL
                   ? store_choice(key, field, text_of(arena, value), err)
                   : store_text(key, field, arena, text_of(arena, value), folder, err);
    }
}

vfl_status vfl_key_store(const vfl_key *key, void *object, vfl_arena *arena, const cJSON *value,
                         const char *folder, vfl_error *err)
{
    void *field = (char *)object + key->offset;
    const bool given = value != NULL && !cJSON_IsNull(value);
    cJSON *fallback = NULL;

    if (key->given != 0)
        *(bool *)((char *)object + key->given) = given;
    if (!given) {
        memset(field, 0, field_bytes[key->type]);
        if (key->unset != 0)
            *(double *)field = key->unset;
        if (key->fallback == NULL)
            return VFL_OK;
        value = fallback = vfl_key_parse(key, key->fallback);
        if (fallback == NULL)
            return vfl_no_memory(err);
    }
    const vfl_status status = store(key, field, arena, value, folder, err);
    cJSON_Delete(fallback);
    VFL_TRY(vfl_arena_check(arena, err));
    return status;
}

static const char *show_numbers(vfl_arena *arena, const vfl_numbers *numbers)
{
    const char *text = "";

    for (size_t i = 0; i < numbers->count && text != NULL; i++)
        text = vfl_arena_printf(arena, "%s%s%s", text, i > 0 ? ", " : "",
                                number_text(arena, numbers->items[i]));
    return text != NULL ? vfl_arena_printf(arena, "[%s]", text) : NULL;
}

const char *vfl_key_show(const vfl_key *key, const void *object, vfl_arena *arena)
{
    const void *field = (const char *)object + key->offset;

    switch (key->type) {
    case VFL_KEY_FLAG:
        return *(const bool *)field ? "true" : "false";
    case VFL_KEY_PENALTY:
        if (*(const double *)field < 0)
            return *(const double *)field == VFL_L2_AUTO ? "auto" : "default";
        return number_text(arena, *(const double *)field);
    case VFL_KEY_DATE:
        return number_text(arena, *(const char *const *)field != NULL
                                      ? vfl_day_of_setting(*(const char *const *)field)
                                      : 0);
    case VFL_KEY_NUMBER:
        return number_text(arena, *(const double *)field);
    case VFL_KEY_COUNT:
        return number_text(arena, (double)*(const size_t *)field);
    case VFL_KEY_BITS:
        return number_text(arena, *(const unsigned *)field);
    case VFL_KEY_ENUM:
        return key->choices[*(const unsigned *)field];
    case VFL_KEY_SWITCH:
        return key->choices[*(const bool *)field];
    case VFL_KEY_WORD:
        return *(const char *const *)field;
    case VFL_KEY_NUMBERS:
        return show_numbers(arena, field);
    default: /* A path is the party's own; the others need to know only that there is one. */
        return *(const char *const *)field != NULL ? "given" : "absent";
    }
}
