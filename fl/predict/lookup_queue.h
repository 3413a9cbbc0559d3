/* The serving guest's requests wait here, on any thread. The one thread that speaks to the hosts
 * takes all that wait in one round. */
#ifndef VFL_PREDICT_LOOKUP_QUEUE_H
#define VFL_PREDICT_LOOKUP_QUEUE_H

#include "fl/predict/predictor.h"

#include <pthread.h>

#define VFL_MOST_REQUEST_ROWS 1000

typedef struct {
    /* Over all of it, but that the predictor may be read between entering and leaving. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    vfl_predictor predictor;
    bool connected;
    double answered; /* when the hosts last did */
    double patience; /* seconds for which they may then be silent */
    size_t visitors;
    struct vfl_waiting_request *waiting;
    double drift[VFL_MAX_PARTIES];
} vfl_lookup_queue;

/* It lasts until the process ends. With no hosts it is ready at once, and is not run. */
VFL_MUST_USE vfl_status vfl_lookup_queue_start(vfl_lookup_queue *out, const vfl_job *job,
                                               vfl_error *err);

/* Speak to the hosts until that fails. */
VFL_MUST_USE vfl_status vfl_lookup_queue_run(vfl_lookup_queue *queue, vfl_party *party,
                                             vfl_error *err);

/* False, and there is no leaving, if a host is away. */
bool vfl_lookup_queue_enter(vfl_lookup_queue *queue);
void vfl_lookup_queue_leave(vfl_lookup_queue *queue);

/* Wait for the hosts' part of these ids' scores. VFL_EPROTO if a host is away, and VFL_EINPUT if
 * one has reached its cap. */
VFL_MUST_USE vfl_status vfl_look_up(vfl_lookup_queue *queue, vfl_host_scores out, vfl_names ids,
                                    vfl_error *err);

#endif
