/* The guest's code has four levels, and each reads without the ones below it:
 *
 *   Level          Start at                                It does
 *   -------------  --------------------------------------  ---------------------------------------
 *   The driver     fl/run/driver.c                         Cross-validation, a trial if one is
 *                                                          needed, the fit beside the guest's own
 *                                                          model, and the outputs. It knows
 *                                                          nothing of the model but its penalties
 *
 *   A source       fl/run/federated.c for vfl train;       Loads, encodes, fits and measures one
 *                  fl/run/pooled.c for vfl fit             list of training rows. The second has
 *                                                          all the files, and calls the plaintext
 *                                                          fit in core/model
 *
 *   The solver     fl/learn/lbfgs_loop.c or                Takes sums, and gives steps. It sees no
 *                  fl/learn/minibatch.c, over              ciphertext
 *                  fl/learn/objective.c
 *
 *   The exchanges  fl/mpc/session.h                        One pass: scores, range, link, penalty,
 *                                                          sums and loss. Only the last two open
 *                                                          anything, to the guest alone
 *
 * Each kind of request has a vfl_ask_ function, which the guest calls, and a vfl_answer_ function
 * beside it. A host's whole part in training is the loop in fl/host/host.c, which looks each
 * request up in a table of answers. fl/mpc/request.h lists the kinds, and all that a request may
 * hold.
 *
 * Only a party's first shard runs this code. Its others run the loop in fl/mpc/shards.c. */
#include "fl/run/driver.h"

#include "fl/data/trial.h"
#include "fl/learn/challengers.h"

/* A stage that is judged, and the models that it is compared with. */
typedef struct {
    vfl_run_record *record;
    vfl_baseline baseline;
    vfl_challengers challengers;
} judged_stage;

void vfl_end_phase(vfl_source *source, const char *name)
{
    const double now = vfl_now();

    source->phases[source->record.phase_count++] = (vfl_phase){name, now - source->lap};
    source->lap = now;
}

vfl_status vfl_record_passes(vfl_run_record *record, vfl_arena *arena, const vfl_numbers *histories,
                             size_t outcomes, vfl_error *err)
{
    for (size_t k = 0; k < outcomes; k++)
        record->passes = vfl_max(record->passes, histories[k].count);
    record->loss.count = record->passes;
    record->loss.items = VFL_NEW(arena, double, record->passes);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t k = 0; k < outcomes; k++) {
        const vfl_numbers history = histories[k];
        if (history.count == 0)
            continue;
        for (size_t pass = 0; pass < record->passes; pass++)
            record->loss.items[pass] +=
                history.items[vfl_min(pass, history.count - 1)] / (double)outcomes;
    }
    return VFL_OK;
}

static vfl_plan plan_of(const vfl_source *source)
{
    return vfl_plan_of_job(source->job, source->guest->training_rows.rows.count,
                           vfl_labels_outcomes(&source->guest->labels));
}

static vfl_penalty penalty_of(const vfl_plan *plan, size_t candidate)
{
    const vfl_planned_model planned =
        vfl_plan_model(plan, vfl_plan_index(plan, 0, candidate, plan->folds));

    return (vfl_penalty){planned.l2, planned.l1};
}

/* Each fold learns everything anew without its own rows. */
static vfl_status cross_validate(vfl_source *source, vfl_error *err)
{
    const vfl_plan plan = plan_of(source);
    const size_t candidates = vfl_plan_candidates(&plan), first = source->fits_done;

    for (; source->fits_done < plan.folds * candidates; source->fits_done++) {
        const size_t fold = source->fits_done / candidates,
                     candidate = source->fits_done % candidates;
        double losses[VFL_MAX_CLASSES];
        vfl_dataset *guest = NULL;
        if (candidate == 0 || source->fits_done == first) {
            VFL_TRY(source->ops->encode(source, fold, &guest, err));
            VFL_TRY(source->ops->combine(source, err));
        }
        VFL_TRY(source->ops->fit(source, penalty_of(&plan, candidate), err));
        VFL_TRY(source->ops->held_out_losses(source, losses, err));
        for (size_t k = 0; k < plan.outcomes; k++)
            source->fold_losses[vfl_plan_index(&plan, k, candidate, fold)] = losses[k];
    }
    vfl_end_phase(source, "folds");
    return vfl_choose_penalties(&source->candidate, &source->record, source->guest, &plan,
                                source->fold_losses, err);
}

