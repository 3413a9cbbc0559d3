/* The guest's end of the look-ups (lookup.h), for one thread. */
#ifndef VFL_PREDICT_LOOKUP_CLIENT_H
#define VFL_PREDICT_LOOKUP_CLIENT_H

#include "fl/predict/kept_table.h"

/* A host that refused a round's look-ups, which then have no results. */
typedef struct {
    size_t host;
    uint64_t cause; /* as vfl_answer.capped has it; 0 if no host refused */
} vfl_lookup_refusal;

/* Start it as {0}, open its session, and close it even after a failure. */
typedef struct {
    vfl_lookup_session session;
    vfl_sealed_table held[VFL_MAX_PARTIES], incoming[VFL_MAX_PARTIES];
    vfl_ticket ticket; /* of a table that was kept */
    /* As of the last round. */
    bool ready;   /* it has a table from every host that sends one */
    bool loading; /* a table is on its way */
    vfl_lookup_refusal refusal;
    size_t padded_width; /* the widest of the hosts' */
    double drift[VFL_MAX_PARTIES];
} vfl_lookup_client;

/* One round: look up at most VFL_MOST_LOOKUPS ids, and take up to `room` more rows of each table.
 * There may be no ids until the client is ready. Under `match`, an id is a row's keys, joined as
 * an id's parts are, and this takes a round for each. */
VFL_MUST_USE vfl_status vfl_lookup_round(vfl_lookup_client *client, vfl_host_scores out,
                                         vfl_names ids, size_t room, vfl_error *err);

/* A batch starts with this, so that a host need not wait for the guest's file. */
VFL_MUST_USE vfl_status vfl_lookup_show_ticket(vfl_lookup_client *client, vfl_error *err);

/* All the rounds of `vfl predict`. */
VFL_MUST_USE vfl_status vfl_lookup_batch(vfl_lookup_client *client, vfl_host_scores out,
                                         vfl_ids ids, vfl_error *err);

void vfl_lookup_client_close(vfl_lookup_client *client);

#endif
