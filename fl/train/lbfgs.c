/* A data party under lbfgs: it gives the arbiter its gradient in its secret basis, and takes its
 * step back in that basis. orders.h lists the messages, and steer.c is the arbiter's side. */
#include "core/solver/proximal.h"
#include "core/solver/vector.h"
#include "fl/train/orders.h"
#include "fl/train/trainer.h"

#include <string.h>

typedef struct {
    vfl_trainer *trainer;
    double *base, *direction; /* for each lane: the last accepted point, and the line from it */
    double *trial_losses;
    double *message, *target; /* scratch */
    bool *escaping;           /* the columns along which some lane's loss has no minimum */
    bool *flat;               /* those along which it has been almost flat */
} descent;

static vfl_status walk(void *context, vfl_state *state, vfl_error *err)
{
    descent *self = context;
    const size_t columns = self->trainer->columns;
    const size_t bytes = self->trainer->problem.lanes * columns * sizeof(double);

    (void)err;
    vfl_walk_common(self->trainer, state);
    vfl_state_field(state, self->base, bytes);
    vfl_state_field(state, self->direction, bytes);
    vfl_state_field(state, self->escaping, columns * sizeof *self->escaping);
    vfl_state_field(state, self->flat, columns * sizeof *self->flat);
    return VFL_OK;
}

static vfl_status tell(const descent *self, const char *kind, const double *numbers, size_t count,
                       vfl_error *err)
{
    return vfl_net_send(self->trainer->party->net, VFL_ARBITER, kind, numbers, count,
                        sizeof *numbers, err);
}

/* A message is a number, then a vector in our basis. */
static vfl_status report(descent *self, size_t lane, vfl_error *err)
{
    vfl_trainer *trainer = self->trainer;
    const vfl_basis *basis = &trainer->bases[lane];

    if (trainer->checkpoint.pass == 0) {
        const double square =
            vfl_quadratic(basis->metric, vfl_lane_row(trainer, trainer->w, lane), basis->size);
        VFL_TRY(tell(self, "start-length", &square, 1, err));
    }
    self->message[0] = self->trial_losses[lane]; /* 0 at a host */
    vfl_basis_hide(basis, self->message + 1, vfl_lane_row(trainer, trainer->gradient, lane));
    return tell(self, "hidden-gradient", self->message, 1 + trainer->columns, err);
}

static vfl_status threshold_rounds(descent *self, size_t lane, vfl_error *err)
{
    vfl_trainer *trainer = self->trainer;
    const size_t columns = trainer->columns;
    const size_t skip = trainer->guest;
    const double l1 = vfl_problem_lane(&trainer->problem, lane).l1;
    const double *base = vfl_lane_row(trainer, self->base, lane);

    memcpy(self->target, base, columns * sizeof *base);
    for (size_t round = 0;; round++) {
        VFL_TRY(vfl_receive_numbers(trainer->party, VFL_ARBITER, "threshold", self->message,
                                    1 + columns, err));
        if (self->message[0] == 0)
            break;
        if (self->message[0] < 0 || round == VFL_PROXIMAL_MAX_ROUNDS)
            return vfl_out_of_range(trainer->party, VFL_ARBITER, "threshold", err);
        vfl_basis_threshold(&trainer->bases[lane], self->message + 1, self->target, base,
                            self->message[0] * l1);
        self->message[0] = l1 * (vfl_norm_1(self->target + skip, columns - skip) -
                                 vfl_norm_1(base + skip, columns - skip));
        VFL_TRY(tell(self, "threshold", self->message, 1 + columns, err));
    }
    for (size_t j = 0; j < columns; j++)
        vfl_lane_row(trainer, self->direction, lane)[j] = self->target[j] - base[j];
    return VFL_OK;
}

/* Rounded up to a power of the square root of two, since the arbiter sees it. */
static vfl_status send_reach(descent *self, size_t lane, vfl_error *err)
{
    vfl_trainer *trainer = self->trainer;
    double reach = 0.125;

    for (size_t shard = 0; shard < trainer->party->job->shards; shard++) {
        const vfl_span rows = vfl_span_part((vfl_span){0, trainer->problem.terms.rows}, shard,
                                            trainer->party->job->shards);
        VFL_TRY(vfl_dense_scores(trainer->data.dense, trainer->scores,
                                 vfl_lane_row(trainer, self->direction, lane), 1, rows.first,
                                 rows.count, err));
        reach = fmax(reach, vfl_norm_max(trainer->scores, rows.count));
    }
    reach = exp2(ceil(2 * log2(reach)) / 2);
    return tell(self, "reach", &reach, 1, err);
}

static vfl_status turn(descent *self, size_t lane, vfl_error *err)
{
    vfl_trainer *trainer = self->trainer;

    memcpy(vfl_lane_row(trainer, self->base, lane), vfl_lane_row(trainer, trainer->w, lane),
           trainer->columns * sizeof *trainer->w);
    trainer->objective[lane] = self->trial_losses[lane];
    if (vfl_problem_lane(&trainer->problem, lane).l1 > 0) {
        VFL_TRY(threshold_rounds(self, lane, err));
    } else {
        VFL_TRY(vfl_receive_numbers(trainer->party, VFL_ARBITER, "direction", self->message,
                                    trainer->columns, err));
        vfl_basis_restore(&trainer->bases[lane], vfl_lane_row(trainer, self->direction, lane),
                          self->message);
    }
    return trainer->problem.sharing == VFL_BY_PRODUCT ? send_reach(self, lane, err) : VFL_OK;
}

