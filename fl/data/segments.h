/* The held-out rows, divided by the levels of each column in guest.segments. */
#ifndef VFL_DATA_SEGMENTS_H
#define VFL_DATA_SEGMENTS_H

#include "fl/data/dataset.h"
#include "fl/output/output.h"

/* A slice for each level, in the dataset's arena: column after column, with the levels in order.
 * `table` has the held-out rows. VFL_EINPUT if it lacks a column, or past VFL_MAX_SEGMENT_COLUMNS
 * or VFL_MAX_SEGMENTS. */
VFL_MUST_USE vfl_status vfl_segments_read(vfl_slices *out, vfl_dataset *guest,
                                          const vfl_table *table, vfl_error *err);

#endif
