#include "fl/run/federated.h"

#include "fl/data/slices.h"
#include "fl/data/trial.h"
#include "fl/host/rows.h"
#include "fl/learn/bin_statistics.h"
#include "fl/learn/losses.h"
#include "fl/learn/start.h"
#include "fl/privacy/consent.h"
#include "fl/run/driver.h"
#include "fl/run/fitted.h"
#include "fl/run/progress.h"
#include "fl/run/resume.h"
#include "fl/run/uplift.h"

#include <string.h>

typedef struct {
    vfl_source source;
    vfl_attempt *attempt;
    vfl_party *party;
    bool joined;
    /* Whether the hosts see all the joined rows in every stage (fl/data/cover.h), and if so those.
     */
    bool hides_rows;
    vfl_grouped_rows everyone;

    size_t stage;
    vfl_dataset fold, trial;
    vfl_notes unspoken; /* the whole job's fit says the same */
    vfl_fit fit;
    size_t fits_in_stage;
    double rows_evaluated; /* in earlier stages */
    vfl_progress progress;
    vfl_fitted fitted;
} federated;

static vfl_status cover_rows(vfl_cover *out, const federated *self, vfl_dataset *data,
                             vfl_grouped_rows rows, vfl_error *err)
{
    return vfl_cover_of(out, &data->arena, data->table, rows,
                        self->hides_rows ? &self->everyone : NULL, err);
}

/* Where the hosts see all the rows, they are told of no held-out ones: the one design serves for
 * both. */
static vfl_status tell_rows(const federated *self, uint32_t options, const vfl_dataset *data,
                            vfl_error *err)
{
    if (self->hides_rows)
        return vfl_ask_rows(self->party, options, data, self->everyone, (vfl_grouped_rows){0}, err);
    return vfl_ask_rows(self->party, options, data, data->training_rows, data->held_out_rows, err);
}

static vfl_status load(vfl_source *source, vfl_error *err)
{
    federated *self = (federated *)source;
    vfl_party *party = self->party;
    const vfl_job *job = party->job;
    vfl_dataset *data = source->guest = &self->attempt->data;
    vfl_row_groups row_groups;

    VFL_TRY(vfl_attempt_begin(self->attempt, err));
    VFL_TRY(vfl_restore_position(source, &self->rows_evaluated, &self->attempt->checkpoint, err));
    memcpy(source->run, self->attempt->run, sizeof source->run);
    source->binned = vfl_any_bins(party);
    source->may_try = vfl_may_train_twice(job);
    vfl_end_phase(source, "load");

    VFL_TRY(vfl_attempt_join(self->attempt, err));
    self->joined = true;
    VFL_TRY(vfl_dataset_group_rows(&row_groups, data, data->joined, err));
    VFL_TRY(vfl_dataset_split(data, data->joined, row_groups, err));
    self->hides_rows = !vfl_is_trusting(party) &&
                       (party->options[VFL_GUEST].weighted || job->validation.after != NULL);
    if (self->hides_rows)
        VFL_TRY(vfl_row_groups_everyone(&self->everyone, &data->arena, job, data->table,
                                        data->joined, err));
    VFL_TRY(tell_rows(self, 0, data, err));
    vfl_end_phase(source, "align");

    VFL_TRY(vfl_consent_to_train(data, party, err));
    vfl_end_phase(source, "guards");
    return VFL_OK;
}

static void close_stage(federated *self)
{
    self->rows_evaluated += vfl_fit_rows_evaluated(&self->fit);
    vfl_fit_close(&self->fit);
    vfl_dataset_free(&self->fold);
    self->fold = (vfl_dataset){0};
    self->fits_in_stage = 0;
}

/* A fold's dataset, or the trial's. */
static vfl_status divide(vfl_dataset **out, federated *self, size_t stage, vfl_error *err)
{
    const vfl_job *job = self->party->job;
    vfl_dataset *data = *out = stage == VFL_TRIAL_STAGE ? &self->trial : &self->fold;

    *data = (vfl_dataset){.job = job, .party = VFL_GUEST, .notes = &self->unspoken};
    if (stage == VFL_TRIAL_STAGE) {
        vfl_note(self->party->notes,
                 "later rows are of people who are trained on, so the hosts are "
                 "judged by a trial on half of the people");
        VFL_TRY(vfl_dataset_trial(data, self->source.guest, err));
    } else {
        vfl_note(self->party->notes, "fold %zu of %zu", stage + 1, job->validation.folds);
        VFL_TRY(vfl_dataset_fold(data, self->source.guest, stage, err));
    }
    VFL_TRY(tell_rows(self, VFL_PART, data, err));
    return vfl_dataset_learn(data, &self->party->device, err);
}

