/* The two ends of an extension in one thread, for the tests of what runs on transfers. */
#ifndef VFL_TESTS_TRANSFERS_H
#define VFL_TESTS_TRANSFERS_H

#include "core/base/arena.h"
#include "core/transfer/steps.h"
#include "tests/support/harness.h"

typedef struct {
    vfl_extension *holder, *chooser;
    uint64_t block;
    vfl_arena arena;
    uint8_t *answer; /* of the last run, like the next */
    vfl_u128 *request;
} test_transfers;

test_transfers test_transfers_open(void);
void test_transfers_close(test_transfers *two);
void test_transfers_run(test_transfers *two, const vfl_steps *holder, const vfl_steps *chooser,
                        size_t count);

/* Each bit of the items is 1 about half the time. */
void test_assert_uniform(const void *items, size_t count, size_t size);

#endif
