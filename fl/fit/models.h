/* The plaintext work on a job's models that `vfl train` and `vfl fit` share: which models there
 * are, fitting and scoring one, choosing the penalties, and the guest-only baseline.
 * `guest` is the guest's dataset, whose training rows give the labels, weights and offsets. */
#ifndef VFL_FIT_MODELS_H
#define VFL_FIT_MODELS_H

#include "core/model/glm.h"
#include "core/model/plan.h"
#include "fl/fit/dataset.h"
#include "fl/output/output.h"

#include <pthread.h>

/* The lanes that a job trains. The plan points into the job. */
vfl_plan vfl_plan_of_job(const vfl_job *job, size_t rows, size_t outcomes);

/* Fit a lane in plaintext. `problem` brings the matrix and the limits; the rest is filled in. */
VFL_MUST_USE vfl_status vfl_lane_fit(vfl_glm_result *out, vfl_arena *arena,
                                     const vfl_dataset *guest, vfl_lane lane,
                                     vfl_glm_problem problem, const vfl_device *device,
                                     vfl_error *err);

/* The scores of `rows` under `count` rows of coefficients, one model after another, in `arena`.
 * They include the offsets, if the target has any. */
VFL_MUST_USE vfl_status vfl_encoded_scores(double **out, vfl_arena *arena,
                                           const vfl_encoded *encoded, vfl_span rows,
                                           const double *w, size_t count, vfl_error *err);

/* An outcome's mean loss on the held-out rows, weighted as in the fit, from their scores. */
VFL_MUST_USE vfl_status vfl_held_out_loss(double *out, const vfl_dataset *guest, size_t outcome,
                                          const double *scores, vfl_error *err);

/* Choose the candidate with the lowest held-out loss, from a loss for each of the plan's lanes, and
 * put the comparison in the record. It lives in the dataset's arena. */
VFL_MUST_USE vfl_status vfl_choose_penalties(size_t *chosen, vfl_run_record *record,
                                             vfl_dataset *guest, const vfl_plan *plan,
                                             const double *lane_losses, vfl_error *err);

/* The job's model on the guest's columns alone, fitted on a thread of its own and on the CPU. Start
 * it as {0}. Until it is finished or freed, it must not move, and the dataset's labels and encoded
 * rows must not change. */
typedef struct {
    const vfl_dataset *guest;
    double l2, l1;
    int threads;
    double *training, *validation; /* the scores */
    vfl_arena arena;
    bool running;
    pthread_t thread;
    vfl_status status;
    vfl_error error;
} vfl_baseline;

VFL_MUST_USE vfl_status vfl_baseline_start(vfl_baseline *baseline, const vfl_dataset *guest,
                                           double l2, double l1, vfl_error *err);

/* Wait for it, and put its scores and the guest's targets in the record. */
VFL_MUST_USE vfl_status vfl_baseline_finish(vfl_baseline *baseline, vfl_run_record *record,
                                            vfl_error *err);

/* Call it before the dataset is freed, and after the record has been used. */
void vfl_baseline_free(vfl_baseline *baseline);

#endif
