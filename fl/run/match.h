/* `vfl match`: the join alone, or with --count only its size. */
#ifndef VFL_RUN_MATCH_H
#define VFL_RUN_MATCH_H

#include "fl/net/launch.h"

extern const vfl_command vfl_match, vfl_match_count;

int vfl_command_match(vfl_names arguments);

#endif
