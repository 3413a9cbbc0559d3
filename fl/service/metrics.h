/* Figures for Prometheus, in version 0.0.4 of its text format. Declare a metric, and then write all
 * its samples before the next is declared. The caller keeps the counts, and any lock over them. */
#ifndef VFL_SERVICE_METRICS_H
#define VFL_SERVICE_METRICS_H

#include <stdint.h>
#include <stdio.h>

/* Label names and values by turns. A value may be any text. */
#define VFL_LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* `type` is "counter", "gauge" or "histogram". */
void vfl_metric_declare(FILE *out, const char *name, const char *type, const char *help);

/* `labels` is NULL, or from VFL_LABELS. */
void vfl_metric_sample(FILE *out, const char *name, const char *const *labels, double value);

/* Both, for a metric with one sample and no labels. */
void vfl_metric_single(FILE *out, const char *name, const char *type, const char *help,
                       double value);

#define VFL_DURATION_BUCKETS 13

/* A histogram of durations, from a millisecond to ten seconds. Start it as {0}. */
typedef struct {
    uint64_t counts[VFL_DURATION_BUCKETS + 1]; /* the last is of those that were longer */
    double sum;
} vfl_durations;

void vfl_durations_add(vfl_durations *durations, double seconds);
void vfl_metric_durations(FILE *out, const char *name, const char *const *labels,
                          const vfl_durations *durations);

/* The release, and this process's memory and processor time, under their usual names. */
void vfl_metrics_of_process(FILE *out);

#endif
