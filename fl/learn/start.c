#include "fl/learn/start.h"

#include <stdlib.h>
#include <string.h>

static int compare_features(const void *a, const void *b)
{
    return strcmp((*(const vfl_feature *const *)a)->name, (*(const vfl_feature *const *)b)->name);
}

static bool same_outcomes(const vfl_labels *a, const vfl_labels *b)
{
    if (a->family != b->family || a->classes.count != b->classes.count)
        return false;
    for (size_t k = 0; k < a->classes.count; k++)
        if (strcmp(a->classes.items[k], b->classes.items[k]) != 0)
            return false;
    return true;
}

/* Features are matched by name, and keep their effect on the raw scale. New ones start at 0. */
static vfl_status start_from(vfl_objective *objective, const vfl_model *saved, vfl_error *err)
{
    vfl_problem *problem = objective->problem;
    const vfl_feature *old = NULL;
    const vfl_feature *now = NULL;
    const size_t old_count = vfl_encoder_features(saved->encoder, &old);
    const size_t count = vfl_encoder_features(problem->data->encoder, &now);
    const size_t skip = problem->guest;
    const vfl_feature **sorted = VFL_NEW(&problem->arena, const vfl_feature *, old_count);

    VFL_TRY(vfl_arena_check(&problem->arena, err));
    if (saved->guest != problem->guest || !same_outcomes(&saved->labels, &problem->data->labels))
        return vfl_fail(err, VFL_EINPUT, "the model in train.warm_start has another %s",
                        saved->labels.family != problem->data->labels.family ? "family"
                                                                             : "set of classes");
    for (size_t j = 0; j < old_count; j++)
        sorted[j] = &old[j];
    qsort(sorted, old_count, sizeof(const vfl_feature *), compare_features);

    for (size_t lane = 0; lane < problem->lanes; lane++) {
        const size_t outcome = vfl_lane_outcome(problem, lane);
        const double *from = saved->w + outcome * vfl_model_columns(saved);
        double *w = vfl_row_of(objective, objective->is.w, lane);

        memcpy(w, from, skip * sizeof *w);
        for (size_t j = 0; j < count; j++) {
            const vfl_feature *wanted = &now[j];
            const vfl_feature **found =
                bsearch(&wanted, sorted, old_count, sizeof(const vfl_feature *), compare_features);
            if (found == NULL)
                continue;
            const double raw = from[skip + (size_t)(*found - old)] / (*found)->scale;
            w[skip + j] = vfl_sign_allow(now[j].sign, raw * now[j].scale);
            if (problem->guest)
                w[0] += raw * (now[j].mean - (*found)->mean);
        }
        vfl_working_coefficients(problem, w);
    }
    return VFL_OK;
}

vfl_status vfl_warm_start(vfl_objective *objective, vfl_error *err)
{
    const vfl_party *party = objective->problem->party;
    vfl_model saved = {0};

    objective->is.cold = party->job->train.warm_start == NULL;
    if (objective->is.cold || !party->leader || !vfl_has_data(party))
        return VFL_OK;
    VFL_TRY(vfl_model_read(&saved, &objective->problem->arena, party->job->train.warm_start,
                           party->name, err));
    const vfl_status status = start_from(objective, &saved, err);
    vfl_model_free_encoders(&saved);
    return status;
}
