/* Running a command's ranks: on threads, as one party over TLS, or as one of mpirun's processes. */
#ifndef VFL_NET_LAUNCH_H
#define VFL_NET_LAUNCH_H

#include "fl/net/call.h"
#include "fl/net/net.h"

#include <signal.h>

typedef struct {
    const char *name; /* on which the parties must agree */
    /* What a rank does between the hello and the goodbye. */
    vfl_status (*run)(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                      vfl_error *err);
    void *context;
    /* NULL, or what a party that is started apart may begin while it meets the others. */
    void (*warm_up)(const vfl_job *job);
    bool quiet;          /* print no notes */
    const char *speaker; /* of the notes, in place of the rank's name; or NULL */
    /* What a guest tells a standing party: the run that it scores with; or else a function that
     * names its runs before each attempt. Either may be NULL. */
    const char *run_id;
    void (*name_runs)(vfl_call_runs *out, const vfl_job *job);
} vfl_command;

/* Run every rank of the job on a thread of this process, and wait for them all. It keeps no state,
 * and may be called again or from several threads. A failure's message starts with its rank. */
VFL_MUST_USE vfl_status vfl_launch_threads(const vfl_job *job, const vfl_command *command,
                                           vfl_error *err);

/* VFL_EINPUT unless the job says how to recognise the parties, as one with --party must. */
VFL_MUST_USE vfl_status vfl_job_need_identities(const vfl_job *job, vfl_error *err);

/* One session of a service: meet the other parties, run the command, and close. It ends soon after
 * *stop is set. It handles no signal and never ends the process, and several threads may call it
 * at once. VFL_EINPUT is a refusal, and the message says whose. */
VFL_MUST_USE vfl_status vfl_launch_once(const vfl_job *job, const vfl_command *command,
                                        const volatile sig_atomic_t *stop, vfl_error *err);

/* For a program's main: read the job from `arguments`, run the ranks that fall to this process,
 * print a failure, and give the exit status. It handles SIGINT and SIGTERM, and ends the process
 * itself rather than wait for arithmetic that no longer matters. */
int vfl_launch(const vfl_command *command, vfl_names arguments);

#endif
