#include "core/dense/conjugate.h"
#include "core/dense/dense.h"
#include "core/model/glm.h"
#include "tests/support/harness.h"
#include "tests/support/random_matrix.h"

#include <math.h>
#include <string.h>

/* A problem and its fit. */
typedef struct {
    vfl_arena arena;
    vfl_matrix x;
    double *y, *weight, *offset;
    vfl_glm_problem problem;
    vfl_glm_result fit;
} example;

static void make(example *e, vfl_family_kind family, size_t rows, size_t dense, size_t sparse)
{
    *e = (example){.x = test_design_matrix(rows, dense, sparse, sparse > 100 ? 60 : 10)};
    e->y = VFL_NEW(&e->arena, double, rows);
    e->weight = VFL_NEW(&e->arena, double, rows);
    e->offset = VFL_NEW(&e->arena, double, rows);
    for (size_t i = 0; i < rows; i++) {
        const double z =
            dense < 3 ? 0.4 : 0.8 * e->x.dense[rows + i] - e->x.dense[2 * rows + i] / 2;
        const double mean = vfl_family_of(family)->mean(z);
        e->y[i] = family == VFL_BINOMIAL  ? test_uniform() < mean
                  : family == VFL_POISSON ? floor(-mean * log(test_uniform()))
                                          : mean + test_normal();
        e->weight[i] = (double)(test_random() % 4);
        e->offset[i] = test_uniform();
    }
    e->problem = (vfl_glm_problem){.x = &e->x, .y = e->y, .family = family, .max_passes = 100};
}

static void fit_on(example *e, vfl_device_kind kind)
{
    OK(vfl_glm_fit(&e->fit, &e->arena, test_device(kind), &e->problem, &test_err));
}

static void finish(example *e)
{
    vfl_matrix_free(&e->x);
    vfl_arena_free(&e->arena);
}

/* The conditions for an optimum, and the objective there, by plain loops and family.h. */
static void check_optimal(example *e)
{
    const vfl_glm_problem *p = &e->problem;
    const vfl_family *family = vfl_family_of(p->family);
    const size_t n = vfl_matrix_columns(&e->x);
    const double *w = e->fit.w;
    double *row = VFL_NEW(&e->arena, double, n);
    double *gradient = VFL_NEW(&e->arena, double, n);
    double total = 0;
    double value = 0;

    ck_assert(e->fit.converged && !e->fit.separated);
    for (size_t i = 0; i < e->x.rows; i++) {
        const double weight = p->weight != NULL ? p->weight[i] : 1;
        double z = p->offset != NULL ? p->offset[i] : 0;
        vfl_matrix_expand(&e->x, row, i, 1);
        for (size_t j = 0; j < n; j++)
            z += row[j] * w[j];
        const double residual = weight > 0 ? weight * (family->mean(z) - p->y[i]) : 0;
        for (size_t j = 0; j < n; j++)
            gradient[j] += residual * row[j];
        value += weight > 0 ? weight * family->loss(z, p->y[i], 0) : 0;
        total += weight;
    }
    value /= total;
    ck_assert_double_eq_tol(gradient[0] / total, 0, 1e-8);
    for (size_t j = 1; j < n; j++) {
        const double slope = gradient[j] / total + p->l2 * w[j];
        if (w[j] == 0)
            ck_assert_double_le(fabs(slope), p->l1 + 1e-8);
        else
            ck_assert_double_eq_tol(slope, -copysign(p->l1, w[j]), 1e-8);
        value += p->l2 / 2 * w[j] * w[j] + p->l1 * fabs(w[j]);
    }
    ck_assert_double_eq_tol(e->fit.loss[e->fit.passes - 1], value, 1e-8);
}

