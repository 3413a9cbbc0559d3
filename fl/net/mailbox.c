#include "fl/net/mailbox.h"

#include "fl/net/frame.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define CREDIT ((size_t)256 << 20) /* bytes from one rank to another */
#define CHUNK_COST 4096            /* of credit, beyond its bytes */
#define LINGER_SECONDS 3.0         /* for the last chunk to arrive */

static size_t cost_of(const vfl_chunk *chunk)
{
    return CHUNK_COST +
           (chunk->head.length > VFL_CHUNK_SMALL ? VFL_CHUNK_BYTES : chunk->head.length);
}

vfl_status vfl_mailbox_open(vfl_mailbox *out, const vfl_job *job, size_t rank,
                            pthread_mutex_t *lock, vfl_notes *notes, vfl_error *err)
{
    *out = (vfl_mailbox){.job = job,
                         .rank = rank,
                         .notes = notes,
                         .lock = lock,
                         .changed = PTHREAD_COND_INITIALIZER};
    if (vfl_rank_party(job, rank) == VFL_GUEST) {
        randombytes_buf(&out->session, sizeof out->session);
        out->session |= 1;
    }
    out->peers = calloc(vfl_rank_end(job), sizeof *out->peers);
    return out->peers != NULL ? VFL_OK : vfl_no_memory(err);
}

vfl_peer_link *vfl_mailbox_link(const vfl_mailbox *mailbox, size_t rank)
{
    vfl_peer_link *link = mailbox->peers[rank].link;

    return link != NULL && link->peer == rank ? link : NULL;
}

void vfl_mailbox_flush(vfl_mailbox *mailbox)
{
    const double deadline =
        vfl_now() + (mailbox->ending.status == VFL_OK ? mailbox->job->timeout : LINGER_SECONDS);

    for (size_t rank = 0; rank < vfl_rank_end(mailbox->job); rank++) {
        vfl_peer_link *link = vfl_mailbox_link(mailbox, rank);
        if (link != NULL)
            link->transport->flush(link, deadline);
    }
}

void vfl_mailbox_free(vfl_mailbox *mailbox)
{
    if (mailbox->peers == NULL)
        return;
    const size_t ranks = vfl_rank_end(mailbox->job);
    for (size_t rank = 0; rank < ranks; rank++)
        mailbox->peers[rank].link = vfl_mailbox_link(mailbox, rank);
    for (size_t rank = 0; rank < ranks; rank++) {
        vfl_peer_queues *queues = &mailbox->peers[rank];
        if (queues->link != NULL)
            queues->link->transport->free(queues->link);
        vfl_chunk_free_all(&queues->inbox);
        vfl_chunk_free_all(&queues->outbox);
    }
    free(mailbox->peers);
    mailbox->peers = NULL;
}

bool vfl_mailbox_wait(vfl_mailbox *mailbox, double deadline)
{
    const struct timespec when = {(time_t)deadline, (long)(1e9 * (deadline - floor(deadline)))};

    return pthread_cond_clockwait(&mailbox->changed, mailbox->lock, CLOCK_MONOTONIC, &when) == 0;
}

/* Endings */

static void end(vfl_mailbox *mailbox, const vfl_ending *ending, const vfl_error *err, bool own)
{
    if (mailbox->ended)
        return;
    mailbox->ended = true;
    mailbox->own_failure = own && ending->status != VFL_OK;
    mailbox->ending = *ending;
    mailbox->error = *err;
    for (size_t rank = 0; rank < vfl_rank_end(mailbox->job); rank++) {
        vfl_peer_link *link = vfl_mailbox_link(mailbox, rank);
        vfl_chunk *last =
            link != NULL ? vfl_chunk_new(VFL_CHUNK_LAST, ending, sizeof *ending) : NULL;
        if (last != NULL) /* without it, the peer's timeout runs out */
            link->transport->send(link, last);
    }
    pthread_cond_broadcast(&mailbox->changed);
}

static vfl_ending ending_of(const vfl_mailbox *mailbox, vfl_status status, const vfl_error *err)
{
    vfl_ending ending = {.status = status, .origin = vfl_rank_named(mailbox->job, mailbox->rank)};

    /* Not a copy of the array, whose tail may hold anything. */
    snprintf(ending.reason, sizeof ending.reason, "%s", status != VFL_OK ? err->reason : "");
    return ending;
}

