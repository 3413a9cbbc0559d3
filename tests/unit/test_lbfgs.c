/* The quasi-Newton method, where some gradients have noise. */
#include "core/solver/lbfgs.h"
#include "core/solver/vector.h"
#include "tests/support/harness.h"

#include <string.h>

#define SIZE 6

/* A quadratic with its minimum at all ones, and curvatures from 1 down to 1/32; and a penalty. */
static double evaluate(double *gradient, const double *w, double l2)
{
    double loss = 0;

    for (size_t j = 0; j < SIZE; j++) {
        gradient[j] = ldexp(w[j] - 1, -(int)j) + l2 * w[j];
        loss += (ldexp(w[j] - 1, -(int)j) * (w[j] - 1) + l2 * w[j] * w[j]) / 2;
    }
    return loss;
}

/* Go from `w` to the minimum, and give the number of passes. The pass with the number `misleading`
 * has far more noise than it admits to, in its gradient and in its loss. */
static int descend(vfl_lbfgs *solver, double *w, double l2, int misleading)
{
    double base[SIZE] = {0}, gradient[SIZE];
    int passes = 0;

    vfl_lbfgs_start(solver, 1e-5, vfl_dot(w, w, SIZE));
    for (; solver->state == VFL_LBFGS_RUNNING && passes < 100; passes++) {
        const bool misleads = passes == misleading;
        const double loss = evaluate(gradient, w, l2) - (misleads ? 1e-2 : 0);
        bool accepted = false;
        vfl_scale(gradient, misleads ? -1 : 1, gradient, SIZE);
        solver->gradient_noise[0] = misleads ? 1e-9 : 0;
        OK(vfl_lbfgs_judge(solver, &accepted, loss, 1e-9, gradient, &test_err));
        if (accepted) {
            memcpy(base, w, sizeof base);
            vfl_lbfgs_precondition(solver, gradient);
            OK(vfl_lbfgs_turn(solver, &test_err));
            vfl_lbfgs_aim(solver, INFINITY);
        }
        for (size_t j = 0; j < SIZE; j++)
            w[j] = base[j] + solver->step * vfl_lbfgs_direction(solver)[j];
    }
    ck_assert_int_eq(solver->state, VFL_LBFGS_CONVERGED);
    for (size_t j = 0; j < SIZE; j++)
        ck_assert_double_eq_tol(w[j], 1 / (1 + ldexp(l2, (int)j)), 1e-4);
    return passes;
}

static vfl_lbfgs new_solver(void)
{
    vfl_lbfgs solver = {.size = SIZE, .separated = -INFINITY};

    OK(vfl_lbfgs_open(&solver, &test_err));
    return solver;
}

START_TEST(a_point_that_misleads_is_evaluated_again)
{
    vfl_lbfgs solver = new_solver();
    double w[SIZE] = {0};

    ck_assert_int_gt(descend(&solver, w, 0, _i), _i);
    vfl_lbfgs_free(&solver);
}

START_TEST(old_pairs_speed_a_fit_with_another_penalty)
{
    vfl_lbfgs kept = new_solver(), fresh = new_solver();
    double w[SIZE] = {0}, same[SIZE];

    descend(&kept, w, 0.01, -1);
    memcpy(same, w, sizeof same);
    ck_assert_int_lt(descend(&kept, w, 0.005, -1), descend(&fresh, same, 0.005, -1));
    vfl_lbfgs_free(&kept);
    vfl_lbfgs_free(&fresh);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_point_that_misleads_is_evaluated_again, 1, 12);
    tcase_add_test(tests, old_pairs_speed_a_fit_with_another_penalty);
}
