#include "fl/net/tcp.h"

#include "fl/job/address.h"

#include <errno.h>
#include <math.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#define HANDSHAKE_SECONDS 10.0
#define MOST_CALLERS 200 /* in their handshakes at once; one more pushes the oldest out */
#define MOST_WARNINGS 50
#define FIRST_PAUSE 0.02 /* seconds between two attempts to dial */
#define LONGEST_PAUSE 1.0
#define SECOND_DIALLER_DELAY 1.5 /* so that two parties seldom dial each other at once */

/* A thread that dials a peer, or answers one caller. */
typedef struct {
    vfl_tcp *tcp;
    pthread_t thread;
    bool started;
    size_t peer;
    char caller[NI_MAXHOST];
    double since;
    int socket; /* under the lock; -1 when it has none */
} worker;

struct vfl_tcp {
    vfl_mailbox *mailbox;
    const vfl_credentials *ours;
    worker listener, callers[MOST_CALLERS];
    /* Under the mailbox's lock. */
    bool closing;
    uint8_t warned[MOST_WARNINGS][16]; /* hashes of what has been said */
    size_t warnings;
    worker diallers[]; /* by party */
};

/* Say each thing once. `detail` does not make it another thing. */
static void warn_once(vfl_tcp *tcp, const char *what, const char *detail, const char *cause)
{
    uint8_t hash[sizeof tcp->warned[0]];

    crypto_generichash(hash, sizeof hash, (const uint8_t *)cause, strlen(cause),
                       (const uint8_t *)what,
                       vfl_min(strlen(what), crypto_generichash_KEYBYTES_MAX));
    pthread_mutex_lock(tcp->mailbox->lock);
    bool fresh = !tcp->closing && tcp->warnings < MOST_WARNINGS;
    for (size_t i = 0; i < tcp->warnings; i++)
        fresh &= memcmp(hash, tcp->warned[i], sizeof hash) != 0;
    if (fresh)
        memcpy(tcp->warned[tcp->warnings++], hash, sizeof hash);
    pthread_mutex_unlock(tcp->mailbox->lock);
    if (fresh)
        vfl_note(tcp->mailbox->notes, "%s %s: %s", what, detail, cause);
}

/* Let others end the worker's waits on this socket. */
static void hold(worker *w, int socket)
{
    pthread_mutex_lock(w->tcp->mailbox->lock);
    w->socket = socket;
    if (w->tcp->closing && socket >= 0)
        shutdown(socket, SHUT_RDWR);
    pthread_mutex_unlock(w->tcp->mailbox->lock);
}

/* Shake hands on the worker's socket, and give it to the peer's link or close it. */
static vfl_status meet(worker *w, int socket, vfl_error *err)
{
    vfl_mailbox *mailbox = w->tcp->mailbox;
    vfl_connection connection;
    const int on = 1;

    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    const vfl_status status = vfl_tls_connect(w->tcp->ours, &connection, socket, w->peer,
                                              vfl_now() + HANDSHAKE_SECONDS, err);
    pthread_mutex_lock(mailbox->lock);
    w->socket = -1;
    const bool wanted = status == VFL_OK && connection.peer % mailbox->job->shards == 0;
    if (wanted)
        vfl_stream_offer(vfl_mailbox_link(mailbox, connection.peer), connection.ssl);
    pthread_mutex_unlock(mailbox->lock);
    if (!wanted) {
        SSL_free(connection.ssl);
        close(socket);
    }
    return status;
}

static vfl_status look_up(struct addrinfo **out, const char *text, int flags, vfl_error *err)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    vfl_address address;

    *out = NULL;
    const int code =
        vfl_address_parse(&address, text)
            ? getaddrinfo(address.host[0] != '\0' ? address.host : NULL, address.port, &hints, out)
            : EAI_NONAME;
    return code == 0 ? VFL_OK : vfl_fail(err, VFL_EIO, "%s", gai_strerror(code));
}

