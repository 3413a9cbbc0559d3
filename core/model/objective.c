#include "core/model/objective.h"

#include "core/dense/blas.h"

#include <math.h>

vfl_status vfl_glm_objective_open(vfl_glm_objective *out, vfl_arena *arena,
                                  const vfl_device *device, const vfl_glm_problem *problem,
                                  vfl_error *err)
{
    const vfl_matrix *x = problem->x;
    const size_t columns = vfl_matrix_columns(x);
    vfl_glm_cache *cache = problem->cache != NULL ? problem->cache : &out->own_cache;

    *out = (vfl_glm_objective){
        .problem = problem,
        .columns = columns,
        .l2 = problem->l2,
        .sampling = 1,
        .gradient = VFL_NEW(arena, double, columns),
        .cache = cache,
    };
    cache->ops = vfl_device_table(device, "vfl_gpu_pass", &vfl_cpu_pass);
    if (x->sparse_columns <= VFL_GLM_DIRECT_COLUMNS ||
        (problem->covariance && x->sparse_columns <= VFL_GLM_COVARIANCE_COLUMNS))
        out->hessian = vfl_arena_alloc(arena, columns * columns, sizeof(double));
    if (x->sparse_columns > 0) {
        out->offset = VFL_NEW(arena, double, x->rows);
        out->residual = VFL_NEW(arena, double, x->rows);
        out->curvature = VFL_NEW(arena, double, x->rows);
        if (cache->sparse.x == NULL)
            VFL_TRY(vfl_sparse_index(&cache->sparse, &cache->arena, x, err));
    }
    VFL_TRY(vfl_arena_check(arena, err));
    return cache->ops->open(&cache->pass, problem, err);
}

void vfl_glm_cache_free(vfl_glm_cache *cache)
{
    if (cache->ops != NULL)
        cache->ops->close(cache->pass);
    vfl_conjugate_close(cache->conjugate);
    vfl_arena_free(&cache->arena);
    vfl_matrix_free(&cache->wide);
    *cache = (vfl_glm_cache){0};
}

void vfl_glm_objective_close(vfl_glm_objective *objective)
{
    vfl_glm_cache_free(&objective->own_cache);
}

static void divide(double *values, size_t count, double divisor)
{
#pragma omp parallel for if (count > 100000)
    for (size_t i = 0; i < count; i++)
        values[i] /= divisor;
}

/* To the device, the sparse columns' scores are one more offset. */
static vfl_status sum_rows(vfl_glm_objective *objective, vfl_pass *pass, vfl_error *err)
{
    const vfl_matrix *x = objective->problem->x;
    const double *offset = objective->problem->offset;
    const vfl_glm_cache *cache = objective->cache;

    if (x->sparse_columns == 0)
        return cache->ops->run(cache->pass, pass, err);
    for (size_t i = 0; i < x->rows; i++)
        objective->offset[i] = offset != NULL ? offset[i] : 0;
    vfl_sparse_add_scores(x, objective->offset, pass->w, 1, 0, x->rows);
    VFL_TRY(cache->ops->run(cache->pass, pass, err));
    vfl_sparse_correlate(x, pass->gradient, pass->residual, x->dense_columns);
    if (pass->hessian != NULL)
        vfl_sparse_gram(&cache->sparse, pass->hessian, pass->curvature);
    divide(pass->curvature, x->rows, pass->weight);
    return VFL_OK;
}

vfl_status vfl_glm_objective_evaluate(vfl_glm_objective *objective, const double *w, bool hessian,
                                      vfl_error *err)
{
    const size_t columns = objective->columns;
    vfl_pass pass = {
        .w = w,
        .offset = objective->offset,
        .expected = objective->expected,
        .sampling = objective->sampling,
        .gradient = objective->gradient,
        .hessian = hessian ? objective->hessian : NULL,
        .stride = columns,
        .residual = objective->residual,
        .curvature = objective->curvature,
    };

    VFL_TRY(sum_rows(objective, &pass, err));
    objective->streamed = pass.streamed;
    objective->weight = pass.weight;
    objective->value = objective->mean_loss = pass.loss / pass.weight;
    divide(pass.gradient, columns, pass.weight);
    if (pass.hessian != NULL) {
        vfl_mirror_lower(pass.hessian, columns);
        divide(pass.hessian, columns * columns, pass.weight);
    }
    for (size_t j = 1; j < columns; j++) {
        objective->value += objective->l2 / 2 * w[j] * w[j] + objective->problem->l1 * fabs(w[j]);
        pass.gradient[j] += objective->l2 * w[j];
        if (pass.hessian != NULL)
            pass.hessian[j * columns + j] += objective->l2;
    }
    return VFL_OK;
}
