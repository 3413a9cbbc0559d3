#include "core/encode/partition.h"
#include "tests/support/harness.h"

#include <math.h>

#define MOST_ITEMS 9

/* Bit i of `cuts` ends a run after item i. -INFINITY if the runs break the rule. */
static double value_of(unsigned cuts, const vfl_events *items, size_t count,
                       vfl_partition_rule rule)
{
    vfl_events run = {0};
    double value = 0, rate_before = NAN;

    for (size_t i = 0; i < count; i++) {
        run = vfl_events_sum(run, items[i]);
        if (i + 1 < count && !(cuts >> i & 1))
            continue;
        const double rate = vfl_events_rate(run);
        if (cuts != 0 && (run.weight == 0 || run.weight < rule.least_weight))
            return -INFINITY;
        if ((rule.trend == VFL_SIGN_UP && rate <= rate_before) ||
            (rule.trend == VFL_SIGN_DOWN && rate >= rate_before))
            return -INFINITY;
        value += vfl_events_likelihood(run) - rule.price;
        rate_before = rate;
        run = (vfl_events){0};
    }
    return value;
}

START_TEST(no_other_division_is_better)
{
    for (size_t trial = 0; trial < 600; trial++) {
        const size_t count = 1 + test_random() % MOST_ITEMS;
        const vfl_partition_rule rule = {.least_weight = (double)(test_random() % 60),
                                         .price = (double)(test_random() % 4),
                                         .trend = (vfl_sign)(trial % 3)};
        vfl_events items[MOST_ITEMS];
        uint32_t first[MOST_ITEMS];
        double value = 0, best = -INFINITY;
        unsigned found = 0;

        for (size_t i = 0; i < count; i++) {
            items[i].weight = (double)(test_random() % 5 * 10);
            items[i].events = rint(test_uniform() * items[i].weight);
        }
        ck_assert(vfl_partition(first, &value, items, count, rule));
        for (size_t i = 1; i < count; i++)
            found |= (unsigned)(first[i] == i) << (i - 1);
        for (unsigned cuts = 0; cuts < 1U << (count - 1); cuts++)
            best = fmax(best, value_of(cuts, items, count, rule));
        ck_assert_double_eq_tol(value, best, 1e-9);
        ck_assert_double_eq_tol(value_of(found, items, count, rule), best, 1e-9);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, no_other_division_is_better);
}
