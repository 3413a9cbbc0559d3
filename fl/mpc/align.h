/* Finding the rows that every data party holds. */
#ifndef VFL_MPC_ALIGN_H
#define VFL_MPC_ALIGN_H

#include "core/table/table.h"
#include "fl/mpc/party.h"

/* Every data party calls this together; the arbiter takes no part.
 * `out` lists our rows for the common ids, in an order that the parties share: sorted by id under
 * "psi", so that it tells nothing of any file's order, and the files' own under "same_order".
 * A host's row is repeated for each of the guest's that it joins.
 * It lives in `arena`. Having no common id is VFL_EINPUT. */
VFL_MUST_USE vfl_status vfl_align(vfl_rows *out, vfl_arena *arena, vfl_party *party, vfl_ids ids,
                                  vfl_error *err);

#endif
