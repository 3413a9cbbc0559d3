/* What a party writes, all of it under OUTPUT/NAME/. A file appears whole or not at all. */
#ifndef VFL_OUTPUT_OUTPUT_H
#define VFL_OUTPUT_OUTPUT_H

#include "core/metrics/metrics.h"
#include "fl/job/job.h"
#include "fl/output/model.h"

/* The guest's view of some scored rows. Scores are on the link's scale, with any exposure in them,
 * and outcome k's start at k * target.rows. */
typedef struct {
    vfl_target target;
    const double *scores;       /* NULL in training, which opens none */
    const vfl_metrics *metrics; /* and has these instead */
    const double *baseline;     /* the guest-only model's; may be NULL */
} vfl_scored;

/* One pair of penalties in cross-validation: the held-out mean loss, and its standard error over
 * the folds. */
typedef struct {
    double l2, l1, loss, loss_error;
    bool chosen;
} vfl_candidate;

typedef struct {
    const char *name;
    double seconds;
} vfl_phase;

/* How a run went. A host fills in what it knows: not the loss, the scores or the candidates. */
typedef struct {
    bool federated;         /* false for `vfl fit` */
    vfl_layout_kind layout; /* the one that training took; the job names the protocol */
    size_t rows;            /* joined, with any that were held out */
    size_t passes;      /* evaluations of the gradient, on all the training rows or on a sample */
    double full_passes; /* the rows evaluated in all, divided by `rows` */
    bool converged;
    vfl_numbers loss;    /* the objective after each pass, averaged over the outcomes */
    vfl_scored training; /* its target has no rows at a host */
    vfl_scored validation;
    size_t candidate_count;
    const vfl_candidate *candidates;
    const char *device, *back_end, *hardware;
    double total_seconds, pass_seconds; /* the second is the median pass */
    size_t phase_count;
    const vfl_phase *phases;
    uint64_t bytes_sent; /* by all parties */
    const vfl_notes *notes;
} vfl_run_record;

/* Write predictions.csv for `rows` of the guest's file, which `scored` follows, and unmatched.csv
 * for its other ids, both in the file's order; with labels, also prediction_summary.json. */
VFL_MUST_USE vfl_status vfl_output_predictions(const vfl_job *job, const vfl_model *model,
                                               vfl_ids ids, vfl_rows rows, const vfl_scored *scored,
                                               vfl_notes *notes, vfl_error *err);

#endif
