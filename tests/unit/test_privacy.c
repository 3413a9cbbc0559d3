/* The noise, its calibration, the oblivious function, and the measures behind the guards. */
#include "core/base/student.h"
#include "core/curve/oprf.h"
#include "core/privacy/crowd.h"
#include "core/privacy/exposure.h"
#include "core/privacy/noise.h"
#include "core/privacy/tags.h"
#include "tests/support/harness.h"

#include <math.h>
#include <sodium.h>

#define DRAWS 20000
#define REACH 12

/* The deviations are the roots of theorem 8's equation, found with SciPy. */
START_TEST(the_calibration_is_the_analytic_one)
{
    static const double known[][3] = {
        {1, 1e-05, 3.730632}, {1, 1e-06, 4.224679}, {0.1, 1e-05, 30.749566}, {4, 1e-06, 1.193519}};

    for (size_t k = 0; k < VFL_COUNT(known); k++) {
        const double deviation = vfl_noise_deviation(known[k][0], known[k][1]);
        ck_assert_double_eq_tol(deviation, known[k][2], 1e-5);
        if (known[k][0] <= 1) /* where the classical bound holds */
            ck_assert_double_lt(deviation, sqrt(2 * log(1.25 / known[k][1])) / known[k][0]);
    }
}
END_TEST

START_TEST(small_draws_have_the_discrete_gaussian_s_chances)
{
    static int64_t draws[DRAWS];
    const double deviation = _i;
    double counts[2 * REACH + 1] = {0}, total = 0, statistic = 0, cells = 0;

    vfl_noise_draw(draws, DRAWS, (uint64_t)_i, (uint8_t[VFL_NOISE_SEED_BYTES]){(uint8_t)_i});
    for (size_t i = 0; i < DRAWS; i++)
        counts[llabs(draws[i]) < REACH ? draws[i] + REACH : 0]++;
    for (int x = -4 * REACH; x <= 4 * REACH; x++)
        total += exp(-x * x / (2 * deviation * deviation));
    for (int x = 1 - REACH; x < REACH; x++) {
        const double expected = DRAWS * exp(-x * x / (2 * deviation * deviation)) / total;
        statistic += expected > 5 ? pow(counts[x + REACH] - expected, 2) / expected : 0;
        cells += expected > 5;
    }
    ck_assert_double_lt(statistic, cells + 4 * sqrt(2 * cells));
}
END_TEST

START_TEST(large_draws_are_normal_and_follow_their_seed)
{
    static int64_t draws[DRAWS], again[2];
    double moments[5] = {0};

    vfl_noise_draw(draws, DRAWS, UINT64_C(1) << 40, (uint8_t[VFL_NOISE_SEED_BYTES]){1});
    for (size_t i = 0; i < DRAWS; i++)
        for (size_t k = 0; k < VFL_COUNT(moments); k++)
            moments[k] += pow(ldexp((double)draws[i], -40), (double)k) / DRAWS;
    ck_assert_double_eq_tol(moments[1], 0, 0.03);
    ck_assert_double_eq_tol(moments[2], 1, 0.04);
    ck_assert_double_eq_tol(moments[4], 3, 0.3);
    vfl_noise_draw(again, 1, UINT64_C(1) << 40, (uint8_t[VFL_NOISE_SEED_BYTES]){1});
    vfl_noise_draw(again + 1, 1, UINT64_C(1) << 40, (uint8_t[VFL_NOISE_SEED_BYTES]){2});
    ck_assert(again[0] == draws[0] && again[1] != draws[0]);
}
END_TEST

static void from_hex(void *out, size_t bytes, const char *text)
{
    ck_assert_int_eq(sodium_hex2bin(out, bytes, text, 2 * bytes, NULL, NULL, NULL), 0);
}

static void assert_hex(const void *bytes, const char *text)
{
    uint8_t expected[VFL_OPRF_BYTES];

    from_hex(expected, strlen(text) / 2, text);
    ck_assert_mem_eq(bytes, expected, strlen(text) / 2);
}

