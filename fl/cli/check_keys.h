/* The part of vfl check that reads a party's keys and certificates. */
#ifndef VFL_CLI_CHECK_KEYS_H
#define VFL_CLI_CHECK_KEYS_H

#include "fl/job/job.h"

/* Whether this copy of the job names any key of the party's own. */
bool vfl_check_has_keys(const vfl_job *job, size_t party);

/* VFL_EINPUT, with the cause, if the party could not meet the others today with these keys, or if
 * the guest's HTTPS certificate is out of date. */
VFL_MUST_USE vfl_status vfl_check_keys(const vfl_job *job, size_t party, vfl_error *err);

#endif
