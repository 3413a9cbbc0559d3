/* What every party does at the start and at the end of `vfl train`. */
#ifndef VFL_RUN_ATTEMPT_H
#define VFL_RUN_ATTEMPT_H

#include "fl/data/dataset.h"
#include "fl/mpc/checkpoint.h"
#include "fl/mpc/session.h"
#include "fl/output/files.h"
#include "fl/output/output.h"

/* It must not move. */
typedef struct {
    vfl_party party;
    vfl_session session;
    vfl_folder_lock lock;
    vfl_dataset data; /* a data party's */
    vfl_origin origin;
    char run[VFL_RUN_ID_BYTES];
    vfl_checkpoint checkpoint;
    uint64_t progress; /* the passes that the guest had saved when this attempt began */
} vfl_attempt;

/* Close it even if this fails. */
VFL_MUST_USE vfl_status vfl_attempt_open(vfl_attempt *out, const vfl_job *job, vfl_net *net,
                                         vfl_notes *notes, vfl_error *err);
void vfl_attempt_close(vfl_attempt *attempt);

/* For a party that is started apart: start its GPU, if it is likely to use one. */
void vfl_attempt_warm_up(const vfl_job *job);

/* Read our file, and agree on the run's id and on any checkpoint. It chooses the device. */
VFL_MUST_USE vfl_status vfl_attempt_begin(vfl_attempt *attempt, vfl_error *err);

/* At a data party: find the common rows, as data.joined. */
VFL_MUST_USE vfl_status vfl_attempt_join(vfl_attempt *attempt, vfl_error *err);

/* Once the guest has asked for the end. A data party gives its model, and a record that is filled
 * in but for what the attempt knows. No party replaces its old outputs until all have their new
 * ones on the disk. */
VFL_MUST_USE vfl_status vfl_attempt_end(vfl_attempt *attempt, const vfl_model *model,
                                        vfl_run_record *record, double started, vfl_error *err);

#endif
