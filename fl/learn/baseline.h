/* What the guest can do without any host: the job's model on its own columns. One such model learns
 * from the joined rows, and shows what the hosts add. If the guest has other rows, a second learns
 * from those too, and scores the ids that a host lacks. They are fitted on a thread of their own,
 * and on the CPU. */
#ifndef VFL_LEARN_BASELINE_H
#define VFL_LEARN_BASELINE_H

#include "fl/learn/models.h"

#include <pthread.h>

/* One model on the guest's own columns. */
typedef struct {
    const vfl_sign *signs;
    double l2;
    bool converged;
    double *w;                     /* outcome after outcome */
    double *training, *validation; /* the scores */
} vfl_lone_fit;

/* Start it as {0}. From its start until it is finished or freed, it must not move, and the guest's
 * labels and encoded rows must not change. */
typedef struct {
    vfl_dataset *guest;
    /* All the guest's rows, the joined ones first. It has no encoder if there are no others. */
    vfl_dataset all_guest_rows;
    vfl_coverage coverage;
    double l2, l1;
    int threads;
    vfl_lone_fit joined, whole; /* of those two datasets */
    vfl_model model;
    vfl_notes unspoken;
    vfl_arena arena;
    bool running;
    pthread_t thread;
    vfl_status status;
    vfl_error error;
} vfl_baseline;

/* While the guest still has its data file's table. */
VFL_MUST_USE vfl_status vfl_baseline_prepare(vfl_baseline *baseline, vfl_dataset *guest,
                                             vfl_error *err);

/* `l2` may be VFL_L2_AUTO. */
VFL_MUST_USE vfl_status vfl_baseline_start(vfl_baseline *baseline, double l2, double l1,
                                           vfl_error *err);

/* Wait for it. Put its scores and the guest's targets in the record, and make baseline->model. */
VFL_MUST_USE vfl_status vfl_baseline_finish(vfl_baseline *baseline, vfl_run_record *record,
                                            const char *run, vfl_error *err);

/* Call it before the dataset is freed, and after the record has been used. */
void vfl_baseline_free(vfl_baseline *baseline);

#endif
