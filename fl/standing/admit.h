/* From a guest's call to the job that a standing party runs for it: the policy's job for that
 * guest, with the settings that the guest proposes, as far as the policy allows them.
 *
 * The job's output folder is STATE/runs/GUEST/RUN, so a guest can name no run but its own. */
#ifndef VFL_STANDING_ADMIT_H
#define VFL_STANDING_ADMIT_H

#include "fl/net/call.h"
#include "fl/standing/policy.h"

typedef enum {
    VFL_CALL_TO_TRAIN,
    VFL_CALL_TO_PREDICT,
    VFL_CALL_TO_SERVE,
    VFL_CALL_TO_MATCH,
    VFL_CALL_TO_COUNT,
    VFL_CALL_KINDS,
} vfl_call_kind;

/* The commands' names, by kind. */
extern const char *const vfl_call_commands[VFL_CALL_KINDS];

/* VFL_EINPUT for a command that a standing party does not answer. */
VFL_MUST_USE vfl_status vfl_call_kind_of(vfl_call_kind *out, const vfl_call_head *head,
                                         vfl_error *err);

/* The call has passed vfl_call_check. A refusal is VFL_EINPUT, with a reason that names the limit
 * and may go to the guest. It writes nothing. The policy must outlive *out, which the caller frees,
 * and which is NULL after a failure. */
VFL_MUST_USE vfl_status vfl_admit(vfl_job **out, const vfl_policy *policy,
                                  const vfl_policy_guest *guest, const vfl_call *call,
                                  vfl_error *err);

/* The output folder of another run of the job's guest, in the job's arena. */
const char *vfl_run_folder(vfl_job *job, const char *run);

#endif