/* Every family, with each penalty, with and without sparse columns, weights and offsets. */
static void check_every_model(vfl_device_kind kind, size_t memory)
{
    for (unsigned i = 0; test_device(kind) != NULL && i < 3 * 16; i++) {
        example e;
        make(&e, (vfl_family_kind)(i / 16), 1500, 6, i & 1 ? 5 : 0);
        e.problem.l2 = i & 2 ? 0.05 : 0;
        e.problem.l1 = i & 4 ? 0.08 : 0;
        e.problem.weight = i & 8 ? e.weight : NULL;
        e.problem.offset = i & 8 ? e.offset : NULL;
        e.problem.memory = memory;
        fit_on(&e, kind);
        check_optimal(&e);
        ck_assert(e.fit.streamed == (memory > 0));
        size_t zeros = 0;
        for (size_t j = 0; j < vfl_matrix_columns(&e.x); j++)
            zeros += e.fit.w[j] == 0;
        ck_assert((zeros > 0) == (e.problem.l1 > 0));
        finish(&e);
    }
}

START_TEST(every_model_reaches_its_optimum)
{
    check_every_model(VFL_DEVICE_CPU, 0);
}

START_TEST(every_model_reaches_its_optimum_on_the_gpu)
{
    check_every_model(VFL_DEVICE_GPU, _i == 0 ? 0 : 50000);
}

START_TEST(wide_models_reach_their_optimum)
{
    const vfl_device_kind kind = _i < 3 ? VFL_DEVICE_CPU : VFL_DEVICE_GPU;
    example e;

    if (test_device(kind) == NULL)
        return;
    make(&e, (vfl_family_kind)(_i % 3), 1200, 3, VFL_GLM_DIRECT_COLUMNS + 7);
    e.problem.weight = e.weight;
    e.problem.l2 = 0.01;
    fit_on(&e, kind);
    check_optimal(&e);
    e.problem.l1 = 0.01;
    fit_on(&e, kind);
    check_optimal(&e);
    finish(&e);
}

/* Labels, weights and penalties change in place between the fits, as they do between folds. */
START_TEST(fits_of_one_matrix_share_a_cache)
{
    const vfl_device_kind kind = _i < 2 ? VFL_DEVICE_CPU : VFL_DEVICE_GPU;
    vfl_glm_cache cache = {0};
    example e;

    if (test_device(kind) == NULL)
        return;
    make(&e, VFL_BINOMIAL, 1200, 4, _i % 2 == 0 ? 0 : VFL_GLM_DIRECT_COLUMNS + 1);
    e.problem.cache = &cache;
    for (size_t round = 0; round < 4; round++) {
        for (size_t i = round; i < e.x.rows; i += 5)
            e.y[i] = 1 - e.y[i];
        e.problem.weight = round % 2 == 1 ? e.weight : NULL;
        e.problem.l2 = 0.1 / (double)(round + 1);
        e.problem.l1 = round == 0 ? 0.01 : 0;
        fit_on(&e, kind);
        check_optimal(&e);
    }
    vfl_glm_cache_free(&cache);
    finish(&e);
}

START_TEST(conjugate_gradients_solve_the_formed_system)
{
    const vfl_device *device = test_device(_i == 0 ? VFL_DEVICE_CPU : VFL_DEVICE_GPU);
    static const size_t blocks[] = {0, 1, 7, VFL_CONJUGATE_BLOCK};
    enum {
        N = 3 + 70
    };
    double gram[N * N];
    double b[N];
    double s[N];
    size_t iterations[VFL_COUNT(blocks)];
    vfl_dense *dense = NULL;
    vfl_conjugate *conjugate = NULL;
    vfl_sparse sparse;
    example e;

    if (device == NULL)
        return;
    make(&e, VFL_GAUSSIAN, 25000, 3, N - 3);
    for (size_t k = 0; k < N - 3; k++) { /* columns of different sizes, badly centred */
        for (size_t at = e.x.start[k]; at < e.x.start[k + 1]; at++)
            e.x.value[at] *= (double)(1 + k % 9);
    }
    for (size_t j = 0; j < N; j++)
        b[j] = test_normal();
    OK(vfl_dense_open(&dense, test_device(VFL_DEVICE_CPU), &e.x, &test_err));
    OK(vfl_dense_gram(dense, gram, e.weight, &test_err));
    OK(vfl_sparse_index(&sparse, &e.arena, &e.x, &test_err));
    OK(vfl_conjugate_open(&conjugate, device, &sparse, &test_err));
    for (size_t i = 0; i < VFL_COUNT(blocks); i++) {
        const vfl_system system = {e.weight, b, 3, blocks[i], 1e-11, 500};
        OK(vfl_conjugate_solve(conjugate, s, &iterations[i], &system, &test_err));
        for (size_t j = 0; j < N; j++) {
            double sum = j > 0 ? system.ridge * s[j] : 0;
            for (size_t k = 0; k < N; k++)
                sum += gram[j * N + k] * s[k];
            ck_assert_double_eq_tol(sum, b[j], 1e-9);
        }
    }
    ck_assert_uint_lt(iterations[1], iterations[0]);
    ck_assert_uint_le(iterations[3], iterations[1]);
    vfl_conjugate_close(conjugate);
    vfl_dense_close(dense);
    finish(&e);
}

