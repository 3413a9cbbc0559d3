#include "fl/net/tcp.h"

#include "fl/job/proposal.h"
#include "fl/net/dial.h"
#include "fl/net/hello.h"
#include "fl/net/listener.h"
#include "fl/net/tls.h"

#include <math.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#define MOST_WARNINGS 50
#define FIRST_PAUSE 0.02 /* seconds between two attempts to dial */
#define LONGEST_PAUSE 1.0
#define SECOND_DIALLER_DELAY 1.5 /* so that two parties seldom dial each other at once */

/* A thread that dials one peer. */
typedef struct {
    vfl_tcp *tcp;
    pthread_t thread;
    bool started;
    size_t peer;
    int socket; /* under the lock; -1 when it has none */
} dialler;

struct vfl_tcp {
    vfl_mailbox *mailbox;
    const vfl_credentials *ours;
    vfl_tcp_options options;
    vfl_listener *listener;
    bool answers; /* others can dial us */
    /* Under the mailbox's lock. */
    bool closing;
    uint8_t warned[MOST_WARNINGS][16]; /* hashes of what has been said */
    size_t warnings;
    dialler diallers[]; /* by party */
};

/* Say each thing once. `detail` does not make it another thing. */
static void warn_once(vfl_tcp *tcp, const char *what, const char *detail, const char *cause)
{
    uint8_t hash[sizeof tcp->warned[0]];

    crypto_generichash(hash, sizeof hash, (const uint8_t *)cause, strlen(cause),
                       (const uint8_t *)what,
                       vfl_min(strlen(what), crypto_generichash_KEYBYTES_MAX));
    pthread_mutex_lock(tcp->mailbox->lock);
    bool fresh = !tcp->closing && !tcp->mailbox->ended && tcp->warnings < MOST_WARNINGS;
    for (size_t i = 0; i < tcp->warnings; i++)
        fresh &= memcmp(hash, tcp->warned[i], sizeof hash) != 0;
    if (fresh)
        memcpy(tcp->warned[tcp->warnings++], hash, sizeof hash);
    pthread_mutex_unlock(tcp->mailbox->lock);
    if (fresh)
        vfl_note(tcp->mailbox->notes, "%s %s: %s", what, detail, cause);
}

static vfl_status prepare_call(vfl_call *out, const vfl_tcp *tcp, size_t peer, vfl_error *err)
{
    vfl_mailbox *mailbox = tcp->mailbox;
    const vfl_job *job = mailbox->job;
    const size_t self = vfl_rank_party(job, mailbox->rank);

    *out = (vfl_call){.head = {.protocol = VFL_PROTOCOL_VERSION, .runs = tcp->options.runs}};
    out->head.resuming = job->resume;
    snprintf(out->head.from, sizeof out->head.from, "%s", job->parties[self].name);
    snprintf(out->head.command, sizeof out->head.command, "%s", tcp->options.command);
    pthread_mutex_lock(mailbox->lock);
    out->head.session = mailbox->session;
    out->head.rejoining = vfl_stream_has_met(vfl_mailbox_link(mailbox, peer));
    pthread_mutex_unlock(mailbox->lock);
    if (self != VFL_GUEST)
        return VFL_OK;
    out->proposal = vfl_proposal_write(job, vfl_rank_party(job, peer),
                                       vfl_command_scores(tcp->options.command));
    if (out->proposal == NULL)
        return vfl_no_memory(err);
    if (strlen(out->proposal) > VFL_PROPOSAL_LIMIT)
        return vfl_fail(err, VFL_EINPUT, "the job's settings take more than %zu bytes",
                        VFL_PROPOSAL_LIMIT);
    out->head.proposal_bytes = (uint32_t)strlen(out->proposal);
    return VFL_OK;
}

/* A refusal ends the job. If a standing party has lost the session, we start another, which in
 * training goes on from the checkpoint. */
static vfl_status heed(const vfl_reply *reply, vfl_tcp *tcp, size_t peer, vfl_error *err)
{
    vfl_mailbox *mailbox = tcp->mailbox;

    if (reply->verdict == VFL_CALL_ADMITTED)
        return VFL_OK;
    if (reply->verdict == VFL_CALL_LATER)
        return vfl_fail(err, VFL_EIO, "%s", reply->reason);
    vfl_explain(err, "%s refuses: %s", vfl_rank_named(mailbox->job, peer).text, reply->reason);
    vfl_set_reason(err, "a standing party refuses the job");
    pthread_mutex_lock(mailbox->lock);
    if (reply->verdict == VFL_CALL_REFUSED)
        vfl_mailbox_fail(mailbox, VFL_EINPUT, err);
    else if (!mailbox->peers[peer].left)
        vfl_mailbox_start_again(mailbox, peer, !vfl_command_scores(tcp->options.command));
    vfl_stream_finish(vfl_mailbox_link(mailbox, peer));
    pthread_mutex_unlock(mailbox->lock);
    return VFL_EINPUT;
}

