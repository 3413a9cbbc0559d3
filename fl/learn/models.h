/* The plaintext work on a job's models that `vfl train` and `vfl fit` share: which models there
 * are, fitting and scoring one, and choosing the penalties.
 * `guest` is the guest's dataset, whose training rows give the labels, weights and offsets. */
#ifndef VFL_LEARN_MODELS_H
#define VFL_LEARN_MODELS_H

#include "core/model/evidence.h"
#include "core/model/glm.h"
#include "core/model/plan.h"
#include "fl/data/dataset.h"
#include "fl/output/output.h"

/* The models that a job trains: one for each outcome, pair of penalties and fold. The plan points
 * into the job. */
vfl_plan vfl_plan_of_job(const vfl_job *job, size_t rows, size_t outcomes);

/* The guest's part of the terms on which model.l2 "auto" is chosen. */
vfl_evidence_terms vfl_evidence_of(const vfl_dataset *guest, size_t columns);

/* Whether the data chooses model.l2. `binned` says whether any party has bins. */
static inline bool vfl_l2_is_chosen(const vfl_job *job, bool binned)
{
    return job->validation.l2.count == 0 &&
           (job->model.l2 == VFL_L2_AUTO || (job->model.l2 == VFL_L2_DEFAULT && binned));
}

/* What model.l2 is by default, without bins: one row's worth. */
double vfl_default_l2(const vfl_dataset *guest);

/* What divides the squared coefficients in that choice, given a fit's mean objective. */
double vfl_rough_dispersion(const vfl_labels *labels, double objective);

/* The eigenvalues of a dataset's Gram matrix join `all`, in `arena`. */
VFL_MUST_USE vfl_status vfl_add_spectrum(vfl_numbers *all, vfl_arena *arena,
                                         const vfl_dataset *data, vfl_error *err);

/* Choose *l2 by plaintext fits. `spectrum` is of every party whose columns the problem has. */
VFL_MUST_USE vfl_status vfl_choose_l2(double *l2, const vfl_dataset *guest, double l1,
                                      vfl_glm_problem problem, vfl_numbers spectrum,
                                      const vfl_device *device, vfl_error *err);

/* Fit a model in plaintext. `problem` brings the matrix and the limits; the rest is filled in. */
VFL_MUST_USE vfl_status vfl_fit_in_plaintext(vfl_glm_result *out, vfl_arena *arena,
                                             const vfl_dataset *guest, vfl_planned_model planned,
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

/* Choose the candidate with the lowest held-out loss, from a loss for each of the plan's models,
 * and put the comparison in the record. It lives in the dataset's arena. */
VFL_MUST_USE vfl_status vfl_choose_penalties(size_t *chosen, vfl_run_record *record,
                                             vfl_dataset *guest, const vfl_plan *plan,
                                             const double *fold_losses, vfl_error *err);

#endif
