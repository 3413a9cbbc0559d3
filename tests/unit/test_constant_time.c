/* Secrets are marked undefined, so that Valgrind reports any branch or address that depends on
 * them. The program starts itself again under Valgrind, which cannot run the IFMA engine. */
#include "core/cipher/back_ends.h"
#include "core/cipher/decrypt.h"
#include "core/lattice/rlwe.h"
#include "tests/support/harness.h"

#include <limits.h>
#include <sodium.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#if __has_include(<valgrind/memcheck.h>) && !defined(__SANITIZE_ADDRESS__)

#include <valgrind/memcheck.h>

#define SECRET(object) VALGRIND_MAKE_MEM_UNDEFINED(&(object), sizeof(object))
#define REVEAL(object) VALGRIND_MAKE_MEM_DEFINED(&(object), sizeof(object))

static vfl_private_key *test_key(void)
{
    static vfl_private_key *key;

    if (key == NULL)
        OK(vfl_private_key_generate(&key, 1024, &test_err));
    return key;
}

static void hide_modulus(vfl_modulus *m)
{
    SECRET(m->inverse);
    SECRET(m->value);
    SECRET(m->r_squared);
}

static void hide_prime(vfl_prime_key *key)
{
    SECRET(key->ring.m);
    SECRET(key->ring.one);
    SECRET(key->ring.r_squared);
    hide_modulus(&key->ring.modulus);
    hide_modulus(&key->square);
    SECRET(key->exponent);
    SECRET(key->inverse);
    SECRET(key->weight);
}

/* Encrypt -5 and 7, multiply by 3 and add them to themselves, then decrypt. */
START_TEST(nothing_depends_on_a_plaintext_a_scalar_or_the_key)
{
    static vfl_ring ring;
    static vfl_decryption_key hidden;
    const vfl_private_key *key = test_key();
    const vfl_cipher_ops *ops = &vfl_cipher_gmp;
    uint64_t plain[2] = {-UINT64_C(5), 7};
    uint64_t scalars[2] = {3, 3};
    uint64_t got[2][16];
    vfl_cipher *cipher;
    vfl_vector *x;

    OK(ops->open(&cipher, &key->pub, NULL, 1, &test_err));
    OK(ops->vector_new(cipher, &x, 2, &test_err));
    vfl_ring_set(&ring, &vfl_engine_gmp, key->pub.n, key->pub.words);
    vfl_decryption_key_set(&hidden, &vfl_engine_gmp, key);

    const unsigned before = VALGRIND_COUNT_ERRORS;
    SECRET(plain);
    SECRET(scalars);
    hide_prime(&hidden.primes[0]);
    hide_prime(&hidden.primes[1]);
    OK(ops->encrypt(cipher, x, plain, 1, 2, (vfl_randomiser)_i, &test_err));
    OK(ops->multiply(cipher, x, x, scalars, 32, 2, &test_err));
    OK(ops->add(cipher, x, x, x, 2, &test_err));
    vfl_decrypt(&hidden, &ring, got[0], (const uint64_t *)x, 2);
    ck_assert_uint_eq(VALGRIND_COUNT_ERRORS, before);

    REVEAL(got);
    ck_assert_uint_eq(got[0][0], mpz_getlimbn(key->pub.n, 0) - 30);
    ck_assert_uint_eq(got[1][0], 42);
    ops->vector_free(cipher, x);
    ops->close(cipher);
}
END_TEST

static uint8_t lattice_wire[VFL_LATTICE_CIPHERTEXT_BYTES];

/* In the place of the system's generator. Only a ciphertext's public seed goes straight to the
 * wire, and all else is secret. */
static void draw_secrets(void *const out, const size_t bytes)
{
    for (size_t at = 0; at < bytes; at++)
        ((uint8_t *)out)[at] = (uint8_t)test_random();
    if (out != lattice_wire)
        VALGRIND_MAKE_MEM_UNDEFINED(out, bytes);
}

