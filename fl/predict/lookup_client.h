/* The serving guest's side of the look-ups. Requests on any thread wait here, and the one thread
 * that speaks to the hosts takes all that wait in one round. */
#ifndef VFL_PREDICT_LOOKUP_CLIENT_H
#define VFL_PREDICT_LOOKUP_CLIENT_H

#include "fl/predict/score_table.h"

#include <pthread.h>

#define VFL_MOST_REQUEST_ROWS 1000

typedef struct {
    pthread_mutex_t
        lock; /* over all of it, but that the scorer may be read between entering and leaving */
    pthread_cond_t changed;
    vfl_scorer scorer;
    vfl_stance stances[VFL_MAX_PARTIES];
    bool connected;
    double answered; /* when the hosts last did */
    size_t visitors;
    struct vfl_errand *waiting;
    vfl_shelf *shelves[VFL_MAX_PARTIES];
    double drift[VFL_MAX_PARTIES];
} vfl_desk;

/* It lasts until the process ends. With no hosts it is ready at once, and is not run. */
VFL_MUST_USE vfl_status vfl_desk_start(vfl_desk *out, const vfl_job *job, vfl_error *err);

/* Speak to the hosts until that fails. */
VFL_MUST_USE vfl_status vfl_desk_run(vfl_desk *desk, vfl_party *party, vfl_error *err);

/* False, and there is no leaving, if a host is away. */
bool vfl_desk_enter(vfl_desk *desk);
void vfl_desk_leave(vfl_desk *desk);

/* Add the hosts' parts to the guest's, for each of the ids, and say which of them all the hosts
 * hold. VFL_EPROTO if a host is away, and VFL_EINPUT if one has reached its cap. */
VFL_MUST_USE vfl_status vfl_desk_look_up(vfl_desk *desk, vfl_arena *arena, vfl_names ids,
                                         vfl_predicted *own, bool *matched, vfl_error *err);

#endif
