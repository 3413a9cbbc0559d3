/* impute [ROWS [COLUMNS [RUNS]]]: low-rank imputation on the CPU, and on the GPU if there is one.
 * The descent is what a device runs, and its time includes the transfers. A whole fit adds what
 * the CPU always does: packing the blocks and choosing the ridge. */
#include "core/impute/descent.h"
#include "tests/bench/impute_data.h"

#include <math.h>
#include <omp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_RUNS 15

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Fill the gaps, and give the RMSE over the mean's. */
static double fill(double *seconds, const vfl_low_rank *model, vfl_gaps x, const double *truth)
{
    double mean_error = 0, error = 0;

#pragma omp parallel for reduction(+ : mean_error)
    for (size_t i = 0; i < x.rows * x.columns; i++)
        mean_error += isnan(x.cells[i]) ? truth[i] * truth[i] : 0;
    const double start = vfl_now();
    vfl_impute_fill(model, x);
    *seconds = vfl_now() - start;
#pragma omp parallel for reduction(+ : error)
    for (size_t i = 0; i < x.rows * x.columns; i++)
        error += (x.cells[i] - truth[i]) * (x.cells[i] - truth[i]);
    return sqrt(error / mean_error);
}

static vfl_status time_descent(double *seconds, vfl_low_rank *model, vfl_gaps x,
                               const vfl_device *device, vfl_error *err)
{
    vfl_descent descent;
    vfl_status status = vfl_descent_prepare(&descent, x, err);
    const double start = vfl_now();

    if (status == VFL_OK)
        status = vfl_descent_run(model, x.columns, &descent, device, err);
    *seconds = vfl_now() - start;
    vfl_descent_free(&descent);
    return status;
}

static void print_times(const char *name, double *seconds, size_t runs)
{
    qsort(seconds, runs, sizeof *seconds, compare);
    printf("  %-9s %.3f / %.3f / %.3f s (min / median / max)\n", name, seconds[0],
           seconds[runs / 2], seconds[runs - 1]);
}

static vfl_status measure(const vfl_device *device, vfl_low_rank *model, vfl_gaps x, double *truth,
                          size_t runs, vfl_error *err)
{
    double descents[MAX_RUNS], fits[MAX_RUNS], filling = 0;

    impute_data(x, truth);
    for (size_t run = 0; run < runs; run++) {
        VFL_TRY(time_descent(&descents[run], model, x, device, err));
        const double start = vfl_now();
        VFL_TRY(vfl_impute_fit(model, x, device, err));
        fits[run] = vfl_now() - start;
    }
    const double ratio = fill(&filling, model, x, truth);
    if (!(ratio < 0.65))
        return vfl_fail(err, VFL_ENUMERIC, "the RMSE is %.3f of the mean's", ratio);
    printf("%s %s: RMSE %.3f of the mean's; filling on the CPU took %.3f s\n",
           vfl_device_name(device), device->hardware, ratio, filling);
    print_times("descent", descents, runs);
    print_times("whole fit", fits, runs);
    return VFL_OK;
}

static vfl_status measure_both(vfl_low_rank *model, vfl_gaps x, double *truth, size_t runs,
                               vfl_error *err)
{
    vfl_device device;

    if (model->factors == NULL || x.cells == NULL || truth == NULL)
        return vfl_no_memory(err);
    printf("%zu x %zu, rank %zu, %d threads\n", x.rows, x.columns, model->rank,
           omp_get_max_threads());
    if (vfl_device_open(&device, VFL_DEVICE_GPU, 0, err) == VFL_OK)
        VFL_TRY(measure(&device, model, x, truth, runs, err));
    else
        printf("gpu skipped: %s\n", err->message);
    VFL_TRY(vfl_device_open(&device, VFL_DEVICE_CPU, 0, err));
    return measure(&device, model, x, truth, runs, err);
}

static size_t argument(int argc, char **argv, int at, size_t usual)
{
    return at < argc ? vfl_max(1, strtoul(argv[at], NULL, 10)) : usual;
}

int main(int argc, char **argv)
{
    const size_t rows = argument(argc, argv, 1, 1000000), columns = argument(argc, argv, 2, 100);
    const vfl_gaps x = {rows, columns, calloc(rows, columns * sizeof(double))};
    vfl_low_rank model = {VFL_MAX_RANK, 0, calloc(columns, VFL_MAX_RANK * sizeof(double))};
    double *truth = calloc(rows, columns * sizeof *truth);
    vfl_error err;

    setvbuf(stdout, NULL, _IOLBF, 0);
    const vfl_status status =
        measure_both(&model, x, truth, vfl_min(MAX_RUNS, argument(argc, argv, 3, 3)), &err);
    if (status != VFL_OK)
        fprintf(stderr, "impute: %s\n", err.message);
    free(model.factors);
    free(x.cells);
    free(truth);
    return status != VFL_OK;
}
