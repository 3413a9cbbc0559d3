/* libvfl through its header, on the CPU and the GPU. tests/jobs/test_paillier.py holds its keys and
 * ciphertexts against python-paillier's. */
#include "core/base/arena.h"
#include "core/library/vfl/paillier.h"
#include "core/paillier/jwk.h"
#include "tests/support/harness.h"

#include <string.h>

#define DONE(call) ck_assert_msg((call) == 0, "%s: %s", #call, vfl_paillier_error())
#define REFUSED(call, words)                                                                       \
    do {                                                                                           \
        ck_assert_int_eq(call, VFL_PAILLIER_BAD_INPUT);                                            \
        ck_assert_msg(strstr(vfl_paillier_error(), words), "message: %s", vfl_paillier_error());   \
    } while (0)

enum {
    BITS = 1024,
    WORDS = BITS / 64,
    WIDE = 2 * WORDS,
    COUNT = 9,
};

static const int64_t edges[COUNT] = {0, 1, -1, 7, -45, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};

/* The text of a key with n = pq, for the first primes after numbers with these top bytes. */
static vfl_jwk foreign_key(unsigned bits, unsigned long p_top, unsigned long q_top)
{
    vfl_private_key key;
    vfl_jwk text;

    mpz_inits(key.pub.n, key.pub.h, NULL);
    mpz_init_set_ui(key.p, p_top);
    mpz_init_set_ui(key.q, q_top);
    for (int i = 0; i < 2; i++) {
        mpz_ptr prime = i == 0 ? key.p : key.q;

        mpz_mul_2exp(prime, prime, bits / 2 - 8);
        mpz_nextprime(prime, prime);
    }
    mpz_mul(key.pub.n, key.p, key.q);
    vfl_jwk_write_private(&text, &key);
    mpz_clears(key.pub.n, key.pub.h, key.p, key.q, NULL);
    return text;
}

/* An even case is on the CPU, and an odd one on the GPU: NULL if there is none. Cases 0 and 1 have
 * our own key, and the others a foreign one. */
static vfl_paillier *open_case(int number)
{
    const vfl_device *device = test_device(number % 2 == 0 ? VFL_DEVICE_CPU : VFL_DEVICE_GPU);
    vfl_paillier *key = NULL;

    if (device != NULL && number < 2)
        DONE(vfl_paillier_generate(&key, BITS, vfl_device_name(device)));
    else if (device != NULL)
        DONE(vfl_paillier_open(&key, foreign_key(BITS, 129, 255).text, vfl_device_name(device)));
    return key;
}

static void expect(vfl_paillier *key, const uint64_t *ciphertext, vfl_i128 expected)
{
    vfl_i128 found = 0;

    DONE(vfl_paillier_decrypt(key, &found, 2, ciphertext, 1));
    ck_assert_mem_eq(&found, &expected, sizeof found);
}

