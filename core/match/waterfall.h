/* Joining the guest's rows to the hosts', by one key after another.
 *
 * A row is joined by the first of its keys that every host holds. If two people then claim one of a
 * host's rows, it goes to the one with the better key. How a host is asked is left to the caller,
 * so that the private join and the plaintext one give the same rows in the same order. */
#ifndef VFL_MATCH_WATERFALL_H
#define VFL_MATCH_WATERFALL_H

#include "core/match/row_keys.h"

/* The guest's joined rows, in the order of the keys that joined them. A host knows those keys too,
 * so the order tells it nothing of the guest's file. */
typedef struct {
    size_t count, hosts;
    uint32_t *rows;
    uint32_t **places;                 /* for each host, what the finder gave for each row */
    size_t by_key[VFL_MAX_MATCH_KEYS]; /* the first key's rows come first, and so on */
    size_t empty_host;                 /* one that holds no key of ours; or else `hosts` */
} vfl_matches;

/* For each wanted row, set places[row] to where the host has its key `k`, or to VFL_NO_ROW. */
typedef vfl_status vfl_key_finder(void *context, uint32_t *places, size_t host, size_t k,
                                  const bool *wanted, vfl_error *err);

/* `find` is called for every key and host, even if no row is wanted. The result lives in `arena`.
 */
VFL_MUST_USE vfl_status vfl_waterfall(vfl_matches *out, vfl_arena *arena, const vfl_row_keys *keys,
                                      size_t hosts, vfl_key_finder *find, void *context,
                                      vfl_error *err);

/* Given the host's row for each match, give the first match with that row, whose key is best. */
VFL_MUST_USE vfl_status vfl_find_winners(uint32_t *winners, const uint32_t *host_rows, size_t count,
                                         vfl_error *err);

/* Set lost[i] for each match whose host's row goes to another person. */
void vfl_mark_losers(bool *lost, const vfl_matches *matches, const vfl_row_keys *keys,
                     const uint32_t *winners);
void vfl_matches_drop(vfl_matches *matches, const bool *lost);

#endif
