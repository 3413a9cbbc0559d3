/* The last steps of a pass, which open sums over the rows to the guest, and to nobody else. */
#ifndef VFL_MPC_SUMS_H
#define VFL_MPC_SUMS_H

#include "fl/mpc/session.h"

/* The closed hosts' penalty is weight * |B v|^2 / 2, with `v` as it was for the last scores. The
 * weight stays the guest's secret. */
typedef struct {
    const double *v;
    double weight; /* 0 for none */
} vfl_closed_penalty;

typedef struct {
    vfl_closed_penalty penalty; /* whose gradient joins the sums, and is never opened apart */
    bool adds_loss;             /* the session's `losses` and the penalty join its loss */
    double *loss;               /* unless it is NULL, the loss is opened too, as by vfl_ask_loss */
} vfl_sums_task;

/* Every party's columns times the session's `values`, which are spoiled. `out` has the guest's
 * columns and then the hosts'. All of it is NaN if a sum has overflowed. */
VFL_MUST_USE vfl_status vfl_ask_sums(double *out, vfl_session *session, const vfl_sums_task *task,
                                     vfl_error *err);

/* The same for numbers that the guest knows, one for each of the part's rows. It needs no scores.
 */
VFL_MUST_USE vfl_status vfl_ask_known_sums(double *out, vfl_session *session,
                                           vfl_design_slot design, uint32_t part,
                                           const double *numbers, vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_sums(vfl_session *session, const vfl_request *request,
                                        vfl_error *err);

/* Open the session's loss, which then starts again from 0. With VFL_ADD, its `losses` join it
 * first. */
VFL_MUST_USE vfl_status vfl_ask_loss(double *out, vfl_session *session, uint32_t options,
                                     vfl_error *err);

/* The same, but a penalty joins it. */
VFL_MUST_USE vfl_status vfl_ask_penalty(double *out, vfl_session *session,
                                        vfl_closed_penalty penalty, vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_loss(vfl_session *session, const vfl_request *request,
                                        vfl_error *err);

#endif
