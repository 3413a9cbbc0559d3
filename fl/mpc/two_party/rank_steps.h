/* The steps of ranks.c that both parties take together. The host takes no others.
 *
 * The rows of a request are evenly spaced among the design's. One with no options opens their list,
 * and leaves their levels as the session's `losses`. One with VFL_GROUPED shares their influences.
 * Those become the session's `values`, or with VFL_ADD are added to them, and with VFL_OPENED their
 * squares are opened. */
#ifndef VFL_MPC_TWO_PARTY_RANK_STEPS_H
#define VFL_MPC_TWO_PARTY_RANK_STEPS_H

#include "fl/mpc/session.h"
#include "fl/mpc/two_party/levels.h"

#define VFL_LEAST_RANKED_ROWS 65535 /* in a request, unless the design has fewer */

/* The design's number for one of a request's rows. */
size_t vfl_ranked_row(const vfl_session *session, const vfl_request *request, size_t i);

/* Each of those rows' person, numbered from 0. It is NULL when memory runs out. */
uint32_t *vfl_number_ranked_people(vfl_arena *arena, const vfl_session *session,
                                   const vfl_request *request);

/* The guest adds the fields that are its own. */
vfl_leveling vfl_leveling_of(vfl_session *session, const vfl_request *request);

/* From the session's scores to the shuffled list of levels and tags, which the guest gets. */
VFL_MUST_USE vfl_status vfl_list_levels(uint32_t **list, vfl_leveling *rows, vfl_arena *arena,
                                        vfl_session *session, const vfl_request *request,
                                        vfl_error *err);

/* The guest's side of the two gains. The host's stays empty. */
typedef struct {
    /* By row: its influence on the gain over the challenger, less that on the gain over the
     * baseline. */
    int64_t *moves;
    uint64_t baseline_squares, challenger_squares;
} vfl_gain_squares;

/* Only the guest has `fill` and its context. */
VFL_MUST_USE vfl_status vfl_share_influences(vfl_gain_squares *gains, vfl_arena *arena,
                                             vfl_session *session, const vfl_request *request,
                                             vfl_by_level fill, const void *context,
                                             vfl_error *err);

#endif
