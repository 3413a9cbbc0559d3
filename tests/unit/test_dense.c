#include "core/base/arena.h"
#include "core/dense/cholesky.h"
#include "core/dense/dense.h"
#include "core/dense/indicators.h"
#include "core/dense/wide_product.h"
#include "tests/support/harness.h"
#include "tests/support/random_matrix.h"

#include <math.h>
#include <string.h>

/* Rows, dense columns and sparse columns. */
static const size_t shapes[][3] = {
    {1, 1, 0},    {7, 0, 0},     {0, 3, 0},     {50, 0, 5},
    {999, 27, 0}, {30011, 9, 4}, {300, 200, 3}, {270001, 2, 0},
};

static double *normals(vfl_arena *arena, size_t count)
{
    double *values = VFL_NEW(arena, double, count);

    for (size_t i = 0; i < count; i++)
        values[i] = test_normal();
    return values;
}

static void check_scores(vfl_dense *dense, vfl_arena *arena, const vfl_matrix *x,
                         const double *cells, size_t lanes, size_t first, size_t count)
{
    const size_t columns = vfl_matrix_columns(x);
    const double *w = normals(arena, lanes * columns);
    double *z = normals(arena, lanes * count);
    size_t wrong = 0;

    OK(vfl_dense_scores(dense, z, w, lanes, first, count, &test_err));
    for (size_t lane = 0; lane < lanes; lane++) {
        for (size_t i = 0; i < count; i++) {
            double sum = 0;
            for (size_t j = 0; j < columns; j++)
                sum += cells[j * x->rows + first + i] * w[lane * columns + j];
            wrong += !(fabs(sum - z[lane * count + i]) < 1e-11);
        }
    }
    ck_assert_msg(wrong == 0, "%zu wrong scores of %zu x %zu", wrong, x->rows, columns);
}

static void check_gram(vfl_dense *dense, vfl_arena *arena, const vfl_matrix *x, const double *cells,
                       const double *weights)
{
    const size_t columns = vfl_matrix_columns(x);
    double *gram = normals(arena, columns * columns);
    size_t wrong = 0;

    OK(vfl_dense_gram(dense, gram, weights, &test_err));
    for (size_t j = 0; j < columns; j++) {
        for (size_t k = 0; k < columns; k++) {
            double sum = 0;
            for (size_t i = 0; i < x->rows; i++)
                sum += cells[j * x->rows + i] * cells[k * x->rows + i] * (weights ? weights[i] : 1);
            wrong += !(fabs(sum - gram[j * columns + k]) <= 1e-11 * (double)x->rows);
        }
    }
    ck_assert_msg(wrong == 0, "%zu wrong Gram entries of %zu x %zu", wrong, x->rows, columns);
}

/* `kept` is the fraction of the matrix that may stay on a GPU. */
static void check_products(vfl_device_kind kind, double kept)
{
    const vfl_device *device = test_device(kind);

    for (size_t s = 0; device != NULL && s < VFL_COUNT(shapes); s++) {
        vfl_matrix x = test_design_matrix(shapes[s][0], shapes[s][1], shapes[s][2], 10);
        const size_t cell_count = x.rows * vfl_matrix_columns(&x);
        vfl_arena arena = {0};
        double *cells = VFL_NEW(&arena, double, cell_count);
        vfl_dense *dense = NULL;

        vfl_matrix_expand(&x, cells, 0, x.rows);
        OK(vfl_dense_open_within(&dense, device, &x, (size_t)(kept * 8 * (double)cell_count),
                                 &test_err));
        check_scores(dense, &arena, &x, cells, 1, 0, x.rows);
        check_scores(dense, &arena, &x, cells, 3, x.rows / 3, x.rows / 2);
        check_gram(dense, &arena, &x, cells, NULL);
        check_gram(dense, &arena, &x, cells, normals(&arena, x.rows));
        vfl_dense_close(dense);
        vfl_matrix_free(&x);
        vfl_arena_free(&arena);
    }
}

START_TEST(cpu_products_match_plain_loops)
{
    check_products(VFL_DEVICE_CPU, 1);
}