START_TEST(a_public_key_computes_and_the_private_key_reads)
{
    static const int32_t matrix[3][COUNT] = {
        {3, -2, 5, INT32_MAX, INT32_MIN, 0, 1, -7, 9}, {0}, {-1, -1, -1, -1, -1, -1, -1, -1, -1}};
    uint64_t in[COUNT * WIDE], out[COUNT * WIDE], fresh[COUNT * WIDE];
    int64_t plain[COUNT];
    vfl_paillier *owner = open_case(_i), *other = NULL;

    if (owner == NULL)
        return;
    DONE(vfl_paillier_open(&other, vfl_paillier_public_key(owner), _i % 2 == 0 ? "cpu" : "gpu"));
    ck_assert_ptr_null(vfl_paillier_private_key(other));
    DONE(vfl_paillier_encrypt(other, in, edges, 1, COUNT));
    DONE(vfl_paillier_decrypt(owner, plain, 1, in, COUNT));
    ck_assert_mem_eq(plain, edges, sizeof plain);

    DONE(vfl_paillier_encrypt(other, out, edges, 1, COUNT));
    DONE(vfl_paillier_rerandomise(other, fresh, in, COUNT));
    for (size_t i = 0; i < COUNT; i++) {
        ck_assert_mem_ne(in + i * WIDE, out + i * WIDE, sizeof *in * WIDE);
        ck_assert_mem_ne(in + i * WIDE, fresh + i * WIDE, sizeof *in * WIDE);
        expect(owner, fresh + i * WIDE, edges[i]);
    }
    DONE(vfl_paillier_add(other, out, in, in + WIDE, COUNT - 1));
    for (size_t i = 0; i + 1 < COUNT; i++)
        expect(owner, out + i * WIDE, (vfl_i128)edges[i] + edges[i + 1]);

    for (size_t i = 0; i < COUNT; i++)
        plain[i] = edges[COUNT - 1 - i];
    DONE(vfl_paillier_multiply(other, fresh, fresh, plain, 1, COUNT));
    for (size_t i = 0; i < COUNT; i++)
        expect(owner, fresh + i * WIDE, (vfl_i128)edges[i] * plain[i]);

    DONE(vfl_paillier_dot(other, out, 3, matrix[0], in, COUNT));
    for (size_t j = 0; j < 3; j++) {
        vfl_i128 sum = 0;

        for (size_t i = 0; i < COUNT; i++)
            sum += (vfl_i128)matrix[j][i] * edges[i];
        expect(owner, out + j * WIDE, sum);
    }
    vfl_paillier_close(other);
    vfl_paillier_close(owner);
}
END_TEST

/* At 2048 bits, which the tensor cores take; with either prime the smaller. */
START_TEST(another_programs_prime_may_be_smaller_than_any_of_ours)
{
    const vfl_device *device = test_device(_i % 2 == 0 ? VFL_DEVICE_CPU : VFL_DEVICE_GPU);
    const vfl_jwk text = _i < 2 ? foreign_key(2048, 129, 255) : foreign_key(2048, 255, 129);
    uint64_t ciphertexts[COUNT * 2 * WIDE];
    int64_t plain[COUNT];
    vfl_paillier *key = NULL;

    if (device == NULL)
        return;
    DONE(vfl_paillier_open(&key, text.text, vfl_device_name(device)));
    DONE(vfl_paillier_encrypt(key, ciphertexts, edges, 1, COUNT));
    DONE(vfl_paillier_decrypt(key, plain, 1, ciphertexts, COUNT));
    ck_assert_mem_eq(plain, edges, sizeof plain);
    vfl_paillier_close(key);
}
END_TEST

START_TEST(plaintexts_reach_half_of_n_and_no_further)
{
    uint64_t plain[WORDS], back[WORDS], ciphertext[WIDE];
    vfl_paillier *key = open_case(_i);

    if (key == NULL)
        return;
    mpn_rshift(plain, vfl_paillier_modulus(key), WORDS, 1);
    for (int negative = 0; negative < 2; negative++) {
        DONE(vfl_paillier_encrypt(key, ciphertext, plain, WORDS, 1));
        DONE(vfl_paillier_decrypt(key, back, WORDS, ciphertext, 1));
        ck_assert_mem_eq(back, plain, sizeof back);
        REFUSED(vfl_paillier_decrypt(key, back, WORDS - 1, ciphertext, 1), "does not fit");
        (negative ? mpn_sub_1 : mpn_add_1)(back, plain, WORDS, 1);
        REFUSED(vfl_paillier_encrypt(key, ciphertext, back, WORDS, 1), "plaintext 0");
        mpn_neg(plain, plain, WORDS);
    }
    DONE(vfl_paillier_encrypt(key, ciphertext, (uint64_t[]){(uint64_t)1 << 63, 0}, 2, 1));
    REFUSED(vfl_paillier_decrypt(key, back, 1, ciphertext, 1), "does not fit in 64 bits");
    vfl_paillier_close(key);
}
END_TEST

