/* `vfl train` and `vfl fit` take the same steps (driver.h), and differ in where their sums come
 * from: a joint computation with the other parties, or all the files at once. A source has one
 * *stage* open at a time: one list of training rows, and the rows that their model is judged on. */
#ifndef VFL_RUN_SOURCE_H
#define VFL_RUN_SOURCE_H

#include "fl/learn/baseline.h"
#include "fl/learn/problem.h"

/* A stage is a fold, by its number, or one of these. */
#define VFL_TRIAL_STAGE (SIZE_MAX - 1)
#define VFL_WHOLE_STAGE SIZE_MAX

#define VFL_MAX_PHASES 12

typedef struct vfl_source_ops vfl_source_ops;

/* A source's own state starts with this. Start it with the first two fields. */
typedef struct {
    const vfl_source_ops *ops;
    const vfl_job *job;

    /* The source sets these when it loads. */
    vfl_dataset *guest; /* of the whole job */
    bool binned;        /* any party has bins */
    bool may_try;       /* a trial is allowed (fl/data/trial.h) */
    char run[VFL_RUN_ID_BYTES];

    /* How far cross-validation has got. A source that resumes sets them when it loads. */
    size_t fits_done;    /* counted by fold, and within a fold by candidate */
    double *fold_losses; /* for the models of core/model/plan.h */
    size_t fold_loss_count;

    size_t candidate; /* the chosen one, once the folds are done */
    vfl_run_record record;
    vfl_phase phases[VFL_MAX_PHASES];
    double started, lap;
    vfl_arena arena;
} vfl_source;

struct vfl_source_ops {
    /* Read the files, join them, and split the rows. */
    vfl_status (*load)(vfl_source *source, vfl_error *err);
    /* Close the last stage, and learn every party's encoder for this one. *guest still has its
     * table. The trial's and the whole job's last until the end. */
    vfl_status (*encode)(vfl_source *source, size_t stage, vfl_dataset **guest, vfl_error *err);
    /* Add any validation files, drop the tables, and get the columns ready for fits. */
    vfl_status (*combine)(vfl_source *source, vfl_error *err);
    /* Fit every outcome. An l2 that is no number is chosen. */
    vfl_status (*fit)(vfl_source *source, vfl_penalty penalty, vfl_error *err);
    /* In a fold: each outcome's mean loss on the held-out rows, weighted as in the fit. */
    vfl_status (*held_out_losses)(vfl_source *source, double *out, vfl_error *err);
    /* In the others: put the model's figures in the record, which has the baseline's. */
    vfl_status (*evaluate)(vfl_source *source, vfl_run_record *record, vfl_error *err);
    /* Write every party's outputs. `alone` is the guest's own model, if the job has hosts. */
    vfl_status (*write)(vfl_source *source, vfl_model *alone, vfl_error *err);
};

/* Note the time since the last phase ended, under this name. */
void vfl_end_phase(vfl_source *source, const char *name);

/* Put the number of passes in the record, and the objective after each, averaged over the outcomes.
 * `histories` has each outcome's objectives; one that finished early keeps its last. */
VFL_MUST_USE vfl_status vfl_record_passes(vfl_run_record *record, vfl_arena *arena,
                                          const vfl_numbers *histories, size_t outcomes,
                                          vfl_error *err);

#endif
