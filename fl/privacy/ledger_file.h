/* The ledger's files, for ledger.c. A host's is STATE/ledger/DIGEST.json:
 *
 *     {"format": 1, "host": NAME, "runs": [RUN, ...]}
 *
 * A run that shared an exact model is {"date", "rows", "sketch"}, and a noisy one is
 * {"date", "noise", "epsilon", "delta"}. */
#ifndef VFL_PRIVACY_LEDGER_FILE_H
#define VFL_PRIVACY_LEDGER_FILE_H

#include "fl/output/files.h"
#include "fl/privacy/cohort.h"

#define VFL_KNOWN_AS_BYTES 16

typedef struct {
    char text[2 * VFL_KNOWN_AS_BYTES + 1];
} vfl_known_as;

/* A digest of what authenticates a party, because many jobs call their host "host". */
vfl_known_as vfl_party_known_as(const vfl_job_party *party);

typedef struct {
    const char *date;
    const char *noise; /* the mark of its noise in hexadecimal, or "" if the model was exact */
    double epsilon, delta;
    vfl_cohort cohort; /* of an exact model */
} vfl_ledger_run;

/* The files of a job's hosts, in memory and under the ledger's lock. */
typedef struct {
    const vfl_job *job;
    char folder[PATH_MAX];
    int lock;                    /* the open folder, or -1 */
    cJSON *files[VFL_MAX_HOSTS]; /* every run in them is valid */
} vfl_ledger;

/* Wait for the lock, and read the files. Close the ledger even if this fails. */
VFL_MUST_USE vfl_status vfl_ledger_open(vfl_ledger *out, const vfl_job *job, vfl_error *err);

/* The list of runs with the host that has this party number. */
cJSON *vfl_ledger_runs(const vfl_ledger *ledger, size_t host);

/* False if `json` is no run. The texts stay in `json`. */
bool vfl_ledger_run_read(vfl_ledger_run *out, const cJSON *json);

/* Add a run to a host's list, unless it has the same noise or the same cohort already. */
VFL_MUST_USE vfl_status vfl_ledger_add(vfl_ledger *ledger, size_t host, const vfl_ledger_run *run,
                                       vfl_error *err);

/* Get the files to the disk. */
VFL_MUST_USE vfl_status vfl_ledger_save(vfl_ledger *ledger, vfl_error *err);
void vfl_ledger_close(vfl_ledger *ledger);

#endif