/* The larger problem starts from a sample, which gives the collinear column a coefficient. */
START_TEST(a_collinear_column_is_marked_unless_there_is_a_penalty)
{
    const size_t rows = _i == 0 ? 500 : 50000;
    example e;

    make(&e, VFL_BINOMIAL, rows, 5, 0);
    for (size_t i = 0; i < rows; i++)
        e.x.dense[3 * rows + i] = 0.8 * e.x.dense[rows + i] - 0.6 * e.x.dense[2 * rows + i];
    e.problem.covariance = true;
    fit_on(&e, VFL_DEVICE_CPU);
    check_optimal(&e);
    for (size_t j = 0; j < 5; j++) {
        ck_assert(e.fit.collinear[j] == (j == 3) && (e.fit.w[j] == 0) == (j == 3));
        ck_assert((e.fit.covariance[j * 5 + j] > 0) == (j != 3));
    }
    e.problem.l1 = 1e-6;
    fit_on(&e, VFL_DEVICE_CPU);
    check_optimal(&e);
    ck_assert(!e.fit.collinear[3] && e.fit.w[3] != 0 && e.fit.w[1] * e.fit.w[2] == 0);
    finish(&e);
}

START_TEST(nearly_collinear_columns_are_refined_to_the_exact_answer)
{
    example e;

    make(&e, VFL_GAUSSIAN, 400, 3, 0);
    for (size_t i = 0; i < 400; i++) {
        e.x.dense[800 + i] = e.x.dense[400 + i] + 1e-5 * e.x.dense[800 + i];
        e.y[i] = 1 + 2 * e.x.dense[400 + i] + 3 * e.x.dense[800 + i];
    }
    fit_on(&e, VFL_DEVICE_CPU);
    ck_assert(e.fit.converged);
    for (size_t j = 0; j < 3; j++)
        ck_assert_double_eq_tol(e.fit.w[j], (double)j + 1, 1e-9);
    finish(&e);
}

/* Column 3 gives away every label, those of half the rows, or those of three rows. */
START_TEST(separation_is_reported_with_its_column)
{
    const size_t rows = _i < 3 ? 600 : 50000;
    example e;

    make(&e, VFL_BINOMIAL, rows, 4, 0);
    for (size_t i = 0; i < rows; i++) {
        const bool flagged = _i % 3 == 0 ? e.y[i] == 1 : _i % 3 == 1 ? i % 2 == 0 : i >= rows - 3;
        e.x.dense[3 * rows + i] = flagged ? 1.5 : -0.1;
        e.y[i] = flagged ? 1 : e.y[i];
    }
    e.problem.covariance = true;
    fit_on(&e, VFL_DEVICE_CPU);
    ck_assert(!e.fit.converged && e.fit.separated && e.fit.covariance == NULL);
    ck_assert(e.fit.diverging[3] && !e.fit.diverging[1] && !e.fit.collinear[3]);
    e.problem.l2 = 1e-8;
    fit_on(&e, VFL_DEVICE_CPU);
    check_optimal(&e);
    finish(&e);
}

