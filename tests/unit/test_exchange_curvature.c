/* Gram matrices, Hessians, Newton's steps and variances. */
#include "core/solver/vector.h"
#include "fl/mpc/curvature.h"
#include "fl/mpc/sample.h"
#include "tests/support/exchanges.h"

#include <stdlib.h>

typedef double matrix[MOST][MOST];

/* A row of the columns on which a matrix is found: as served, or in every party's secret basis. */
static void row_of(double *u, const federation *f, size_t row, bool hidden)
{
    for (size_t party = VFL_GUEST; party < f->parties; party++) {
        const size_t first = columns_before(f, party), size = columns_of(f, party);
        for (size_t k = 0; k < size; k++) {
            u[first + k] = hidden && !is_closed(f, party) ? 0 : cell(f, row, first + k);
            for (size_t j = 0; j < size && hidden && !is_closed(f, party); j++)
                u[first + k] += cell(f, row, first + j) * f->basis[party][j * size + k];
        }
    }
}

/* The sum of weight * u u' over a part; with `people`, u is each person's sum of weight * u. */
static void sum_squares(matrix out, const federation *f, uint32_t part, const double *weights,
                        bool hidden, bool people)
{
    const size_t size = all_columns(f), run = people ? vfl_max(f->plan.person_rows, 1) : 1;
    vfl_subset rows;

    memset(out, 0, sizeof(matrix));
    vfl_design_subset(&rows, &f->guest->designs[VFL_TRAINING], part);
    for (size_t first = 0; first < rows.span.count; first += run) {
        double u[MOST] = {0}, sum[MOST] = {0};
        for (size_t i = first; i < first + run; i++) {
            row_of(u, f, vfl_subset_row(&rows, i), hidden);
            vfl_add_scaled(sum, weights != NULL ? weights[i] : 1, u, size);
        }
        for (size_t j = 0; j < size; j++)
            vfl_add_scaled(out[j], sum[j], people ? sum : u, size);
    }
}

static void assert_matrix(const federation *f, const double *found, matrix expected)
{
    const size_t size = all_columns(f);

    for (size_t at = 0; at < size * size; at++)
        assert_near(found[at], expected[at / size][at % size], 1e-3);
}

/* Between two parties, the guest's u is its own columns. Its penalty is that of the hosts. */
static vfl_curvature_task closed_task(federation *f, matrix hessian, const double *weights)
{
    const size_t own = columns_of(f, VFL_GUEST);
    double *own_penalty = test_numbers(f, own * own);
    const double weight = 2.5;

    for (size_t at = 0; at < own * own && f->plan.two_party; at++)
        f->basis[VFL_GUEST][at] = at % (own + 1) == 0;
    sum_squares(hessian, f, VFL_ALL_ROWS, weights, true, false);
    for (size_t party = VFL_GUEST; party < f->parties; party++) {
        const size_t first = columns_before(f, party), size = columns_of(f, party);
        for (size_t at = 0; at < size * size; at++)
            hessian[first + at / size][first + at % size] +=
                weight * penalty_entry(f, party, at / size, at % size);
    }
    for (size_t at = 0; at < own * own; at++)
        own_penalty[at] = weight * penalty_entry(f, VFL_GUEST, at / own, at % own);
    return (vfl_curvature_task){.part = VFL_ALL_ROWS,
                                .weighted = weights != NULL,
                                .map = f->basis[VFL_GUEST],
                                .own_penalty = own_penalty,
                                .penalty = weight};
}

/* By Gauss and Seidel, which suits these well-conditioned matrices. */
static void solve(double *out, const federation *f, matrix a, const double *b)
{
    const size_t size = all_columns(f);

    memset(out, 0, size * sizeof *out);
    for (size_t step = 0; step < 500 * size; step++) {
        const size_t j = step % size;
        out[j] += (b[j] - vfl_dot(a[j], out, size)) / a[j][j];
    }
}

