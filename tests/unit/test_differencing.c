/* The test of differencing, against every small combination of the sets. */
#include "core/privacy/differencing.h"
#include "tests/support/harness.h"

#define ROWS 200
#define DIVISIONS 3
#define SETS 6 /* two in each division */

/* The fewest rows, above none, that a combination with factors of -1, 0 and 1 involves. */
static size_t smallest_difference(const uint64_t *sets_of_row)
{
    size_t smallest = ROWS;

    for (unsigned choice = 0; choice < 2187; choice++) { /* 3 to the power of 1 + SETS */
        int factors[1 + SETS];
        size_t involved = 0;
        for (unsigned set = 0, rest = choice; set <= SETS; set++, rest /= 3)
            factors[set] = (int)(rest % 3) - 1;
        for (size_t i = 0; i < ROWS; i++) {
            int factor = factors[0];
            for (size_t d = 0; d < DIVISIONS; d++) {
                const uint8_t set = (uint8_t)(sets_of_row[i] >> 8 * d);
                factor += set != 0 ? factors[set] : 0;
            }
            involved += factor != 0;
        }
        if (involved > 0)
            smallest = vfl_min(smallest, involved);
    }
    return smallest;
}

/* Each division has the rows before one cut and those after another, so every cell is a stretch
 * between two cuts. */
START_TEST(what_passes_leaves_no_small_difference)
{
    size_t passed = 0, refused = 0;

    for (size_t trial = 0; trial < 120; trial++) {
        uint64_t sets_of_row[ROWS] = {0};
        bool safe = false;
        for (size_t d = 0; d < DIVISIONS; d++) {
            const size_t cut = (trial * (37 + 24 * d) + 61 * d) % ROWS;
            const size_t gap = (trial + d) % 4 == 0 ? trial % 45 : 0;
            for (size_t i = 0; i < ROWS; i++)
                if (i < cut || i >= cut + gap)
                    sets_of_row[i] |= (uint64_t)(2 * d + 1 + (i >= cut)) << 8 * d;
        }
        const vfl_row_sets sets = {.rows = ROWS, .sets_of_row = sets_of_row, .sets = SETS};
        OK(vfl_survives_differencing(&safe, &sets, &test_err));
        ck_assert(safe == (smallest_difference(sets_of_row) >= VFL_LEAST_PEOPLE));
        passed += safe;
        refused += !safe;
    }
    ck_assert(passed >= 10 && refused >= 10);
}

START_TEST(a_small_cell_that_nothing_isolates_is_allowed_and_people_are_counted_once)
{
    uint64_t sets_of_row[ROWS];
    uint32_t group[ROWS];
    vfl_row_sets sets = {.rows = ROWS, .sets_of_row = sets_of_row, .sets = 4};
    bool safe = false;

    for (uint32_t i = 0; i < ROWS; i++) {
        sets_of_row[i] = (i < 100 ? 1U : 2U) | (i < 50 || i >= 197 ? 3U : 4U) << 8;
        group[i] = i / 3;
    }
    OK(vfl_survives_differencing(&safe, &sets, &test_err));
    ck_assert(safe);
    sets.group = group;
    OK(vfl_survives_differencing(&safe, &sets, &test_err));
    ck_assert(!safe);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, what_passes_leaves_no_small_difference);
    tcase_add_test(tests,
                   a_small_cell_that_nothing_isolates_is_allowed_and_people_are_counted_once);
}
