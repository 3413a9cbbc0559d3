/* The plaintext counterpart of fl/mpc/align.h: the same rows, in the same order. */
#ifndef VFL_DATA_JOIN_H
#define VFL_DATA_JOIN_H

#include "fl/job/job.h"

/* For each data party's file, its rows for the ids that all of them hold. They live in `arena`.
 * Having no common id is VFL_EINPUT, as is any difference in the ids under `same_order`. */
VFL_MUST_USE vfl_status vfl_join(vfl_rows *out, vfl_arena *arena, const vfl_ids *ids,
                                 const char *const *paths, const vfl_job *job, vfl_error *err);

/* Many of the guest's rows may join one of a host's, whose id is then the first parts of theirs. */
VFL_MUST_USE vfl_status vfl_check_id_parts(size_t guests, size_t hosts, const char *name,
                                           vfl_error *err);

#endif
