/* The audit log: a CSV line for each message, with nothing of its contents. Runs add to the file,
 * and each line is written at once, so that a failed run leaves its record too. */
#ifndef VFL_NET_AUDIT_H
#define VFL_NET_AUDIT_H

#include "fl/job/job.h"
#include "fl/net/frame.h"

#include <limits.h>
#include <stdio.h>

/* {0} logs nothing. */
typedef struct {
    FILE *stream;
    char path[PATH_MAX];
} vfl_audit;

/* Open OUTPUT/NAME/audit.csv, or audit.SHARD.csv beyond a party's first shard. */
VFL_MUST_USE vfl_status vfl_audit_open(vfl_audit *out, const vfl_job *job, size_t rank,
                                       vfl_error *err);
VFL_MUST_USE vfl_status vfl_audit_log(vfl_audit *audit, const char *direction, const char *peer,
                                      const vfl_frame *frame, vfl_error *err);
void vfl_audit_close(vfl_audit *audit);

#endif