static vfl_status call_standing(vfl_tcp *tcp, const vfl_connection *connection, vfl_error *err)
{
    vfl_call call;
    vfl_reply reply;
    vfl_status status = prepare_call(&call, tcp, connection->peer, err);

    if (status == VFL_OK)
        status = vfl_call_make(&reply, vfl_line_of_tls(connection->ssl), &call, err);
    vfl_call_free(&call);
    return status == VFL_OK ? heed(&reply, tcp, connection->peer, err) : status;
}

/* Shake hands as the caller of `peer`, or for SIZE_MAX as the one who answers. */
static vfl_status meet(vfl_connection *out, vfl_tcp *tcp, int socket, size_t peer, vfl_error *err)
{
    VFL_TRY(vfl_tls_connect(tcp->ours, out, socket, peer, vfl_now() + VFL_CALL_SECONDS, err));
    vfl_status status = VFL_OK;
    if (out->peer % tcp->mailbox->job->shards != 0)
        status = vfl_fail(err, VFL_EPROTO, "only a party's first shard may call");
    else if (out->standing)
        status = call_standing(tcp, out, err);
    if (status != VFL_OK)
        SSL_free(out->ssl);
    return status;
}

void vfl_tcp_offer(vfl_tcp *tcp, size_t party, vfl_line line)
{
    vfl_mailbox *mailbox = tcp->mailbox;

    pthread_mutex_lock(mailbox->lock);
    vfl_stream_offer(vfl_mailbox_link(mailbox, party * mailbox->job->shards), line);
    pthread_mutex_unlock(mailbox->lock);
}

static void take_up(vfl_tcp *tcp, const vfl_connection *connection)
{
    vfl_tcp_offer(tcp, vfl_rank_party(tcp->mailbox->job, connection->peer),
                  vfl_line_of_tls(connection->ssl));
}

static void answer(void *context, vfl_caller *caller)
{
    vfl_tcp *tcp = context;
    vfl_connection connection;
    vfl_error err;

    if (meet(&connection, tcp, caller->socket, SIZE_MAX, &err) != VFL_OK) {
        warn_once(tcp, "dropped a connection from", caller->address, err.message);
        return;
    }
    vfl_caller_keep(caller);
    take_up(tcp, &connection);
}

static void hold(void *context, int socket)
{
    dialler *d = context;

    pthread_mutex_lock(d->tcp->mailbox->lock);
    d->socket = socket;
    if (d->tcp->closing && socket >= 0)
        shutdown(socket, SHUT_RDWR);
    pthread_mutex_unlock(d->tcp->mailbox->lock);
}

static vfl_status meet_dialled(void *context, int socket, vfl_error *err)
{
    dialler *d = context;
    vfl_connection connection;
    const vfl_status status = meet(&connection, d->tcp, socket, d->peer, err);

    hold(d, -1);
    if (status == VFL_OK)
        take_up(d->tcp, &connection);
    else
        close(socket);
    return status;
}

/* Wait until the link has lacked a connection for `pause` seconds. Gives its state. */
static vfl_stream_state await_need(vfl_tcp *tcp, const vfl_peer_link *link, double pause)
{
    vfl_mailbox *mailbox = tcp->mailbox;
    vfl_stream_state state = VFL_STREAM_NEW;

    pthread_mutex_lock(mailbox->lock);
    for (double due = vfl_now() + pause;
         (state = tcp->closing ? VFL_STREAM_FINISHED : vfl_stream_state_of(link)) !=
         VFL_STREAM_FINISHED;) {
        if (state == VFL_STREAM_CONNECTED) {
            vfl_mailbox_wait(mailbox, vfl_now() + 60);
            due = vfl_now() + pause;
        } else if (!vfl_mailbox_wait(mailbox, due) && vfl_stream_state_of(link) == state) {
            break;
        }
    }
    pthread_mutex_unlock(mailbox->lock);
    return state;
}

static void *keep_dialling(void *argument)
{
    dialler *d = argument;
    vfl_mailbox *mailbox = d->tcp->mailbox;
    const vfl_job_party *party = &mailbox->job->parties[vfl_rank_party(mailbox->job, d->peer)];
    const vfl_dialler how = {.job = mailbox->job, .context = d, .hold = hold, .meet = meet_dialled};
    const double least = d->peer > mailbox->rank && d->tcp->answers ? SECOND_DIALLER_DELAY : 0;
    char what[VFL_MAX_NAME + 32];
    vfl_stream_state state = VFL_STREAM_NEW;
    vfl_error err;

    snprintf(what, sizeof what, "cannot yet reach %s at", party->name);
    for (double pause = 0; (state = await_need(d->tcp, vfl_mailbox_link(mailbox, d->peer),
                                               fmax(least, pause))) != VFL_STREAM_FINISHED;) {
        const double start = vfl_now();
        const vfl_status status = vfl_dial(&how, party->address, &err);
        if (status == VFL_EINPUT && (state == VFL_STREAM_NEW || d->tcp->options.is_service)) {
            vfl_mailbox_end(mailbox, status, &err);
            break;
        }
        pause = status == VFL_OK ? FIRST_PAUSE : fmin(1.2 * pause + FIRST_PAUSE, LONGEST_PAUSE);
        /* A peer that is just starting is no news, but one that made us wait in vain is. */
        const bool lasting = pause > 10 * FIRST_PAUSE || vfl_now() > start + VFL_CALL_SECONDS / 2;
        if (status != VFL_OK && (status != VFL_EIO || lasting))
            warn_once(d->tcp, what, party->address, err.message);
    }
    return NULL;
}

