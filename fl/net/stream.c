#include "fl/net/stream.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define BEAT_SECONDS 0.2
#define SUSPECT_SECONDS 10.0       /* of silence, after which a connection is dialled again */
#define TURN_BYTES VFL_CHUNK_BYTES /* in one direction, before the other has its turn */
#define QUIET_STACK ((size_t)1 << 20)

/* What the two ends trade first on each connection. */
typedef struct {
    uint64_t self;     /* random, and new at each start of the rank; the guest's is the session */
    uint64_t known;    /* the peer's `self`, or 0 before the first connection */
    uint64_t received; /* chunks */
    uint64_t resuming; /* whether the rank was started with --resume */
} place;

/* A head and its chunk, if it has one, on their way through the session. */
typedef struct {
    vfl_chunk_head head;
    vfl_chunk *chunk;
    size_t done; /* bytes */
} transfer;

typedef struct {
    vfl_peer_link link;
    bool redialled;
    bool called; /* the peer is a guest whose call we admitted, so its silence counts at once */
    pthread_t thread;
    int bell; /* an eventfd, which wakes the thread */

    /* Under the mailbox's lock. */
    vfl_chunk_queue waiting;
    vfl_line offered;
    vfl_stream_state state;
    bool met, closing;

    /* The thread's own. */
    vfl_line line;
    place ours;
    vfl_chunk_queue unconfirmed;  /* sent, or being sent */
    vfl_chunk *unsent;            /* the first of those that this connection has yet to carry */
    uint64_t confirmed, reported; /* chunks that the peer has; that it knows we have */
    transfer in, out;
    bool writing, blocked, said_last, heard_last;
    double last_beat, silence,
        line_silence; /* the last two: seconds, in all and on this connection */
} stream;

typedef enum {
    IDLE,
    BUSY,
    BROKEN
} progress;

static const char *peer_name(const stream *s, vfl_rank_name *name)
{
    *name = vfl_rank_named(s->link.mailbox->job, s->link.peer);
    return name->text;
}

static bool is_connected(const stream *s)
{
    return vfl_line_is_open(s->line);
}

static void hang_up(stream *s)
{
    vfl_line_close(&s->line);
    vfl_chunk_free(s->in.chunk);
    s->in = s->out = (transfer){0};
    s->writing = s->blocked = false;
}

/* The peer has `count` chunks in all. False if it cannot have. */
static bool confirm(stream *s, uint64_t count)
{
    for (; s->confirmed < count; s->confirmed++) {
        const vfl_chunk *first = s->unconfirmed.first;
        if (first == NULL || first == s->unsent || first == s->out.chunk)
            return false;
        s->said_last = first->head.type == VFL_CHUNK_LAST;
        vfl_chunk_free(vfl_chunk_pop(&s->unconfirmed));
    }
    return s->confirmed == count;
}

/* Move some more of a transfer. */
static progress move(stream *s, transfer *t, bool writing)
{
    const bool in_head = t->done < sizeof t->head;
    uint8_t *at =
        in_head ? (uint8_t *)&t->head + t->done : t->chunk->bytes + (t->done - sizeof t->head);
    const size_t length = sizeof t->head + (in_head ? 0 : t->head.length) - t->done;
    size_t step = 0;

    const vfl_line_state state = vfl_line_move(s->line, at, length, writing, &step);
    t->done += step;
    s->blocked |= state == VFL_LINE_WANTS_WRITE;
    if (state == VFL_LINE_BROKEN)
        return BROKEN;
    return state == VFL_LINE_MOVED ? BUSY : IDLE;
}

/* Choose the next chunk, or a bare head if it is time for one. */
static bool start_writing(stream *s)
{
    const double now = vfl_now();

    if (s->unsent == NULL && now - s->last_beat < BEAT_SECONDS &&
        s->ours.received < s->reported + (s->heard_last ? 1 : 8))
        return false;
    s->out = (transfer){.chunk = s->unsent};
    if (s->unsent != NULL) {
        s->out.head = s->unsent->head;
        s->unsent = s->unsent->next;
    }
    s->out.head.received = s->reported = s->ours.received;
    s->last_beat = now;
    return true;
}

