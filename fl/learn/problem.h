/* One fit of some models to one matrix: all the training rows, or those outside a fold. Every
 * party, the arbiter too, knows its terms, and works out the same schedule of messages from them.
 *
 * The objective is on a working scale, on which the loss and its noise have the same size in every
 * job: weights have a mean of 1, a gaussian label is centred and divided by `unit`, and the other
 * families' losses are divided by `scale`. A lane is one outcome under one pair of penalties. */
#ifndef VFL_LEARN_PROBLEM_H
#define VFL_LEARN_PROBLEM_H

#include "core/dense/dense.h"
#include "fl/mpc/scheme.h"
#include "fl/privacy/guards.h"

/* What the guest announces. */
typedef struct {
    uint64_t rows, held_out_rows, classes;
    uint64_t weighted, offset, noisy, grouped; /* each 0 or 1 */
    uint64_t factor_bits;                      /* bounds a row's factors */
    uint64_t stored;                           /* values in a row at all the parties, on average */
    double unit, scale;                        /* powers of two */
    double l2, curvature; /* what model.l2 is or starts as, if it is no number; see evidence.h */
    uint64_t tuned;       /* whether fits choose it */
    uint64_t columns[VFL_MAX_PARTIES];
} vfl_terms;

typedef struct {
    double l2, l1;
} vfl_penalty;

/* The guest's view of some rows, for one outcome, on the working scale. */
typedef struct {
    size_t rows;
    const double *y, *weight, *offset; /* the last two may be NULL */
} vfl_response;

/* What label privacy leaves of the labels. */
typedef struct {
    double deviation; /* the guest's, of the noise */
    double *sums;     /* the leader's X'y with the noise, outcome after outcome */
} vfl_noisy_labels;

typedef struct {
    vfl_party *party;
    vfl_dataset *data; /* empty at the arbiter */
    const vfl_scheme *scheme;
    bool guest;
    vfl_form form;
    vfl_terms terms;
    size_t outcomes, columns, batches;
    vfl_noisy_labels noisy;
    const vfl_sign *signs; /* by column */
    vfl_arena arena;

    /* The guest's alone. */
    double centre;           /* taken from a gaussian label before it is scaled */
    vfl_response *responses; /* by outcome */

    /* Set by vfl_problem_bind. */
    size_t candidates, lanes;
    vfl_penalty *penalties; /* by candidate, as the job gives them */
    vfl_dense *dense;
    vfl_layout *layout;
} vfl_problem;

/* Settle the terms for encoded data. Close the problem even if this fails. */
VFL_MUST_USE vfl_status vfl_problem_open(vfl_problem *out, vfl_party *party, vfl_dataset *data,
                                         vfl_noisy_labels noisy, vfl_error *err);

/* Take the penalties to try, and hand the matrices to a layout. */
VFL_MUST_USE vfl_status vfl_problem_bind(vfl_problem *problem, const vfl_penalty *penalties,
                                         size_t count, vfl_error *err);
void vfl_problem_close(vfl_problem *problem);

/* Whether the objective has corners: an l1 penalty, or a party's monotone trend. */
bool vfl_lane_is_kinked(const vfl_problem *problem, size_t lane);

static inline size_t vfl_lane_outcome(const vfl_problem *problem, size_t lane)
{
    return lane / problem->candidates;
}

/* On the working scale. */
vfl_penalty vfl_lane_penalty(const vfl_problem *problem, size_t lane);

/* Whether a term has a factor that only the guest knows. */
bool vfl_term_is_factored(const vfl_problem *problem, const vfl_term *term);

/* An outcome's response on some encoded rows. */
VFL_MUST_USE vfl_status vfl_response_of(vfl_response *out, vfl_arena *arena,
                                        const vfl_problem *problem, const vfl_target *target,
                                        size_t outcome, bool balanced, vfl_error *err);

/* The guest's part of the terms, and its responses. */
VFL_MUST_USE vfl_status vfl_scale_labels(vfl_problem *problem, vfl_error *err);

/* A row's weight on the working scale, times a0 + a1 y. */
static inline double vfl_row_factor(const vfl_problem *problem, const vfl_response *response,
                                    size_t row, double a0, double a1)
{
    return (response->weight != NULL ? response->weight[row] : 1) * (a0 + a1 * response->y[row]) /
           problem->terms.scale;
}

/* The part of a response's mean loss that no coefficient changes. */
double vfl_constant_loss(const vfl_problem *problem, const vfl_response *response);

/* The intercept of the model with no columns, from the weighted mean of y. */
double vfl_null_intercept(const vfl_problem *problem, const vfl_response *response, double mean);

static inline double vfl_true_loss(const vfl_problem *problem, double working_loss)
{
    return working_loss * problem->terms.scale * problem->terms.unit * problem->terms.unit;
}

void vfl_true_coefficients(const vfl_problem *problem, double *out, const double *w);
void vfl_working_coefficients(const vfl_problem *problem, double *w);

#endif
