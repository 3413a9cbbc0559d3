#include "core/dense/dense.h"
#include "core/solver/basis.h"
#include "core/solver/vector.h"
#include "tests/support/harness.h"
#include "tests/support/random_matrix.h"

#include <stdlib.h>

#define LEVELS ((size_t)400)
#define ROWS (3 * LEVELS)
#define DENSE ((size_t)2)
#define SIZE (DENSE + LEVELS - 1)
#define MOST_FLAT 4

/* Two numbers, and a standardised flag for each level of one category but its base. */
static vfl_matrix with_a_category(void)
{
    vfl_matrix x = test_design_matrix(ROWS, DENSE, LEVELS - 1, 1);
    const double share = 1.0 / LEVELS, value = 1 / sqrt(share * (1 - share));

    for (size_t k = 0, at = 0; k < LEVELS - 1; x.start[++k] = at) {
        x.centre[k] = share * value;
        for (size_t i = k; i < ROWS; i += LEVELS, at++) {
            x.row[at] = (uint32_t)i;
            x.value[at] = value;
        }
    }
    return x;
}

static vfl_basis_recipe recipe_for(const vfl_matrix *x, vfl_arena *arena, double ridge)
{
    double *gram = VFL_NEW(arena, double, (SIZE * SIZE));
    vfl_dense *dense = NULL;

    OK(vfl_dense_open(&dense, VFL_CPU, x, &test_err));
    OK(vfl_dense_gram(dense, gram, NULL, &test_err));
    vfl_dense_close(dense);
    return (vfl_basis_recipe){.gram = gram,
                              .signs = VFL_NEW(arena, vfl_sign, SIZE),
                              .size = SIZE,
                              .scale = 1.0 / ROWS,
                              .ridge = ridge,
                              .later_blocks = vfl_blocks_for(x).later};
}

START_TEST(only_a_wide_sparse_matrix_gets_blocks)
{
    const size_t shapes[][3] = {{200, 500, 0}, {400, 2, 0}, {400, 2000, 5}};

    for (size_t k = 0; k < VFL_COUNT(shapes); k++) {
        vfl_matrix x = test_design_matrix(4000, DENSE, shapes[k][0], shapes[k][1]);
        ck_assert_uint_eq(vfl_blocks_for(&x).later, shapes[k][2]);
        vfl_matrix_free(&x);
    }
}
END_TEST

START_TEST(the_product_is_the_dense_one_and_stays_sparse)
{
    vfl_matrix x = with_a_category(), u;
    const vfl_blocks blocks = vfl_blocks_for(&x);
    vfl_arena arena = {0};
    vfl_basis basis;
    double row[SIZE], expected[SIZE], found[SIZE];

    OK(vfl_basis_make(&basis, &arena, recipe_for(&x, &arena, 0.1), &test_err));
    ck_assert(vfl_matrix_in_blocks(&u, &x, basis.map, blocks));
    ck_assert_uint_eq(ROWS * u.dense_columns + u.start[u.sparse_columns],
                      vfl_blocks_stored(blocks, &x));
    ck_assert_uint_lt(vfl_blocks_stored(blocks, &x), ROWS * SIZE / 2);
    for (size_t i = 0; i < ROWS; i += 7) {
        vfl_matrix_expand(&x, row, i, 1);
        vfl_basis_hide(&basis, expected, row);
        vfl_matrix_expand(&u, found, i, 1);
        vfl_add_scaled(found, -1, expected, SIZE);
        ck_assert_double_lt(vfl_norm_max(found, SIZE), 1e-12);
    }
    vfl_matrix_free(&x);
    vfl_matrix_free(&u);
    vfl_arena_free(&arena);
}
END_TEST

START_TEST(all_the_levels_together_are_the_flat_direction)
{
    vfl_matrix x = with_a_category();
    vfl_arena arena = {0};
    vfl_basis_recipe recipe = recipe_for(&x, &arena, 0);
    vfl_basis basis;
    double flat[MOST_FLAT * SIZE], step[SIZE];
    size_t count = 0;

    OK(vfl_basis_make(&basis, &arena, recipe, &test_err));
    OK(vfl_basis_flat_directions(flat, &count, MOST_FLAT, &basis, recipe, &test_err));
    ck_assert_uint_eq(count, 1);
    vfl_basis_restore(&basis, step, flat);
    for (size_t j = DENSE; j < SIZE; j++)
        ck_assert_double_eq_tol(step[j] / step[SIZE - 1], 1, 0.02);
    /* It is long enough to make up for its small curvature. */
    ck_assert_double_eq_tol(vfl_quadratic(recipe.gram, step, SIZE) / ROWS, 1, 0.01);
    OK(vfl_basis_flat_directions(flat, &count, 0, &basis, recipe, &test_err));
    ck_assert_uint_eq(count, SIZE_MAX);
    vfl_matrix_free(&x);
    vfl_arena_free(&arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, only_a_wide_sparse_matrix_gets_blocks);
    tcase_add_test(tests, the_product_is_the_dense_one_and_stays_sparse);
    tcase_add_test(tests, all_the_levels_together_are_the_flat_direction);
}
