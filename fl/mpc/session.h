/* The joint computation: what each party keeps between requests, and the requests themselves.
 *
 * The guest calls a vfl_ask_ function, which sends a request and then does the guest's part. The
 * other parties pass that request to vfl_session_answer. A pass of a fit is
 *
 *     scores -> range -> link -> sums,
 *
 * and only the last opens anything, to the guest alone. In between, numbers exist as integer
 * shares, with VFL_SHARE_BITS fractional bits.
 *
 * Between two companies every wait for an answer leaves the network idle, so two parties' steps
 * overlap. The guest asks for the link as soon as it has sent its coefficients, and each chunk of
 * scores travels just before the link needs it. It asks for the sums before the link's last message
 * has come. A pass then takes three round trips, and two more if its range must be tested. */
#ifndef VFL_MPC_SESSION_H
#define VFL_MPC_SESSION_H

#include "core/solver/metric.h"
#include "fl/mpc/design.h"
#include "fl/mpc/packed_rows.h"
#include "fl/mpc/table_link.h"
#include "fl/mpc/two_party/two_party.h"

/* A sum of shares times a quantised column has this many fractional bits. So has the loss. */
#define VFL_SUM_BITS (VFL_SHARE_BITS + VFL_FEATURE_BITS)

/* Start it as {.party}. */
typedef struct {
    vfl_party *party;
    vfl_columns offered[VFL_DESIGNS]; /* a host's, for the next design in each slot */
    vfl_design designs[VFL_DESIGNS];

    /* The rows of the last request for scores, or for sums of the guest's own numbers. */
    vfl_design *design;
    vfl_subset rows;
    bool scored, linked; /* how far these rows have got */

    /* The guest's and its partner's shares of the hosts' summed score of each row. Then come the
     * hosts' penalty rows, and then for all the rows their tails. */
    vfl_i128 *scores;
    vfl_packed_rows *scoring; /* between two parties, the product that fills them in */
    /* The data parties' shares: of each row's last link, and of its loss. */
    vfl_i128 *values, *losses;
    vfl_table_lookup lookup; /* a table link, if its ending was left to the sums */
    vfl_i128 *penalty;    /* of the penalty's gradient, for each penalty row, with VFL_SUM_BITS */
    vfl_u128 loss;        /* of the loss since it was last opened, with VFL_SUM_BITS */
    vfl_i128 *scratch[3]; /* each as long as `scores` */
    size_t room, penalty_room;
    vfl_arena registers; /* holds those arrays */

    /* For Newton's steps: the arbiter's metric, or two parties' shares of its inverse. */
    vfl_metric metric;
    vfl_shared_inverse inverse;
    /* A host's own variances, model after model, for a fit that shares its model. */
    double *variances;
    size_t variance_count;
} vfl_session;

/* Do a host's or the arbiter's part in a request that is for the joint computation. */
VFL_MUST_USE vfl_status vfl_session_answer(vfl_session *session, const vfl_request *request,
                                           vfl_error *err);
void vfl_session_close(vfl_session *session);

/* The guest opens a design with `x` as its own columns, once the hosts have offered theirs. The
 * options are VFL_WITH_SUMS, and VFL_BOUNDED if no value of a link will be over 1 in size. `fits`
 * says how many models will use the sums, so that the cheaper layout can be chosen. */
typedef struct {
    vfl_design_slot slot;
    vfl_columns own;
    size_t rows, batches, fits;
    uint32_t options;
} vfl_design_plan;

VFL_MUST_USE vfl_status vfl_ask_design(vfl_session *session, vfl_design_plan plan, vfl_error *err);

/* Drop the scores and links, before the columns or the rows that they are of change. */
void vfl_session_forget_rows(vfl_session *session);

/* For the exchanges: make the request's rows the session's, with room in its arrays. */
VFL_MUST_USE vfl_status vfl_session_select(vfl_session *session, const vfl_request *request,
                                           vfl_error *err);

/* How many scores follow the rows' own: the penalty rows, and the tails. */
size_t vfl_session_penalty_rows(const vfl_session *session);
size_t vfl_session_tail_rows(const vfl_session *session);

#endif
