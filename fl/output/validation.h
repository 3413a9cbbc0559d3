/* The guest's tables for a validator: cut-offs, segments and stability. */
#ifndef VFL_OUTPUT_VALIDATION_H
#define VFL_OUTPUT_VALIDATION_H

#include "fl/output/results.h"

#include <stdio.h>

/* A band of the judged rows. Rows and events are sums of weights. */
typedef struct {
    /* Its ends, on the link's scale and with any recalibration. The outer ones are infinite. */
    double safest, riskiest;
    double rows, events;
    double predicted; /* the mean probability, without the recalibration */
    /* The share of the rows in this band and the safer ones, and their rate of events. */
    double accepted, event_rate;
} vfl_cutoff;

/* Gives their number: 0 unless the label has two classes. The safest band comes first. */
size_t vfl_cutoffs(vfl_cutoff out[VFL_BINS], const vfl_results *results);

/* The stability index of the score between the training and the held-out rows, or NaN. */
double vfl_results_stability(const vfl_results *results);
bool vfl_stability_is_exact(const vfl_results *results);

/* The mean label and prediction of a segment, by its place among the slices. Each may be NaN. */
typedef struct {
    double observed, predicted;
} vfl_segment_means;

vfl_segment_means vfl_means_of_segment(const vfl_results *results, size_t slice);

void vfl_write_cutoffs(FILE *csv, const vfl_results *results);
void vfl_write_segments(FILE *csv, const vfl_results *results);
void vfl_write_stability(FILE *csv, const vfl_results *results);

#endif
