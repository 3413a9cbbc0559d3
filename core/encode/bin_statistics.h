/* What an encoder must learn from the guest's weights and labels, which its owner may not see. It
 * lays the rows out as a matrix S, and takes back S' times those. */
#ifndef VFL_ENCODE_BIN_STATISTICS_H
#define VFL_ENCODE_BIN_STATISTICS_H

#include "core/encode/encoder.h"

typedef enum {
    VFL_STATISTICS_MOMENTS, /* for weighted means and scales */
    VFL_STATISTICS_BINS,    /* a 0/1 column for each bin, if the job gave any */
    VFL_STATISTICS_BASIS,   /* those and more, from which every feature is a linear combination */
} vfl_statistics_kind;

/* All its columns are sparse, with no centre. Free `out` even if this fails. */
VFL_MUST_USE vfl_status vfl_statistics_matrix(vfl_matrix *out, const vfl_encoder *encoder,
                                              vfl_statistics_kind bin_statistics,
                                              const vfl_table *table, vfl_rows rows,
                                              vfl_error *err);

/* `means` is S' times weights that add up to 1. */
VFL_MUST_USE vfl_status vfl_statistics_take_moments(vfl_encoder *encoder, const double *means,
                                                    vfl_error *err);

/* The weight of the rows in each of some bins, and of the events among them. */
typedef struct {
    size_t bins;
    double *weights, *events;
} vfl_bin_counts;

/* Find the weights of evidence, and drop the columns with an information value under `min_iv`. */
VFL_MUST_USE vfl_status vfl_statistics_take_bins(vfl_encoder *encoder, vfl_bin_counts counts,
                                                 double min_iv, vfl_error *err);

/* The same for one column: it puts the counts within their bounds, and gives each bin's weight of
 * evidence. Those of the first `intervals` bins keep to the trend. False when memory runs out. */
bool vfl_weigh_evidence(double *woe, vfl_bin_counts counts, size_t intervals, vfl_sign trend);

/* A column's shape, with no names, cuts or levels. */
typedef struct {
    uint32_t features;
    uint32_t bins, intervals; /* the second are the first of those, in increasing order */
    uint32_t basis;           /* its columns in the basis, which start with its bins */
    uint32_t trend;           /* a vfl_sign */
    uint32_t binned;          /* 1 if its features are made of its bins, or 0 for a plain number */
} vfl_column_outline;

vfl_column_outline vfl_statistics_outline(const vfl_encoder *encoder, size_t column);

/* A step's coefficient is what `bin` scores more than `neighbour`, which is nearer to the base. */
typedef struct {
    uint32_t bin, neighbour;
} vfl_bin_step;

/* Turn the columns that wait for weights of evidence into steps, which need no labels. A party that
 * has the counts can then tie each column's steps to one coefficient. */
VFL_MUST_USE vfl_status vfl_statistics_use_steps(vfl_encoder *encoder, vfl_error *err);

/* One for each feature. Those that are not steps are left as they are. */
void vfl_statistics_steps(vfl_bin_step *out, const vfl_encoder *encoder);

/* The number of leading features that are standardised, and so depend on the weights. */
size_t vfl_statistics_standardised(const vfl_encoder *encoder);

/* The sparse matrix M with X'y = M's, where s[0] is the sum of y and the basis's S'y starts at
 * s[first]. It has `rows` rows. If s has noise, M spreads that so that each column's bins add up to
 * s[0]. Free `out` even if this fails. */
VFL_MUST_USE vfl_status vfl_statistics_to_features(vfl_matrix *out, const vfl_encoder *encoder,
                                                   size_t first, size_t rows, vfl_error *err);

#endif
