#include "fl/net/rank_threads.h"

#include "core/base/log.h"
#include "fl/net/hello.h"
#include "fl/net/memory.h"

#include <math.h>
#include <stdlib.h>

#define LOOK_SECONDS 0.1 /* between two looks for a signal */

vfl_status vfl_rank_threads_open(vfl_rank_threads *out, const vfl_job *job,
                                 const vfl_command *command, size_t first, size_t count,
                                 vfl_error *err)
{
    *out = (vfl_rank_threads){.job = job, .command = command, .lock = PTHREAD_MUTEX_INITIALIZER};
    if ((out->members = calloc(count, sizeof *out->members)) == NULL)
        return vfl_no_memory(err);
    while (out->count < count) {
        const size_t rank = first + out->count;
        vfl_rank_thread *member = &out->members[out->count++];
        member->ranks = out;
        member->name = vfl_rank_named(job, rank);
        if (!command->quiet)
            member->notes.speaker = command->speaker != NULL ? command->speaker : member->name.text;
        member->net.local_rank = (unsigned)(rank - first);
        VFL_TRY(vfl_mailbox_open(&member->net.mailbox, job, rank, &out->lock, &member->notes, err));
        if ((member->net.peeked = calloc(vfl_rank_end(job), sizeof(vfl_frame))) == NULL)
            return vfl_no_memory(err);
        for (vfl_rank_thread *other = out->members; other < member; other++)
            if (vfl_ranks_talk(job, other->net.mailbox.rank, rank))
                VFL_TRY(vfl_memory_join(&other->net.mailbox, &member->net.mailbox, err));
    }
    return VFL_OK;
}

void vfl_rank_threads_route(vfl_rank_threads *ranks, size_t first)
{
    const vfl_job *job = ranks->job;

    for (size_t i = 0; i < ranks->count; i++) {
        vfl_mailbox *shard = &ranks->members[i].net.mailbox;
        for (size_t rank = 0; rank < vfl_rank_end(job) && shard->rank != first; rank++)
            if (vfl_ranks_talk(job, rank, shard->rank) && vfl_rank_party(job, rank) != job->party)
                shard->peers[rank].link = shard->peers[first].link;
    }
}

static vfl_status take_part(vfl_rank_thread *member, vfl_error *err)
{
    const vfl_rank_threads *ranks = member->ranks;
    vfl_net *net = &member->net;
    /* The command has notes of its own, because the links' are not for the report. */
    vfl_notes notes = {.speaker = member->notes.speaker};

    if (net->runs.run[0] != '\0')
        vfl_log_set_run(net->runs.run);
    if (ranks->job->audit)
        VFL_TRY(vfl_audit_open(&net->audit, ranks->job, net->mailbox.rank, err));
    VFL_TRY(vfl_say_hello(net, ranks->command->name, err));
    if (ranks->channels != NULL && vfl_net_shard(net) == 0) {
        if (ranks->one_terminal && vfl_net_party(net) != VFL_GUEST)
            notes.speaker = NULL;
        vfl_note(&notes, "the channels are %s", ranks->channels);
        notes.speaker = member->notes.speaker;
    }
    const vfl_status status =
        ranks->command->run(ranks->job, net, &notes, ranks->command->context, err);
    vfl_notes_free(&notes);
    return status == VFL_OK ? vfl_say_goodbye(net, err) : status;
}

static void finish(vfl_rank_thread *member, vfl_status status, const vfl_error *err)
{
    vfl_rank_threads *ranks = member->ranks;

    pthread_mutex_lock(&ranks->lock);
    vfl_mailbox_fail(&member->net.mailbox, status, err);
    member->returned = true;
    member->status = status;
    member->error = *err;
    pthread_cond_broadcast(&ranks->members[0].net.mailbox.changed);
    pthread_mutex_unlock(&ranks->lock);
}

static void *run_member(void *argument)
{
    vfl_error err = {0};

    finish(argument, take_part(argument, &err), &err);
    return NULL;
}

void vfl_rank_threads_start(vfl_rank_threads *ranks)
{
    vfl_error err;

    for (vfl_rank_thread *member = ranks->members; member < ranks->members + ranks->count;
         member++) {
        member->started = pthread_create(&member->thread, NULL, run_member, member) == 0;
        if (!member->started)
            finish(member, vfl_fail(&err, VFL_ENOMEM, "out of memory, or of threads"), &err);
    }
}

bool vfl_rank_threads_wait(vfl_rank_threads *ranks, double grace,
                           const volatile sig_atomic_t *interrupted)
{
    vfl_mailbox *first = &ranks->members[0].net.mailbox;
    double deadline = INFINITY;
    size_t working = 0;
    vfl_error err;

    pthread_mutex_lock(&ranks->lock);
    for (;; vfl_mailbox_wait(first, fmin(deadline, vfl_now() + LOOK_SECONDS))) {
        working = 0;
        for (vfl_rank_thread *member = ranks->members; member < ranks->members + ranks->count;
             member++) {
            const vfl_mailbox *mailbox = &member->net.mailbox;
            if (interrupted != NULL && *interrupted && !member->returned)
                vfl_mailbox_fail(&member->net.mailbox, vfl_fail(&err, VFL_EPROTO, "interrupted"),
                                 &err);
            /* To start again, the work must have let go of its folder. */
            if (mailbox->ending.status != VFL_OK &&
                (mailbox->ending.again == VFL_AGAIN_NEVER || (interrupted != NULL && *interrupted)))
                deadline = fmin(deadline, vfl_now() + grace);
            working += member->started && !member->returned;
        }
        if (working == 0 || vfl_now() >= deadline)
            break;
    }
    pthread_mutex_unlock(&ranks->lock);
    return working == 0;
}

vfl_status vfl_rank_threads_result(vfl_rank_threads *ranks, const char **speaker, vfl_error *err)
{
    vfl_status status = VFL_OK;

    pthread_mutex_lock(&ranks->lock);
    for (const vfl_rank_thread *member = ranks->members; member < ranks->members + ranks->count;
         member++) {
        const vfl_mailbox *mailbox = &member->net.mailbox;
        /* Once it has every goodbye, a later failure elsewhere does not undo a rank's work. */
        const vfl_status own =
            member->returned ? member->status : (vfl_status)mailbox->ending.status;
        if (own == VFL_OK || (status != VFL_OK && !mailbox->own_failure))
            continue;
        status = own;
        *speaker = member->name.text;
        *err = member->returned ? member->error : mailbox->error;
    }
    pthread_mutex_unlock(&ranks->lock);
    return status;
}

void vfl_rank_threads_free(vfl_rank_threads *ranks)
{
    for (size_t i = 0; i < ranks->count; i++)
        if (ranks->members[i].started)
            pthread_join(ranks->members[i].thread, NULL);
    for (vfl_rank_thread *member = ranks->members; member < ranks->members + ranks->count;
         member++) {
        vfl_mailbox_free(&member->net.mailbox);
        vfl_audit_close(&member->net.audit);
        vfl_notes_free(&member->notes);
        free(member->net.peeked);
    }
    free(ranks->members);
    vfl_chunk_free_spares();
}
