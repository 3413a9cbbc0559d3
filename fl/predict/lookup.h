/* What the two ends of a look-up have in common, for `vfl serve` and `vfl predict`.
 *
 * A host has a *record* for each of its rows: its scores, or its shares of them (shares.h), and any
 * reasons. For anonymous look-ups it seals each record under the oblivious function of the id, and
 * sends the guest them all. A look-up then evaluates that function once. A host that may see the
 * ids sends just their records.
 *
 * They speak in rounds. In each, the guest asks about some ids, or none, and a host answers and
 * adds a piece of any table that the guest still lacks.
 *
 * Under `match`, a host has a record for each of a row's keys, which stand for its id. The guest
 * takes a round for each key, in which it asks about the rows that no better key has matched. */
#ifndef VFL_PREDICT_LOOKUP_H
#define VFL_PREDICT_LOOKUP_H

#include "core/curve/oprf.h"
#include "fl/predict/predictor.h"
#include "fl/predict/shares.h"

#define VFL_MOST_LOOKUPS 4096 /* in a round */
#define VFL_MOST_PIECE_ROWS 65536
#define VFL_TAG_BYTES 16

/* One connection's look-ups, at the guest or at a host. Close it even after a failure. */
typedef struct {
    vfl_party *party;
    const vfl_predictor *predictor;
    bool batch; /* `vfl predict` */
    vfl_score_sharing sharing;
    /* The numbers in a record: one for each outcome, and then any term of the silent hosts' cost.
     */
    size_t numbers;
    vfl_seed mask_seed; /* the hosts' */
} vfl_lookup_session;

/* Every data party calls it together. In a batch with several hosts, the arbiter meanwhile deals a
 * seed, from which the hosts mask their records, so that the guest learns only their sum. */
VFL_MUST_USE vfl_status vfl_lookup_open(vfl_lookup_session *out, vfl_predictor *predictor,
                                        vfl_party *party, bool batch, vfl_error *err);
VFL_MUST_USE vfl_status vfl_lookup_deal_seed(vfl_party *arbiter, vfl_error *err);
void vfl_lookup_close(vfl_lookup_session *session);

/* Add this host's masks for an id to the numbers of its record. */
void vfl_lookup_mask(const vfl_lookup_session *session, vfl_u128 *numbers, const char *id);

/* A host sees the ids if it logs them, or in a batch where one person has all the files. */
bool vfl_lookup_shows_ids(const vfl_lookup_session *session, size_t host);

/* A record is the numbers, and then this many reasons. */
size_t vfl_record_reasons(const vfl_lookup_session *session, size_t host);
size_t vfl_record_bytes(const vfl_lookup_session *session, size_t host);

/* An output of the oblivious function starts with the record's tag and ends with its key. Sealing
 * twice opens the record. A host has a new nonce each time that it sends a table. */
void vfl_record_seal(uint8_t *record, size_t bytes, const uint8_t output[VFL_OPRF_BYTES],
                     uint64_t nonce);
int vfl_compare_tags(const void *a, const void *b);

/* The guest starts a round with this, and then sends the blinded ids, or the ids. */
typedef struct {
    uint64_t count; /* of look-ups */
    uint64_t room;  /* the most rows of a table that it wants in this round; 0 ends a batch */
} vfl_query;

enum {
    VFL_OVER_CAP = 1,   /* they would pass its max_scores */
    VFL_UNRECORDED = 2, /* it cannot count or log them, as when its disk is full */
};

/* A host replies with this, then the evaluated ids or the records, and then the piece. */
typedef struct {
    uint64_t capped;       /* unless 0, why it answers no look-up */
    uint64_t rows, nonce;  /* of its newest table */
    uint64_t piece;        /* rows of it that follow */
    uint64_t padded_width; /* as vfl_ids_padded_width */
    double drift;
} vfl_answer;

#endif