static vfl_status follow(descent *self, size_t lane, double *passes_left, vfl_error *err)
{
    vfl_trainer *trainer = self->trainer;
    vfl_party *party = trainer->party;
    const size_t skip = trainer->guest;
    const double *direction = vfl_lane_row(trainer, self->direction, lane);
    const bool last = trainer->checkpoint.pass + 1 == party->job->train.max_passes;
    uint8_t accepted = 0;
    vfl_step step;

    VFL_TRY(vfl_net_receive(party->net, VFL_ARBITER, "verdict", &accepted, 1, 1, err));
    if (accepted)
        VFL_TRY(turn(self, lane, err));
    VFL_TRY(vfl_net_receive(party->net, VFL_ARBITER, "step", &step, 1, sizeof step, err));
    if (step.state > VFL_LBFGS_UNBOUNDED || (last && step.state == VFL_LBFGS_RUNNING) ||
        !isfinite(step.length))
        return vfl_out_of_range(party, VFL_ARBITER, "step", err);

    for (size_t j = 0; j < trainer->columns; j++)
        vfl_lane_row(trainer, trainer->w, lane)[j] =
            vfl_lane_row(trainer, self->base, lane)[j] + step.length * direction[j];
    trainer->states[lane] = (uint8_t)step.state;
    *passes_left = fmax(*passes_left, step.passes_left);

    bool *marks = step.state == VFL_LBFGS_UNBOUNDED ? self->escaping : self->flat;
    const double fastest = vfl_norm_max(direction, trainer->columns); /* the intercept too */
    for (size_t j = skip; j < trainer->columns && step.flat; j++)
        marks[j] |= fabs(direction[j]) > fastest / 4;
    return VFL_OK;
}

static vfl_status end_pass(descent *self, vfl_error *err)
{
    vfl_trainer *trainer = self->trainer;
    double passes_left = 0;

    for (size_t lane = 0; lane < trainer->problem.lanes; lane++) {
        if (!trainer->active[lane])
            continue;
        VFL_TRY(report(self, lane, err));
        VFL_TRY(follow(self, lane, &passes_left, err));
    }
    return vfl_end_pass(trainer, passes_left, err);
}

static vfl_status begin(descent *self, vfl_error *err)
{
    vfl_trainer *trainer = self->trainer;

    trainer->checkpoint.walk = walk;
    trainer->checkpoint.context = self;
    VFL_TRY(vfl_checkpoint_begin(&trainer->checkpoint, err));
    for (size_t lane = 0; lane < trainer->problem.lanes; lane++)
        VFL_TRY(vfl_need_basis(trainer, lane, err));
    return VFL_OK;
}

vfl_status vfl_descend_lbfgs(vfl_trainer *trainer, vfl_error *err)
{
    vfl_party *party = trainer->party;
    vfl_arena *arena = &party->arena;
    const size_t lanes = trainer->problem.lanes;
    descent self = {.trainer = trainer,
                    .base = VFL_NEW(arena, double, (lanes * trainer->columns)),
                    .direction = VFL_NEW(arena, double, (lanes * trainer->columns)),
                    .trial_losses = VFL_NEW(arena, double, lanes),
                    .message = VFL_NEW(arena, double, 1 + trainer->columns),
                    .target = VFL_NEW(arena, double, trainer->columns),
                    .escaping = VFL_NEW(arena, bool, trainer->columns),
                    .flat = VFL_NEW(arena, bool, trainer->columns)};

    VFL_TRY(vfl_arena_check(arena, err));
    if (party->leader)
        VFL_TRY(begin(&self, err));
    for (;;) {
        for (size_t lane = 0; lane < lanes; lane++)
            trainer->active[lane] = trainer->states[lane] == VFL_LBFGS_RUNNING;
        VFL_TRY(vfl_share(party, "active-lanes", trainer->active, lanes, 1, err));
        if (memchr(trainer->active, 1, lanes) == NULL)
            break;
        VFL_TRY(vfl_evaluate(trainer, 0, err));
        VFL_TRY(vfl_total_losses(trainer, self.trial_losses, err));
        if (party->leader)
            VFL_TRY(end_pass(&self, err));
    }
    vfl_warn_of_columns(trainer, self.escaping, "the labels are separated by",
                        ": the coefficients there grow without end");
    for (size_t j = 0; j < trainer->columns; j++)
        self.flat[j] &= !self.escaping[j];
    vfl_warn_of_columns(trainer, self.flat, "the loss is almost flat along",
                        ": that comes of separated labels, far outliers, or a near copy at another "
                        "party. Do not trust those coefficients; set model.l2 above 0");
    return VFL_OK;
}
