#include "core/paillier/key.h"
#include "core/paillier/number.h"
#include "tests/support/harness.h"

#include <string.h>

static void check_conditions(const vfl_private_key *key, unsigned bits)
{
    mpz_t p1, q1, x;

    mpz_inits(p1, q1, x, NULL);
    ck_assert_uint_eq(key->pub.bits, bits);
    ck_assert_uint_eq(key->pub.words, bits / 64);
    ck_assert_uint_eq(mpz_sizeinbase(key->pub.n, 2), bits);
    for (int i = 0; i < 2; i++) {
        mpz_srcptr prime = i == 0 ? key->p : key->q;

        ck_assert_uint_eq(mpz_sizeinbase(prime, 2), bits / 2);
        ck_assert_uint_eq(mpz_fdiv_ui(prime, 4), 3);
        ck_assert_int_ne(mpz_probab_prime_p(prime, 1), 0);
        ck_assert_int_eq(mpz_legendre(key->pub.h, prime), -1);
    }
    mpz_mul(x, key->p, key->q);
    ck_assert_int_eq(mpz_cmp(x, key->pub.n), 0);
    mpz_mul(x, x, x);
    ck_assert_int_eq(mpz_cmp(x, key->pub.n_squared), 0);
    mpz_sub_ui(p1, key->p, 1);
    mpz_sub_ui(q1, key->q, 1);
    mpz_gcd(x, p1, q1);
    ck_assert_int_eq(mpz_cmp_ui(x, 2), 0);
    mpz_mul(x, p1, q1); /* h is an n-th power */
    mpz_powm(x, key->pub.h, x, key->pub.n_squared);
    ck_assert_int_eq(mpz_cmp_ui(x, 1), 0);
    mpz_clears(p1, q1, x, NULL);
}

START_TEST(keys_meet_their_conditions_and_travel)
{
    const unsigned bits = 1024 * (unsigned)_i;
    uint8_t wire[3 * 8 * VFL_MAX_KEY_WORDS];
    vfl_private_key *key;
    vfl_public_key *parsed;

    OK(vfl_private_key_generate(&key, bits, &test_err));
    check_conditions(key, bits);
    vfl_public_key_export(&key->pub, wire);
    ck_assert_uint_eq(wire[0], mpz_fdiv_ui(key->pub.n, 256));
    ck_assert_uint_eq(wire[bits / 8], mpz_fdiv_ui(key->pub.h, 256));
    OK(vfl_public_key_parse(&parsed, wire, bits, &test_err));
    ck_assert(parsed->bits == bits && parsed->words == key->pub.words);
    ck_assert_int_eq(mpz_cmp(parsed->n_squared, key->pub.n_squared), 0);
    ck_assert_int_eq(mpz_cmp(parsed->h, key->pub.h), 0);
    vfl_public_key_free(parsed);
    vfl_private_key_free(key);
}
END_TEST

START_TEST(keys_differ)
{
    vfl_private_key *keys[8];
    mpz_t common;

    mpz_init(common);
    for (size_t i = 0; i < VFL_COUNT(keys); i++) {
        OK(vfl_private_key_generate(&keys[i], 1024, &test_err));
        check_conditions(keys[i], 1024);
        for (size_t j = 0; j < i; j++) {
            mpz_gcd(common, keys[i]->pub.n, keys[j]->pub.n);
            ck_assert_int_eq(mpz_cmp_ui(common, 1), 0);
        }
    }
    for (size_t i = 0; i < VFL_COUNT(keys); i++)
        vfl_private_key_free(keys[i]);
    mpz_clear(common);
}
END_TEST

START_TEST(bad_sizes_and_primes_are_refused)
{
    static const unsigned sizes[] = {0, 512, 2047, 5120};
    /* Equal; 1 mod 4; composite; gcd 6; and p divides q - 1. */
    static const unsigned long pairs[][2] = {{7, 7}, {7, 17}, {15, 23}, {7, 19}, {11, 23}};
    vfl_private_key *key;
    mpz_t p, q;

    for (size_t i = 0; i < VFL_COUNT(sizes); i++)
        FAILS(vfl_private_key_generate(&key, sizes[i], &test_err), VFL_EINPUT, "1024, 2048");
    mpz_inits(p, q, NULL);
    for (size_t i = 0; i < VFL_COUNT(pairs); i++) {
        mpz_set_ui(p, pairs[i][0]);
        mpz_set_ui(q, pairs[i][1]);
        FAILS(vfl_private_key_from_primes(&key, p, q, &test_err), VFL_EINPUT, "two primes");
    }
    mpz_setbit(q, 1020);
    FAILS(vfl_private_key_from_primes(&key, p, q, &test_err), VFL_EINPUT, "do not make a key");
    ck_assert_ptr_null(key);
    mpz_clears(p, q, NULL);
}
END_TEST

static void expect_refusal(const mpz_t n, const mpz_t h, const char *words)
{
    uint64_t wire[3 * 16];
    vfl_public_key *key;

    vfl_number_write(wire, 16, n);
    vfl_number_write(wire + 16, 32, h);
    FAILS(vfl_public_key_parse(&key, (const uint8_t *)wire, 1024, &test_err), VFL_EPROTO, words);
    ck_assert_ptr_null(key);
}

START_TEST(bad_public_keys_are_refused)
{
    vfl_private_key *key;
    mpz_t x;

    OK(vfl_private_key_generate(&key, 1024, &test_err));
    const vfl_public_key *pub = &key->pub;
    mpz_init(x);
    expect_refusal(x, pub->h, "wrong length");
    expect_refusal(key->p, pub->h, "wrong length");
    mpz_add_ui(x, pub->n, 1);
    expect_refusal(x, pub->h, "small factor");
    mpz_mul(x, key->p, key->p);
    expect_refusal(x, pub->h, "prime or a power");
    for (unsigned long residue = 1; residue <= 3; residue += 2) {
        do
            mpz_nextprime(x, x);
        while (mpz_fdiv_ui(x, 4) != residue);
        expect_refusal(x, pub->h, residue == 1 ? "prime or a power" : "1 mod 4");
    }

    expect_refusal(pub->n, pub->n_squared, "not under");
    expect_refusal(pub->n, key->p, "Jacobi");
    for (mpz_set_ui(x, 2); mpz_jacobi(x, pub->n) != -1;)
        mpz_add_ui(x, x, 1);
    expect_refusal(pub->n, x, "Jacobi");
    mpz_add_ui(x, pub->n, 1);
    expect_refusal(pub->n, x, "trivial order");
    mpz_sub_ui(x, pub->n_squared, 1);
    expect_refusal(pub->n, x, "trivial order");
    mpz_clear(x);
    vfl_private_key_free(key);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, keys_meet_their_conditions_and_travel, 1, 5);
    tcase_add_test(tests, keys_differ);
    tcase_add_test(tests, bad_sizes_and_primes_are_refused);
    tcase_add_test(tests, bad_public_keys_are_refused);
}
