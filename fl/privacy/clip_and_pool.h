/* The guest's sums over a rare level, an extreme cell or a lopsided weight would give it one row's
 * score at the hosts. So it finds the columns that pick out rows, and makes just those coarser. */
#ifndef VFL_PRIVACY_CLIP_AND_POOL_H
#define VFL_PRIVACY_CLIP_AND_POOL_H

#include "fl/data/dataset.h"

/* Batches differ in size by a row at most, and none is shorter than train.batch_size. */
size_t vfl_batch_count(const vfl_job *job, size_t rows);

/* What the guest's sums would show, over each fold, batch or half of a trial, or else over all its
 * training rows. */
typedef struct {
    double people;      /* effective ones, in the smallest of those parts */
    size_t singled_out; /* rows or people that the columns and weights pick out */
    bool by_weight;     /* one row has so much weight that no change to the columns would hide it */
} vfl_exposure;

/* The same over each batch of the training rows as they are encoded. Nothing is made coarser. */
VFL_MUST_USE vfl_status vfl_test_batches(vfl_exposure *out, const vfl_dataset *guest,
                                         vfl_error *err);

/* Learn the encoder under the dataset's limits, and encode the rows. */
VFL_MUST_USE vfl_status vfl_dataset_prepare(vfl_dataset *data, const vfl_device *device,
                                            vfl_error *err);

/* The same for the guest, tightening guest->limits for as long as that is needed and may help. It
 * pools all rare levels if it has under `people_a_column` people for each of its columns. */
VFL_MUST_USE vfl_status vfl_clip_and_pool(vfl_exposure *out, vfl_dataset *guest,
                                          const vfl_device *device, double people_a_column,
                                          vfl_error *err);

#endif
