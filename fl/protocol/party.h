/* One rank's view of a running job, and the ways in which it speaks to several peers at once.
 *
 * A party is one or more shards. Shard s of every party works on the same rows, so those ranks run
 * the row-by-row steps among themselves. Everything else is done by a party's first shard, its
 * leader, which shares the results with the rest. */
#ifndef VFL_PROTOCOL_PARTY_H
#define VFL_PROTOCOL_PARTY_H

#include "core/cipher/cipher.h"
#include "core/link/link.h"
#include "core/model/plan.h"
#include "fl/net/net.h"

typedef struct {
    const vfl_job *job;
    vfl_net *net;
    vfl_notes *notes;
    size_t self; /* VFL_ARBITER, VFL_GUEST or a host's number */
    const char *name;
    bool leader;
    vfl_arena arena; /* lasts as long as the run */
    vfl_device device;

    /* Set by keys.h. */
    vfl_seed mask_seed, sum_seed;       /* the data parties', unknown to the arbiter */
    vfl_seed host_seeds[VFL_MAX_HOSTS]; /* the arbiter has all of these, and a host its own */
    uint64_t link_uses, sum_uses;       /* counted alike everywhere, so that no stream repeats */
    vfl_private_key *private_key;
    vfl_public_key *public_key;
    vfl_cipher *cipher;
    vfl_vector *mine, *theirs, *total; /* scratch, each for a chunk of rows or for our columns */
    uint64_t *wire;                    /* the same number of ciphertexts, on their way */

    /* Set by shares.h. */
    vfl_link *link;
    vfl_series *series;
    uint8_t *remainders;
} vfl_party;

/* What a role does. */
typedef vfl_status (*vfl_role)(vfl_party *party, vfl_error *err);

/* Set a party up, run its role, and free and wipe all that it then holds. */
VFL_MUST_USE vfl_status vfl_party_play(vfl_role role, const vfl_job *job, vfl_net *net,
                                       vfl_notes *notes, vfl_error *err);

static inline size_t vfl_party_hosts(const vfl_party *party)
{
    return party->job->party_count - VFL_FIRST_HOST;
}

/* This shard's part of some rows. */
vfl_span vfl_party_rows(const vfl_party *party, vfl_span rows);

/* The guest gives `items` to every party numbered `first` or more: VFL_ARBITER for all of them, or
 * VFL_FIRST_HOST. Only those and the guest call it. */
VFL_MUST_USE vfl_status vfl_announce(vfl_party *party, size_t first, const char *kind, void *items,
                                     size_t count, size_t size, vfl_error *err);

/* The leader gives `items` to its party's other shards. */
VFL_MUST_USE vfl_status vfl_share(vfl_party *party, const char *kind, void *items, size_t count,
                                  size_t size, vfl_error *err);

/* The leader's `values` become the sums over its party's shards, mod 2^128. */
VFL_MUST_USE vfl_status vfl_gather(vfl_party *party, const char *kind, vfl_u128 *values,
                                   size_t count, vfl_error *err);

/* Receive doubles, and refuse any that is not finite. */
VFL_MUST_USE vfl_status vfl_receive_numbers(vfl_party *party, size_t from, const char *kind,
                                            double *numbers, size_t count, vfl_error *err);

/* VFL_EPROTO, for a message from this party that has the right form and an impossible content. */
#define vfl_out_of_range(party, from, kind, err)                                                   \
    vfl_fail(err, VFL_EPROTO, "%s sent a \"%s\" message with a value out of range",                \
             (party)->job->parties[from].name, kind)

#endif
