#include "fl/job/proposal.h"

#include "core/base/json.h"
#include "fl/job/keys.h"

#include <string.h>

/* The keys of a host's entry that a proposal may have. */
static const char *const host_keys[] = {"name", "columns", "exclude", "bins", "binning"};

/* The value that an agreed key has in the job's list, or NULL if it is not there. The list is used
 * because `vfl serve` changes some of the job's fields. */
static const char *agreed_value(vfl_names lines, const char *path)
{
    const size_t length = strlen(path);

    for (size_t i = 0; i < lines.count; i++)
        if (strncmp(lines.items[i], path, length) == 0 && lines.items[i][length] == '=')
            return lines.items[i] + length + 1;
    return NULL;
}

/* Some defaults, such as that of validation.folds, cannot be written in a job. */
static bool is_default(const vfl_key *key, const char *value, vfl_arena *arena)
{
    vfl_job blank;
    vfl_error ignored;

    if (vfl_key_store(key, &blank, arena, NULL, "", &ignored) != VFL_OK)
        return false;
    const char *shown = vfl_key_show(key, &blank, arena);
    return shown != NULL && strcmp(shown, value) == 0;
}

static cJSON *object_for(bool *ok, cJSON *top, const vfl_key *key)
{
    for (const vfl_key *section = vfl_keys; section->type == VFL_KEY_SECTION; section++) {
        if ((section->opens & key->in) == 0)
            continue;
        cJSON *object = cJSON_GetObjectItemCaseSensitive(top, section->name);
        return object != NULL ? object : vfl_json_put(ok, top, section->name, cJSON_CreateObject());
    }
    return top;
}

/* Numbers go as the text that was agreed on, which cJSON would not print exactly. */
static cJSON *agreed_json(const vfl_key *key, const vfl_job *job, const char *value)
{
    if (key->type == VFL_KEY_DATE)
        return cJSON_CreateString(*(const char *const *)((const char *)job + key->offset));
    cJSON *parsed = vfl_key_parse(key, value);
    if (parsed == NULL || cJSON_IsString(parsed))
        return parsed;
    cJSON_Delete(parsed);
    return cJSON_CreateRaw(value);
}

static void put_agreed(bool *ok, cJSON *top, const vfl_job *job, bool scoring)
{
    const vfl_names lines = scoring ? job->agreed_for_scoring : job->agreed;
    vfl_arena arena = {0};

    for (const vfl_key *key = vfl_keys; key < vfl_keys + vfl_key_count; key++) {
        const char *value = key->agreed ? agreed_value(lines, vfl_key_path(&arena, key, 0)) : NULL;
        if (value != NULL && !is_default(key, value, &arena))
            vfl_json_put(ok, object_for(ok, top, key), key->name, agreed_json(key, job, value));
    }
    if (job->scorecard.wanted && !scoring)
        object_for(ok, top, vfl_key_find(VFL_IN_SCORECARD, "pdo"));
    *ok &= !arena.failed;
    vfl_arena_free(&arena);
}

static void put_names(bool *ok, cJSON *entry, const char *key, vfl_names names)
{
    if (names.count > 0)
        vfl_json_put(ok, entry, key, cJSON_CreateStringArray(names.items, (int)names.count));
}

static void put_bins(bool *ok, cJSON *entry, const vfl_encoder_options *encoding)
{
    const vfl_key *binning = vfl_key_find(VFL_IN_HOST, "binning");
    cJSON *bins = NULL;

    if (encoding->bins.count == 0)
        return;
    vfl_json_put(ok, entry, "binning", cJSON_CreateString(binning->choices[encoding->binning]));
    bins = vfl_json_put(ok, entry, "bins", cJSON_CreateObject());
    for (size_t i = 0; i < encoding->bins.count; i++) {
        const vfl_column_setting *column = &encoding->bins.items[i];
        if (column->text != NULL) {
            vfl_json_put(ok, bins, column->column, cJSON_CreateString(column->text));
        } else if (column->numbers.count == 0) {
            vfl_json_put_number(ok, bins, column->column, (double)column->count);
        } else {
            cJSON *cuts = vfl_json_put(ok, bins, column->column, cJSON_CreateArray());
            for (size_t k = 0; k < column->numbers.count; k++)
                vfl_json_put_number(ok, cuts, NULL, column->numbers.items[k]);
        }
    }
}

