/* A standing party's worker (control.h). One kind plays our part in a single job of one guest, at a
 * low priority. The other answers all of one guest's look-ups. */
#ifndef VFL_STANDING_WORKER_H
#define VFL_STANDING_WORKER_H

#include <stdbool.h>

/* A job's exit status is 0 when it is done, 2 after a refusal, and otherwise 1. */
_Noreturn void vfl_worker_run(const char *guest, bool lookups);

#endif
