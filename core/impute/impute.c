/* A party factorises its own standardised numeric columns as x(i, j) = u(i) . v(j), by 40 epochs
 * of stochastic gradient descent over the observed cells. Nothing leaves the party. The rank is
 * imputation_rank, or else the number of columns up to 32, and a penalty removes weak components.
 *
 * Only the column factors v are saved. A row is filled by a ridge regression of its observed cells
 * on them, so training and prediction fill equal rows equally. The ridge is the one that best
 * restores cells hidden for a trial; where the columns say little about each other, that leaves
 * about the mean. With fewer than two numeric columns, the mean is used. With a fifth of breast's
 * cells hidden, the error is 0.48 of the mean's (build/tests/test_impute).
 *
 * The work is divided into bands of rows, with a warp for each factor vector. On an H100, the
 * textbook's square grid of blocks was over a hundred times slower, since it is nearly empty when
 * workers outnumber columns. */
#include "core/impute/descent.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define TRIAL_ROWS 2000

/* The lower triangle of a symmetric matrix, by columns: entry (a, b) is at[b][a], for a >= b. */
typedef struct {
    double at[VFL_MAX_RANK][VFL_MAX_RANK];
} square;

static void add_multiple(double *restrict to, double factor, const double *restrict from,
                         size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        to[i] += factor * from[i];
}

static void add_outer(square *gram, double sign, const double *v, size_t rank)
{
    for (size_t b = 0; b < rank; b++)
        add_multiple(gram->at[b] + b, sign * v[b], v + b, rank - b);
}

/* Gaussian elimination, which needs no pivoting here. At this size a LAPACK call for each row
 * would spend longer on its lock than on the arithmetic. */
static void solve(square *gram, double *x, size_t rank)
{
    for (size_t b = 0; b < rank; b++) {
        const double *pivot = gram->at[b], inverse = 1 / pivot[b];
        for (size_t a = b + 1; a < rank; a++)
            add_multiple(gram->at[a] + a, -pivot[a] * inverse, pivot + a, rank - a);
        add_multiple(x + b + 1, -x[b] * inverse, pivot + b + 1, rank - b - 1);
    }
    for (size_t b = rank; b-- > 0;) {
        for (size_t a = b + 1; a < rank; a++)
            x[b] -= gram->at[b][a] * x[a];
        x[b] /= gram->at[b][b];
    }
}

/* `whole` is the penalised Gram matrix of a row with no gap. */
static void fill_row(const vfl_low_rank *model, const square *whole, vfl_gaps x, size_t row)
{
    const size_t rank = model->rank;
    double *cells = x.cells + row, u[VFL_MAX_RANK] = {0};
    square gram = *whole;

    for (size_t j = 0; j < x.columns; j++) {
        if (isnan(cells[j * x.rows]))
            add_outer(&gram, -1, model->factors + j * rank, rank);
        else
            add_multiple(u, cells[j * x.rows], model->factors + j * rank, rank);
    }
    solve(&gram, u, rank);
    for (size_t j = 0; j < x.columns; j++) {
        if (!isnan(cells[j * x.rows]))
            continue;
        double sum = 0;
        for (size_t k = 0; k < rank; k++)
            sum += u[k] * model->factors[j * rank + k];
        cells[j * x.rows] = sum;
    }
}

void vfl_impute_fill(const vfl_low_rank *model, vfl_gaps x)
{
    square whole = {{{0}}};

    for (size_t k = 0; k < model->rank; k++)
        whole.at[k][k] = model->ridge;
    for (size_t j = 0; j < x.columns; j++)
        add_outer(&whole, 1, model->factors + j * model->rank, model->rank);

#pragma omp parallel for schedule(dynamic, 256) if (x.rows > 1024)
    for (size_t row = 0; row < x.rows; row++) {
        bool gap = false;
        for (size_t j = 0; j < x.columns && !gap; j++)
            gap = isnan(x.cells[j * x.rows + row]);
        if (gap)
            fill_row(model, &whole, x, row);
    }
}

/* The squared error of filling in one more cell of each trial row. */
static double trial_error(const vfl_low_rank *model, vfl_gaps x, vfl_gaps trial)
{
    double error = 0;

    for (size_t j = 0; j < x.columns; j++)
        for (size_t i = 0; i < trial.rows; i++)
            trial.cells[j * trial.rows + i] =
                j == i % x.columns ? NAN : x.cells[j * x.rows + i * x.rows / trial.rows];
    vfl_impute_fill(model, trial);
    for (size_t i = 0; i < trial.rows; i++) {
        const size_t j = i % x.columns;
        const double miss =
            trial.cells[j * trial.rows + i] - x.cells[j * x.rows + i * x.rows / trial.rows];
        error += isnan(miss) ? 0 : miss * miss;
    }
    return error;
}

/* Where the columns say little about each other, this picks a ridge that leaves nearly the mean. */
static vfl_status choose_ridge(vfl_low_rank *model, vfl_gaps x, vfl_error *err)
{
    const vfl_gaps trial = {TRIAL_ROWS, x.columns, calloc(x.columns, TRIAL_ROWS * sizeof(double))};
    vfl_low_rank candidate = *model;
    double least = INFINITY;

    if (trial.cells == NULL)
        return vfl_no_memory(err);
    for (int power = 8; power >= -4; power--) {
        candidate.ridge = ldexp(1, power);
        const double error = trial_error(&candidate, x, trial);
        if (error < least) {
            least = error;
            model->ridge = candidate.ridge;
        }
    }
    free(trial.cells);
    return isfinite(least) ? VFL_OK : vfl_fail(err, VFL_ENUMERIC, "low-rank imputation diverged");
}

vfl_status vfl_descent_run(vfl_low_rank *model, size_t columns, const vfl_descent *descent,
                           const vfl_device *device, vfl_error *err)
{
    const vfl_impute_ops *ops = vfl_device_table(device, "vfl_gpu_impute", &vfl_cpu_impute);
    float *v = calloc(descent->tiles, VFL_TILE_FACTORS * sizeof *v);

    if (v == NULL)
        return vfl_no_memory(err);
    vfl_descent_start(v, descent->tiles, model->rank);
    const vfl_status status = ops->descend(v, descent, err);
    for (size_t j = 0; status == VFL_OK && j < columns; j++)
        for (size_t k = 0; k < model->rank; k++)
            model->factors[j * model->rank + k] = v[j * VFL_MAX_RANK + k];
    free(v);
    return status;
}

vfl_status vfl_impute_fit(vfl_low_rank *model, vfl_gaps x, const vfl_device *device, vfl_error *err)
{
    vfl_descent descent;
    vfl_status status = vfl_descent_prepare(&descent, x, err);

    if (status == VFL_OK)
        status = vfl_descent_run(model, x.columns, &descent, device, err);
    vfl_descent_free(&descent);
    return status == VFL_OK ? choose_ridge(model, x, err) : status;
}
