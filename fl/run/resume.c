#include "fl/run/resume.h"

#include "core/solver/vector.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The same list of fields is walked to write a checkpoint, and to read one. */
typedef struct {
    FILE *stream;       /* to write */
    vfl_unread *unread; /* or to read */
} transfer;

static void field(transfer t, void *bytes, size_t length)
{
    if (t.stream != NULL)
        fwrite(bytes, 1, length, t.stream);
    else
        vfl_unread_take(t.unread, bytes, length);
}

static void walk_position(transfer t, uint64_t *fits_done, double *rows_evaluated,
                          const vfl_source *source)
{
    field(t, fits_done, sizeof *fits_done);
    field(t, rows_evaluated, sizeof *rows_evaluated);
    field(t, source->fold_losses, source->fold_loss_count * sizeof(double));
}

/* False if what was read cannot be this job's. */
static bool walk_states(transfer t, double *chosen_l2, const vfl_fit *fit)
{
    const vfl_job *job = vfl_problem_job(&fit->problem);
    const size_t size = fit->problem.size;

    field(t, chosen_l2, sizeof *chosen_l2);
    for (vfl_fit_state *state = fit->states; state < fit->states + fit->problem.outcomes; state++) {
        field(t, &state->passes, sizeof state->passes);
        field(t, &state->state, sizeof state->state);
        if (state->passes > job->train.max_passes || state->state > VFL_LBFGS_UNBOUNDED)
            return false;
        field(t, &state->value, sizeof state->value);
        field(t, state->w, size * sizeof *state->w);
        field(t, state->history, state->passes * sizeof *state->history);
        if (job->train.solver == VFL_SOLVER_MINIBATCH)
            field(t, state->moments, size * sizeof *state->moments);
        field(t, &state->best, sizeof state->best);
        field(t, &state->stalled, sizeof state->stalled);
    }
    return true;
}

vfl_status vfl_save_position(vfl_checkpoint *checkpoint, const vfl_source *source,
                             const vfl_fit *fit, double rows_evaluated, vfl_error *err)
{
    uint64_t fits_done = source->fits_done;
    double chosen_l2 = fit->chosen_l2;
    char *bytes = NULL;
    size_t length = 0;
    const transfer t = {.stream = open_memstream(&bytes, &length)};

    if (t.stream == NULL)
        return vfl_no_memory(err);
    walk_position(t, &fits_done, &rows_evaluated, source);
    walk_states(t, &chosen_l2, fit);
    const vfl_status status =
        fclose(t.stream) == 0
            ? vfl_checkpoint_save(checkpoint, fit->problem.digest, bytes, length, err)
            : vfl_no_memory(err);
    free(bytes);
    return status;
}

static vfl_status not_this_jobs(const vfl_party *party, vfl_error *err)
{
    return vfl_fail(err, VFL_EINPUT, "the checkpoint in %s/%s does not belong to this job",
                    party->job->output, party->name);
}

vfl_status vfl_restore_position(vfl_source *source, double *rows_evaluated,
                                vfl_checkpoint *checkpoint, vfl_error *err)
{
    const vfl_plan plan = vfl_plan_of_job(source->job, 0, 1);
    uint64_t fits_done = 0;

    if (checkpoint->format != VFL_CHECKPOINT_FORMAT)
        return VFL_OK;
    walk_position((transfer){.unread = &checkpoint->state}, &fits_done, rows_evaluated, source);
    if (checkpoint->state.at == NULL || fits_done > plan.folds * vfl_plan_candidates(&plan))
        return not_this_jobs(checkpoint->party, err);
    source->fits_done = fits_done;
    return VFL_OK;
}

vfl_status vfl_restore_fit(vfl_fit *fit, vfl_checkpoint *checkpoint, vfl_error *err)
{
    const vfl_party *party = checkpoint->party;
    size_t passes = 0;

    if (!walk_states((transfer){.unread = &checkpoint->state}, &fit->chosen_l2, fit) ||
        checkpoint->state.at != checkpoint->state.end)
        return not_this_jobs(party, err);
    for (vfl_fit_state *state = fit->states; state < fit->states + fit->problem.outcomes; state++) {
        state->cold = state->passes == 0 && vfl_norm_max(state->w, fit->problem.size) == 0;
        passes = vfl_max(passes, state->passes);
    }
    checkpoint->format = 0;
    vfl_note(party->notes, "resuming after pass %zu", passes);
    return VFL_OK;
}
