/* The expected figures are scikit-learn 1.9's, on the same formulas for scores, labels and weights:
 * roc_auc_score, roc_curve, log_loss, brier_score_loss, confusion_matrix, calibration_curve,
 * mean_squared_error, r2_score and mean_poisson_deviance. */
#include "core/metrics/metrics.h"
#include "core/metrics/rank.h"
#include "tests/support/harness.h"

#include <math.h>

#define ROWS 200
#define NEAR(value, expected) ck_assert_double_eq_tol(value, expected, 1e-11)

static const char *class_names[] = {"a", "b", "c"};
static const vfl_labels binary = {VFL_BINOMIAL, .classes = {2, class_names}};
static const vfl_labels three_classes = {VFL_BINOMIAL, .classes = {3, class_names}};
static const vfl_labels gaussian = {.family = VFL_GAUSSIAN}, poisson = {.family = VFL_POISSON};

static double scores[3 * ROWS], y[ROWS], weights[ROWS];
static vfl_arena arena;

static double noise(size_t row)
{
    return (double)(row * 11 % 17);
}

/* Only 23 scores differ, so ties abound; and a fifth of the weights are 0. */
static void set_up(void)
{
    for (size_t i = 0; i < ROWS; i++) {
        scores[i] = ((double)(i * 37 % 23) - 11) / 4;
        y[i] = noise(i) < 8 + 2 * scores[i];
        weights[i] = (double)(i % 5) / 2;
    }
}

static void tear_down(void)
{
    vfl_arena_free(&arena);
}

static vfl_metrics measure(const vfl_labels *labels, size_t rows, double *weight)
{
    vfl_metrics metrics;

    OK(vfl_metrics_of_scores(&metrics, &arena, labels, &(vfl_target){rows, y, weight, NULL}, scores,
                             &test_err));
    return metrics;
}

static void check_confusion(const vfl_metrics *metrics, const double *expected, size_t cells)
{
    for (size_t i = 0; i < cells; i++)
        ck_assert_double_eq(metrics->confusion[i], expected[i]);
}

START_TEST(binomial_with_ties)
{
    const vfl_metrics metrics = measure(&binary, ROWS, NULL);

    NEAR(metrics.overall.auc, 0.722551184263348);
    NEAR(metrics.overall.gini, 0.445102368526696);
    NEAR(metrics.overall.ks, 0.348253713368125);
    NEAR(metrics.overall.log_loss, 0.666201027477749);
    NEAR(metrics.overall.brier, 0.22577679029862);
    NEAR(metrics.accuracy, 0.675);
    check_confusion(&metrics, (double[]){73, 33, 32, 62}, 4);
    ck_assert_double_nan(metrics.overall.rmse);
}
END_TEST

START_TEST(binomial_with_weights)
{
    const vfl_metrics metrics = measure(&binary, ROWS, weights);

    NEAR(metrics.overall.auc, 0.701904761904762);
    NEAR(metrics.overall.ks, 0.330325814536341);
    NEAR(metrics.overall.log_loss, 0.701890980166267);
    NEAR(metrics.overall.brier, 0.239213368382853);
    NEAR(metrics.accuracy, 0.665);
    check_confusion(&metrics, (double[]){69.5, 35.5, 31.5, 63.5}, 4);
}
END_TEST

START_TEST(calibration_and_lift)
{
    const double observed[] = {0.8, 0.65, 0.7, 0.55, 0.6, 0.3, 0.35, 0.35, 0.2, 0.2};
    const double predicted[] = {0.9347972296,   0.890720683739, 0.818672693223, 0.718017331389,
                                0.590830616004, 0.451553799129, 0.312189113524, 0.204852028256,
                                0.127359108395, 0.0766138846735};
    double sum = 0;

    for (size_t i = 0; i < ROWS; i++)
        scores[i] += (double)i / 1000;
    const vfl_outcome_metrics metrics = measure(&binary, ROWS, NULL).overall;
    ck_assert_uint_eq(metrics.bin_count, VFL_BINS);
    for (size_t b = 0; b < VFL_BINS; b++) {
        sum += observed[b];
        NEAR(metrics.bins[b].share, 0.1);
        NEAR(metrics.bins[b].observed, observed[b]);
        NEAR(metrics.bins[b].predicted, predicted[b]);
        NEAR(metrics.bins[b].lift, sum / (double)(b + 1) / 0.47);
    }
}
END_TEST

