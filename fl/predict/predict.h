/* `vfl predict`, which gives the exit status. */
#ifndef VFL_PREDICT_PREDICT_H
#define VFL_PREDICT_PREDICT_H

#include "core/base/basics.h"

int vfl_command_predict(vfl_names arguments);

#endif
