/* The guest drives a fit by requests, and the other parties only answer them. A request is all that
 * a host learns of what the guest is doing, so it holds sizes and kinds, and never a coefficient, a
 * penalty or anything else that was worked out from the labels. */
#ifndef VFL_MPC_REQUEST_H
#define VFL_MPC_REQUEST_H

#include "fl/mpc/party.h"

typedef enum {
    /* For the hosts and the arbiter. */
    VFL_ASK_DESIGN,
    VFL_ASK_SAMPLE,
    VFL_ASK_SCORES,
    VFL_ASK_LINK,
    VFL_ASK_SUMS,
    VFL_ASK_LOSS,
    VFL_ASK_SLICE_LOSSES,
    VFL_ASK_CURVATURE,
    VFL_ASK_VARIANCES,
    VFL_ASK_RANKS,
    VFL_ASK_FINISH,
    /* For the guest's partner alone. */
    VFL_ASK_RANGE,
    VFL_ASK_NEWTON_STEP,
    /* For the hosts alone. fl/host answers these. */
    VFL_ASK_ROWS,
    VFL_ASK_VALIDATION_FILE,
    VFL_ASK_STATISTICS,
    VFL_ASK_COLUMNS,
    VFL_ASK_START,
    VFL_ASK_FREEDOM,
    VFL_ASK_MODEL,
    VFL_REQUEST_KINDS
} vfl_request_kind;

/* Options of a request. Each function that asks says which it uses. */
enum {
    VFL_WITH_SUMS = 1 << 0,
    VFL_BOUNDED = 1 << 1,
    VFL_FACTORED = 1 << 2,
    VFL_WITH_INTEGRALS = 1 << 3,
    VFL_ADD = 1 << 4,
    VFL_AS_LOSS = 1 << 5,
    VFL_GUESTS_OWN = 1 << 6,
    VFL_PENALISED = 1 << 7,
    VFL_OPENED = 1 << 8,
    VFL_BEFORE_SUMS = 1 << 9,
    VFL_WEIGHTED = 1 << 10,
    VFL_ROBUST = 1 << 11,
    VFL_SHARED = 1 << 12,
    VFL_TAIL = 1 << 13,
    VFL_GROUPED = 1 << 14,
    VFL_PART = 1 << 15,
    VFL_WITH_GRAM = 1 << 16,
    VFL_ROTATED = 1 << 17,
    VFL_RESUMED = 1 << 18,
    VFL_LAST_OPTION = VFL_RESUMED
};

/* The rows that a request is about: batch number `part` of a design, or one of these. */
#define VFL_ALL_ROWS UINT32_MAX
#define VFL_THE_SAMPLE (UINT32_MAX - 1)
#define VFL_NO_ROWS (UINT32_MAX - 2)
#define VFL_SPACED_ROWS (UINT32_MAX - 3) /* `count` of them, for two parties' metrics alone */

/* The designs that a session can have open at once. */
typedef enum {
    VFL_TRAINING,
    VFL_VALIDATION,
    VFL_FOR_STATISTICS, /* columns whose sums a host's encoding needs */
    VFL_DESIGNS
} vfl_design_slot;

#define VFL_MAX_SCORE_RANGE (UINT32_C(1) << 22)
#define VFL_MAX_FACTOR_BITS 30

/* Fields that a kind does not use are 0. */
typedef struct {
    uint32_t kind, options;
    uint32_t design, part;
    uint32_t shape, precision; /* of a link */
    uint32_t range, own_range; /* bounds on the hosts' summed score, and on the guest's */
    uint32_t factor_bits;      /* bounds the factors of a link */
    uint32_t models;           /* that a design is for, or that are ranked together */
    uint64_t count;
    double rate; /* a constant of the job: by which a link multiplies the score, or a ridge */
} vfl_request;

/* The guest sends it to the parties that its kind is for. */
VFL_MUST_USE vfl_status vfl_request_send(vfl_party *guest, const vfl_request *request,
                                         vfl_error *err);

/* Wait for the next. Every field is then within its range, and the kind is one for this party. */
VFL_MUST_USE vfl_status vfl_request_receive(vfl_request *out, vfl_party *party, vfl_error *err);

/* VFL_EPROTO, for a request that is well formed but makes no sense where the run has got to. */
#define vfl_bad_request(party, err) vfl_out_of_range(party, VFL_GUEST, "request", err)

#endif
