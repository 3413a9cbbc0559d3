#include "fl/learn/start.h"

#include "fl/host/start.h"

#include <math.h>
#include <string.h>

static bool same_outcomes(const vfl_labels *a, const vfl_labels *b)
{
    if (a->family != b->family || a->classes.count != b->classes.count)
        return false;
    for (size_t k = 0; k < a->classes.count; k++)
        if (strcmp(a->classes.items[k], b->classes.items[k]) != 0)
            return false;
    return true;
}

/* Put the guest's own coefficients beside the hosts', outcome after outcome. */
static vfl_status gather(vfl_fit *fit, const double *own, const vfl_model *saved, size_t candidate,
                         vfl_error *err)
{
    vfl_problem *problem = &fit->problem;
    const size_t guests = problem->blocks[VFL_GUEST].size, hosts = problem->served - guests;
    double *theirs = VFL_NEW(&problem->arena, double, (problem->outcomes * hosts));
    double *served = VFL_NEW(&problem->arena, double, problem->served);

    VFL_TRY(vfl_arena_check(&problem->arena, err));
    VFL_TRY(vfl_ask_start(theirs, problem->session, saved, problem->outcomes, candidate, err));
    for (size_t k = 0; k < problem->outcomes; k++) {
        double *w = fit->states[k].w;
        memcpy(served, own + k * guests, guests * sizeof *served);
        memcpy(served + guests, theirs + k * hosts, hosts * sizeof *served);
        vfl_from_served(problem, w, served);
        for (size_t party = VFL_GUEST; party < vfl_problem_job(problem)->party_count; party++) {
            const vfl_party_block *block = &problem->blocks[party];
            for (size_t j = 0; j < block->size; j++)
                w[block->first + j] = vfl_sign_allow(block->signs[j], w[block->first + j]);
        }
        fit->states[k].cold = false;
    }
    return VFL_OK;
}

static vfl_status start_from(vfl_fit *fit, const vfl_model *saved, vfl_error *err)
{
    vfl_problem *problem = &fit->problem;
    const vfl_labels *labels = &problem->data->labels;
    double *own =
        VFL_NEW(&problem->arena, double, (problem->outcomes * problem->blocks[VFL_GUEST].size));

    VFL_TRY(vfl_arena_check(&problem->arena, err));
    if (!same_outcomes(&saved->labels, labels))
        return vfl_fail(err, VFL_EINPUT, "the model in train.warm_start has another %s",
                        saved->labels.family != labels->family ? "family" : "set of classes");
    VFL_TRY(vfl_carry_coefficients(own, problem->data, saved->encoder, saved->w, problem->outcomes,
                                   err));
    VFL_TRY(gather(fit, own, saved, 0, err));
    for (size_t k = 0; k < problem->outcomes; k++)
        vfl_working_coefficients(problem, fit->states[k].w);
    return VFL_OK;
}

vfl_status vfl_start_from_model(vfl_fit *fit, vfl_error *err)
{
    const vfl_party *party = fit->problem.session->party;
    vfl_model saved = {0};

    VFL_TRY(vfl_model_read(&saved, &fit->problem.arena, party->job->train.warm_start, party->name,
                           err));
    const vfl_status status = start_from(fit, &saved, err);
    vfl_model_free_encoders(&saved);
    return status;
}

vfl_status vfl_start_from_released(vfl_fit *fit, const vfl_checkpoint *checkpoint, size_t candidate,
                                   vfl_error *err)
{
    vfl_problem *problem = &fit->problem;
    const size_t size = problem->blocks[VFL_GUEST].size;
    const double mean = vfl_target_mean(&problem->data->training.target);
    double *own = VFL_NEW(&problem->arena, double, (problem->outcomes * size));

    VFL_TRY(vfl_arena_check(&problem->arena, err));
    if (!vfl_checkpoint_read_released(checkpoint, own, size, problem->outcomes, candidate)) {
        vfl_note(problem->data->notes,
                 "the checkpoint has no coefficients for these columns and rows, "
                 "so the fit starts anew");
        return VFL_OK;
    }
    /* In format 1, a Poisson intercept was for labels divided by a power of two near their mean. */
    if (checkpoint->format == 1 && problem->data->labels.family == VFL_POISSON)
        own[0] += M_LN2 * round(log2(mean));
    vfl_note(problem->data->notes,
             "resuming after pass %zu of an earlier vfl, whose coefficients are a warm start",
             (size_t)checkpoint->saves);
    return gather(fit, own, NULL, candidate, err);
}
