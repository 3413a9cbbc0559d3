/* A warm start. The guest needs a host's earlier coefficients in that host's new basis, which only
 * the host knows. So the host makes the matrix that takes the old coefficients to the new, and they
 * multiply that by the guest's under encryption. If the host has the old coefficients itself, the
 * matrix has a column for each outcome, and the guest only picks one. */
#ifndef VFL_HOST_START_H
#define VFL_HOST_START_H

#include "fl/host/host.h"

/* `out` gets the coefficients of all the hosts' served columns, for one outcome after another. They
 * come from the hosts' files in train.warm_start, beside which `saved` is the guest's; or if that
 * is NULL from their checkpoints of format 1 or 2. */
VFL_MUST_USE vfl_status vfl_ask_start(double *out, vfl_session *session, const vfl_model *saved,
                                      size_t outcomes, size_t candidate, vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_start(vfl_host *host, const vfl_request *request,
                                         vfl_error *err);

/* Carry a party's own coefficients over from an earlier encoder to a dataset's. Features are
 * matched by name, and keep their effect on the raw scale. New ones get 0. `old` has `count` rows
 * of coefficients, and so has `out`. */
VFL_MUST_USE vfl_status vfl_carry_coefficients(double *out, const vfl_dataset *data,
                                               const vfl_encoder *earlier, const double *old,
                                               size_t count, vfl_error *err);

#endif
