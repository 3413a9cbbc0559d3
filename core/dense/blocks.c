/* The products and block inverses of conjugate.h, on the CPU. */
#include "core/base/basics.h"
#include "core/dense/blas.h"
#include "core/dense/cholesky.h"
#include "core/dense/conjugate.h"
#include "core/dense/ops.h"
#include "core/dense/tile.h"

#include <stdlib.h>

typedef struct {
    const vfl_sparse *sparse;
    const double *weights;
    size_t block;
    double *inverses; /* the block from sparse column k starts at k * block */
    double *scores;
    vfl_arena arena;
} cpu_blocks;

static vfl_status cpu_open(void **state, const vfl_sparse *sparse, vfl_error *err)
{
    cpu_blocks *cpu = *state = calloc(1, sizeof *cpu);

    if (cpu == NULL)
        return vfl_no_memory(err);
    cpu->sparse = sparse;
    cpu->inverses = VFL_NEW(&cpu->arena, double, VFL_CONJUGATE_BLOCK * sparse->x->sparse_columns);
    cpu->scores = VFL_NEW(&cpu->arena, double, sparse->x->rows);
    return vfl_arena_check(&cpu->arena, err);
}

static void cpu_close(void *state)
{
    cpu_blocks *cpu = state;

    if (cpu != NULL)
        vfl_arena_free(&cpu->arena);
    free(cpu);
}

static vfl_status cpu_prepare(void *state, const vfl_system *system, vfl_error *err)
{
    cpu_blocks *cpu = state;
    const size_t columns = cpu->sparse->x->sparse_columns;
    const size_t block = system->block;

    (void)err;
    cpu->weights = system->weights;
    cpu->block = block;
    if (block == 0)
        return VFL_OK;
    vfl_sparse_gram_blocks(cpu->sparse, cpu->inverses, system->weights, block);
#pragma omp parallel for
    for (size_t first = 0; first < columns; first += block) {
        const size_t n = vfl_min(block, columns - first);
        double *inverse = cpu->inverses + first * block;
        bool collinear[VFL_CONJUGATE_BLOCK];

        for (size_t j = 0; j < n; j++)
            inverse[j * n + j] += system->ridge;
        vfl_cholesky(inverse, n, collinear);
        vfl_cholesky_invert(inverse, n, collinear);
    }
    return VFL_OK;
}

static vfl_status cpu_multiply(void *state, double *out, const double *p, vfl_error *err)
{
    const cpu_blocks *cpu = state;
    const vfl_matrix *x = cpu->sparse->x;

    VFL_TRY(vfl_cpu_dense.scores((void *)x, cpu->scores, p, 0, 1, 0, x->rows, err));
    vfl_sparse_add_scores(x, cpu->scores, p, 1, 0, x->rows);
#pragma omp parallel for num_threads(vfl_tile_threads(x, 4 * x->rows))
    for (size_t i = 0; i < x->rows; i++)
        cpu->scores[i] *= cpu->weights[i];
    vfl_sparse_correlate(x, out, cpu->scores, 0);
    return VFL_OK;
}

static vfl_status cpu_precondition(void *state, double *out, const double *r, vfl_error *err)
{
    const cpu_blocks *cpu = state;
    const size_t columns = cpu->sparse->x->sparse_columns;

    (void)err;
#pragma omp parallel for if (columns * cpu->block > 200000)
    for (size_t first = 0; first < columns; first += cpu->block) {
        const size_t n = vfl_min(cpu->block, columns - first);
        const double *inverse = cpu->inverses + first * cpu->block;
        for (size_t j = 0; j < n; j++)
            out[first + j] = cblas_ddot((int)n, inverse + j * n, 1, r + first, 1);
    }
    return VFL_OK;
}

const vfl_conjugate_ops vfl_cpu_conjugate = {cpu_open, cpu_close, cpu_prepare, cpu_multiply,
                                             cpu_precondition};