void vfl_mailbox_fail(vfl_mailbox *mailbox, vfl_status status, const vfl_error *err)
{
    const vfl_ending ending = ending_of(mailbox, status, err);

    end(mailbox, &ending, status != VFL_OK ? err : &(vfl_error){0}, true);
}

void vfl_mailbox_end(vfl_mailbox *mailbox, vfl_status status, const vfl_error *err)
{
    pthread_mutex_lock(mailbox->lock);
    vfl_mailbox_fail(mailbox, status, err);
    pthread_mutex_unlock(mailbox->lock);
}

void vfl_mailbox_start_again(vfl_mailbox *mailbox, size_t restarted_rank, bool resuming)
{
    vfl_error err;

    vfl_explain(&err, "%s has been started again",
                vfl_rank_named(mailbox->job, restarted_rank).text);
    vfl_set_reason(&err, "a party has been started again");
    vfl_ending ending = ending_of(mailbox, VFL_EPROTO, &err);
    ending.again = resuming ? VFL_AGAIN_RESUMING : VFL_AGAIN_AFRESH;
    end(mailbox, &ending, &err, true);
}

static bool read_ending(vfl_mailbox *mailbox, size_t rank, const vfl_chunk *chunk)
{
    vfl_ending ending;
    vfl_error err;

    if (chunk->head.length != sizeof ending)
        return false;
    memcpy(&ending, chunk->bytes, sizeof ending);
    if (ending.status > VFL_ENUMERIC || (unsigned)ending.again > VFL_AGAIN_RESUMING ||
        !vfl_is_printable(ending.origin.text, sizeof ending.origin.text) ||
        !vfl_is_printable(ending.reason, sizeof ending.reason))
        return false;
    mailbox->peers[rank].left = true;
    if (ending.status != VFL_OK) {
        vfl_explain(&err, "%s stopped: %s", ending.origin.text, ending.reason);
        end(mailbox, &ending, &err, false);
    }
    return true;
}

/* Chunks */

static void dispatch(vfl_mailbox *mailbox, size_t rank, vfl_chunk *chunk)
{
    vfl_peer_link *link = mailbox->peers[rank].link;

    if (link->peer != rank) {
        chunk->head.from = (uint32_t)mailbox->rank;
        chunk->head.to = (uint32_t)rank;
    }
    link->transport->send(link, chunk);
}

static void spend_credit(vfl_mailbox *mailbox, size_t rank)
{
    vfl_peer_queues *queues = &mailbox->peers[rank];

    while (!mailbox->ended && queues->outbox.count > 0 &&
           queues->owed + cost_of(queues->outbox.first) <= CREDIT) {
        vfl_chunk *chunk = vfl_chunk_pop(&queues->outbox);
        queues->owed += cost_of(chunk);
        queues->held_back -= chunk->ends_message;
        dispatch(mailbox, rank, chunk);
    }
}

/* False if the chunk breaks the rules. Takes it if not. */
static bool accept_chunk(vfl_mailbox *mailbox, size_t rank, vfl_chunk *chunk)
{
    vfl_peer_queues *queues = &mailbox->peers[rank];
    uint64_t credit = 0;

    if (chunk->head.type == VFL_CHUNK_DATA && queues->held + cost_of(chunk) <= CREDIT) {
        queues->held += cost_of(chunk);
        vfl_chunk_push(&queues->inbox, chunk);
        return true;
    }
    if (chunk->head.type == VFL_CHUNK_TAKEN && chunk->head.length == sizeof credit) {
        memcpy(&credit, chunk->bytes, sizeof credit);
        if (credit > queues->owed)
            return false;
        queues->owed -= credit;
        spend_credit(mailbox, rank);
    } else if (chunk->head.type != VFL_CHUNK_LAST || !read_ending(mailbox, rank, chunk)) {
        return false;
    }
    vfl_chunk_free(chunk);
    return true;
}

