#include "core/paillier/fixed_point.h"
#include "tests/support/harness.h"

#include <string.h>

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

START_TEST(a_residue_becomes_the_plaintext_of_least_magnitude)
{
    vfl_private_key *key = NULL;
    uint64_t plain[VFL_MAX_KEY_WORDS];
    mpz_t value;

    OK(vfl_private_key_generate(&key, 1024, &test_err));
    mpz_init(value);
    for (long expected = -2; expected <= 2; expected++) {
        mpz_set_si(value, expected);
        mpz_addmul_ui(value, key->pub.n, 3);
        vfl_plain_from_residue(plain, value, &key->pub);
        vfl_number_read_signed(value, plain, key->pub.words);
        ck_assert_int_eq(mpz_cmp_si(value, expected), 0);
    }
    mpz_clear(value);
    vfl_private_key_free(key);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, adding_agrees_with_gmp_at_every_shift);
    tcase_add_test(tests, a_residue_becomes_the_plaintext_of_least_magnitude);
}
