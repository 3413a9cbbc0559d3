/* One list of training rows, as the guest has it: its labels, its own columns, and where the hosts'
 * coefficients lie. The guest holds every coefficient, in one vector: its own, and then each
 * host's.
 *
 * The objective is on a working scale, on which the loss and its noise have the same size in every
 * job: weights have a mean of 1, a gaussian label is centred and divided by `unit`, and the other
 * families' losses are divided by `scale`. None of those numbers leaves the guest. */
#ifndef VFL_LEARN_PROBLEM_H
#define VFL_LEARN_PROBLEM_H

#include "core/dense/dense.h"
#include "fl/data/cover.h"
#include "fl/host/bin_statistics.h"
#include "fl/host/columns.h"
#include "fl/output/output.h"

typedef struct {
    double l2, l1;
} vfl_penalty;

/* The labels of some rows for one outcome, on the working scale. */
typedef struct {
    size_t rows;
    const double *y, *weight, *offset; /* the last two may be NULL */
} vfl_response;

/* A served column's coefficient is `factor` times one of its party's. */
typedef struct {
    size_t coefficient; /* counted within the party */
    double factor;
} vfl_tie;

/* One data party's coefficients. */
typedef struct {
    size_t first, size;          /* in the vector of them all */
    size_t served_first, served; /* among the columns of the design */
    bool closed;                 /* they are in the host's secret basis */
    double gain;                 /* as in vfl_host_columns */
    vfl_flat_directions flat;    /* likewise */
    /* NULL if each coefficient is a served column's, or else a tie for each served column. This
     * lets the guest scale an open host's columns, or join its bins, by what only the guest knows.
     */
    const vfl_tie *map;
    vfl_sign *signs;
    bool *whole;            /* an open host's; as in vfl_host_columns, but by coefficient */
    const double *gram;     /* X'X / rows, by coefficient; NULL if closed, or not needed */
    const double *centring; /* by served column; NULL if closed */
} vfl_party_block;

/* What label privacy leaves of the labels. */
typedef struct {
    double deviation; /* of the noise */
    /* For each outcome, the noise on the sum of its labels, and then on the sums over each party's
     * basis (core/encode/bin_statistics.h). */
    double *draws;
    size_t width; /* of one outcome's draws */
    size_t
        first[VFL_MAX_PARTIES]; /* where each party's start: the hosts' come before the guest's */
    double *sums; /* X'y with the noise, by coefficient, outcome after outcome; NULL if exact */
} vfl_noisy_labels;

/* Some rows, which a design of the session holds. */
typedef struct {
    vfl_design_slot slot;
    vfl_cover cover;
    const vfl_encoded *used; /* the guest's encoding of the rows that it uses; it may have none */
    const uint32_t *group;   /* their people */
} vfl_row_set;

/* Start it with the first six fields, and the covers of the two row sets. */
typedef struct {
    vfl_session *session;
    vfl_dataset *data;
    vfl_columns_request asked; /* of the hosts */
    size_t fits;               /* how many penalties will be tried */
    const uint8_t *noise_secret;
    const uint8_t *saved_digest; /* of the checkpoint that waits for this fit, or NULL */

    vfl_row_set training, held_out;
    vfl_encoded shown; /* the training rows that the hosts see, with no weight on the unused */
    vfl_dense *dense;  /* on those */
    size_t rows, batches;

    vfl_party_statistics statistics[VFL_MAX_PARTIES];
    vfl_host_bins host_bins; /* those whose counts only the guest has */
    vfl_party_block blocks[VFL_MAX_PARTIES];
    size_t size, served;              /* all the coefficients, and all the served columns */
    uint8_t digest[VFL_DIGEST_BYTES]; /* of everyone's data */
    double *dropped;                  /* by served column: its variance inflation, if too high */

    vfl_form form;
    size_t outcomes;
    bool weighted;
    double centre, unit, scale; /* the last two are powers of two */
    vfl_response *responses;    /* by outcome */
    vfl_noisy_labels noisy;
    vfl_budget budget;
    vfl_arena arena;
} vfl_problem;

static inline const vfl_job *vfl_problem_job(const vfl_problem *problem)
{
    return problem->session->party->job;
}

/* What to ask the hosts for their columns, for the fit that has this number and these shown rows.
 */
vfl_columns_request vfl_columns_wanted(const vfl_party *party, bool part, size_t stage,
                                       size_t rows);

/* Encode the shown training rows, while the guest still has its table. */
VFL_MUST_USE vfl_status vfl_problem_encode(vfl_problem *problem, vfl_error *err);

/* Hear the hosts' columns, put the labels on the working scale, and open the designs. Close the
 * problem even if this fails. */
VFL_MUST_USE vfl_status vfl_problem_open(vfl_problem *problem, vfl_error *err);
void vfl_problem_close(vfl_problem *problem);

/* The coefficients of the served columns; and, the other way, sums over those as a gradient. */
void vfl_to_served(const vfl_problem *problem, double *out, const double *w);
void vfl_from_served_sums(const vfl_problem *problem, double *out, const double *sums);

/* The coefficients that come nearest to these of the served columns. */
void vfl_from_served(const vfl_problem *problem, double *out, const double *served);

/* The response on some labelled rows. `form` is the problem's, or the family's exact one. */
VFL_MUST_USE vfl_status vfl_response_of(vfl_response *out, vfl_arena *arena,
                                        const vfl_problem *problem, const vfl_form *form,
                                        const vfl_target *target, size_t outcome, bool balanced,
                                        vfl_error *err);

/* Find the working scale, and the responses. */
VFL_MUST_USE vfl_status vfl_scale_labels(vfl_problem *problem, vfl_error *err);

/* A row's weight on the working scale, times a0 + a1 y. */
static inline double vfl_row_factor(const vfl_problem *problem, const vfl_response *response,
                                    size_t row, double a0, double a1)
{
    return (response->weight != NULL ? response->weight[row] : 1) * (a0 + a1 * response->y[row]) /
           problem->scale;
}

/* The part of a response's mean loss that no coefficient changes. */
double vfl_constant_loss(const vfl_problem *problem, const vfl_form *form,
                         const vfl_response *response);

/* The intercept of the model with no columns, from the weighted mean of y. */
double vfl_null_intercept(const vfl_problem *problem, const vfl_response *response, double mean);

static inline double vfl_true_loss(const vfl_problem *problem, double working_loss)
{
    return working_loss * problem->scale * problem->unit * problem->unit;
}

static inline vfl_penalty vfl_working_penalty(const vfl_problem *problem, vfl_penalty penalty)
{
    return (vfl_penalty){penalty.l2 / problem->scale, penalty.l1 / problem->scale / problem->unit};
}

void vfl_true_coefficients(const vfl_problem *problem, double *out, const double *w);
void vfl_working_coefficients(const vfl_problem *problem, double *w);

#endif
