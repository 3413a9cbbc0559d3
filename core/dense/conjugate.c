#include "core/dense/conjugate.h"

#include "core/dense/blas.h"
#include "core/dense/cholesky.h"
#include "core/dense/ops.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct vfl_conjugate {
    const vfl_matrix *x;
    const vfl_conjugate_ops *ops;
    void *state;
    double *factor; /* of the dense columns' block */
    bool *collinear;
    double *residual, *preconditioned, *direction, *product;
    vfl_arena arena;
};

vfl_status vfl_conjugate_open(vfl_conjugate **out, const vfl_device *device,
                              const vfl_sparse *sparse, vfl_error *err)
{
    const size_t dense = sparse->x->dense_columns;
    const size_t columns = vfl_matrix_columns(sparse->x);
    vfl_conjugate *cg = calloc(1, sizeof *cg);

    *out = NULL;
    if (cg == NULL)
        return vfl_no_memory(err);
    vfl_blas_start();
    cg->x = sparse->x;
    cg->ops = vfl_device_table(device, "vfl_gpu_conjugate", &vfl_cpu_conjugate);
    cg->factor = vfl_arena_alloc(&cg->arena, dense * dense, sizeof *cg->factor);
    cg->collinear = VFL_NEW(&cg->arena, bool, dense);
    cg->residual = VFL_NEW(&cg->arena, double, columns);
    cg->preconditioned = VFL_NEW(&cg->arena, double, columns);
    cg->direction = VFL_NEW(&cg->arena, double, columns);
    cg->product = VFL_NEW(&cg->arena, double, columns);
    vfl_status status = vfl_arena_check(&cg->arena, err);
    if (status == VFL_OK)
        status = cg->ops->open(&cg->state, sparse, err);
    if (status == VFL_OK)
        *out = cg;
    else
        vfl_conjugate_close(cg);
    return status;
}

void vfl_conjugate_close(vfl_conjugate *conjugate)
{
    if (conjugate == NULL)
        return;
    conjugate->ops->close(conjugate->state);
    vfl_arena_free(&conjugate->arena);
    free(conjugate);
}

static vfl_status factor_dense_block(vfl_conjugate *cg, const vfl_system *system, vfl_error *err)
{
    const size_t n = cg->x->dense_columns;

    VFL_TRY(vfl_cpu_dense.gram((void *)cg->x, cg->factor, n, system->weights, err));
    for (size_t j = 1; j < n; j++) {
        cg->factor[j * n + j] += system->ridge;
        if (system->block == 1)
            memset(cg->factor + j * n, 0, j * sizeof *cg->factor);
    }
    vfl_cholesky(cg->factor, n, cg->collinear);
    return VFL_OK;
}

static vfl_status precondition(vfl_conjugate *cg, const vfl_system *system, vfl_error *err)
{
    const size_t dense = cg->x->dense_columns;

    memcpy(cg->preconditioned, cg->residual, vfl_matrix_columns(cg->x) * sizeof *cg->residual);
    if (system->block == 0)
        return VFL_OK;
    vfl_cholesky_solve(cg->factor, dense, cg->collinear, cg->preconditioned);
    return cg->ops->precondition(cg->state, cg->preconditioned + dense, cg->residual + dense, err);
}

vfl_status vfl_conjugate_solve(vfl_conjugate *cg, double *s, size_t *iterations,
                               const vfl_system *system, vfl_error *err)
{
    const size_t columns = vfl_matrix_columns(cg->x);
    const int n = (int)columns;
    const double enough = system->tolerance * cblas_dnrm2(n, system->b, 1);
    double previous = 1;

    assert(system->block <= VFL_CONJUGATE_BLOCK);
    VFL_TRY(cg->ops->prepare(cg->state, system, err));
    if (system->block > 0)
        VFL_TRY(factor_dense_block(cg, system, err));
    memset(s, 0, columns * sizeof *s);
    memset(cg->direction, 0, columns * sizeof *s);
    memcpy(cg->residual, system->b, columns * sizeof *s);
    for (*iterations = 0;
         *iterations < system->max_iterations && cblas_dnrm2(n, cg->residual, 1) > enough;
         ++*iterations) {
        VFL_TRY(precondition(cg, system, err));
        const double alignment = cblas_ddot(n, cg->residual, 1, cg->preconditioned, 1);
        cblas_daxpby(n, 1, cg->preconditioned, 1, alignment / previous, cg->direction, 1);
        previous = alignment;

        VFL_TRY(cg->ops->multiply(cg->state, cg->product, cg->direction, err));
        cblas_daxpy(n - 1, system->ridge, cg->direction + 1, 1, cg->product + 1, 1);
        const double curvature = cblas_ddot(n, cg->direction, 1, cg->product, 1);
        if (!(curvature > 0 && alignment > 0))
            break; /* only rounding is left */
        cblas_daxpy(n, alignment / curvature, cg->direction, 1, s, 1);
        cblas_daxpy(n, -alignment / curvature, cg->product, 1, cg->residual, 1);
    }
    return VFL_OK;
}