static vfl_status encode(vfl_source *source, size_t stage, vfl_dataset **guest, vfl_error *err)
{
    federated *self = (federated *)source;
    const vfl_plan plan = vfl_plan_of_job(source->job, 0, 1);
    const bool whole = stage == VFL_WHOLE_STAGE;
    vfl_problem *problem = &self->fit.problem;

    close_stage(self);
    self->stage = stage;
    *guest = source->guest;
    if (!whole)
        VFL_TRY(divide(guest, self, stage, err));
    *problem = (vfl_problem){.session = &self->attempt->session,
                             .data = *guest,
                             .fits = stage < plan.folds ? vfl_plan_candidates(&plan) : 1,
                             .noise_secret = self->attempt->checkpoint.secret};
    VFL_TRY(cover_rows(&problem->training.cover, self, *guest, (*guest)->training_rows, err));
    VFL_TRY(cover_rows(&problem->held_out.cover, self, *guest, (*guest)->held_out_rows, err));
    problem->asked =
        vfl_columns_wanted(self->party, !whole, stage, problem->training.cover.shown.rows.count);
    if (stage == VFL_TRIAL_STAGE)
        problem->asked.stage = VFL_UNSAVED_STAGE;
    else if (self->attempt->checkpoint.format == VFL_CHECKPOINT_FORMAT)
        problem->saved_digest = self->attempt->checkpoint.data_digest;
    VFL_TRY(vfl_take_statistics(problem, err));
    VFL_TRY(vfl_problem_encode(problem, err));
    return vfl_guard_fit(source->guest, &problem->shown, problem->training.cover.shown, err);
}

/* Which of the file's rows were trained on follows from the guest's cells, so it is a secret too.
 */
static vfl_status add_validation_file(federated *self, vfl_error *err)
{
    vfl_dataset *data = self->source.guest;
    vfl_cover *cover = &self->fit.problem.held_out.cover;
    vfl_rows joined;
    vfl_row_groups row_groups;
    vfl_grouped_rows everyone;

    VFL_TRY(vfl_ask_validation_file(&joined, self->party, data, err));
    VFL_TRY(vfl_dataset_group_rows(&row_groups, data, joined, err));
    VFL_TRY(vfl_row_groups_split(NULL, &data->held_out_rows, &data->arena, data->job, joined,
                                 row_groups, err));
    VFL_TRY(vfl_row_groups_everyone(&everyone, &data->arena, data->job, data->table, joined, err));
    VFL_TRY(vfl_cover_of(cover, &data->arena, data->table, data->held_out_rows,
                         vfl_is_trusting(self->party) ? NULL : &everyone, err));
    VFL_TRY(vfl_tell_validation_rows(self->party, data, joined, cover->shown, err));
    return vfl_dataset_encode_held_out(data, err);
}

static vfl_status combine(vfl_source *source, vfl_error *err)
{
    federated *self = (federated *)source;
    const vfl_problem *problem = &self->fit.problem;

    if (self->stage != VFL_WHOLE_STAGE)
        return vfl_fit_open(&self->fit, err);
    if (self->party->options[VFL_GUEST].validation_file)
        VFL_TRY(add_validation_file(self, err));
    vfl_dataset_drop_table(source->guest);
    VFL_TRY(vfl_check_held_out_weights(source->guest, err));
    vfl_end_phase(source, "encode");
    VFL_TRY(vfl_fit_open(&self->fit, err));
    char cipher[32] = "the lattice cipher";
    if (source->job->cipher == VFL_CIPHER_PAILLIER)
        snprintf(cipher, sizeof cipher, "%u-bit keys", source->job->key_bits);
    vfl_note(self->party->notes, "training on %zu rows and %zu columns, with %s, on %s",
             problem->training.cover.used, problem->size - 1, cipher,
             vfl_device_name(&self->party->device));
    vfl_end_phase(source, "setup");
    return VFL_OK;
}

static vfl_status pass_done(void *context, const vfl_fit_state *state, double passes_left,
                            vfl_error *err)
{
    federated *self = context;
    vfl_checkpoint *checkpoint = &self->attempt->checkpoint;

    VFL_TRY(vfl_save_position(checkpoint, &self->source, &self->fit,
                              self->rows_evaluated + vfl_fit_rows_evaluated(&self->fit), err));
    self->attempt->progress = checkpoint->saves;
    if (self->party->notes->speaker != NULL)
        vfl_progress_pass(&self->progress, state->passes, state->history[state->passes - 1],
                          passes_left);
    return VFL_OK;
}

