#include "fl/net/visit.h"

#include <string.h>

static vfl_mailbox *mailbox_of(vfl_visit *visit)
{
    return &visit->ranks.members[0].net.mailbox;
}

vfl_status vfl_visit_open(vfl_visit *out, const vfl_job *job, const vfl_command *command,
                          const vfl_call_head *head, vfl_error *err)
{
    const size_t first = job->party * job->shards;
    const vfl_tcp_options options = {.command = command->name, .standing = true};

    *out = (vfl_visit){0};
    VFL_TRY(vfl_rank_threads_open(&out->ranks, job, command, first, job->shards, err));
    vfl_rank_thread *leader = out->ranks.members;
    leader->net.runs = head->runs;
    leader->net.mailbox.session = head->session;
    if (!job->two_party)
        VFL_TRY(vfl_credentials_read(&out->credentials, job, first, &leader->notes, err));
    vfl_rank_threads_route(&out->ranks, first);
    return vfl_tcp_open(&out->tcp, mailbox_of(out), &out->credentials, &options, err);
}

void vfl_visit_take(vfl_visit *visit, const vfl_call_head *head, vfl_line line)
{
    const vfl_job *job = visit->ranks.job;

    for (size_t party = 0; party < job->party_count; party++) {
        if (strcmp(job->parties[party].name, head->from) != 0 ||
            !vfl_ranks_talk(job, party * job->shards, job->party * job->shards))
            continue;
        vfl_reply_send(line, vfl_reply_of(VFL_CALL_ADMITTED, ""));
        vfl_tcp_offer(visit->tcp, party, line);
        return;
    }
    vfl_reply_send(line, vfl_reply_of(VFL_CALL_REFUSED, "the guest's job has no such party"));
    vfl_line_close(&line);
}

bool vfl_visit_has_guest(vfl_visit *visit)
{
    vfl_mailbox *mailbox = mailbox_of(visit);

    pthread_mutex_lock(mailbox->lock);
    const vfl_stream_state state =
        vfl_stream_state_of(vfl_mailbox_link(mailbox, VFL_GUEST * mailbox->job->shards));
    pthread_mutex_unlock(mailbox->lock);
    return state == VFL_STREAM_CONNECTED;
}

vfl_status vfl_visit_run(vfl_visit *visit, double grace, const volatile sig_atomic_t *stop,
                         vfl_error *err)
{
    const char *speaker = NULL;

    vfl_rank_threads_start(&visit->ranks);
    vfl_rank_threads_wait(&visit->ranks, grace, stop);
    const vfl_status status = vfl_rank_threads_result(&visit->ranks, &speaker, err);
    vfl_mailbox_flush(mailbox_of(visit));
    return status;
}

void vfl_visit_close(vfl_visit *visit)
{
    vfl_tcp_close(visit->tcp);
    vfl_rank_threads_free(&visit->ranks);
    vfl_credentials_free(&visit->credentials);
}