START_TEST(batches_may_be_empty_or_longer_than_a_chunk)
{
    const size_t count = 65536 + 2;
    vfl_paillier *key = open_case(_i);
    vfl_arena arena = {0};
    uint64_t some[COUNT * WIDE], sum[WIDE];
    vfl_i128 total = 0;

    if (key == NULL)
        return;
    DONE(vfl_paillier_encrypt(key, some, edges, 1, 0));
    DONE(vfl_paillier_dot(key, sum, 0, NULL, some, 0));
    DONE(vfl_paillier_dot(key, sum, 1, NULL, some, 0));
    expect(key, sum, 0);

    uint64_t *batch = VFL_NEW(&arena, uint64_t, count * WIDE);
    int32_t *weights = VFL_NEW(&arena, int32_t, count);
    OK(vfl_arena_check(&arena, &test_err));
    DONE(vfl_paillier_encrypt(key, some, edges, 1, COUNT));
    for (size_t i = 0; i < count; i++) {
        memcpy(batch + i * WIDE, some + i % COUNT * WIDE, sizeof sum);
        weights[i] = i % 64 < 2 ? (int32_t)(i % 1001) - 500 : 0;
        total += 2 * (vfl_i128)edges[i % COUNT] * weights[i];
    }
    DONE(vfl_paillier_add(key, batch, batch, batch, count));
    DONE(vfl_paillier_dot(key, sum, 1, weights, batch, count));
    expect(key, sum, total);

    memset(batch + (count - 1) * WIDE, 0, sizeof sum);
    REFUSED(vfl_paillier_dot(key, sum, 1, weights, batch, count), "counting from 65536");
    DONE(vfl_paillier_dot(key, sum, 1, (int32_t[]){2, 3}, some + WIDE, 2));
    expect(key, sum, 2 * edges[1] + 3 * edges[2]);
    vfl_arena_free(&arena);
    vfl_paillier_close(key);
}
END_TEST

START_TEST(bad_arguments_are_refused)
{
    uint64_t ciphertext[WIDE] = {0}, out[WIDE];
    vfl_paillier *key = open_case(0), *other = NULL;

    REFUSED(vfl_paillier_generate(&other, 1000, "cpu"), "1000");
    REFUSED(vfl_paillier_generate(&other, BITS, "tpu"), "auto, cpu or gpu");
    REFUSED(vfl_paillier_open(&other, NULL, "cpu"), "the key");
    REFUSED(vfl_paillier_open(&other, "[]", "cpu"), "key");
    REFUSED(vfl_paillier_open(&other, foreign_key(BITS, 255, 255).text, "cpu"),
            "a prime or a power");
    REFUSED(vfl_paillier_open(&other, foreign_key(BITS, 127, 400).text, "cpu"), "differ in length");
    ck_assert_ptr_null(other);

    REFUSED(vfl_paillier_encrypt(key, out, edges, 0, 1), "1 to 16 words");
    REFUSED(vfl_paillier_multiply(key, out, ciphertext, edges, WORDS + 1, 1), "1 to 16 words");
    ck_assert_int_eq(vfl_paillier_rerandomise(key, out, ciphertext, 1), VFL_PAILLIER_BAD_INPUT);
    memcpy(ciphertext, vfl_paillier_modulus(key), WORDS * sizeof *ciphertext);
    REFUSED(vfl_paillier_multiply(key, out, ciphertext, (int64_t[]){-1}, 1, 1), "shares a factor");
    DONE(vfl_paillier_open(&other, vfl_paillier_public_key(key), "cpu"));
    REFUSED(vfl_paillier_decrypt(other, out, 1, ciphertext, 1), "private key");
    vfl_paillier_close(other);
    vfl_paillier_close(key);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_public_key_computes_and_the_private_key_reads, 0, 4);
    tcase_add_loop_test(tests, another_programs_prime_may_be_smaller_than_any_of_ours, 0, 4);
    tcase_add_loop_test(tests, plaintexts_reach_half_of_n_and_no_further, 0, 4);
    tcase_add_loop_test(tests, batches_may_be_empty_or_longer_than_a_chunk, 0, 2);
    tcase_add_test(tests, bad_arguments_are_refused);
}
