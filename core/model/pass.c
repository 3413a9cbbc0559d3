/* A pass on the CPU, a tile of rows at a time. */
#include "core/model/pass.h"

#include "core/base/basics.h"
#include "core/dense/blas.h"
#include "core/dense/tile.h"
#include "core/family/row.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

/* glibc has vector forms of these, but declares them only under -ffast-math. */
#ifdef __x86_64__
#pragma omp declare simd notinbranch
__attribute__((const)) double exp(double);
#pragma omp declare simd notinbranch
__attribute__((const)) double log(double);
#endif

/* One thread's memory. */
typedef struct {
    double *totals; /* the weight, the loss, the gradient and then the Hessian */
    double *tile, *scratch, *z, *residual, *curvature;
} worker;

enum {
    WEIGHT,
    LOSS,
    GRADIENT
};

typedef struct {
    const vfl_glm_problem *problem;
    size_t columns, tile_rows;
    double *ones;
    int threads;
    worker *workers;
    vfl_arena arena;
} cpu_pass;

static void cpu_close(void *state)
{
    cpu_pass *cpu = state;

    if (cpu != NULL)
        vfl_arena_free(&cpu->arena);
    free(cpu);
}

/* Starting on a cache line, so that no vector straddles two. */
static double *new_aligned(vfl_arena *arena, size_t count)
{
    double *items = VFL_NEW(arena, double, count + 16);

    return items == NULL ? NULL : items + (8 - (uintptr_t)items / sizeof *items % 8);
}

static vfl_status cpu_open(void **state, const vfl_glm_problem *problem, vfl_error *err)
{
    const size_t columns = problem->x->dense_columns;
    const size_t rows = vfl_tile_rows(problem->x);

    cpu_close(*state);
    cpu_pass *cpu = *state = calloc(1, sizeof *cpu);
    if (cpu == NULL)
        return vfl_no_memory(err);
    vfl_blas_start();
    vfl_arena *arena = &cpu->arena;
    cpu->problem = problem;
    cpu->columns = columns;
    cpu->tile_rows = rows;
    cpu->threads = vfl_tile_threads(problem->x, 4 * problem->x->rows);
    cpu->ones = VFL_NEW(arena, double, rows);
    cpu->workers = VFL_NEW(arena, worker, (size_t)cpu->threads);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < rows; i++)
        cpu->ones[i] = 1;
    for (int t = 0; t < cpu->threads; t++) {
        cpu->workers[t] = (worker){
            .totals = new_aligned(arena, GRADIENT + columns + columns * columns),
            .tile = new_aligned(arena, columns * rows),
            .scratch = new_aligned(arena, columns * rows),
            .z = new_aligned(arena, rows),
            .residual = new_aligned(arena, rows),
            .curvature = new_aligned(arena, rows),
        };
    }
    return vfl_arena_check(arena, err);
}

VFL_ROW_FUNCTION void family_rows(const worker *own, vfl_family_kind family, double parameter,
                                  bool expected, const double *y, const double *weight,
                                  size_t count)
{
    const double *z = own->z;
    double *residual = own->residual;
    double *curvature = own->curvature;
    double loss = 0;
    double total = 0;

#pragma omp simd reduction(+ : loss, total)
    for (size_t i = 0; i < count; i++) {
        residual[i] = vfl_family_row(family, parameter, expected, z[i], y[i], weight[i]).residual;
        curvature[i] = vfl_family_row(family, parameter, expected, z[i], y[i], weight[i]).curvature;
        loss += vfl_family_row(family, parameter, expected, z[i], y[i], weight[i]).loss;
        total += weight[i];
    }
    own->totals[LOSS] += loss;
    own->totals[WEIGHT] += total;
}

/* The commonest families get loops of their own. */
VFL_WIDEST_VECTORS static void row_terms(const worker *own, vfl_distribution family, bool expected,
                                         const double *y, const double *weight, size_t count)
{
    if (family.kind == VFL_BINOMIAL)
        family_rows(own, VFL_BINOMIAL, 0, false, y, weight, count);
    else if (family.kind == VFL_POISSON)
        family_rows(own, VFL_POISSON, 0, false, y, weight, count);
    else if (family.kind == VFL_GAUSSIAN)
        family_rows(own, VFL_GAUSSIAN, 0, false, y, weight, count);
    else
        family_rows(own, family.kind, family.parameter, expected, y, weight, count);
}

static void add_tile(const cpu_pass *cpu, const worker *own, const vfl_pass *pass, size_t first)
{
    const vfl_glm_problem *problem = cpu->problem;
    const double *offset = pass->offset != NULL ? pass->offset : problem->offset;
    const size_t count = vfl_min(cpu->tile_rows, problem->x->rows - first);

    if (offset != NULL)
        memcpy(own->z, offset + first, count * sizeof *own->z);
    else
        memset(own->z, 0, count * sizeof *own->z);
    vfl_tile_load(problem->x, own->tile, own->z, pass->w, first, count);
    row_terms(own, (vfl_distribution){problem->family, problem->parameter}, pass->expected,
              problem->y + first, problem->weight != NULL ? problem->weight + first : cpu->ones,
              count);
    vfl_tile_correlate(own->totals + GRADIENT, own->tile, own->residual, count, cpu->columns);
    if (pass->hessian != NULL)
        vfl_tile_gram(own->totals + GRADIENT + cpu->columns, own->scratch, own->tile,
                      own->curvature, count, cpu->columns);
    if (pass->residual != NULL) {
        memcpy(pass->residual + first, own->residual, count * sizeof *own->residual);
        memcpy(pass->curvature + first, own->curvature, count * sizeof *own->curvature);
    }
}

static vfl_status cpu_run(void *state, vfl_pass *pass, vfl_error *err)
{
    const cpu_pass *cpu = state;
    const size_t columns = cpu->columns;
    const size_t sums = GRADIENT + columns + (pass->hessian != NULL ? columns * columns : 0);
    const size_t step = cpu->tile_rows * pass->sampling;
    double *totals = cpu->workers[0].totals;

    (void)err;
    for (int t = 0; t < cpu->threads; t++)
        memset(cpu->workers[t].totals, 0, sums * sizeof *totals);
#pragma omp parallel for schedule(static) num_threads(cpu->threads)
    for (size_t first = 0; first < cpu->problem->x->rows; first += step)
        add_tile(cpu, &cpu->workers[omp_get_thread_num()], pass, first);
    for (int t = 1; t < cpu->threads; t++)
        cblas_daxpy((int)sums, 1, cpu->workers[t].totals, 1, totals, 1);

    pass->weight = totals[WEIGHT];
    pass->loss = totals[LOSS];
    memcpy(pass->gradient, totals + GRADIENT, columns * sizeof *totals);
    for (size_t j = 0; pass->hessian != NULL && j < columns; j++)
        memcpy(pass->hessian + j * pass->stride, totals + GRADIENT + (j + 1) * columns,
               columns * sizeof *totals);
    return VFL_OK;
}

const vfl_pass_ops vfl_cpu_pass = {cpu_open, cpu_close, cpu_run};
