/* The parts of the held-out rows that get figures of their own, and the rule that each of them, and
 * the whole, is of enough people (core/privacy/crowd.h). */
#ifndef VFL_DATA_SLICES_H
#define VFL_DATA_SLICES_H

#include "fl/data/dataset.h"
#include "fl/output/output.h"

#define VFL_MAX_SLICE_BLOCKS 64

/* VFL_EINPUT if this party has a validation file and the guest has none. */
VFL_MUST_USE vfl_status vfl_check_validation_file(const vfl_job *job, size_t party,
                                                  bool guest_has_one, vfl_error *err);

/* VFL_EINPUT if a few people hold nearly all the weight of the guest's encoded held-out rows. */
VFL_MUST_USE vfl_status vfl_check_held_out_weights(const vfl_dataset *guest, vfl_error *err);

/* Blocks of people, and then the months in order, in the dataset's arena. The uplift's interval
 * needs the blocks: none for an AUC, and otherwise as many as have enough people each. Where the
 * hosts' scores are hidden, months of too few people are withheld. The whole less the other months
 * would give those away, so they are withheld with enough more. */
VFL_MUST_USE vfl_status vfl_slices_choose(vfl_slice **out, size_t *count, vfl_dataset *guest,
                                          vfl_error *err);

#endif
