/* The serving guest's log of decisions: a line of JSON for each row that it answers. Any number of
 * threads and processes may add to one file. It is opened anew each time, so it can be rotated by
 * renaming it. */
#ifndef VFL_PREDICT_DECISIONS_H
#define VFL_PREDICT_DECISIONS_H

#include "core/base/error.h"

#include <cjson/cJSON.h>

/* Make the file if it is not there, and check that it can be written. */
VFL_MUST_USE vfl_status vfl_decisions_prepare(const char *path, vfl_error *err);

/* Add the objects in `rows`, each after the time, the run and the request's id, unless that is "".
 * A failure leaves none of them in the file. */
VFL_MUST_USE vfl_status vfl_decisions_add(const char *path, const cJSON *rows, const char *run,
                                          const char *request, vfl_error *err);

#endif
