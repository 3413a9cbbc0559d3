/* The links, from scores to values and losses. */
#include "tests/support/exchanges.h"

#include <stdlib.h>

static const link_case links[] = {
    {"one", VFL_SHAPE_ONE, VFL_FINE, 1, 1, 1, 0, 0, {0, 0}},
    {"factors", VFL_SHAPE_ONE, VFL_FINE, 1, 1, 1, -5, 0, {0, 0}},
    {"line", VFL_SHAPE_LINE, VFL_FINE, 0.25, 1e3, 1e3, 0, 0, {3, 0}},
    {"line, factors", VFL_SHAPE_LINE, VFL_FINE, -3, 1, 1, -5, VFL_AS_LOSS, {35, 150}},
    {"square", VFL_SHAPE_SQUARE, VFL_FINE, 16, 1, 1, 0, VFL_AS_LOSS, {120, 860}},
    {"square, factors", VFL_SHAPE_SQUARE, VFL_FINE, 1, 30, 1, 5, VFL_AS_LOSS, {140, 990}},
    {"exp", VFL_SHAPE_EXP, VFL_FINE, 1, 0.5, 1, 0, VFL_WITH_INTEGRALS, {100, 85}},
    {"exp, factors", VFL_SHAPE_EXP, VFL_FINE, -0.5, 1, 1, -50, VFL_WITH_INTEGRALS, {90, 80}},
    {"sigmoid", VFL_SHAPE_SIGMOID, VFL_FINE, 1, 1, 1, 0, VFL_WITH_INTEGRALS, {65, 190}},
    {"sigmoid, coarse", VFL_SHAPE_SIGMOID, VFL_COARSE, 1, 1, 1, 0, 0, {35, 85}},
    {"sigmoid, finest", VFL_SHAPE_SIGMOID, VFL_FINEST, 1, 1, 1, 0, 0, {90, 190}},
    {"sigmoid, factors", VFL_SHAPE_SIGMOID, VFL_FINE, -2, 1, 1, 5, VFL_WITH_INTEGRALS, {120, 230}},
    {"sigmoid, large factors",
     VFL_SHAPE_SIGMOID,
     VFL_FINE,
     1,
     1,
     1,
     1e5,
     VFL_WITH_INTEGRALS,
     {110, 190}},
    {"sigmoid, far own", VFL_SHAPE_SIGMOID, VFL_FINE, 1, 1, 300, 5, VFL_WITH_INTEGRALS, {170, 180}},
    {"sigmoid, clamped", VFL_SHAPE_SIGMOID, VFL_FINE, 1, 60, 30, 0, VFL_WITH_INTEGRALS, {330, 850}},
    {"sigmoid, far clamped",
     VFL_SHAPE_SIGMOID,
     VFL_FINE,
     1,
     1e4,
     1,
     5,
     VFL_WITH_INTEGRALS,
     {840, 1030}},
    {"slope", VFL_SHAPE_SLOPE, VFL_FINEST, 1, 1, 1, 0, 0, {230, 200}},
    {"slope, factors", VFL_SHAPE_SLOPE, VFL_FINE, 1, 2, 30, 5, 0, {200, 250}},
    {"slope, clamped", VFL_SHAPE_SLOPE, VFL_FINE, 1, 60, 30, 0, 0, {350, 650}},
    {"exp, clamped", VFL_SHAPE_EXP, VFL_FINE, 1, 60, 1, 0, 0, {490, 490}},
};

static void assert_link(const federation *f, const link_case *c, const vfl_link_task *task,
                        const double *v)
{
    const bool by_series = c->shape == VFL_SHAPE_SIGMOID || c->shape == VFL_SHAPE_SLOPE;
    const double error = by_series ? 2 * vfl_precision_error(c->precision) : 1e-7;

    for (size_t i = 0; i < session_rows(f); i++) {
        const double factor = task->factors != NULL ? task->factors[i] : 1;
        const double z = c->rate * score(f, v, i) + task->own[i];
        const double value = factor * vfl_shape_value(c->shape, z);
        const double found = shared_link(f, i, c->options & VFL_AS_LOSS);
        const double tolerance = error * (1 + fabs(c->factor) + fabs(value));
        if (c->shape == VFL_SHAPE_EXP && value > 0x1p27)
            ck_assert_msg(found > 0.99 * 0x1p27 && found < 0x1p30, "e^%g is %g", z, found);
        else
            ck_assert_msg(fabs(found - value) <= tolerance, "%s at %g is %.12g, not %.12g", c->name,
                          z, found, value);
        if (!(c->options & VFL_WITH_INTEGRALS))
            continue;
        const double integral = factor * vfl_shape_integral(c->shape, z) / c->rate;
        ck_assert_msg(fabs(shared_link(f, i, true) - integral) <= 6 * tolerance,
                      "the integral of %s at %g is %.12g, not %.12g", c->name, z,
                      shared_link(f, i, true), integral);
    }
}

static void check_links(test_plan plan)
{
    federation *f = start(plan, 1, 0);

    for (const link_case *c = links; c < links + VFL_COUNT(links); c++) {
        const double *v = ask_scores(f, VFL_ALL_ROWS, c->size);
        const vfl_link_task task = task_for(f, c, v);
        await_scores(f);
        settle(f);
        OK(vfl_ask_link(f->guest, &task, &test_err));
        assert_budget(f, c->name, c->budget[0], c->budget[1]);
        assert_link(f, c, &task, v);
    }
    finish(f);
}

START_TEST(links_of_every_shape)
{
    check_links(plan_of(_i, closed, opened));
}
END_TEST

START_TEST(links_add_to_what_is_there)
{
    federation *f = start(plan_of(_i, closed, opened), 1, 0);
    const double *v = ask_link(
        f, VFL_ALL_ROWS, (link_case){.shape = VFL_SHAPE_SIGMOID, .options = VFL_WITH_INTEGRALS});
    const double *values = shared_links(f, false), *losses = shared_links(f, true);
    const link_case more = {
        .shape = VFL_SHAPE_EXP, .rate = 0.5, .options = VFL_WITH_INTEGRALS | VFL_ADD};
    const vfl_link_task task = task_for(f, &more, v);
    const double *own = normals(f, ROWS, 1);

    OK(vfl_ask_link(f->guest, &task, &test_err));
    vfl_add_own_values(f->guest, own);
    settle(f);
    for (size_t i = 0; i < ROWS; i++) {
        const double term = exp(score(f, v, i) / 2);
        assert_near(shared_link(f, i, false), values[i] + term + own[i], 1e-6);
        assert_near(shared_link(f, i, true), losses[i] + 2 * term, 1e-6);
    }
    finish(f);
}
END_TEST

START_TEST(a_gpu_does_the_same)
{
    check_on_gpu(check_links);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, use_paillier, NULL);
    tcase_add_loop_test(tests, links_of_every_shape, 0, 2);
    tcase_add_loop_test(tests, links_add_to_what_is_there, 0, 2);
    tcase_add_test(tests, a_gpu_does_the_same);
}
