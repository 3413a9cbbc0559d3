#include "fl/predict/quota.h"

#include "core/base/json.h"
#include "fl/output/csv.h"
#include "fl/output/record.h"
#include "fl/state/known_as.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LEAST_CAP 100000.0
#define TIMES_A_ROW 4.0
#define SCORED_JSON_LIMIT 4096 /* bytes */

static const vfl_job_party *own_keys(const vfl_quota *quota)
{
    return &quota->job->parties[quota->host];
}

/* On one machine a guest has no identity, so the count belongs to the host's file. */
static void name_guest(vfl_quota *quota)
{
    const vfl_job *job = quota->job;
    const char *data = own_keys(quota)->data;

    if (job->guest_name != NULL)
        snprintf(quota->guest, sizeof quota->guest, "%s", job->guest_name);
    else if (!job->one_machine || ((data == NULL || realpath(data, quota->guest) == NULL) &&
                                   realpath(job->output, quota->guest) == NULL))
        snprintf(quota->guest, sizeof quota->guest, "%s",
                 vfl_party_known_as(&job->parties[VFL_GUEST]).text);
}

static vfl_status add_scores(const vfl_quota *quota, const char *day, double scores, vfl_error *err)
{
    return vfl_database_run(quota->database,
                            VFL_SQL("INSERT INTO scores VALUES (?, ?, ?, ?) ON CONFLICT"
                                    " (host, guest, day) DO UPDATE SET count = count + ?4",
                                    {.text = own_keys(quota)->name}, {.text = quota->guest},
                                    {.text = day}, {.number = scores}),
                            err);
}

static vfl_status add_scored_json(const vfl_quota *quota, const cJSON *json, const char *path,
                                  vfl_error *err)
{
    const char *day = cJSON_GetStringValue(cJSON_GetObjectItem(json, "day"));
    const double today = cJSON_GetNumberValue(cJSON_GetObjectItem(json, "today"));
    const double total = cJSON_GetNumberValue(cJSON_GetObjectItem(json, "total"));

    if (day == NULL || cJSON_GetNumberValue(cJSON_GetObjectItem(json, "format")) != 1 ||
        !(today >= 0 && total >= today && total < 1e18))
        return vfl_refuse(err, "its count of scores is damaged",
                          "%s is damaged, so the count of scores is not known: restore the file, "
                          "or remove it to count from 0",
                          path);
    VFL_TRY(add_scores(quota, day, today, err));
    VFL_TRY(add_scores(quota, "earlier", total - today, err));
    return vfl_database_run(quota->database,
                            VFL_SQL("INSERT INTO taken_over VALUES (?)", {.text = path}), err);
}

static vfl_status take_over(const vfl_quota *quota, const char *path, vfl_error *err)
{
    cJSON *json = NULL;
    double taken = 0;

    VFL_TRY(vfl_database_begin(quota->database, err));
    VFL_TRY(vfl_database_numbers(quota->database, &taken, 1,
                                 VFL_SQL("SELECT 1 FROM taken_over WHERE path = ?", {.text = path}),
                                 err));
    if (taken > 0)
        return VFL_OK;
    if (vfl_json_read(&json, path, SCORED_JSON_LIMIT, err) != VFL_OK)
        json = NULL;
    const vfl_status status = add_scored_json(quota, json, path, err);
    cJSON_Delete(json);
    return status;
}

vfl_status vfl_quota_open(vfl_quota *out, const vfl_job *job, size_t host, vfl_error *err)
{
    const vfl_job_party *own = &job->parties[host];
    char path[2 * PATH_MAX], real_path[PATH_MAX];

    *out = (vfl_quota){.job = job, .host = host};
    if (job->one_machine && own->max_scores == 0 && !own->logged)
        return VFL_OK;
    name_guest(out);
    VFL_TRY(vfl_database_open(&out->database, job->state, VFL_SURVIVE_KILL, err));
    snprintf(path, sizeof path, "%s/%s/scored.json", job->output, own->name);
    if (realpath(path, real_path) == NULL)
        return VFL_OK;
    return vfl_database_end(out->database, take_over(out, real_path, err), err);
}

void vfl_quota_close(vfl_quota *quota)
{
    vfl_database_close(quota->database);
    quota->database = NULL;
}

double vfl_quota_cap(const vfl_job *job, size_t max_scores, size_t held)
{
    if (max_scores > 0)
        return (double)max_scores;
    if (job->privacy.warn || job->one_machine)
        return INFINITY;
    return fmax(LEAST_CAP, TIMES_A_ROW * (double)held);
}

