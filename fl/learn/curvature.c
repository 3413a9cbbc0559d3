#include "fl/learn/curvature.h"

#include "core/dense/blas.h"
#include "core/paillier/lanes.h"
#include "core/solver/vector.h"

/* With L1 a coefficient may have to leave a collinear column, so the metric must cover every one.
 * Any such metric gives the same answer. */
#define L1_RIDGE 1e-4

vfl_status vfl_own_gram(double **out, vfl_problem *problem, vfl_error *err)
{
    const size_t size = problem->party->leader ? problem->columns : 0;

    *out = VFL_NEW(&problem->arena, double, (size * size));
    VFL_TRY(vfl_arena_check(&problem->arena, err));
    if (size > 0)
        VFL_TRY(vfl_dense_gram(problem->dense, *out, NULL, err));
    vfl_scale(*out, 1 / (double)problem->terms.rows, *out, size * size);
    return VFL_OK;
}

static double ridge_of(const vfl_objective *objective, size_t lane)
{
    const vfl_penalty penalty = vfl_lane_penalty(objective->problem, lane);

    return penalty.l2 +
           (vfl_lane_is_kinked(objective->problem, lane)
                ? L1_RIDGE * objective->variances[vfl_lane_outcome(objective->problem, lane)]
                : 0);
}

vfl_status vfl_lane_basis(vfl_basis *out, vfl_arena *arena, const vfl_objective *objective,
                          const double *gram, size_t lane, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;

    return vfl_basis_make(out, arena, gram, problem->signs,
                          problem->party->leader ? problem->columns : 0, problem->guest,
                          objective->variances[vfl_lane_outcome(problem, lane)],
                          ridge_of(objective, lane), err);
}

static vfl_status share_curvatures(vfl_curving *out, vfl_objective *objective,
                                   vfl_curvature_request request, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    const vfl_term *term = &problem->form.information;
    const vfl_response *response =
        problem->guest ? &problem->responses[vfl_lane_outcome(problem, request.lane)] : NULL;
    vfl_row_work *work = &objective->work;
    double *w = vfl_row_of(objective, objective->is.w, request.lane);
    const bool clipped = work->clipped;

    VFL_TRY(vfl_rows_start(work, out->rows, 1, err));
    out->shares = work->values;
    for (size_t i = 0; i < out->rows.span.count && vfl_has_data(problem->party) && request.bare;
         i++)
        work->values[i] = vfl_to_fixed(problem->guest, VFL_SHARE_BITS);
    if (request.bare)
        return VFL_OK;
    VFL_TRY(vfl_share(problem->party, "coefficients", w, problem->columns, sizeof *w, err));
    VFL_TRY(vfl_rows_score(work, 0, response,
                           request.sampled ? objective->sample.dense : problem->dense, w, err));
    VFL_TRY(vfl_rows_share(work, term, request.precision, NULL, err));
    for (size_t i = 0; i < out->rows.span.count && problem->guest; i++) {
        const double factor =
            vfl_row_factor(problem, response, vfl_rows_number(&out->rows, i), term->a0, term->a1);
        work->values[i] +=
            vfl_to_fixed(factor * problem->form.information_base + fmax(factor, 1) * request.floor,
                         VFL_SHARE_BITS);
    }
    work->clipped = clipped;
    return VFL_OK;
}

vfl_status vfl_curvature_prepare(vfl_curving *out, double *unit, vfl_arena *arena,
                                 vfl_objective *objective, vfl_curvature_request request,
                                 vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    const size_t size = problem->columns, skip = problem->guest,
                 rows = request.sampled ? objective->sample.rows : problem->terms.rows;
    const double variance = objective->variances[vfl_lane_outcome(problem, request.lane)];
    double *axes = VFL_NEW(arena, double, (size * size)),
           *u = VFL_NEW(arena, double, (size * rows)),
           *penalty = VFL_NEW(arena, double, (size * size));
    const vfl_subset all = {0, &problem->data->training.x,
                            vfl_party_rows(problem->party, (vfl_span){0, rows}), NULL};

    VFL_TRY(vfl_arena_check(arena, err));
    *out = (vfl_curving){problem->layout,
                         request.sampled ? objective->sample.subset : all,
                         u,
                         axes,
                         NULL,
                         request.hessian,
                         penalty};
    *unit = 1 / ((double)rows * (request.hessian ? variance : 1));
    if (problem->party->leader && size > skip && !request.bare)
        cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, (int)size, (int)size,
                    (int)(size - skip), ridge_of(objective, request.lane) / *unit,
                    request.map + skip * size, (int)size, request.map + skip * size, (int)size, 0,
                    penalty, (int)size);
    for (size_t at = 0; at < size * size && problem->party->leader; at++)
        axes[at] = sqrt(variance) * request.map[at % size * size + at / size];
    VFL_TRY(vfl_share(problem->party, "basis", axes, size * size, sizeof *axes, err));
    if (size > 0)
        VFL_TRY(vfl_dense_scores(request.sampled ? objective->sample.dense : problem->dense, u,
                                 axes, size, 0, rows, err));
    return request.hessian ? share_curvatures(out, objective, request, err) : VFL_OK;
}
