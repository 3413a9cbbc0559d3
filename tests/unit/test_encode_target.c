#include "core/encode/target.h"
#include "tests/support/tables.h"

#include <math.h>
#include <stdio.h>

static uint32_t in_order[100];
static vfl_arena arena;
static vfl_labels labels;
static vfl_target target;

static void clean_up(void)
{
    vfl_arena_free(&arena);
}

static vfl_status read_target(vfl_family_kind family, const char *event)
{
    const vfl_rows rows = {test_table->rows, in_order};

    for (uint32_t i = 0; i < VFL_COUNT(in_order); i++)
        in_order[i] = i;
    labels = (vfl_labels){.family = family};
    VFL_TRY(vfl_labels_fit(&labels, &arena, test_table, rows, event, &test_notes, &test_err));
    return vfl_target_read(&target, &arena, test_table, rows, &labels, true, &test_err);
}

static vfl_status read_later(const char *file, vfl_table_options options, bool required)
{
    vfl_table *table = NULL;

    VFL_TRY(vfl_table_read_as(&table, test_file(file, strlen(file)), &options, &(vfl_schema){0},
                              &test_notes, &test_err));
    const vfl_status status = vfl_target_read(
        &target, &arena, table, (vfl_rows){table->rows, in_order}, &labels, required, &test_err);
    vfl_table_free(table);
    return status;
}

/* The event, the other class, the event spelt otherwise, and the note. */
static const char *const pairs[][4] = {{"1", "0", "1.0", "y = 1, against 0"},
                                       {"2", "1", "2", "y = 2, against 1"},
                                       {"1", "-1", "+1", "y = 1, against -1"},
                                       {"10", "9", "1e1", "y = 10, against 9"},
                                       {"yes", "no", "YES", "y = YES, against no"},
                                       {">50K", "<=50K", ">50K", "y = >50K, against <=50K"},
                                       {"TRUE", "false", "True", "y = TRUE, against false"}};

START_TEST(the_later_class_is_the_event)
{
    char file[100];

    snprintf(file, sizeof file, "id,y\na,%s\nb,%s\nc,%s\n", pairs[_i][0], pairs[_i][1],
             pairs[_i][2]);
    OK(READ(file, .label = "y"));
    OK(read_target(VFL_BINOMIAL, NULL));
    ck_assert(target.y[0] == 1 && target.y[1] == 0 && target.y[2] == 1);
    ck_assert(test_noted(pairs[_i][3]));
    OK(read_target(VFL_BINOMIAL, pairs[_i][1]));
    ck_assert(target.y[0] == 0 && target.y[1] == 1 && target.y[2] == 0);
}

START_TEST(several_classes)
{
    const vfl_table_options options = {.label = "y"};

    OK(READ("id,y\na,cat\nb,ant\nc,bee\n", .label = "y"));
    OK(read_target(VFL_BINOMIAL, NULL));
    ck_assert(vfl_labels_outcomes(&labels) == 3 && target.y[0] == 2 && target.y[2] == 1);
    OK(read_later("id,y\na,dog\nb,\nc,Bee\n", options, false));
    ck_assert(isnan(target.y[0]) && isnan(target.y[1]) && target.y[2] == 1);
    FAILS(read_later("id,y\na,dog\n", options, true), VFL_EINPUT,
          "line 2: the label \"y\" is not one of");

    OK(read_target(VFL_BINOMIAL, "bee"));
    ck_assert(labels.classes.count == 2 && target.y[0] == 0 && target.y[1] == 0 &&
              target.y[2] == 1);
    OK(read_later("id,y\na,dog\nb,\nc,bee\n", options, false));
    ck_assert(target.y[0] == 0 && isnan(target.y[1]) && target.y[2] == 1);
    FAILS(read_target(VFL_BINOMIAL, "dog"), VFL_EINPUT, "has: ant, bee, cat");
}

