/* A host's scores, computed ahead. A record is a row's scores and then its reasons. For anonymous
 * look-ups each is sealed under the oblivious function of its id, and the guest keeps a copy. */
#ifndef VFL_PREDICT_SCORE_TABLE_H
#define VFL_PREDICT_SCORE_TABLE_H

#include "core/curve/oprf.h"
#include "core/table/dictionary.h"
#include "fl/predict/predictor.h"

#define VFL_TAG_BYTES 16
#define VFL_SERVED_REASONS                                                                         \
    VFL_MAX_REASONS /* a host computes them before it knows how many are wanted */

typedef struct {
    uint64_t generation; /* from 1, at each host */
    size_t count, record_bytes;
    uint8_t
        *entries; /* each a tag and a sealed record, in the tags' order; if logged, plain records */
    double drift;
    vfl_scalar key; /* the host's alone, like the ids */
    vfl_dictionary ids;
    size_t users; /* under its owner's lock */
} vfl_shelf;

static inline size_t vfl_record_bytes(const vfl_model *model, size_t reasons)
{
    return vfl_labels_outcomes(&model->labels) * sizeof(double) + reasons * sizeof(vfl_reason);
}

/* Score the host's file. *out has one user. */
VFL_MUST_USE vfl_status vfl_shelf_make(vfl_shelf **out, const vfl_scorer *scorer, vfl_notes *notes,
                                       vfl_error *err);

/* The last user frees it. Accepts NULL. */
void vfl_shelf_release(vfl_shelf *shelf);

/* Open the record that an output belongs to. False if there is none. */
bool vfl_shelf_open(uint8_t *record, const vfl_shelf *shelf, const uint8_t output[VFL_OPRF_BYTES]);

/* What the guest sends in each round, before the blinded points or the ids. */
typedef struct {
    uint64_t count;      /* of look-ups; 0 only asks whether the host is there */
    uint64_t generation; /* of the shelf that it holds whole, or 0 */
    uint64_t next, has;  /* the one that it is being sent, and its bytes so far */
} vfl_query;

/* And the host, before the evaluated points or a flag and a record for each id, and then a piece.
 */
typedef struct {
    uint64_t capped;
    uint64_t next, count; /* its newest shelf */
    uint64_t piece;       /* bytes of it that follow */
    double drift;
} vfl_answer;

#define VFL_MOST_LOOKUPS 4096 /* in a round */

#endif
