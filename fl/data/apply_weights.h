/* The steps in which a party's encoder learns from the guest's weights and labels
 * (core/encode/bin_statistics.h), and those that drop columns. Training takes the sums under
 * encryption. */
#ifndef VFL_DATA_APPLY_WEIGHTS_H
#define VFL_DATA_APPLY_WEIGHTS_H

#include "core/encode/bin_statistics.h"
#include "fl/data/dataset.h"

/* Whether the job's labels give bins their events. */
static inline bool vfl_has_events(const vfl_labels *labels)
{
    return labels->family == VFL_BINOMIAL && labels->classes.count <= 2;
}

/* Learn weighted means and scales, from a weight for each training row. A host first learns its
 * quantiles again with them, as the guest's encoder has already. */
VFL_MUST_USE vfl_status vfl_dataset_apply_weights(vfl_dataset *data, const double *weights,
                                                  vfl_error *err);

/* Count the training rows' bins in plaintext, in the dataset's arena. */
VFL_MUST_USE vfl_status vfl_dataset_count_bins(vfl_bin_counts *out, vfl_dataset *data,
                                               const vfl_target *target, vfl_error *err);

/* Give the encoder its bins' counts, whose events have noise of this deviation, and say which
 * columns that drops. */
VFL_MUST_USE vfl_status vfl_dataset_take_bins(vfl_dataset *data, vfl_bin_counts counts,
                                              double noise, vfl_error *err);

/* All of that in plaintext, on datasets that are learnt but not yet encoded. The first is the
 * guest's. It encodes them. */
VFL_MUST_USE vfl_status vfl_datasets_apply_weights(vfl_dataset *members, size_t count,
                                                   vfl_error *err);

/* A column that is one feature, and how many times the others inflate its variance. */
typedef struct {
    uint64_t column;
    double vif;
    double grade; /* the logarithm, coarsely, so that ties fall alike in every fit; 0 if none is
                     over the limit */
} vfl_inflated;

vfl_inflated vfl_inflated_of(const vfl_job *job, size_t column, double vif);

/* From the VIF of each of the matrix's columns, of which NaN is the worst. */
vfl_inflated vfl_dataset_most_inflated(const vfl_dataset *data, const double *vifs);
VFL_MUST_USE vfl_status vfl_dataset_drop_inflated(vfl_dataset *data, vfl_inflated worst,
                                                  vfl_error *err);

/* Warn of the columns that all but copy the label, given each one's covariance with it,
 * standardised. */
VFL_MUST_USE vfl_status vfl_dataset_warn_of_copies(vfl_dataset *data, const double *covariances,
                                                   vfl_error *err);

#endif
