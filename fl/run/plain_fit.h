/* `vfl fit`, which gives the exit status. */
#ifndef VFL_RUN_PLAIN_FIT_H
#define VFL_RUN_PLAIN_FIT_H

#include "core/base/basics.h"

int vfl_command_fit(vfl_names arguments);

#endif
