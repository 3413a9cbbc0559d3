/* `vfl train`, from top to bottom, as every rank runs it. */
#include "fl/run/train.h"

#include "core/cost/cost.h"
#include "core/privacy/exposure.h"
#include "fl/data/slices.h"
#include "fl/job/exit.h"
#include "fl/learn/baseline.h"
#include "fl/learn/fit.h"
#include "fl/learn/inference.h"
#include "fl/mpc/keys.h"
#include "fl/mpc/sum.h"
#include "fl/output/report/publish.h"
#include "fl/privacy/consent.h"
#include "fl/run/evaluate.h"
#include "fl/run/trial.h"
#include "fl/run/uplift.h"

#include <assert.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_PHASES 10
#define BYTES_A_CELL 8 /* of a file, as a guess */

typedef struct {
    vfl_party party;
    vfl_folder_lock lock;
    vfl_dataset data;
    char id[VFL_RUN_ID_BYTES];
    vfl_checkpoint checkpoint;
    vfl_stage stage;
    size_t candidate;
    vfl_baseline baseline;
    vfl_trial trial;
    vfl_model model;
    double losses[VFL_MAX_CLASSES]; /* the guest's: each outcome's mean, without the penalty */
    vfl_run_record record;
    vfl_origin origin;
    vfl_phase phases[MAX_PHASES];
    double started, lap;
} run;

static void end_phase(run *self, const char *name)
{
    const double now = vfl_now();

    self->phases[self->record.phase_count++] = (vfl_phase){name, now - self->lap};
    self->lap = now;
}

/* Reading, making a key and starting CUDA all take a while, so they start together. */
static vfl_status start_early(run *self, vfl_error *err)
{
    vfl_party *party = &self->party;
    const vfl_job *job = party->job;
    const char *path = job->parties[party->self].data;
    struct stat file = {0};

    if (path != NULL && stat(path, &file) == 0 && job->device == VFL_DEVICE_AUTO
            ? vfl_gpu_pays_for_training((size_t)file.st_size / BYTES_A_CELL / 16, 32, job->key_bits)
            : job->device == VFL_DEVICE_GPU)
        vfl_device_start_early(vfl_net_local_rank(party->net));
    if (vfl_has_data(party) != (job->layout == VFL_LAYOUT_RESIDUALS) ||
        (job->model.standard_errors && party->self == party->solver))
        VFL_TRY(vfl_keys_start(party, err));
    if (party->leader && vfl_has_data(party))
        vfl_origin_start(&self->origin, path, job->parties[party->self].validation);
    return party->leader ? vfl_folder_claim(&self->lock, job->output, party->name, err) : VFL_OK;
}

/* What the data parties tell each other once they have read their files. */
static vfl_status introduce(run *self, vfl_error *err)
{
    vfl_party *party = &self->party;
    const vfl_job *job = party->job;
    struct {
        char id[VFL_RUN_ID_BYTES + 7];
        uint64_t rows, columns;
    } start = {{0}, 0, 0};

    if (party->self == VFL_GUEST) {
        vfl_run_id(start.id);
        start.rows = vfl_table_ids(self->data.table).count;
        start.columns = vfl_table_column_count(self->data.table) * (job->party_count - 1);
    }
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "run-id", &start, 1, sizeof start, err));
    if (strnlen(start.id, sizeof start.id) != VFL_RUN_ID_BYTES - 1)
        return vfl_out_of_range(party, VFL_GUEST, "run-id", err);
    memcpy(self->id, start.id, sizeof self->id);
    return vfl_device_choose(
        &party->device, job->device,
        vfl_gpu_pays_for_training(start.rows / job->shards, start.columns, job->key_bits),
        vfl_net_local_rank(party->net), party->notes, err);
}

