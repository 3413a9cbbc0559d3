/* `vfl fit`, which gives the exit status. */
#ifndef VFL_FIT_COMMAND_H
#define VFL_FIT_COMMAND_H

#include "core/base/basics.h"

int vfl_command_fit(vfl_names arguments);

#endif