/* A checkpoint waits for the fit that it was saved in, and a trial keeps none. */
static vfl_status start_fit(federated *self, vfl_error *err)
{
    vfl_checkpoint *checkpoint = &self->attempt->checkpoint;

    if (self->fits_in_stage++ > 0)
        return vfl_fit_restart(&self->fit, err);
    if (checkpoint->format == VFL_CHECKPOINT_FORMAT && self->stage != VFL_TRIAL_STAGE)
        return vfl_restore_fit(&self->fit, checkpoint, err);
    if (checkpoint->format != 0 && self->stage == VFL_WHOLE_STAGE)
        return vfl_start_from_released(&self->fit, checkpoint, self->source.candidate, err);
    if (self->party->job->train.warm_start == NULL)
        return VFL_OK;
    if (self->party->job->privacy.epsilon == 0 || vfl_is_trusting(self->party))
        return vfl_start_from_model(&self->fit, err);
    vfl_note(self->party->notes,
             "train.warm_start is not used under privacy.label_epsilon, because the earlier model "
             "would carry the labels past the noise");
    return VFL_OK;
}

static vfl_status fit(vfl_source *source, vfl_penalty penalty, vfl_error *err)
{
    federated *self = (federated *)source;
    const bool whole = self->stage == VFL_WHOLE_STAGE;
    vfl_solving how = {.pass_done = pass_done, .context = self};

    if (self->stage == VFL_TRIAL_STAGE)
        how = (vfl_solving){.rough = true};
    VFL_TRY(start_fit(self, err));
    vfl_progress_start(&self->progress);
    VFL_TRY(vfl_fit_solve(&self->fit, penalty, how, !whole, err));
    if (!whole)
        return VFL_OK;
    vfl_end_phase(source, "train");
    VFL_TRY(vfl_fitted_make(&self->fitted, &self->fit, source->run, err));
    if (source->job->model.standard_errors)
        vfl_end_phase(source, "inference");
    return VFL_OK;
}

static vfl_status held_out_losses(vfl_source *source, double *out, vfl_error *err)
{
    vfl_fit *fit = &((federated *)source)->fit;

    for (size_t k = 0; k < fit->problem.outcomes; k++) {
        const vfl_loss_request request = {
            .rows = &fit->problem.held_out, .outcome = k, .w = fit->states[k].w, .as_fitted = true};
        VFL_TRY(vfl_mean_losses(&out[k], &fit->work, &request, err));
    }
    return VFL_OK;
}

static vfl_status evaluate(vfl_source *source, vfl_run_record *record, vfl_error *err)
{
    federated *self = (federated *)source;

    if (self->stage == VFL_TRIAL_STAGE)
        return vfl_measure_uplift(record, &self->fit, err);
    VFL_TRY(vfl_fitted_record(record, &self->fitted, &self->fit, err));
    return vfl_measure_model(record, &self->fit, self->fitted.losses, err);
}

static vfl_status write_outputs(vfl_source *source, vfl_model *alone, vfl_error *err)
{
    federated *self = (federated *)source;
    vfl_run_record *record = &source->record;
    vfl_model *model = &self->fitted.model;

    model->alone = alone;
    VFL_TRY(vfl_ask_model(model, record, &source->guest->arena, &self->attempt->session,
                          &self->fitted.columns, err));
    VFL_TRY(vfl_request_send(self->party, &(vfl_request){.kind = VFL_ASK_FINISH}, err));
    vfl_end_phase(source, "scoring");
    record->full_passes =
        (self->rows_evaluated + vfl_fit_rows_evaluated(&self->fit)) / (double)record->rows;
    record->pass_seconds = vfl_progress_median(&self->progress);
    return vfl_attempt_end(self->attempt, model, record, source->started, err);
}

vfl_status vfl_train_as_guest(vfl_attempt *attempt, bool *unconverged, vfl_error *err)
{
    static const vfl_source_ops ops = {.load = load,
                                       .encode = encode,
                                       .combine = combine,
                                       .fit = fit,
                                       .held_out_losses = held_out_losses,
                                       .evaluate = evaluate,
                                       .write = write_outputs};
    federated self = {.source = {.ops = &ops, .job = attempt->party.job},
                      .attempt = attempt,
                      .party = &attempt->party};
    const vfl_status status = vfl_drive(&self.source, err);

    /* Once the rows are joined, the cause of a failure may lie in the labels, weights or dates. */
    if ((status == VFL_EINPUT || status == VFL_ENUMERIC) && self.joined &&
        !vfl_is_trusting(self.party))
        vfl_set_reason(err, "it refuses to train on these rows, and its own message says why");
    *unconverged = !self.fitted.model.converged && !self.fitted.model.settled;
    vfl_free_disclosed_encoders(&self.fitted.model);
    close_stage(&self);
    vfl_dataset_free(&self.trial);
    vfl_notes_free(&self.unspoken);
    vfl_arena_free(&self.source.arena);
    return status;
}