START_TEST(equal_scores_are_one_bin_and_a_coin_toss)
{
    for (size_t i = 0; i < ROWS; i++)
        scores[i] = y[i] == 1 ? 0.0 : -0.0;
    const vfl_outcome_metrics metrics = measure(&binary, ROWS, NULL).overall;

    NEAR(metrics.auc, 0.5);
    NEAR(metrics.ks, 0);
    ck_assert_uint_eq(metrics.bin_count, 1);
    ck_assert_uint_eq(metrics.roc_count, 2);
}
END_TEST

START_TEST(extreme_scores_have_a_finite_log_loss)
{
    memcpy(scores, (double[]){800, -800, 800, -800}, 4 * sizeof(double));
    memcpy(y, (double[]){1, 0, 0, 1}, 4 * sizeof(double));
    const vfl_outcome_metrics metrics = measure(&binary, 4, NULL).overall;

    NEAR(metrics.log_loss, 400);
    NEAR(metrics.brier, 0.5);
}
END_TEST

START_TEST(rows_without_a_label_are_left_out)
{
    const vfl_metrics half = measure(&binary, ROWS / 2, weights);

    for (size_t i = ROWS / 2; i < ROWS; i++)
        y[i] = NAN;
    const vfl_metrics all = measure(&binary, ROWS, weights);
    ck_assert_uint_eq(all.rows, ROWS / 2);
    ck_assert_double_eq(all.overall.auc, half.overall.auc);
    ck_assert_double_eq(all.overall.log_loss, half.overall.log_loss);
    check_confusion(&all, half.confusion, 4);
}
END_TEST

START_TEST(undefined_figures_are_nan)
{
    for (size_t i = 0; i < ROWS; i++)
        y[i] = 1;
    ck_assert_double_nan(measure(&binary, ROWS, NULL).overall.auc);
    ck_assert_double_finite(measure(&binary, ROWS, NULL).overall.log_loss);
    for (size_t i = 0; i < ROWS; i++)
        y[i] = 0.1;
    ck_assert_double_nan(measure(&gaussian, ROWS, weights).overall.r2);

    y[0] = NAN;
    ck_assert_double_nan(measure(&binary, 1, NULL).accuracy);
    ck_assert_double_nan(measure(&binary, 1, NULL).overall.log_loss);
    ck_assert_double_nan(measure(&poisson, 1, NULL).overall.deviance);
}
END_TEST

/* The mean loss alone must give the figures that the scores give. */
static void check_against_loss(const vfl_labels *labels, const vfl_outcome_metrics *scored)
{
    double loss = 0, total = 0;

    for (size_t i = 0; i < ROWS; i++) {
        loss += weights[i] * vfl_family_of(labels->family)->loss(scores[i], y[i], 0);
        total += weights[i];
    }
    const vfl_target target = {ROWS, y, weights, NULL};
    vfl_metrics whole = vfl_metrics_unknown(&target);
    vfl_metrics_set_losses(&whole, labels, &target, (double[]){loss / total}, NAN);
    const vfl_outcome_metrics metrics = whole.overall;
    ck_assert_double_eq_tol(metrics.deviance, scored->deviance, 1e-9);
    if (labels->family == VFL_GAUSSIAN) {
        NEAR(metrics.rmse, scored->rmse);
        NEAR(metrics.r2, scored->r2);
    } else {
        ck_assert_double_nan(metrics.rmse);
    }
}

START_TEST(gaussian_with_weights)
{
    for (size_t i = 0; i < ROWS; i++)
        y[i] = scores[i] + (noise(i) - 8) / 4;
    const vfl_outcome_metrics metrics = measure(&gaussian, ROWS, weights).overall;

    NEAR(metrics.rmse, 1.22321298227251);
    NEAR(metrics.r2, 0.66448925706934);
    NEAR(metrics.deviance, 299.25);
    check_against_loss(&gaussian, &metrics);
}
END_TEST

