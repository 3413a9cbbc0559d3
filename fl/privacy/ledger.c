#include "fl/privacy/ledger.h"

#include "fl/output/record.h"
#include "fl/privacy/ledger_json.h"

#include <math.h>
#include <sodium.h>

/* What is taken over is kept, even if the run is then refused. Close the database even if this
 * fails. */
static vfl_status open_ledger(vfl_ledger *out, const vfl_job *job, vfl_error *err)
{
    out->job = job;
    VFL_TRY(vfl_database_open(&out->database, job->state, VFL_SURVIVE_POWER_CUT, err));
    VFL_TRY(vfl_database_begin(out->database, err));
    VFL_TRY(vfl_database_end(out->database, vfl_ledger_take_over(out, err), err));
    return vfl_database_begin(out->database, err);
}

static vfl_status spend(vfl_budget *spent, const vfl_ledger *ledger, const vfl_ledger_run *run,
                        vfl_error *err)
{
    vfl_budget total;

    *spent = (vfl_budget){.deviation = spent->deviation};
    for (size_t host = VFL_FIRST_HOST; host < ledger->job->party_count; host++) {
        VFL_TRY(vfl_ledger_add(ledger, host, run, err));
        VFL_TRY(vfl_ledger_spent(&total, ledger, host, err));
        spent->runs = vfl_max(spent->runs, total.runs);
        spent->epsilon = fmax(spent->epsilon, total.epsilon);
        spent->delta = fmax(spent->delta, total.delta);
    }
    return VFL_OK;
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
    vfl_status status = open_ledger(&ledger, job, err);

    if (status == VFL_OK)
        status = vfl_database_end(ledger.database, spend(spent, &ledger, &run, err), err);
    vfl_database_close(ledger.database);
    return status;
}

static vfl_status share(const vfl_ledger *ledger, const vfl_ledger_run *run, vfl_cohort_test *test,
                        void *context, vfl_error *err)
{
    double distance = 0;

    for (size_t host = VFL_FIRST_HOST; host < ledger->job->party_count; host++) {
        VFL_TRY(vfl_ledger_nearest(&distance, ledger, host, &run->cohort, err));
        VFL_TRY(test(context, host, distance, err));
        VFL_TRY(vfl_ledger_add(ledger, host, run, err));
    }
    return VFL_OK;
}

vfl_status vfl_ledger_share(const vfl_job *job, const vfl_cohort *cohort, vfl_cohort_test *test,
                            void *context, vfl_error *err)
{
    const vfl_timestamp now = vfl_timestamp_now();
    const vfl_ledger_run run = {.date = now.text, .noise = "", .cohort = *cohort};
    vfl_ledger ledger;
    vfl_status status = open_ledger(&ledger, job, err);

    if (status == VFL_OK)
        status = vfl_database_end(ledger.database, share(&ledger, &run, test, context, err), err);
    vfl_database_close(ledger.database);
    return status;
}
