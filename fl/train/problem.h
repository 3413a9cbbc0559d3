/* What every party, the arbiter included, knows of a training run. Each works out the same schedule
 * of batches, lanes and messages from it, so the arbiter decrypts what the job needs and no more.
 *
 * Gaussian and Poisson labels are divided by `scale`, so that the loss and its noise have the same
 * size in every job. Penalties, losses and coefficients are on that working scale until the end. */
#ifndef VFL_TRAIN_PROBLEM_H
#define VFL_TRAIN_PROBLEM_H

#include "core/paillier/lanes.h"
#include "fl/protocol/party.h"

#define VFL_WEIGHT_BITS 20 /* fractional bits of a row's weight, once their mean is 1 */
#define VFL_MAX_GROUP 64   /* more lanes than any plaintext holds */

/* How the parties come to share the mean of a row. */
typedef enum {
    VFL_BY_SERIES,  /* the exact sigmoid */
    VFL_BY_SUM,     /* gaussian, and the Taylor sigmoid: the mean is linear in the score */
    VFL_BY_PRODUCT, /* Poisson */
} vfl_sharing;

/* What the guest announces. */
typedef struct {
    uint64_t rows, outcomes;
    uint64_t weighted, scoring, validation_files; /* each 0 or 1 */
    double scale;                                 /* a power of two */
    char run[40];
} vfl_terms;

typedef struct {
    vfl_terms terms;
    uint64_t columns[VFL_FIRST_HOST + VFL_MAX_HOSTS]; /* by party */
    const vfl_job *job;
    vfl_sharing sharing;
    vfl_plan plan;
    size_t lanes, batches;
    vfl_lanes gradient, hessian; /* how plaintexts are laid out */
} vfl_problem;

/* Lanes that share a ciphertext. */
typedef struct {
    size_t count, next;
    size_t lane[VFL_MAX_GROUP];
} vfl_group;

/* Every rank calls this together, the guest with the terms and the columns filled in. */
VFL_MUST_USE vfl_status vfl_problem_agree(vfl_problem *problem, vfl_party *party, vfl_error *err);

/* Open the device that the job names; for "auto", the one that should be quicker at this size. */
VFL_MUST_USE vfl_status vfl_problem_open_device(const vfl_problem *problem, vfl_party *party,
                                                vfl_error *err);

/* After cross-validation, the guest's leader tells every rank which penalties won. */
VFL_MUST_USE vfl_status vfl_problem_agree_on_candidate(const vfl_problem *problem, vfl_party *party,
                                                       uint64_t *candidate, vfl_error *err);

/* Batches differ in size by a row at most, and none is shorter than train.batch_size. */
size_t vfl_batch_count(const vfl_job *job, size_t rows);
vfl_span vfl_problem_batch(const vfl_problem *problem, size_t batch);

/* A lane, with its penalties on the working scale. */
vfl_lane vfl_problem_lane(const vfl_problem *problem, size_t index);

/* The lane of an outcome's model of all the training rows. */
size_t vfl_problem_final_lane(const vfl_problem *problem, size_t outcome, size_t candidate);

/* Step `group`, which starts as {0}, to the next of the `active` lanes. False after the last. */
bool vfl_problem_next_group(const vfl_problem *problem, const uint8_t *active, vfl_group *group);

/* Whether the loss takes a sweep of its own, because the hosts' shares of it need weighting. */
bool vfl_problem_sweeps_loss(const vfl_problem *problem);

/* Whether the mean loss at the final coefficients must come from the gradients: for want of scores,
 * or for the variance of a gaussian fit. */
bool vfl_problem_needs_final_loss(const vfl_problem *problem);

/* The Hessian takes a sweep for each block of one party's columns that fits a plaintext. Step
 * `owner` and `columns`, which start as zeros, to the next block. False after the last. */
bool vfl_problem_next_block(const vfl_problem *problem, size_t *owner, vfl_span *columns);

/* Those sweeps' sums, times this, are the Hessian of the working objective. */
double vfl_problem_hessian_unit(const vfl_problem *problem);

/* Where a data party's columns start among everyone's; for job->party_count, their total. */
size_t vfl_problem_offset(const vfl_problem *problem, size_t party);

#endif
