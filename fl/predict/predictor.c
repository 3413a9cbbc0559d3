#include "fl/predict/predictor.h"

#include "core/encode/bins.h"
#include "core/solver/vector.h"
#include "core/table/columns.h"
#include "fl/job/exit.h"
#include "fl/job/match_keys.h"
#include "fl/learn/models.h"
#include "fl/net/mpi.h"
#include "fl/output/runs.h"
#include "fl/output/scorecard.h"

#include <math.h>
#include <string.h>

#define COST_BITS 4          /* leading ones of a host's reasons */
#define BEST_DEVIATIONS 2.33 /* below its mean, a normal score is among the best hundredth */

/* The job is handed on as it was read, since a pipe can be read only once. The ranks of mpirun
 * report a bad job through vfl_launch, so that only one of them does. */
int vfl_predictor_launch(const vfl_command *command, vfl_status (*alone)(vfl_job *, vfl_error *),
                         vfl_names arguments)
{
    vfl_job *job = NULL;
    vfl_error err;
    const vfl_status status = vfl_job_from_arguments(&job, arguments, &err);

    if (status != VFL_OK)
        return vfl_mpi_launched() ? vfl_launch(command, arguments)
                                  : vfl_exit_status(status, "vfl", &err);
    const int exit_status = job->party_count == VFL_FIRST_HOST
                                ? vfl_exit_status(alone(job, &err), "guest", &err)
                                : vfl_launch(command, job->arguments);
    vfl_job_free(job);
    return exit_status;
}

static vfl_status check_guest(const vfl_job *job, const vfl_model *model, vfl_error *err)
{
    const vfl_job_party *guest = &job->parties[VFL_GUEST];

    if (model->hosts != job->party_count - VFL_FIRST_HOST)
        return vfl_fail(err, VFL_EINPUT,
                        "the model was trained with %zu host(s), but the job has %zu", model->hosts,
                        job->party_count - VFL_FIRST_HOST);
    if (!model->exposure && guest->table.exposure != NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "the model was trained without an exposure, so leave guest.exposure out");
    if (model->offset != (guest->table.offset != NULL))
        return vfl_fail(err, VFL_EINPUT,
                        "the model was trained %s an offset: guest.offset must agree",
                        model->offset ? "with" : "without");
    if ((job->scorecard.wanted || guest->event_rate > 0) && model->labels.family != VFL_BINOMIAL)
        return vfl_fail(err, VFL_EINPUT, "scorecard and guest.event_rate need a binomial model");
    if ((guest->guest_only && model->hosts > 0 && model->alone == NULL) ||
        (guest->event_rate > 0 && !(model->event_rate < 1)))
        return vfl_fail(err, VFL_EINPUT,
                        "this model lacks what guest.unmatched \"guest_only\" and guest.event_rate "
                        "need: train it again");
    return vfl_check_two_classes(job, &model->labels, err);
}

static void replace_blur(vfl_model *model, double rounding)
{
    model->rounding = rounding;
    model->blur.step = 0;
    if (!model->shared)
        memset(model->blur.widths, 0, vfl_model_columns(model) * sizeof *model->blur.widths);
}

static vfl_status read_model(vfl_predictor *predictor, const char *run, vfl_error *err)
{
    const char *output = predictor->job->output;
    const char *name = predictor->job->parties[predictor->self].name;
    char folder[PATH_MAX];

    predictor->folder = output;
    if (run != NULL && !vfl_run_find(folder, output, name, run))
        return vfl_refuse(err, "it holds no model of the guest's run",
                          "%s/%s holds no model of the run %s", output, name, run);
    if (run != NULL)
        predictor->folder = vfl_arena_printf(&predictor->arena, "%s", folder);
    VFL_TRY(vfl_arena_check(&predictor->arena, err));
    VFL_TRY(vfl_model_read(&predictor->model, &predictor->arena, predictor->folder, name, err));
    if (run != NULL && strcmp(run, predictor->model.run) != 0)
        return vfl_fail(err, VFL_EIO, "the model in %s/%s was replaced while it was read", output,
                        name);
    return VFL_OK;
}

vfl_status vfl_predictor_open(vfl_predictor *out, const vfl_job *job, size_t self, vfl_notes *notes,
                              vfl_error *err)
{
    return vfl_predictor_open_run(out, job, self, NULL, notes, err);
}

