#include "fl/privacy/ledger_json.h"

#include "core/base/json.h"
#include "fl/state/known_as.h"

#include <dirent.h>
#include <limits.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#define MOST_BYTES ((size_t)1 << 26)
#define DIGEST_BYTES 16

static cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static bool read_cohort(vfl_cohort *out, const cJSON *json)
{
    const cJSON *sketch = member(json, "sketch");
    size_t count = 0;

    if (!cJSON_IsArray(sketch) || cJSON_GetArraySize(sketch) != VFL_SKETCH_CELLS)
        return false;
    for (const cJSON *cell = sketch->child; cell != NULL; cell = cell->next) {
        if (!cJSON_IsNumber(cell))
            return false;
        out->sketch[count++] = cell->valuedouble;
    }
    out->rows = cJSON_GetNumberValue(member(json, "rows"));
    return out->rows >= 0;
}

bool vfl_ledger_run_read(vfl_ledger_run *out, const cJSON *json)
{
    const char *noise = cJSON_GetStringValue(member(json, "noise"));

    *out = (vfl_ledger_run){.date = cJSON_GetStringValue(member(json, "date")), .noise = ""};
    if (out->date == NULL)
        return false;
    if (noise == NULL || noise[0] == '\0')
        return read_cohort(&out->cohort, json);
    out->noise = noise;
    out->epsilon = cJSON_GetNumberValue(member(json, "epsilon"));
    out->delta = cJSON_GetNumberValue(member(json, "delta"));
    return out->epsilon > 0 && out->delta > 0;
}

/* A run's "hosts" is one digest of all their identities, or else their names. */
static bool is_digest_of(const char *text, const vfl_job_party *hosts, size_t count)
{
    crypto_generichash_state state;
    uint8_t digest[DIGEST_BYTES];
    char hex[2 * DIGEST_BYTES + 1];

    crypto_generichash_init(&state, NULL, 0, sizeof digest);
    for (const vfl_job_party *host = hosts; host < hosts + count; host++) {
        const char *name = host->identity != NULL ? host->identity : host->name;
        crypto_generichash_update(&state, (const uint8_t *)name, strlen(name) + 1);
    }
    crypto_generichash_final(&state, digest, sizeof digest);
    return strcmp(text, sodium_bin2hex(hex, sizeof hex, digest, sizeof digest)) == 0;
}

static vfl_status damaged(const char *path, vfl_error *err)
{
    return vfl_fail(err, VFL_EINPUT, "%s is damaged, or from a newer vfl", path);
}

static vfl_status take_runs(const vfl_ledger *ledger, const cJSON *file, const char *path,
                            vfl_error *err)
{
    const vfl_job *job = ledger->job;
    const double format = cJSON_GetNumberValue(cJSON_GetObjectItem(file, "format"));
    const cJSON *runs = cJSON_GetObjectItem(file, "cohorts");
    vfl_ledger_run run;

    if ((format != 1 && format != 2) || !cJSON_IsArray(runs))
        return damaged(path, err);
    for (const cJSON *json = runs->child; json != NULL; json = json->next) {
        const char *hosts = cJSON_GetStringValue(cJSON_GetObjectItem(json, "hosts"));
        if (hosts == NULL || !vfl_ledger_run_read(&run, json))
            return damaged(path, err);
        const bool with_all =
            is_digest_of(hosts, job->parties + VFL_FIRST_HOST, job->party_count - VFL_FIRST_HOST);
        for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
            if (with_all || is_digest_of(hosts, job->parties + host, 1))
                VFL_TRY(vfl_ledger_add(ledger, host, &run, err));
    }
    return VFL_OK;
}

static vfl_status take_file(const vfl_ledger *ledger, const char *parent, const char *folder,
                            vfl_error *err)
{
    char path[2 * PATH_MAX];
    cJSON *file = NULL;

    snprintf(path, sizeof path, "%s/%s/guest/cohorts.json", parent, folder);
    if (access(path, F_OK) != 0)
        return VFL_OK;
    VFL_TRY(vfl_json_read(&file, path, MOST_BYTES, err));
    const vfl_status status = take_runs(ledger, file, path, err);
    cJSON_Delete(file);
    return status;
}

/* Another job's damaged file must not stop this one. */
static vfl_status take_if_sound(const vfl_ledger *ledger, const char *parent, const char *folder,
                                vfl_error *err)
{
    const vfl_status status = take_file(ledger, parent, folder, err);

    return status == VFL_EINPUT ? VFL_OK : status;
}

static vfl_status take_hosts_runs(const vfl_ledger *ledger, size_t host, const cJSON *file,
                                  const char *path, vfl_error *err)
{
    const cJSON *runs = member(file, "runs");
    vfl_ledger_run run;

    if (cJSON_GetNumberValue(member(file, "format")) != 1 || !cJSON_IsArray(runs))
        return damaged(path, err);
    for (const cJSON *json = runs->child; json != NULL; json = json->next) {
        if (!vfl_ledger_run_read(&run, json))
            return damaged(path, err);
        VFL_TRY(vfl_ledger_add(ledger, host, &run, err));
    }
    return VFL_OK;
}

static vfl_status take_hosts_file(const vfl_ledger *ledger, size_t host, vfl_error *err)
{
    char path[2 * PATH_MAX];
    cJSON *file = NULL;

    snprintf(path, sizeof path, "%s/ledger/%s.json", ledger->job->state,
             vfl_party_known_as(&ledger->job->parties[host]).text);
    if (access(path, F_OK) != 0)
        return VFL_OK;
    VFL_TRY(vfl_json_read(&file, path, VFL_JSON_MOST_BYTES, err));
    const vfl_status status = take_hosts_runs(ledger, host, file, path, err);
    cJSON_Delete(file);
    return status;
}

vfl_status vfl_ledger_take_over(const vfl_ledger *ledger, vfl_error *err)
{
    const vfl_job *job = ledger->job;
    char parent[PATH_MAX];
    vfl_status status = VFL_OK;

    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        VFL_TRY(take_hosts_file(ledger, host, err));
    VFL_TRY(take_file(ledger, job->output, ".", err));
    if (job->train.warm_start != NULL)
        VFL_TRY(take_if_sound(ledger, job->train.warm_start, ".", err));
    snprintf(parent, sizeof parent, "%s/..", job->output);
    DIR *beside = opendir(parent);
    if (beside == NULL)
        return VFL_OK;
    for (const struct dirent *entry; status == VFL_OK && (entry = readdir(beside)) != NULL;)
        status = take_if_sound(ledger, parent, entry->d_name, err);
    closedir(beside);
    return status;
}
