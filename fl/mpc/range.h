/* A link costs more the wider the range that it covers, and is wrong outside it. No party sees the
 * hosts' scores, so the guest finds a range by guessing, and testing each guess on the shares. */
#ifndef VFL_MPC_RANGE_H
#define VFL_MPC_RANGE_H

#include "fl/mpc/session.h"

/* Round a bound up to one of a few: a multiple of 2, with three leading bits. */
uint32_t vfl_coarse_range(double bound);

/* A bound on the hosts' summed scores with the coefficients `v`, from the lengths of their rows
 * alone. */
double vfl_loose_range(const vfl_design *design, const double *v);

/* A close bound on the scores that were last asked for, with those coefficients. It is 0 if they
 * are beyond VFL_MAX_SCORE_RANGE. */
VFL_MUST_USE vfl_status vfl_find_range(uint32_t *out, vfl_session *session, const double *v,
                                       vfl_error *err);

/* One test, of the rows or with VFL_TAIL of the hosts' tails. The guest learns one bit, and nothing
 * of which row was too large. *holds is true if every score is under 0.86 of `range`, and false if
 * any is over 63/64 of it. */
VFL_MUST_USE vfl_status vfl_ask_range(bool *holds, vfl_session *session, uint32_t range,
                                      uint32_t options, vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_range(vfl_session *session, const vfl_request *request,
                                         vfl_error *err);

#endif
