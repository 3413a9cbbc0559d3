/* Having the arbiter decrypt a party's encrypted sums. Every shard of a data party brings its part
 * in party->total; the leader adds them, and multiplies in a full r^n before anything leaves.
 * Lane l of sum number j is at out[l * count + j]. */
#ifndef VFL_PROTOCOL_DECRYPT_H
#define VFL_PROTOCOL_DECRYPT_H

#include "core/paillier/lanes.h"
#include "fl/protocol/party.h"

/* The leader learns the sums. The arbiter sees them under masks that are uniform mod n. */
VFL_MUST_USE vfl_status vfl_reveal(vfl_party *party, double *out, size_t count, vfl_lanes lanes,
                                   size_t lane_count, vfl_error *err);
VFL_MUST_USE vfl_status vfl_reveal_serve(vfl_party *party, size_t peer, size_t count,
                                         vfl_error *err);

/* The arbiter learns the sums, plus the leader's `extra`: plaintexts of key->words words. */
VFL_MUST_USE vfl_status vfl_disclose(vfl_party *party, const uint64_t *extra, size_t count,
                                     vfl_error *err);
VFL_MUST_USE vfl_status vfl_disclose_take(vfl_party *party, size_t peer, double *out, size_t count,
                                          vfl_lanes lanes, size_t lane_count, vfl_error *err);

#endif