/* The guest's own model has the penalty that it would have had alone, and is fitted meanwhile. */
static vfl_status start_baseline(vfl_baseline *baseline, const vfl_source *source,
                                 vfl_penalty penalty, vfl_error *err)
{
    if (vfl_l2_is_chosen(source->job, source->binned))
        penalty.l2 = VFL_L2_AUTO;
    else if (penalty.l2 < 0)
        penalty.l2 = vfl_default_l2(baseline->guest);
    return vfl_baseline_start(baseline, penalty.l2, penalty.l1, err);
}

static vfl_status fit_and_evaluate(judged_stage *out, vfl_source *source, size_t stage,
                                   vfl_error *err)
{
    const vfl_plan plan = plan_of(source);
    const vfl_penalty penalty = penalty_of(&plan, source->candidate);
    const bool has_hosts = source->job->party_count > VFL_FIRST_HOST;
    vfl_dataset *guest = NULL;

    VFL_TRY(source->ops->encode(source, stage, &guest, err));
    if (has_hosts)
        VFL_TRY(vfl_baseline_prepare(&out->baseline, guest, err));
    vfl_challengers_prepare(&out->challengers, guest);
    VFL_TRY(source->ops->combine(source, err));
    VFL_TRY(vfl_challengers_start(&out->challengers, out->record, err));
    if (has_hosts)
        VFL_TRY(start_baseline(&out->baseline, source, penalty, err));
    VFL_TRY(source->ops->fit(source, penalty, err));
    if (has_hosts)
        VFL_TRY(vfl_baseline_finish(&out->baseline, out->record, source->run, err));
    VFL_TRY(vfl_challengers_finish(&out->challengers, out->record, err));
    return source->ops->evaluate(source, out->record, err);
}

static vfl_status drive(vfl_source *source, judged_stage *trial, judged_stage *whole,
                        vfl_error *err)
{
    vfl_run_record *record = &source->record;

    VFL_TRY(source->ops->load(source, err));
    if (source->job->validation.folds > 0)
        VFL_TRY(cross_validate(source, err));
    record->revisits = vfl_dataset_revisits(source->guest);
    if (source->may_try && vfl_dataset_can_try(source->guest)) {
        VFL_TRY(fit_and_evaluate(trial, source, VFL_TRIAL_STAGE, err));
        record->trial = trial->record;
    }
    VFL_TRY(fit_and_evaluate(whole, source, VFL_WHOLE_STAGE, err));
    record->rows = source->guest->used_rows;
    record->held_out = source->guest->held_out_ids;
    record->phases = source->phases;
    return source->ops->write(source, whole->baseline.guest != NULL ? &whole->baseline.model : NULL,
                              err);
}

vfl_status vfl_drive(vfl_source *source, vfl_error *err)
{
    const vfl_job *job = source->job;
    const vfl_plan most = vfl_plan_of_job(job, 0, job->validation.folds > 0 ? VFL_MAX_CLASSES : 0);
    vfl_run_record trials_record = {0};
    judged_stage trial = {.record = &trials_record}, whole = {.record = &source->record};

    source->started = source->lap = vfl_now();
    source->fold_loss_count = vfl_plan_model_count(&most);
    source->fold_losses = VFL_NEW(&source->arena, double, source->fold_loss_count);
    VFL_TRY(vfl_arena_check(&source->arena, err));
    const vfl_status status = drive(source, &trial, &whole, err);
    vfl_challengers_free(&trial.challengers);
    vfl_challengers_free(&whole.challengers);
    vfl_baseline_free(&trial.baseline);
    vfl_baseline_free(&whole.baseline);
    source->record.trial = NULL;
    return status;
}
