/* Which model the serving guest answers with. A new one is loaded beside the current one, and takes
 * over once its hosts are ready. A request keeps the model that it began with, so none fails.
 *
 * Any thread may borrow models. One thread calls the other functions. */
#ifndef VFL_PREDICT_ROLLOVER_H
#define VFL_PREDICT_ROLLOVER_H

#include "fl/predict/served_model.h"

typedef struct {
    vfl_served_model *current;
    vfl_served_model *next;       /* one that waits for its hosts, or NULL */
    uint64_t loads, failed_loads; /* since the first, which does not count */
    bool last_failed;
    vfl_error failure; /* if so */
} vfl_served_models;

typedef struct {
    pthread_mutex_t lock; /* over `models`, and each model's users */
    vfl_served_models models;
    vfl_served_model *retired; /* a list of those that have yet to be freed */
    vfl_error said[2];         /* what the log last had of the current model, and of the next */
} vfl_rollover;

/* It takes the model. */
void vfl_rollover_start(vfl_rollover *out, vfl_served_model *first);

/* Read the job and its model again. A failure is logged, and the current model stays. Either way,
 * any model that was waiting is dropped. */
void vfl_rollover_load(vfl_rollover *rollover, vfl_names arguments);

/* Call it several times a second. It connects the models, lets the next take over, frees the old,
 * and logs each change. */
void vfl_rollover_advance(vfl_rollover *rollover);

/* Once nothing borrows any more, end every model's connection. False if that takes too long, and
 * some of their threads still run. */
bool vfl_rollover_stop(vfl_rollover *rollover);

/* The models last until they are given back. */
vfl_served_models vfl_rollover_borrow(vfl_rollover *rollover);
void vfl_rollover_give_back(vfl_rollover *rollover, const vfl_served_models *borrowed);

#endif