static vfl_status load(run *self, vfl_error *err)
{
    vfl_party *party = &self->party;
    const vfl_job *job = party->job;
    vfl_rows joined = {0};
    vfl_places places;

    VFL_TRY(start_early(self, err));
    if (party->self == VFL_GUEST && job->key_bits < 2048)
        vfl_warn(party->notes,
                 "a key of %u bits is too weak for real data; it is only for comparing with "
                 "published results",
                 job->key_bits);
    if (vfl_has_data(party))
        VFL_TRY(vfl_dataset_read(&self->data, err));
    VFL_TRY(introduce(self, err));
    end_phase(self, "load");
    if (vfl_has_data(party)) {
        VFL_TRY(vfl_data_align(&joined, &self->data, party, err));
        VFL_TRY(vfl_data_place(&places, &self->data, party, joined, err));
        VFL_TRY(vfl_dataset_split(&self->data, joined, places, err));
    }
    self->record.rows = self->data.used_rows;
    end_phase(self, "align");
    if (vfl_has_data(party))
        VFL_TRY(vfl_consent_to_train(&self->data, party, err));
    end_phase(self, "guards");

    const vfl_plan most = vfl_plan_of_job(job, 0, job->validation.folds > 0 ? VFL_MAX_CLASSES : 0);
    self->checkpoint =
        (vfl_checkpoint){party, self->id, VFL_NEW(&self->data.arena, double, vfl_plan_lanes(&most)),
                         .fold_loss_count = vfl_plan_lanes(&most)};
    VFL_TRY(vfl_arena_check(&self->data.arena, err));
    return vfl_checkpoint_open(&self->checkpoint, err);
}

static vfl_penalty penalty_of(const vfl_job *job, size_t rows, size_t candidate)
{
    const vfl_plan plan = vfl_plan_of_job(job, rows, 1);
    const vfl_lane lane = vfl_plan_lane(&plan, vfl_plan_index(&plan, 0, candidate, plan.folds));

    return (vfl_penalty){lane.l2, lane.l1};
}

static vfl_status try_fold(run *self, vfl_dataset *data, size_t fold, vfl_error *err)
{
    const vfl_job *job = self->party.job;
    const vfl_plan plan = vfl_plan_of_job(job, 0, 1);
    const size_t count = vfl_plan_candidates(&plan);
    const vfl_problem *problem = &self->stage.problem;

    if (vfl_has_data(&self->party))
        VFL_TRY(vfl_dataset_fold(data, &self->data, fold, err));
    VFL_TRY(vfl_stage_open(&self->stage, &self->party, data, err));
    vfl_penalty *penalties = VFL_NEW(&data->arena, vfl_penalty, count);
    double *losses = VFL_NEW(&data->arena, double, (count * problem->outcomes));
    VFL_TRY(vfl_arena_check(&data->arena, err));
    for (size_t candidate = 0; candidate < count; candidate++)
        penalties[candidate] =
            penalty_of(job, problem->terms.rows + problem->terms.held_out_rows, candidate);
    if (problem->guest)
        vfl_note(self->party.notes, "fold %zu of %zu", fold + 1, plan.folds);
    VFL_TRY(vfl_stage_bind(&self->stage, penalties, count, 0, err));
    VFL_TRY(vfl_stage_solve(&self->stage, err));
    VFL_TRY(vfl_mean_losses(
        losses, &self->stage.objective,
        (vfl_judged){&data->validation, problem->terms.held_out_rows, .as_fitted = true}, err));
    assert(count > 0);
    for (size_t lane = 0; lane < problem->lanes; lane++)
        self->checkpoint.fold_losses[vfl_plan_index(&plan, lane / count, lane % count, fold)] =
            losses[lane];
    return VFL_OK;
}

static vfl_status cross_validate(run *self, vfl_error *err)
{
    const vfl_job *job = self->party.job;
    vfl_status status = VFL_OK;

    for (uint64_t *fold = &self->checkpoint.course.stage;
         *fold < job->validation.folds && status == VFL_OK; ++*fold) {
        vfl_notes unspoken = {0}; /* the last fit says the same */
        vfl_dataset data = {
            .job = job, .party = self->party.self, .notes = &unspoken, .labels = self->data.labels};
        status = try_fold(self, &data, *fold, err);
        vfl_stage_close(&self->stage);
        vfl_dataset_free(&data);
        vfl_notes_free(&unspoken);
    }
    if (job->validation.folds > 0)
        end_phase(self, "folds");
    return status;
}

