/* How a command ends. */
#ifndef VFL_JOB_EXIT_H
#define VFL_JOB_EXIT_H

#include "core/base/basics.h"
#include "core/base/error.h"

/* The outputs were written, but the model is not the optimum. */
#define VFL_EXIT_UNCONVERGED 3

/* Print a failure as "SPEAKER: error: ...", and give the exit status for any status. */
int vfl_exit_status(vfl_status status, const char *speaker, const vfl_error *err);

#endif
