#include "fl/net/launch.h"

#include "fl/job/exit.h"
#include "fl/net/mpi.h"
#include "fl/net/rank_threads.h"
#include "fl/net/tcp.h"

#include <assert.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#define GRACE_SECONDS 0.5 /* for the work to notice a failure */
#define MPI_SECONDS 60.0  /* for MPI to start or to shut down, beyond the job's timeout */
#define MOST_RESTARTS 5   /* of other parties in a row, with no progress between them */

/* This process's part in one attempt at a job. */
typedef struct {
    const vfl_job *job;
    const vfl_mpi_world *world; /* NULL outside mpirun */
    vfl_rank_threads ranks;
    vfl_credentials credentials;
    vfl_tcp *tcp;
    bool is_service;
} attempt;

/* The attempts that other parties' restarts have cut short. */
typedef struct {
    uint64_t progress; /* the furthest that one has come, and that the next can resume from */
    size_t in_a_row;   /* since that rose */
} restarts;

static volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
    (void)number;
    interrupted = 1;
}

static vfl_status need_hosts(const vfl_job *job, vfl_error *err)
{
    if (job->party_count == VFL_FIRST_HOST)
        return vfl_fail(
            err, VFL_EINPUT,
            "the job has no hosts: list at least one, or use vfl fit for the guest alone");
    return VFL_OK;
}

static vfl_status open_threads(vfl_rank_threads *ranks, const vfl_job *job,
                               const vfl_command *command, vfl_error *err)
{
    return vfl_rank_threads_open(ranks, job, command, vfl_rank_first(job),
                                 vfl_rank_end(job) - vfl_rank_first(job), err);
}

vfl_status vfl_launch_threads(const vfl_job *job, const vfl_command *command, vfl_error *err)
{
    const char *speaker = NULL;
    vfl_rank_threads ranks;

    VFL_TRY(need_hosts(job, err));
    vfl_status status = open_threads(&ranks, job, command, err);
    if (status == VFL_OK) {
        vfl_rank_threads_start(&ranks);
        vfl_rank_threads_wait(&ranks, INFINITY, NULL);
        status = vfl_rank_threads_result(&ranks, &speaker, err);
    }
    if (speaker != NULL)
        vfl_explain(err, "%s: %s", speaker, err->message);
    vfl_rank_threads_free(&ranks);
    return status;
}

vfl_status vfl_job_need_identities(const vfl_job *job, vfl_error *err)
{
    if (vfl_job_authenticates(job))
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT,
                    "%s, every party must be authenticated, but the job pins no identities: "
                    "make each with vfl identity, and give it as the party's \"identity\"",
                    job->one_party ? "with --party" : "on several machines");
}

static vfl_status check_launch(const vfl_job *job, const vfl_mpi_world *world, vfl_error *err)
{
    const size_t hosts = job->party_count - VFL_FIRST_HOST;
    const size_t ranks = job->one_party ? job->shards : vfl_rank_end(job) - vfl_rank_first(job);

    VFL_TRY(need_hosts(job, err));
    if (world != NULL && world->size != ranks && job->one_party)
        return vfl_fail(
            err, VFL_EINPUT,
            "with --party, mpirun starts that party's shards alone: use -np %zu, not %zu", ranks,
            world->size);
    if (world != NULL && world->size != ranks)
        return vfl_fail(err, VFL_EINPUT,
                        "this job needs %zu ranks, but has %zu: %zu each for %sthe guest and %zu "
                        "host%s. Use mpirun -np %zu",
                        ranks, world->size, job->shards, job->two_party ? "" : "the arbiter, ",
                        hosts, hosts == 1 ? "" : "s", ranks);
    if (job->one_party || (world != NULL && !world->one_machine))
        return vfl_job_need_identities(job, err);
    return VFL_OK;
}

static const char *describe_channels(const vfl_job *job)
{
    if (!vfl_job_authenticates(job))
        return "encrypted but unauthenticated, because the job pins no identities (see vfl "
               "identity)";
    if (job->parties[VFL_GUEST].identity != NULL)
        return "encrypted, and authenticated by the pinned identities";
    return "encrypted, and authenticated by certificates";
}

static void name_runs(vfl_call_runs *out, const vfl_job *job, const vfl_command *command)
{
    if (command->run_id != NULL)
        snprintf(out->run, sizeof out->run, "%s", command->run_id);
    else if (command->name_runs != NULL)
        command->name_runs(out, job);
}

