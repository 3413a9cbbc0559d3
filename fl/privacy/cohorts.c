#include "fl/privacy/cohorts.h"

#include "core/base/json.h"
#include "fl/output/files.h"

#include <dirent.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FORMAT 2 /* format 1 also has a "secret", from which its noise was drawn */
#define FILE_NAME "cohorts.json"
#define MOST_COHORTS 1000
#define MOST_BYTES ((size_t)1 << 26)

/* Each row adds 1 or -1 to one cell, so two sketches' squared distance is near the rows that
 * differ. */
void vfl_cohort_of(vfl_cohort *out, const vfl_dataset *guest)
{
    const vfl_job *job = guest->job;
    const vfl_target *target = &guest->training.target;
    const vfl_ids ids = vfl_table_ids(guest->table);
    crypto_generichash_state hosts;
    uint8_t digest[sizeof out->hosts / 2];

    *out = (vfl_cohort){.rows = (double)target->rows};
    crypto_generichash_init(&hosts, NULL, 0, sizeof digest);
    for (const vfl_job_party *host = job->parties + VFL_FIRST_HOST;
         host < job->parties + job->party_count; host++) {
        const char *name = host->identity != NULL ? host->identity : host->name;
        crypto_generichash_update(&hosts, (const uint8_t *)name, strlen(name) + 1);
    }
    crypto_generichash_final(&hosts, digest, sizeof digest);
    sodium_bin2hex(out->hosts, sizeof out->hosts, digest, sizeof digest);

    double *sketch = out->sketch;
#pragma omp parallel for reduction(+ : sketch[:VFL_SKETCH_CELLS]) if (target->rows > 100000)
    for (size_t i = 0; i < target->rows; i++) {
        const double key[] = {target->y[i] + 0.0, target->weight != NULL ? target->weight[i] : 1};
        const char *id = vfl_id_at(ids, guest->training_rows.rows.index[i]);
        uint64_t hash = 0;
        crypto_shorthash((uint8_t *)&hash, (const uint8_t *)id, strlen(id), (const uint8_t *)key);
        sketch[hash % VFL_SKETCH_CELLS] += hash >> 63 ? 1 : -1;
    }
}

static const cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static const char *text_in(const cJSON *object, const char *key)
{
    return cJSON_IsString(member(object, key)) ? member(object, key)->valuestring : "";
}

static double distance_to(const vfl_cohort *cohort, const cJSON *other)
{
    const cJSON *cell = member(other, "sketch") != NULL ? member(other, "sketch")->child : NULL;
    double distance = strcmp(text_in(other, "hosts"), cohort->hosts) == 0 ? 0 : INFINITY;

    for (size_t k = 0; k < VFL_SKETCH_CELLS; k++, cell = cell != NULL ? cell->next : NULL)
        distance += pow(cohort->sketch[k] - cJSON_GetNumberValue(cell), 2);
    return distance;
}

/* *out is NULL if there is no such file. */
static vfl_status read_ledger(cJSON **out, const char *folder, const char *name, vfl_error *err)
{
    char path[PATH_MAX];

    *out = NULL;
    snprintf(path, sizeof path, "%s/%s/guest/" FILE_NAME, folder, name);
    if (access(path, F_OK) != 0)
        return VFL_OK;
    VFL_TRY(vfl_json_read(out, path, MOST_BYTES, err));
    const double format = cJSON_GetNumberValue(member(*out, "format"));
    if ((format == 1 || format == FORMAT) && cJSON_IsArray(member(*out, "cohorts")))
        return VFL_OK;
    cJSON_Delete(*out);
    *out = NULL;
    return vfl_fail(err, VFL_EINPUT, "%s is damaged, or from a newer vfl", path);
}

/* Another job's file that cannot be read is passed over. */
static void add_from(cJSON *all, const char *folder, const char *name)
{
    cJSON *ledger = NULL;
    vfl_error ignored;

    if (read_ledger(&ledger, folder, name, &ignored) != VFL_OK || ledger == NULL)
        return;
    for (cJSON *one;
         (one = cJSON_DetachItemFromArray(cJSON_GetObjectItem(ledger, "cohorts"), 0)) != NULL;)
        cJSON_AddItemToArray(all, one);
    cJSON_Delete(ledger);
}

/* Every cohort in sight, some of them twice. NULL when memory runs out. */
static cJSON *gather(const vfl_job *job)
{
    cJSON *all = cJSON_CreateArray();
    char parent[PATH_MAX];

    if (all == NULL)
        return NULL;
    snprintf(parent, sizeof parent, "%s/..", job->output);
    add_from(all, job->output, ".");
    if (job->train.warm_start != NULL)
        add_from(all, job->train.warm_start, ".");
    DIR *beside = opendir(parent);
    for (const struct dirent *entry; beside != NULL && (entry = readdir(beside)) != NULL;)
        add_from(all, parent, entry->d_name);
    if (beside != NULL)
        closedir(beside);
    return all;
}

