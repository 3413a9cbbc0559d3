/* Earlier runs. Before a fit replaces the model in OUTPUT/NAME, it copies that model's files into
 * OUTPUT/NAME/runs/RUN, which is an output folder itself: the model is in its NAME/model.json. */
#ifndef VFL_OUTPUT_RUNS_H
#define VFL_OUTPUT_RUNS_H

#include "fl/output/model.h"

#include <limits.h>

/* The run of a party's model in an output folder. False, and "", if it has none that can be read.
 */
bool vfl_run_in(char out[VFL_RUN_ID_BYTES], const char *output, const char *party);

/* The output folder that has a party's model of this run: `output` itself, or one that it keeps.
 * False if there is none. */
bool vfl_run_find(char folder[PATH_MAX], const char *output, const char *party, const char *run);

/* Keep the party's present model, if it has one. */
VFL_MUST_USE vfl_status vfl_run_keep(const char *output, const char *party, vfl_error *err);

#endif
