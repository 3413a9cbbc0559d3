/* How well the summed scores rank the labels, from no row's score. */
#ifndef VFL_MPC_RANKS_H
#define VFL_MPC_RANKS_H

#include "fl/mpc/session.h"

VFL_MUST_USE vfl_status vfl_answer_ranks(vfl_session *session, const vfl_request *request,
                                         vfl_error *err);

#endif
