/* The metrics' exchange under both protocols, against the metrics of the scores themselves. */
#include "fl/mpc/ranks.h"
#include "tests/support/federation.h"
#include "tests/support/harness.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const struct {
    bool two_party;
    size_t rows;
    double error;     /* in an AUC */
    size_t row_bytes; /* at most */
} cases[] = {{false, 3000, 1e-6, 60}, {true, 3000, 0.01, 450}, {true, 70000, 0.005, 450}};

START_TEST(each_view_is_ranked_within_its_budget)
{
    const size_t rows = cases[_i].rows;
    const test_plan plan = {.two_party = cases[_i].two_party,
                            .rows = rows,
                            .hosts = {{.dense = 1}},
                            .layout = VFL_LAYOUT_FEATURES};
    test_federation *f = test_federate(plan);
    const vfl_labels labels = {.family = VFL_BINOMIAL, .classes.count = 2};
    const double v = 1;
    double *own = test_numbers(f, rows);
    vfl_score_list list = {.target = {.rows = rows, .y = test_numbers(f, rows)},
                           .scores = test_numbers(f, rows),
                           .view = VFL_NEW(&f->arena, uint8_t, rows)};
    vfl_metrics found[VFL_FIRST_SLICE + 1], exact[VFL_FIRST_SLICE + 1];
    uint64_t bytes = 0;

    for (size_t i = 0; i < rows; i++) {
        own[i] = test_normal();
        list.scores[i] = own[i] + v * f->cells[VFL_FIRST_HOST][i];
        list.target.y[i] = i % 7 == 0 ? (double)NAN : list.scores[i] + 2 * test_normal() > 1;
        list.view[i] = i % 3 == 0 ? VFL_FIRST_SLICE : VFL_VIEW_JOINED;
    }
    const vfl_ranking task = {.labels = &labels,
                              .list = {.target = list.target, .scores = own, .view = list.view},
                              .views = {.count = VFL_COUNT(found), .band_share = {0.01, NAN, 0.03}},
                              .v = &v,
                              .unit = 1,
                              .host_spreads = &v,
                              .baseline = own,
                              .guarded = true};
    OK(vfl_measure_views(exact, &f->arena, &labels, &list, &task.views, &test_err));
    OK(vfl_ask_design(f->guest, test_design(f, VFL_TRAINING, 1, 0), &test_err));
    /* The first exchange also makes keys and base transfers. */
    for (size_t turn = 0; turn < (rows < 10000 ? 2 : 1); turn++) {
        OK(test_settle(f, &bytes, &test_err));
        OK(vfl_ask_ranks(found, &f->arena, f->guest, &task, &test_err));
    }
    OK(test_settle(f, &bytes, &test_err));
    if (getenv("VFL_TEST_VERBOSE") != NULL)
        printf("%zu rows: %zu bytes, AUC %.6f against %.6f\n", rows, (size_t)bytes,
               found->overall.auc, exact->overall.auc);
    ck_assert_uint_le(bytes, rows * cases[_i].row_bytes + 12000);
    for (size_t view = 0; view < VFL_COUNT(found); view += VFL_FIRST_SLICE) {
        ck_assert_double_eq_tol(found[view].overall.auc, exact[view].overall.auc, cases[_i].error);
        ck_assert_double_eq_tol(found[view].overall.brier, exact[view].overall.brier,
                                cases[_i].error);
    }
    ck_assert_double_nan(found[VFL_VIEW_ALL_GUEST_ROWS].overall.auc);
    OK(test_disband(f, VFL_OK, &test_err));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_view_is_ranked_within_its_budget, 0, VFL_COUNT(cases));
}
