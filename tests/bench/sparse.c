/* Time conjugate gradients on wide, sparse normal equations with each preconditioner, and then a
 * whole logistic fit.
 *
 *     build/bench/sparse ROWS COLUMNS {cpu|gpu}...
 *
 * Each row has ten ones, and columns are standardised. Weights span two orders of magnitude along
 * the columns, as IRLS's do when some levels are far riskier than others. */
#include "core/dense/blas.h"
#include "core/dense/conjugate.h"
#include "tests/bench/fit_support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ONES = 10,
    BAND = 16,
    CLUSTER = 25,
    REPEATS = 3,
};

typedef enum {
    BANDED,    /* a row's ones lie among BAND neighbouring columns */
    CLUSTERED, /* all but one lie in one of the disjoint groups of CLUSTER columns */
    RANDOM,
} pattern;

typedef struct {
    vfl_matrix x;
    double *y, *weights, *b;
} wide_data;

static size_t draw(size_t row, size_t which, size_t count)
{
    return (size_t)(bench_uniform(row, which) * (double)count);
}

/* Distinct columns. In a band or cluster, neighbours go together, which is what correlates them. */
static void place_ones(size_t *out, pattern kind, size_t row, size_t columns)
{
    const size_t width = kind == BANDED ? BAND : CLUSTER;
    const size_t home = kind == BANDED ? draw(row, 0, columns - BAND + 1)
                                       : draw(row, 0, columns / CLUSTER) * CLUSTER;
    size_t attempt = 2;

    for (size_t placed = 0; placed < ONES;) {
        size_t column = draw(row, attempt++, columns);
        if (kind == BANDED || (kind == CLUSTERED && placed + 1 < ONES))
            column = home + (draw(row, 1, width - ONES) + column % (ONES + 1));
        size_t same = 0;
        while (same < placed && out[same] != column)
            same++;
        if (same == placed)
            out[placed++] = column;
    }
}

static wide_data generate(pattern kind, size_t rows, size_t columns)
{
    size_t *ones = bench_allocate(rows * ONES, sizeof *ones);
    size_t *cursor = bench_allocate(columns, sizeof *cursor);
    const wide_data data = {
        .x = {rows, 1, columns, bench_allocate(rows, sizeof(double)),
              bench_allocate(columns + 1, sizeof(size_t)),
              bench_allocate(rows * ONES, sizeof(uint32_t)),
              bench_allocate(rows * ONES, sizeof(double)), bench_allocate(columns, sizeof(double))},
        .y = bench_allocate(rows, sizeof(double)),
        .weights = bench_allocate(rows, sizeof(double)),
        .b = bench_allocate(columns + 1, sizeof(double)),
    };
    const vfl_matrix *x = &data.x;

#pragma omp parallel for
    for (size_t i = 0; i < rows; i++) {
        double z = 0;
        place_ones(ones + i * ONES, kind, i, columns);
        for (size_t e = 0; e < ONES; e++) {
            const size_t k = ones[i * ONES + e];
            z += bench_uniform(k, 1 << 19) - 0.5 - 0.6 * (double)k / (double)columns;
        }
        const double mean = 1 / (1 + exp(-z));
        x->dense[i] = 1;
        data.y[i] = bench_uniform(i, 1 << 18) < mean;
        data.weights[i] = mean * (1 - mean) / (double)rows;
    }
    for (size_t at = 0; at < rows * ONES; at++)
        x->start[ones[at] + 1]++;
    for (size_t k = 0; k < columns; k++) {
        cursor[k] = x->start[k];
        x->start[k + 1] += x->start[k];
    }
    for (size_t at = 0; at < rows * ONES; at++)
        x->row[cursor[ones[at]]++] = (uint32_t)(at / ONES);
    for (size_t k = 0; k < columns; k++) {
        const double share = (double)(x->start[k + 1] - x->start[k]) / (double)rows;
        const double value = share > 0 ? 1 / sqrt(share * (1 - share)) : 0;
        for (size_t at = x->start[k]; at < x->start[k + 1]; at++)
            x->value[at] = value;
        x->centre[k] = share * value;
        data.b[k + 1] = bench_uniform(k, 1 << 17) - 0.5;
    }
    free(ones);
    free(cursor);
    return data;
}

