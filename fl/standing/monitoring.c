#include "fl/standing/monitoring.h"

#include "core/base/json.h"
#include "fl/predict/quota.h"
#include "fl/service/metrics.h"
#include "fl/standing/supervisor.h"
#include "fl/state/run_count.h"

#include <math.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define LEAST_FREE_BYTES 65536.0 /* for a few pages of the database */

static double free_bytes(const vfl_policy *policy)
{
    struct statvfs disk;

    return statvfs(policy->state, &disk) == 0 ? (double)disk.f_bavail * (double)disk.f_frsize : 0;
}

/* It needs no token, so the cause names no path and no guest. */
static const char *find_fault(vfl_supervisor *self, const vfl_policy *policy)
{
    double runs = 0;
    vfl_error err;

    for (size_t i = 0; i < policy->guest_count; i++) {
        const vfl_job *job = policy->guests[i].job;
        if (job->party != VFL_ARBITER && access(job->parties[job->party].data, R_OK) != 0)
            return "a data file cannot be read";
    }
    if (access(policy->state, W_OK) != 0 || free_bytes(policy) < LEAST_FREE_BYTES)
        return "the state cannot be written, or its disk is full";
    pthread_mutex_lock(&self->database_lock);
    const vfl_status status = vfl_runs_counted(&runs, self->database, policy->guests[0].job, &err);
    pthread_mutex_unlock(&self->database_lock);
    return status == VFL_OK ? NULL : "the state cannot be read";
}

unsigned vfl_standing_health(cJSON **out, void *context, const vfl_http_request *request)
{
    vfl_loaded_policy *loaded = vfl_supervisor_policy(context);
    const char *fault = find_fault(context, &loaded->policy);
    bool ok = true;

    (void)request;
    vfl_policy_release(loaded);
    if (fault != NULL)
        return vfl_http_error(out, 503, fault);
    *out = cJSON_CreateObject();
    vfl_json_put(&ok, *out, "status", cJSON_CreateString("ready"));
    return 200;
}

enum {
    CONNECTIONS,
    JOBS,
    REFUSALS,
    CRASHES,
    RUNS,
    MAX_RUNS,
    SCORES_TODAY,
    SCORES,
    DATA_STALE,
    FIGURES
};

static const struct {
    const char *name, *type, *help;
} figures[FIGURES] = {
    [CONNECTIONS] = {"vfl_host_connections", "gauge", "Open connections."},
    [JOBS] = {"vfl_host_jobs_running", "gauge", "Trainings and batches that are under way."},
    [REFUSALS] = {"vfl_host_refusals_total", "counter", "Calls that the policy refused."},
    [CRASHES] = {"vfl_host_crashes_total", "counter", "Workers that a signal ended."},
    [RUNS] = {"vfl_host_runs", "gauge", "Runs in the last 30 days."},
    [MAX_RUNS] = {"vfl_host_max_runs", "gauge", "The most runs in 30 days."},
    [SCORES_TODAY] = {"vfl_host_scores_today", "gauge", "Scores given today, by UTC."},
    [SCORES] = {"vfl_host_scores_total", "counter", "Scores given since the state was made."},
    [DATA_STALE] = {"vfl_host_data_stale", "gauge",
                    "1 if the data file was bad when it was last read for look-ups."},
};

typedef struct {
    double values[FIGURES];
    const vfl_guest_tally *tally;
} guest_figures;

static void measure(guest_figures *out, vfl_supervisor *self, const vfl_policy_guest *guest)
{
    static const vfl_guest_tally none;
    double *values = out->values;
    vfl_error err;

    pthread_mutex_lock(&self->lock);
    const vfl_guest_tally *tally = vfl_supervisor_tally(self, guest->name);
    values[JOBS] = (double)vfl_supervisor_jobs(self, tally);
    values[DATA_STALE] = vfl_supervisor_data_is_stale(self, tally);
    pthread_mutex_unlock(&self->lock);
    out->tally = tally != NULL ? tally : &none;
    values[CONNECTIONS] = (double)out->tally->connections;
    values[REFUSALS] = (double)out->tally->refused;
    values[CRASHES] = (double)out->tally->crashed;
    values[MAX_RUNS] = (double)guest->max_runs;
    pthread_mutex_lock(&self->database_lock);
    if (vfl_runs_counted(&values[RUNS], self->database, guest->job, &err) != VFL_OK ||
        vfl_scores_given(&values[SCORES_TODAY], self->database, self->name, guest->name, &err) !=
            VFL_OK)
        values[RUNS] = values[SCORES_TODAY] = values[SCORES] = NAN;
    pthread_mutex_unlock(&self->database_lock);
}

static void write_jobs(FILE *out, const char *guest, const vfl_guest_tally *tally)
{
    for (size_t kind = 0; kind < VFL_CALL_KINDS; kind++) {
        const char *command = vfl_call_commands[kind];
        if (kind == VFL_CALL_TO_SERVE)
            continue;
        vfl_metric_sample(out, "vfl_host_jobs_total",
                          VFL_LABELS("guest", guest, "command", command, "result", "done"),
                          (double)tally->done[kind]);
        vfl_metric_sample(out, "vfl_host_jobs_total",
                          VFL_LABELS("guest", guest, "command", command, "result", "failed"),
                          (double)tally->failed[kind]);
    }
}

/* Every guest is shown the same certificate. */
static void write_expiry(FILE *out, const vfl_loaded_policy *loaded)
{
    const vfl_credentials *ours = &loaded->credentials[0];
    struct tm until;

    if (ours->job->parties[ours->job->party].certificate != NULL &&
        ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(ours->context)), &until))
        vfl_metric_single(out, "vfl_host_certificate_expiry_timestamp_seconds", "gauge",
                          "When the certificate that the guests are shown expires.",
                          (double)timegm(&until));
}

void vfl_standing_metrics(FILE *out, void *context)
{
    vfl_supervisor *self = context;
    vfl_loaded_policy *loaded = vfl_supervisor_policy(self);
    const vfl_policy *policy = &loaded->policy;
    guest_figures *all = calloc(policy->guest_count, sizeof *all);
    const size_t count = all != NULL ? policy->guest_count : 0;

    for (size_t i = 0; i < count; i++)
        measure(&all[i], self, &policy->guests[i]);
    for (size_t k = 0; k < FIGURES; k++) {
        vfl_metric_declare(out, figures[k].name, figures[k].type, figures[k].help);
        for (size_t i = 0; i < count; i++)
            vfl_metric_sample(out, figures[k].name, VFL_LABELS("guest", policy->guests[i].name),
                              all[i].values[k]);
    }
    vfl_metric_declare(out, "vfl_host_jobs_total", "counter", "Jobs that have ended.");
    for (size_t i = 0; i < count; i++)
        write_jobs(out, policy->guests[i].name, all[i].tally);
    vfl_metric_single(
        out, "vfl_host_policy_stale", "gauge",
        "1 if the policy's file was bad when it was last read, so an earlier one holds.",
        self->policy_is_stale);
    write_expiry(out, loaded);
    vfl_metric_single(out, "vfl_host_state_free_bytes", "gauge", "Free space on the state's disk.",
                      free_bytes(policy));
    free(all);
    vfl_policy_release(loaded);
}
