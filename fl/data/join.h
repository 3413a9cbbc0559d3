/* The plaintext counterpart of fl/mpc/align.h: the same rows, in the same order. */
#ifndef VFL_DATA_JOIN_H
#define VFL_DATA_JOIN_H

#include "core/match/row_keys.h"
#include "fl/data/dataset.h"

/* The keys of the file that a dataset has read whole, in `arena`. It notes those that are unusable.
 */
VFL_MUST_USE vfl_status vfl_dataset_keys(vfl_row_keys *out, vfl_arena *arena,
                                         const vfl_dataset *data, const vfl_match_rules *rules,
                                         vfl_error *err);

/* For each data party's dataset, the guest's first, its rows that all of them hold. They live in
 * the guest's arena. Having none is VFL_EINPUT, as is any difference in the ids under `same_order`.
 */
VFL_MUST_USE vfl_status vfl_join(vfl_rows *out, vfl_dataset *members, vfl_error *err);

/* How many of one host's rows join the guest's. */
VFL_MUST_USE vfl_status vfl_count_joined(size_t *out, const vfl_dataset *guest,
                                         const vfl_dataset *host, vfl_error *err);

/* Say how many of a party's rows were joined, and by which keys. `by_key` is NULL at a host. */
void vfl_note_join(vfl_notes *notes, const vfl_table_options *options, size_t joined, size_t rows,
                   const size_t *by_key);

#endif