START_TEST(labels_that_cannot_be_fitted)
{
    OK(READ("id,y\na,0\nb,0\n", .label = "y"));
    FAILS(read_target(VFL_BINOMIAL, NULL), VFL_EINPUT, "only one class (0)");
    OK(READ("id,y\na,0\nb,\nc,1\n", .label = "y"));
    FAILS(read_target(VFL_BINOMIAL, NULL), VFL_EINPUT, "line 3: the label \"y\" is missing");
    FAILS(read_target(VFL_GAUSSIAN, NULL), VFL_EINPUT, "line 3: the label \"y\" is missing");
    OK(READ("id,y\na,2\nb,-1\n", .label = "y"));
    FAILS(read_target(VFL_POISSON, NULL), VFL_EINPUT, "line 3: the label \"y\" is not a count");
    OK(READ("id,y\na,no\nb,yes\n", .label = "y"));
    FAILS(read_target(VFL_GAUSSIAN, NULL), VFL_EINPUT, "is not a number");
}

START_TEST(a_label_of_zero_is_given_a_remedy_that_works)
{
    const vfl_rows both = {2, (const uint32_t[]){0, 1}};
    vfl_labels tweedie = {.family = VFL_TWEEDIE, .parameter = 2};

    OK(READ("id,y\na,2\nb,0\n", .label = "y"));
    FAILS(read_target(VFL_GAMMA, NULL), VFL_EINPUT, "model.family \"tweedie\" allows 0");
    FAILS(vfl_target_read(&target, &arena, test_table, both, &tweedie, true, &test_err), VFL_EINPUT,
          "a model.power below 2");
    tweedie.parameter = 1.5;
    OK(vfl_target_read(&target, &arena, test_table, both, &tweedie, true, &test_err));
}

START_TEST(one_mistyped_label_is_not_a_class)
{
    char file[1024] = "id,y\n", *end = strchr(file, '\0');

    for (int i = 0; i < 60; i++)
        end += sprintf(end, "%d,%s%s\n", i, i % 2 ? "good" : "bad", i == 7 ? "." : "");
    OK(READ(file, .label = "y"));
    FAILS(read_target(VFL_BINOMIAL, NULL), VFL_EINPUT, "line 9: no other row has this label");
    OK(read_target(VFL_BINOMIAL, "bad"));
    ck_assert(test_noted("line 9: no other row has this label"));
}

START_TEST(weights_and_exposures)
{
    const vfl_table_options options = {.label = "y", .weight = "w", .exposure = "e"};

    OK(READ("id,e,w,y\na,1,0,3\nb,2,1.5,0\n", .label = "y", .weight = "w", .exposure = "e"));
    OK(read_target(VFL_POISSON, NULL));
    ck_assert(target.y[0] == 3 && target.weight[1] == 1.5 && target.offset[1] == log(2));
    OK(read_later("id,e\na,1\n", options, false));
    ck_assert(target.y == NULL && target.weight == NULL && target.offset[0] == 0);
    OK(read_later("id,e,y\na,1,unknown\nb,1,4\n", options, false));
    ck_assert(isnan(target.y[0]) && target.y[1] == 4);
    FAILS(read_later("id,y\na,1\n", options, false), VFL_EINPUT, "\"exposure\" names");
    FAILS(read_later("id,e\na,0\n", options, false), VFL_EINPUT, "above 0");
    OK(read_later("id,e,w\na,1,0\nb,1,\n", options, false)); /* scores need no weights */
    FAILS(read_later("id,e,y,w\na,1,1,-1\n", options, true), VFL_EINPUT, "0 or more");
    FAILS(read_later("id,e,y,w\na,1,1,0\n", options, true), VFL_EINPUT, "0 in every row");
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clean_up);
    tcase_add_loop_test(tests, the_later_class_is_the_event, 0, VFL_COUNT(pairs));
    tcase_add_test(tests, several_classes);
    tcase_add_test(tests, labels_that_cannot_be_fitted);
    tcase_add_test(tests, a_label_of_zero_is_given_a_remedy_that_works);
    tcase_add_test(tests, one_mistyped_label_is_not_a_class);
    tcase_add_test(tests, weights_and_exposures);
}