START_TEST(poisson_with_weights)
{
    for (size_t i = 0; i < ROWS; i++)
        y[i] = floor(exp(scores[i]) * noise(i) / 8);
    const vfl_outcome_metrics metrics = measure(&poisson, ROWS, weights).overall;

    NEAR(metrics.rmse, 3.22804906889049);
    NEAR(metrics.r2, 0.644590018412408);
    NEAR(metrics.deviance, 343.436889936503);
    check_against_loss(&poisson, &metrics);
}
END_TEST

START_TEST(one_vs_rest)
{
    const double auc[] = {0.797385254180227, 0.774267758949613, 0.801560379918589};

    for (size_t k = 0; k < 3; k++)
        for (size_t i = 0; i < ROWS; i++) {
            y[i] = (double)(i % 3);
            scores[k * ROWS + i] = ((double)(i * (37 + k) % 23) - 11) / 4 + 2 * (i % 3 == k);
        }
    vfl_metrics metrics = measure(&three_classes, ROWS, NULL);
    for (size_t k = 0; k < 3; k++)
        NEAR(metrics.by_class[k].auc, auc[k]);
    NEAR(metrics.overall.auc, (auc[0] + auc[1] + auc[2]) / 3);
    NEAR(metrics.overall.log_loss, 0.747109471781937);
    NEAR(metrics.accuracy, 0.66);
    check_confusion(&metrics, (double[]){45, 9, 13, 9, 46, 12, 10, 15, 41}, 9);

    for (size_t i = 1; i < ROWS; i += 3)
        y[i] = 0;
    metrics = measure(&three_classes, ROWS, NULL);
    ck_assert_double_nan(metrics.by_class[1].auc);
    NEAR(metrics.overall.auc, (metrics.by_class[0].auc + auc[2]) / 2);
}
END_TEST

START_TEST(the_sort_is_stable_over_every_magnitude)
{
    const size_t count = 100003;
    vfl_ranked *rows = VFL_NEW(&arena, vfl_ranked, count);
    size_t misplaced = 0;

    for (size_t i = 0; i < count; i++) {
        const double wide = ldexp(test_normal(), (int)(test_random() % 2000) - 1000);
        rows[i] = (vfl_ranked){i % 3 ? wide : floor(test_normal()), (double)i, 1};
    }
    OK(vfl_rank(rows, count, &test_err));
    for (size_t i = 1; i < count; i++)
        misplaced += rows[i - 1].score < rows[i].score ||
                     (rows[i - 1].score == rows[i].score && rows[i - 1].y >= rows[i].y);
    ck_assert_uint_eq(misplaced, 0);
}
END_TEST

START_TEST(the_thinned_curve_has_the_exact_area)
{
    const size_t rows = 60000;
    double *many = VFL_NEW(&arena, double, rows), *labels = VFL_NEW(&arena, double, rows), area = 0;
    vfl_metrics metrics;

    for (size_t i = 0; i < rows; i++) {
        labels[i] = i % 10 == 0;
        many[i] = labels[i] + test_normal();
    }
    OK(vfl_metrics_of_scores(&metrics, &arena, &binary, &(vfl_target){.rows = rows, .y = labels},
                             many, &test_err));
    const vfl_point *roc = metrics.overall.roc;
    ck_assert_uint_le(metrics.overall.roc_count, VFL_COUNT(metrics.overall.roc));
    for (size_t i = 1; i < metrics.overall.roc_count; i++)
        area += (roc[i].x - roc[i - 1].x) * (roc[i].y + roc[i - 1].y) / 2;
    ck_assert_double_eq_tol(area, metrics.overall.auc, 1e-4);
    ck_assert_double_eq_tol(area, erfc(-0.5) / 2, 0.01); /* two normals, one apart */
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, binomial_with_ties);
    tcase_add_test(tests, binomial_with_weights);
    tcase_add_test(tests, calibration_and_lift);
    tcase_add_test(tests, equal_scores_are_one_bin_and_a_coin_toss);
    tcase_add_test(tests, extreme_scores_have_a_finite_log_loss);
    tcase_add_test(tests, rows_without_a_label_are_left_out);
    tcase_add_test(tests, undefined_figures_are_nan);
    tcase_add_test(tests, gaussian_with_weights);
    tcase_add_test(tests, poisson_with_weights);
    tcase_add_test(tests, one_vs_rest);
    tcase_add_test(tests, the_sort_is_stable_over_every_magnitude);
    tcase_add_test(tests, the_thinned_curve_has_the_exact_area);
}