char *vfl_proposal_write(const vfl_job *job, size_t to, bool scoring)
{
    cJSON *top = cJSON_CreateObject();
    bool ok = true;
    cJSON *hosts = vfl_json_put(&ok, top, "hosts", cJSON_CreateArray());

    put_agreed(&ok, top, job, scoring);
    for (size_t party = VFL_FIRST_HOST; party < job->party_count; party++) {
        const vfl_job_party *host = &job->parties[party];
        cJSON *entry = vfl_json_put(&ok, hosts, NULL, cJSON_CreateObject());
        vfl_json_put(&ok, entry, "name", cJSON_CreateString(host->name));
        if (party != to || scoring)
            continue;
        put_names(&ok, entry, "columns", host->table.columns);
        put_names(&ok, entry, "exclude", host->table.exclude);
        put_bins(&ok, entry, &host->encoding);
    }
    char *text = ok ? cJSON_PrintUnformatted(top) : NULL;
    cJSON_Delete(top);
    return text;
}

static vfl_status not_the_guests(vfl_error *err)
{
    return vfl_fail(err, VFL_EINPUT,
                    "the call has a setting that a guest may not choose, or that this release "
                    "of vfl lacks");
}

static vfl_status malformed(vfl_error *err)
{
    return vfl_fail(err, VFL_EINPUT, "the settings in the call are malformed");
}

static bool is_host_key(const char *name)
{
    for (size_t k = 0; k < VFL_COUNT(host_keys); k++)
        if (strcmp(name, host_keys[k]) == 0)
            return true;
    return false;
}

static vfl_status check_hosts(const cJSON *hosts, vfl_error *err)
{
    if (!cJSON_IsArray(hosts) || hosts->child == NULL || cJSON_GetArraySize(hosts) > VFL_MAX_HOSTS)
        return malformed(err);
    for (const cJSON *host = hosts->child; host != NULL; host = host->next) {
        if (!cJSON_IsObject(host) ||
            !cJSON_IsString(cJSON_GetObjectItemCaseSensitive(host, "name")))
            return malformed(err);
        for (const cJSON *item = host->child; item != NULL; item = item->next)
            if (!is_host_key(item->string) || cJSON_IsNull(item))
                return not_the_guests(err);
    }
    return VFL_OK;
}

static bool is_agreed(const cJSON *item, unsigned in)
{
    const vfl_key *key = vfl_key_find(in, item->string);

    return key != NULL && key->agreed;
}

static vfl_status check_item(const cJSON *item, vfl_error *err)
{
    const vfl_key *key = vfl_key_find(VFL_IN_TOP, item->string);

    if (key == NULL || key->type != VFL_KEY_SECTION)
        return is_agreed(item, VFL_IN_TOP) ? VFL_OK : not_the_guests(err);
    if (key->opens == VFL_IN_HOST)
        return VFL_OK;
    if ((key->opens & VFL_IN_PARTY) != 0 || !cJSON_IsObject(item))
        return not_the_guests(err);
    for (const cJSON *inner = item->child; inner != NULL; inner = inner->next)
        if (!is_agreed(inner, key->opens))
            return not_the_guests(err);
    return VFL_OK;
}

vfl_status vfl_proposal_read(cJSON **out, const char *text, size_t length, vfl_error *err)
{
    *out = NULL;
    if (vfl_json_parse(out, text, length, "the call", err) != VFL_OK || !cJSON_IsObject(*out))
        return malformed(err);
    for (const cJSON *item = (*out)->child; item != NULL; item = item->next)
        VFL_TRY(check_item(item, err));
    return check_hosts(cJSON_GetObjectItemCaseSensitive(*out, "hosts"), err);
}
