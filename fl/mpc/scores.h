/* The first step of a pass: the guest and its partner get shares of the hosts' summed score of each
 * row. A host learns nothing of the coefficients, and the guest nothing of the rows. */
#ifndef VFL_MPC_SCORES_H
#define VFL_MPC_SCORES_H

#include "fl/mpc/session.h"

/* `v` has the coefficients of every host's columns, host after host. The shares are under 2^95.
 * Between two parties they are only begun, and travel when a later request needs them. */
VFL_MUST_USE vfl_status vfl_ask_scores(vfl_session *session, vfl_design_slot design, uint32_t part,
                                       const double *v, vfl_error *err);
VFL_MUST_USE vfl_status vfl_ask_spaced_scores(vfl_session *session, vfl_design_slot design,
                                              size_t count, const double *v, vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_scores(vfl_session *session, const vfl_request *request,
                                          vfl_error *err);

/* For the exchanges: the guest and its partner complete the session's `scores`. */
VFL_MUST_USE vfl_status vfl_await_scores(vfl_session *session, vfl_error *err);

#endif
