/* The second step of a pass: the data parties get shares of factor * shape(rate * s + own) for each
 * row, where s is the hosts' summed score. `own` and the factor are the guest's, so its labels,
 * weights, offsets and dates are folded into them, and never travel. */
#ifndef VFL_MPC_LINK_H
#define VFL_MPC_LINK_H

#include "fl/mpc/session.h"

#define VFL_MAX_LINEAR_SCORE 0x1p21 /* in a line or a square */

typedef struct {
    vfl_shape shape;
    vfl_precision precision;
    double rate;
    uint32_t range;        /* from vfl_find_range. Only the sigmoid, its slope and e^x need it */
    const double *own;     /* for each row */
    const double *factors; /* NULL for ones. Those of the sigmoid, its slope and a square are not
                              negative. A value must be under 2^30, and e^x is capped there */
    /* The values replace the session's `values`, or with VFL_AS_LOSS its `losses`. With
     * VFL_WITH_INTEGRALS, the integrals of the sigmoid or of e^x over s go to `losses` too. With
     * VFL_ADD, all these are added to what is there. A square can only be a loss.
     * VFL_BEFORE_SUMS promises that vfl_ask_sums comes next, and that `own` and `factors` last
     * until then. The link may leave its ending to that, which saves a round trip, and may
     * keep only the sum of the integrals. */
    uint32_t options;
} vfl_link_task;

VFL_MUST_USE vfl_status vfl_ask_link(vfl_session *session, const vfl_link_task *task,
                                     vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_link(vfl_session *session, const vfl_request *request,
                                        vfl_error *err);

/* For the sums: complete the session's `values` and `losses`, if the link left that to them. */
VFL_MUST_USE vfl_status vfl_end_link(vfl_session *session, vfl_error *err);

/* The guest adds a number of its own to each of the session's `values`. Nothing is sent. */
void vfl_add_own_values(vfl_session *session, const double *numbers);

#endif