vfl_status vfl_predictor_open_run(vfl_predictor *out, const vfl_job *job, size_t self,
                                  const char *run, vfl_notes *notes, vfl_error *err)
{
    const vfl_job_party *own = &job->parties[self];
    vfl_model *model = &out->model;

    *out = (vfl_predictor){.job = job, .self = self};
    if (!own->allow_scoring)
        return vfl_fail(err, VFL_EINPUT, "%s refuses scoring: its allow_scoring is false",
                        own->name);
    VFL_TRY(read_model(out, run, err));
    if (!model->converged && !model->settled && !job->allow_unconverged)
        return vfl_refuse(err, "its model did not converge",
                          "the model in %s/%s did not converge, so its scores may be far off. "
                          "Train it again, or set allow_unconverged to true",
                          out->folder, own->name);
    vfl_drift_warn_of_unused(model->encoder, own->table.allow_unknown, notes);
    if (self != VFL_GUEST && own->score_rounding >= 0)
        replace_blur(model, own->score_rounding);
    if (self != VFL_GUEST && own->disclose_reasons && !model->shared)
        vfl_warn(notes, "disclose_reasons has no effect, because the model was trained without "
                        "guest.share_model. All our columns together count as one reason");
    VFL_TRY(vfl_match_agree(&out->rules, job, self, NULL, err));
    if (self == VFL_GUEST)
        out->wanted = own->reasons;
    return self == VFL_GUEST ? check_guest(job, model, err) : VFL_OK;
}

void vfl_predictor_free(vfl_predictor *predictor)
{
    vfl_model_free_encoders(&predictor->model);
    vfl_arena_free(&predictor->arena);
}

static vfl_names column_names(vfl_arena *arena, const vfl_model *model)
{
    const size_t count = model != NULL ? vfl_encoder_columns(model->encoder) : 0;
    vfl_names names = {0, VFL_NEW(arena, const char *, count)};

    for (; names.items != NULL && names.count < count; names.count++)
        names.items[names.count] = vfl_column_about(model->encoder, names.count).name;
    return names;
}

static double rounded_score(const vfl_model *model, double score)
{
    return model->rounding > 0 ? model->rounding * rint(score / model->rounding) : score;
}

static float rounded_cost(float cost)
{
    if (cost == 0)
        return 0;
    const float grain = ldexpf(1, ilogbf(cost) + 1 - COST_BITS);
    return grain * rintf(cost / grain);
}

/* A host that discloses no reasons tells the guest the lowest score that it gives, rounded like
 * any other of its scores. */
static vfl_status tell_best(vfl_predictor *predictor, vfl_party *party, size_t host, vfl_error *err)
{
    const vfl_model *model = &predictor->model;
    double best = 0;

    if (party->self == host) {
        for (size_t c = 0; c < vfl_encoder_columns(model->encoder); c++)
            best += vfl_column_best(model->encoder, c, model->w);
        best = rounded_score(model, best);
    }
    VFL_TRY(vfl_hand_over(party, host, VFL_GUEST, "best-score", &best, 1, sizeof best, err));
    predictor->best[host] = best;
    return VFL_OK;
}

/* Without a shared model nobody knows that score. The host's columns are standardised, so the size
 * of their coefficients is about the deviation of its scores. */
static vfl_status estimate_best(vfl_predictor *predictor, size_t host, vfl_error *err)
{
    vfl_numbers kept;

    VFL_TRY(vfl_model_host_coefficients(&kept, &predictor->model,
                                        predictor->job->parties[host].name, err));
    predictor->best[host] = -BEST_DEVIATIONS * vfl_norm(kept.items, kept.count);
    return VFL_OK;
}

static void name_own_reasons(vfl_predictor *predictor)
{
    vfl_arena *arena = &predictor->arena;

    predictor->reasons = column_names(arena, &predictor->model);
    predictor->first_reason[VFL_GUEST] = predictor->reasons.count;
    predictor->reasons =
        vfl_names_join(arena, predictor->reasons, column_names(arena, predictor->model.alone));
}

