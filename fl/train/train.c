/* A data party's part in `vfl train`, from top to bottom. arbiter.c has the arbiter's. */
#include "fl/train/train.h"
#include "core/base/file.h"
#include "fl/net/launch.h"
#include "fl/output/report/publish.h"
#include "fl/protocol/finish.h"
#include "fl/protocol/keys.h"
#include "fl/protocol/sum.h"
#include "fl/train/arbiter.h"
#include "fl/train/trainer.h"

#include <math.h>
#include <sodium.h>
#include <string.h>

#define MAX_PHASES 8

typedef struct {
    vfl_trainer trainer;
    size_t candidate;
    vfl_model model;
    vfl_run_record record;
    vfl_phase phases[MAX_PHASES];
    double started, lap;
} run;

static void end_phase(run *self, const char *name)
{
    const double now = vfl_now();

    self->phases[self->record.phase_count++] = (vfl_phase){name, now - self->lap};
    self->lap = now;
}

static vfl_status load(run *self, vfl_error *err)
{
    vfl_party *party = self->trainer.party;
    const vfl_job *job = party->job;
    vfl_data *data = &self->trainer.data;

    if (party->leader)
        VFL_TRY(vfl_folder_prepare(job->output, party->name, err));
    if (self->trainer.guest && job->key_bits < 2048)
        vfl_warn(party->notes,
                 "a key of %u bits is too weak for real data; it is only for "
                 "comparing with published results",
                 job->key_bits);
    VFL_TRY(vfl_deal_seeds(party, err));
    VFL_TRY(vfl_data_read(data, party, err));
    end_phase(self, "load");
    VFL_TRY(vfl_data_align(data, party, err));
    end_phase(self, "align");
    return vfl_data_encode(data, party, err);
}

static vfl_status set_up(run *self, vfl_error *err)
{
    vfl_trainer *trainer = &self->trainer;
    vfl_party *party = trainer->party;
    const vfl_problem *problem = &trainer->problem;

    VFL_TRY(vfl_deal_key(party, err));
    VFL_TRY(vfl_settle_terms(trainer, err));
    VFL_TRY(vfl_problem_open_device(problem, party, err));
    if (problem->terms.validation_files && party->leader)
        VFL_TRY(vfl_data_add_validation(&trainer->data, party, err));
    VFL_TRY(vfl_prepare(trainer, err));
    if (trainer->guest)
        vfl_note(
            party->notes, "training on %zu rows and %zu columns, with a %u-bit key, on %s (%s)",
            (size_t)problem->terms.rows, vfl_problem_offset(problem, party->job->party_count) - 1,
            party->job->key_bits, vfl_device_name(&party->device), party->cipher->ops->name);
    VFL_TRY(vfl_find_anchors(trainer, err));
    end_phase(self, "setup");
    return VFL_OK;
}

static void warn_of_ending(const vfl_trainer *trainer)
{
    vfl_notes *notes = trainer->party->notes;
    const size_t lanes = trainer->problem.lanes;
    const size_t passes = trainer->checkpoint.pass;

    if (trainer->guest && memchr(trainer->states, VFL_LBFGS_UNBOUNDED, lanes) != NULL)
        vfl_warn(notes, "no optimum exists, because some columns separate the labels (each party "
                        "names its own); set model.l2 above 0, or exclude them");
    if (trainer->guest && memchr(trainer->states, VFL_LBFGS_STOPPED, lanes) != NULL)
        vfl_warn(notes, "not converged after %zu pass%s: %s", passes, passes == 1 ? "" : "es",
                 passes == trainer->party->job->train.max_passes
                     ? "raise train.max_passes, or go on from here with train.warm_start"
                     : "the loss no longer falls, as when columns all but separate the labels; "
                       "raise model.l2");
}

