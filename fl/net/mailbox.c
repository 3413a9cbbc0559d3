#include "fl/net/mailbox.h"

#include "fl/net/frame.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define CREDIT ((size_t)256 << 20) /* bytes from one rank to another */
#define PIECE_COST 4096            /* of credit, beyond its bytes */
#define LINGER_SECONDS 3.0         /* for the last piece to arrive */

static size_t cost_of(const vfl_piece *piece)
{
    return PIECE_COST +
           (piece->head.length > VFL_PIECE_SMALL ? VFL_PIECE_BYTES : piece->head.length);
}

vfl_status vfl_post_open(vfl_post *out, const vfl_job *job, size_t rank, pthread_mutex_t *lock,
                         vfl_notes *notes, vfl_error *err)
{
    *out = (vfl_post){.job = job,
                      .rank = rank,
                      .notes = notes,
                      .lock = lock,
                      .changed = PTHREAD_COND_INITIALIZER};
    out->lanes = calloc(vfl_rank_end(job), sizeof *out->lanes);
    return out->lanes != NULL ? VFL_OK : vfl_no_memory(err);
}

vfl_link *vfl_post_link(const vfl_post *post, size_t rank)
{
    vfl_link *link = post->lanes[rank].link;

    return link != NULL && link->peer == rank ? link : NULL;
}

void vfl_post_flush(vfl_post *post)
{
    const double deadline =
        vfl_now() + (post->ending.status == VFL_OK ? post->job->timeout : LINGER_SECONDS);

    for (size_t rank = 0; rank < vfl_rank_end(post->job); rank++) {
        vfl_link *link = vfl_post_link(post, rank);
        if (link != NULL)
            link->transport->flush(link, deadline);
    }
}

void vfl_post_free(vfl_post *post)
{
    if (post->lanes == NULL)
        return;
    const size_t ranks = vfl_rank_end(post->job);
    for (size_t rank = 0; rank < ranks; rank++)
        post->lanes[rank].link = vfl_post_link(post, rank);
    for (size_t rank = 0; rank < ranks; rank++) {
        vfl_post_lane *lane = &post->lanes[rank];
        if (lane->link != NULL)
            lane->link->transport->free(lane->link);
        vfl_piece_free_all(&lane->inbox);
        vfl_piece_free_all(&lane->outbox);
    }
    free(post->lanes);
    post->lanes = NULL;
}

bool vfl_post_wait(vfl_post *post, double deadline)
{
    const struct timespec when = {(time_t)deadline, (long)(1e9 * (deadline - floor(deadline)))};

    return pthread_cond_clockwait(&post->changed, post->lock, CLOCK_MONOTONIC, &when) == 0;
}

/* Endings */

static void end(vfl_post *post, const vfl_ending *ending, const vfl_error *err, bool own)
{
    if (post->ended)
        return;
    post->ended = true;
    post->own_failure = own && ending->status != VFL_OK;
    post->ending = *ending;
    post->error = *err;
    for (size_t rank = 0; rank < vfl_rank_end(post->job); rank++) {
        vfl_link *link = vfl_post_link(post, rank);
        vfl_piece *last =
            link != NULL ? vfl_piece_new(VFL_PIECE_LAST, ending, sizeof *ending) : NULL;
        if (last != NULL) /* without it, the peer's timeout runs out */
            link->transport->send(link, last);
    }
    pthread_cond_broadcast(&post->changed);
}

static vfl_ending ending_of(const vfl_post *post, vfl_status status, const vfl_error *err)
{
    vfl_ending ending = {.status = status, .origin = vfl_rank_named(post->job, post->rank)};

    /* Not a copy of the array, whose tail may hold anything. */
    snprintf(ending.reason, sizeof ending.reason, "%s", status != VFL_OK ? err->reason : "");
    return ending;
}

void vfl_post_fail(vfl_post *post, vfl_status status, const vfl_error *err)
{
    const vfl_ending ending = ending_of(post, status, err);

    end(post, &ending, status != VFL_OK ? err : &(vfl_error){0}, true);
}

void vfl_post_end(vfl_post *post, vfl_status status, const vfl_error *err)
{
    pthread_mutex_lock(post->lock);
    vfl_post_fail(post, status, err);
    pthread_mutex_unlock(post->lock);
}

void vfl_post_start_again(vfl_post *post, size_t restarted_rank, bool resuming)
{
    vfl_error err;

    vfl_explain(&err, "%s has been started again", vfl_rank_named(post->job, restarted_rank).text);
    vfl_set_reason(&err, "a party has been started again");
    vfl_ending ending = ending_of(post, VFL_EPROTO, &err);
    ending.again = resuming ? VFL_AGAIN_RESUMING : VFL_AGAIN_AFRESH;
    end(post, &ending, &err, true);
}

static bool read_ending(vfl_post *post, size_t rank, const vfl_piece *piece)
{
    vfl_ending ending;
    vfl_error err;

    if (piece->head.length != sizeof ending)
        return false;
    memcpy(&ending, piece->bytes, sizeof ending);
    if (ending.status > VFL_ENUMERIC || (unsigned)ending.again > VFL_AGAIN_RESUMING ||
        !vfl_is_printable(ending.origin.text, sizeof ending.origin.text) ||
        !vfl_is_printable(ending.reason, sizeof ending.reason))
        return false;
    post->lanes[rank].left = true;
    if (ending.status != VFL_OK) {
        vfl_explain(&err, "%s stopped: %s", ending.origin.text, ending.reason);
        end(post, &ending, &err, false);
    }
    return true;
}

/* Pieces */

static void dispatch(vfl_post *post, size_t rank, vfl_piece *piece)
{
    vfl_link *link = post->lanes[rank].link;

    if (link->peer != rank) {
        piece->head.from = (uint32_t)post->rank;
        piece->head.to = (uint32_t)rank;
    }
    link->transport->send(link, piece);
}

