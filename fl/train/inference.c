#include "fl/train/inference.h"

#include "core/solver/vector.h"
#include "fl/train/curvature.h"

#include <string.h>

/* The guest's own columns, but for the collinear ones. */
static void make_plain(vfl_basis *basis, double variance)
{
    for (size_t at = 0; at < basis->size * basis->size; at++)
        basis->map[at] = at % (basis->size + 1) == 0 && !basis->collinear[at / basis->size]
                             ? 1 / sqrt(variance)
                             : 0;
}

/* What turns the inverse of the working objective's summed curvature into a covariance. */
static double dispersion(const vfl_problem *problem, size_t outcome, double mean_loss,
                         uint64_t rank)
{
    const vfl_target *target = &problem->data->training.target;
    const double rows = (double)problem->terms.rows;
    double weight = target->weight != NULL ? vfl_norm_1(target->weight, target->rows) : rows;

    (void)outcome;
    if (problem->party->job->model.family == VFL_GAUSSIAN)
        return weight > (double)rank ? 2 * fmax(mean_loss, 0) * rows / (weight - (double)rank)
                                     : NAN;
    return rows / weight / problem->terms.scale;
}

static vfl_status find_errors(double *out, vfl_arena *arena, vfl_objective *objective,
                              const double *gram, size_t lane, double mean_loss, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    vfl_party *party = problem->party;
    const size_t size = party->leader ? problem->columns : 0;
    const bool plain = problem->guest && problem->scheme->plain_guest;
    double *centring = VFL_NEW(arena, double, 2 * size),
           *variances = VFL_NEW(arena, double, size + 1), unit = 0;
    bool *entangled = VFL_NEW(arena, bool, size);
    vfl_basis basis;
    vfl_curving task;

    VFL_TRY(vfl_lane_basis(&basis, arena, objective, gram, lane, err));
    if (plain)
        make_plain(&basis, objective->variances[lane]);
    /* The pooled intercept on the raw scale is centring . w, summed over the parties. */
    for (size_t j = 0; j < size; j++) {
        const vfl_feature *feature = vfl_dataset_feature(problem->data, j);
        centring[size + j] = feature != NULL ? -feature->mean / feature->scale : 1;
    }
    vfl_basis_hide(&basis, centring, centring + size);
    VFL_TRY(vfl_curvature_prepare(
        &task, &unit, arena, objective,
        (vfl_curvature_request){lane, basis.map, true, false, VFL_FINEST, 0}, err));
    vfl_inverting asked = {basis.map, centring, variances, 0};
    VFL_TRY(problem->scheme->variances(&task, &asked, err));
    if (!party->leader)
        return VFL_OK;

    double factor = problem->guest ? dispersion(problem, lane, mean_loss, asked.rank) /
                                         (unit * (double)problem->terms.rows)
                                   : 0;
    VFL_TRY(
        vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "dispersion", &factor, 1, sizeof factor, err));
    for (size_t j = 0; j < size; j++) {
        const bool intercept = problem->guest && j == 0;
        const double variance =
            intercept ? variances[size] : variances[j] / (plain ? objective->variances[lane] : 1);
        entangled[j] = isnan(variance) && !basis.collinear[j];
        out[j] = basis.collinear[j] ? NAN : sqrt(factor * variance);
    }
    if (size > 0)
        vfl_dataset_warn_of_columns(problem->data, entangled,
                                    "no standard error exists for columns that are collinear with "
                                    "another party's, or separate the labels");
    return VFL_OK;
}

vfl_status vfl_standard_errors(vfl_model *model, vfl_objective *objective, vfl_solving *how,
                               const double *losses, vfl_error *err)
{
    vfl_problem *problem = objective->problem;
    vfl_status status = how->gram == NULL ? vfl_own_gram(&how->gram, problem, err) : VFL_OK;

    for (size_t lane = 0; lane < problem->lanes && status == VFL_OK; lane++) {
        vfl_arena arena = {0};
        status = find_errors(
            problem->columns > 0 ? vfl_row_of(objective, model->standard_errors, lane) : NULL,
            &arena, objective, how->gram, lane, losses[lane], err);
        vfl_arena_free(&arena);
    }
    return status;
}