/* Each row of x must be the sum of its marks' effects, to the last bit. */
static void check_indicators(const vfl_matrix *x, vfl_arena *arena)
{
    const vfl_matrix *marks = &x->indicators->marks;
    const size_t columns = vfl_matrix_columns(x);
    double *cells = VFL_NEW(arena, double, (x->rows * columns));
    double *sums = VFL_NEW(arena, double, (x->rows * columns));
    vfl_dense *dense = NULL;
    size_t wrong = 0;

    vfl_matrix_expand(x, cells, 0, x->rows);
    for (size_t mark = 0; mark <= columns; mark++)
        for (size_t at = marks->start[mark]; at < marks->start[mark + 1]; at++)
            for (size_t j = 0; j < columns; j++)
                sums[j * x->rows + marks->row[at]] += x->indicators->effects[mark * columns + j];
    for (size_t at = 0; at < x->rows * columns; at++)
        wrong += sums[at] != cells[at];
    ck_assert_uint_eq(wrong, 0);
    OK(vfl_dense_open(&dense, VFL_CPU, x, &test_err));
    check_gram(dense, arena, x, cells, NULL);
    check_gram(dense, arena, x, cells, normals(arena, x->rows));
    vfl_dense_close(dense);
}

/* The second case has rows that are not used. Three runs of bins leave a row three marks, and the
 * intercept and the centres two more. */
START_TEST(bins_are_marks_times_effects)
{
    const size_t rows = 4099, columns = 1 + 3 * TEST_BIN_COLUMNS;
    const uint32_t some[] = {0, 63, 64, 700, 4098};
    vfl_matrix x = test_binned_matrix(rows, true, columns - 1), mapped, chosen;
    vfl_arena arena = {0};
    const double *map = normals(&arena, columns * columns);
    double *used = VFL_NEW(&arena, double, rows), *row = VFL_NEW(&arena, double, columns);

    for (size_t i = 0; i < rows; i++)
        used[i] = _i == 0 || i % 3 > 0;
    vfl_matrix_keep_rows(&x, used);
    vfl_matrix_quantise(&x);
    ck_assert(vfl_indicators_find(&x) && x.indicators != NULL);
    ck_assert_uint_le(x.indicators->marks.start[columns + 1], 5 * rows);
    check_indicators(&x, &arena);
    ck_assert(vfl_indicators_map(&mapped, &x, map));
    check_indicators(&mapped, &arena);
    for (size_t i = 0; i < rows; i += 97) {
        vfl_matrix_expand(&x, row, i, 1);
        for (size_t k = 0; k < columns; k++) {
            double sum = 0;
            for (size_t j = 0; j < columns; j++)
                sum += row[j] * map[j * columns + k];
            ck_assert_double_eq_tol(mapped.dense[k * rows + i], sum, 3 * VFL_MARK);
        }
    }
    ck_assert(vfl_indicators_select(&chosen, &mapped, some, VFL_COUNT(some)));
    check_indicators(&chosen, &arena);
    vfl_matrix_free(&chosen);
    vfl_matrix_free(&mapped);
    vfl_matrix_free(&x);
    vfl_arena_free(&arena);
}
END_TEST

START_TEST(one_other_value_leaves_no_indicators)
{
    vfl_matrix x = test_binned_matrix(4099, true, (size_t)3 * TEST_BIN_COLUMNS);

    *(_i ? &x.dense[4098] : &x.value[x.start[7] - 1]) += VFL_MARK;
    ck_assert(vfl_indicators_find(&x) && x.indicators == NULL);
    vfl_matrix_free(&x);
}
END_TEST

static vfl_u128 *wide_numbers(vfl_arena *arena, size_t count)
{
    vfl_u128 *numbers = VFL_NEW(arena, vfl_u128, count);

    for (size_t at = 0; at < count; at++)
        numbers[at] = at % 7 == 0 ? ~(vfl_u128)0 : (vfl_u128)test_random() << 64 | test_random();
    return numbers;
}

START_TEST(wide_products_wrap_as_plain_loops_do)
{
    const vfl_device *device = test_device(_i ? VFL_DEVICE_GPU : VFL_DEVICE_CPU);
    const size_t rows = 301, left = 37, right = 70;
    vfl_arena arena = {0};

    if (device == NULL)
        return;
    const vfl_wide_factors f = {rows, left, right, wide_numbers(&arena, rows * left),
                                wide_numbers(&arena, rows * right)};
    vfl_u128 *sums = wide_numbers(&arena, left * right),
             *expected = wide_numbers(&arena, left * right);
    memcpy(expected, sums, left * right * sizeof *sums);
    for (size_t at = 0; at < left * right; at++)
        for (size_t i = 0; i < rows; i++)
            expected[at] += f.left[at / right * rows + i] * f.right[at % right * rows + i];
    OK(vfl_add_wide_product(sums, device, f, &test_err));
    ck_assert_mem_eq(sums, expected, left * right * sizeof *sums);
    vfl_arena_free(&arena);
}
END_TEST

