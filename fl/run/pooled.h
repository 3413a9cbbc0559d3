/* `vfl fit`: the job's model in plaintext, from all the parties' files at once. Each party's
 * outputs are written as it would have them from training. */
#ifndef VFL_RUN_POOLED_H
#define VFL_RUN_POOLED_H

#include "core/base/basics.h"

/* Returns the exit status. */
int vfl_command_fit(vfl_names arguments);

#endif
