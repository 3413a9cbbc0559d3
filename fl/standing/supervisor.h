/* The state of a standing party's main process, which holds the port and the TLS sessions, and
 * reads none of the data. Its workers do the rest (control.h), so that nothing which befalls one
 * guest's job reaches another's. */
#ifndef VFL_STANDING_SUPERVISOR_H
#define VFL_STANDING_SUPERVISOR_H

#include "fl/net/credentials.h"
#include "fl/service/repeats.h"
#include "fl/standing/admit.h"
#include "fl/state/database.h"

#include <sys/types.h>

#define VFL_MOST_JOBS 4 /* of one guest at once; another waits its turn */

/* One reading of the policy. A handshake may outlast the next. */
typedef struct {
    vfl_policy policy;
    vfl_credentials *credentials; /* by guest */
    int snapshot;
    _Atomic size_t users;
} vfl_loaded_policy;

/* What is counted for a guest's name since the start. It is never freed. */
typedef struct vfl_guest_tally {
    struct vfl_guest_tally *next;
    char guest[VFL_MAX_NAME + 1];
    _Atomic size_t connections; /* now */
    _Atomic uint64_t refused, crashed;
    _Atomic uint64_t done[VFL_CALL_KINDS], failed[VFL_CALL_KINDS];
} vfl_guest_tally;

typedef struct vfl_worker {
    struct vfl_worker *next;
    pid_t pid;
    int control;
    vfl_guest_tally *tally;
    vfl_call_kind kind; /* one that serves has all of its guest's sessions */
    uint64_t session;   /* of a job */
    double retired;     /* when it was told to stop, or 0 */
    bool data_is_stale; /* of one that serves: our file was bad when it last read it */
} vfl_worker;

typedef struct {
    char name[VFL_MAX_NAME + 1];
    vfl_repeats said;
    pthread_mutex_t lock; /* over the next three */
    vfl_loaded_policy *loaded;
    vfl_guest_tally *tallies;
    vfl_worker *workers;
    _Atomic uint64_t adoptions;   /* of a new policy */
    _Atomic bool policy_is_stale; /* the file was bad when it was last read */
    pthread_mutex_t database_lock;
    vfl_database *database;
} vfl_supervisor;

/* Read a policy and its keys. *out has one user, who releases it even after a failure. */
VFL_MUST_USE vfl_status vfl_policy_load(vfl_loaded_policy **out, const char *path, vfl_error *err);
void vfl_policy_release(vfl_loaded_policy *loaded); /* accepts NULL */

/* The policy in force, which the caller releases. */
vfl_loaded_policy *vfl_supervisor_policy(vfl_supervisor *self);

/* Put a new policy in force, and stop the workers that it no longer allows. It takes `loaded`. */
void vfl_supervisor_adopt(vfl_supervisor *self, vfl_loaded_policy *loaded);

/* Collect the workers that have ended, and stop those whose guest's last day is over. It gives the
 * number that are left. */
size_t vfl_supervisor_look_over(vfl_supervisor *self);

/* Tell every worker to stop. One that is slow to is killed by vfl_supervisor_look_over. */
void vfl_supervisor_retire_all(vfl_supervisor *self);

/* The rest need the lock to be held. */

/* NULL when memory runs out. */
vfl_guest_tally *vfl_supervisor_tally(vfl_supervisor *self, const char *guest);

VFL_MUST_USE vfl_status vfl_supervisor_spawn(vfl_worker **out, vfl_supervisor *self,
                                             vfl_guest_tally *tally, vfl_call_kind kind,
                                             uint64_t session, vfl_error *err);

/* Give a worker its guest's max_scores, and a line unless that is -1. */
bool vfl_supervisor_order(const vfl_supervisor *self, const vfl_worker *worker, int line);

size_t vfl_supervisor_jobs(const vfl_supervisor *self, const vfl_guest_tally *tally);
bool vfl_supervisor_data_is_stale(const vfl_supervisor *self, const vfl_guest_tally *tally);

#endif
