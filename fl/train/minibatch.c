/* A data party under sgd, momentum, adagrad, rmsprop or adam: it steps on its own gradient after
 * every batch. A pass's loss is the mean of its batches', each at the coefficients of its time. */
#include "fl/train/trainer.h"

#include <math.h>
#include <string.h>

/* Training has converged after this many passes without a fall of this size in the working loss. */
#define PATIENCE 3
#define MIN_FALL 1e-4

typedef struct {
    vfl_trainer *trainer;
    vfl_moments *moments;
    double best;
    uint64_t stalled;
} descent;

static vfl_status walk(void *context, vfl_state *state, vfl_error *err)
{
    descent *self = context;
    vfl_trainer *trainer = self->trainer;

    (void)err;
    vfl_walk_common(trainer, state);
    vfl_state_field(state, self->moments,
                    trainer->problem.lanes * trainer->columns * sizeof *self->moments);
    vfl_state_field(state, &self->best, sizeof self->best);
    vfl_state_field(state, &self->stalled, sizeof self->stalled);
    return VFL_OK;
}

static void step(descent *self, size_t batch)
{
    vfl_trainer *trainer = self->trainer;
    const vfl_job *job = trainer->party->job;
    const size_t number = trainer->checkpoint.pass * trainer->problem.batches + batch + 1;

    for (size_t lane = 0; lane < trainer->problem.lanes; lane++) {
        const double l1 = vfl_problem_lane(&trainer->problem, lane).l1;
        for (size_t j = 0, at = lane * trainer->columns; j < trainer->columns; j++, at++)
            trainer->w[at] = vfl_minibatch_step(
                job->train.rule, &self->moments[at], number, job->train.learning_rate,
                trainer->w[at], trainer->gradient[at], trainer->guest && j == 0 ? 0 : l1);
    }
}

static uint8_t judge(descent *self)
{
    const vfl_trainer *trainer = self->trainer;
    double loss = 0;

    for (size_t lane = 0; lane < trainer->problem.lanes; lane++)
        loss += trainer->objective[lane] / (double)trainer->problem.lanes;
    self->stalled = loss < self->best - MIN_FALL ? 0 : self->stalled + 1;
    if (self->stalled == 0)
        self->best = loss;

    /* A loss that has risen and stays up has not converged: the learning rate is too high. */
    if (self->stalled >= PATIENCE && loss < self->best + 10 * MIN_FALL)
        return VFL_LBFGS_CONVERGED;
    return trainer->checkpoint.pass + 1 < trainer->party->job->train.max_passes ? VFL_LBFGS_RUNNING
                                                                                : VFL_LBFGS_STOPPED;
}

static vfl_status end_pass(descent *self, vfl_error *err)
{
    vfl_trainer *trainer = self->trainer;
    vfl_party *party = trainer->party;
    uint8_t state = trainer->guest ? judge(self) : 0;

    VFL_TRY(vfl_announce(party, VFL_ARBITER, "verdict", &state, 1, 1, err));
    if (state > VFL_LBFGS_STOPPED || (state == VFL_LBFGS_RUNNING &&
                                      trainer->checkpoint.pass + 1 == party->job->train.max_passes))
        return vfl_out_of_range(party, VFL_GUEST, "verdict", err);
    memset(trainer->states, state, trainer->problem.lanes);
    return vfl_end_pass(trainer, state == VFL_LBFGS_RUNNING ? INFINITY : 0, err);
}

/* Without `self`, the coefficients stay as they are. */
static vfl_status run_epoch(vfl_trainer *trainer, descent *self, vfl_error *err)
{
    for (size_t batch = 0; batch < trainer->problem.batches; batch++) {
        VFL_TRY(vfl_evaluate(trainer, batch, err));
        if (self != NULL && trainer->party->leader)
            step(self, batch);
    }
    return vfl_total_losses(trainer, trainer->objective, err);
}

vfl_status vfl_descend_minibatch(vfl_trainer *trainer, vfl_error *err)
{
    vfl_party *party = trainer->party;
    const size_t lanes = trainer->problem.lanes;
    descent self = {.trainer = trainer,
                    .moments = VFL_NEW(&party->arena, vfl_moments, (lanes * trainer->columns)),
                    .best = INFINITY};

    VFL_TRY(vfl_arena_check(&party->arena, err));
    trainer->checkpoint.walk = walk;
    trainer->checkpoint.context = &self;
    if (party->leader)
        VFL_TRY(vfl_checkpoint_begin(&trainer->checkpoint, err));
    for (;;) {
        VFL_TRY(vfl_share(party, "active-lanes", trainer->states, 1, 1, err));
        if (trainer->states[0] != VFL_LBFGS_RUNNING)
            break;
        VFL_TRY(run_epoch(trainer, &self, err));
        if (party->leader)
            VFL_TRY(end_pass(&self, err));
    }
    return vfl_problem_needs_final_loss(&trainer->problem) ? run_epoch(trainer, NULL, err) : VFL_OK;
}
