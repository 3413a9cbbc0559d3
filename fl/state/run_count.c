#include "fl/state/run_count.h"

#include "fl/net/call.h"

vfl_status vfl_runs_counted(double *out, vfl_database *database, const vfl_job *job, vfl_error *err)
{
    return vfl_database_numbers(database, out, 1,
                                VFL_SQL("SELECT count(*) FROM runs WHERE host = ? AND guest = ? AND"
                                        " time > strftime('%Y-%m-%dT%H:%M:%SZ', 'now', '-30 days')",
                                        {.text = job->parties[job->party].name},
                                        {.text = job->guest_name}),
                                err);
}

static vfl_status check(vfl_database *database, const vfl_job *job, vfl_error *err)
{
    double runs = 0;

    VFL_TRY(vfl_runs_counted(&runs, database, job, err));
    if (runs < (double)job->max_runs)
        return VFL_OK;
    vfl_explain(err, "the guest has had %.0f run%s in 30 days, and its max_runs is %zu", runs,
                runs == 1 ? "" : "s", job->max_runs);
    return vfl_refuse_openly(err);
}

vfl_status vfl_check_run_count(const vfl_job *job, vfl_error *err)
{
    vfl_database *database = NULL;
    vfl_status status = vfl_database_open(&database, job->state, VFL_SURVIVE_KILL, err);

    if (status == VFL_OK)
        status = check(database, job, err);
    vfl_database_close(database);
    return status;
}

static vfl_status count(vfl_database *database, const vfl_job *job, const char *command,
                        const char *run, vfl_error *err)
{
    VFL_TRY(vfl_database_begin(database, err));
    VFL_TRY(check(database, job, err));
    return vfl_database_run(
        database,
        VFL_SQL("INSERT INTO runs VALUES (strftime('%Y-%m-%dT%H:%M:%SZ', 'now'), ?, ?, ?, ?)",
                {.text = job->parties[job->party].name}, {.text = job->guest_name},
                {.text = command}, {.text = run}),
        err);
}

vfl_status vfl_count_run(const vfl_job *job, const char *command, const char *run, vfl_error *err)
{
    vfl_database *database = NULL;

    if (job->guest_name == NULL)
        return VFL_OK;
    /* Waiting for the disk would hold up the look-ups, which write to the same file. */
    vfl_status status = vfl_database_open(&database, job->state, VFL_SURVIVE_KILL, err);
    if (status == VFL_OK)
        status = vfl_database_end(database, count(database, job, command, run, err), err);
    vfl_database_close(database);
    return status;
}