START_TEST(gpu_products_match_plain_loops)
{
    check_products(VFL_DEVICE_GPU, 100);
}

START_TEST(streamed_gpu_products_match_plain_loops)
{
    check_products(VFL_DEVICE_GPU, 0.5);
}

/* The Gram matrix of n columns of very different sizes. Every fifth, from column 3, is a sum of two
 * earlier ones, and column 1 is zero. */
static double *singular_gram(vfl_arena *arena, size_t n)
{
    vfl_matrix x = test_design_matrix(2 * n + 20, n, 0, 1);
    double *gram = normals(arena, n * n);
    vfl_dense *dense = NULL;

    for (size_t j = 1; j < n; j++) {
        for (size_t i = 0; i < x.rows; i++) {
            double *cell = &x.dense[j * x.rows + i];
            *cell = j % 5 == 3 ? *(cell - x.rows) - 3 * x.dense[i] : j == 1 ? 0 : *cell;
            *cell *= j % 5 == 4 ? 1e-8 : 1;
        }
    }
    OK(vfl_dense_open(&dense, test_device(VFL_DEVICE_CPU), &x, &test_err));
    OK(vfl_dense_gram(dense, gram, NULL, &test_err));
    vfl_dense_close(dense);
    vfl_matrix_free(&x);
    return gram;
}

START_TEST(cholesky_factors_and_inverts_the_independent_columns)
{
    static const size_t sizes[] = {0, 1, 9, 64, 150};
    const size_t n = sizes[_i];
    vfl_arena arena = {0};
    const double *gram = singular_gram(&arena, n);
    double *l = memcpy(normals(&arena, n * n), gram, n * n * sizeof *l);
    double *inverse = normals(&arena, n * n);
    double *first_column = VFL_NEW(&arena, double, n + 1);
    bool *collinear = VFL_NEW(&arena, bool, n);
    size_t wrong = 0;

    ck_assert_uint_eq(vfl_cholesky(l, n, collinear), (n + 1) / 5 + (n > 1));
    vfl_cholesky_invert(memcpy(inverse, l, n * n * sizeof *l), n, collinear);
    first_column[0] = 1;
    vfl_cholesky_solve(l, n, collinear, first_column);
    for (size_t i = 0; i < n; i++) {
        ck_assert(collinear[i] == (i % 5 == 3 || i == 1));
        wrong += !(fabs(first_column[i] - inverse[i]) <= 1e-9 * fabs(inverse[i]));
        for (size_t j = 0; j < n; j++) {
            const double size_i = sqrt(gram[i * n + i]);
            const double size_j = sqrt(gram[j * n + j]);
            double product = 0;
            double identity = 0;
            for (size_t k = 0; k < n; k++) {
                product += l[i * n + k] * l[j * n + k];
                identity += inverse[i * n + k] * gram[k * n + j];
            }
            if (collinear[i] || collinear[j])
                wrong += l[i * n + j] != (i == j) || inverse[i * n + j] != 0;
            else
                wrong += !(fabs(product - gram[i * n + j]) < 1e-12 * size_i * size_j &&
                           fabs(identity - (i == j)) < 1e-10 * size_j / size_i);
            wrong += j > i && l[i * n + j] != 0;
        }
    }
    ck_assert_uint_eq(wrong, 0);
    vfl_arena_free(&arena);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, cpu_products_match_plain_loops);
    tcase_add_loop_test(tests, wide_products_wrap_as_plain_loops_do, 0, 2);
    tcase_add_loop_test(tests, bins_are_marks_times_effects, 0, 2);
    tcase_add_loop_test(tests, one_other_value_leaves_no_indicators, 0, 2);
    tcase_add_test(tests, gpu_products_match_plain_loops);
    tcase_add_test(tests, streamed_gpu_products_match_plain_loops);
    tcase_add_loop_test(tests, cholesky_factors_and_inverts_the_independent_columns, 0, 5);
}