static vfl_status solve(run *self, vfl_error *err)
{
    static vfl_status (*const solvers[])(vfl_trainer *, vfl_error *) = {
        [VFL_SOLVER_LBFGS] = vfl_descend_lbfgs,
        [VFL_SOLVER_DIRECT] = vfl_solve_directly,
        [VFL_SOLVER_MINIBATCH] = vfl_descend_minibatch,
    };
    vfl_trainer *trainer = &self->trainer;

    vfl_progress_start(&trainer->progress);
    VFL_TRY(solvers[trainer->party->job->train.solver](trainer, err));
    warn_of_ending(trainer);
    VFL_TRY(vfl_choose_candidate(trainer, &self->candidate, &self->record, err));
    end_phase(self, "train");
    return VFL_OK;
}

static vfl_status make_model(run *self, vfl_error *err)
{
    vfl_trainer *trainer = &self->trainer;
    vfl_party *party = trainer->party;
    const vfl_problem *problem = &trainer->problem;
    const size_t size = problem->terms.outcomes * trainer->columns;
    const size_t first = vfl_problem_final_lane(problem, 0, self->candidate);
    vfl_model *model = &self->model;

    *model = (vfl_model){.party = party->name,
                         .guest = trainer->guest,
                         .hosts = vfl_party_hosts(party),
                         .labels = trainer->data.labels,
                         .exposure = trainer->data.training.target.offset != NULL,
                         .l2 = vfl_plan_lane(&problem->plan, first).l2,
                         .l1 = vfl_plan_lane(&problem->plan, first).l1,
                         .encoder = trainer->data.encoder,
                         .w = VFL_NEW(&party->arena, double, size)};
    if (party->job->model.standard_errors)
        model->standard_errors = VFL_NEW(&party->arena, double, size);
    VFL_TRY(vfl_arena_check(&party->arena, err));
    memcpy(model->run, problem->terms.run, sizeof model->run);

    self->record.converged = true;
    for (size_t outcome = 0; outcome < problem->terms.outcomes; outcome++) {
        const size_t lane = vfl_problem_final_lane(problem, outcome, self->candidate);
        vfl_true_coefficients(trainer, vfl_lane_row(trainer, model->w, outcome),
                              vfl_lane_row(trainer, trainer->w, lane));
        self->record.converged &= trainer->states[lane] == VFL_LBFGS_CONVERGED;
    }
    return VFL_OK;
}

/* At the guest, each outcome's objective less everyone's penalty. */
static vfl_status find_mean_losses(run *self, double *losses, vfl_error *err)
{
    vfl_trainer *trainer = &self->trainer;
    const size_t outcomes = trainer->problem.terms.outcomes;

    for (size_t k = 0; k < outcomes; k++)
        losses[k] =
            vfl_penalty(trainer, vfl_problem_final_lane(&trainer->problem, k, self->candidate));
    VFL_TRY(vfl_sum_numbers(trainer->party, "masked-penalties", losses, outcomes, err));
    self->record.final_loss = 0;
    for (size_t k = 0; k < outcomes && trainer->guest; k++) {
        const size_t lane = vfl_problem_final_lane(&trainer->problem, k, self->candidate);
        losses[k] = vfl_true_loss(trainer, lane, trainer->objective[lane] - losses[k]);
        self->record.final_loss += losses[k] / (double)outcomes;
    }
    return VFL_OK;
}

