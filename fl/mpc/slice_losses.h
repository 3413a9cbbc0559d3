/* The summed loss of each slice of the rows, such as a month. The others learn neither which rows
 * are in a slice, nor how many slices there are.
 *
 * The guest and its partner take the shares, and the guest puts them in order of slice by an
 * oblivious shuffle (core/transfer/shuffle.h). It pads each slice with zeros to a whole number of
 * chunks. Both add up their shares to the end of each chunk. A second, short shuffle brings the
 * totals at the slices' ends to the front, and only those are opened. */
#ifndef VFL_MPC_SLICE_LOSSES_H
#define VFL_MPC_SLICE_LOSSES_H

#include "fl/mpc/session.h"

#define VFL_MAX_SLICES 128

/* Sum the session's `losses`. `slices` has a number under VFL_MAX_SLICES for each row. */
VFL_MUST_USE vfl_status vfl_ask_slice_losses(double out[VFL_MAX_SLICES], vfl_session *session,
                                             const uint8_t *slices, vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_slice_losses(vfl_session *session, const vfl_request *request,
                                                vfl_error *err);

#endif
