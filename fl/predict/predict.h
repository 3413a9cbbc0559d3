/* `vfl predict`, which gives the exit status. */
#ifndef VFL_PREDICT_PREDICT_H
#define VFL_PREDICT_PREDICT_H

#include "fl/net/launch.h"

/* What each rank does. */
extern const vfl_command vfl_predict;

int vfl_command_predict(vfl_names arguments);

#endif
