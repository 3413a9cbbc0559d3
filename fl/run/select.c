#include "fl/run/select.h"

#include "core/dense/dense.h"
#include "core/dense/sparse.h"
#include "core/solver/vector.h"
#include "fl/data/apply_weights.h"
#include "fl/learn/inflation.h"

/* Member m's entries of a vector over the pooled columns. */
static void take_members(double *out, const vfl_pool *pool, size_t m, const double *pooled)
{
    for (size_t j = 0; j < vfl_dataset_columns(&pool->members[m]); j++)
        out[j] = pooled[pool->place[m][j]];
}

static vfl_status warn_of_copies(vfl_pool *pool, vfl_arena *arena, vfl_error *err)
{
    const vfl_matrix *x = &pool->training.x;
    const vfl_target *target = &pool->training.target;
    const size_t n = vfl_matrix_columns(x);
    const double mean = vfl_target_mean(target), total = vfl_target_weight(target);
    double *covariances = VFL_NEW(arena, double, n);
    double *own = VFL_NEW(arena, double, n);
    double *centred = VFL_NEW(arena, double, x->rows);
    double variance = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < x->rows; i++) {
        const double weight = target->weight != NULL ? target->weight[i] : 1;
        centred[i] = weight / total * (target->y[i] - mean);
        variance += centred[i] * (target->y[i] - mean);
    }
    vfl_sparse_correlate(x, covariances, centred, 0);
    vfl_scale(covariances, 1 / sqrt(variance), covariances, n);
    for (size_t m = 0; m < pool->count; m++) {
        take_members(own, pool, m, covariances);
        VFL_TRY(vfl_dataset_warn_of_copies(&pool->members[m], own, err));
    }
    return VFL_OK;
}

static vfl_status find_gram(double *out, const vfl_matrix *x, vfl_error *err)
{
    vfl_dense *dense = NULL;

    VFL_TRY(vfl_dense_open(&dense, VFL_CPU, x, err));
    const vfl_status status = vfl_dense_gram(dense, out, NULL, err);
    vfl_dense_close(dense);
    return status;
}

/* Drop the worst column of any member, until none is over the limit. */
static vfl_status drop_inflated(vfl_pool *pool, vfl_arena *arena, vfl_error *err)
{
    const size_t n = vfl_matrix_columns(&pool->training.x);

    if (n > VFL_MAX_PARTY_COLUMNS)
        return vfl_fail(err, VFL_EINPUT, "model.max_vif takes at most %d columns",
                        VFL_MAX_PARTY_COLUMNS);
    double *gram = VFL_NEW(arena, double, (n * n));
    double *factors = VFL_NEW(arena, double, n);
    double *own = VFL_NEW(arena, double, n);

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(find_gram(gram, &pool->training.x, err));
    for (;;) {
        const vfl_sign *signs = vfl_pool_signs(pool, SIZE_MAX);
        vfl_inflated worst = {0};
        size_t owner = 0;

        if (signs == NULL)
            return vfl_no_memory(err);
        VFL_TRY(vfl_inflation_factors(factors, gram, signs, n, err));
        for (size_t m = 0; m < pool->count; m++) {
            take_members(own, pool, m, factors);
            const vfl_inflated found = vfl_dataset_most_inflated(&pool->members[m], own);
            if (found.grade >= worst.grade) {
                worst = found;
                owner = m;
            }
        }
        if (worst.grade == 0)
            return VFL_OK;
        VFL_TRY(vfl_dataset_drop_inflated(&pool->members[owner], worst, err));
    }
}

vfl_status vfl_pool_select(vfl_pool *pool, vfl_error *err)
{
    const vfl_dataset *guest = pool->members;
    vfl_arena arena = {0};
    vfl_status status = VFL_OK;

    if (guest->labels.classes.count == 2)
        status = warn_of_copies(pool, &arena, err);
    if (status == VFL_OK && guest->job->model.max_vif != 0)
        status = drop_inflated(pool, &arena, err);
    vfl_arena_free(&arena);
    return status;
}
