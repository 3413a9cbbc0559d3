#include "core/link/chacha.h"
#include "tests/support/harness.h"

#include <sodium.h>

START_TEST(blocks_match_libsodium)
{
    static const uint64_t first_counters[] = {0, 0xfffffffc, 0x0123456789abcdef};
    static const uint8_t zeros[12][64];

    for (size_t trial = 0; trial < 30; trial++) {
        const uint64_t nonce = test_random(), first = first_counters[trial % 3];
        uint8_t expected[12][64];
        vfl_chacha_key key;

        for (size_t i = 0; i < VFL_COUNT(key.words); i++)
            key.words[i] = (uint32_t)test_random();
        crypto_stream_chacha20_xor_ic(expected[0], zeros[0], sizeof zeros, (const uint8_t *)&nonce,
                                      first, (const uint8_t *)&key);
        for (size_t i = 0; i < VFL_COUNT(expected); i++) {
            uint32_t block[VFL_CHACHA_WORDS];

            vfl_chacha_block(block, &key, nonce, first + i);
            ck_assert_mem_eq(block, expected[i], sizeof block);
        }
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, blocks_match_libsodium);
}