vfl_status vfl_cohort_distance(double *out, const vfl_cohort *cohort, const vfl_job *job,
                               vfl_error *err)
{
    cJSON *all = gather(job);

    if (all == NULL)
        return vfl_no_memory(err);
    *out = INFINITY;
    for (const cJSON *other = all->child; other != NULL; other = other->next) {
        const double distance = distance_to(cohort, other);
        if (*text_in(other, "noise") == '\0' && distance > 0 && distance < cohort->rows)
            *out = fmin(*out, distance);
    }
    cJSON_Delete(all);
    return VFL_OK;
}

/* It deletes the ledger. */
static vfl_status write_ledger(cJSON *ledger, bool ok, const vfl_job *job, vfl_error *err)
{
    vfl_files files = {.output = job->output, .party = "guest"};

    if (!ok)
        cJSON_Delete(ledger);
    return vfl_files_finish(&files, vfl_files_add_json(&files, FILE_NAME, ok ? ledger : NULL, err),
                            err);
}

static vfl_status open_ledger(cJSON **out, const vfl_job *job, vfl_error *err)
{
    bool ok = true;

    VFL_TRY(read_ledger(out, job->output, ".", err));
    if (*out != NULL) {
        cJSON_DeleteItemFromObjectCaseSensitive(*out, "secret");
        cJSON_SetNumberHelper(cJSON_GetObjectItemCaseSensitive(*out, "format"), FORMAT);
        return VFL_OK;
    }
    *out = cJSON_CreateObject();
    vfl_json_put_number(&ok, *out, "format", FORMAT);
    vfl_json_put(&ok, *out, "cohorts", cJSON_CreateArray());
    if (ok)
        return VFL_OK;
    cJSON_Delete(*out);
    return vfl_no_memory(err);
}

static vfl_status add_up(vfl_budget *spent, const vfl_cohort *cohort, const vfl_job *job,
                         vfl_error *err)
{
    cJSON *all = gather(job);

    if (all == NULL)
        return vfl_no_memory(err);
    for (const cJSON *one = all->child; one != NULL; one = one->next) {
        bool counts = *text_in(one, "noise") != '\0' && isfinite(distance_to(cohort, one));
        for (const cJSON *earlier = all->child; earlier != one && counts; earlier = earlier->next)
            counts = strcmp(text_in(earlier, "noise"), text_in(one, "noise")) != 0;
        spent->runs += counts;
        spent->epsilon += counts ? cJSON_GetNumberValue(member(one, "epsilon")) : 0;
        spent->delta += counts ? cJSON_GetNumberValue(member(one, "delta")) : 0;
    }
    cJSON_Delete(all);
    return VFL_OK;
}

vfl_status vfl_cohort_keep(vfl_budget *spent, const vfl_cohort *cohort, const vfl_job *job,
                           vfl_error *err)
{
    cJSON *ledger = NULL;
    bool ok = true, known = false;

    VFL_TRY(open_ledger(&ledger, job, err));
    cJSON *list = cJSON_GetObjectItem(ledger, "cohorts");
    for (const cJSON *other = list->child; other != NULL; other = other->next)
        known |=
            distance_to(cohort, other) == 0 && strcmp(text_in(other, "noise"), cohort->noise) == 0;
    if (!known) {
        cJSON *json = vfl_json_put(&ok, list, NULL, cJSON_CreateObject());
        vfl_json_put(&ok, json, "date", cJSON_CreateString(vfl_timestamp_now().text));
        vfl_json_put(&ok, json, "hosts", cJSON_CreateString(cohort->hosts));
        vfl_json_put_number(&ok, json, "rows", cohort->rows);
        vfl_json_put(&ok, json, "noise", cJSON_CreateString(cohort->noise));
        vfl_json_put_number(&ok, json, "epsilon", cohort->epsilon);
        vfl_json_put_number(&ok, json, "delta", cohort->delta);
        vfl_json_put(&ok, json, "sketch",
                     cJSON_CreateDoubleArray(cohort->sketch, VFL_SKETCH_CELLS));
    }
    if (cJSON_GetArraySize(list) > MOST_COHORTS)
        cJSON_DeleteItemFromArray(list, 0);
    VFL_TRY(write_ledger(ledger, ok, job, err));
    return *cohort->noise != '\0' ? add_up(spent, cohort, job, err) : VFL_OK;
}
