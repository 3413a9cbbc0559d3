/* `vfl train`: the guest drives the job, and every other rank answers. */
#include "fl/run/train.h"

#include "fl/host/host.h"
#include "fl/job/exit.h"
#include "fl/mpc/shards.h"
#include "fl/output/runs.h"
#include "fl/run/federated.h"

#include <math.h>
#include <stdatomic.h>

static vfl_status run_host(vfl_attempt *attempt, vfl_host *host, vfl_error *err)
{
    const double started = vfl_now();
    vfl_run_record record = {.pass_seconds = NAN};

    VFL_TRY(vfl_attempt_begin(attempt, err));
    if (attempt->checkpoint.format == VFL_CHECKPOINT_FORMAT)
        host->passes = (double)attempt->checkpoint.saves; /* which were in the same bases */
    VFL_TRY(vfl_attempt_join(attempt, err));
    VFL_TRY(vfl_host_serve(host, err));
    record.rows = attempt->data.used_rows;
    record.passes = (size_t)round(host->passes);
    record.converged = host->model.converged;
    record.noisy = attempt->party.options[VFL_GUEST].noisy != 0;
    return vfl_attempt_end(attempt, &host->model, &record, started, err);
}

/* Each of these says whether the party knows the model to be unfit for use. */
static vfl_status play_host(vfl_attempt *attempt, bool *unconverged, vfl_error *err)
{
    vfl_host host = {.session = &attempt->session,
                     .whole = &attempt->data,
                     .checkpoint = &attempt->checkpoint,
                     .run = attempt->run};
    const vfl_status status = run_host(attempt, &host, err);

    attempt->progress += host.answered;
    *unconverged = !host.model.converged && !host.model.settled;
    vfl_host_free(&host);
    return status;
}

static vfl_status play_arbiter(vfl_attempt *attempt, vfl_error *err)
{
    vfl_run_record record = {0};

    VFL_TRY(vfl_attempt_begin(attempt, err));
    VFL_TRY(vfl_arbiter_serve(&attempt->session, &attempt->progress, err));
    return vfl_attempt_end(attempt, NULL, &record, 0, err);
}

static vfl_status play_role(vfl_attempt *attempt, bool *unconverged, vfl_error *err)
{
    vfl_party *party = &attempt->party;

    if (!party->leader)
        return vfl_shard_serve(party, err);
    if (party->self == VFL_GUEST)
        VFL_TRY(vfl_train_as_guest(attempt, unconverged, err));
    else if (party->self == VFL_ARBITER)
        VFL_TRY(play_arbiter(attempt, err));
    else
        VFL_TRY(play_host(attempt, unconverged, err));
    return vfl_shards_dismiss(party, err);
}

static vfl_status play(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                       vfl_error *err)
{
    vfl_attempt attempt;
    bool unconverged = false;
    vfl_status status = vfl_attempt_open(&attempt, job, net, notes, err);

    if (status == VFL_OK)
        status = play_role(&attempt, &unconverged, err);
    vfl_net_set_progress(net, attempt.progress);
    /* An attempt that another party's restart cut short has no verdict. */
    if (status == VFL_OK && context != NULL && unconverged)
        *(atomic_bool *)context = true;
    vfl_attempt_close(&attempt);
    return status;
}

static void name_runs(vfl_call_runs *out, const vfl_job *job)
{
    const char *guest = job->parties[VFL_GUEST].name;

    vfl_run_id(out->run);
    if (job->resume)
        vfl_checkpoint_run_in(out->resumed, job->output, guest);
    if (job->train.warm_start != NULL)
        vfl_run_in(out->warm_start, job->train.warm_start, guest);
}

const vfl_command vfl_train = {
    .name = "train", .run = play, .warm_up = vfl_attempt_warm_up, .name_runs = name_runs};

int vfl_command_train(vfl_names arguments)
{
    atomic_bool unconverged = false;
    vfl_command command = vfl_train;

    command.context = &unconverged;
    const int status = vfl_launch(&command, arguments);
    return status == 0 && unconverged ? VFL_EXIT_UNCONVERGED : status;
}
