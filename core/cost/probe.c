#include "core/cost/probe.h"

#include "core/base/basics.h"
#include "core/dense/blas.h"
#include "core/model/objective.h"

#include <math.h>
#include <omp.h>

enum {
    SMALL = 32,
    DOT_LENGTH = 1 << 22,
    SOLVE_ORDER = 2048,
    TALL_CELLS = 1 << 25,
    NARROW = 32,
    WIDE = 256,
};

static double *filled(vfl_arena *arena, size_t count, double value)
{
    double *values = VFL_NEW(arena, double, count);

#pragma omp parallel for
    for (size_t i = 0; i < (values != NULL ? count : 0); i++)
        values[i] = value;
    return values;
}

static vfl_status cpu_time(double *seconds, vfl_cost_kind kind, size_t n, vfl_error *err)
{
    const int order = (int)n;
    vfl_arena arena = {0};
    const double *a = filled(&arena, kind == VFL_COST_DOT ? n : n * n, 1);
    double *b = filled(&arena, n, 1);
    const vfl_status status = vfl_arena_check(&arena, err);

    *seconds = INFINITY;
    for (int repeat = 0; status == VFL_OK && repeat < VFL_PROBE_REPEATS; repeat++) {
        const double start = vfl_now();
        if (kind == VFL_COST_DOT) {
            cblas_ddot(order, a, 1, b, 1);
        } else {
            cblas_dtrsv(CblasRowMajor, CblasLower, CblasNoTrans, CblasNonUnit, order, a, order, b,
                        1);
            cblas_dtrsv(CblasRowMajor, CblasLower, CblasTrans, CblasNonUnit, order, a, order, b, 1);
        }
        *seconds = fmin(*seconds, vfl_now() - start);
    }
    vfl_arena_free(&arena);
    return status;
}

static vfl_status probe_vectors(vfl_device_rates *rates, const vfl_device *device,
                                vfl_cost_kind kind, size_t n, double units, vfl_error *err)
{
    static const vfl_probe_ops cpu = {cpu_time};
    const vfl_probe_ops *ops = vfl_device_table(device, "vfl_gpu_probe", &cpu);
    double seconds = 0;

    VFL_TRY(ops->time(&rates->call[kind], kind, SMALL, err));
    VFL_TRY(ops->time(&seconds, kind, n, err));
    rates->unit[kind] = fmax(seconds - rates->call[kind], 0) / units;
    return VFL_OK;
}

typedef struct {
    double first; /* a pass with the Hessian, which also sends the matrix */
    double gradient, hessian;
} pass_times;

static vfl_status time_passes(pass_times *out, const vfl_device *device, double *cells, size_t rows,
                              size_t columns, vfl_error *err)
{
    static const double w[WIDE];
    const vfl_matrix x = {.rows = rows, .dense_columns = columns, .dense = cells};
    const vfl_glm_problem problem = {.x = &x, .y = cells, .family = VFL_BINOMIAL};
    vfl_arena arena = {0};
    vfl_objective objective;
    vfl_status status = vfl_objective_open(&objective, &arena, device, &problem, err);

    *out = (pass_times){INFINITY, INFINITY, INFINITY};
    for (int pass = 0; status == VFL_OK && pass <= 2 * VFL_PROBE_REPEATS; pass++) {
        double *seconds = pass == 0 ? &out->first : pass % 2 == 0 ? &out->hessian : &out->gradient;
        const double start = vfl_now();
        status = vfl_objective_evaluate(&objective, w, pass % 2 == 0, err);
        *seconds = fmin(*seconds, vfl_now() - start);
    }
    vfl_objective_close(&objective);
    vfl_arena_free(&arena);
    return status;
}

/* A pass is two matrix-vector products, and with the Hessian also a matrix product. */
static vfl_status probe_matrices(vfl_device_rates *rates, const vfl_device *device, double *cells,
                                 vfl_error *err)
{
    const bool gpu = device->kind == VFL_DEVICE_GPU;
    const double threads = gpu ? 1 : omp_get_max_threads();
    pass_times small;
    pass_times narrow;
    pass_times wide;

    /* Rows are not a power of two, which would be the caches' worst case. */
    VFL_TRY(time_passes(&small, device, cells, 1000, NARROW, err));
    VFL_TRY(time_passes(&wide, device, cells, TALL_CELLS / WIDE - 72, WIDE, err));
    VFL_TRY(time_passes(&narrow, device, cells, TALL_CELLS / NARROW - 72, NARROW, err));
    rates->call[VFL_COST_MATRIX_VECTOR] = small.gradient / 2;
    rates->unit[VFL_COST_MATRIX_VECTOR] = narrow.gradient / 2 / TALL_CELLS * threads;
    rates->call[VFL_COST_MATRIX_PRODUCT] = fmax(small.hessian - small.gradient, 0);
    rates->unit[VFL_COST_MATRIX_PRODUCT] =
        fmax(wide.hessian - wide.gradient, 0) / TALL_CELLS / WIDE * threads;
    if (gpu) {
        rates->call[VFL_COST_START] += small.first;
        rates->unit[VFL_COST_TRANSFER] = fmax(narrow.first - narrow.hessian, 0) / TALL_CELLS / 8;
    }
    return VFL_OK;
}

vfl_status vfl_probe(vfl_device_rates *rates, const vfl_device *device, vfl_error *err)
{
    vfl_arena arena = {0};
    double *cells = filled(&arena, TALL_CELLS, 1);
    vfl_status status = vfl_arena_check(&arena, err);

    if (status == VFL_OK)
        status = probe_matrices(rates, device, cells, err);
    vfl_arena_free(&arena);
    VFL_TRY(status);
    VFL_TRY(probe_vectors(rates, device, VFL_COST_DOT, DOT_LENGTH, DOT_LENGTH, err));
    rates->call[VFL_COST_TRANSFER] = device->kind == VFL_DEVICE_GPU ? rates->call[VFL_COST_DOT] : 0;
    return probe_vectors(rates, device, VFL_COST_TRIANGULAR_SOLVES, SOLVE_ORDER,
                         (double)SOLVE_ORDER * SOLVE_ORDER, err);
}
