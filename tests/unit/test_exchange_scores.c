/* The hosts' scores, the sample and the range. */
#include "core/solver/vector.h"
#include "fl/mpc/range.h"
#include "fl/mpc/sample.h"
#include "fl/mpc/scores.h"
#include "tests/support/exchanges.h"

#include <stdlib.h>

static void check_scores(test_plan plan)
{
    federation *f = start(plan, 3, 0);
    bool alike = false;

    assert_scores(f, ask_scores(f, VFL_ALL_ROWS, 1));
    for (uint32_t batch = 0; batch < 3; batch++) {
        assert_scores(f, ask_scores(f, batch, pow(100, batch) / 100));
        ck_assert_uint_eq(f->guest->rows.span.first,
                          vfl_span_part((vfl_span){0, ROWS}, batch, 3).first);
    }
    OK(vfl_ask_sample(&alike, f->guest, ROWS / 2, &test_err));
    assert_scores(f, ask_scores(f, VFL_THE_SAMPLE, 1));
    ck_assert_uint_eq(session_rows(f), ROWS / 2);

    double *v = normals(f, all_columns(f), 1);
    OK(vfl_ask_design(f->guest, test_design(f, VFL_VALIDATION, 1, 0), &test_err));
    OK(vfl_ask_scores(f->guest, VFL_VALIDATION, VFL_ALL_ROWS, v, &test_err));
    assert_scores(f, v);
    finish(f);
}

START_TEST(scores_of_every_part)
{
    check_scores(plan_of(_i, closed, opened));
    check_scores(plan_of(_i, opened, (test_host){0}));
}
END_TEST

/* The penalty rows, which are dense, start in a ciphertext of sparse rows. */
START_TEST(scores_of_a_sparse_host)
{
    test_plan plan = plan_of(true, (test_host){.dense = 2, .sparse = 10, .closed = true}, opened);

    plan.rare = true;
    check_scores(plan);
    federation *f = start(plan, 1, 0);
    const double *v = ask_scores(f, VFL_ALL_ROWS, 1);
    assert_scores(f, v);
    for (size_t j = 0; j < 12; j++) {
        double expected = 0;
        for (size_t k = 0; k < 12; k++)
            expected += penalty_entry(f, VFL_FIRST_HOST, j, k) * v[k];
        assert_near(shared_score(f, ROWS + j), expected, 1e-6);
    }
    finish(f);
}
END_TEST

/* With an arbiter, a host of over 1,024 columns uses packed rows too. */
START_TEST(scores_of_a_wide_host)
{
    test_plan plan = plan_of(_i, (test_host){.sparse = 1030}, closed);

    plan.rows = 12;
    federation *f = start(plan, 1, 0);
    ck_assert_ptr_null(f->guest->designs[VFL_TRAINING].masked[VFL_FIRST_HOST]);
    const double *v = ask_scores(f, VFL_ALL_ROWS, 0.1);
    await_scores(f);
    assert_bytes(f, "wide scores", (1030 + 12) * CIPHERTEXT);
    assert_scores(f, v);
    finish(f);
}
END_TEST

/* A closed host has a further row for each column. Ten rows are packed in a ciphertext. */
START_TEST(scores_cost_their_bytes_and_have_fresh_shares)
{
    const size_t rows = ROWS + 3, public_key = 3 * 1024 / 8;
    federation *f = test_federate(plan_of(_i, closed, (test_host){0}));
    vfl_i128 first[ROWS];

    OK(vfl_ask_design(f->guest, test_design(f, VFL_TRAINING, 1, 0), &test_err));
    assert_bytes(f, "design", _i ? public_key : rows * 3 * 16);
    const double *v = ask_scores(f, VFL_ALL_ROWS, 1);
    await_scores(f);
    assert_bytes(f, "scores",
                 _i ? (3 * 10 + vfl_ceil_div(rows, 10)) * CIPHERTEXT : (size_t)3 * 16 + rows * 12);
    memcpy(first, f->guest->scores, sizeof first);
    OK(vfl_ask_scores(f->guest, VFL_TRAINING, VFL_ALL_ROWS, v, &test_err));
    await_scores(f);
    for (size_t i = 0; i < ROWS; i++)
        ck_assert(fabs((double)(f->guest->scores[i] - first[i])) > 0x1p36);
    finish(f);
}
END_TEST

/* The host's only column is 0 but for one row, which no sample has in its due share. */
START_TEST(a_sample_is_judged_by_every_party)
{
    test_plan plan = plan_of(_i, (test_host){.dense = 1}, closed);
    bool alike = false;

    plan.rows = 400;
    federation *f = start(plan, 1, 0);
    OK(vfl_ask_sample(&alike, f->guest, 200, &test_err));
    assert_bytes(f, "sample", 0);
    ck_assert(alike);
    memset(f->x[VFL_FIRST_HOST].dense + 1, 0, 399 * sizeof(double));
    OK(vfl_ask_design(f->guest, test_design(f, VFL_TRAINING, 1, 0), &test_err));
    OK(vfl_ask_sample(&alike, f->guest, 100, &test_err));
    ck_assert(!alike);
    finish(f);
}
END_TEST

static bool range_holds(federation *f, double range, uint32_t options)
{
    bool holds = false;

    OK(vfl_ask_range(&holds, f->guest, (uint32_t)range, options, &test_err));
    return holds;
}

