/* The ledger's two tables in the state's database, for ledger.c: `cohorts` has the runs that shared
 * an exact model, and `noise` the noisy ones. A host is given by its party's number. */
#ifndef VFL_PRIVACY_LEDGER_TABLES_H
#define VFL_PRIVACY_LEDGER_TABLES_H

#include "fl/output/output.h"
#include "fl/privacy/cohort.h"
#include "fl/state/database.h"

typedef struct {
    const char *date;
    const char *noise; /* the mark of its noise in hexadecimal, or "" if the model was exact */
    double epsilon, delta;
    vfl_cohort cohort; /* of an exact model */
} vfl_ledger_run;

typedef struct {
    const vfl_job *job;
    vfl_database *database;
} vfl_ledger;

/* Add a run with a host, unless it has the same noise or the same cohort already. */
VFL_MUST_USE vfl_status vfl_ledger_add(const vfl_ledger *ledger, size_t host,
                                       const vfl_ledger_run *run, vfl_error *err);

/* The runs, epsilon and delta of a host's noisy models. */
VFL_MUST_USE vfl_status vfl_ledger_spent(vfl_budget *out, const vfl_ledger *ledger, size_t host,
                                         vfl_error *err);

/* The distance to the nearest other cohort whose exact model the host has, or infinity. */
VFL_MUST_USE vfl_status vfl_ledger_nearest(double *out, const vfl_ledger *ledger, size_t host,
                                           const vfl_cohort *cohort, vfl_error *err);

#endif
