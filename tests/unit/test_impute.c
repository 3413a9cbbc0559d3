#include "core/impute/descent.h"
#include "core/table/columns.h"
#include "tests/support/harness.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    vfl_arena arena;
    double *truth;
    vfl_gaps x;
    vfl_low_rank model;
} problem;

static problem new_problem(size_t rows, size_t columns, size_t rank)
{
    problem p = {0};

    p.truth = VFL_NEW(&p.arena, double, rows *columns);
    p.x = (vfl_gaps){rows, columns, VFL_NEW(&p.arena, double, rows *columns)};
    p.model = (vfl_low_rank){rank, 0, VFL_NEW(&p.arena, double, rank *columns)};
    ck_assert(!p.arena.failed);
    return p;
}

/* Hide a fifth of the cells, and standardise each column by the rest. */
static void hide(problem *p)
{
    for (size_t j = 0; j < p->x.columns; j++) {
        double *truth = p->truth + j * p->x.rows, *cells = p->x.cells + j * p->x.rows;
        double count = 0, sum = 0, squares = 0;
        for (size_t i = 0; i < p->x.rows; i++) {
            cells[i] = test_uniform() < 0.2 ? NAN : 0;
            count += !isnan(cells[i]);
            sum += isnan(cells[i]) ? 0 : truth[i];
            squares += isnan(cells[i]) ? 0 : truth[i] * truth[i];
        }
        for (size_t i = 0; i < p->x.rows; i++) {
            truth[i] = (truth[i] - sum / count) / sqrt(squares / count - pow(sum / count, 2));
            cells[i] += truth[i];
        }
    }
}

/* Three factors, and noise of this deviation. */
static problem synthetic(size_t rows, size_t columns, size_t rank, double noise)
{
    problem p = new_problem(rows, columns, rank);

    for (size_t i = 0; i < rows; i++) {
        const double u[] = {test_normal(), test_normal(), test_normal()};
        for (size_t j = 0; j < columns; j++)
            p.truth[j * rows + i] = u[0] * sin((double)j) + u[1] * cos((double)j) +
                                    u[2] * sin(2.0 * (double)j) + noise * test_normal();
    }
    hide(&p);
    return p;
}

/* The RMSE on the hidden cells, over that of the mean. The problem is used up. */
static double error_ratio(problem *p, const vfl_device *device)
{
    const size_t cells = p->x.rows * p->x.columns;
    double mean_error = 0, error = 0;

    for (size_t i = 0; i < cells; i++)
        mean_error += isnan(p->x.cells[i]) ? p->truth[i] * p->truth[i] : 0;
    OK(vfl_impute_fit(&p->model, p->x, device, &test_err));
    vfl_impute_fill(&p->model, p->x);
    for (size_t i = 0; i < cells; i++)
        error += pow(p->x.cells[i] - p->truth[i], 2);
    vfl_arena_free(&p->arena);
    return sqrt(error / mean_error);
}

static const vfl_device_kind devices[] = {VFL_DEVICE_CPU, VFL_DEVICE_GPU};

static double breast_ratio(const char *path, const char *label, const vfl_device *device)
{
    const size_t first = label != NULL ? 2 : 1;
    vfl_notes notes = {0};
    vfl_table *table = NULL;

    OK(vfl_table_read(&table, path, &(vfl_table_options){.label = label}, &notes, &test_err));
    const size_t columns = table->column_count - first;
    problem p = new_problem(table->rows, columns, columns);
    for (size_t j = 0; j < columns; j++)
        memcpy(p.truth + j * table->rows, vfl_column_numbers(&table->columns[first + j]),
               table->rows * sizeof(double));
    vfl_table_free(table);
    vfl_notes_free(&notes);
    hide(&p);
    return error_ratio(&p, device);
}

