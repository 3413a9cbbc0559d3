#include "core/base/json.h"

#include "core/base/basics.h"
#include "core/base/decimal.h"
#include "core/base/json_fault.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static vfl_status check_keys(const cJSON *object, const char *name, vfl_error *err)
{
    const char **keys = calloc((size_t)cJSON_GetArraySize(object) + 1, sizeof *keys);
    size_t count = 0;
    vfl_status status = VFL_OK;

    if (keys == NULL)
        return vfl_no_memory(err);
    for (const cJSON *child = object->child; child != NULL; child = child->next)
        keys[count++] = child->string;
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 1; i < count && status == VFL_OK; i++)
        if (strcmp(keys[i - 1], keys[i]) == 0)
            status = vfl_fail(err, VFL_EINPUT, "%s: the key \"%s\" appears twice", name, keys[i]);
    free(keys);
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion): check_limits has bounded the depth */
static vfl_status check(const cJSON *item, const char *name, vfl_error *err)
{
    if (cJSON_IsNumber(item) && !isfinite(item->valuedouble))
        return vfl_fail(err, VFL_EINPUT, "%s: the number in \"%s\" is too large", name,
                        item->string != NULL ? item->string : "a list");
    if (cJSON_IsObject(item))
        VFL_TRY(check_keys(item, name, err));
    for (const cJSON *child = item->child; child != NULL; child = child->next)
        VFL_TRY(check(child, name, err));
    return VFL_OK;
}

/* Count brackets and commas outside strings, before any memory is spent on the text. */
static vfl_status check_limits(const char *text, size_t length, const char *name, vfl_error *err)
{
    size_t values = 1;
    ptrdiff_t depth = 0;
    bool in_string = false;

    if (length > VFL_JSON_MOST_BYTES)
        return vfl_fail(err, VFL_EINPUT, "%s is over the limit of %d bytes", name,
                        VFL_JSON_MOST_BYTES);
    for (size_t at = 0; at < length; at++) {
        const char c = text[at];
        const bool opens = c == '[' || c == '{';

        if (c == '"') {
            in_string = !in_string;
        } else if (in_string) {
            if (c == '\\' && strncmp(text + at + 1, "u0000", 5) == 0) /* cJSON would cut it there */
                return vfl_fail(err, VFL_EINPUT, "%s has a NUL character (\\u0000) in a text",
                                name);
            at += c == '\\';
        } else {
            depth += opens - (c == ']' || c == '}');
            values += opens || c == ',';
        }
        if (depth > VFL_JSON_MOST_DEPTH)
            return vfl_fail(err, VFL_EINPUT, "%s is nested deeper than the limit of %d levels",
                            name, VFL_JSON_MOST_DEPTH);
    }
    if (values > VFL_JSON_MOST_VALUES)
        return vfl_fail(err, VFL_EINPUT, "%s holds more than the limit of %d values", name,
                        VFL_JSON_MOST_VALUES);
    return VFL_OK;
}

vfl_status vfl_json_parse(cJSON **out, const char *text, size_t length, const char *name,
                          vfl_error *err)
{
    const char *end = text;

    *out = NULL;
    if (strlen(text) != length)
        return vfl_fail(err, VFL_EINPUT, "%s is not UTF-8 text: save it as UTF-8", name);
    VFL_TRY(check_limits(text, length, name, err));

    const locale_t callers = uselocale(vfl_c_locale());
    errno = 0;
    cJSON *json = cJSON_ParseWithOpts(text, &end, true);
    uselocale(callers);
    if (json == NULL && errno == ENOMEM)
        return vfl_no_memory(err);
    if (json == NULL) {
        const vfl_json_fault fault = vfl_json_find_fault(text, end);
        return vfl_fail(err, VFL_EINPUT, "%s, line %zu, column %zu: not valid JSON: %s", name,
                        fault.line, fault.column, fault.cause);
    }
    const vfl_status status = check(json, name, err);
    if (status == VFL_OK)
        *out = json;
    else
        cJSON_Delete(json);
    return status;
}

/* The whole file, or more than `limit` bytes of it, with room for a NUL. NULL if memory runs out.
 */
static char *read_text(size_t *length, FILE *file, size_t limit)
{
    char *text = NULL;

    for (size_t room = 4096;; room = vfl_min(2 * room, limit + 1)) {
        char *larger = realloc(text, room + 1);
        if (larger == NULL) {
            free(text);
            return NULL;
        }
        text = larger;
        *length += fread(text + *length, 1, room - *length, file);
        if (*length < room || *length > limit)
            return text;
    }
}

vfl_status vfl_json_read(cJSON **out, const char *path, size_t limit, vfl_error *err)
{
    FILE *file = fopen(path, "rb");
    size_t length = 0;
    vfl_status status = VFL_OK;

    *out = NULL;
    if (file == NULL)
        return vfl_fail(err, VFL_EINPUT, "cannot read %s: %s", path, strerror(errno));
    char *text = read_text(&length, file, limit);
    if (text == NULL) {
        status = vfl_no_memory(err);
    } else if (ferror(file)) {
        status = vfl_fail(err, VFL_EINPUT, "cannot read %s: %s", path, strerror(errno));
    } else if (length > limit) {
        status = vfl_fail(err, VFL_EINPUT, "%s is over the limit of %zu bytes", path, limit);
    } else {
        text[length] = '\0';
        status = vfl_json_parse(out, text, length, path, err);
    }
    free(text);
    fclose(file);
    return status;
}

cJSON *vfl_json_number(double value)
{
    return isfinite(value) ? cJSON_CreateRaw(vfl_decimal_of(value).text) : cJSON_CreateNull();
}

cJSON *vfl_json_put(bool *ok, cJSON *parent, const char *key, cJSON *item)
{
    if (key != NULL ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item))
        return item;
    cJSON_Delete(item);
    *ok = false;
    return NULL;
}

void vfl_json_put_number(bool *ok, cJSON *parent, const char *key, double value)
{
    vfl_json_put(ok, parent, key, vfl_json_number(value));
}
