/* One model that the guest serves: the job as it was read with it, and a thread that keeps its
 * look-ups connected to the hosts. */
#ifndef VFL_PREDICT_SERVED_MODEL_H
#define VFL_PREDICT_SERVED_MODEL_H

#include "fl/predict/lookup_queue.h"
#include "fl/predict/lookup_server.h"

#include <signal.h>

#define VFL_START_SECONDS 2.0 /* in which a new model should have met its hosts */

typedef struct vfl_served_model {
    vfl_job *job;
    vfl_predictor predictor; /* it names only the guest's own reasons, and never changes */
    const char *decisions;   /* the path of that log */
    double loaded;           /* when it was */
    vfl_lookup_queue queue;
    vfl_lookup_server *hosts; /* by party, if this process plays them too */
    size_t hosts_started;
    pthread_t thread;
    bool has_thread;
    volatile sig_atomic_t stop;

    /* For rollover.c. */
    size_t users;
    struct vfl_served_model *next_retired;

    pthread_mutex_t lock; /* over the rest */
    vfl_error refusal;    /* a host's last */
    double refused;       /* when that was; 0 if a connection has gone further since */
    vfl_drift all, recent;
    bool drifted; /* by what the recent rows showed */
    vfl_error why_drifted;
} vfl_served_model;

/* Read the job that the arguments name, and its model. On failure *out is NULL. */
VFL_MUST_USE vfl_status vfl_served_model_load(vfl_served_model **out, vfl_names arguments,
                                              vfl_error *err);

/* Start its thread, unless it has one. If that fails, the cause becomes its state's, and the caller
 * may try again. */
void vfl_served_model_connect(vfl_served_model *model);

/* Tell its thread to end, and free it if that has happened. It never waits, so call it until it
 * gives true. */
bool vfl_served_model_try_free(vfl_served_model *model);

/* Unless the hosts are ready, `why` says what stands in the way. */
vfl_hosts_state vfl_served_model_state(vfl_served_model *model, vfl_error *why);

/* Count a request's rows towards its drift. VFL_EINPUT while the latest rows have plainly changed.
 */
VFL_MUST_USE vfl_status vfl_served_model_watch(vfl_served_model *model, const vfl_table *table,
                                               vfl_rows rows, vfl_error *err);

#endif