static vfl_status choose_candidate(run *self, vfl_error *err)
{
    vfl_party *party = &self->party;
    const vfl_plan plan =
        vfl_plan_of_job(party->job, self->stage.problem.terms.rows, self->stage.problem.outcomes);

    if (plan.folds == 0)
        return VFL_OK;
    if (party->self == VFL_GUEST && party->leader)
        VFL_TRY(vfl_choose_penalties(&self->candidate, &self->record, &self->data, &plan,
                                     self->checkpoint.fold_losses, err));
    if (party->leader)
        VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "choice", &self->candidate, 1,
                              sizeof self->candidate, err));
    VFL_TRY(vfl_share(party, "choice", &self->candidate, 1, sizeof self->candidate, err));
    return self->candidate < vfl_plan_candidates(&plan)
               ? VFL_OK
               : vfl_out_of_range(party, VFL_GUEST, "choice", err);
}

/* Rows to be judged on come from the guest's validation file, or were held out already. */
static vfl_status add_validation_file(run *self, vfl_error *err)
{
    vfl_party *party = &self->party;
    const bool guests = party->stances[VFL_GUEST].validation_file;
    vfl_rows joined;
    vfl_places places;

    VFL_TRY(vfl_check_validation_file(party->job, party->self, guests, err));
    if (vfl_has_data(party) && guests) {
        VFL_TRY(vfl_dataset_read_validation(&self->data, err));
        VFL_TRY(vfl_data_align(&joined, &self->data, party, err));
        VFL_TRY(vfl_data_place(&places, &self->data, party, joined, err));
        VFL_TRY(vfl_dataset_encode_validation(&self->data, joined, places, err));
    }
    vfl_dataset_drop_table(&self->data);
    if (party->self == VFL_GUEST)
        VFL_TRY(vfl_check_held_out_weights(&self->data, err));
    uint64_t *rows = &self->stage.problem.terms.held_out_rows;
    *rows = self->data.validation.x.rows;
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "row-counts", rows, 1, sizeof *rows, err));
    if (*rows > UINT32_MAX || (vfl_has_data(party) && *rows != self->data.validation.x.rows))
        return vfl_out_of_range(party, VFL_GUEST, "row-counts", err);
    return VFL_OK;
}

static vfl_status fit(run *self, vfl_error *err)
{
    vfl_party *party = &self->party;
    const vfl_problem *problem = &self->stage.problem;
    const bool speaks = party->self == VFL_GUEST && party->leader;

    VFL_TRY(vfl_stage_open(&self->stage, party, &self->data, err));
    if (speaks)
        VFL_TRY(vfl_baseline_prepare(&self->baseline, &self->data, err));
    VFL_TRY(choose_candidate(self, err));
    const vfl_penalty penalty = penalty_of(party->job, problem->terms.rows, self->candidate);
    VFL_TRY(vfl_trial_hold(&self->trial, &self->record, &self->stage, penalty, err));
    VFL_TRY(add_validation_file(self, err));
    if (speaks)
        vfl_note(party->notes, "training on %zu rows and %zu columns, with %u-bit keys, on %s",
                 (size_t)problem->terms.rows,
                 vfl_columns_before(problem->terms.columns, party->job->party_count) - 1,
                 party->job->key_bits, vfl_device_name(&party->device));
    end_phase(self, "encode");
    VFL_TRY(vfl_stage_bind(&self->stage, &penalty, 1, self->candidate, err));
    if (speaks)
        VFL_TRY(vfl_stage_start_baseline(&self->stage, &self->baseline, penalty, err));
    end_phase(self, "setup");
    VFL_TRY(vfl_stage_solve(&self->stage, err));
    end_phase(self, "train");
    return VFL_OK;
}

/* Whether the solver's objectives, less everyone's penalty, are the losses of the model that it
 * leaves. A close gaussian fit's would lose its digits. */
