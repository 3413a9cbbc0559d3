/* Making a TCP connection to another party. */
#ifndef VFL_NET_DIAL_H
#define VFL_NET_DIAL_H

#include "fl/job/job.h"

#include <netdb.h>

typedef struct {
    const vfl_job *job;
    void *context;
    /* Told of each socket before any wait on it, and of -1 before it is closed, so that another
     * thread can end the wait by shutting it down. */
    void (*hold)(void *context, int socket);
    /* Takes a connected socket, which does not block. After VFL_EIO, the next address is tried. */
    vfl_status (*meet)(void *context, int socket, vfl_error *err);
} vfl_dialler;

/* Try each of the addresses that HOST:PORT stands for, or ask the job's proxy for it. */
VFL_MUST_USE vfl_status vfl_dial(const vfl_dialler *dialler, const char *address, vfl_error *err);

/* getaddrinfo for HOST:PORT, with its `flags`. The caller frees *out with freeaddrinfo. */
VFL_MUST_USE vfl_status vfl_resolve(struct addrinfo **out, const char *address, int flags,
                                    vfl_error *err);

#endif