static void spend_credit(vfl_post *post, size_t rank)
{
    vfl_post_lane *lane = &post->lanes[rank];

    while (!post->ended && lane->outbox.count > 0 &&
           lane->owed + cost_of(lane->outbox.first) <= CREDIT) {
        vfl_piece *piece = vfl_piece_pop(&lane->outbox);
        lane->owed += cost_of(piece);
        lane->held_back -= piece->ends_message;
        dispatch(post, rank, piece);
    }
}

/* False if the piece breaks the rules. Takes it if not. */
static bool accept_piece(vfl_post *post, size_t rank, vfl_piece *piece)
{
    vfl_post_lane *lane = &post->lanes[rank];
    uint64_t credit = 0;

    if (piece->head.type == VFL_PIECE_DATA && lane->held + cost_of(piece) <= CREDIT) {
        lane->held += cost_of(piece);
        vfl_piece_push(&lane->inbox, piece);
        return true;
    }
    if (piece->head.type == VFL_PIECE_TAKEN && piece->head.length == sizeof credit) {
        memcpy(&credit, piece->bytes, sizeof credit);
        if (credit > lane->owed)
            return false;
        lane->owed -= credit;
        spend_credit(post, rank);
    } else if (piece->head.type != VFL_PIECE_LAST || !read_ending(post, rank, piece)) {
        return false;
    }
    vfl_piece_free(piece);
    return true;
}

static bool route_piece(vfl_link *link, vfl_piece *piece)
{
    vfl_post *post = link->post;
    const size_t from = piece->head.from, to = piece->head.to;

    if (from == VFL_PIECE_DIRECT)
        return accept_piece(post, link->peer, piece);
    if (vfl_max(from, to) >= vfl_rank_end(post->job) || !vfl_ranks_talk(post->job, from, to))
        return false;

    const size_t sender = vfl_rank_party(post->job, from), receiver = vfl_rank_party(post->job, to);
    if (sender == receiver || post->lanes[from].link != link || piece->head.type == VFL_PIECE_LAST)
        return false;
    if (to == post->rank)
        return accept_piece(post, from, piece);

    vfl_link *onward = post->lanes[to].link;
    const size_t party = vfl_rank_party(post->job, post->rank);
    if (onward == NULL || onward == link || (sender != party && receiver != party))
        return false;
    if (post->ended)
        vfl_piece_free(piece);
    else
        onward->transport->send(onward, piece);
    return true;
}

void vfl_post_deliver(vfl_link *link, vfl_piece *piece)
{
    vfl_post *post = link->post;
    vfl_error err;

    if (!route_piece(link, piece)) {
        vfl_piece_free(piece);
        vfl_explain(&err, "%s sent a malformed piece, or more than it may",
                    vfl_rank_named(post->job, link->peer).text);
        vfl_post_fail(post, VFL_EPROTO, &err);
    }
    pthread_cond_broadcast(&post->changed);
}

/* Why a wait for `rank` cannot end well, if it cannot. */
static vfl_status check_alive(const vfl_post *post, size_t rank, vfl_error *err)
{
    if (post->ended) {
        *err = post->error;
        return post->ending.status != VFL_OK ? (vfl_status)post->ending.status : VFL_EPROTO;
    }
    if (post->lanes[post->lanes[rank].link->peer].left)
        return vfl_fail(err, VFL_EPROTO, "%s left before the job was done",
                        vfl_rank_named(post->job, rank).text);
    return VFL_OK;
}

vfl_status vfl_post_put(vfl_post *post, size_t rank, vfl_piece *const *pieces, size_t count,
                        size_t window, vfl_error *err)
{
    vfl_post_lane *lane = &post->lanes[rank];
    vfl_status status = VFL_OK;

    pthread_mutex_lock(post->lock);
    while ((status = check_alive(post, rank, err)) == VFL_OK && lane->held_back >= window)
        pthread_cond_wait(&post->changed, post->lock);
    for (size_t i = 0; i < count; i++) {
        lane->held_back += pieces[i]->ends_message;
        vfl_piece_push(&lane->outbox, pieces[i]);
    }
    spend_credit(post, rank);
    pthread_mutex_unlock(post->lock);
    return status;
}

static vfl_status give_credit_back(vfl_post *post, size_t rank, vfl_error *err)
{
    vfl_post_lane *lane = &post->lanes[rank];
    const uint64_t credit = lane->taken;

    if (credit < CREDIT / 8 || post->ended)
        return VFL_OK;
    vfl_piece *piece = vfl_piece_new(VFL_PIECE_TAKEN, &credit, sizeof credit);
    if (piece == NULL)
        return vfl_no_memory(err);
    lane->held -= credit;
    lane->taken = 0;
    dispatch(post, rank, piece);
    return VFL_OK;
}

vfl_status vfl_post_take(vfl_post *post, size_t rank, vfl_piece **pieces, size_t *count,
                         vfl_error *err)
{
    vfl_post_lane *lane = &post->lanes[rank];

    pthread_mutex_lock(post->lock);
    vfl_status status = give_credit_back(post, rank, err);
    while (status == VFL_OK && lane->inbox.count == 0 &&
           (status = check_alive(post, rank, err)) == VFL_OK)
        pthread_cond_wait(&post->changed, post->lock);
    *count = status == VFL_OK ? vfl_min(*count, lane->inbox.count) : 0;
    for (size_t i = 0; i < *count; i++) {
        pieces[i] = vfl_piece_pop(&lane->inbox);
        lane->taken += cost_of(pieces[i]);
    }
    pthread_mutex_unlock(post->lock);
    return status;
}