static progress write_some(stream *s)
{
    s->blocked = false;
    for (size_t moved = 0; s->writing || start_writing(s);) {
        const size_t before = s->out.done;
        const progress step = move(s, &s->out, true);
        moved += s->out.done - before;
        s->writing = s->out.done < sizeof s->out.head + s->out.head.length;
        if (!s->writing)
            s->out.chunk = NULL;
        if (step != BUSY || moved >= TURN_BYTES)
            return step;
    }
    const vfl_line_state state = vfl_line_flush(s->line);
    s->blocked = state != VFL_LINE_MOVED;
    return state == VFL_LINE_BROKEN ? BROKEN : IDLE;
}

static void give_up(stream *s, vfl_status status, const vfl_error *err)
{
    pthread_mutex_lock(s->link.mailbox->lock);
    if (!s->heard_last)
        vfl_mailbox_fail(s->link.mailbox, status, err);
    s->state = VFL_STREAM_FINISHED;
    pthread_mutex_unlock(s->link.mailbox->lock);
}

static vfl_status read_head(stream *s, vfl_error *err)
{
    const vfl_chunk_head *head = &s->in.head;
    vfl_rank_name name;

    if (head->length > (head->type == VFL_CHUNK_BEAT ? 0 : VFL_CHUNK_BYTES) ||
        !confirm(s, head->received))
        return vfl_fail(err, VFL_EPROTO,
                        "%s sent a chunk that is malformed, or longer than %zu bytes",
                        peer_name(s, &name), VFL_CHUNK_BYTES);
    if (head->type == VFL_CHUNK_BEAT)
        return VFL_OK;
    if ((s->in.chunk = vfl_chunk_new(VFL_CHUNK_DATA, NULL, head->length)) == NULL)
        return vfl_no_memory(err);
    s->in.chunk->head = *head;
    return VFL_OK;
}

static progress read_some(stream *s)
{
    vfl_error err;

    for (size_t moved = 0; moved < TURN_BYTES;) {
        const size_t before = s->in.done;
        const progress step = move(s, &s->in, false);
        if (step != BUSY)
            return step;
        moved += s->in.done - before;
        s->silence = s->line_silence = 0;
        const vfl_status status = s->in.done == sizeof s->in.head ? read_head(s, &err) : VFL_OK;
        if (status != VFL_OK) {
            give_up(s, status, &err);
            return BROKEN;
        }
        if (s->in.done < sizeof s->in.head || s->in.done < sizeof s->in.head + s->in.head.length)
            continue;
        if (s->in.chunk != NULL) {
            s->ours.received++;
            s->heard_last |= s->in.head.type == VFL_CHUNK_LAST;
            pthread_mutex_lock(s->link.mailbox->lock);
            vfl_mailbox_deliver(&s->link, s->in.chunk);
            pthread_mutex_unlock(s->link.mailbox->lock);
        }
        s->in = (transfer){0};
    }
    return BUSY;
}

/* Go on over a new connection, if both ends are still the ones that began. */
static void adopt(stream *s, vfl_line line)
{
    vfl_mailbox *mailbox = s->link.mailbox;
    vfl_rank_name name;
    place theirs;

    hang_up(s);
    s->unsent = NULL;
    const double patience =
        s->redialled ? fmin(SUSPECT_SECONDS, mailbox->job->timeout) : mailbox->job->timeout;
    const double deadline = vfl_now() + patience;
    const bool traded = vfl_line_write(line, &s->ours, sizeof s->ours, deadline) &&
                        vfl_line_read(line, &theirs, sizeof theirs, deadline);
    if (traded && s->ours.known != 0 && theirs.self != s->ours.known) {
        pthread_mutex_lock(mailbox->lock);
        vfl_mailbox_start_again(mailbox, s->link.peer, theirs.resuming != 0);
        s->state = VFL_STREAM_FINISHED;
        pthread_mutex_unlock(mailbox->lock);
    } else if (traded && (theirs.known == 0 || theirs.known == s->ours.self) &&
               confirm(s, theirs.received)) {
        if (s->ours.known != 0 && !s->heard_last)
            vfl_note(mailbox->notes, "connected to %s again", peer_name(s, &name));
        s->line = line;
        s->ours.known = theirs.self;
        s->unsent = s->unconfirmed.first;
        s->reported = s->ours.received;
        s->silence = s->line_silence = 0;
    }
    if (!is_connected(s))
        vfl_line_close(&line);
}

