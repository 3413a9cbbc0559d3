/* Getting a job's processes started, with the environment that they need. Both ways run this
 * program again, as PROGRAM COMMAND ARGUMENTS... */
#ifndef VFL_NET_LAUNCH_H
#define VFL_NET_LAUNCH_H

#include "core/base/basics.h"
#include "core/base/error.h"

#include <stdbool.h>

/* Whether mpirun or srun started this process. */
bool vfl_launched_as_rank(void);

/* Whether mpirun says that all of these ranks are on this machine. */
bool vfl_launched_on_one_machine(size_t ranks);

/* Run `ranks` ranks on this machine, wait for them, and give their exit status. It fails only for
 * what the ranks cannot have reported themselves. */
VFL_MUST_USE vfl_status vfl_launch(int *exit_status, size_t ranks, const char *command,
                                   vfl_names arguments, vfl_error *err);

/* Idle OpenMP and OpenBLAS threads spin by default, which starves other ranks on the same cores.
 * Both libraries read their settings before main, so if those are unset, this sets them and
 * replaces the process with a new start of itself. */
VFL_MUST_USE vfl_status vfl_launch_without_spinning(const char *command, vfl_names arguments,
                                                    vfl_error *err);

#endif
