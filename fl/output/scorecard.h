/* Points, and the tables of bins. */
#ifndef VFL_OUTPUT_SCORECARD_H
#define VFL_OUTPUT_SCORECARD_H

#include "core/encode/bins.h"
#include "fl/job/job.h"
#include "fl/output/model.h"

#include <stdio.h>

/* What is added to the guest's score, so that the model's odds fit guest.event_rate. */
double vfl_recalibration(const vfl_job *job, const vfl_model *model);

/* The points of a whole score, and those that a part of one adds. */
double vfl_points(const vfl_job *job, double score);
double vfl_part_points(const vfl_job *job, double part);

/* What the guest's scorecard starts with. */
double vfl_base_points(const vfl_job *job, const vfl_model *model);

/* A host's bin, as a guest knows it that has the counts but no names. Columns and bins count
 * from 1. */
typedef struct {
    size_t host, column, bin;
    vfl_bin_summary counts; /* with no label */
} vfl_host_bin;

typedef struct {
    size_t count;
    vfl_host_bin *items;
} vfl_host_bins;

void vfl_write_host_bins(FILE *csv, const vfl_job *job, vfl_host_bins bins);

/* The caller checks `arena`. */
void vfl_write_bins(FILE *csv, vfl_arena *arena, const vfl_encoder *encoder);
void vfl_write_scorecard(FILE *csv, vfl_arena *arena, const vfl_job *job, const vfl_model *model);

/* The same for the hosts that disclose their models to this guest, and whether there are any. */
bool vfl_has_host_scorecard(const vfl_job *job, const vfl_model *model);
void vfl_write_host_scorecard(FILE *csv, vfl_arena *arena, const vfl_job *job,
                              const vfl_model *model);

#endif
