/* Products of powers of a few bases, against GMP. */
#include "core/cipher/comb.h"
#include "core/paillier/number.h"
#include "tests/support/ciphers.h"

#include <stdlib.h>

#define BASES 7
#define SETS 1500
#define BITS 29
#define TOO_WIDE 700 /* a set with a scalar beyond those bits */

static void write_scalars(const void *context, vfl_i128 *out, size_t set)
{
    const int64_t *all = context;

    for (size_t k = 0; k < BASES; k++)
        out[k] = all[set * BASES + k];
}

static void find_product(uint64_t *out, const subject *s, const uint64_t *bases,
                         const int64_t *scalars)
{
    mpz_t product, power, exponent;

    mpz_inits(product, power, exponent, NULL);
    mpz_set_ui(product, 1);
    for (size_t k = 0; k < BASES; k++) {
        vfl_number_read(power, bases + k * s->width, s->width);
        mpz_set_si(exponent, scalars[k]);
        mpz_powm(power, power, exponent, s->key->n_squared);
        mpz_mul(product, product, power);
        mpz_mod(product, product, s->key->n_squared);
    }
    vfl_number_write(out, s->width, product);
    mpz_clears(product, power, exponent, NULL);
}

static void a_comb_gives_the_products_or_says_that_it_cannot(subject *s)
{
    const int64_t limit = INT64_C(1) << (BITS - 1), edges[] = {0, -limit, limit - 1, -1, 1};
    uint64_t *bases = oracle_encrypt(s, new_words(s, BASES * s->words), BASES);
    int64_t *scalars = VFL_NEW(&s->arena, int64_t, ((size_t)SETS * BASES));
    uint64_t *wire = new_words(s, SETS * s->width), *wanted = new_words(s, s->width);
    bool missed[SETS];
    vfl_comb comb;

    OK(vfl_comb_start(&comb, s->cipher, bases, BASES, BITS, SETS, &test_err));
    ck_assert((comb.field_bits == 0) == s->is_reference);
    if (s->is_reference)
        return;
    for (size_t at = 0; at < (size_t)SETS * BASES; at++)
        scalars[at] = at / BASES < VFL_COUNT(edges) ? edges[at / BASES]
                                                    : (int64_t)test_random() >> (64 - BITS);
    scalars[TOO_WIDE * BASES + 3] = limit;
    OK(vfl_comb_multiply(&comb, wire, missed, SETS, write_scalars, scalars, &test_err));
    for (size_t set = 0; set < SETS; set++) {
        ck_assert(missed[set] == (set == TOO_WIDE));
        if (set == TOO_WIDE || (set > 20 && set % 37 != 0 && set + 1 < SETS))
            continue;
        find_product(wanted, s, bases, scalars + set * BASES);
        expect_equal(s, "a comb's product", wire + set * s->width, wanted, s->width, 1);
    }
    vfl_number_write(bases, s->width, s->key->n);
    FAILS(vfl_comb_start(&comb, s->cipher, bases, BASES, BITS, SETS, &test_err), VFL_EPROTO,
          "factor");
}

/* The bases do not fill the last digit. */
static void a_comb_multiplies_the_chosen_bases(subject *s)
{
    const size_t count = 10 * BASES + 1;
    uint64_t *plain = new_words(s, count * s->words), *sums = new_words(s, SETS * s->words);
    uint64_t *chosen = new_words(s, (size_t)2 * SETS), *wire = new_words(s, SETS * s->width);
    vfl_comb comb;

    for (size_t k = 0; k < count; k++)
        plain[k * s->words] = test_random() >> 8;
    OK(vfl_comb_start_subsets(&comb, s->cipher, oracle_encrypt(s, plain, count), count, SETS,
                              &test_err));
    ck_assert((comb.field_bits == 0) == s->is_reference && vfl_comb_words(&comb) == 2);
    if (s->is_reference)
        return;
    for (size_t at = count; at < SETS * count; at++) {
        const size_t set = at / count, k = at % count;
        const uint64_t bit = set == 1 || test_random() % 2;
        chosen[2 * set + k / 64] |= bit << k % 64;
        sums[set * s->words] += bit * plain[k * s->words];
    }
    OK(vfl_comb_multiply_subsets(&comb, wire, chosen, SETS, &test_err));
    expect_plaintexts(s, "the first", wire, sums, 20);
    expect_plaintexts(s, "the last", wire + (SETS - 5) * s->width, sums + (SETS - 5) * s->words, 5);
}

/* A GPU makes full randomisers ahead. Calls of many sizes must never get one twice. */
static void no_full_randomiser_comes_twice(subject *s)
{
    const size_t total = batch(s, 12, 30000);
    const uint64_t *zeros = new_words(s, total);
    uint64_t *wire = new_words(s, total * s->width);
    double *heads = VFL_NEW(&s->arena, double, total);
    vfl_vector *vector = new_vector(s, total);

    for (size_t done = 0, count = 1; done < total; done += count) {
        count = vfl_min(3 * count, total - done);
        if (s->cipher->ops->stock != NULL)
            DO(s, stock, total / 2);
        DO(s, encrypt, vector, zeros, 1, count, VFL_FULL);
        DO(s, to_wire, wire + done * s->width, vector, count);
    }
    for (size_t i = 0; i < total; i++)
        heads[i] = (double)(wire[i * s->width + 1] >> 11);
    qsort(heads, total, sizeof *heads, vfl_compare_numbers);
    ck_assert(heads[0] > 0);
    for (size_t i = 1; i < total; i++)
        ck_assert(heads[i] > heads[i - 1]);
    expect_plaintexts(s, "the last", wire + (total - 1) * s->width, new_words(s, s->words), 1);
}

void add_tests(TCase *tests)
{
    CIPHER_TEST(tests, a_comb_gives_the_products_or_says_that_it_cannot, KEY_1024 | KEY_2048);
    CIPHER_TEST(tests, a_comb_multiplies_the_chosen_bases, KEY_1024 | KEY_2048);
    CIPHER_TEST(tests, no_full_randomiser_comes_twice, KEY_2048);
}
