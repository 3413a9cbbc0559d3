/* Where the later rows are of people who were trained on, any columns that tell people apart seem
 * to predict. So the hosts are then judged by a trial: a second fit, which learns from half of the
 * people and is measured on the others' later rows. */
#ifndef VFL_DATA_TRIAL_H
#define VFL_DATA_TRIAL_H

#include "fl/data/dataset.h"

/* Whether more than a fiftieth of the held-out rows are of people who were trained on. */
bool vfl_dataset_revisits(const vfl_dataset *data);

/* Whether it does, and has enough people for a trial. */
bool vfl_dataset_can_try(const vfl_dataset *data);

/* A trial would spend the labels' budget again, or shift the batches by a few rows. */
static inline bool vfl_may_train_twice(const vfl_job *job)
{
    return job->privacy.epsilon == 0 && job->train.solver != VFL_SOLVER_MINIBATCH;
}

/* It borrows as vfl_dataset_fold does. */
VFL_MUST_USE vfl_status vfl_dataset_trial(vfl_dataset *out, vfl_dataset *whole, vfl_error *err);

#endif
