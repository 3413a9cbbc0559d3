/* Taking over the runs that JSON files list. The files are never changed.
 *
 *     OUTPUT/guest/cohorts.json    {"format": 1 or 2, "cohorts": [RUN, ...]}
 *     STATE/ledger/DIGEST.json     {"format": 1, "host": NAME, "runs": [RUN, ...]}
 *
 * A run that shared an exact model is {"date", "rows", "sketch"}, and a noisy one is
 * {"date", "noise", "epsilon", "delta"}. */
#ifndef VFL_PRIVACY_LEDGER_JSON_H
#define VFL_PRIVACY_LEDGER_JSON_H

#include "fl/privacy/ledger_tables.h"

/* False if `json` is no run. The texts stay in `json`. */
bool vfl_ledger_run_read(vfl_ledger_run *out, const cJSON *json);

/* Add the runs with the job's hosts that are listed in its state, its output folder, the folders
 * beside that and train.warm_start. A damaged file is VFL_EINPUT in the first two, and is passed
 * over in the others. */
VFL_MUST_USE vfl_status vfl_ledger_take_over(const vfl_ledger *ledger, vfl_error *err);

#endif
