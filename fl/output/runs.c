#include "fl/output/runs.h"

#include "core/base/json.h"
#include "fl/net/call.h"
#include "fl/output/files.h"

#include <errno.h>
#include <string.h>

bool vfl_run_in(char out[VFL_RUN_ID_BYTES], const char *output, const char *party)
{
    char path[2 * PATH_MAX];
    cJSON *model = NULL;
    vfl_error ignored;

    out[0] = '\0';
    snprintf(path, sizeof path, "%s/%s/model.json", output, party);
    if (vfl_json_read(&model, path, VFL_JSON_MOST_BYTES, &ignored) != VFL_OK)
        return false;
    const char *run = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(model, "run"));
    if (run != NULL && vfl_is_run_id(run))
        memcpy(out, run, VFL_RUN_ID_BYTES);
    cJSON_Delete(model);
    return out[0] != '\0';
}

static void name_kept(char folder[PATH_MAX], const char *output, const char *party, const char *run)
{
    snprintf(folder, PATH_MAX, "%s/%s/runs/%s", output, party, run);
}

/* The kept folder comes first, because no fit replaces what it holds. */
bool vfl_run_find(char folder[PATH_MAX], const char *output, const char *party, const char *run)
{
    char found[VFL_RUN_ID_BYTES];

    if (!vfl_is_run_id(run))
        return false;
    name_kept(folder, output, party, run);
    if (vfl_run_in(found, folder, party) && strcmp(found, run) == 0)
        return true;
    snprintf(folder, PATH_MAX, "%s", output);
    return vfl_run_in(found, folder, party) && strcmp(found, run) == 0;
}

static vfl_status copy_file(vfl_files *files, const char *output, const char *name, vfl_error *err)
{
    char path[2 * PATH_MAX], block[1 << 14];
    FILE *copy = NULL;

    snprintf(path, sizeof path, "%s/%s/%s", output, files->party, name);
    FILE *original = fopen(path, "rbe");
    if (original == NULL && errno == ENOENT)
        return VFL_OK;
    if (original == NULL)
        return vfl_fail(err, VFL_EIO, "cannot read %s: %s", path, strerror(errno));
    vfl_status status = vfl_files_add(files, &copy, name, err);
    for (size_t length = 0; status == VFL_OK && (length = fread(block, 1, sizeof block, original));)
        fwrite(block, 1, length, copy);
    if (status == VFL_OK && ferror(original))
        status = vfl_fail(err, VFL_EIO, "cannot read %s: %s", path, strerror(errno));
    fclose(original);
    return status;
}

vfl_status vfl_run_keep(const char *output, const char *party, vfl_error *err)
{
    /* The model is last, so that a folder which has it has the rest. */
    static const char *const names[] = {"bins.csv",           "host_bins.csv", "scorecard.csv",
                                        "host_scorecard.csv", "scorecard.sql", "cutoffs.csv",
                                        "segments.csv",       "stability.csv", "record.json",
                                        "report.html",        "summary.json",  "model.json"};
    char run[VFL_RUN_ID_BYTES], folder[PATH_MAX];
    vfl_files files = {.output = folder, .party = party};
    vfl_status status = VFL_OK;

    if (!vfl_run_in(run, output, party))
        return VFL_OK;
    name_kept(folder, output, party, run);
    for (size_t i = 0; i < VFL_COUNT(names) && status == VFL_OK; i++)
        status = copy_file(&files, output, names[i], err);
    return vfl_files_finish(&files, status, err);
}
