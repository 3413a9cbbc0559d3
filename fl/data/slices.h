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

/* Give the record its slices, in the dataset's arena: blocks of people, the months in order, and
 * then its segments. The uplift's interval needs the blocks: none for an AUC, and otherwise as many
 * as have enough people each.
 *
 * A segment of too few people is withheld. Where the hosts' scores are hidden, so is such a month.
 * Sums and differences of the other slices could give those people away, or a few who are in one
 * slice and not in another, so the smallest slices are then withheld until none can. */
VFL_MUST_USE vfl_status vfl_slices_choose(vfl_run_record *record, vfl_dataset *guest,
                                          vfl_error *err);

#endif