/* The key, the errors, the randomiser and the masks all come from the generator. */
START_TEST(nothing_in_the_lattice_cipher_depends_on_a_secret)
{
    static vfl_lattice_ring ring;
    static vfl_rlwe_secret secret;
    static vfl_rlwe_scratch scratch;
    static vfl_rlwe_ciphertext key, x;
    static vfl_u128 plain[VFL_LATTICE_DEGREE];
    const vfl_lattice_engine *engine = _i == 0 ? vfl_lattice_portable() : vfl_lattice_fastest();
    const vfl_rlwe_places places = {1, 1};
    randombytes_implementation generator = randombytes_sysrandom_implementation;
    vfl_u128 share = 0, fraction = 0;

    vfl_lattice_ring_set(&ring, engine);
    generator.buf = draw_secrets;
    randombytes_set_implementation(&generator);
    plain[0] = (vfl_u128)21 << VFL_LATTICE_FLOOD_BITS;
    SECRET(plain);

    const unsigned before = VALGRIND_COUNT_ERRORS;
    vfl_rlwe_generate(&ring, &secret, &scratch);
    for (int k = 0; k < 2; k++) {
        vfl_rlwe_encrypt(&ring, lattice_wire, &secret, k == 0 ? NULL : plain, &scratch);
        REVEAL(lattice_wire);
        vfl_rlwe_parse(&ring, k == 0 ? &key : &x, lattice_wire);
    }
    vfl_rlwe_add_plain(&ring, &x, plain, &scratch);
    vfl_rlwe_reply(&ring, lattice_wire, &share, &x, &key, places, &scratch);
    REVEAL(lattice_wire);
    vfl_rlwe_decrypt(&ring, &fraction, lattice_wire, &secret, places, &scratch);
    randombytes_set_implementation(&randombytes_sysrandom_implementation);
    ck_assert_uint_eq(VALGRIND_COUNT_ERRORS, before);

    uint8_t hidden = 0;
    ck_assert(VALGRIND_GET_VBITS(&secret, &hidden, 1) == 1 && hidden != 0);
    REVEAL(share);
    REVEAL(fraction);
    ck_assert_uint_eq((uint64_t)(share + (fraction >> VFL_LATTICE_FLOOD_BITS)), 42);
}
END_TEST

/* The control: the same check does catch the textbook power. */
START_TEST(the_reference_depends_on_a_scalar)
{
    const vfl_cipher_ops *ops = &vfl_cipher_reference;
    const uint64_t wire[32] = {2};
    uint64_t scalar = 3;
    vfl_cipher *cipher;
    vfl_vector *x;

    OK(ops->open(&cipher, &test_key()->pub, NULL, 0, &test_err));
    OK(ops->vector_new(cipher, &x, 1, &test_err));
    OK(ops->from_wire(cipher, x, wire, 1, &test_err));
    const unsigned before = VALGRIND_COUNT_ERRORS;
    SECRET(scalar);
    OK(ops->multiply(cipher, x, x, &scalar, 32, 1, &test_err));
    ck_assert_uint_gt(VALGRIND_COUNT_ERRORS, before);
    ops->vector_free(cipher, x);
    ops->close(cipher);
}
END_TEST

START_TEST(under_valgrind)
{
    char program[PATH_MAX] = {0};
    char *const command[] = {"valgrind", "--quiet", program, NULL};
    char output[3000] = {0};
    posix_spawn_file_actions_t actions;
    FILE *log = tmpfile();
    pid_t child;
    int status;

    ck_assert(log != NULL && readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    setenv("OMP_NUM_THREADS", "1", 1);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(log), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(log), STDERR_FILENO);
    const int error = posix_spawnp(&child, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error == 0) {
        ck_assert_int_eq(waitpid(child, &status, 0), child);
        ck_assert_int_gt(pread(fileno(log), output, sizeof output - 1, 0), 0);
        ck_assert_msg(status == 0, "run it under valgrind for the whole report:\n%s", output);
    } else {
        test_skip("Valgrind is not installed");
    }
    fclose(log);
}
END_TEST

void add_tests(TCase *tests)
{
    if (RUNNING_ON_VALGRIND) {
        tcase_add_loop_test(tests, nothing_depends_on_a_plaintext_a_scalar_or_the_key, VFL_BY_TABLE,
                            VFL_FULL + 1);
        tcase_add_loop_test(tests, nothing_in_the_lattice_cipher_depends_on_a_secret, 0, 2);
        tcase_add_test(tests, the_reference_depends_on_a_scalar);
    } else {
        tcase_add_test(tests, under_valgrind);
    }
}

#else

START_TEST(under_valgrind)
{
    test_skip("built without Valgrind's header, or with AddressSanitizer");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, under_valgrind);
}

#endif