/* The residual, computed afresh on the CPU. */
static void check_solution(const vfl_sparse *sparse, const vfl_system *system, const double *s)
{
    const size_t n = vfl_matrix_columns(sparse->x);
    const vfl_system plain = {.weights = system->weights};
    double *product = bench_allocate(n, sizeof *product);
    void *state = NULL;

    bench_must(vfl_cpu_conjugate.open(&state, sparse, &bench_err));
    bench_must(vfl_cpu_conjugate.prepare(state, &plain, &bench_err));
    bench_must(vfl_cpu_conjugate.multiply(state, product, s, &bench_err));
    cblas_daxpy((int)n - 1, system->ridge, s + 1, 1, product + 1, 1);
    cblas_daxpy((int)n, -1, system->b, 1, product, 1);
    bench_check(cblas_dnrm2((int)n, product, 1) <=
                    2 * system->tolerance * cblas_dnrm2((int)n, system->b, 1),
                "the solution is wrong");
    vfl_cpu_conjugate.close(state);
    free(product);
}

static void measure(const vfl_device *device, const char *name, const wide_data *data)
{
    static const size_t blocks[] = {0, 1, 16, VFL_CONJUGATE_BLOCK};
    const vfl_glm_problem problem = {.x = &data->x, .y = data->y, .l2 = 1e-3, .max_passes = 50};
    double *s = bench_allocate(vfl_matrix_columns(&data->x), sizeof *s);
    vfl_arena arena = {0};
    vfl_conjugate *conjugate = NULL;
    vfl_sparse sparse;
    vfl_glm_result fit;

    bench_must(vfl_sparse_index(&sparse, &arena, &data->x, &bench_err));
    bench_must(vfl_conjugate_open(&conjugate, device, &sparse, &bench_err));
    for (size_t i = 0; i < VFL_COUNT(blocks); i++) {
        const vfl_system system = {data->weights, data->b, problem.l2, blocks[i], 1e-8, 5000};
        bench_time times[REPEATS];
        size_t iterations = 0;

        for (size_t repeat = 0; repeat < REPEATS; repeat++) {
            const bench_time start = bench_now();
            bench_must(vfl_conjugate_solve(conjugate, s, &iterations, &system, &bench_err));
            times[repeat] = bench_since(start);
        }
        check_solution(&sparse, &system, s);
        printf("%-9s block %2zu: %4zu iterations, ", name, blocks[i], iterations);
        bench_print_times(times, REPEATS);
    }
    vfl_conjugate_close(conjugate);

    const double start = vfl_now();
    bench_must(vfl_glm_fit(&fit, &arena, device, &problem, &bench_err));
    bench_check(fit.converged, "the fit did not converge");
    printf("%-9s whole fit: %zu passes, objective %.12f, %.3f s\n", name, fit.passes,
           fit.loss[fit.passes - 1], vfl_now() - start);
    vfl_arena_free(&arena);
    free(s);
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"banded", "clustered", "random"};

    bench_check(argc >= 4 && strtoul(argv[2], NULL, 10) >= CLUSTER,
                "usage: sparse ROWS COLUMNS {cpu|gpu}...");
    for (int i = 3; i < argc; i++) {
        const vfl_device device = bench_device(argv[i]);
        for (size_t kind = 0; kind < VFL_COUNT(names); kind++) {
            wide_data data =
                generate((pattern)kind, strtoul(argv[1], NULL, 10), strtoul(argv[2], NULL, 10));
            measure(&device, names[kind], &data);
            vfl_matrix_free(&data.x);
            free(data.y);
            free(data.weights);
            free(data.b);
        }
    }
    return 0;
}