static bool solver_knows_losses(const vfl_problem *problem)
{
    const vfl_job *job = problem->party->job;

    return !problem->terms.noisy && job->train.solver != VFL_SOLVER_MINIBATCH &&
           !job->model.taylor && !job->model.balanced && job->model.family != VFL_GAUSSIAN;
}

static vfl_status make_model(run *self, vfl_error *err)
{
    vfl_party *party = &self->party;
    const vfl_problem *problem = &self->stage.problem;
    vfl_objective *objective = &self->stage.objective;

    if (vfl_has_data(party))
        VFL_TRY(vfl_dataset_model(&self->model, &self->data, self->id, problem->penalties->l2,
                                  problem->penalties->l1, err));
    const bool optimal = memchr(objective->is.states, VFL_LBFGS_STOPPED, problem->lanes) == NULL &&
                         memchr(objective->is.states, VFL_LBFGS_UNBOUNDED, problem->lanes) == NULL;
    const bool by_batches = party->job->train.solver == VFL_SOLVER_MINIBATCH;
    self->record.converged = self->model.converged = optimal && !by_batches;
    self->model.settled = by_batches && (optimal || party->job->train.passes_given);
    for (size_t k = 0; k < problem->outcomes && vfl_has_data(party); k++) {
        vfl_true_coefficients(problem, vfl_row_of(objective, self->model.w, k),
                              vfl_row_of(objective, objective->is.w, k));
        self->losses[k] = vfl_own_penalty(objective, k);
    }
    if (!solver_knows_losses(problem))
        return vfl_mean_losses(
            self->losses, objective,
            (vfl_judged){&self->data.training, problem->terms.rows, .as_fitted = false}, err);
    if (party->leader)
        VFL_TRY(vfl_sum_numbers(party, VFL_GUEST, "masked-penalties", self->losses,
                                problem->outcomes, err));
    for (size_t k = 0; k < problem->outcomes; k++)
        self->losses[k] = vfl_true_loss(problem, objective->is.values[k] - self->losses[k]);
    return VFL_OK;
}

static vfl_status judge(run *self, vfl_error *err)
{
    vfl_party *party = &self->party;
    vfl_run_record *record = &self->record;
    vfl_u128 sent[VFL_MAX_PARTIES];

    if (party->job->model.standard_errors) {
        VFL_TRY(vfl_standard_errors(&self->model, &self->stage.objective, self->stage.how.gram,
                                    self->losses, err));
        end_phase(self, "inference");
    }
    if (party->self == VFL_GUEST && party->leader) {
        VFL_TRY(vfl_baseline_finish(&self->baseline, record, self->id, err));
        self->model.alone = &self->baseline.model;
    }
    if (party->self >= VFL_FIRST_HOST && party->leader && !party->job->privacy.warn)
        VFL_TRY(vfl_safe_rounding(
            &self->model.rounding,
            (vfl_explained){self->data.encoder, &self->data.training.x, self->model.w}, err));
    if (party->self >= VFL_FIRST_HOST && party->job->parties[party->self].score_rounding >= 0)
        self->model.rounding = party->job->parties[party->self].score_rounding;
    VFL_TRY(vfl_review(record, &self->stage, &self->model, self->losses, err));
    for (size_t to = 0; to < VFL_COUNT(sent); to++)
        sent[to] = to != party->self ? vfl_net_bytes_to(party->net, to) : 0;
    VFL_TRY(vfl_gather(party, "ready", sent, VFL_COUNT(sent), err));
    for (size_t to = 0; to < VFL_COUNT(sent); to++)
        record->bytes_to[to] = (uint64_t)sent[to];
    VFL_TRY(vfl_meet(party, &record->bytes_sent, err));
    end_phase(self, "scoring");
    return VFL_OK;
}

