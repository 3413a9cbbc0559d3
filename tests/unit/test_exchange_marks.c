/* Columns of bins and levels, whose products are taken on their marks. */
#include "core/dense/indicators.h"
#include "core/solver/vector.h"
#include "fl/mpc/curvature.h"
#include "fl/mpc/sample.h"
#include "fl/mpc/sums.h"
#include "tests/support/exchanges.h"
#include "tests/support/random_matrix.h"

/* The rows are enough for a tail, and on a GPU for a comb. */
static federation *start_binned(bool two_party, bool is_closed, bool on_gpu)
{
    const test_plan plan = {
        .two_party = two_party,
        .rows = on_gpu ? 24001 : 4201,
        .hosts = {{.sparse = (size_t)2 * TEST_BIN_COLUMNS, .closed = is_closed}},
        .layout = VFL_LAYOUT_RESIDUALS,
        .binned = true,
        .on_gpu = on_gpu};
    federation *f = start(plan, 3, VFL_WITH_SUMS | VFL_BOUNDED);
    bool alike = false;

    ck_assert(f->x[VFL_GUEST].indicators != NULL && f->x[VFL_FIRST_HOST].indicators != NULL);
    OK(vfl_ask_sample(&alike, f->guest, plan.rows / 2, &test_err));
    ck_assert(alike);
    return f;
}

static void check_pass(federation *f, uint32_t part)
{
    const link_case link = {.shape = VFL_SHAPE_SIGMOID, .precision = (vfl_precision)6};
    const double *v = ask_link(f, part, link), *values = shared_links(f, false);
    double *sums = test_numbers(f, all_columns(f));

    assert_scores(f, v);
    OK(vfl_ask_sums(sums, f->guest, &(vfl_sums_task){0}, &test_err));
    for (size_t j = 0; j < all_columns(f); j++) {
        double sum = 0;
        for (size_t i = 0; i < session_rows(f); i++)
            sum += cell(f, vfl_subset_row(&f->guest->rows, i), j) * values[i];
        assert_near(sums[j], sum, 1e-5);
    }
}

static void check_passes(bool two_party, bool is_closed, bool on_gpu)
{
    federation *f = start_binned(two_party, is_closed, on_gpu);

    check_pass(f, VFL_ALL_ROWS);
    check_pass(f, 1);
    check_pass(f, VFL_THE_SAMPLE);
    finish(f);
}

START_TEST(scores_and_sums_are_those_of_the_cells)
{
    check_passes(_i % 2, _i / 2, false);
}
END_TEST

/* The sum over the session's rows of weight * u u', with the guest's u in the basis `map`. */
static double *plain_hessian(federation *f, const double *weights, const double *map)
{
    const size_t size = all_columns(f), own = map != NULL ? columns_of(f, VFL_GUEST) : 0;
    double *hessian = test_numbers(f, size * size), *u = test_numbers(f, size);

    for (size_t i = 0; i < session_rows(f); i++) {
        const size_t row = vfl_subset_row(&f->guest->rows, i);
        for (size_t j = 0; j < size; j++)
            u[j] = j < own ? 0 : cell(f, row, j);
        for (size_t j = 0; j < own; j++)
            vfl_add_scaled(u, cell(f, row, j), map + j * own, own);
        for (size_t j = 0; j < size; j++)
            vfl_add_scaled(hessian + j * size, (weights != NULL ? weights[i] : 1) * u[j], u, size);
    }
    return hessian;
}

/* An open host's is compared entry by entry, and a closed one's by Newton's step. */
static void check_hessian(bool is_closed, bool weighted, uint32_t part, bool on_gpu)
{
    federation *f = start_binned(true, is_closed, on_gpu);
    const size_t size = all_columns(f);
    const vfl_curvature_task task = {
        .part = part, .weighted = weighted, .map = is_closed ? f->basis[VFL_GUEST] : NULL};
    double *found = test_numbers(f, size * size), least = 0;

    ask_link(f, part, (link_case){.shape = VFL_SHAPE_SLOPE, .precision = (vfl_precision)12});
    const double *hessian = plain_hessian(f, weighted ? shared_links(f, false) : NULL, task.map);
    const double *gradient = normals(f, size, 1), unit = 1 / (double)session_rows(f);
    if (is_closed) {
        OK(vfl_ask_metric(&least, found, f->guest, &task, unit, &test_err));
        OK(vfl_ask_newton_step(found, f->guest, gradient, &test_err));
        for (size_t j = 0; j < size; j++)
            assert_near(unit * vfl_dot(hessian + j * size, found, size), gradient[j], 1e-4);
    } else {
        OK(vfl_ask_open_curvature(found, f->guest, &task, &test_err));
        for (size_t at = 0; at < size * size; at++)
            assert_near(found[at], hessian[at], 1e-4);
    }
    finish(f);
}

START_TEST(two_parties_hessian_is_that_of_the_cells)
{
    check_hessian(_i > 0, _i < 2, _i ? VFL_THE_SAMPLE : 1, false);
}
END_TEST

START_TEST(a_gpu_does_the_same)
{
    if (test_device(VFL_DEVICE_GPU) == NULL)
        return;
    for (int k = 0; k < 4; k++)
        check_passes(k % 2, k / 2, true);
    check_hessian(false, true, VFL_ALL_ROWS, true);
    check_hessian(true, true, VFL_THE_SAMPLE, true);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, use_paillier, NULL);
    tcase_add_loop_test(tests, scores_and_sums_are_those_of_the_cells, 0, 4);
    tcase_add_loop_test(tests, two_parties_hessian_is_that_of_the_cells, 0, 3);
    tcase_add_test(tests, a_gpu_does_the_same);
}
