/* One exchange of psi.h: the guest learns where some of its keys lie among a host's tags. */
#ifndef VFL_MPC_OBLIVIOUS_TAGS_H
#define VFL_MPC_OBLIVIOUS_TAGS_H

#include "fl/mpc/host_tags.h"

/* Start it as {.party, .device = *VFL_CPU}, and end with vfl_tag_asker_close. */
typedef struct {
    vfl_party *party;
    vfl_device device;
    size_t padded_width;                           /* the widest that a host has told */
    vfl_table_proposal proposals[VFL_MAX_PARTIES]; /* by host */
} vfl_tag_asker;

void vfl_tag_asker_close(vfl_tag_asker *asker);

/* Before a join, tell each host whether we would send it a coded table. `keys` is how many we will
 * ask it for, or 0 if that is not known or we may ask again. */
VFL_MUST_USE vfl_status vfl_announce_keys(vfl_tag_asker *asker, size_t host, size_t keys,
                                          vfl_error *err);

/* The keys are all different. places[i] is for the host's answer number i, and is UINT32_MAX if it
 * has no such tag. */
VFL_MUST_USE vfl_status vfl_ask_places(uint32_t *places, vfl_tag_asker *asker, size_t host,
                                       vfl_ids keys, vfl_error *err);

/* How many keys the guest is about to ask for. */
VFL_MUST_USE vfl_status vfl_count_asked(size_t *out, vfl_party *party, const vfl_host_tags *tags,
                                        vfl_error *err);

typedef struct {
    size_t key, count;
    const uint32_t *order; /* answer i is for the guest's key order[i]; NULL for key i */
    size_t padded_width;   /* to tell */
} vfl_places_answer;

VFL_MUST_USE vfl_status vfl_answer_places(vfl_party *party, vfl_host_tags *tags,
                                          vfl_places_answer answer, vfl_error *err);

#endif
