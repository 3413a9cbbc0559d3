/* The covariance of a plaintext fit's coefficients. */
#include "core/dense/blas.h"
#include "core/dense/cholesky.h"
#include "core/dense/dense.h"
#include "core/family/row.h"
#include "core/model/objective.h"

#include <string.h>

#define BLOCK_ROWS 256

/* Leaves each row's weighted residual in the place of its score. Gives Pearson's statistic. */
static double find_residuals(double *scores, const vfl_glm_problem *problem)
{
    const vfl_distribution family = {problem->family, problem->parameter};
    double pearson = 0;

    for (size_t i = 0; i < problem->x->rows; i++) {
        const double weight = problem->weight != NULL ? problem->weight[i] : 1;
        const vfl_row_terms row = vfl_family_row(
            family.kind, family.parameter, true,
            scores[i] + (problem->offset != NULL ? problem->offset[i] : 0), problem->y[i], weight);
        pearson += row.curvature > 0 ? row.residual * row.residual / row.curvature : 0;
        scores[i] = row.residual;
    }
    return pearson;
}

/* Replace `bread` with bread M bread, where M sums the outer products of the clusters' gradients.
 */
static vfl_status make_sandwich(double *bread, vfl_arena *arena, const vfl_glm_problem *problem,
                                const double *residuals, size_t rank, vfl_error *err)
{
    const size_t n = vfl_matrix_columns(problem->x), rows = problem->x->rows;
    double *block = VFL_NEW(arena, double, (n * BLOCK_ROWS)), *sum = VFL_NEW(arena, double, n);
    double *meat = VFL_NEW(arena, double, (n * n)), *half = VFL_NEW(arena, double, (n * n)),
           clusters = 0;
    const int size = (int)n;

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0, count = 0; i < rows; i++) {
        if (i % BLOCK_ROWS == 0)
            vfl_matrix_expand(problem->x, block, i, count = vfl_min(BLOCK_ROWS, rows - i));
        cblas_daxpy(size, residuals[i], block + i % BLOCK_ROWS, (int)count, sum, 1);
        if (problem->groups != NULL && i + 1 < rows && problem->groups[i + 1] == problem->groups[i])
            continue;
        cblas_dger(CblasRowMajor, size, size, 1, sum, 1, sum, 1, meat, size);
        memset(sum, 0, n * sizeof *sum);
        clusters++;
    }
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, size, size, size,
                vfl_sandwich_correction(clusters, (double)rows, (double)rank), bread, size, meat,
                size, 0, half, size);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, size, size, size, 1, half, size, bread,
                size, 0, meat, size);
    memcpy(bread, meat, n * n * sizeof *bread);
    return VFL_OK;
}

static vfl_status find_covariance(vfl_glm_result *out, double *covariance, vfl_arena *scratch,
                                  vfl_glm_objective *objective, vfl_error *err)
{
    const vfl_glm_problem *problem = objective->problem;
    const size_t n = objective->columns;
    double *scores = VFL_NEW(scratch, double, problem->x->rows);
    bool *singular = VFL_NEW(scratch, bool, n);
    vfl_dense *dense = NULL;

    VFL_TRY(vfl_arena_check(scratch, err));
    objective->expected = true;
    VFL_TRY(vfl_glm_objective_evaluate(objective, out->w, true, err));
    VFL_TRY(vfl_dense_open(&dense, VFL_CPU, problem->x, err));
    const vfl_status status = vfl_dense_scores(dense, scores, out->w, 1, 0, problem->x->rows, err);
    vfl_dense_close(dense);
    VFL_TRY(status);

    memcpy(covariance, objective->hessian, n * n * sizeof *covariance);
    for (size_t j = 1; j < n; j++)
        if (out->collinear[j] || vfl_glm_sign(problem, j) == VFL_SIGN_ZERO ||
            (problem->l1 > 0 && out->w[j] == 0))
            covariance[j * n + j] = 0;
    const size_t rank = n - vfl_cholesky(covariance, n, singular);
    out->freedom = objective->weight - (double)rank;
    out->dispersion = find_residuals(scores, problem) / out->freedom;
    const double factor =
        problem->robust ? 1 : vfl_dispersion_used(problem->family, out->dispersion, out->freedom);
    if (isnan(factor))
        return VFL_OK;
    vfl_cholesky_invert(covariance, n, singular);
    for (size_t j = 0; j < n * n; j++)
        covariance[j] *= factor / objective->weight;
    out->covariance = covariance;
    return problem->robust ? make_sandwich(covariance, scratch, problem, scores, rank, err)
                           : VFL_OK;
}

vfl_status vfl_glm_covariance(vfl_glm_result *out, vfl_arena *arena, vfl_glm_objective *objective,
                              vfl_error *err)
{
    double *covariance = VFL_NEW(arena, double, (objective->columns * objective->columns));
    vfl_arena scratch = {0};

    VFL_TRY(vfl_arena_check(arena, err));
    const vfl_status status = find_covariance(out, covariance, &scratch, objective, err);
    vfl_arena_free(&scratch);
    return status;
}
