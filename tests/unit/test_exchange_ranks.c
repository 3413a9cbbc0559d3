/* The ranks from which the AUC follows. */
#include "core/solver/vector.h"
#include "fl/mpc/ranks.h"
#include "tests/support/exchanges.h"

#include <stdlib.h>

/* Over every pair of an event and another row that are both in the view. */
static double plain_auc(const vfl_score_list *list, const double *scores, size_t view)
{
    double pairs = 0, right = 0;

    for (size_t i = 0; i < list->target.rows; i++) {
        for (size_t j = 0; j < list->target.rows; j++) {
            const bool both =
                view == VFL_VIEW_JOINED || (list->view[i] == view && list->view[j] == view);
            const bool counts = both && list->target.y[i] == 1 && list->target.y[j] == 0;
            pairs += counts;
            right += counts && scores[i] > scores[j];
        }
    }
    return right / pairs;
}

/* The rows are in two months, and every tenth is not used. Two parties rank coarse scores. */
START_TEST(ranks_give_the_auc_of_each_view)
{
    const size_t rows = 3 * (size_t)ROWS;
    const vfl_labels labels = {.family = VFL_BINOMIAL, .classes.count = 2};
    test_plan plan = plan_of(_i, closed, opened);
    vfl_metrics found[VFL_FIRST_SLICE + 2];

    plan.rows = rows;
    federation *f = start(plan, 1, 0);
    const double *v = ask_scores(f, VFL_ALL_ROWS, 0.5);
    const double spread = vfl_norm(v, all_columns(f) - columns_of(f, VFL_GUEST));
    double *own = normals(f, rows, 1), *scores = test_numbers(f, rows);
    const vfl_ranking task = {
        .labels = &labels,
        .design = VFL_TRAINING,
        .list = {.target = {.rows = rows, .y = test_numbers(f, rows)},
                 .scores = own,
                 .view = (uint8_t *)test_numbers(f, rows)},
        .views = {.count = VFL_COUNT(found), .band_share = {0.1, NAN, 0.2, 0.2}},
        .v = v,
        .unit = 1,
        .host_spreads = &spread,
        .baseline = own,
        .held_out = true,
        .challengers = {own},
        .paired = true,
        .guarded = true};
    for (size_t i = 0; i < rows; i++) {
        scores[i] = own[i] + score(f, v, i);
        task.list.target.y[i] = i % 10 == 0 ? NAN : (float)(scores[i] > 1.5 * test_normal());
        task.list.view[i] = (uint8_t)(VFL_FIRST_SLICE + i % 3 % 2);
    }
    settle(f);
    OK(vfl_ask_ranks(found, &f->arena, f->guest, &task, &test_err));
    assert_budget(f, "ranks", 60, 900);
    ck_assert_double_nan(found[VFL_VIEW_ALL_GUEST_ROWS].overall.auc);
    for (size_t view = 0; view < VFL_COUNT(found); view++)
        if (view != VFL_VIEW_ALL_GUEST_ROWS)
            assert_near(found[view].overall.auc, plain_auc(&task.list, scores, view),
                        _i ? 0.02 : 1e-9);
    ck_assert(found->gain_squares > 0 && found->gain_squares < 0.01);
    finish(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, use_paillier, NULL);
    tcase_add_loop_test(tests, ranks_give_the_auc_of_each_view, 0, 2);
}