static bool route_chunk(vfl_peer_link *link, vfl_chunk *chunk)
{
    vfl_mailbox *mailbox = link->mailbox;
    const size_t from = chunk->head.from, to = chunk->head.to;

    if (from == VFL_CHUNK_DIRECT)
        return accept_chunk(mailbox, link->peer, chunk);
    if (vfl_max(from, to) >= vfl_rank_end(mailbox->job) || !vfl_ranks_talk(mailbox->job, from, to))
        return false;

    const size_t sender = vfl_rank_party(mailbox->job, from),
                 receiver = vfl_rank_party(mailbox->job, to);
    if (sender == receiver || mailbox->peers[from].link != link ||
        chunk->head.type == VFL_CHUNK_LAST)
        return false;
    if (to == mailbox->rank)
        return accept_chunk(mailbox, from, chunk);

    vfl_peer_link *onward = mailbox->peers[to].link;
    const size_t party = vfl_rank_party(mailbox->job, mailbox->rank);
    if (onward == NULL || onward == link || (sender != party && receiver != party))
        return false;
    if (mailbox->ended)
        vfl_chunk_free(chunk);
    else
        onward->transport->send(onward, chunk);
    return true;
}

void vfl_mailbox_deliver(vfl_peer_link *link, vfl_chunk *chunk)
{
    vfl_mailbox *mailbox = link->mailbox;
    vfl_error err;

    if (!route_chunk(link, chunk)) {
        vfl_chunk_free(chunk);
        vfl_explain(&err, "%s sent a malformed chunk, or more than it may",
                    vfl_rank_named(mailbox->job, link->peer).text);
        vfl_mailbox_fail(mailbox, VFL_EPROTO, &err);
    }
    pthread_cond_broadcast(&mailbox->changed);
}

/* Why a wait for `rank` cannot end well, if it cannot. */
static vfl_status check_alive(const vfl_mailbox *mailbox, size_t rank, vfl_error *err)
{
    if (mailbox->ended) {
        *err = mailbox->error;
        return mailbox->ending.status != VFL_OK ? (vfl_status)mailbox->ending.status : VFL_EPROTO;
    }
    if (mailbox->peers[mailbox->peers[rank].link->peer].left)
        return vfl_fail(err, VFL_EPROTO, "%s left before the job was done",
                        vfl_rank_named(mailbox->job, rank).text);
    return VFL_OK;
}

vfl_status vfl_mailbox_put(vfl_mailbox *mailbox, size_t rank, vfl_chunk *const *chunks,
                           size_t count, size_t window, vfl_error *err)
{
    vfl_peer_queues *queues = &mailbox->peers[rank];
    vfl_status status = VFL_OK;

    pthread_mutex_lock(mailbox->lock);
    while ((status = check_alive(mailbox, rank, err)) == VFL_OK && queues->held_back >= window)
        pthread_cond_wait(&mailbox->changed, mailbox->lock);
    for (size_t i = 0; i < count; i++) {
        queues->held_back += chunks[i]->ends_message;
        vfl_chunk_push(&queues->outbox, chunks[i]);
    }
    spend_credit(mailbox, rank);
    pthread_mutex_unlock(mailbox->lock);
    return status;
}

static vfl_status give_credit_back(vfl_mailbox *mailbox, size_t rank, vfl_error *err)
{
    vfl_peer_queues *queues = &mailbox->peers[rank];
    const uint64_t credit = queues->taken;

    if (credit < CREDIT / 8 || mailbox->ended)
        return VFL_OK;
    vfl_chunk *chunk = vfl_chunk_new(VFL_CHUNK_TAKEN, &credit, sizeof credit);
    if (chunk == NULL)
        return vfl_no_memory(err);
    queues->held -= credit;
    queues->taken = 0;
    dispatch(mailbox, rank, chunk);
    return VFL_OK;
}

vfl_status vfl_mailbox_take(vfl_mailbox *mailbox, size_t rank, vfl_chunk **chunks, size_t *count,
                            vfl_error *err)
{
    vfl_peer_queues *queues = &mailbox->peers[rank];

    pthread_mutex_lock(mailbox->lock);
    vfl_status status = give_credit_back(mailbox, rank, err);
    while (status == VFL_OK && queues->inbox.count == 0 &&
           (status = check_alive(mailbox, rank, err)) == VFL_OK)
        pthread_cond_wait(&mailbox->changed, mailbox->lock);
    *count = status == VFL_OK ? vfl_min(*count, queues->inbox.count) : 0;
    for (size_t i = 0; i < *count; i++) {
        chunks[i] = vfl_chunk_pop(&queues->inbox);
        queues->taken += cost_of(chunks[i]);
    }
    pthread_mutex_unlock(mailbox->lock);
    return status;
}
