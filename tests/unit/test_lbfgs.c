/* The quasi-Newton method, where some gradients have noise. */
#include "core/solver/lbfgs.h"
#include "core/solver/vector.h"
#include "tests/support/harness.h"

#include <string.h>

#define SIZE 6

/* A quadratic with its minimum at all ones, and curvatures from 1 down to 1/32. */
static double evaluate(double *gradient, const double *w)
{
    double loss = 0;

    for (size_t j = 0; j < SIZE; j++) {
        gradient[j] = ldexp(w[j] - 1, -(int)j);
        loss += gradient[j] * (w[j] - 1) / 2;
    }
    return loss;
}

/* One evaluation has far more noise than it admits to, in its gradient and in its loss. */
START_TEST(a_point_that_misleads_is_evaluated_again)
{
    vfl_lbfgs solver = {.size = SIZE, .tolerance = 1e-5, .separated = -INFINITY};
    double w[SIZE] = {0}, base[SIZE] = {0}, gradient[SIZE];
    int passes = 0;

    OK(vfl_lbfgs_open(&solver, &test_err));
    for (; solver.state == VFL_LBFGS_RUNNING && passes < 100; passes++) {
        const bool misleads = passes == _i;
        const double loss = evaluate(gradient, w) - (misleads ? 1e-2 : 0);
        bool accepted = false;
        vfl_scale(gradient, misleads ? -1 : 1, gradient, SIZE);
        solver.gradient_noise[0] = misleads ? 1e-9 : 0;
        OK(vfl_lbfgs_judge(&solver, &accepted, loss, 1e-9, gradient, &test_err));
        if (accepted) {
            memcpy(base, w, sizeof w);
            vfl_lbfgs_precondition(&solver, gradient);
            OK(vfl_lbfgs_turn(&solver, &test_err));
            vfl_lbfgs_aim(&solver, INFINITY);
        }
        for (size_t j = 0; j < SIZE; j++)
            w[j] = base[j] + solver.step * vfl_lbfgs_direction(&solver)[j];
    }
    ck_assert_int_gt(passes, _i);
    ck_assert_int_eq(solver.state, VFL_LBFGS_CONVERGED);
    for (size_t j = 0; j < SIZE; j++)
        ck_assert_double_eq_tol(w[j], 1, 1e-4);
    vfl_lbfgs_free(&solver);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_point_that_misleads_is_evaluated_again, 1, 12);
}
