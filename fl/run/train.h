#ifndef VFL_RUN_TRAIN_H
#define VFL_RUN_TRAIN_H

#include "fl/net/launch.h"

/* What a rank does in training. It keeps no state, so vfl_launch_threads can run it any number of
 * times. */
extern const vfl_command vfl_train;

int vfl_command_train(vfl_names arguments);

#endif