static vfl_status name_reasons(vfl_predictor *predictor, vfl_party *party, vfl_error *err)
{
    vfl_arena *arena = &predictor->arena;
    const size_t parties = party->job->party_count;
    const char *silent = NULL;

    name_own_reasons(predictor);
    for (size_t host = VFL_FIRST_HOST; host < parties; host++) {
        vfl_names names = party->self == host ? predictor->reasons : (vfl_names){0};
        predictor->first_reason[host] = predictor->reasons.count;
        VFL_TRY(vfl_arena_check(arena, err));
        predictor->silent[host] =
            !party->options[host].disclose_reasons || !predictor->model.shared;
        if (!predictor->silent[host])
            VFL_TRY(vfl_pass_names(party, host, VFL_GUEST, "column-names", &names, arena, err));
        else if (predictor->model.shared)
            VFL_TRY(tell_best(predictor, party, host, err));
        else if (party->self == VFL_GUEST)
            VFL_TRY(estimate_best(predictor, host, err));
        if (predictor->silent[host])
            silent = predictor->silent_hosts++ == 0 ? party->job->parties[host].name : "hosts";
        if (party->self == VFL_GUEST)
            predictor->reasons = vfl_names_join(arena, predictor->reasons, names);
    }
    predictor->first_reason[parties] = predictor->reasons.count;
    silent = vfl_arena_printf(arena, "(%s)", silent != NULL ? silent : "");
    VFL_TRY(vfl_arena_check(arena, err));
    predictor->reasons = vfl_names_join(arena, predictor->reasons, (vfl_names){1, &silent});
    return vfl_arena_check(arena, err);
}

vfl_status vfl_predictor_meet(vfl_predictor *predictor, vfl_party *party, vfl_error *err)
{
    char guests_run[VFL_RUN_ID_BYTES];

    memcpy(guests_run, predictor->model.run, sizeof guests_run);
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "run-id", guests_run, 1, sizeof guests_run,
                          err));
    if (memcmp(guests_run, predictor->model.run, sizeof guests_run) != 0)
        return vfl_fail(err, VFL_EINPUT,
                        "%s/%s/model.json and the guest's model come from different training runs",
                        party->job->output, party->name);

    predictor->silent_hosts = 0;
    return party->options[VFL_GUEST].reasons > 0 ? name_reasons(predictor, party, err) : VFL_OK;
}

vfl_status vfl_predictor_go_alone(vfl_predictor *predictor, vfl_error *err)
{
    if (predictor->job->one_party && predictor->job->party != VFL_GUEST)
        return vfl_fail(err, VFL_EINPUT, "the job has no hosts, so only the guest takes part");
    name_own_reasons(predictor);
    return vfl_arena_check(&predictor->arena, err);
}

static vfl_status score(vfl_predicted *out, vfl_arena *arena, const vfl_predictor *predictor,
                        const vfl_model *model, vfl_dataset *data, vfl_error *err)
{
    const size_t rows = out->rows.count, outcomes = vfl_labels_outcomes(&model->labels);
    const vfl_target none = {0};
    const double shift = model->guest ? vfl_recalibration(predictor->job, model) : 0;

    out->target = vfl_target_join(arena, &data->validation.target, &none);
    out->reasons = VFL_NEW(arena, vfl_reason, (rows * predictor->wanted));
    VFL_TRY(vfl_encoded_scores(&out->scores, arena, &data->validation, (vfl_span){0, rows},
                               model->w, outcomes, err));
    for (size_t at = 0; at < outcomes * rows; at++)
        out->scores[at] = rounded_score(model, out->scores[at]) + shift;
    if (predictor->wanted > 0)
        VFL_TRY(vfl_reasons_find(out->reasons, predictor->wanted,
                                 (vfl_explained){model->encoder, &data->validation.x, model->w},
                                 err));
    for (vfl_reason *reason = out->reasons; reason < out->reasons + rows * predictor->wanted;
         reason++) {
        if (reason->column == VFL_NO_REASON)
            continue;
        reason->cost = model->guest ? reason->cost : rounded_cost(reason->cost);
        reason->column +=
            model == &predictor->model ? 0 : (uint32_t)predictor->first_reason[VFL_GUEST];
    }
    return VFL_OK;
}

/* It borrows the encoder, which must be cleared before the dataset is freed. */
static vfl_dataset dataset_of(const vfl_predictor *predictor, const vfl_model *model,
                              vfl_table *table, vfl_notes *notes)
{
    return (vfl_dataset){.job = predictor->job,
                         .party = predictor->self,
                         .notes = notes,
                         .table = table,
                         .borrowed = true,
                         .encoder = model->encoder,
                         .labels = model->labels};
}

