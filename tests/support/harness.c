#include "tests/support/harness.h"

#include "core/paillier/key.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

vfl_error test_err;
static int skipped;
static bool this_one_skipped;
static uint64_t random_state;

void test_skip(const char *reason)
{
    if (!this_one_skipped) {
        printf("SKIPPED %s: %s\n", tcase_name(), reason);
        skipped++;
    }
    this_one_skipped = true;
}

const vfl_device *test_device(vfl_device_kind kind)
{
    static vfl_device devices[VFL_DEVICE_REFERENCE + 1];
    vfl_device *device = &devices[kind];

    if (device->kind == kind || vfl_device_open(device, kind, 0, &test_err) == VFL_OK)
        return device;
    ck_assert_msg(getenv("VFL_TEST_NEED_GPU") == NULL, "%s", test_err.message);
    test_skip(test_err.message);
    return NULL;
}

/* SplitMix64. */
uint64_t test_random(void)
{
    uint64_t z = random_state += 0x9e3779b97f4a7c15;

    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

double test_uniform(void)
{
    return ((double)(test_random() >> 12) + 0.5) * 0x1p-52;
}

double test_normal(void)
{
    const double radius = sqrt(-2 * log(test_uniform()));

    return radius * cos(2 * M_PI * test_uniform());
}

void test_damage_json(char *text)
{
    static const char bytes[] = "{}[]\",:\\/ -.e0189a\xff";

    for (uint64_t changes = 1 + test_random() % 2; changes > 0; changes--) {
        const size_t at = test_random() % strlen(text);
        text[at] = bytes[test_random() % strlen(bytes)];
    }
}

static void start_test(void)
{
    this_one_skipped = false;
    random_state = 0;
}

int main(int argc, char **argv)
{
    Suite *suite = suite_create(argc > 0 ? argv[0] : "vfl");
    TCase *tests = tcase_create("all");

    if (vfl_crypto_start(&test_err) != VFL_OK)
        return 1;
    tcase_add_checked_fixture(tests, start_test, NULL);
    add_tests(tests);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_NOFORK);
    srunner_run_all(runner, CK_SILENT);
    TestResult **failures = srunner_failures(runner);
    const int failed = srunner_ntests_failed(runner);
    for (int i = 0; i < failed; i++)
        printf("FAILED %s:%d: %s\n", tr_lfile(failures[i]), tr_lno(failures[i]),
               tr_msg(failures[i]));
    printf("%d passed, %d failed, %d skipped\n", srunner_ntests_run(runner) - failed - skipped,
           failed, skipped);
    free(failures);
    srunner_free(runner);
    return failed != 0;
}
