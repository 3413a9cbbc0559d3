/* What a data party holds while it trains, and the steps of training that work on it.
 * train.c calls them in order; arbiter.h has the arbiter's side of each. */
#ifndef VFL_TRAIN_TRAINER_H
#define VFL_TRAIN_TRAINER_H

#include "core/cipher/product.h"
#include "core/solver/basis.h"
#include "core/solver/lbfgs.h"
#include "fl/output/output.h"
#include "fl/protocol/checkpoint.h"
#include "fl/train/data.h"
#include "fl/train/problem.h"
#include "fl/train/progress.h"

/* What the guest tells the hosts of each lane. */
typedef struct {
    double weight;   /* the total weight of its rows */
    double variance; /* near the variance at the mean label, as a power of two */
} vfl_lane_terms;

/* What the guest keeps to itself of each lane. */
typedef struct {
    double mean;      /* of the response */
    double intercept; /* at which the fit starts */
    double constant;  /* the part of the mean loss that no coefficient changes */
} vfl_lane_labels;

typedef struct {
    vfl_party *party;
    bool guest;
    vfl_data data;
    vfl_problem problem;
    size_t columns;
    vfl_lane_terms *lane_terms;

    /* The guest's alone. */
    vfl_lane_labels *lane_labels;
    double centre;       /* taken from a gaussian label before it is scaled */
    double weight_total; /* of the rows, as the file gives them */
    uint64_t *weights;   /* fixed point; NULL, or a set of rows, or one for each outcome */
    double *history;     /* the objective, for each pass and candidate */
    vfl_progress progress;

    /* A row of `columns` for each lane. Anchors and products are per batch. */
    double *w, *gradient, *anchors;
    vfl_product **products;
    uint8_t *active;       /* the lanes to evaluate */
    uint8_t *states;       /* a vfl_lbfgs_state for each lane */
    vfl_u128 *loss_shares; /* of each lane's summed objective, since vfl_total_losses */
    double *objective;     /* the guest's, for each lane at its coefficients */
    double *scores, *sums; /* these and the next are scratch, for a group of lanes */
    vfl_i128 *values, *row_losses;
    uint64_t *plain, *factors;

    /* The leader's. */
    uint8_t basis_seed[VFL_BASIS_SEED_BYTES];
    double *gram; /* X'X / rows */
    vfl_basis *bases;
    vfl_checkpoint checkpoint;
} vfl_trainer;

static inline double *vfl_lane_row(const vfl_trainer *trainer, double *rows, size_t lane)
{
    return rows + lane * trainer->columns;
}

/* terms.c: settle the problem with the other parties, refusing one that would expose labels. */
VFL_MUST_USE vfl_status vfl_settle_terms(vfl_trainer *trainer, vfl_error *err);

/* response.c: the guest's labels and weights on the working scale. */
VFL_MUST_USE vfl_status vfl_scale_labels(vfl_trainer *trainer, vfl_error *err);
VFL_MUST_USE vfl_status vfl_describe_lanes(vfl_trainer *trainer, vfl_error *err);
double vfl_response(const vfl_trainer *trainer, size_t outcome, size_t row);
const uint64_t *vfl_row_weights(const vfl_trainer *trainer, size_t outcome); /* or NULL */
double vfl_true_loss(const vfl_trainer *trainer, size_t lane, double working_loss);
void vfl_true_coefficients(const vfl_trainer *trainer, double *out, const double *w);
void vfl_working_coefficients(const vfl_trainer *trainer, double *w);

/* start.c: prepare the products, and set the coefficients at which the fit starts. */
VFL_MUST_USE vfl_status vfl_prepare(vfl_trainer *trainer, vfl_error *err);

/* start.c: make a lane's basis, at the leader, unless it has one. */
VFL_MUST_USE vfl_status vfl_need_basis(vfl_trainer *trainer, size_t lane, vfl_error *err);

/* gradient.c: the anchors, which are the gradients of the linear part of the loss. */
VFL_MUST_USE vfl_status vfl_find_anchors(vfl_trainer *trainer, vfl_error *err);

/* gradient.c: the leader gets each active lane's gradient on one batch, with its L2 term. */
VFL_MUST_USE vfl_status vfl_evaluate(vfl_trainer *trainer, size_t batch, vfl_error *err);

/* gradient.c: this party's factors of a lane's Poisson mean, from trainer->scores. */
VFL_MUST_USE vfl_status vfl_poisson_factors(vfl_trainer *trainer, size_t lane, vfl_span rows,
                                            vfl_error *err);

/* loss.c: the weight that a lane's sums over a batch are divided by. */
double vfl_batch_weight(const vfl_trainer *trainer, size_t lane, size_t batch);

/* loss.c: after a batch's gradient, add what follows from it to our share of the objective. */
void vfl_add_known_loss(vfl_trainer *trainer, size_t lane, size_t batch);

/* loss.c: the guest's leader gets each active lane's objective, over the batches since last time.
 */
VFL_MUST_USE vfl_status vfl_total_losses(vfl_trainer *trainer, double *out, vfl_error *err);

/* loss.c: this party's part of a lane's penalty. */
double vfl_penalty(const vfl_trainer *trainer, size_t lane);

/* loss.c: end a pass at the leader: note and show the objective, and save a checkpoint. */
VFL_MUST_USE vfl_status vfl_end_pass(vfl_trainer *trainer, double passes_left, vfl_error *err);

/* loss.c: the part of a checkpoint that every solver has. */
void vfl_walk_common(vfl_trainer *trainer, vfl_state *state);

/* The solvers, each in the file of its name. */
VFL_MUST_USE vfl_status vfl_descend_lbfgs(vfl_trainer *trainer, vfl_error *err);
VFL_MUST_USE vfl_status vfl_descend_minibatch(vfl_trainer *trainer, vfl_error *err);
VFL_MUST_USE vfl_status vfl_solve_directly(vfl_trainer *trainer, vfl_error *err);

/* hessian.c: the arbiter gets a lane's Hessian, in the parties' secret bases. */
VFL_MUST_USE vfl_status vfl_send_hessian(vfl_trainer *trainer, size_t lane, vfl_error *err);

/* inference.c: the leader's standard errors for a lane, whose Hessian the arbiter has. The guest
 * gives its mean loss. */
VFL_MUST_USE vfl_status vfl_standard_errors(vfl_trainer *trainer, double *out, size_t lane,
                                            double mean_loss, vfl_error *err);

/* inference.c: warn of the columns that `marked` picks out, if any: "`before` a, b`after`". */
void vfl_warn_of_columns(const vfl_trainer *trainer, const bool *marked, const char *before,
                         const char *after);

/* scoring.c: choose the penalties by cross-validation, if the job has folds. */
VFL_MUST_USE vfl_status vfl_choose_candidate(vfl_trainer *trainer, size_t *chosen,
                                             vfl_run_record *record, vfl_error *err);

/* scoring.c: at the leader, score the training and validation rows for the guest's record. */
VFL_MUST_USE vfl_status vfl_score_model(vfl_trainer *trainer, const vfl_model *model,
                                        vfl_run_record *record, vfl_error *err);

#endif
