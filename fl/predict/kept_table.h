/* A sealed table (lookup.h) that serves one `vfl predict` after another.
 *
 * A standing host gives a large table a ticket, under which it keeps the table's key in
 * STATE/tags/GUEST. The guest keeps the table and its own shares in STATE/tables. When it shows the
 * ticket again, the host only evaluates the oblivious function, and reads no row. A ticket lapses
 * when the host's file or its settings change, or the month ends.
 *
 * A table is never sent twice under one key, so no seal is used twice. What cannot be kept is
 * merely made again, so these functions only warn. */
#ifndef VFL_PREDICT_KEPT_TABLE_H
#define VFL_PREDICT_KEPT_TABLE_H

#include "core/match/fingerprint.h"
#include "fl/predict/lookup.h"

/* Random; all zeros for none. */
typedef struct {
    uint8_t bytes[16];
} vfl_ticket;

/* Whether the parties trade tickets. Several hosts mask their records afresh for each batch. */
bool vfl_uses_tickets(const vfl_lookup_session *session);

/* What a host keeps. */
typedef struct {
    vfl_fingerprint source;
    vfl_scalar key;
    uint64_t entries, file_rows, padded_width;
    double drift;
} vfl_table_key;

/* Of all that the host's table would now be made from. */
vfl_fingerprint vfl_table_fingerprint(const vfl_lookup_session *session);

/* False unless the ticket is good for a table of that source. The caller wipes *out. */
bool vfl_table_key_find(vfl_table_key *out, const vfl_party *host, vfl_ticket ticket,
                        const vfl_fingerprint *source);

/* It gives no ticket unless we are a standing host, and the table is large. */
vfl_ticket vfl_table_key_keep(const vfl_party *host, const vfl_table_key *key);

/* The guest's copy of a host's table, as far as it has come. */
typedef struct {
    size_t rows, received;
    uint64_t nonce;
    uint8_t *entries; /* each a tag and a sealed record, in the order of the tags */
    vfl_u128 *shares; /* the guest's own, rows x outcomes, unless the model is shared */
    void *mapping;    /* of the file that holds those two, if it was kept */
    size_t mapped_bytes;
} vfl_sealed_table;

void vfl_sealed_table_free(vfl_sealed_table *table);

/* The kept table of the session's run, and its ticket; or neither. */
vfl_ticket vfl_sealed_table_find(vfl_sealed_table *out, const vfl_lookup_session *session);
void vfl_sealed_table_keep(const vfl_sealed_table *table, const vfl_lookup_session *session,
                           vfl_ticket ticket);

#endif
