/* Plans for products, carried out on plain integers, so that they can be large. */
#include "core/cipher/plan.h"
#include "tests/support/harness.h"

#include <math.h>

enum {
    ROWS = 100000,
    COLUMNS = 6
};

static uint64_t draw(size_t column)
{
    const uint64_t values[COLUMNS] = {
        test_random() >> 36,
        test_random() >> 16,
        test_random() % 1000 * 0x12345,
        test_random() % 32769 * 0x12345, /* as many non-zero values as one window can have */
        (uint64_t)(0x1p20 * exp(2 * test_normal())),
        test_random() % 20000 == 0 ? test_random() >> 20 : 0,
    };

    return values[column];
}

/* Gives the last stage's buckets, with sums mod 2^64 in place of products. */
static uint64_t *run_stages(vfl_arena *arena, const vfl_bucket_plan *plan, uint64_t *inputs)
{
    for (const vfl_plan_stage *stage = &plan->first; stage != NULL; stage = stage->next) {
        uint64_t *buckets = VFL_NEW(arena, uint64_t, stage->buckets);

        for (const vfl_window *w = stage->windows; w < stage->windows + stage->window_count; w++)
            for (size_t at = 0; at < w->count; at++)
                if (w->keys[at] != 0)
                    buckets[w->first_bucket + w->keys[at] - 1] += inputs[w->first_row + at];
        inputs = buckets;
    }
    return inputs;
}

START_TEST(plans_are_exact_within_any_budget)
{
    const size_t budget = (size_t[]){0, 6000, 1000000}[_i];
    vfl_arena arena = {0};
    vfl_exponents columns[COLUMNS];
    uint64_t *d = VFL_NEW(&arena, uint64_t, ROWS);
    uint64_t wanted[COLUMNS] = {0};
    vfl_bucket_plan *plan;

    for (size_t i = 0; i < ROWS; i++)
        d[i] = test_random();
    for (size_t j = 0; j < COLUMNS; j++) {
        uint64_t *values = VFL_NEW(&arena, uint64_t, ROWS);

        for (size_t i = 0; i < ROWS; i++) {
            values[i] = draw(j);
            wanted[j] += values[i] * d[i];
        }
        columns[j] = (vfl_exponents){ROWS, values, NULL};
    }
    OK(vfl_plan_new(&plan, columns, COLUMNS, ROWS, budget, &test_err));
    ck_assert_uint_le(plan->first.buckets, vfl_max(budget, (size_t)COLUMNS * VFL_EXPONENT_BITS));

    const uint64_t *buckets = run_stages(&arena, plan, d);
    for (size_t j = 0; j < COLUMNS; j++) {
        uint64_t sum = 0;

        for (size_t bit = 0; bit < plan->bits; bit++)
            if (plan->planes[j * plan->bits + bit] != 0)
                sum += buckets[plan->planes[j * plan->bits + bit] - 1] << bit;
        ck_assert_msg(sum == wanted[j], "column %zu, budget %zu", j, budget);
    }
    vfl_plan_free(plan);
    vfl_arena_free(&arena);
}
END_TEST

START_TEST(few_values_take_one_window_and_many_take_two)
{
    static uint64_t values[ROWS];
    const vfl_exponents column = {ROWS, values, NULL};
    vfl_bucket_plan *plan;

    for (size_t i = 0; i < ROWS; i++)
        values[i] = draw(_i == 0 ? 2 : 0);
    OK(vfl_plan_new(&plan, &column, 1, ROWS, 1000000, &test_err));
    ck_assert_uint_eq(plan->first.window_count, _i == 0 ? 1 : 2);
    vfl_plan_free(plan);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, plans_are_exact_within_any_budget, 0, 3);
    tcase_add_loop_test(tests, few_values_take_one_window_and_many_take_two, 0, 2);
}
