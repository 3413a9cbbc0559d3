#include "core/base/notes.h"
#include "core/base/utf8.h"
#include "tests/support/harness.h"

START_TEST(a_reason_holds_no_argument)
{
    vfl_explain(&test_err, "%.*s, line %zu: %g%% of \"%-8s\" in %d", 3, "a.csv", (size_t)7, 2.5,
                "secret", 4);
    ck_assert_str_eq(test_err.message, "a.c, line 7: 2.5% of \"secret  \" in 4");
    ck_assert_str_eq(test_err.reason, "..., line ...: ...% of \"...\" in ...");
}

START_TEST(a_reason_survives_wrapping)
{
    ck_assert_int_eq(vfl_refuse(&test_err, "a bad cell", "\"%s\" is bad", "secret"), VFL_EINPUT);
    vfl_explain(&test_err, "%.*s, %f, line %llu: %s", 1, "path", 0.5, 3ULL, test_err.message);
    ck_assert_str_eq(test_err.message, "p, 0.500000, line 3: \"secret\" is bad");
    ck_assert_str_eq(test_err.reason, "a bad cell");
    vfl_explain(&test_err, "another failure");
    ck_assert_str_eq(test_err.reason, "another failure");
}

START_TEST(no_character_is_split)
{
    vfl_notes notes = {0};

    vfl_explain(&test_err, "%.4s!", "日本");
    ck_assert_str_eq(test_err.message, "日!");
    vfl_note(&notes, "%.5s!", "日本");
    ck_assert_str_eq(notes.first->text, "日!");
    vfl_notes_free(&notes);
    ck_assert_int_eq(vfl_utf8_cut("日本", 5), 3);
    ck_assert_int_eq(vfl_utf8_cut("日本", 6), 6);
    ck_assert_int_eq(vfl_utf8_cut("ab", 9), 2);
}

START_TEST(only_unicode_is_valid)
{
    static const char *const bad[] = {
        "a\xc0\x80", "a\xe0\x9f\xbf", "a\xed\xa0\x80",        "a\xf4\x90\x80\x80",
        "a\xe6\x97", "a\x80",         "a\xf8\x88\x80\x80\x80"};
    static const char good[] = "sixteen plain bytes, \xc2\x80\xed\x9f\xbf\xf4\x8f\xbf\xbf";

    for (size_t i = 0; i < VFL_COUNT(bad); i++)
        ck_assert_uint_eq(vfl_utf8_valid(bad[i], strlen(bad[i])), 1);
    ck_assert_uint_eq(vfl_utf8_valid(good, strlen(good)), strlen(good));
}

START_TEST(threads_share_notes)
{
    vfl_notes notes = {0};
    size_t count = 0;

#pragma omp parallel for num_threads(4)
    for (int i = 0; i < 4000; i++)
        vfl_warn(&notes, "line %d", i);
    for (const vfl_note_entry *entry = notes.first; entry != NULL; entry = entry->next)
        count++;
    ck_assert_uint_eq(count, 4000);
    vfl_notes_free(&notes);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_reason_holds_no_argument);
    tcase_add_test(tests, a_reason_survives_wrapping);
    tcase_add_test(tests, no_character_is_split);
    tcase_add_test(tests, only_unicode_is_valid);
    tcase_add_test(tests, threads_share_notes);
}
