#include "fl/net/rank_threads.h"

#include "fl/net/hello.h"
#include "fl/net/memory.h"

#include <math.h>
#include <stdlib.h>

#define LOOK_SECONDS 0.1 /* between two looks for a signal */

vfl_status vfl_crew_open(vfl_crew *out, const vfl_job *job, const vfl_command *command,
                         size_t first, size_t count, vfl_error *err)
{
    *out = (vfl_crew){.job = job, .command = command, .lock = PTHREAD_MUTEX_INITIALIZER};
    if ((out->members = calloc(count, sizeof *out->members)) == NULL)
        return vfl_no_memory(err);
    while (out->count < count) {
        const size_t rank = first + out->count;
        vfl_member *member = &out->members[out->count++];
        member->crew = out;
        member->name = vfl_rank_named(job, rank);
        member->notes.speaker = command->quiet ? NULL : member->name.text;
        member->net.local_rank = (unsigned)(rank - first);
        VFL_TRY(vfl_post_open(&member->net.post, job, rank, &out->lock, &member->notes, err));
        if ((member->net.peeked = calloc(vfl_rank_end(job), sizeof(vfl_frame))) == NULL)
            return vfl_no_memory(err);
        for (vfl_member *other = out->members; other < member; other++)
            if (vfl_ranks_talk(job, other->net.post.rank, rank))
                VFL_TRY(vfl_memory_join(&other->net.post, &member->net.post, err));
    }
    return VFL_OK;
}

static vfl_status take_part(vfl_member *member, vfl_error *err)
{
    const vfl_crew *crew = member->crew;
    vfl_net *net = &member->net;
    vfl_notes notes = {.speaker =
                           member->notes.speaker}; /* the links' own are not for the report */

    if (crew->job->audit)
        VFL_TRY(vfl_audit_open(&net->audit, crew->job, net->post.rank, err));
    VFL_TRY(vfl_greet(net, crew->command->name, err));
    if (crew->channels != NULL && vfl_net_shard(net) == 0) {
        if (crew->one_terminal && vfl_net_party(net) != VFL_GUEST)
            notes.speaker = NULL;
        vfl_note(&notes, "the channels are %s", crew->channels);
        notes.speaker = member->notes.speaker;
    }
    const vfl_status status =
        crew->command->run(crew->job, net, &notes, crew->command->context, err);
    vfl_notes_free(&notes);
    return status == VFL_OK ? vfl_say_goodbye(net, err) : status;
}

static void finish(vfl_member *member, vfl_status status, const vfl_error *err)
{
    vfl_crew *crew = member->crew;

    pthread_mutex_lock(&crew->lock);
    vfl_post_fail(&member->net.post, status, err);
    member->returned = true;
    member->status = status;
    member->error = *err;
    pthread_cond_broadcast(&crew->members[0].net.post.changed);
    pthread_mutex_unlock(&crew->lock);
}

static void *run_member(void *argument)
{
    vfl_error err = {0};

    finish(argument, take_part(argument, &err), &err);
    return NULL;
}

void vfl_crew_start(vfl_crew *crew)
{
    vfl_error err;

    for (vfl_member *member = crew->members; member < crew->members + crew->count; member++) {
        member->started = pthread_create(&member->thread, NULL, run_member, member) == 0;
        if (!member->started)
            finish(member, vfl_fail(&err, VFL_ENOMEM, "out of memory, or of threads"), &err);
    }
}

bool vfl_crew_wait(vfl_crew *crew, double grace, const volatile sig_atomic_t *interrupted)
{
    vfl_post *first = &crew->members[0].net.post;
    double deadline = INFINITY;
    size_t working = 0;
    vfl_error err;

    pthread_mutex_lock(&crew->lock);
    for (;; vfl_post_wait(first, fmin(deadline, vfl_now() + LOOK_SECONDS))) {
        working = 0;
        for (vfl_member *member = crew->members; member < crew->members + crew->count; member++) {
            const vfl_post *post = &member->net.post;
            if (interrupted != NULL && *interrupted && !member->returned)
                vfl_post_fail(&member->net.post, vfl_fail(&err, VFL_EPROTO, "interrupted"), &err);
            /* To start again, the work must have let go of its folder. */
            if (post->ending.status != VFL_OK &&
                (post->ending.again == VFL_AGAIN_NEVER || (interrupted != NULL && *interrupted)))
                deadline = fmin(deadline, vfl_now() + grace);
            working += member->started && !member->returned;
        }
        if (working == 0 || vfl_now() >= deadline)
            break;
    }
    pthread_mutex_unlock(&crew->lock);
    return working == 0;
}

vfl_status vfl_crew_result(vfl_crew *crew, const char **speaker, vfl_error *err)
{
    vfl_status status = VFL_OK;

    pthread_mutex_lock(&crew->lock);
    for (const vfl_member *member = crew->members; member < crew->members + crew->count; member++) {
        const vfl_post *post = &member->net.post;
        /* Once it has every goodbye, a later failure elsewhere does not undo a rank's work. */
        const vfl_status own = member->returned ? member->status : (vfl_status)post->ending.status;
        if (own == VFL_OK || (status != VFL_OK && !post->own_failure))
            continue;
        status = own;
        *speaker = member->name.text;
        *err = member->returned ? member->error : post->error;
    }
    pthread_mutex_unlock(&crew->lock);
    return status;
}

void vfl_crew_free(vfl_crew *crew)
{
    for (size_t i = 0; i < crew->count; i++)
        if (crew->members[i].started)
            pthread_join(crew->members[i].thread, NULL);
    for (vfl_member *member = crew->members; member < crew->members + crew->count; member++) {
        vfl_post_free(&member->net.post);
        vfl_audit_close(&member->net.audit);
        vfl_notes_free(&member->notes);
        free(member->net.peeked);
    }
    free(crew->members);
    vfl_piece_free_spares();
}
