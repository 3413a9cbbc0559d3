/* One rank's view of a running job, and the ways in which it speaks to several peers at once.
 *
 * An exchange holds all its sides: every party that takes part makes the same call. Only a party's
 * first shard, its leader, speaks to the other parties (shards.h). */
#ifndef VFL_MPC_PARTY_H
#define VFL_MPC_PARTY_H

#include "core/link/link.h"
#include "core/model/plan.h"
#include "fl/net/net.h"

#define VFL_MAX_PARTIES (VFL_FIRST_HOST + VFL_MAX_HOSTS)

typedef struct {
    const vfl_job *job;
    vfl_net *net;
    vfl_notes *notes;
    const char *name;
    size_t self;    /* VFL_ARBITER, VFL_GUEST or a host's number */
    size_t partner; /* who shares the hosts' scores with the guest: the arbiter, or else the host */
    bool leader;
    vfl_device device;
    vfl_party_options options[VFL_MAX_PARTIES];

    vfl_seed mask_seed;                 /* the data parties', unknown to the arbiter */
    vfl_seed host_seeds[VFL_MAX_HOSTS]; /* the arbiter has all of these, and a host its own */
    /* How often the seeds have been used. All parties count alike, so that no stream repeats. */
    uint64_t uses;

    /* What keys.c, lattice/, arbiter/sigmoid.c and transfers.c keep between calls. */
    struct vfl_keys *keys;
    struct vfl_lattice_keys *lattice;
    bool advised;
    struct vfl_fourier *fourier;
    struct vfl_transfers *transfers;

    vfl_notes unspoken; /* a shard's notes, which would only repeat its leader's */
} vfl_party;

/* Trade the parties' options, and deal the seeds. Close the party even if this fails. */
VFL_MUST_USE vfl_status vfl_party_open(vfl_party *out, const vfl_job *job, vfl_net *net,
                                       vfl_notes *notes, vfl_error *err);
void vfl_party_close(vfl_party *party);

static inline size_t vfl_party_hosts(const vfl_party *party)
{
    return party->job->party_count - VFL_FIRST_HOST;
}

static inline bool vfl_has_data(const vfl_party *party)
{
    return party->self != VFL_ARBITER;
}

/* The lowest number of a party that the job has: the arbiter's, or else the guest's. */
static inline size_t vfl_first_party(const vfl_party *party)
{
    return party->job->two_party ? VFL_GUEST : VFL_ARBITER;
}

/* Whether this is the guest or its partner. */
static inline bool vfl_holds_scores(const vfl_party *party)
{
    return party->self == VFL_GUEST || party->self == party->partner;
}

/* Of those two, the one that `end` is not. */
static inline size_t vfl_other_end(const vfl_party *party, size_t end)
{
    return end == VFL_GUEST ? party->partner : VFL_GUEST;
}

static inline bool vfl_any_bins(const vfl_party *party)
{
    bool binned = false;

    for (size_t p = VFL_GUEST; p < party->job->party_count; p++)
        binned |= party->options[p].binned != 0;
    return binned;
}

/* Stream number `index` of the current use of a seed. */
void vfl_party_stream(const vfl_party *party, void *out, size_t bytes, const vfl_seed *seed,
                      uint64_t index);

/* Party `from` gives `items` to every other numbered `first` or more: VFL_ARBITER for all of them,
 * or VFL_GUEST for the data parties. Others may call it, to no effect. */
VFL_MUST_USE vfl_status vfl_broadcast(vfl_party *party, size_t from, size_t first, const char *kind,
                                      void *items, size_t count, size_t size, vfl_error *err);

/* Each data party's `size` bytes go to party `to`, at table[its number]. */
VFL_MUST_USE vfl_status vfl_gather_to(vfl_party *party, size_t to, const char *kind, void *table,
                                      size_t size, vfl_error *err);

/* `items` go from one party to another, which may be the same. The rest do nothing. */
VFL_MUST_USE vfl_status vfl_hand_over(vfl_party *party, size_t from, size_t to, const char *kind,
                                      void *items, size_t count, size_t size, vfl_error *err);

/* Text from one party to another, which keeps it in `arena`. The rest do nothing. */
VFL_MUST_USE vfl_status vfl_pass_names(vfl_party *party, size_t from, size_t to, const char *kind,
                                       vfl_names *names, vfl_arena *arena, vfl_error *err);

/* Nobody goes on until every party has come. The guest gets the bytes that all have sent. */
VFL_MUST_USE vfl_status vfl_barrier(vfl_party *party, uint64_t *bytes_sent, vfl_error *err);

/* VFL_EPROTO, for a message from this party that has the right form and an impossible content. */
#define vfl_out_of_range(party, from, kind, err)                                                   \
    vfl_fail(err, VFL_EPROTO, "%s sent a \"%s\" message with a value out of range",                \
             (party)->job->parties[from].name, kind)

#endif
