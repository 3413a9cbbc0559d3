/* The trial of fl/data/trial.h, under encryption. It is rough, and keeps no checkpoints. */
#ifndef VFL_RUN_TRIAL_H
#define VFL_RUN_TRIAL_H

#include "fl/learn/fit.h"

/* Start it as {0}. It must not move. */
typedef struct {
    vfl_notes unspoken;
    vfl_dataset data;
    vfl_baseline baseline;
    vfl_run_record record;
} vfl_trial;

/* Every rank calls it, while the job's own stage is open and its dataset has its table. It holds a
 * trial if one is needed and possible, and puts that in the record. */
VFL_MUST_USE vfl_status vfl_trial_hold(vfl_trial *trial, vfl_run_record *record, vfl_stage *own,
                                       vfl_penalty penalty, vfl_error *err);

/* After the record has been used. */
void vfl_trial_free(vfl_trial *trial);

#endif