/* Link this process's first rank to the other processes. */
static vfl_status open_links(attempt *a, size_t first, vfl_error *err)
{
    const vfl_job *job = a->job;
    vfl_rank_thread *member = a->ranks.members;
    vfl_mailbox *mailbox = &member->net.mailbox;
    vfl_error other;

    a->ranks.channels = describe_channels(job);
    a->ranks.one_terminal = a->world != NULL && a->world->one_machine && !job->one_party;
    vfl_status status =
        vfl_credentials_read(&a->credentials, job, mailbox->rank, &member->notes, err);
    if (status == VFL_OK && a->world != NULL) {
        member->net.local_rank = a->world->local_rank;
        status = vfl_mpi_link(mailbox, first, &a->credentials, err);
    }
    if (!job->one_party || a->credentials.context == NULL)
        return status;

    vfl_rank_threads_route(&a->ranks, first);
    /* With bad keys too, so that the others see what is wrong. */
    if (mailbox->rank != first)
        return status;
    if (job->party == VFL_GUEST)
        name_runs(&member->net.runs, job, a->ranks.command);
    const vfl_tcp_options options = {
        .command = a->ranks.command->name, .runs = member->net.runs, .is_service = a->is_service};
    const vfl_status opened =
        vfl_tcp_open(&a->tcp, mailbox, &a->credentials, &options, status == VFL_OK ? err : &other);
    return status == VFL_OK ? opened : status;
}

static vfl_status open_attempt(attempt *a, const vfl_command *command, vfl_error *err)
{
    const vfl_job *job = a->job;
    assert(job != NULL);
    const size_t first = job->one_party ? job->party * job->shards : vfl_rank_first(job);

    VFL_TRY(check_launch(job, a->world, err));
    if (a->world == NULL && !job->one_party)
        return open_threads(&a->ranks, job, command, err);
    if (a->world != NULL)
        VFL_TRY(vfl_rank_threads_open(&a->ranks, job, command, first + a->world->rank, 1, err));
    else
        VFL_TRY(vfl_rank_threads_open(&a->ranks, job, command, first, job->shards, err));
    const vfl_status status = open_links(a, first, err);
    if (status != VFL_OK)
        vfl_mailbox_end(&a->ranks.members[0].net.mailbox, status, err);
    return status;
}

static void close_attempt(attempt *a)
{
    vfl_tcp_close(a->tcp);
    vfl_rank_threads_free(&a->ranks);
    vfl_credentials_free(&a->credentials);
    *a = (attempt){.job = a->job, .world = a->world};
}

vfl_status vfl_launch_once(const vfl_job *job, const vfl_command *command,
                           const volatile sig_atomic_t *stop, vfl_error *err)
{
    const char *speaker = NULL;
    attempt a = {.job = job, .is_service = true};
    vfl_status status = open_attempt(&a, command, err);

    if (status == VFL_OK) {
        vfl_rank_threads_start(&a.ranks);
        vfl_rank_threads_wait(&a.ranks, INFINITY, stop);
        status = vfl_rank_threads_result(&a.ranks, &speaker, err);
        vfl_mailbox_flush(&a.ranks.members[0].net.mailbox);
    }
    close_attempt(&a);
    return status;
}

/* Whether to follow this restart. A party that dies at the same place each time must not hold the
 * others for ever. One that comes back without --resume throws all progress away. */
static bool count_restart(restarts *seen, const vfl_net *net, vfl_error *err)
{
    if (net->mailbox.ending.again == VFL_AGAIN_AFRESH)
        seen->progress = 0;
    else if (net->progress > seen->progress)
        *seen = (restarts){.progress = net->progress};
    seen->in_a_row++;
    if (seen->in_a_row <= MOST_RESTARTS)
        return true;
    vfl_explain(err, "%s: that makes %zu restarts with no progress between them, so we give up",
                err->message, seen->in_a_row);
    return false;
}

