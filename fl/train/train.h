/* The commands that the parties run together. Each gives the exit status. */
#ifndef VFL_TRAIN_TRAIN_H
#define VFL_TRAIN_TRAIN_H

#include "core/base/basics.h"

int vfl_command_train(vfl_names arguments);

#endif
