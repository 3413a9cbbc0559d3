/* Time an unpenalised logistic fit, from the matrix in host memory to the coefficients.
 *
 *     build/bench/fit ROWS COLUMNS METHOD...
 *
 * A method is cpu, gpu, streamed (the GPU, keeping a tenth of the matrix), normal or qr (plain IRLS
 * on the CPU, by the normal equations or by Householder QR). `save=FILE` writes X by columns, y and
 * the first method's coefficients, as doubles, for fit_peers.py. `auto`, which must come first,
 * sets the cost model's choice beside one fit on each device, start-up included. */
#include "core/cost/cost.h"
#include "core/dense/blas.h"
#include "core/dense/cholesky.h"
#include "core/model/objective.h"
#include "tests/bench/fit_support.h"

#include <lapacke.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    REPEATS = 5,
    QR_ROWS = 1024,
};

/* Fold `count` rows, which lie under the triangle at the top of `stack`, into that triangle. */
static void fold_rows(double *stack, size_t n, size_t count)
{
    const size_t height = n + QR_ROWS;
    double *tau = stack + n * height;

    LAPACKE_dgeqr2_work(LAPACK_COL_MAJOR, (int)(n + count), (int)n, stack, (int)height, tau,
                        tau + n);
    for (size_t j = 0; j < n; j++)
        memset(stack + j * height + j + 1, 0, (n - j - 1) * sizeof *stack);
}

/* The least-squares step by a tall-skinny QR of [sqrt(v) X, (y - mean) / sqrt(v)], tiled and
 * threaded as the normal equations are, so that only the method differs. */
static void qr_step(double *step, const vfl_glm_problem *problem, const double *w)
{
    const vfl_matrix *x = problem->x;
    const size_t columns = x->dense_columns;
    const size_t n = columns + 1;
    const size_t height = n + QR_ROWS;
    const size_t each = n * (height + 2);
    const size_t threads = (size_t)omp_get_max_threads();
    double *stacks = bench_allocate(threads * each, sizeof *stacks);

    bench_check(n <= QR_ROWS, "too many columns for qr");
#pragma omp parallel for schedule(static)
    for (size_t first = 0; first < x->rows; first += QR_ROWS) {
        const size_t count = vfl_min(QR_ROWS, x->rows - first);
        double *stack = stacks + (size_t)omp_get_thread_num() * each;
        double *last = stack + columns * height + n;
        double root[QR_ROWS];

        cblas_dgemv(CblasColMajor, CblasNoTrans, (int)count, (int)columns, 1, x->dense + first,
                    (int)x->rows, w, 1, 0, last, 1);
        for (size_t i = 0; i < count; i++) {
            const double mean = 1 / (1 + exp(-last[i]));
            root[i] = sqrt(mean * (1 - mean));
            last[i] = (problem->y[first + i] - mean) / root[i];
        }
        for (size_t j = 0; j < columns; j++)
            for (size_t i = 0; i < count; i++)
                stack[j * height + n + i] = root[i] * x->dense[j * x->rows + first + i];
        fold_rows(stack, n, count);
    }
    for (size_t t = 1; t < threads; t++) {
        for (size_t j = 0; j < n; j++)
            memcpy(stacks + j * height + n, stacks + t * each + j * height, n * sizeof *stacks);
        fold_rows(stacks, n, n);
    }
    memcpy(step, stacks + columns * height, columns * sizeof *step);
    cblas_dtrsv(CblasColMajor, CblasUpper, CblasNoTrans, CblasNonUnit, (int)columns, stacks,
                (int)height, step, 1);
    free(stacks);
}

static void normal_step(double *step, vfl_glm_objective *objective, bool *collinear,
                        const double *w)
{
    bench_must(vfl_glm_objective_evaluate(objective, w, true, &bench_err));
    for (size_t j = 0; j < objective->columns; j++)
        step[j] = -objective->gradient[j];
    vfl_cholesky(objective->hessian, objective->columns, collinear);
    vfl_cholesky_solve(objective->hessian, objective->columns, collinear, step);
}

/* Full Newton steps from 0, with no sample and a new Hessian each time. */
static vfl_glm_result plain_irls(vfl_arena *arena, const vfl_device *device,
                                 const vfl_glm_problem *problem, bool qr)
{
    const size_t n = problem->x->dense_columns;
    vfl_glm_result fit = {.w = VFL_NEW(arena, double, n), .collinear = VFL_NEW(arena, bool, n)};
    double *step = VFL_NEW(arena, double, n);
    vfl_glm_objective objective;

    bench_must(vfl_glm_objective_open(&objective, arena, device, problem, &bench_err));
    for (; !fit.converged && fit.passes < problem->max_passes; fit.passes++) {
        if (qr)
            qr_step(step, problem, fit.w);
        else
            normal_step(step, &objective, fit.collinear, fit.w);
        cblas_daxpy((int)n, 1, step, 1, fit.w, 1);
        fit.converged = cblas_dnrm2((int)n, step, 1) < 1e-5;
    }
    vfl_glm_objective_close(&objective);
    return fit;
}

