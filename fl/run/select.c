#include "fl/run/select.h"

#include "core/dense/cholesky.h"
#include "core/dense/dense.h"
#include "core/dense/sparse.h"
#include "core/solver/vector.h"
#include "fl/data/apply_weights.h"

#define RIDGE 1e-10 /* so that both of two equal columns are inflated */

static void take_members(double *out, const vfl_pool *pool, size_t m, const double *pooled)
{
    for (size_t j = 0; j < vfl_dataset_columns(&pool->members[m]); j++)
        out[j] = pooled[pool->place[m][j]];
}

static vfl_status drop_inflated(vfl_pool *pool, vfl_arena *arena, const double *gram,
                                double *pooled, double *own, vfl_error *err)
{
    const size_t n = vfl_matrix_columns(&pool->training.x);
    double *inverse = VFL_NEW(arena, double, (n * n));
    bool *collinear = VFL_NEW(arena, bool, n);

    for (;;) {
        const vfl_sign *signs = vfl_pool_signs(pool, SIZE_MAX);
        vfl_inflated worst = {0};
        size_t owner = 0;
        if (signs == NULL || arena->failed)
            return vfl_no_memory(err);
        vfl_scale(inverse, 1, gram, n * n);
        for (size_t j = 0; j < n; j++)
            inverse[j * n + j] *= signs[j] == VFL_SIGN_ZERO ? 0 : 1 + RIDGE;
        vfl_cholesky(inverse, n, collinear);
        vfl_cholesky_invert(inverse, n, collinear);
        for (size_t j = 0; j < n; j++)
            pooled[j] = inverse[j * n + j] * (gram[j * n + j] - gram[j] * gram[j] / gram[0]);
        for (size_t m = 0; m < pool->count; m++) {
            take_members(own, pool, m, pooled);
            const vfl_inflated found = vfl_dataset_most_inflated(&pool->members[m], own);
            owner = found.grade >= worst.grade ? m : owner;
            worst = found.grade >= worst.grade ? found : worst;
        }
        if (worst.grade == 0)
            return VFL_OK;
        VFL_TRY(vfl_dataset_drop_inflated(&pool->members[owner], worst, err));
    }
}

static vfl_status look_over(vfl_pool *pool, vfl_arena *arena, vfl_error *err)
{
    const vfl_matrix *x = &pool->training.x;
    const vfl_target *target = &pool->training.target;
    const size_t n = vfl_matrix_columns(x);
    double *pooled = VFL_NEW(arena, double, n), *own = VFL_NEW(arena, double, n),
           *centred = VFL_NEW(arena, double, x->rows);
    const double mean = vfl_target_mean(target), weight = vfl_target_weight(target);
    double variance = 0;
    vfl_dense *dense = NULL;

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < x->rows; i++) {
        centred[i] =
            (target->weight != NULL ? target->weight[i] : 1) / weight * (target->y[i] - mean);
        variance += centred[i] * (target->y[i] - mean);
    }
    vfl_sparse_correlate(x, pooled, centred, 0);
    vfl_scale(pooled, 1 / sqrt(variance), pooled, n);
    for (size_t m = 0; m < pool->count && pool->members->labels.classes.count == 2; m++) {
        take_members(own, pool, m, pooled);
        VFL_TRY(vfl_dataset_warn_of_copies(&pool->members[m], own, err));
    }
    if (pool->members->job->model.max_vif == 0)
        return VFL_OK;
    if (n > VFL_MAX_PARTY_COLUMNS)
        return vfl_fail(err, VFL_EINPUT, "model.max_vif takes at most %d columns",
                        VFL_MAX_PARTY_COLUMNS);
    double *gram = VFL_NEW(arena, double, (n * n));
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_dense_open(&dense, VFL_CPU, x, err));
    const vfl_status status = vfl_dense_gram(dense, gram, NULL, err);
    vfl_dense_close(dense);
    return status == VFL_OK ? drop_inflated(pool, arena, gram, pooled, own, err) : status;
}

vfl_status vfl_pool_select(vfl_pool *pool, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = look_over(pool, &arena, err);

    vfl_arena_free(&arena);
    return status;
}
