/* A TCP port, and a thread for each caller who has yet to prove who it is. When too many are in
 * their handshakes at once, one more pushes the oldest out. */
#ifndef VFL_NET_LISTENER_H
#define VFL_NET_LISTENER_H

#include "core/base/error.h"

#include <netdb.h>

typedef struct vfl_listener vfl_listener;

typedef struct {
    vfl_listener *listener;
    int socket; /* it does not block */
    char address[NI_MAXHOST];
} vfl_caller;

/* Runs on the caller's thread. The socket may be shut down at any time, and is closed afterwards,
 * unless it is kept. */
typedef void vfl_answer_caller(void *context, vfl_caller *caller);

/* The socket is now the answering function's to close. */
void vfl_caller_keep(vfl_caller *caller);

/* VFL_EINPUT if the address cannot be had. Close *out even then. */
VFL_MUST_USE vfl_status vfl_listener_open(vfl_listener **out, const char *address,
                                          vfl_answer_caller *answer, void *context, vfl_error *err);

/* It waits for the answering functions to return. Accepts NULL. */
void vfl_listener_close(vfl_listener *listener);

#endif
