/* The last steps of a pass, which open sums over the rows to the guest, and to nobody else. */
#ifndef VFL_MPC_SUMS_H
#define VFL_MPC_SUMS_H

#include "fl/mpc/session.h"

/* Get ready to add the gradient of the closed hosts' penalty, weight * |B v|^2 / 2, to the next
 * sums, and with VFL_AS_LOSS the penalty itself to the next loss. `v` is as it was for the last
 * scores. Neither is ever opened apart from those, and the weight stays the guest's secret. With no
 * closed host this does nothing. */
VFL_MUST_USE vfl_status vfl_ask_penalty(vfl_session *session, const double *v, double weight,
                                        uint32_t options, vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_penalty(vfl_session *session, const vfl_request *request,
                                           vfl_error *err);

/* Every party's columns times the session's `values`, which are spoiled. `out` has the guest's
 * columns and then the hosts'. All of it is NaN if a sum has overflowed. Unless `loss` is NULL, the
 * loss is opened too, as by vfl_ask_loss, in the same round trip. */
VFL_MUST_USE vfl_status vfl_ask_sums(double *out, double *loss, vfl_session *session,
                                     vfl_error *err);

/* The same for numbers that the guest knows, one for each of the part's rows. It needs no scores.
 */
VFL_MUST_USE vfl_status vfl_ask_known_sums(double *out, vfl_session *session,
                                           vfl_design_slot design, uint32_t part,
                                           const double *numbers, vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_sums(vfl_session *session, const vfl_request *request,
                                        vfl_error *err);

/* With VFL_ADD, add the session's `losses` to its loss. Unless `out` is NULL, open the loss, which
 * then starts again from 0. */
VFL_MUST_USE vfl_status vfl_ask_loss(double *out, vfl_session *session, uint32_t options,
                                     vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_loss(vfl_session *session, const vfl_request *request,
                                        vfl_error *err);

#endif
