/* The rows and labels that a model was trained on, as a sketch that holds no id. Two sketches tell
 * roughly how many rows differ between their cohorts. */
#ifndef VFL_PRIVACY_COHORT_H
#define VFL_PRIVACY_COHORT_H

#include "fl/data/dataset.h"

#define VFL_SKETCH_CELLS 1024

typedef struct {
    double rows;
    double sketch[VFL_SKETCH_CELLS];
} vfl_cohort;

/* Of the guest's encoded training rows. The dataset must still have its table. */
void vfl_cohort_of(vfl_cohort *out, const vfl_dataset *guest);

/* About how many rows one cohort has and the other lacks. A changed label counts as two. */
double vfl_cohort_distance(const vfl_cohort *a, const vfl_cohort *b);

#endif
