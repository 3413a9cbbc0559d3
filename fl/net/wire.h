/* Moving pieces between ranks, in order. A thread of its own makes every MPI call, so transfers and
 * heartbeats go on while the rank computes. A process has one wire, and one thread that uses it.
 *
 * Waiting has no failure to return: when a rank fails or freezes, the wire ends the process. */
#ifndef VFL_NET_WIRE_H
#define VFL_NET_WIRE_H

#include "fl/job/job.h"
#include "fl/net/piece.h"

/* Join the other ranks. `job` outlives the wire, and is NULL if it could not be read. */
void vfl_wire_start(const vfl_job *job, size_t *rank, size_t *ranks);

/* Wait until fewer than `window` messages to the rank are still with us. */
void vfl_wire_wait_for_room(size_t rank, size_t window);

/* Hand over pieces to be sent, and freed. */
void vfl_wire_put(size_t rank, vfl_piece *const *pieces, size_t count);

/* Wait for the rank's next piece, and take as many as have arrived, up to `most`. Gives their
 * number. The caller frees them. */
size_t vfl_wire_take(size_t rank, vfl_piece **pieces, size_t most);

/* Deliver everything, wait for the others to do so, and shut MPI down. */
void vfl_wire_leave(void);

/* End every rank. Of the failures that ranks report together, one is printed. */
_Noreturn void vfl_wire_fail(vfl_status status, const vfl_error *err);

#endif