/* Appendix A.1.1. */
START_TEST(the_oblivious_function_gives_rfc_9497_s_vectors)
{
    static const char *const vectors[][4] = {
        {"00", "609a0ae68c15a3cf6903766461307e5c8bb2f95e7e6550e1ffa2dc99e412803c",
         "7ec6578ae5120958eb2db1745758ff379e77cb64fe77b0b2d8cc917ea0869c7e",
         "527759c3d9366f277d8c6020418d96bb393ba2afb20ff90df23fb7708264e2f3"
         "ab9135e3bd69955851de4b1f9fe8a0973396719b7912ba9ee8aa7d0b5e24bcf6"},
        {"5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a",
         "da27ef466870f5f15296299850aa088629945a17d1f5b7f5ff043f76b3c06418",
         "b4cbf5a4f1eeda5a63ce7b77c7d23f461db3fcab0dd28e4e17cecb5c90d02c25",
         "f4a74c9c592497375e796aa837e907b1a045d34306a749db9f34221f7e750cb4"
         "f2a6413a6bf6fa5e19ba6348eb673934a722a7ede2e7621306d18951e7cf2c73"}};
    const size_t length = strlen(vectors[_i][0]) / 2;
    uint8_t input[17], output[VFL_OPRF_BYTES];
    vfl_scalar key, blind;
    vfl_curve_point point;

    from_hex(&key, sizeof key, "5ebcea5ee37023ccb9fc2d2019f9d7737be85591ae8652ffa9ef0f4d37063b0e");
    from_hex(&blind, sizeof blind,
             "64d37aed22a27f5191de1c1d69fadb899d8862b58eb4220029e036ec4c1f6706");
    from_hex(input, length, vectors[_i][0]);
    ck_assert(vfl_oprf_blind(&point, &blind, input, length));
    assert_hex(&point, vectors[_i][1]);
    ck_assert(vfl_blind_points(&point, 1, &key));
    assert_hex(&point, vectors[_i][2]);
    ck_assert(vfl_oprf_finalize(output, &blind, input, length, &point));
    assert_hex(output, vectors[_i][3]);
    ck_assert(!vfl_oprf_finalize(output, &blind, input, length, &(vfl_curve_point){0}));
}
END_TEST

START_TEST(two_ordinary_columns_can_single_out_a_row)
{
    static double cells[200], weights[100];
    const vfl_matrix x = {100, 2, .dense = cells};
    size_t count = 0;

    for (size_t i = 0; i < 100; i++) {
        cells[i] = cells[100 + i] = test_normal();
        weights[i] = i == 50 ? 100 : 1;
    }
    OK(vfl_rows_singled_out(&count, &x, (vfl_span){0, 100}, NULL, &test_err));
    ck_assert_uint_eq(count, 0);
    OK(vfl_rows_singled_out(&count, &x, (vfl_span){0, 100}, weights, &test_err));
    ck_assert_uint_eq(count, 1);
    cells[107] += 0.01;
    OK(vfl_rows_singled_out(&count, &x, (vfl_span){0, 100}, NULL, &test_err));
    ck_assert_uint_eq(count, 1);
}
END_TEST

START_TEST(the_column_that_singles_out_a_row_is_found)
{
    static double cells[4][100];
    const vfl_matrix x = {100, 4, .dense = cells[0]};
    bool at_fault[4] = {false};
    size_t count = 0;

    for (size_t i = 0; i < 100; i++) {
        cells[0][i] = test_normal();
        cells[1][i] = cells[2][i] = test_normal();
        cells[3][i] = test_normal();
    }
    cells[2][7] += 0.01;
    OK(vfl_columns_at_fault(&count, at_fault, &x, (vfl_span){0, 100}, NULL, &test_err));
    ck_assert(count == 1 && !at_fault[0] && at_fault[1] != at_fault[2] && !at_fault[3]);
    cells[3][9] = 100;
    OK(vfl_columns_at_fault(&count, at_fault, &x, (vfl_span){0, 100}, NULL, &test_err));
    ck_assert(!at_fault[0] && at_fault[3]);
}
END_TEST

