/* Finding the rows that every data party holds. */
#ifndef VFL_PROTOCOL_ALIGN_H
#define VFL_PROTOCOL_ALIGN_H

#include "core/table/table.h"
#include "fl/net/net.h"

/* Every data party calls this together, from its first shard; the arbiter takes no part.
 * `out` lists our rows for the common ids, in an order that the parties share: sorted by id under
 * "psi", so that it tells nothing of any file's order, and the files' own under "same_order".
 * It lives in `arena`. Having no common id is VFL_EINPUT. */
VFL_MUST_USE vfl_status vfl_align(vfl_rows *out, vfl_arena *arena, const vfl_job *job, vfl_net *net,
                                  const vfl_device *device, vfl_ids ids, vfl_notes *notes,
                                  vfl_error *err);

#endif
