/* The plaintext counterpart of fl/protocol/align.h: the same rows, in the same order. */
#ifndef VFL_FIT_JOIN_H
#define VFL_FIT_JOIN_H

#include "core/table/table.h"

/* For each of `count` files, its rows for the ids that all of them hold. They live in `arena`.
 * Having no common id is VFL_EINPUT, as is any difference in the ids under `same_order`. */
VFL_MUST_USE vfl_status vfl_join(vfl_rows *out, vfl_arena *arena, const vfl_ids *ids,
                                 const char *const *paths, size_t count, bool same_order,
                                 vfl_error *err);

#endif
