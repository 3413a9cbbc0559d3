/* Reading OUTPUT/guest/cohorts.json, formats 1 and 2, in which an output folder may list its
 * runs. The files are never changed. */
#ifndef VFL_PRIVACY_COHORTS_JSON_H
#define VFL_PRIVACY_COHORTS_JSON_H

#include "fl/privacy/ledger_file.h"

/* Add the runs with the job's hosts that are listed in its output folder, the folders beside it and
 * train.warm_start. A damaged file is VFL_EINPUT in the first, and is passed over in the others. */
VFL_MUST_USE vfl_status vfl_ledger_take_cohorts_json(vfl_ledger *ledger, vfl_error *err);

#endif
