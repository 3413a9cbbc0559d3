/* `vfl host`, which gives the exit status. */
#ifndef VFL_STANDING_COMMAND_H
#define VFL_STANDING_COMMAND_H

#include "core/base/basics.h"

int vfl_command_host(vfl_names arguments);

#endif