START_TEST(beats_the_mean_on_breast)
{
    const vfl_device *device = test_device(devices[_i]);

    if (device == NULL)
        return;
    const double guest = breast_ratio("datasets/breast_guest.csv", "y", device);
    const double host = breast_ratio("datasets/breast_host.csv", NULL, device);
    printf("breast on the %s, RMSE over the mean's: guest %.3f, host %.3f\n",
           vfl_device_name(device), guest, host);
    ck_assert_double_lt(guest, 0.65);
    ck_assert_double_lt(host, 0.65);
}

START_TEST(finds_a_low_rank)
{
    const vfl_device *device = test_device(devices[_i]);

    if (device == NULL)
        return;
    problem p = synthetic(700, 40, 4, 0.1);
    ck_assert_double_lt(error_ratio(&p, device), 0.15);
}

START_TEST(unrelated_columns_get_about_the_mean)
{
    problem p = synthetic(2000, 12, 3, 1e3);

    ck_assert_double_lt(error_ratio(&p, test_device(VFL_DEVICE_CPU)), 1.05);
}

/* The second band has no cell in the second tile, and the third tile has none at all. */
static problem with_empty_blocks(void)
{
    problem p = synthetic(600, 70, VFL_MAX_RANK, 0.3);

    for (size_t j = 32; j < 70; j++)
        for (size_t i = 0; i < 600; i++)
            if (j >= 64 || i / VFL_BAND_ROWS == 1)
                p.x.cells[j * 600 + i] = NAN;
    p.x.cells[5] = 1e6; /* an outlier */
    return p;
}

START_TEST(empty_blocks_are_not_listed)
{
    problem p = with_empty_blocks();
    vfl_descent descent;

    OK(vfl_descent_prepare(&descent, p.x, &test_err));
    for (size_t i = 0; i < 4; i++)
        ck_assert_uint_eq(descent.first_block[i], ((size_t[]){0, 3, 5, 5})[i]);
    for (size_t i = 0; i < 5; i++)
        ck_assert_uint_eq(descent.band[i], ((uint32_t[]){0, 1, 2, 0, 2})[i]);
    vfl_descent_free(&descent);
    vfl_arena_free(&p.arena);
}

START_TEST(devices_agree)
{
    const vfl_device *gpu = test_device(VFL_DEVICE_GPU);

    if (gpu == NULL)
        return;
    problem p = with_empty_blocks();
    vfl_low_rank other = {VFL_MAX_RANK, 0, VFL_NEW(&p.arena, double, 70 * VFL_MAX_RANK)};
    OK(vfl_impute_fit(&p.model, p.x, test_device(VFL_DEVICE_CPU), &test_err));
    OK(vfl_impute_fit(&other, p.x, gpu, &test_err));
    for (size_t i = 0; i < (size_t)70 * VFL_MAX_RANK; i++)
        ck_assert_double_eq_tol(other.factors[i], p.model.factors[i], 2e-3);
    vfl_arena_free(&p.arena);
}

/* With v = (1, 2, 3) and a ridge of 1, u = (1 * 2 + 3 * 3) / (1 + 9 + 1) = 1. */
START_TEST(a_row_is_filled_by_ridge_regression)
{
    double factors[] = {1, 2, 3}, cells[] = {2, NAN, NAN, NAN, 3, NAN};

    vfl_impute_fill(&(vfl_low_rank){1, 1, factors}, (vfl_gaps){2, 3, cells});
    for (size_t i = 0; i < VFL_COUNT(cells); i++)
        ck_assert_double_eq_tol(cells[i], ((double[]){2, 0, 2, 0, 3, 0})[i], 1e-12);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, beats_the_mean_on_breast, 0, VFL_COUNT(devices));
    tcase_add_loop_test(tests, finds_a_low_rank, 0, VFL_COUNT(devices));
    tcase_add_test(tests, unrelated_columns_get_about_the_mean);
    tcase_add_test(tests, empty_blocks_are_not_listed);
    tcase_add_test(tests, devices_agree);
    tcase_add_test(tests, a_row_is_filled_by_ridge_regression);
}
