/* What the cipher suites share: a test runs once for each back end and key, against plain GMP.
 *
 * The environment narrows a run. Each variable is a list separated by commas:
 *   VFL_TEST_BACK_END  back ends or devices: reference, gmp, ifma, cuda, tensor, cpu, gpu
 *   VFL_TEST_KEY       toy, 1024, 2048, 3072, 4096, 2048-low, 2048-high
 *   VFL_TEST_ONLY      names of tests
 * VFL_TEST_SMALL=1 shrinks the batches, for compute-sanitizer. VFL_TEST_VERBOSE=1 prints each test
 * as it starts. */
#ifndef VFL_TESTS_CIPHERS_H
#define VFL_TESTS_CIPHERS_H

#include "core/base/arena.h"
#include "core/cipher/cipher.h"
#include "tests/support/harness.h"

/* The keys are the same in every run, apart from h. The last two have the least and the greatest
 * primes that a 2048-bit key can have, with p < q in one and p > q in the other. */
enum {
    KEY_TOY = 1,
    KEY_1024 = 2,
    KEY_2048 = 4,
    KEY_3072 = 8,
    KEY_4096 = 16,
    KEY_LOW = 32,
    KEY_HIGH = 64,
    KEYS_REAL = 126,
};

/* An open cipher. Its vectors and its arena are freed when the test ends. */
typedef struct {
    char label[96];
    bool on_gpu, is_reference;
    const vfl_private_key *secret;
    const vfl_public_key *key;
    size_t words, width; /* of a plaintext, and of a ciphertext */
    const vfl_cipher_ops *ops;
    vfl_cipher *cipher;
    vfl_arena arena;
    vfl_vector *vectors[64];
    size_t vector_count;
} subject;

/* Run `test` for every back end that supports each of `keys`. */
void add_cipher_test(TCase *tests, const char *name, void (*test)(subject *), int keys);
#define CIPHER_TEST(tests, test, keys) add_cipher_test(tests, #test, test, keys)

/* Open the subject again, with `secret` as its key, or its public half alone. */
void reopen(subject *s, const vfl_private_key *secret, bool decrypts, size_t encryptions);

/* Call an operation of the cipher, which must succeed. */
#define DO(s, operation, ...)                                                                      \
    expect_ok(s, #operation, (s)->ops->operation((s)->cipher, __VA_ARGS__, &test_err))
void expect_ok(const subject *s, const char *what, vfl_status status);

/* A batch size: `cpu` or `gpu` at 2048 bits, and fewer where the arithmetic is slower. */
size_t batch(const subject *s, size_t cpu, size_t gpu);

uint64_t *new_words(subject *s, size_t count);
vfl_vector *new_vector(subject *s, size_t capacity);
vfl_vector *vector_of(subject *s, const uint64_t *wire, size_t count);
uint64_t *wire_of(subject *s, const vfl_vector *vector, size_t count);

/* Operand number `i` under `bound`: edge cases first, then uniform ones and long runs of bits. */
void operand(mpz_t out, const mpz_t bound, const mpz_t n, size_t i);

/* Operands from number `first`, in [1, n^2); not all are units. */
uint64_t *new_operands(subject *s, size_t first, size_t count);

/* GMP's encryptions of these residues, each of s->words words. */
uint64_t *oracle_encrypt(subject *s, const uint64_t *residues, size_t count);

/* Fail unless the arrays of `words`-word numbers are equal, saying where and how they differ. */
void expect_equal(const subject *s, const char *what, const uint64_t *got, const uint64_t *wanted,
                  size_t words, size_t count);
void expect_vector(subject *s, const char *what, const vfl_vector *got, const uint64_t *wanted,
                   size_t count);

/* Fail unless GMP decrypts these ciphertexts to these residues. */
void expect_plaintexts(subject *s, const char *what, const uint64_t *wire, const uint64_t *residues,
                       size_t count);

#endif