/* Whether the job has a party that we speak to, and cannot dial. */
static bool must_be_dialled(size_t *by, const vfl_mailbox *mailbox)
{
    const vfl_job *job = mailbox->job;

    for (*by = vfl_rank_first(job); *by < vfl_rank_end(job); *by += job->shards)
        if (vfl_ranks_talk(job, *by, mailbox->rank) &&
            job->parties[vfl_rank_party(job, *by)].address == NULL)
            return true;
    return false;
}

static vfl_status open_links(vfl_mailbox *mailbox, vfl_error *err)
{
    const vfl_job *job = mailbox->job;

    for (size_t rank = vfl_rank_first(job); rank < vfl_rank_end(job); rank++) {
        if (vfl_rank_party(job, rank) == vfl_rank_party(job, mailbox->rank))
            continue;
        if (vfl_ranks_talk(job, rank, mailbox->rank))
            VFL_TRY(vfl_stream_open(mailbox, rank, true, err));
        mailbox->peers[rank].link = mailbox->peers[rank - rank % job->shards].link;
    }
    return VFL_OK;
}

static vfl_status open_port(vfl_tcp *tcp, const char *port, bool needed, vfl_error *err)
{
    const vfl_status status = vfl_listener_open(&tcp->listener, port, answer, tcp, err);

    tcp->answers = status == VFL_OK;
    if (status == VFL_OK)
        vfl_note(tcp->mailbox->notes, "listening on %s", port);
    return tcp->options.is_service && !needed ? VFL_OK : status;
}

vfl_status vfl_tcp_open(vfl_tcp **out, vfl_mailbox *mailbox, const vfl_credentials *ours,
                        const vfl_tcp_options *options, vfl_error *err)
{
    const vfl_job *job = mailbox->job;
    const char *port = vfl_party_port(&job->parties[vfl_rank_party(job, mailbox->rank)]);
    vfl_tcp *tcp = *out = calloc(1, sizeof *tcp + job->party_count * sizeof(dialler));
    size_t caller = 0;
    const bool needs_port = must_be_dialled(&caller, mailbox);

    if (tcp == NULL)
        return vfl_no_memory(err);
    *tcp = (vfl_tcp){
        .mailbox = mailbox, .ours = ours, .options = *options, .answers = options->standing};
    if (needs_port && port == NULL && !options->standing)
        return vfl_fail(err, VFL_EINPUT,
                        "neither %s nor %s has an address in this job: of each two parties, at "
                        "least one needs one",
                        vfl_rank_named(job, mailbox->rank).text, vfl_rank_named(job, caller).text);
    VFL_TRY(open_links(mailbox, err));
    const vfl_status status =
        port != NULL && !options->standing ? open_port(tcp, port, needs_port, err) : VFL_OK;
    for (size_t party = 0; party < job->party_count; party++) {
        dialler *d = &tcp->diallers[party];
        *d = (dialler){.tcp = tcp, .peer = party * job->shards, .socket = -1};
        if (job->parties[party].address == NULL || vfl_mailbox_link(mailbox, d->peer) == NULL ||
            (options->standing && party == VFL_GUEST))
            continue;
        VFL_TRY(vfl_start_quiet_thread(&d->thread, keep_dialling, d, err));
        d->started = true;
    }
    return status;
}

void vfl_tcp_close(vfl_tcp *tcp)
{
    if (tcp == NULL)
        return;
    dialler *const end = tcp->diallers + tcp->mailbox->job->party_count;

    pthread_mutex_lock(tcp->mailbox->lock);
    tcp->closing = true;
    for (const dialler *d = tcp->diallers; d < end; d++)
        if (d->started && d->socket >= 0)
            shutdown(d->socket, SHUT_RDWR);
    pthread_cond_broadcast(&tcp->mailbox->changed);
    pthread_mutex_unlock(tcp->mailbox->lock);
    vfl_listener_close(tcp->listener);
    for (const dialler *d = tcp->diallers; d < end; d++)
        if (d->started)
            pthread_join(d->thread, NULL);
    free(tcp);
}