START_TEST(student_s_distribution_matches_its_tables)
{
    ck_assert_double_eq_tol(vfl_student_95(1), 12.7062, 1e-4);
    ck_assert_double_eq_tol(vfl_student_95(9), 2.2622, 1e-4);
    ck_assert_double_eq_tol(vfl_student_95(1e6), 1.96, 1e-4);
    ck_assert_double_eq_tol(vfl_student_tails(1, 1), 0.5, 1e-12);
    ck_assert_double_eq_tol(vfl_student_tails(-0.1, 2), 1 - 0.1 / sqrt(2.01), 1e-12);
}
END_TEST

/* Rows of 300 people, in months of falling size, with weights over four powers of ten. */
START_TEST(a_tag_is_of_twenty_people_and_keeps_the_totals)
{
    enum {
        COUNT = 600
    };
    const bool classes = _i % 2 == 0;
    double y[COUNT], weights[COUNT], expected[2] = {0}, tagged[2] = {0};
    uint8_t views[COUNT];
    uint32_t people[COUNT];
    vfl_arena arena = {0};
    vfl_tagging found;

    for (uint32_t i = 0; i < COUNT; i++) {
        y[i] = classes ? test_random() % 4 == 0 : floor((double)(test_random() % 30) / 7);
        weights[i] = pow(10, (double)(test_random() % 400) / 100);
        views[i] = (uint8_t)(VFL_FIRST_SLICE + (i >= 400) + (i >= 560) + (i >= 590));
        people[i] = i / 2;
    }
    y[7] = NAN;
    const vfl_tag_request request = {.target = {COUNT, y, weights, NULL},
                                     .view = views,
                                     .person = people,
                                     .classes = classes,
                                     .least_people = VFL_LEAST_PEOPLE};
    OK(vfl_tag_rows(&found, &arena, &request, &test_err));
    ck_assert_uint_eq(found.of_row[7], 0);
    ck_assert_uint_gt(found.count, 10);
    ck_assert(!found.lost[VFL_VIEW_JOINED] && !found.lost[VFL_FIRST_SLICE] &&
              found.lost[VFL_FIRST_SLICE + 3]);
    for (uint32_t number = 1; number < found.count; number++) {
        const vfl_tag tag = found.tags[number];
        size_t members = 0, last = SIZE_MAX;
        for (size_t i = 0; i < COUNT; i++) {
            if (found.of_row[i] != number)
                continue;
            members += people[i] != last;
            last = people[i];
            ck_assert(!classes || tag.y == y[i]);
            ck_assert(tag.view == views[i] || (found.lost[views[i]] && found.lost[tag.view]));
            expected[0] += weights[i];
            expected[1] += weights[i] * y[i];
            tagged[0] += tag.weight;
            tagged[1] += tag.weight * tag.y;
        }
        ck_assert_uint_ge(members, VFL_LEAST_PEOPLE);
    }
    ck_assert_double_eq_tol(tagged[0], expected[0], 1e-6);
    ck_assert_double_eq_tol(tagged[1], expected[1], 1e-6);

    /* 38 events, but of 19 people. */
    for (size_t i = 0; i < COUNT; i++)
        y[i] = i < 38;
    OK(vfl_tag_rows(&found, &arena, &request, &test_err));
    ck_assert(found.lost[VFL_VIEW_JOINED] == classes && (found.count == 1) == classes);
    vfl_arena_free(&arena);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_tag_is_of_twenty_people_and_keeps_the_totals, 0, 10);
    tcase_add_test(tests, the_calibration_is_the_analytic_one);
    tcase_add_loop_test(tests, small_draws_have_the_discrete_gaussian_s_chances, 1, 4);
    tcase_add_test(tests, large_draws_are_normal_and_follow_their_seed);
    tcase_add_loop_test(tests, the_oblivious_function_gives_rfc_9497_s_vectors, 0, 2);
    tcase_add_test(tests, two_ordinary_columns_can_single_out_a_row);
    tcase_add_test(tests, the_column_that_singles_out_a_row_is_found);
    tcase_add_test(tests, student_s_distribution_matches_its_tables);
}