static vfl_status stage_outputs(run *self, vfl_staged *out, vfl_error *err)
{
    const vfl_party *party = &self->party;
    const vfl_objective *objective = &self->stage.objective;
    vfl_run_record *record = &self->record;
    vfl_crypt *crypt = NULL;
    const vfl_layout_kind layout = self->stage.problem.layout->ops->kind;

    VFL_TRY(vfl_key_of(&crypt, &self->party,
                       layout == VFL_LAYOUT_FEATURES ? party->self : VFL_ARBITER, 0, err));
    record->federated = true;
    record->layout = layout;
    record->origin = &self->origin;
    record->held_out = self->data.held_out_ids;
    record->budget = self->stage.budget;
    record->noisy = self->stage.problem.terms.noisy;
    record->passes = objective->is.passes;
    record->full_passes =
        (self->checkpoint.course.rows_evaluated + objective->rows_evaluated) / (double)record->rows;
    record->loss =
        (vfl_numbers){party->self == VFL_GUEST ? record->passes : 0, objective->is.history};
    record->device = vfl_device_name(&party->device);
    record->back_end = vfl_cipher_fastest(&party->device, vfl_crypt_key(crypt))->name;
    record->hardware = party->device.hardware;
    record->total_seconds = vfl_now() - self->started;
    record->pass_seconds = vfl_progress_median(&self->stage.progress);
    record->phases = self->phases;
    record->notes = party->notes;
    vfl_model_warn_of_trends(&self->model, party->notes);
    return vfl_output_stage(out, party->job, &self->model, record, err);
}

/* No party replaces its old model until all have their new ones on the disk. */
static vfl_status write_outputs(run *self, vfl_error *err)
{
    vfl_party *party = &self->party;
    vfl_staged staged = {0};
    uint64_t bytes_sent = 0;
    vfl_status status =
        party->leader && vfl_has_data(party) ? stage_outputs(self, &staged, err) : VFL_OK;

    if (status == VFL_OK)
        status = vfl_meet(party, &bytes_sent, err);
    VFL_TRY(vfl_output_publish(&staged, status, err));
    VFL_TRY(vfl_meet(party, &bytes_sent, err));
    if (party->leader)
        vfl_checkpoint_remove(party);
    return VFL_OK;
}

static vfl_status train(run *self, vfl_error *err)
{
    VFL_TRY(load(self, err));
    VFL_TRY(cross_validate(self, err));
    VFL_TRY(fit(self, err));
    VFL_TRY(make_model(self, err));
    VFL_TRY(judge(self, err));
    return write_outputs(self, err);
}

static vfl_status play(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                       vfl_error *err)
{
    run self = {.stage.checkpoint = &self.checkpoint, .started = vfl_now(), .lap = vfl_now()};
    vfl_status status = vfl_party_open(&self.party, job, net, notes, err);

    self.data = (vfl_dataset){
        .job = job,
        .party = self.party.self,
        .notes = self.party.notes,
        .labels = {job->model.family, .parameter = vfl_job_distribution(job).parameter}};
    if (status == VFL_OK)
        status = train(&self, err);
    vfl_net_set_progress(net, self.checkpoint.course.stage << 32 | self.stage.objective.is.passes);
    /* An attempt that another party's restart cut short has no verdict. */
    if (status == VFL_OK && context != NULL && self.party.leader && !self.model.converged &&
        !self.model.settled)
        *(atomic_bool *)context = true;
    vfl_origin_finish(&self.origin);
    vfl_baseline_free(&self.baseline);
    vfl_trial_free(&self.trial);
    vfl_stage_close(&self.stage);
    vfl_checkpoint_close(&self.checkpoint);
    vfl_dataset_free(&self.data);
    vfl_folder_release(&self.lock);
    vfl_party_close(&self.party);
    return status;
}

const vfl_command vfl_train = {.name = "train", .run = play};

int vfl_command_train(vfl_names arguments)
{
    atomic_bool unconverged = false;
    const int status = vfl_launch(
        &(vfl_command){.name = vfl_train.name, .run = play, .context = &unconverged}, arguments);

    return status == 0 && unconverged ? VFL_EXIT_UNCONVERGED : status;
}
