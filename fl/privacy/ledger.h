/* The guest's record of what each host has been given of its labels: the cohorts of the exact
 * models that it shared, and the epsilon that noisy models have spent. It is kept in the state's
 * database, by host, whatever a job's output folder is.
 *
 * A call is one transaction, which is on the disk when it returns. It first takes over the runs
 * that JSON files list (ledger_json.h). Only the guest's leader calls. */
#ifndef VFL_PRIVACY_LEDGER_H
#define VFL_PRIVACY_LEDGER_H

#include "fl/output/output.h"
#include "fl/privacy/cohort.h"

#define VFL_NOISE_MARK_BYTES 16

/* Record that the job's label_epsilon and label_delta are spent on each of its hosts. Call it
 * before anything that depends on the noise leaves. `mark` tells one draw of the noise from
 * another, and must not give the noise away: use a hash of its seed. A mark that is in the ledger
 * already, as a resumed run's is, spends nothing more.
 *
 * It sets spent->epsilon, delta and runs to the totals of the host on which most has been spent,
 * and leaves spent->deviation alone. */
VFL_MUST_USE vfl_status vfl_ledger_spend(vfl_budget *spent, const vfl_job *job,
                                         const uint8_t mark[VFL_NOISE_MARK_BYTES], vfl_error *err);

/* Judges a model for one host. `distance` is the number of rows that tell its cohort from the
 * nearest other whose exact model the host has, or infinity. */
typedef vfl_status vfl_cohort_test(void *context, size_t host, double distance, vfl_error *err);

/* Call `test` for each host. If none fails, record that all get an exact model of this cohort. No
 * other process can record anything between the test and the record. */
VFL_MUST_USE vfl_status vfl_ledger_share(const vfl_job *job, const vfl_cohort *cohort,
                                         vfl_cohort_test *test, void *context, vfl_error *err);

#endif