START_TEST(the_range_test_sees_one_row_beyond)
{
    federation *f = start(plan_of(_i, closed, opened), 1, 0);

    for (int power = -1; power < 6; power++) {
        const double *v = ask_scores(f, VFL_ALL_ROWS, (power % 2 ? 3 : -3) * pow(8, power));
        const double largest = largest_score(f, v);
        ck_assert(range_holds(f, VFL_MAX_SCORE_RANGE, 0));
        settle(f);
        ck_assert(range_holds(f, floor(largest / 0.86) + 1, 0));
        assert_budget(f, "range", 24, 24);
        ck_assert(largest < 1 || !range_holds(f, floor(largest * 64 / 63), 0));
        ck_assert(largest < 1 || !range_holds(f, 1, 0));
    }
    finish(f);
}
END_TEST

START_TEST(the_search_finds_a_close_range)
{
    static const double sizes[] = {0, 0.3, 3, 4, 300, 2, 3e4};
    federation *f = start(plan_of(_i, closed, opened), 1, 0);
    uint32_t range = 0;

    for (size_t k = 0; k < VFL_COUNT(sizes); k++) {
        const double *v = ask_scores(f, VFL_ALL_ROWS, sizes[k]);
        const double largest = largest_score(f, v);
        OK(vfl_find_range(&range, f->guest, v, &test_err));
        ck_assert_double_ge(vfl_loose_range(f->guest->design, v), largest);
        ck_assert_double_gt(range, largest);
        ck_assert_double_le(range, 8 + 3 * largest);
    }
    OK(vfl_find_range(&range, f->guest, ask_scores(f, VFL_ALL_ROWS, 1e7), &test_err));
    ck_assert_uint_eq(range, 0);
    finish(f);
}
END_TEST

/* The coefficients wander by steps of every size, and then settle as a fit's do. */
START_TEST(short_steps_need_no_test)
{
    test_plan plan = plan_of(_i % 2, closed, opened);
    uint32_t range = 0;
    size_t untested = 0;

    plan.rows = _i < 2 ? ROWS : 4096;
    federation *f = start(plan, 1, 0);
    double *v = normals(f, all_columns(f), 4);
    for (int step = 0; step < 24; step++) {
        const double size = step < 16 ? pow(10, -(step % 4)) : 1e-4;
        vfl_add_scaled(v, 1, normals(f, all_columns(f), size), all_columns(f));
        OK(vfl_ask_scores(f->guest, VFL_TRAINING, VFL_ALL_ROWS, v, &test_err));
        await_scores(f);
        settle(f);
        OK(vfl_find_range(&range, f->guest, v, &test_err));
        ck_assert_double_gt(range, largest_score(f, v));
        ck_assert_double_le(range, 8 + 3 * largest_score(f, v));
        untested += settle(f) == 0 && step >= 20;
    }
    ck_assert_uint_eq(untested, 4);
    finish(f);
}
END_TEST

/* The last row is far out in the first host's first column. */
START_TEST(the_tails_bound_every_row)
{
    test_plan plan = plan_of(_i, (test_host){.dense = 2, .closed = true}, opened);
    const double v[MOST] = {1, 0.5, 0.25, -0.5, 0.25};
    uint32_t range = 0;

    plan.rows = 4096;
    federation *f = test_federate(plan);
    f->x[VFL_FIRST_HOST].dense[4095] = f->cells[VFL_FIRST_HOST][4095] = -40;
    OK(vfl_ask_design(f->guest, test_design(f, VFL_TRAINING, 1, 0), &test_err));
    OK(vfl_ask_scores(f->guest, VFL_TRAINING, VFL_ALL_ROWS, v, &test_err));
    assert_scores(f, v);
    ck_assert_uint_eq(vfl_session_tail_rows(f->guest), 64 * (f->parties - VFL_FIRST_HOST));
    ck_assert(range_holds(f, 50, VFL_TAIL));
    ck_assert(!range_holds(f, 37, VFL_TAIL));
    settle(f);
    OK(vfl_find_range(&range, f->guest, v, &test_err));
    assert_budget(f, "tails", 150, 90);
    ck_assert_double_gt(range, largest_score(f, v));
    ck_assert_uint_le(range, 64);
    finish(f);
}
END_TEST

START_TEST(the_lattice_cipher_does_the_same)
{
    repeat_on_lattices(scores_of_every_part, 2);
    repeat_on_lattices(scores_of_a_sparse_host, 1);
}
END_TEST

START_TEST(a_gpu_does_the_same)
{
    check_on_gpu(check_scores);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, use_paillier, NULL);
    tcase_add_loop_test(tests, scores_of_every_part, 0, 2);
    tcase_add_test(tests, scores_of_a_sparse_host);
    tcase_add_loop_test(tests, scores_of_a_wide_host, 0, 2);
    tcase_add_loop_test(tests, scores_cost_their_bytes_and_have_fresh_shares, 0, 2);
    tcase_add_loop_test(tests, a_sample_is_judged_by_every_party, 0, 2);
    tcase_add_loop_test(tests, the_range_test_sees_one_row_beyond, 0, 2);
    tcase_add_loop_test(tests, the_search_finds_a_close_range, 0, 2);
    tcase_add_loop_test(tests, short_steps_need_no_test, 0, 4);
    tcase_add_loop_test(tests, the_tails_bound_every_row, 0, 2);
    tcase_add_test(tests, the_lattice_cipher_does_the_same);
    tcase_add_test(tests, a_gpu_does_the_same);
}