/* Read the job again as the party that came back has it: with --resume, or without. */
static vfl_status follow_restart(vfl_job **job, bool resuming, vfl_error *err)
{
    const vfl_names old = (*job)->arguments;
    vfl_names arguments = {0, VFL_NEW(&(*job)->arena, const char *, old.count + 1)};
    vfl_job *again = NULL;

    VFL_TRY(vfl_arena_check(&(*job)->arena, err));
    if (resuming)
        arguments.items[arguments.count++] = "--resume";
    for (size_t i = 0; i < old.count; i++)
        if (strcmp(old.items[i], "--resume") != 0)
            arguments.items[arguments.count++] = old.items[i];
    VFL_TRY(vfl_job_from_arguments(&again, arguments, err));
    vfl_job_free(*job);
    *job = again;
    return VFL_OK;
}

/* Print the failure, let the others hear of it, and end the process. */
static _Noreturn void fail(attempt *a, vfl_status status, const char *speaker, const vfl_error *err)
{
    vfl_mailbox *mailbox = a->ranks.count > 0 && a->ranks.members[0].net.mailbox.peers != NULL
                               ? &a->ranks.members[0].net.mailbox
                               : NULL;
    const bool sharded = a->world != NULL && a->job != NULL && a->job->one_party && mailbox != NULL;
    const bool one_terminal = a->world != NULL && a->world->one_machine && !sharded;
    const bool heard = mailbox != NULL && mailbox->ended && !mailbox->own_failure;
    const int exit_status = status == VFL_EINPUT ? 2 : 1;

    if (one_terminal)
        vfl_mpi_await_turn(heard);
    if (!sharded || !heard || a->world->rank == 0)
        vfl_exit_status(status, speaker, err);
    if (mailbox != NULL && !one_terminal)
        vfl_mailbox_flush(mailbox);
    fflush(NULL);
    if (a->world == NULL)
        _exit(exit_status);
    /* The first process to exit takes the others along. They may have logs of their own to write,
     * and a party's first shard must tell the other parties. */
    if (!one_terminal)
        sleep(sharded && a->world->rank > 0 ? 5 : 1);
    vfl_mpi_abort(exit_status);
}

int vfl_launch(const vfl_command *command, vfl_names arguments)
{
    const struct sigaction action = {.sa_handler = on_signal,
                                     .sa_flags = SA_RESTART | (int)SA_RESETHAND};
    attempt a = {0};
    restarts seen = {0};
    vfl_mpi_world world;
    vfl_error err;
    vfl_job *job = NULL;
    vfl_status status = vfl_job_from_arguments(&job, arguments, &err);
    const double mpi_patience = MPI_SECONDS + (job != NULL ? job->timeout : 0);

    a.job = job;

    /* Even with a bad job, so that the processes can agree on who reports it. */
    if (vfl_mpi_launched()) {
        world = vfl_mpi_start(mpi_patience);
        a.world = &world;
        if (job != NULL && !world.one_machine)
            vfl_job_place(job, false);
    } else {
        sigaction(SIGINT, &action, NULL);
        sigaction(SIGTERM, &action, NULL);
        if (job != NULL && job->one_party && command->warm_up != NULL)
            command->warm_up(job);
    }
    for (;;) {
        const char *speaker = "vfl";
        if (status == VFL_OK)
            status = open_attempt(&a, command, &err);
        if (status != VFL_OK)
            fail(&a, status, a.ranks.count > 0 ? a.ranks.members[0].name.text : speaker, &err);

        vfl_rank_thread *first = a.ranks.members;
        vfl_rank_threads_start(&a.ranks);
        const bool returned = vfl_rank_threads_wait(&a.ranks, GRACE_SECONDS, &interrupted);
        status = vfl_rank_threads_result(&a.ranks, &speaker, &err);
        const unsigned again = first->net.mailbox.ending.again;
        const bool may_follow = returned && again != VFL_AGAIN_NEVER && a.world == NULL;
        if (status != VFL_OK && !(may_follow && count_restart(&seen, &first->net, &err)))
            fail(&a, status, speaker, &err);
        if (status != VFL_OK)
            vfl_note(&first->notes, "%s, so we start again too%s", err.message,
                     again == VFL_AGAIN_RESUMING ? ", from the last checkpoint" : "");
        vfl_mailbox_flush(&first->net.mailbox);
        close_attempt(&a);
        if (status == VFL_OK)
            break;
        status = follow_restart(&job, again == VFL_AGAIN_RESUMING, &err);
        a.job = job;
    }
    if (a.world != NULL)
        vfl_mpi_finish(mpi_patience);
    vfl_job_free(job);
    return 0;
}
