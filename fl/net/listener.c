#include "fl/net/listener.h"

#include "fl/net/dial.h"
#include "fl/net/stream.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define MOST_CALLERS 200

typedef struct {
    vfl_caller caller; /* its socket is under the lock, and is -1 once it is kept or closed */
    pthread_t thread;
    bool started;
    bool answered; /* under the lock */
    double since;
} seat;

struct vfl_listener {
    vfl_answer_caller *answer;
    void *context;
    int socket;
    pthread_t thread;
    bool started;
    pthread_mutex_t lock;
    bool closing; /* under the lock */
    seat seats[MOST_CALLERS];
};

void vfl_caller_keep(vfl_caller *caller)
{
    pthread_mutex_lock(&caller->listener->lock);
    caller->socket = -1;
    pthread_mutex_unlock(&caller->listener->lock);
}

static void *answer_caller(void *argument)
{
    seat *s = argument;
    vfl_listener *listener = s->caller.listener;

    listener->answer(listener->context, &s->caller);
    pthread_mutex_lock(&listener->lock);
    if (s->caller.socket >= 0)
        close(s->caller.socket);
    s->caller.socket = -1;
    s->answered = true;
    pthread_mutex_unlock(&listener->lock);
    return NULL;
}

static void vacate(vfl_listener *listener, seat *s)
{
    if (!s->started)
        return;
    pthread_mutex_lock(&listener->lock);
    if (s->caller.socket >= 0)
        shutdown(s->caller.socket, SHUT_RDWR);
    pthread_mutex_unlock(&listener->lock);
    pthread_join(s->thread, NULL);
    s->started = false;
}

/* One that is free, or else the oldest. NULL once we are closing. */
static seat *next_seat(vfl_listener *listener)
{
    seat *chosen = listener->seats;

    pthread_mutex_lock(&listener->lock);
    for (seat *s = chosen; s < listener->seats + MOST_CALLERS; s++) {
        const bool vacant = !s->started || s->answered;
        if (vacant || s->since < chosen->since)
            chosen = s;
        if (vacant)
            break;
    }
    const bool closing = listener->closing;
    pthread_mutex_unlock(&listener->lock);
    return closing ? NULL : chosen;
}

static void *keep_answering(void *argument)
{
    vfl_listener *listener = argument;
    struct pollfd door = {listener->socket, POLLIN, 0};
    const int on = 1;
    vfl_error err;

    for (seat *s = NULL; poll(&door, 1, 500) >= 0 && (s = next_seat(listener)) != NULL;) {
        struct sockaddr_storage from;
        socklen_t size = sizeof from;
        const int socket =
            accept4(door.fd, (struct sockaddr *)&from, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0) {
            poll(NULL, 0, door.revents != 0 ? 10 : 0); /* out of descriptors, until a caller goes */
            continue;
        }
        setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
        vacate(listener, s);
        *s = (seat){.caller = {.listener = listener, .socket = socket}, .since = vfl_now()};
        getnameinfo((struct sockaddr *)&from, size, s->caller.address, sizeof s->caller.address,
                    NULL, 0, NI_NUMERICHOST);
        s->started = vfl_start_quiet_thread(&s->thread, answer_caller, s, &err) == VFL_OK;
        if (!s->started)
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

static vfl_status open_port(int *out, const char *address, vfl_error *err)
{
    static const char hint[] = ". If the others reach this machine by an address that is not its "
                               "own, give the party a \"listen\", such as 0.0.0.0:PORT";
    struct addrinfo *found = NULL;
    int cause = EADDRNOTAVAIL;

    if (vfl_resolve(&found, address, AI_PASSIVE, err) != VFL_OK)
        return vfl_refuse(err, "it cannot listen on its address", "cannot listen on %s: %s%s",
                          address, err->message, hint);
    for (const struct addrinfo *at = found; at != NULL && cause != 0 && cause != EADDRINUSE;
         at = at->ai_next)
        cause = listen_on(out, at);
    freeaddrinfo(found);
    if (cause == EADDRINUSE)
        return vfl_refuse(err, "its port is busy: the address is already in use",
                          "cannot listen on %s: the port is busy (%s)", address, strerror(cause));
    if (cause != 0)
        return vfl_refuse(err, "it cannot listen on its address", "cannot listen on %s: %s%s",
                          address, strerror(cause), cause == EADDRNOTAVAIL ? hint : "");
    return VFL_OK;
}

vfl_status vfl_listener_open(vfl_listener **out, const char *address, vfl_answer_caller *answer,
                             void *context, vfl_error *err)
{
    vfl_listener *listener = *out = calloc(1, sizeof *listener);

    if (listener == NULL)
        return vfl_no_memory(err);
    listener->answer = answer;
    listener->context = context;
    listener->socket = -1;
    pthread_mutex_init(&listener->lock, NULL);
    VFL_TRY(open_port(&listener->socket, address, err));
    VFL_TRY(vfl_start_quiet_thread(&listener->thread, keep_answering, listener, err));
    listener->started = true;
    return VFL_OK;
}

void vfl_listener_close(vfl_listener *listener)
{
    if (listener == NULL)
        return;
    pthread_mutex_lock(&listener->lock);
    listener->closing = true;
    pthread_mutex_unlock(&listener->lock);
    if (listener->started) {
        shutdown(listener->socket, SHUT_RDWR);
        pthread_join(listener->thread, NULL);
    }
    for (seat *s = listener->seats; s < listener->seats + MOST_CALLERS; s++)
        vacate(listener, s);
    if (listener->socket >= 0)
        close(listener->socket);
    free(listener);
}
