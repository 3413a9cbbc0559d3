/* What an encoder must learn from the guest's weights and labels, which its owner may not see. It
 * lays the rows out as a matrix S, and takes back S' times those. */
#ifndef VFL_ENCODE_BIN_STATISTICS_H
#define VFL_ENCODE_BIN_STATISTICS_H

#include "core/encode/merge.h"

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

/* Learn what the counts say of every column (merge.h): merge the fine bins, find the trends and the
 * weights of evidence, and drop the columns that are not kept. `counts` is of all their bins. */
VFL_MUST_USE vfl_status vfl_statistics_take_bins(vfl_encoder *encoder, vfl_bin_counts counts,
                                                 vfl_bin_terms terms, vfl_error *err);

/* For a party that never gets the counts: drop the columns whose flags the guest has set, and keep
 * the others' bins as they are. NULL drops none. */
VFL_MUST_USE vfl_status vfl_statistics_take_drops(vfl_encoder *encoder, const uint8_t *dropped,
                                                  vfl_error *err);

/* Whether one of those two may yet leave fewer features. */
bool vfl_statistics_may_shrink(const vfl_encoder *encoder);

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
