/* `vfl serve`: the guest answers HTTP requests, and asks each host for its part. docs/serving.md
 * has the protocol. */
#ifndef VFL_PREDICT_SERVE_H
#define VFL_PREDICT_SERVE_H

#include "core/base/basics.h"

int vfl_command_serve(vfl_names arguments);

#endif
