/* Each tests/unit/test_*.c is one Check program. Its tests run in one process, because neither
 * OpenMP nor CUDA survives a fork. */
#ifndef VFL_TESTS_HARNESS_H
#define VFL_TESTS_HARNESS_H

#include "core/base/basics.h"
#include "core/device/device.h"

#include <check.h>

/* The test file defines this, and adds its tests. */
void add_tests(TCase *tests);

/* Assert on a call that takes &test_err. */
extern vfl_error test_err;
#define OK(call) ck_assert_msg((call) == VFL_OK, "%s: %s", #call, test_err.message)
#define FAILS(call, status, words)                                                                 \
    do {                                                                                           \
        ck_assert_int_eq(call, status);                                                            \
        ck_assert_msg(strstr(test_err.message, words) != NULL, "message: %s", test_err.message);   \
    } while (0)

/* The device of this kind, or NULL for a missing GPU: the test is then counted as skipped, and
 * should return. With VFL_TEST_NEED_GPU set, a missing GPU fails it instead. */
const vfl_device *test_device(vfl_device_kind kind);

/* Count the running test as skipped, and say why. */
void test_skip(const char *reason);

/* Repeatable operands, never secrets. Each test starts from the same state. */
uint64_t test_random(void);
double test_uniform(void);
double test_normal(void);

/* Change one or two bytes of a text, at random, to ones that mean something in JSON. */
void test_damage_json(char *text);

#endif
