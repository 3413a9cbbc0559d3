#include "tests/support/transfers.h"

#include <math.h>

test_transfers test_transfers_open(void)
{
    test_transfers two = {0};
    vfl_curve_point offer;
    vfl_base_reply reply;
    vfl_base_trees trees;

    OK(vfl_extension_offer(&two.chooser, &offer, &test_err));
    OK(vfl_extension_reply(&two.holder, &reply, &offer, &test_err));
    OK(vfl_extension_grow(two.chooser, &trees, &reply, &test_err));
    vfl_extension_finish(two.holder, &trees);
    return two;
}

void test_transfers_close(test_transfers *two)
{
    vfl_extension_free(two->holder);
    vfl_extension_free(two->chooser);
    vfl_arena_free(&two->arena);
}

void test_transfers_run(test_transfers *two, const vfl_steps *holder, const vfl_steps *chooser,
                        size_t count)
{
    const vfl_steps_rows rows = {0, count, two->block};
    const size_t values = vfl_steps_blocks(holder, count) * VFL_BLOCK;
    vfl_u128 *keys = VFL_NEW(&two->arena, vfl_u128, values);

    two->request = VFL_NEW(&two->arena, vfl_u128, values);
    two->answer = VFL_NEW(&two->arena, uint8_t, (count * vfl_steps_bytes(holder) + 16));
    two->block += values / VFL_BLOCK;
    ck_assert(vfl_steps_ask(chooser, two->chooser, two->request, keys, rows));
    ck_assert(vfl_steps_answer(holder, two->holder, two->answer, two->request, rows));
    ck_assert(vfl_steps_end(chooser, two->chooser, two->answer, keys, rows));
}

void test_assert_uniform(const void *items, size_t count, size_t size)
{
    for (size_t bit = 0; bit < 8 * size; bit++) {
        double ones = 0;
        for (size_t i = 0; i < count; i++)
            ones += ((const uint8_t *)items)[i * size + bit / 8] >> bit % 8 & 1;
        ck_assert_double_eq_tol(ones, (double)count / 2, 3.5 * sqrt((double)count));
    }
}