/* The first method's answer goes in `reference`, and every later one must agree with it. */
static void check_fit(const vfl_glm_result *fit, double *reference, size_t n)
{
    bench_check(fit->converged, "the fit did not converge");
    if (reference[0] == 0)
        memcpy(reference, fit->w, n * sizeof *reference);
    for (size_t j = 0; j < n; j++)
        bench_check(fabs(fit->w[j] - reference[j]) < 1e-8, "the methods disagree");
}

static double open_and_fit(const vfl_glm_problem *problem, vfl_device_kind kind, double *reference)
{
    const double start = vfl_now();
    vfl_arena arena = {0};
    vfl_device device;
    vfl_glm_result fit;

    bench_must(vfl_device_open(&device, kind, 0, &bench_err));
    bench_must(vfl_glm_fit(&fit, &arena, &device, problem, &bench_err));
    const double seconds = vfl_now() - start;
    check_fit(&fit, reference, problem->x->dense_columns);
    vfl_arena_free(&arena);
    return seconds;
}

static void judge_choice(const vfl_glm_problem *problem, double *reference)
{
    const double start = vfl_now();
    const bool chose_gpu = vfl_gpu_pays_for_fit(problem->x, 1);
    const double choosing = vfl_now() - start;
    const double cpu = open_and_fit(problem, VFL_DEVICE_CPU, reference);
    const double gpu = open_and_fit(problem, VFL_DEVICE_GPU, reference);

    printf("%zu x %zu, %d threads: cpu %.4f s, gpu %.3f s; "
           "auto takes the %s, %.2f times the faster\n",
           problem->x->rows, problem->x->dense_columns, omp_get_max_threads(), cpu, gpu, chose_gpu ? "gpu" : "cpu",
           (choosing + (chose_gpu ? gpu : cpu)) / fmin(cpu, gpu));
}

static void measure(vfl_glm_problem problem, const char *method, double *reference)
{
    const size_t n = problem.x->dense_columns;
    const bool streamed = strcmp(method, "streamed") == 0;
    const bool qr = strcmp(method, "qr") == 0;
    const bool plain = qr || strcmp(method, "normal") == 0;
    const vfl_device device = bench_device(streamed ? "gpu" : plain ? "cpu" : method);
    bench_time times[1 + REPEATS];
    vfl_glm_result fit;

    problem.memory = streamed ? problem.x->rows * n * sizeof(double) / 10 : 0;
    for (size_t repeat = 0; repeat <= REPEATS; repeat++) {
        const bench_time start = bench_now();
        vfl_arena arena = {0};

        if (plain)
            fit = plain_irls(&arena, &device, &problem, qr);
        else
            bench_must(vfl_glm_fit(&fit, &arena, &device, &problem, &bench_err));
        times[repeat] = bench_since(start);
        check_fit(&fit, reference, n);
        vfl_arena_free(&arena);
    }
    printf("%zu x %zu, %s: %zu passes, first %.3f s, then ", problem.x->rows, n, method, fit.passes,
           times[0].wall);
    bench_print_times(times + 1, REPEATS);
}

static void save(const char *path, const vfl_matrix *x, const double *y, const double *w)
{
    FILE *file = fopen(path, "wb");

    bench_check(file != NULL, "cannot create the file");
    fwrite(x->dense, sizeof *y, x->rows * x->dense_columns, file);
    fwrite(y, sizeof *y, x->rows, file);
    fwrite(w, sizeof *y, x->dense_columns, file);
    bench_check(!ferror(file) && fclose(file) == 0, "cannot write the file");
}

int main(int argc, char **argv)
{
    vfl_matrix x;
    double *y = NULL;

    bench_check(argc >= 4,
                "usage: fit ROWS COLUMNS [auto] {cpu|gpu|streamed|normal|qr|save=FILE}...");
    bench_logistic(&x, &y, strtoul(argv[1], NULL, 10), vfl_max(1, strtoul(argv[2], NULL, 10)));
    double *reference = bench_allocate(x.dense_columns, sizeof *reference);
    const vfl_glm_problem problem = {.x = &x, .y = y, .family = VFL_BINOMIAL, .max_passes = 50};
    for (int i = 3; i < argc; i++) {
        if (strncmp(argv[i], "save=", 5) == 0)
            save(argv[i] + 5, &x, y, reference);
        else if (i == 3 && strcmp(argv[i], "auto") == 0)
            judge_choice(&problem, reference);
        else
            measure(problem, argv[i], reference);
    }
    free(reference);
    free(y);
    vfl_matrix_free(&x);
    return 0;
}
