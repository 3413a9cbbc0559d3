/* Finding the rows that every data party holds. The arbiter takes no part. */
#ifndef VFL_MPC_ALIGN_H
#define VFL_MPC_ALIGN_H

#include "core/match/waterfall.h"
#include "fl/data/dataset.h"
#include "fl/mpc/party.h"

/* Whether this party is a host whose file is so much larger than the guest's that it should be
 * `streamed`. A smaller one is read whole, while the guest reads its own. */
bool vfl_streams_file(const vfl_party *party);

/* Every data party calls this together, once its dataset has read a file. A streamed one gets its
 * table here, of the joined rows alone.
 *
 * `out` lists our joined rows, in an order that the parties share: that of the keys under "psi", so
 * that it tells nothing of any file's order, and the files' own under "same_order". A host's row is
 * repeated for each of the guest's that it joins. It lives in the dataset's arena. Having no common
 * id is VFL_EINPUT. */
VFL_MUST_USE vfl_status vfl_align(vfl_rows *out, vfl_party *party, vfl_dataset *data,
                                  vfl_error *err);

/* Every data party checks that all have the same ids in the same order. */
VFL_MUST_USE vfl_status vfl_align_in_order(vfl_rows *out, vfl_arena *arena, vfl_party *party,
                                           vfl_ids ids, vfl_error *err);

/* The guest's side of the intersection, with its checks and notes. The matches are in `arena`. */
VFL_MUST_USE vfl_status vfl_match_guest(vfl_matches *out, vfl_arena *arena, vfl_party *party,
                                        vfl_ids ids, const vfl_row_keys *keys, vfl_error *err);

/* The distinct lines among some, in rising order, in `arena`. */
VFL_MUST_USE vfl_status vfl_distinct_lines(vfl_rows *out, vfl_arena *arena, vfl_rows lines,
                                           vfl_error *err);

#endif
