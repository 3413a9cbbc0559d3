/* vfl bench --calibrate */
#ifndef VFL_CLI_CALIBRATE_H
#define VFL_CLI_CALIBRATE_H

#include "core/base/error.h"

/* Measure, print and save the rates by which "device": "auto" decides. Call it before anything has
 * started CUDA, whose start it times. Without a GPU it measures the CPU's alone. */
VFL_MUST_USE vfl_status vfl_calibrate(vfl_error *err);

#endif