/* With an intercept alone, the variance has a closed form. */
START_TEST(the_covariance_follows_the_weights)
{
    const vfl_family *family = vfl_family_of((vfl_family_kind)_i);
    double total = 0;
    double sum = 0;
    double squares = 0;
    example e;

    make(&e, (vfl_family_kind)_i, 300, 1, 0);
    for (size_t i = 0; i < 300; i++) {
        total += e.weight[i];
        sum += e.weight[i] * e.y[i];
        squares += e.weight[i] * e.y[i] * e.y[i];
    }
    e.problem.weight = e.weight;
    e.problem.covariance = true;
    fit_on(&e, VFL_DEVICE_CPU);
    ck_assert_double_eq_tol(e.fit.w[0], family->link(sum / total), 1e-12);
    ck_assert_double_eq_tol(e.fit.covariance[0] * total,
                            _i == VFL_GAUSSIAN ? (squares - sum * sum / total) / (total - 1)
                            : _i == VFL_BINOMIAL
                                ? 1 / (sum / total * (1 - sum / total))
                                : vfl_dispersion_used(VFL_POISSON,
                                                      (squares / sum * total - sum) / (total - 1),
                                                      total - 1) *
                                      total / sum,
                            1e-10);
    finish(&e);
}

START_TEST(steps_that_overshoot_are_halved)
{
    size_t refused = 0;
    example e;

    make(&e, VFL_POISSON, 400, 3, 0);
    e.x.dense[400] = 12;
    e.y[0] = 20000;
    e.x.dense[401] = 1e6; /* overflows, but has no weight */
    e.weight[0] = 1;
    e.weight[1] = 0;
    e.problem.weight = e.weight;
    fit_on(&e, VFL_DEVICE_CPU);
    check_optimal(&e);
    for (size_t pass = 1; pass < e.fit.passes; pass++) {
        ck_assert_double_le(e.fit.loss[pass], e.fit.loss[pass - 1] + 1e-9);
        refused += e.fit.loss[pass] == e.fit.loss[0];
    }
    ck_assert_uint_gt(refused, 0);
    e.problem.max_passes = 2;
    fit_on(&e, VFL_DEVICE_CPU);
    ck_assert(!e.fit.converged && e.fit.passes == 2 && e.fit.w[1] == 0);
    finish(&e);
}

START_TEST(degenerate_labels_and_weights_end_cleanly)
{
    example e;

    make(&e, VFL_GAUSSIAN, 100, 3, 0);
    for (size_t i = 0; i < 100; i++)
        e.y[i] = 0.1;
    fit_on(&e, VFL_DEVICE_CPU);
    check_optimal(&e);
    memset(e.y, 0, 100 * sizeof *e.y);
    fit_on(&e, VFL_DEVICE_CPU);
    check_optimal(&e);
    e.problem.family = VFL_BINOMIAL;
    e.problem.l2 = 0.01;
    fit_on(&e, VFL_DEVICE_CPU);
    ck_assert(!e.fit.converged && e.fit.separated && e.fit.diverging[0]);
    e.problem.weight = e.y;
    FAILS(vfl_glm_fit(&e.fit, &e.arena, test_device(VFL_DEVICE_CPU), &e.problem, &test_err),
          VFL_EINPUT, "no row");
    finish(&e);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_model_reaches_its_optimum);
    tcase_add_loop_test(tests, every_model_reaches_its_optimum_on_the_gpu, 0, 2);
    tcase_add_loop_test(tests, wide_models_reach_their_optimum, 0, 6);
    tcase_add_loop_test(tests, fits_of_one_matrix_share_a_cache, 0, 4);
    tcase_add_loop_test(tests, conjugate_gradients_solve_the_formed_system, 0, 2);
    tcase_add_loop_test(tests, a_collinear_column_is_marked_unless_there_is_a_penalty, 0, 2);
    tcase_add_test(tests, nearly_collinear_columns_are_refined_to_the_exact_answer);
    tcase_add_loop_test(tests, separation_is_reported_with_its_column, 0, 6);
    tcase_add_loop_test(tests, the_covariance_follows_the_weights, 0, 3);
    tcase_add_test(tests, steps_that_overshoot_are_halved);
    tcase_add_test(tests, degenerate_labels_and_weights_end_cleanly);
}
