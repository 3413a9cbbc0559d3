/* The guest's report of each pass: one line that is redrawn on a terminal, or a line each in a log.
 */
#ifndef VFL_RUN_PROGRESS_H
#define VFL_RUN_PROGRESS_H

#include <stdbool.h>
#include <stddef.h>

#define VFL_TIMED_PASSES 255

typedef struct {
    bool terminal;
    size_t passes;                    /* timed so far */
    double last;                      /* when the last pass ended */
    double seconds[VFL_TIMED_PASSES]; /* of the latest ones */
} vfl_progress;

void vfl_progress_start(vfl_progress *progress);

/* `passes_left` is an estimate, and 0 after the last pass. */
void vfl_progress_pass(vfl_progress *progress, size_t pass, double loss, double passes_left);

/* The median time of a pass, or NaN before the first. */
double vfl_progress_median(const vfl_progress *progress);

#endif