/* Take what the other threads have left for us. False when the link's work is over. */
static bool collect(stream *s, vfl_line *offered)
{
    vfl_mailbox *mailbox = s->link.mailbox;
    const bool drained =
        !is_connected(s) || (!s->writing && !s->blocked && s->reported == s->ours.received);

    pthread_mutex_lock(mailbox->lock);
    /* A few at a time, so that a failure's last chunk can overtake the rest. */
    for (size_t i = 0; i < 4 && s->waiting.count > 0 && (i > 0 || s->unsent == NULL); i++) {
        vfl_chunk_push(&s->unconfirmed, vfl_chunk_pop(&s->waiting));
        if (s->unsent == NULL)
            s->unsent = s->unconfirmed.last;
    }
    *offered = s->offered;
    s->offered = VFL_NO_LINE;
    s->met = s->ours.known != 0;
    if (s->met && s->link.peer == VFL_GUEST * mailbox->job->shards && mailbox->session == 0)
        mailbox->session = s->ours.known;
    const vfl_stream_state before = s->state;
    if (before == VFL_STREAM_FINISHED || s->closing || s->said_last || (s->heard_last && drained))
        s->state = VFL_STREAM_FINISHED;
    else if (is_connected(s) || vfl_line_is_open(*offered))
        s->state = VFL_STREAM_CONNECTED;
    else
        s->state = s->ours.known != 0 ? VFL_STREAM_BROKEN : VFL_STREAM_NEW;
    const bool going = s->state != VFL_STREAM_FINISHED;
    if (s->state != before || !going)
        pthread_cond_broadcast(&mailbox->changed);
    pthread_mutex_unlock(mailbox->lock);
    return going;
}

static void check_silence(stream *s, double listened, bool broken)
{
    const double timeout = s->link.mailbox->job->timeout;
    vfl_rank_name name;
    vfl_error err;

    s->silence += listened;
    s->line_silence += listened;
    broken |= is_connected(s) && s->redialled &&
              s->line_silence > fmin(SUSPECT_SECONDS, fmax(timeout / 3, 4 * BEAT_SECONDS));
    if (broken) {
        hang_up(s);
        if (s->redialled && !s->heard_last && !s->said_last)
            vfl_note(s->link.mailbox->notes,
                     "lost the connection to %s, and will wait %g s for another",
                     peer_name(s, &name), timeout);
    }
    if ((s->ours.known != 0 || s->called) && s->silence > timeout) {
        vfl_explain(&err,
                    "%s has been silent for %g s, the job's timeout: its process has ended or is "
                    "frozen, or the network is down",
                    peer_name(s, &name), timeout);
        snprintf(err.reason, sizeof err.reason, "%.*s", (int)sizeof err.reason - 1, err.message);
        give_up(s, VFL_EPROTO, &err);
    } else if (broken && !s->redialled && !s->said_last) {
        give_up(s,
                vfl_fail(&err, VFL_EPROTO,
                         "the connection to %s broke, or what it carried was changed on the way",
                         peer_name(s, &name)),
                &err);
    }
}

static void *serve(void *argument)
{
    stream *s = argument;
    vfl_line offered = VFL_NO_LINE;
    eventfd_t rings = 0;

    for (double last_look = vfl_now(); collect(s, &offered); offered = VFL_NO_LINE) {
        const bool fresh = vfl_line_is_open(offered);
        if (fresh)
            adopt(s, offered);
        const bool had_chunks = s->unsent != NULL;
        const progress in = is_connected(s) ? read_some(s) : IDLE;
        const progress out = is_connected(s) && in != BROKEN ? write_some(s) : IDLE;
        const bool settled =
            is_connected(s) && !s->blocked && (had_chunks || s->heard_last || s->said_last);
        if (in == IDLE && out == IDLE && !settled && !fresh) {
            struct pollfd events[] = {{s->bell, POLLIN, 0},
                                      {s->line.socket, s->blocked ? POLLIN | POLLOUT : POLLIN, 0}};
            poll(events, VFL_COUNT(events), (int)(1000 * BEAT_SECONDS));
            if (events[0].revents != 0)
                eventfd_read(s->bell, &rings);
        }
        /* Time for which we were suspended ourselves is not the peer's silence. */
        const double now = vfl_now();
        check_silence(s, fmin(now - last_look, 2 * BEAT_SECONDS), in == BROKEN || out == BROKEN);
        last_look = now;
    }
    vfl_line_close(&offered);
    return NULL;
}