vfl_status vfl_scores_given(double out[2], vfl_database *database, const char *host,
                            const char *guest, vfl_error *err)
{
    return vfl_database_numbers(database, out, 2,
                                VFL_SQL("SELECT total(count * (day = date('now'))), total(count)"
                                        " FROM scores WHERE host = ? AND guest = ?",
                                        {.text = host}, {.text = guest}),
                                err);
}

static vfl_status count_scores(bool *over, const vfl_quota *quota, const vfl_spending *spending,
                               const char *now, vfl_error *err)
{
    char day[sizeof "2030-01-31"];
    double today = 0;

    snprintf(day, sizeof day, "%.10s", now);
    VFL_TRY(vfl_database_numbers(
        quota->database, &today, 1,
        VFL_SQL("SELECT count FROM scores WHERE host = ? AND guest = ? AND day = ?",
                {.text = own_keys(quota)->name}, {.text = quota->guest}, {.text = day}),
        err));
    *over = today + spending->scores > spending->cap;
    if (*over)
        return vfl_refuse(err,
                          "it has scored as many rows as it allows in a day, by its max_scores",
                          "%.0f scores have been given today, and %.0f more would pass the cap of "
                          "%.0f; max_scores raises it",
                          today, spending->scores, spending->cap);
    return add_scores(quota, day, spending->scores, err);
}

/* A line that a crash cut short is ended first, so that the next is not glued to it. */
static void write_lines(FILE *csv, int file, off_t size, const vfl_quota *quota,
                        const vfl_spending *spending, const char *now)
{
    char last = '\n';

    if (size == 0) {
        fputs("time,", csv);
        vfl_csv_id_header(csv, own_keys(quota)->table.id);
        fputs(",found\n", csv);
    } else if (pread(file, &last, 1, size - 1) == 1 && last != '\n') {
        fputc('\n', csv);
    }
    for (size_t i = 0; i < spending->ids.count; i++) {
        fprintf(csv, "%s,", now);
        vfl_csv_id(csv, spending->ids.items[i]);
        fputs(spending->found[i] ? ",true\n" : ",false\n", csv);
    }
}

static bool write_all(int file, const char *text, size_t length)
{
    for (ssize_t step = 0; length > 0; text += step, length -= (size_t)step)
        if ((step = write(file, text, length)) < 0)
            return false;
    return true;
}

/* Add all the lines to lookups.csv or none, and commit. The transaction keeps other writers out. */
static vfl_status commit_with_csv(const vfl_quota *quota, const vfl_spending *spending,
                                  const char *now, vfl_error *err)
{
    char path[2 * PATH_MAX], *text = NULL;
    size_t length = 0;
    vfl_status status = VFL_OK;

    snprintf(path, sizeof path, "%s/%s/lookups.csv", quota->job->output, own_keys(quota)->name);
    const int file = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    const off_t size = file >= 0 ? lseek(file, 0, SEEK_END) : -1;
    FILE *csv = size >= 0 ? open_memstream(&text, &length) : NULL;
    if (csv != NULL)
        write_lines(csv, file, size, quota, spending, now);
    if (csv == NULL || fclose(csv) != 0 || !write_all(file, text, length)) {
        status = vfl_fail(err, VFL_EIO, "cannot write %s: %s", path, strerror(errno));
        if (size >= 0 && ftruncate(file, size) != 0)
            vfl_explain(err, "%s, and its last line may be cut short", err->message);
    }
    free(text);
    if (file >= 0)
        close(file);
    return vfl_database_end(quota->database, status, err);
}

static vfl_status record(bool *over, const vfl_quota *quota, const vfl_spending *spending,
                         const char *now, vfl_error *err)
{
    VFL_TRY(vfl_database_begin(quota->database, err));
    VFL_TRY(count_scores(over, quota, spending, now, err));
    for (size_t i = 0; i < spending->ids.count; i++)
        VFL_TRY(
            vfl_database_run(quota->database,
                             VFL_SQL("INSERT INTO lookups VALUES (?, ?, ?, ?, ?, ?)", {.text = now},
                                     {.text = own_keys(quota)->name}, {.text = quota->guest},
                                     {.text = spending->run}, {.text = spending->ids.items[i]},
                                     {.number = spending->found[i]}),
                             err));
    return VFL_OK;
}

vfl_status vfl_quota_spend(bool *over, vfl_quota *quota, const vfl_spending *spending,
                           vfl_error *err)
{
    const vfl_timestamp now = vfl_timestamp_now();

    *over = false;
    if (quota->database == NULL)
        return VFL_OK;
    const vfl_status status = record(over, quota, spending, now.text, err);
    if (status == VFL_OK && spending->ids.count > 0 && quota->job->guest_name == NULL)
        return commit_with_csv(quota, spending, now.text, err);
    return vfl_database_end(quota->database, status, err);
}
