#include "core/paillier/lanes.h"
#include "tests/support/harness.h"

#include <string.h>

static const vfl_lanes lanes = {.bits = 77, .fraction_bits = 56};

static vfl_i128 random_bits(unsigned bits)
{
    return (vfl_i128)((vfl_u128)test_random() << 64 | test_random()) >> (128 - bits);
}

START_TEST(adding_agrees_with_gmp_at_every_shift)
{
    enum {
        WORDS = 8
    };
    uint64_t plain[WORDS] = {0};
    mpz_t expected;
    mpz_t term;

    mpz_inits(expected, term, NULL);
    for (size_t shift = 0; shift < 370; shift++) {
        const vfl_i128 value = shift % 7 == 0 ? -1 : random_bits(128);
        uint64_t words[2];

        memcpy(words, &value, sizeof words);
        vfl_number_read_signed(term, words, 2);
        ck_assert_int_eq(mpz_sgn(term) < 0, value < 0);
        mpz_mul_2exp(term, term, shift);
        mpz_add(expected, expected, term);
        vfl_plain_add(plain, WORDS, value, shift);
        vfl_number_read_signed(term, plain, WORDS);
        ck_assert_int_eq(mpz_cmp(term, expected), 0);
    }
    mpz_clears(expected, term, NULL);
}
END_TEST

START_TEST(wide_shares_overlap_and_cancel)
{
    vfl_private_key *key = NULL;
    uint64_t shares[2][VFL_MAX_KEY_WORDS] = {0};
    double expected[32];
    double actual[32];
    mpz_t sum;
    mpz_t other;

    OK(vfl_private_key_generate(&key, 1024, &test_err));
    const size_t count = vfl_lanes_capacity(lanes, 1024);
    const size_t words = vfl_lanes_words(lanes, count);
    ck_assert_uint_eq(count, 12);
    ck_assert_uint_le(words, key->pub.words);
    for (size_t l = 0; l < count; l++) {
        const vfl_i128 share = random_bits(126);
        expected[l] = l < 2 ? (l == 0 ? -0x1p20 : 0x1p20 - 1) : (double)random_bits(40) * 0x1p-30;
        vfl_plain_add(shares[0], words, share, l * lanes.bits);
        vfl_plain_add(shares[1], words, vfl_to_fixed(expected[l], 56) - share, l * lanes.bits);
    }
    mpz_inits(sum, other, NULL);
    vfl_number_read_signed(sum, shares[0], words);
    vfl_number_read_signed(other, shares[1], words);
    mpz_add(sum, sum, other);
    mpz_mod(sum, sum, key->pub.n);
    ck_assert(vfl_lanes_unpack(actual, 1, count, lanes, sum, &key->pub));
    for (size_t l = 0; l < count; l++)
        ck_assert_double_eq(actual[l], expected[l]);

    mpz_tdiv_q_ui(sum, key->pub.n, 3); /* what a garbled ciphertext might decrypt to */
    ck_assert(!vfl_lanes_unpack(actual, 1, count, lanes, sum, &key->pub));
    mpz_clears(sum, other, NULL);
    vfl_private_key_free(key);
}
END_TEST

START_TEST(a_short_key_holds_no_wide_lane)
{
    ck_assert_uint_eq(vfl_lanes_capacity(lanes, 2048), 25);
    ck_assert_uint_eq(vfl_lanes_capacity((vfl_lanes){1000, 900}, 1024), 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, adding_agrees_with_gmp_at_every_shift);
    tcase_add_test(tests, wide_shares_overlap_and_cancel);
    tcase_add_test(tests, a_short_key_holds_no_wide_lane);
}
