#include "fl/predict/quota.h"

#include "core/base/json.h"
#include "fl/output/files.h"
#include "fl/output/record.h"
#include "fl/privacy/ledger_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define FORMAT 1
#define LEAST_CAP 100000.0
#define TIMES_A_ROW 4.0
#define FILE_BYTES 128 /* it is always written whole, in one sector */

static vfl_status spend(int file, const char *path, double cap, double scores, vfl_error *err)
{
    const vfl_timestamp now = vfl_timestamp_now();
    char text[FILE_BYTES + 1] = "";
    double today = 0, total = 0;
    const ssize_t length = pread(file, text, FILE_BYTES, 0);

    if (length > 0) {
        cJSON *json = NULL;
        VFL_TRY(vfl_json_parse(&json, text, (size_t)length, path, err));
        const char *day = cJSON_GetStringValue(cJSON_GetObjectItem(json, "day"));
        const bool sound =
            day != NULL && cJSON_GetNumberValue(cJSON_GetObjectItem(json, "format")) == FORMAT;
        today = sound && strncmp(day, now.text, 10) != 0
                    ? 0
                    : cJSON_GetNumberValue(cJSON_GetObjectItem(json, "today"));
        total = cJSON_GetNumberValue(cJSON_GetObjectItem(json, "total"));
        cJSON_Delete(json);
        if (!sound || !(today >= 0 && total >= 0 && total + today < 1e18))
            return vfl_fail(err, VFL_EINPUT, "%s is damaged, or from a newer vfl", path);
    }
    if (today + scores > cap)
        return vfl_refuse(err, "it has scored as many rows as it allows in a day",
                          "%.0f scores have been given today, and %.0f more would pass the cap of "
                          "%.0f; max_scores raises it",
                          today, scores, cap);
    const int used = snprintf(
        text, sizeof text, "{\"format\": %d, \"day\": \"%.10s\", \"today\": %.0f, \"total\": %.0f}",
        FORMAT, now.text, today + scores, total + scores);
    memset(text + used, ' ', FILE_BYTES - (size_t)used);
    text[FILE_BYTES - 1] = '\n';
    if (length < 0 || pwrite(file, text, FILE_BYTES, 0) != FILE_BYTES)
        return vfl_fail(err, VFL_EIO, "cannot update %s: %s", path, strerror(errno));
    return VFL_OK;
}

static vfl_status spend_in(const char *folder, const char *name, double cap, double scores,
                           vfl_error *err)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s/scored.json", folder, name);
    const int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0)
        return vfl_fail(err, VFL_EIO, "cannot open %s: %s", path, strerror(errno));
    flock(file, LOCK_EX);
    const vfl_status status = spend(file, path, cap, scores, err);
    close(file);
    return status;
}

typedef struct {
    char text[sizeof "scores//" + VFL_MAX_NAME + sizeof(vfl_known_as)];
} folder_name;

/* Within the state folder: where this host counts what it scores for this guest. */
static folder_name state_folder(const vfl_job *job, size_t host)
{
    folder_name name;

    snprintf(name.text, sizeof name.text, "scores/%s/%s", job->parties[host].name,
             vfl_party_known_as(&job->parties[VFL_GUEST]).text);
    return name;
}

vfl_status vfl_quota_prepare(const vfl_job *job, size_t host, vfl_error *err)
{
    if (job->one_machine)
        return VFL_OK;
    if (job->state == NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "the count of scores has no folder, because neither HOME nor "
                        "XDG_STATE_HOME is set: give one as \"state\"");
    if (vfl_folder_prepare(job->state, state_folder(job, host).text, err) != VFL_OK)
        return vfl_fail(err, VFL_EIO,
                        "%s. Give another folder for the count of scores as \"state\"",
                        err->message);
    return VFL_OK;
}

vfl_status vfl_quota_spend(const vfl_job *job, size_t host, size_t held, double scores,
                           vfl_error *err)
{
    const vfl_job_party *own = &job->parties[host];
    double cap = fmax(LEAST_CAP, TIMES_A_ROW * (double)held);

    if (own->max_scores > 0)
        cap = (double)own->max_scores;
    else if (job->privacy.warn || job->one_machine)
        cap = INFINITY;
    if (!job->one_machine)
        VFL_TRY(spend_in(job->state, state_folder(job, host).text, cap, scores, err));
    return spend_in(job->output, own->name, cap, scores, err);
}
