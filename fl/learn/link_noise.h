/* How much noise each pass's link may have. A gradient is a mean over the rows, so with many rows a
 * noisy link moves a step very little, and costs far less than a precise one. A long step can bear
 * more noise than a short one, and the last must stay within the solver's tolerance. */
#ifndef VFL_LEARN_LINK_NOISE_H
#define VFL_LEARN_LINK_NOISE_H

#include "core/solver/lbfgs.h"
#include "fl/learn/objective.h"

typedef struct {
    double row_gain;   /* one row's noise in the solver's coordinates, for a unit of the link's */
    double least_bits; /* of any pass's precision */
    double share;      /* of what a last pass could bear. It falls if the fit stalls */
    double doubt; /* in the loss at the last accepted point, beyond what a last pass would have */
} vfl_link_noise;

typedef struct {
    vfl_precision precision;
    bool with_loss; /* or else the loss follows from the gradients at both ends of the step */
    double gradient_noise, step_noise; /* bounds on their usual lengths */
    double loss_noise;                 /* it is over the tolerance if no fit may end here */
    double doubt;
} vfl_pass_plan;

/* A `rough` fit stops far from its optimum, so noise would change where. It chooses a penalty,
 * which should be the same in every run, so all its passes are quiet. */
vfl_link_noise vfl_link_noise_of(const vfl_objective *objective, bool rough);

/* The next pass, over so many rows. `precise` is for when no noise can be allowed, or `rows` is 0.
 */
vfl_pass_plan vfl_plan_pass(const vfl_link_noise *noise, const vfl_lbfgs *solver, size_t rows,
                            vfl_precision precise);

/* After the solver has turned, or has refused the pass's point. */
void vfl_link_noise_learn(vfl_link_noise *noise, const vfl_lbfgs *solver, const vfl_pass_plan *pass,
                          bool accepted);

#endif