vfl_status vfl_predictor_score(vfl_predicted *out, vfl_arena *arena, const vfl_predictor *predictor,
                               vfl_table *table, vfl_rows rows, vfl_drift *drift, vfl_notes *notes,
                               vfl_error *err)
{
    const vfl_model *model =
        drift->encoder == predictor->model.encoder ? &predictor->model : predictor->model.alone;
    const bool rates = model->exposure && vfl_table_role(table, VFL_ROLE_EXPOSURE) == NULL;
    vfl_dataset data = dataset_of(predictor, model, table, notes);

    if (rates && model == &predictor->model)
        vfl_warn(notes, "%s has no exposure, so the predictions are rates, for an exposure of 1",
                 table->path);
    if (rates)
        table->asked[VFL_ROLE_EXPOSURE] = NULL;
    *out = (vfl_predicted){.rows = rows};
    vfl_status status = vfl_dataset_encode_new(&data, rows, drift, err);
    if (rates) /* counts cannot be held against rates */
        data.validation.target.y = NULL;
    if (status == VFL_OK)
        status = score(out, arena, predictor, model, &data, err);
    data.encoder = NULL;
    vfl_dataset_free(&data);
    return status;
}

vfl_status vfl_predictor_encode(vfl_matrix *out, const vfl_predictor *predictor, vfl_table *table,
                                vfl_rows rows, vfl_drift *drift, vfl_notes *notes, vfl_error *err)
{
    vfl_dataset data = dataset_of(predictor, &predictor->model, table, notes);
    const vfl_status status = vfl_dataset_encode_new(&data, rows, drift, err);

    *out = data.validation.x;
    data.validation.x = (vfl_matrix){0};
    data.encoder = NULL;
    vfl_dataset_free(&data);
    return status;
}

double vfl_shown_drift(const vfl_drift *drift)
{
    return rint(1e3 * vfl_drift_total(drift)) / 1e3;
}

vfl_status vfl_host_scores_new(vfl_host_scores *out, vfl_arena *arena,
                               const vfl_predictor *predictor, size_t count, vfl_error *err)
{
    const size_t outcomes = vfl_labels_outcomes(&predictor->model.labels);

    *out = (vfl_host_scores){.matched = VFL_NEW(arena, bool, count),
                             .scores = VFL_NEW(arena, double, (count * outcomes)),
                             .reasons = VFL_NEW(arena, vfl_reason, (count * predictor->wanted))};
    VFL_TRY(vfl_arena_check(arena, err));
    memset(out->matched, true, count);
    return VFL_OK;
}

vfl_host_scores vfl_host_scores_from(const vfl_predictor *predictor, vfl_host_scores all,
                                     size_t first)
{
    all.matched += first;
    all.scores += first * vfl_labels_outcomes(&predictor->model.labels);
    all.reasons += first * predictor->wanted;
    return all;
}

void vfl_predictor_add_hosts(const vfl_predictor *predictor, vfl_predicted *own,
                             vfl_host_scores hosts)
{
    const size_t outcomes = vfl_labels_outcomes(&predictor->model.labels),
                 wanted = predictor->wanted;

    for (size_t i = 0; i < own->rows.count; i++) {
        const vfl_host_scores theirs = vfl_host_scores_from(predictor, hosts, own->rows.index[i]);
        for (size_t k = 0; k < outcomes; k++)
            own->scores[k * own->rows.count + i] += theirs.scores[k];
        for (size_t k = 0; k < wanted; k++)
            vfl_reasons_offer(own->reasons + i * wanted, wanted, theirs.reasons[k]);
    }
}

bool vfl_predictor_add_reasons(const vfl_predictor *predictor, vfl_reason *own, size_t host,
                               const vfl_reason *theirs)
{
    for (size_t k = 0; k < predictor->wanted && theirs[k].column != VFL_NO_REASON; k++) {
        if (theirs[k].column >= predictor->first_reason[host + 1] - predictor->first_reason[host])
            return false;
        vfl_reasons_offer(own, predictor->wanted,
                          (vfl_reason){(uint32_t)predictor->first_reason[host] + theirs[k].column,
                                       theirs[k].cost});
    }
    return true;
}

double vfl_predictor_silent_cost(const vfl_predictor *predictor, double score)
{
    const size_t self = predictor->self;

    return predictor->silent[self] ? rounded_cost((float)(score - predictor->best[self])) : 0;
}

void vfl_predictor_add_silent_hosts(const vfl_predictor *predictor, vfl_reason *reasons,
                                    double score, double silent_cost)
{
    double best = 0;

    if (predictor->silent_hosts == 0)
        return;
    for (size_t host = VFL_FIRST_HOST; host < predictor->job->party_count; host++)
        best += predictor->best[host];
    const double cost = vfl_predictor_is_mixed(predictor) ? silent_cost : score - best;
    vfl_reasons_offer(reasons, predictor->wanted,
                      (vfl_reason){(uint32_t)predictor->reasons.count - 1, (float)cost});
}
