/* Private set intersection, by Diffie-Hellman on ristretto255.
 *
 * A host's tag for a key comes from the key's point times the host's secret. The guest gets the
 * tags of its own keys obliviously: it blinds their points, the host multiplies them, and it
 * unblinds them. The host then sends all its tags, sorted, and the guest finds its own among them.
 * So the guest does no work on the curve for a host's rows, and a host's tags can be kept. A guest
 * with no GPU may get its tags from oblivious transfers instead (coded_tags.h).
 *
 * The guest learns which of its rows each host holds, and by which key. It asks about a worse key
 * only for rows that are still unmatched, and fills the rest of the list with padding. A host
 * learns which of its rows all parties hold, by which key, and how many of the guest's rows each
 * joins. Each learns how many rows the other has. */
#ifndef VFL_MPC_PSI_H
#define VFL_MPC_PSI_H

#include "core/match/waterfall.h"
#include "fl/mpc/host_tags.h"

/* The guest's matches, in `arena`. It may have none, and must then fail. *padded_width is as in
 * core/table/ids.h, from the hosts that cannot check their own ids. */
VFL_MUST_USE vfl_status vfl_psi_ask(vfl_matches *out, size_t *padded_width, vfl_arena *arena,
                                    vfl_party *party, const vfl_row_keys *keys, vfl_error *err);

/* A host gets the line of its row for each of those matches, in `arena`. */
VFL_MUST_USE vfl_status vfl_psi_answer(vfl_rows *lines, vfl_arena *arena, vfl_party *party,
                                       vfl_host_tags *tags, bool checks_zeros, vfl_error *err);

/* The size of the join alone, with one host, whose tags must be fresh. It returns the guest's
 * points shuffled, so the guest cannot tell whose are found, and the host is told nothing. So the
 * count is of the guest's *people, whose rows cannot be told apart. */
VFL_MUST_USE vfl_status vfl_psi_ask_count(size_t by_key[VFL_MAX_MATCH_KEYS], size_t *people,
                                          vfl_party *party, const vfl_row_keys *keys,
                                          vfl_error *err);
VFL_MUST_USE vfl_status vfl_psi_answer_count(vfl_party *party, vfl_host_tags *tags, vfl_error *err);

#endif