static vfl_status dial_one(worker *w, const struct addrinfo *to, vfl_error *err)
{
    struct pollfd line = {socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                          POLLOUT, 0};
    const int on = 1;
    int cause = 0;
    socklen_t size = sizeof cause;

    /* Or its port, which the system chooses, could keep a party on this machine from listening. */
    if (line.fd < 0 || setsockopt(line.fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        connect(line.fd, to->ai_addr, to->ai_addrlen) != 0)
        cause = errno;
    hold(w, line.fd);
    if (cause == EINPROGRESS) {
        cause = ETIMEDOUT;
        if (poll(&line, 1, (int)(1000 * HANDSHAKE_SECONDS)) > 0)
            getsockopt(line.fd, SOL_SOCKET, SO_ERROR, &cause, &size);
    }
    if (cause == 0)
        return meet(w, line.fd, err);
    hold(w, -1);
    if (line.fd >= 0)
        close(line.fd);
    return vfl_fail(err, VFL_EIO, "%s", strerror(cause));
}

static vfl_status dial(worker *w, const char *address, vfl_error *err)
{
    struct addrinfo *found = NULL;

    VFL_TRY(look_up(&found, address, 0, err));
    vfl_status status = dial_one(w, found, err);
    for (const struct addrinfo *to = found->ai_next; to != NULL && status == VFL_EIO;
         to = to->ai_next)
        status = dial_one(w, to, err);
    freeaddrinfo(found);
    return status;
}

static const char *own_port(const vfl_mailbox *mailbox)
{
    const vfl_job_party *us = &mailbox->job->parties[vfl_rank_party(mailbox->job, mailbox->rank)];

    return us->listen != NULL ? us->listen : us->address;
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
    worker *w = argument;
    vfl_mailbox *mailbox = w->tcp->mailbox;
    const vfl_job_party *party = &mailbox->job->parties[vfl_rank_party(mailbox->job, w->peer)];
    const double least =
        w->peer > mailbox->rank && w->tcp->listener.started ? SECOND_DIALLER_DELAY : 0;
    char what[VFL_MAX_NAME + 32];
    vfl_stream_state state = VFL_STREAM_NEW;
    vfl_error err;

    snprintf(what, sizeof what, "cannot yet reach %s at", party->name);
    for (double pause = 0; (state = await_need(w->tcp, vfl_mailbox_link(mailbox, w->peer),
                                               fmax(least, pause))) != VFL_STREAM_FINISHED;) {
        const vfl_status status = dial(w, party->address, &err);
        if (status == VFL_EINPUT && state == VFL_STREAM_NEW) {
            vfl_mailbox_end(mailbox, status, &err);
            break;
        }
        pause = status == VFL_OK ? FIRST_PAUSE : fmin(1.2 * pause + FIRST_PAUSE, LONGEST_PAUSE);
        if (status != VFL_OK && (status != VFL_EIO || pause > 10 * FIRST_PAUSE))
            warn_once(w->tcp, what, party->address, err.message);
    }
    return NULL;
}

static void *answer(void *argument)
{
    worker *w = argument;
    vfl_error err;

    if (meet(w, w->socket, &err) != VFL_OK)
        warn_once(w->tcp, "dropped a connection from", w->caller, err.message);
    return NULL;
}

static void stop(worker *w)
{
    if (!w->started)
        return;
    pthread_mutex_lock(w->tcp->mailbox->lock);
    if (w->socket >= 0)
        shutdown(w->socket, SHUT_RDWR);
    pthread_mutex_unlock(w->tcp->mailbox->lock);
    pthread_join(w->thread, NULL);
    w->started = false;
}

static vfl_status start(worker *w, void *(*run)(void *), vfl_error *err)
{
    const vfl_status status = vfl_start_quiet_thread(&w->thread, run, w, err);

    w->started = status == VFL_OK;
    return status;
}

/* One that is free, or else the oldest. NULL once we are closing. */
static worker *next_caller(vfl_tcp *tcp)
{
    worker *chosen = tcp->callers;

    pthread_mutex_lock(tcp->mailbox->lock);
    for (worker *w = chosen;
         w < tcp->callers + MOST_CALLERS && chosen->started && chosen->socket >= 0; w++)
        if (!w->started || w->socket < 0 || w->since < chosen->since)
            chosen = w;
    const bool closing = tcp->closing;
    pthread_mutex_unlock(tcp->mailbox->lock);
    return closing ? NULL : chosen;
}

static void *keep_answering(void *argument)
{
    vfl_tcp *tcp = ((worker *)argument)->tcp;
    struct pollfd door = {tcp->listener.socket, POLLIN, 0};
    vfl_error err;

    for (worker *w = NULL; poll(&door, 1, 500) >= 0 && (w = next_caller(tcp)) != NULL;) {
        struct sockaddr_storage from;
        socklen_t size = sizeof from;
        const int socket =
            accept4(door.fd, (struct sockaddr *)&from, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0) {
            poll(NULL, 0, door.revents != 0 ? 10 : 0); /* out of descriptors, until a caller goes */
            continue;
        }
        stop(w);
        *w = (worker){.tcp = tcp, .peer = SIZE_MAX, .since = vfl_now(), .socket = socket};
        getnameinfo((struct sockaddr *)&from, size, w->caller, sizeof w->caller, NULL, 0,
                    NI_NUMERICHOST);
        if (start(w, answer, &err) != VFL_OK)
            close(socket);
    }
    return NULL;
}

/* Gives errno's value. */
static int listen_on(int *out, const struct addrinfo *at)
{
    const int on = 1, off = 0;

    if ((*out = socket(at->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) < 0)
        return errno;
    setsockopt(*out, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (at->ai_family == AF_INET6)
        setsockopt(*out, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (bind(*out, at->ai_addr, at->ai_addrlen) == 0 && listen(*out, SOMAXCONN) == 0)
        return 0;
    const int cause = errno;
    close(*out);
    *out = -1;
    return cause;
}

static vfl_status open_port(vfl_tcp *tcp, const char *address, vfl_error *err)
{
    static const char hint[] = ". If the others reach this machine by an address that is not its "
                               "own, give the party a \"listen\", such as 0.0.0.0:PORT";
    struct addrinfo *found = NULL;
    int cause = EADDRNOTAVAIL;

    if (look_up(&found, address, AI_PASSIVE, err) != VFL_OK)
        return vfl_refuse(err, "it cannot listen on its address", "cannot listen on %s: %s%s",
                          address, err->message, hint);
    for (const struct addrinfo *at = found; at != NULL && cause != 0 && cause != EADDRINUSE;
         at = at->ai_next)
        cause = listen_on(&tcp->listener.socket, at);
    freeaddrinfo(found);
    if (cause == EADDRINUSE)
        return vfl_refuse(err, "its port is busy: the address is already in use",
                          "cannot listen on %s: the port is busy (%s)", address, strerror(cause));
    if (cause != 0)
        return vfl_refuse(err, "it cannot listen on its address", "cannot listen on %s: %s%s",
                          address, strerror(cause), cause == EADDRNOTAVAIL ? hint : "");
    vfl_note(tcp->mailbox->notes, "listening on %s", address);
    return start(&tcp->listener, keep_answering, err);
}

static vfl_status open_links(vfl_mailbox *mailbox, vfl_error *err)
{
    const vfl_job *job = mailbox->job;

    for (size_t rank = vfl_rank_first(job); rank < vfl_rank_end(job); rank += job->shards)
        if (rank != mailbox->rank && own_port(mailbox) == NULL &&
            job->parties[vfl_rank_party(job, rank)].address == NULL)
            return vfl_fail(err, VFL_EINPUT,
                            "neither %s nor %s has an address in this job: of each two parties, at "
                            "least one needs one",
                            vfl_rank_named(job, mailbox->rank).text,
                            vfl_rank_named(job, rank).text);
    for (size_t rank = vfl_rank_first(job); rank < vfl_rank_end(job); rank++) {
        if (vfl_rank_party(job, rank) == vfl_rank_party(job, mailbox->rank))
            continue;
        if (rank % job->shards == 0)
            VFL_TRY(vfl_stream_open(mailbox, rank, true, err));
        mailbox->peers[rank].link = mailbox->peers[rank - rank % job->shards].link;
    }
    return VFL_OK;
}

vfl_status vfl_tcp_open(vfl_tcp **out, vfl_mailbox *mailbox, const vfl_credentials *ours,
                        vfl_error *err)
{
    const vfl_job *job = mailbox->job;
    vfl_tcp *tcp = *out = calloc(1, sizeof *tcp + job->party_count * sizeof(worker));

    if (tcp == NULL)
        return vfl_no_memory(err);
    tcp->mailbox = mailbox;
    tcp->ours = ours;
    tcp->listener = (worker){.tcp = tcp, .socket = -1};
    VFL_TRY(open_links(mailbox, err));
    const vfl_status status =
        own_port(mailbox) != NULL ? open_port(tcp, own_port(mailbox), err) : VFL_OK;
    for (size_t party = 0; party < job->party_count; party++) {
        tcp->diallers[party] = (worker){.tcp = tcp, .peer = party * job->shards, .socket = -1};
        if (job->parties[party].address != NULL &&
            vfl_mailbox_link(mailbox, party * job->shards) != NULL)
            VFL_TRY(start(&tcp->diallers[party], keep_dialling, err));
    }
    return status;
}

void vfl_tcp_close(vfl_tcp *tcp)
{
    if (tcp == NULL)
        return;
    pthread_mutex_lock(tcp->mailbox->lock);
    tcp->closing = true;
    pthread_cond_broadcast(&tcp->mailbox->changed);
    pthread_mutex_unlock(tcp->mailbox->lock);
    stop(&tcp->listener);
    for (size_t i = 0; i < MOST_CALLERS; i++)
        stop(&tcp->callers[i]);
    for (size_t party = 0; party < tcp->mailbox->job->party_count; party++)
        stop(&tcp->diallers[party]);
    if (tcp->listener.socket >= 0)
        close(tcp->listener.socket);
    free(tcp);
}
