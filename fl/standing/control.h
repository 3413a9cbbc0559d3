/* What passes between a standing party's main process and a worker.
 *
 * A worker is this program, started as `vfl host --worker GUEST jobs|lookups`. Its standard input
 * is a sealed copy of the policy, and VFL_CONTROL_SOCKET brings it orders. It ends when that socket
 * closes, so it does not outlive the main process. */
#ifndef VFL_STANDING_CONTROL_H
#define VFL_STANDING_CONTROL_H

#include "core/base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define VFL_CONTROL_SOCKET 3
#define VFL_WORKER_OPTION "--worker"
#define VFL_WORKER_LOOKUPS "lookups"

typedef struct {
    int line;            /* a local socket on which a call is about to come; or -1 */
    uint64_t max_scores; /* the guest's, as the policy has it now */
} vfl_order;

/* Start a worker on the policy in the file `policy`. *control is our end of its socket. */
VFL_MUST_USE vfl_status vfl_worker_spawn(pid_t *pid, int *control, int policy, const char *guest,
                                         bool lookups, vfl_error *err);

/* It never waits. The line stays the sender's to close. */
bool vfl_order_send(int control, vfl_order order);

/* At a worker: wait for the next order. False once the main process has gone. */
bool vfl_order_receive(vfl_order *out);

/* At a worker for look-ups: say whether our file was bad when it was last read. It never waits, and
 * gives false if it must be said again. */
bool vfl_staleness_send(bool stale);

/* Set *stale to the last that a worker has said, if it has said any more. It never waits. */
void vfl_staleness_receive(bool *stale, int control);

/* Copy a policy's file into memory, where nothing can change it. The caller closes *out. */
VFL_MUST_USE vfl_status vfl_policy_snapshot(int *out, const char *path, vfl_error *err);

/* The text of such a copy, followed by a NUL. The caller frees it. NULL when memory runs out. */
char *vfl_snapshot_text(size_t *length, int snapshot);

#endif
