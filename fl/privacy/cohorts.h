/* The guest's memory of the rows that it has trained on, in OUTPUT/guest/cohorts.json. Two runs on
 * nearly the same rows give a host the sums over the few that differ. A cohort is kept as a sketch,
 * from which that number can be told, and no id. */
#ifndef VFL_PRIVACY_COHORTS_H
#define VFL_PRIVACY_COHORTS_H

#include "fl/data/dataset.h"
#include "fl/output/output.h"

#define VFL_SKETCH_CELLS 1024

typedef struct {
    char hosts[33]; /* a digest of their names and identities */
    double rows;
    double sketch[VFL_SKETCH_CELLS];
    char noise[33]; /* tells one draw from another; empty if the sums were exact */
    double epsilon, delta;
} vfl_cohort;

/* Of the guest's encoded training rows. */
void vfl_cohort_of(vfl_cohort *out, const vfl_dataset *guest);

/* How many rows tell this cohort from the nearest other that the hosts have exact sums of, or
 * infinity. It looks in the job's output folder, those beside it, and train.warm_start. */
VFL_MUST_USE vfl_status vfl_cohort_distance(double *out, const vfl_cohort *cohort,
                                            const vfl_job *job, vfl_error *err);

/* Remember it, and add up the budget that these rows have spent. */
VFL_MUST_USE vfl_status vfl_cohort_keep(vfl_budget *spent, const vfl_cohort *cohort,
                                        const vfl_job *job, vfl_error *err);

#endif