static const double *ask_slopes(federation *f, uint32_t part)
{
    ask_link(f, part, (link_case){.shape = VFL_SHAPE_SLOPE, .factor = 3});
    return shared_links(f, false);
}

START_TEST(open_hosts_give_the_matrix)
{
    federation *f = start(plan_of(_i, opened, (test_host){.dense = 2}), 2, VFL_WITH_SUMS);
    const uint32_t parts[] = {VFL_ALL_ROWS, VFL_THE_SAMPLE};
    double found[MOST * MOST];
    matrix expected;
    bool alike = false;

    OK(vfl_ask_sample(&alike, f->guest, ROWS / 2, &test_err));
    for (size_t k = 0; k < (_i ? 2 : 4); k++) {
        const vfl_curvature_task task = {.part = parts[k % 2], .weighted = k >= 2};
        const double *weights = task.weighted ? ask_slopes(f, task.part) : NULL;
        settle(f);
        OK(vfl_ask_open_curvature(found, f->guest, &task, &test_err));
        assert_budget(f, "open curvature", 85, 2);
        sum_squares(expected, f, task.part, weights, false, false);
        assert_matrix(f, found, expected);
    }
    finish(f);
}
END_TEST

/* With an arbiter, the Gram matrix and then the Hessian. Last, the Hessian between two parties. */
START_TEST(closed_hosts_give_newtons_step)
{
    const bool two_party = _i == 2;
    federation *f = start(plan_of(two_party, closed, opened), 1, 0);
    const double unit = 1.0 / ROWS, *gradient = normals(f, MOST, 1);
    double least = 0, null[MOST], step[MOST], expected[MOST];
    matrix hessian;
    const vfl_curvature_task task =
        closed_task(f, hessian, _i ? ask_slopes(f, VFL_ALL_ROWS) : NULL);

    OK(vfl_ask_metric(&least, null, f->guest, &task, unit, &test_err));
    if (!two_party)
        assert_budget(f, "metric", 100, 0);
    OK(vfl_ask_newton_step(step, f->guest, gradient, &test_err));
    if (!two_party)
        assert_bytes(f, "Newton's step", 2 * all_columns(f) * sizeof(double));
    solve(expected, f, hessian, gradient);
    for (size_t j = 0; j < all_columns(f); j++) {
        assert_near(step[j], expected[j] / unit, 1e-4);
        ck_assert(null[j] == 0 && least > 0 && least <= hessian[j][j] * unit);
    }
    finish(f);
}
END_TEST

/* Share each row's weight as the values, and its residual as the losses. */
static void ask_weights_and_residuals(federation *f, const double **weights,
                                      const double **residuals)
{
    const link_case residual = {
        .shape = VFL_SHAPE_SIGMOID, .rate = 1, .own = 1, .options = VFL_AS_LOSS};
    const double *v = ask_link(f, VFL_ALL_ROWS, (link_case){.shape = VFL_SHAPE_SLOPE, .factor = 3});
    const vfl_link_task task = task_for(f, &residual, v);

    OK(vfl_ask_link(f->guest, &task, &test_err));
    settle(f);
    *weights = shared_links(f, false);
    *residuals = shared_links(f, true);
}

/* The lowest bit of these tests' indices is the scheme, and the next asks for a sandwich. */
static federation *start_variances(int index, test_host first, test_host second)
{
    test_plan plan = plan_of(index % 2, first, second);

    plan.rows = 48;
    plan.person_rows = index >= 2 ? 2 : 0;
    return start(plan, 1, VFL_WITH_SUMS);
}