static vfl_status infer(run *self, vfl_error *err)
{
    vfl_trainer *trainer = &self->trainer;
    vfl_party *party = trainer->party;
    const vfl_problem *problem = &trainer->problem;
    const vfl_basis *basis = &trainer->bases[vfl_problem_final_lane(problem, 0, self->candidate)];
    double losses[VFL_MAX_CLASSES] = {0};

    if (party->leader && vfl_problem_needs_final_loss(problem))
        VFL_TRY(find_mean_losses(self, losses, err));
    for (size_t k = 0; k < problem->terms.outcomes && party->job->model.standard_errors; k++) {
        const size_t lane = vfl_problem_final_lane(problem, k, self->candidate);

        if (party->job->train.solver != VFL_SOLVER_DIRECT)
            VFL_TRY(vfl_send_hessian(trainer, lane, err));
        if (party->leader)
            VFL_TRY(vfl_standard_errors(trainer,
                                        vfl_lane_row(trainer, self->model.standard_errors, k), lane,
                                        losses[k], err));
    }
    if (basis->collinear != NULL)
        vfl_warn_of_columns(trainer, basis->collinear, "collinear, and so left out of the fit:",
                            " (each is a combination of this party's earlier columns)");
    if (party->job->model.standard_errors)
        end_phase(self, "inference");
    return VFL_OK;
}

static vfl_status stage_outputs(run *self, vfl_staged *out, vfl_error *err)
{
    vfl_trainer *trainer = &self->trainer;
    const vfl_party *party = trainer->party;
    vfl_run_record *record = &self->record;
    const size_t candidates = vfl_plan_candidates(&trainer->problem.plan);

    record->federated = true;
    record->rows = trainer->data.joined.count;
    record->passes = trainer->checkpoint.pass;
    record->loss = (vfl_numbers){trainer->guest ? record->passes : 0, trainer->history};
    for (size_t pass = 0; pass < record->loss.count; pass++)
        trainer->history[pass] = trainer->history[pass * candidates + self->candidate];
    record->device = vfl_device_name(&party->device);
    record->back_end = party->cipher->ops->name;
    record->hardware = party->device.hardware;
    record->total_seconds = vfl_now() - self->started;
    record->pass_seconds = vfl_progress_median(&trainer->progress);
    record->phases = self->phases;
    record->notes = party->notes;
    return vfl_output_stage(out, party->job, &self->model, record, err);
}

static vfl_status write_outputs(run *self, vfl_error *err)
{
    vfl_party *party = self->trainer.party;
    vfl_staged staged = {0};
    uint64_t bytes_sent = 0;
    vfl_status status = party->leader ? stage_outputs(self, &staged, err) : VFL_OK;

    if (status == VFL_OK)
        status = vfl_meet(party, &bytes_sent, err);
    return vfl_output_publish(&staged, status, err);
}

static vfl_status train(run *self, vfl_error *err)
{
    vfl_party *party = self->trainer.party;

    VFL_TRY(load(self, err));
    VFL_TRY(set_up(self, err));
    VFL_TRY(solve(self, err));
    VFL_TRY(make_model(self, err));
    VFL_TRY(infer(self, err));
    if (party->leader)
        VFL_TRY(vfl_score_model(&self->trainer, &self->model, &self->record, err));
    VFL_TRY(vfl_meet(party, &self->record.bytes_sent, err));
    end_phase(self, "scoring");
    VFL_TRY(write_outputs(self, err));
    return vfl_leave(party, err);
}

static vfl_status play_data_party(vfl_party *party, vfl_error *err)
{
    run self = {.trainer = {.party = party, .guest = party->self == VFL_GUEST},
                .record.final_loss = NAN};

    self.started = self.lap = vfl_now();
    const vfl_status status = train(&self, err);
    for (size_t batch = 0; self.trainer.products != NULL && batch < self.trainer.problem.batches;
         batch++)
        vfl_product_free(self.trainer.products[batch]);
    vfl_data_free(&self.trainer.data);
    sodium_memzero(self.trainer.basis_seed, sizeof self.trainer.basis_seed);
    return status;
}

static vfl_status play(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                       vfl_error *err)
{
    (void)context;
    return vfl_party_play(vfl_net_party(net) == VFL_ARBITER ? vfl_play_arbiter : play_data_party,
                          job, net, notes, err);
}

int vfl_command_train(vfl_names arguments)
{
    return vfl_launch(&(vfl_command){.name = "train", .run = play}, arguments);
}
