#include "fl/privacy/ledger_file.h"

#include "core/base/json.h"
#include "fl/job/address.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define FORMAT 1
#define FOLDER "ledger"
#define MOST_COHORTS 4000 /* for a host; more would pass the limit on the values in a JSON text */

vfl_known_as vfl_party_known_as(const vfl_job_party *party)
{
    const char *known_as = party->name;
    vfl_address address;
    crypto_generichash_state state;
    uint8_t digest[VFL_KNOWN_AS_BYTES];
    vfl_known_as name;

    if (party->identity != NULL)
        known_as = party->identity;
    else if (party->certificate_name != NULL)
        known_as = party->certificate_name;
    else if (party->address != NULL && vfl_address_parse(&address, party->address))
        known_as = address.host;
    crypto_generichash_init(&state, NULL, 0, sizeof digest);
    for (const char *letter = known_as; *letter != '\0'; letter++) {
        const uint8_t lower = (uint8_t)tolower((unsigned char)*letter);
        crypto_generichash_update(&state, &lower, 1);
    }
    crypto_generichash_final(&state, digest, sizeof digest);
    sodium_bin2hex(name.text, sizeof name.text, digest, sizeof digest);
    return name;
}

typedef struct {
    char text[sizeof(vfl_known_as) + sizeof ".json"];
} file_name;

static file_name name_of_file(const vfl_job_party *host)
{
    file_name name;

    snprintf(name.text, sizeof name.text, "%s.json", vfl_party_known_as(host).text);
    return name;
}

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

static bool is_valid(const cJSON *file)
{
    const cJSON *runs = member(file, "runs");
    vfl_ledger_run run;

    if (cJSON_GetNumberValue(member(file, "format")) != FORMAT || !cJSON_IsArray(runs))
        return false;
    for (const cJSON *json = runs->child; json != NULL; json = json->next)
        if (!vfl_ledger_run_read(&run, json))
            return false;
    return true;
}

static vfl_status start_file(cJSON **out, const vfl_job_party *host, vfl_error *err)
{
    bool ok = true;

    *out = cJSON_CreateObject();
    vfl_json_put_number(&ok, *out, "format", FORMAT);
    vfl_json_put(&ok, *out, "host", cJSON_CreateString(host->name));
    vfl_json_put(&ok, *out, "runs", cJSON_CreateArray());
    return ok ? VFL_OK : vfl_no_memory(err);
}

/* A file that cannot be read stops the run, since starting afresh would forget what was spent. */
static vfl_status read_file(cJSON **out, const vfl_ledger *ledger, const vfl_job_party *host,
                            vfl_error *err)
{
    char path[sizeof ledger->folder + sizeof(file_name)];

    snprintf(path, sizeof path, "%s/%s", ledger->folder, name_of_file(host).text);
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return start_file(out, host, err);
    VFL_TRY(vfl_json_read(out, path, VFL_JSON_MOST_BYTES, err));
    if (!is_valid(*out))
        return vfl_fail(err, VFL_EINPUT, "the ledger %s is damaged, or from a newer vfl", path);
    return VFL_OK;
}

vfl_status vfl_ledger_open(vfl_ledger *out, const vfl_job *job, vfl_error *err)
{
    *out = (vfl_ledger){.job = job, .lock = -1};
    if (job->state == NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "the ledger has no folder, because neither HOME nor XDG_STATE_HOME is "
                        "set: give one as \"state\"");
    if (vfl_folder_prepare(job->state, FOLDER, err) != VFL_OK)
        return vfl_fail(err, VFL_EIO, "%s. Give another folder for the ledger as \"state\"",
                        err->message);
    snprintf(out->folder, sizeof out->folder, "%s/" FOLDER, job->state);
    out->lock = open(out->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (out->lock < 0 || flock(out->lock, LOCK_EX) != 0)
        return vfl_fail(err, VFL_EIO, "cannot lock %s: %s", out->folder, strerror(errno));
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        VFL_TRY(read_file(&out->files[host - VFL_FIRST_HOST], out, &job->parties[host], err));
    return VFL_OK;
}

cJSON *vfl_ledger_runs(const vfl_ledger *ledger, size_t host)
{
    return member(ledger->files[host - VFL_FIRST_HOST], "runs");
}

static bool is_same(const vfl_ledger_run *a, const vfl_ledger_run *b)
{
    return strcmp(a->noise, b->noise) == 0 && vfl_cohort_distance(&a->cohort, &b->cohort) == 0;
}

/* The numbers are cJSON's own, because vfl_json_number makes text that cannot be read back in
 * memory. */
static vfl_status append(cJSON *runs, const vfl_ledger_run *run, vfl_error *err)
{
    bool ok = true;
    cJSON *json = vfl_json_put(&ok, runs, NULL, cJSON_CreateObject());

    vfl_json_put(&ok, json, "date", cJSON_CreateString(run->date));
    if (run->noise[0] != '\0') {
        vfl_json_put(&ok, json, "noise", cJSON_CreateString(run->noise));
        vfl_json_put(&ok, json, "epsilon", cJSON_CreateNumber(run->epsilon));
        vfl_json_put(&ok, json, "delta", cJSON_CreateNumber(run->delta));
    } else {
        vfl_json_put(&ok, json, "rows", cJSON_CreateNumber(run->cohort.rows));
        vfl_json_put(&ok, json, "sketch",
                     cJSON_CreateDoubleArray(run->cohort.sketch, VFL_SKETCH_CELLS));
    }
    return ok ? VFL_OK : vfl_no_memory(err);
}

/* The oldest cohort makes room for a new one. What was spent is never forgotten. */
vfl_status vfl_ledger_add(vfl_ledger *ledger, size_t host, const vfl_ledger_run *run,
                          vfl_error *err)
{
    cJSON *runs = vfl_ledger_runs(ledger, host);
    cJSON *oldest = NULL;
    size_t cohorts = 0;
    vfl_ledger_run known;

    for (cJSON *json = runs->child; json != NULL; json = json->next) {
        vfl_ledger_run_read(&known, json);
        if (is_same(&known, run))
            return VFL_OK;
        if (known.noise[0] == '\0' && cohorts++ == 0)
            oldest = json;
    }
    if (cohorts >= MOST_COHORTS && run->noise[0] == '\0')
        cJSON_Delete(cJSON_DetachItemViaPointer(runs, oldest));
    return append(runs, run, err);
}

vfl_status vfl_ledger_save(vfl_ledger *ledger, vfl_error *err)
{
    const vfl_job *job = ledger->job;

    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++) {
        vfl_files files = {.output = job->state, .party = FOLDER};
        cJSON *copy = cJSON_Duplicate(ledger->files[host - VFL_FIRST_HOST], true);
        const vfl_status status =
            vfl_files_add_json(&files, name_of_file(&job->parties[host]).text, copy, err);
        VFL_TRY(vfl_files_finish(&files, status, err));
    }
    /* A file's new name is safe from a power cut only once its folder is on the disk. */
    if (fsync(ledger->lock) != 0)
        return vfl_fail(err, VFL_EIO, "cannot write %s: %s", ledger->folder, strerror(errno));
    return VFL_OK;
}

void vfl_ledger_close(vfl_ledger *ledger)
{
    for (size_t i = 0; i < VFL_COUNT(ledger->files); i++)
        cJSON_Delete(ledger->files[i]);
    if (ledger->lock >= 0)
        close(ledger->lock);
}