START_TEST(open_hosts_give_the_hessian_and_the_meat)
{
    federation *f = start_variances(_i, opened, (test_host){.dense = 2});
    const vfl_curvature_task task = {.part = VFL_ALL_ROWS, .weighted = true};
    const double *weights = NULL, *residuals = NULL;
    double hessian[MOST * MOST], meat[MOST * MOST];
    vfl_variance_request asked = {.robust = _i >= 2, .hessian = hessian, .meat = meat};
    matrix expected;

    ask_weights_and_residuals(f, &weights, &residuals);
    OK(vfl_ask_variances(&asked, f->guest, &task, &test_err));
    assert_budget(f, "open variances", 110, 320);
    sum_squares(expected, f, VFL_ALL_ROWS, weights, false, false);
    assert_matrix(f, hessian, expected);
    sum_squares(expected, f, VFL_ALL_ROWS, residuals, false, true);
    if (asked.robust)
        assert_matrix(f, meat, expected);
    finish(f);
}
END_TEST

/* The variance of query . u's coefficients. `meat` is NULL unless it is a sandwich. */
static void assert_variance(const federation *f, double found, const double *query, matrix hessian,
                            matrix meat)
{
    const size_t size = all_columns(f);
    double solved[MOST], expected = 0;

    solve(solved, f, hessian, query);
    for (size_t j = 0; j < size; j++)
        expected += solved[j] * (meat != NULL ? vfl_dot(meat[j], solved, size) : query[j]);
    assert_near(found, expected, 1e-4 * expected);
}

START_TEST(closed_hosts_give_single_variances)
{
    federation *f = start_variances(_i, closed, opened);
    const double *weights = NULL, *residuals = NULL;
    double variances[MOST], centring[MOST] = {0};
    vfl_variance_request asked = {.robust = _i >= 2,
                                  .shared = true,
                                  .centring = f->centring[VFL_GUEST],
                                  .variances = variances};
    matrix hessian, meat;

    ask_weights_and_residuals(f, &weights, &residuals);
    const vfl_curvature_task task = closed_task(f, hessian, weights);
    sum_squares(meat, f, VFL_ALL_ROWS, residuals, true, true);
    OK(vfl_ask_variances(&asked, f->guest, &task, &test_err));
    assert_budget(f, "closed variances", 140, 430);
    ck_assert_uint_eq(asked.rank, all_columns(f));
    for (size_t party = VFL_GUEST; party < f->parties; party++) {
        const size_t first = columns_before(f, party), size = columns_of(f, party);
        const double *found = party == VFL_GUEST ? variances : f->sessions[party].variances;
        for (size_t j = 0; j < size; j++) {
            double query[MOST] = {0};
            memcpy(query + first, f->basis[party] + j * size, size * sizeof *query);
            assert_variance(f, found[j], query, hessian, asked.robust ? meat : NULL);
            vfl_add_scaled(centring, f->centring[party][j], query, MOST);
        }
    }
    assert_variance(f, variances[columns_of(f, VFL_GUEST)], centring, hessian,
                    asked.robust ? meat : NULL);

    asked.shared = asked.robust = false;
    OK(vfl_ask_variances(&asked, f->guest, &task, &test_err));
    settle(f);
    ck_assert_uint_eq(f->sessions[VFL_FIRST_HOST].variance_count, columns_of(f, VFL_FIRST_HOST));
    finish(f);
}
END_TEST

START_TEST(the_lattice_cipher_does_the_same)
{
    repeat_on_lattices(open_hosts_give_the_matrix, 2);
    repeat_on_lattices(closed_hosts_give_newtons_step, 3);
    repeat_on_lattices(open_hosts_give_the_hessian_and_the_meat, 2);
    repeat_on_lattices(closed_hosts_give_single_variances, 2);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, use_paillier, NULL);
    tcase_add_loop_test(tests, open_hosts_give_the_matrix, 0, 2);
    tcase_add_loop_test(tests, closed_hosts_give_newtons_step, 0, 3);
    tcase_add_loop_test(tests, open_hosts_give_the_hessian_and_the_meat, 0, 4);
    tcase_add_loop_test(tests, closed_hosts_give_single_variances, 0, 4);
    tcase_add_test(tests, the_lattice_cipher_does_the_same);
}
