/* The models that the job's must beat on the held-out rows: the guest's own (baseline.h), a model
 * of the guest's columns in bins, and the score in guest.incumbent. The last two are worked out
 * on a thread of their own, which also finds how far the guest's columns drift in those rows.
 * Where no rows are held out, nothing is done. */
#ifndef VFL_LEARN_CHALLENGERS_H
#define VFL_LEARN_CHALLENGERS_H

#include "fl/data/dataset.h"
#include "fl/output/output.h"

#include <pthread.h>

/* Start it as {0}. From its start until it is finished or freed, it must not move, and the guest's
 * labels and rows must not change. */
typedef struct {
    vfl_dataset *guest; /* NULL if there is nothing to do */
    const vfl_table *training_table, *held_out_table;
    const double *incumbent;         /* its cells in the held-out rows, or NULL */
    double *scores[VFL_CHALLENGERS]; /* each may be NULL */
    double figures[VFL_CHALLENGERS]; /* the family's main one, signed so that higher is better */
    double *drift;
    int threads;
    vfl_arena arena;
    bool running;
    pthread_t thread;
    vfl_status status;
    vfl_error error;
} vfl_challengers;

/* While the guest still has its data file's table. From now on, it keeps the tables that it drops,
 * until the thread is done with them. */
void vfl_challengers_prepare(vfl_challengers *self, vfl_dataset *guest);

/* Once the held-out rows are encoded. It puts the segments in the record, and refuses those and an
 * incumbent that cannot be read. */
VFL_MUST_USE vfl_status vfl_challengers_start(vfl_challengers *self, vfl_run_record *record,
                                              vfl_error *err);

/* Wait for it, and put the scores and the best challenger in the record, which has the baseline. */
VFL_MUST_USE vfl_status vfl_challengers_finish(vfl_challengers *self, vfl_run_record *record,
                                               vfl_error *err);

/* Call it before the dataset is freed, and after the record has been used. */
void vfl_challengers_free(vfl_challengers *self);

#endif
