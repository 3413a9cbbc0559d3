/* What the counts of events say of one column: which of its fine bins to merge, which way its trend
 * goes, each bin's weight of evidence, and whether it is worth keeping.
 *
 * It works on the column's outline and counts alone. So a guest that has a host's counts, but not
 * its names, cuts or levels, comes to the same verdict as a party that has them all. */
#ifndef VFL_ENCODE_MERGE_H
#define VFL_ENCODE_MERGE_H

#include "core/encode/encoder.h"

/* The most intervals that a number has. */
#define VFL_MAX_INTERVALS ((size_t)3 * VFL_MAX_BINS)

/* The weight of the rows in each of some bins, and of the events among them. */
typedef struct {
    size_t bins;
    double *weights, *events;
} vfl_bin_counts;

/* A column's shape, with no names, cuts or levels. The last four fields are 0 or 1. */
typedef struct {
    uint32_t features, ordered; /* the second are the first of those: its steps or ramps */
    uint32_t bins, intervals;   /* the second are the first of those, in increasing order */
    uint32_t base;              /* the bin in which every feature is 0 */
    uint32_t basis;             /* its columns in the basis, which start with its bins */
    uint32_t trend;             /* a vfl_sign */
    uint32_t binned;            /* its features are made of its bins, unlike a plain number's */
    uint32_t text;              /* its bins are levels, which have no order */
    uint32_t fine;              /* its bins wait to be merged, as under "bins": "auto" */
    uint32_t finds_trend;       /* "monotone": "auto" */
} vfl_column_outline;

typedef struct {
    double min_bin_share, min_iv;
    bool woe;     /* the party's binning, whose weights of evidence must keep to the trend */
    double rows;  /* that were counted, whatever their weights */
    double noise; /* the deviation of any noise on each count of events */
} vfl_bin_terms;

typedef enum {
    VFL_COLUMN_KEPT,
    VFL_COLUMN_WEAK, /* its information value is under min_iv */
    VFL_COLUMN_FLAT, /* its bins have all merged into one */
} vfl_column_fate;

#define VFL_WHY_FLAT                                                                               \
    "no bins that min_bin_share and monotone allow differ enough in their rates of events"

/* The caller gives `homes` and `woe` room for each bin. */
typedef struct {
    uint32_t *homes; /* the first bin of those that each is merged with */
    double *woe;     /* of each bin's home */
    vfl_sign trend;
    double iv;
    vfl_column_fate fate;
} vfl_bin_verdict;

/* Merged bins' counts move to their homes, and all are put within their bounds. False when memory
 * runs out. */
bool vfl_judge_bins(vfl_bin_verdict *out, vfl_bin_counts counts, vfl_column_outline column,
                    vfl_bin_terms terms);

#endif
