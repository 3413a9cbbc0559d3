/* A standing party's side of one session that it has admitted (call.h). Whoever answers the calls
 * hands it the connections. It dials only the arbiter and other hosts, where the job has their
 * addresses. */
#ifndef VFL_NET_VISIT_H
#define VFL_NET_VISIT_H

#include "fl/net/rank_threads.h"
#include "fl/net/tcp.h"

/* It must not move. */
typedef struct {
    vfl_rank_threads ranks;
    vfl_credentials credentials;
    vfl_tcp *tcp;
} vfl_visit;

/* The job and the command must outlive it. Close it even after a failure. */
VFL_MUST_USE vfl_status vfl_visit_open(vfl_visit *out, const vfl_job *job,
                                       const vfl_command *command, const vfl_call_head *head,
                                       vfl_error *err);

/* Reply to a call for this session, and take its line. Any thread may call these two. */
void vfl_visit_take(vfl_visit *visit, const vfl_call_head *head, vfl_line line);
bool vfl_visit_has_guest(vfl_visit *visit);

/* Play our part, and tell the others how it ended. It fails once *stop is set. After a failure it
 * waits `grace` seconds for the work to return, and may be closed only if that is infinite. */
VFL_MUST_USE vfl_status vfl_visit_run(vfl_visit *visit, double grace,
                                      const volatile sig_atomic_t *stop, vfl_error *err);
void vfl_visit_close(vfl_visit *visit);

#endif
