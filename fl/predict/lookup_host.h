/* All the look-ups that a host answers for one guest: a session on its own thread for each of the
 * guest's replicas and models, and a server for each run that they use. A run is loaded when it is
 * first asked for, and is let go when it has been unused for a while. Any thread may call these. */
#ifndef VFL_PREDICT_LOOKUP_HOST_H
#define VFL_PREDICT_LOOKUP_HOST_H

#include "fl/net/call.h"

#define VFL_MOST_SESSIONS 256
#define VFL_MOST_LIVE_RUNS 16

typedef struct vfl_lookup_host vfl_lookup_host;

/* Our job for a call to serve, which the caller frees; or a refusal, with a reason for the guest.
 */
typedef vfl_status vfl_job_of_call(vfl_job **out, const void *context, const vfl_call *call,
                                   vfl_error *err);

/* It lasts until the process ends, and so must the arguments. NULL when memory runs out. */
vfl_lookup_host *vfl_lookup_host_new(const char *speaker, vfl_job_of_call *job_of_call,
                                     const void *context, size_t max_scores);

/* Prepare the run that a call names, and keep it loaded in place of the last that was. */
VFL_MUST_USE vfl_status vfl_lookup_host_preload(vfl_lookup_host *host, const vfl_call *call,
                                                vfl_error *err);

/* Reply to the guest's call, and take its line. */
void vfl_lookup_host_take(vfl_lookup_host *host, const vfl_call *call, vfl_line line);

/* Whether any session has a connection. */
bool vfl_lookup_host_has_guest(vfl_lookup_host *host);

/* Whether the host's file was bad when it was last read for any run that is loaded. */
bool vfl_lookup_host_is_stale(vfl_lookup_host *host);

void vfl_lookup_host_set_max_scores(vfl_lookup_host *host, size_t max_scores);

/* Let go of the runs that are unused. Call it about once a second. */
void vfl_lookup_host_tidy(vfl_lookup_host *host);

/* End every session, and wait a moment for the guest to hear of it. */
void vfl_lookup_host_stop(vfl_lookup_host *host);

#endif
