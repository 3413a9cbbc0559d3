/* The arbiter under lbfgs: an ordinary quasi-Newton method for each lane, on the parties' gradients
 * side by side in their secret bases. orders.h lists the messages. */
#include "core/solver/proximal.h"
#include "core/solver/vector.h"
#include "fl/train/arbiter.h"
#include "fl/train/orders.h"

#include <stdlib.h>
#include <string.h>

/* No Poisson step changes a score by more than this, so that e^z stays near what was tried. */
#define MAX_REACH 4.0

typedef struct {
    vfl_arbiter *arbiter;
    vfl_lbfgs *solvers;
    double *gradient;
} steering;

static vfl_status walk(void *context, vfl_state *state, vfl_error *err)
{
    const steering *self = context;

    for (size_t lane = 0; lane < self->arbiter->problem.lanes; lane++) {
        vfl_lbfgs *solver = &self->solvers[lane];

        vfl_state_field(state, &solver->is, sizeof solver->is);
        VFL_TRY(vfl_lbfgs_reserve(solver, solver->is.pairs, err));
        vfl_state_field(state, solver->vectors,
                        vfl_lbfgs_values(solver, solver->is.pairs) * sizeof *solver->vectors);
    }
    return VFL_OK;
}

static vfl_status ask_to_threshold(void *context, double *step, double *penalty_change, double rate,
                                   vfl_error *err)
{
    VFL_TRY(vfl_distribute(context, "threshold", &rate, step, err));
    return vfl_collect(context, "threshold", penalty_change, step, err);
}

static vfl_status tell_all(vfl_party *party, const char *kind, const void *item, size_t size,
                           vfl_error *err)
{
    for (size_t peer = VFL_GUEST; peer < party->job->party_count; peer++)
        VFL_TRY(vfl_net_send(party->net, peer, kind, item, 1, size, err));
    return VFL_OK;
}

static vfl_status turn(vfl_arbiter *arbiter, vfl_lbfgs *solver, vfl_error *err)
{
    const double no_more = 0;
    double reach = 0;

    if (solver->proximal) {
        VFL_TRY(vfl_proximal_turn(solver, ask_to_threshold, arbiter, err));
        VFL_TRY(vfl_distribute(arbiter, "threshold", &no_more, vfl_lbfgs_direction(solver), err));
    } else {
        VFL_TRY(vfl_lbfgs_turn(solver, err));
        VFL_TRY(vfl_distribute(arbiter, "direction", NULL, vfl_lbfgs_direction(solver), err));
    }
    if (arbiter->problem.sharing == VFL_BY_PRODUCT)
        VFL_TRY(vfl_collect(arbiter, "reach", &reach, NULL, err));
    vfl_lbfgs_aim(solver, reach > 0 ? MAX_REACH / reach : INFINITY);
    return VFL_OK;
}

static vfl_status order_step(vfl_arbiter *arbiter, const vfl_lbfgs *solver, vfl_error *err)
{
    const double *direction = vfl_lbfgs_direction(solver);
    const bool flat = vfl_lbfgs_is_flat(solver);
    vfl_step step = {solver->is.state, solver->is.step, ceil(vfl_lbfgs_remaining(solver)), false};

    for (size_t peer = VFL_GUEST; peer < arbiter->party->job->party_count; peer++) {
        step.flat = flat && vfl_norm(direction + vfl_problem_offset(&arbiter->problem, peer),
                                     arbiter->problem.columns[peer]) >
                                vfl_norm(direction, solver->size) / 6;
        VFL_TRY(vfl_net_send(arbiter->party->net, peer, "step", &step, 1, sizeof step, err));
    }
    return VFL_OK;
}

static vfl_status steer_lane(const steering *self, vfl_lbfgs *solver, vfl_error *err)
{
    vfl_arbiter *arbiter = self->arbiter;
    double loss = 0;
    bool accepted = false;

    if (arbiter->checkpoint.pass == 0)
        VFL_TRY(vfl_collect(arbiter, "start-length", &solver->is.start_square, NULL, err));
    VFL_TRY(vfl_collect(arbiter, "hidden-gradient", &loss, self->gradient, err));
    VFL_TRY(vfl_lbfgs_judge(solver, &accepted, loss, self->gradient, err));
    VFL_TRY(tell_all(arbiter->party, "verdict", &accepted, 1, err));
    if (accepted)
        VFL_TRY(turn(arbiter, solver, err));
    if (arbiter->checkpoint.pass + 1 == arbiter->party->job->train.max_passes)
        vfl_lbfgs_give_up(solver);
    return order_step(arbiter, solver, err);
}

static vfl_status begin(steering *self, vfl_error *err)
{
    vfl_arbiter *arbiter = self->arbiter;

    for (size_t index = 0; index < arbiter->problem.lanes; index++) {
        const vfl_lane lane = vfl_problem_lane(&arbiter->problem, index);
        self->solvers[index] = (vfl_lbfgs){.size = arbiter->size,
                                           .proximal = lane.l1 > 0,
                                           .may_escape = lane.l1 == 0 && lane.l2 == 0 &&
                                                         arbiter->problem.sharing != VFL_BY_SUM};
        VFL_TRY(vfl_lbfgs_reserve(&self->solvers[index], 0, err));
    }
    arbiter->checkpoint.walk = walk;
    arbiter->checkpoint.context = self;
    return vfl_checkpoint_begin(&arbiter->checkpoint, err);
}

static vfl_status steer(steering *self, vfl_error *err)
{
    vfl_arbiter *arbiter = self->arbiter;
    vfl_party *party = arbiter->party;
    const size_t lanes = arbiter->problem.lanes;

    if (party->leader)
        VFL_TRY(begin(self, err));
    for (;;) {
        for (size_t lane = 0; lane < lanes; lane++)
            arbiter->active[lane] = self->solvers[lane].is.state == VFL_LBFGS_RUNNING;
        VFL_TRY(vfl_share(party, "active-lanes", arbiter->active, lanes, 1, err));
        if (memchr(arbiter->active, 1, lanes) == NULL)
            return VFL_OK;
        VFL_TRY(vfl_serve_evaluation(arbiter, 0, err));
        VFL_TRY(vfl_serve_losses(arbiter, err));
        if (!party->leader)
            continue;
        for (size_t lane = 0; lane < lanes; lane++)
            if (arbiter->active[lane])
                VFL_TRY(steer_lane(self, &self->solvers[lane], err));
        VFL_TRY(vfl_checkpoint_advance(&arbiter->checkpoint, err));
    }
}

vfl_status vfl_steer_lbfgs(vfl_arbiter *arbiter, vfl_error *err)
{
    vfl_arena *arena = &arbiter->party->arena;
    steering self = {.arbiter = arbiter,
                     .solvers = VFL_NEW(arena, vfl_lbfgs, arbiter->problem.lanes),
                     .gradient = VFL_NEW(arena, double, arbiter->size)};

    VFL_TRY(vfl_arena_check(arena, err));
    const vfl_status status = steer(&self, err);
    for (size_t lane = 0; lane < arbiter->problem.lanes; lane++)
        free(self.solvers[lane].vectors);
    return status;
}
