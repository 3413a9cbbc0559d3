/* What an encoder must learn from the guest's weights and labels, which its owner may not see. It
 * lays the rows out as a matrix S, and takes back S' times those. */
#ifndef VFL_ENCODE_SURVEY_H
#define VFL_ENCODE_SURVEY_H

#include "core/encode/encoder.h"

typedef enum {
    VFL_SURVEY_MOMENTS, /* for weighted means and scales */
    VFL_SURVEY_BINS,    /* a 0/1 column for each bin, if the job gave any */
    VFL_SURVEY_BASIS,   /* those and more, from which every feature is a linear combination */
} vfl_survey;

/* All its columns are sparse, with no centre. Unless it is 0, `most_leverage` caps the squares. */
VFL_MUST_USE vfl_status vfl_survey_matrix(vfl_matrix *out, const vfl_encoder *encoder,
                                          vfl_survey survey, const vfl_table *table, vfl_rows rows,
                                          double most_leverage, vfl_error *err);

/* `means` is S' times weights that add up to 1. */
VFL_MUST_USE vfl_status vfl_survey_take_moments(vfl_encoder *encoder, const double *means,
                                                vfl_error *err);

/* `weights` and `events` are S' times the weights, and times those of the events. It finds the
 * weights of evidence, and drops the columns with an information value under `min_iv`. */
VFL_MUST_USE vfl_status vfl_survey_take_bins(vfl_encoder *encoder, vfl_survey survey,
                                             const double *weights, const double *events,
                                             double min_iv, vfl_error *err);

/* Spread the noise in the basis's sums so that each column's bins add up to `total`. */
void vfl_survey_reconcile(const vfl_encoder *encoder, double *sums, double total);

/* X'y for the features, from the basis's S'y and the sum of y. */
void vfl_survey_to_features(const vfl_encoder *encoder, double *out, const double *sums,
                            double total);

#endif
