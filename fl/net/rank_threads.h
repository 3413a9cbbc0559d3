/* The ranks that one process plays, each on a thread, from hello to goodbye. */
#ifndef VFL_NET_RANK_THREADS_H
#define VFL_NET_RANK_THREADS_H

#include "fl/net/launch.h"
#include "fl/net/message.h"

#include <signal.h>

typedef struct vfl_rank_threads vfl_rank_threads;

/* One of them: a *member*. */
typedef struct {
    vfl_rank_threads *ranks;
    vfl_rank_name name;
    vfl_notes notes;
    vfl_net net;
    pthread_t thread;
    bool started;
    bool returned; /* under the lock, like the next two */
    vfl_status status;
    vfl_error error;
} vfl_rank_thread;

struct vfl_rank_threads {
    const vfl_job *job;
    const vfl_command *command;
    const char *channels; /* what protects the messages, for a note; NULL for no note */
    bool one_terminal;    /* the ranks share one, so only the guest prints that note */
    pthread_mutex_t lock;
    size_t count;
    vfl_rank_thread *members;
};

/* Give ranks `first` to `first + count - 1` their mailboxes, linked to each other. Free them even
 * if this fails. */
VFL_MUST_USE vfl_status vfl_rank_threads_open(vfl_rank_threads *out, const vfl_job *job,
                                              const vfl_command *command, size_t first,
                                              size_t count, vfl_error *err);

/* Let a party's other shards reach the other parties through its first, which has this rank. */
void vfl_rank_threads_route(vfl_rank_threads *ranks, size_t first);

/* Start the members, once their other links are in place. */
void vfl_rank_threads_start(vfl_rank_threads *ranks);

/* Wait until every member has returned, which gives true, or until `grace` seconds after the job
 * has failed. It fails as soon as *interrupted is set. */
bool vfl_rank_threads_wait(vfl_rank_threads *ranks, double grace,
                           const volatile sig_atomic_t *interrupted);

/* How the job ended, in the words of the rank that knows best. */
vfl_status vfl_rank_threads_result(vfl_rank_threads *ranks, const char **speaker, vfl_error *err);

/* Only when every member has returned, or none has started. */
void vfl_rank_threads_free(vfl_rank_threads *ranks);

#endif