static void send_chunk(vfl_peer_link *link, vfl_chunk *chunk)
{
    stream *s = (stream *)link;

    /* Short messages still go, since the peer may find the same fault in them and say it better. */
    if (chunk->head.type == VFL_CHUNK_LAST && link->mailbox->ending.status != VFL_OK) {
        vfl_chunk_queue all = s->waiting;
        s->waiting = (vfl_chunk_queue){0};
        while (all.count > 0 && all.first->head.length <= VFL_CHUNK_SMALL)
            vfl_chunk_push(&s->waiting, vfl_chunk_pop(&all));
        vfl_chunk_free_all(&all);
    }
    vfl_chunk_push(&s->waiting, chunk);
    if (s->waiting.count == 1)
        eventfd_write(s->bell, 1);
}

static void flush_link(vfl_peer_link *link, double deadline)
{
    stream *s = (stream *)link;

    pthread_mutex_lock(link->mailbox->lock);
    while (s->state != VFL_STREAM_FINISHED && vfl_mailbox_wait(link->mailbox, deadline))
        continue;
    const bool running = !s->closing;
    s->closing = true;
    pthread_mutex_unlock(link->mailbox->lock);
    eventfd_write(s->bell, 1);
    if (running)
        pthread_join(s->thread, NULL);
}

static void free_link(vfl_peer_link *link)
{
    stream *s = (stream *)link;

    flush_link(link, 0);
    hang_up(s);
    vfl_line_close(&s->offered);
    vfl_chunk_free_all(&s->waiting);
    vfl_chunk_free_all(&s->unconfirmed);
    close(s->bell);
    free(s);
}

vfl_status vfl_start_quiet_thread(pthread_t *out, void *(*run)(void *), void *argument,
                                  vfl_error *err)
{
    pthread_attr_t attributes;
    sigset_t all;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, QUIET_STACK);
    const bool started = pthread_attr_setsigmask_np(&attributes, &all) == 0 &&
                         pthread_create(out, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    return started ? VFL_OK : vfl_fail(err, VFL_ENOMEM, "out of memory, or of threads");
}

vfl_status vfl_stream_open(vfl_mailbox *mailbox, size_t peer, bool redialled, vfl_error *err)
{
    static const vfl_transport transport = {send_chunk, flush_link, free_link};
    stream *s = malloc(sizeof *s);

    if (s == NULL)
        return vfl_no_memory(err);
    *s = (stream){.link = {&transport, mailbox, peer},
                  .redialled = redialled,
                  .called = peer == VFL_GUEST * mailbox->job->shards && mailbox->session != 0,
                  .bell = eventfd(0, EFD_CLOEXEC),
                  .offered = VFL_NO_LINE,
                  .line = VFL_NO_LINE,
                  .ours.resuming = mailbox->job->resume};
    randombytes_buf(&s->ours.self, sizeof s->ours.self);
    s->ours.self |= 1;
    if (vfl_rank_party(mailbox->job, mailbox->rank) == VFL_GUEST)
        s->ours.self = mailbox->session;
    const vfl_status status = s->bell >= 0 ? vfl_start_quiet_thread(&s->thread, serve, s, err)
                                           : vfl_fail(err, VFL_EIO, "too many open files");
    if (status == VFL_OK) {
        mailbox->peers[peer].link = &s->link;
    } else {
        s->closing = true;
        free_link(&s->link);
    }
    return status;
}

void vfl_stream_offer(vfl_peer_link *link, vfl_line line)
{
    stream *s = (stream *)link;

    vfl_line_close(&s->offered);
    s->offered = line;
    if (s->state != VFL_STREAM_FINISHED)
        s->state = VFL_STREAM_CONNECTED;
    eventfd_write(s->bell, 1);
}

void vfl_stream_finish(vfl_peer_link *link)
{
    stream *s = (stream *)link;

    s->state = VFL_STREAM_FINISHED;
    eventfd_write(s->bell, 1);
}

bool vfl_stream_has_met(const vfl_peer_link *link)
{
    return ((const stream *)link)->met;
}

vfl_stream_state vfl_stream_state_of(const vfl_peer_link *link)
{
    return ((const stream *)link)->state;
}
