/* What the parties write after `vfl predict`. */
#ifndef VFL_OUTPUT_PREDICTIONS_H
#define VFL_OUTPUT_PREDICTIONS_H

#include "core/encode/drift.h"
#include "core/model/reasons.h"
#include "fl/output/output.h"

/* Some rows' scores, outcome after outcome, and guest.reasons reasons for each row. */
typedef struct {
    vfl_rows rows; /* of the file */
    vfl_target target;
    double *scores;
    vfl_reason *reasons;
} vfl_predicted;

typedef struct {
    const vfl_job *job;
    const vfl_model *model;
    vfl_ids ids;
    vfl_predicted matched, alone; /* the second by the guest's own model */
    vfl_names reasons;
    const double *drift; /* each data party's, in sum, by its number */
    vfl_origin *origin;
} vfl_predictions;

/* predictions.csv, and unmatched.csv for the ids that a host lacks, both in the file's order;
 * prediction_record.json; and with labels, prediction_summary.json. */
VFL_MUST_USE vfl_status vfl_output_predictions(const vfl_predictions *all, vfl_notes *notes,
                                               vfl_error *err);

/* Any party's drift.csv. It warns of the columns that have shifted. */
VFL_MUST_USE vfl_status vfl_output_drift(const vfl_job *job, const char *party,
                                         const vfl_drift *drift, vfl_notes *notes, vfl_error *err);

/* A row's probability or mean, or with several classes the likeliest's number. */
double vfl_prediction_at(const vfl_labels *labels, const vfl_predicted *predicted, size_t row);

#endif
