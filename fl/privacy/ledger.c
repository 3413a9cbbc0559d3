#include "fl/privacy/ledger.h"

#include "fl/output/record.h"
#include "fl/privacy/cohorts_json.h"

#include <math.h>
#include <sodium.h>

static vfl_status open_whole(vfl_ledger *out, const vfl_job *job, vfl_error *err)
{
    VFL_TRY(vfl_ledger_open(out, job, err));
    return vfl_ledger_take_cohorts_json(out, err);
}

static vfl_status record(vfl_ledger *ledger, const vfl_ledger_run *run, vfl_error *err)
{
    for (size_t host = VFL_FIRST_HOST; host < ledger->job->party_count; host++)
        VFL_TRY(vfl_ledger_add(ledger, host, run, err));
    return vfl_ledger_save(ledger, err);
}

static vfl_budget spent_on(const vfl_ledger *ledger, size_t host)
{
    vfl_budget total = {0};
    vfl_ledger_run run;

    for (const cJSON *json = vfl_ledger_runs(ledger, host)->child; json != NULL;
         json = json->next) {
        vfl_ledger_run_read(&run, json);
        total.runs += run.noise[0] != '\0';
        total.epsilon += run.epsilon;
        total.delta += run.delta;
    }
    return total;
}

vfl_status vfl_ledger_spend(vfl_budget *spent, const vfl_job *job,
                            const uint8_t mark[VFL_NOISE_MARK_BYTES], vfl_error *err)
{
    const vfl_timestamp now = vfl_timestamp_now();
    char noise[2 * VFL_NOISE_MARK_BYTES + 1];
    const vfl_ledger_run run = {
        .date = now.text,
        .noise = sodium_bin2hex(noise, sizeof noise, mark, VFL_NOISE_MARK_BYTES),
        .epsilon = job->privacy.epsilon,
        .delta = job->privacy.delta,
    };
    vfl_ledger ledger;
    vfl_status status = open_whole(&ledger, job, err);

    if (status == VFL_OK)
        status = record(&ledger, &run, err);
    *spent = (vfl_budget){.deviation = spent->deviation};
    for (size_t host = VFL_FIRST_HOST; host < job->party_count && status == VFL_OK; host++) {
        const vfl_budget total = spent_on(&ledger, host);
        spent->runs = vfl_max(spent->runs, total.runs);
        spent->epsilon = fmax(spent->epsilon, total.epsilon);
        spent->delta = fmax(spent->delta, total.delta);
    }
    vfl_ledger_close(&ledger);
    return status;
}

/* The same cohort again gives a host no difference to take, and nor does an unrelated one. */
static double nearest_cohort(const vfl_ledger *ledger, size_t host, const vfl_cohort *cohort)
{
    double nearest = INFINITY;
    vfl_ledger_run run;

    for (const cJSON *json = vfl_ledger_runs(ledger, host)->child; json != NULL;
         json = json->next) {
        vfl_ledger_run_read(&run, json);
        const double distance = vfl_cohort_distance(cohort, &run.cohort);
        if (run.noise[0] == '\0' && distance > 0 && distance < cohort->rows)
            nearest = fmin(nearest, distance);
    }
    return nearest;
}

vfl_status vfl_ledger_share(const vfl_job *job, const vfl_cohort *cohort, vfl_cohort_test *test,
                            void *context, vfl_error *err)
{
    const vfl_timestamp now = vfl_timestamp_now();
    const vfl_ledger_run run = {.date = now.text, .noise = "", .cohort = *cohort};
    vfl_ledger ledger;
    vfl_status status = open_whole(&ledger, job, err);

    /* What was taken in is kept even if this model is refused. */
    if (status == VFL_OK)
        status = vfl_ledger_save(&ledger, err);
    for (size_t host = VFL_FIRST_HOST; host < job->party_count && status == VFL_OK; host++)
        status = test(context, host, nearest_cohort(&ledger, host, cohort), err);
    if (status == VFL_OK)
        status = record(&ledger, &run, err);
    vfl_ledger_close(&ledger);
    return status;
}
