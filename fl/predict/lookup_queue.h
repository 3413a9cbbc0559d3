/* The serving guest's requests for one model wait here, on any thread. The one thread that speaks
 * to the hosts takes all that wait in one round. */
#ifndef VFL_PREDICT_LOOKUP_QUEUE_H
#define VFL_PREDICT_LOOKUP_QUEUE_H

#include "fl/predict/predictor.h"

#include <pthread.h>

#define VFL_MOST_REQUEST_ROWS 1000

typedef enum {
    VFL_HOSTS_AWAY,
    VFL_HOSTS_LOADING, /* they are sending their first tables */
    VFL_HOSTS_READY,
} vfl_hosts_state;

typedef struct {
    const vfl_predictor *predictor;
    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t changed;
    vfl_hosts_state state;
    bool has_been_ready;
    /* A copy of the predictor that borrows its model, and knows what the hosts said of their
     * reasons on this connection. */
    vfl_predictor met;
    double answered; /* when the hosts last did */
    double patience; /* seconds for which they may then be silent */
    size_t visitors;
    struct vfl_waiting_request *waiting;
    double drift[VFL_MAX_PARTIES]; /* of each host's file; NaN until it has said */
} vfl_lookup_queue;

/* For a message that cannot tell which of several hosts is at fault. */
static inline const char *vfl_hosts_name(const vfl_job *job)
{
    return job->party_count == VFL_FIRST_HOST + 1 ? job->parties[VFL_FIRST_HOST].name : "a host";
}

/* With no hosts it is ready at once, and is not run. */
void vfl_lookup_queue_start(vfl_lookup_queue *out, const vfl_predictor *predictor);

/* Speak to the hosts until that fails. It may then be run again, on another connection. */
VFL_MUST_USE vfl_status vfl_lookup_queue_run(vfl_lookup_queue *queue, vfl_party *party,
                                             vfl_error *err);

/* Hosts that have been silent for too long count as away. */
vfl_hosts_state vfl_lookup_queue_state(vfl_lookup_queue *queue);
bool vfl_lookup_queue_has_been_ready(vfl_lookup_queue *queue);
double vfl_lookup_queue_drift(vfl_lookup_queue *queue, size_t host);

/* The predictor that names the hosts' reasons, which lasts until the caller leaves. NULL, and there
 * is no leaving, unless the hosts are ready. */
const vfl_predictor *vfl_lookup_queue_enter(vfl_lookup_queue *queue);
void vfl_lookup_queue_leave(vfl_lookup_queue *queue);

/* Between those two, wait for the hosts' part of these ids' scores. VFL_EPROTO if a host is away or
 * cannot answer, and VFL_EINPUT if one has reached its cap. */
VFL_MUST_USE vfl_status vfl_look_up(vfl_lookup_queue *queue, vfl_host_scores out, vfl_names ids,
                                    vfl_error *err);

#endif
