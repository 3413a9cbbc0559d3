/* Making and checking keys. Each thread tests independent candidates from the system's generator,
 * by Baillie-PSW and five rounds of Miller-Rabin.
 *
 * A party refuses a public key if n has the wrong length, has a factor under 65,536, is not 1 mod
 * 4, or is a prime or a power; or if h is not under n^2, has a Jacobi symbol other than 1, or
 * squares to 1 modulo a factor of n. These checks catch damage. They do not prove that a key was
 * made honestly: without the factors, nobody can tell whether h is an n-th power. */
#include "core/paillier/key.h"

#include "core/base/basics.h"
#include "core/paillier/number.h"

#include <pthread.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
    SMALLEST_BITS = 1024,
    PRIME_ROUNDS = 29, /* to GMP, Baillie-PSW and then five rounds of Miller-Rabin */
    SMALL_FACTOR = 65536,
};

/* GMP's allocator as we found it. A program that links our library may have set its own. */
static void *(*allocate)(size_t bytes);
static void (*release_unwiped)(void *block, size_t bytes);

static void release(void *block, size_t bytes)
{
    sodium_memzero(block, bytes);
    release_unwiped(block, bytes);
}

static void *reallocate(void *old, size_t old_bytes, size_t bytes)
{
    void *block = allocate(bytes);

    memcpy(block, old, vfl_min(old_bytes, bytes));
    release(old, old_bytes);
    return block;
}

static void make_gmp_wipe(void)
{
    mp_get_memory_functions(&allocate, NULL, &release_unwiped);
    mp_set_memory_functions(allocate, reallocate, release);
}

vfl_status vfl_crypto_start(vfl_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (sodium_init() < 0)
        return vfl_fail(err, VFL_EDEVICE, "libsodium cannot start");
    pthread_once(&once, make_gmp_wipe);
    return VFL_OK;
}

static bool is_key_size(size_t bits)
{
    return bits >= SMALLEST_BITS && bits <= (size_t)64 * VFL_MAX_KEY_WORDS && bits % 1024 == 0;
}

static vfl_status check_key_size(unsigned bits, vfl_error *err)
{
    if (is_key_size(bits))
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT, "a key has 1024, 2048, 3072 or 4096 bits, not %u", bits);
}

static bool has_gcd(const mpz_t a, const mpz_t b, unsigned long wanted)
{
    mpz_t common;

    mpz_init(common);
    mpz_gcd(common, a, b);
    const bool equal = mpz_cmp_ui(common, wanted) == 0;
    mpz_clear(common);
    return equal;
}

/* gcd(p - 1, q - 1) = 2, and n is prime to (p - 1)(q - 1). */
static bool are_partners(const mpz_t p, const mpz_t q)
{
    mpz_t p1, q1;

    mpz_inits(p1, q1, NULL);
    mpz_sub_ui(p1, p, 1);
    mpz_sub_ui(q1, q, 1);
    const bool partners = has_gcd(p1, q1, 2) && has_gcd(p, q1, 1) && has_gcd(q, p1, 1);
    mpz_clears(p1, q1, NULL);
    return partners && mpz_cmp(p, q) != 0;
}

static bool is_blum_prime(const mpz_t p)
{
    return mpz_sgn(p) > 0 && mpz_fdiv_ui(p, 4) == 3 && mpz_probab_prime_p(p, PRIME_ROUNDS) != 0;
}

/* Every thread draws independent candidates, so that each suitable prime is as likely as any
 * other. Two set bits at the top give the product its full length. */
static void find_primes(mpz_t p, mpz_t q, unsigned bits)
{
    atomic_int found = 0;

#pragma omp parallel
    {
        mpz_t candidate;

        mpz_init(candidate);
        while (found < 2) {
            vfl_number_random(candidate, bits);
            mpz_setbit(candidate, bits - 1);
            mpz_setbit(candidate, bits - 2);
            mpz_setbit(candidate, 1);
            mpz_setbit(candidate, 0);
            if ((found > 0 && !are_partners(p, candidate)) || !is_blum_prime(candidate))
                continue;
#pragma omp critical(vfl_find_primes)
            if (found == 0 || (found == 1 && are_partners(p, candidate))) {
                mpz_set(found == 0 ? p : q, candidate);
                found++;
            }
        }
        mpz_clear(candidate);
    }
}

/* Fill in what follows from n. */
static void describe(vfl_public_key *key)
{
    key->bits = (unsigned)mpz_sizeinbase(key->n, 2);
    key->words = vfl_max(key->bits, SMALLEST_BITS) / 64;
    mpz_mul(key->n_squared, key->n, key->n);
}

static void draw_base(vfl_public_key *key)
{
    vfl_number_random_unit(key->h, key->n);
    mpz_mul(key->h, key->h, key->h);
    mpz_neg(key->h, key->h);
    mpz_mod(key->h, key->h, key->n);
    mpz_powm(key->h, key->h, key->n, key->n_squared);
}

/* A key of zeros, or NULL. */
static vfl_private_key *blank_key(void)
{
    vfl_private_key *key = malloc(sizeof *key);

    if (key != NULL)
        mpz_inits(key->pub.n, key->pub.n_squared, key->pub.h, key->p, key->q, NULL);
    return key;
}

static vfl_status assemble(vfl_private_key **out, const mpz_t p, const mpz_t q, vfl_error *err)
{
    vfl_private_key *key = blank_key();

    if (key == NULL)
        return vfl_no_memory(err);
    mpz_set(key->p, p);
    mpz_set(key->q, q);
    mpz_mul(key->pub.n, p, q);
    describe(&key->pub);
    draw_base(&key->pub);
    *out = key;
    return VFL_OK;
}

vfl_status vfl_private_key_generate(vfl_private_key **out, unsigned bits, vfl_error *err)
{
    mpz_t p, q;

    *out = NULL;
    VFL_TRY(check_key_size(bits, err));
    mpz_inits(p, q, NULL);
    find_primes(p, q, bits / 2);
    const vfl_status status = assemble(out, p, q, err);
    mpz_clears(p, q, NULL);
    return status;
}

vfl_status vfl_private_key_from_primes(vfl_private_key **out, const mpz_t p, const mpz_t q,
                                       vfl_error *err)
{
    const size_t p_bits = mpz_sizeinbase(p, 2);
    const size_t q_bits = mpz_sizeinbase(q, 2);
    mpz_t n;

    *out = NULL;
    mpz_init(n);
    mpz_mul(n, p, q);
    const size_t bits = mpz_sizeinbase(n, 2);
    mpz_clear(n);

    const bool toy = vfl_max(p_bits, q_bits) < SMALLEST_BITS / 2;
    if (!toy && !(is_key_size(bits) && 2 * p_bits == bits && 2 * q_bits == bits))
        return vfl_fail(err, VFL_EINPUT, "primes of %zu and %zu bits do not make a key", p_bits,
                        q_bits);
    if (!is_blum_prime(p) || !is_blum_prime(q) || !are_partners(p, q))
        return vfl_fail(err, VFL_EINPUT,
                        "a key needs two primes that are 3 mod 4, with gcd(p - 1, q - 1) = 2");
    return assemble(out, p, q, err);
}

void vfl_public_key_export(const vfl_public_key *key, uint8_t *wire)
{
    const size_t bytes = key->bits / 8;

    memset(wire, 0, 3 * bytes);
    mpz_export(wire, NULL, -1, 1, 0, 0, key->n);
    mpz_export(wire + bytes, NULL, -1, 1, 0, 0, key->h);
}

static bool has_small_factor(const mpz_t n)
{
    mpz_t primes;

    mpz_init(primes);
    mpz_primorial_ui(primes, SMALL_FACTOR);
    const bool coprime = has_gcd(primes, n, 1);
    mpz_clear(primes);
    return !coprime;
}

/* If h^2 = 1 modulo either prime, then h^a hides nothing, or gives that prime away. */
static bool has_trivial_order(const mpz_t h, const mpz_t n)
{
    mpz_t square;

    mpz_init(square);
    mpz_mul(square, h, h);
    mpz_sub_ui(square, square, 1);
    const bool coprime = has_gcd(square, n, 1);
    mpz_clear(square);
    return !coprime;
}

/* These three give what is wrong, or NULL. `special` primes meet the conditions in key.h. */
static const char *find_modulus_fault(const mpz_t n, bool special)
{
    if (has_small_factor(n))
        return "n has a small factor";
    if (special && mpz_fdiv_ui(n, 4) != 1)
        return "n is not 1 mod 4";
    if (mpz_perfect_power_p(n) || mpz_probab_prime_p(n, 1))
        return "n is a prime or a power";
    return NULL;
}

/* Distinct primes of one length make n prime to (p - 1)(q - 1), as Paillier needs. */
static const char *find_factor_fault(const vfl_private_key *key, bool special)
{
    mpz_t product;

    mpz_init(product);
    mpz_mul(product, key->p, key->q);
    const bool factors = mpz_cmp(product, key->pub.n) == 0;
    mpz_clear(product);
    if (!factors)
        return "p q is not n";
    if (2 * vfl_max(mpz_sizeinbase(key->p, 2), mpz_sizeinbase(key->q, 2)) != key->pub.bits)
        return "p and q differ in length";
    if (!mpz_probab_prime_p(key->p, PRIME_ROUNDS) || !mpz_probab_prime_p(key->q, PRIME_ROUNDS))
        return "p or q is not a prime";
    if (special && (mpz_fdiv_ui(key->p, 4) != 3 || !are_partners(key->p, key->q)))
        return "p and q do not have the special form that the key claims";
    return NULL;
}

static const char *find_fault(const vfl_public_key *key, unsigned bits)
{
    if (key->bits != bits)
        return "n has the wrong length";
    const char *fault = find_modulus_fault(key->n, true);
    if (fault != NULL)
        return fault;
    if (mpz_cmp(key->h, key->n_squared) >= 0)
        return "h is not under n^2";
    if (mpz_jacobi(key->h, key->n) != 1)
        return "the Jacobi symbol of h is not 1";
    if (has_trivial_order(key->h, key->n))
        return "h has a trivial order";
    return NULL;
}

vfl_status vfl_public_key_parse(vfl_public_key **out, const uint8_t *wire, unsigned bits,
                                vfl_error *err)
{
    const size_t bytes = bits / 8;

    *out = NULL;
    VFL_TRY(check_key_size(bits, err));
    vfl_public_key *key = malloc(sizeof *key);
    if (key == NULL)
        return vfl_no_memory(err);
    mpz_inits(key->n, key->n_squared, key->h, NULL);
    mpz_import(key->n, bytes, -1, 1, 0, 0, wire);
    mpz_import(key->h, 2 * bytes, -1, 1, 0, 0, wire + bytes);
    describe(key);

    const char *fault = find_fault(key, bits);
    if (fault != NULL) {
        vfl_public_key_free(key);
        return vfl_fail(err, VFL_EPROTO, "bad %u-bit public key: %s", bits, fault);
    }
    *out = key;
    return VFL_OK;
}

vfl_status vfl_key_adopt(vfl_private_key **out, const mpz_t n, const mpz_t p, const mpz_t q,
                         bool special, vfl_error *err)
{
    *out = NULL;
    VFL_TRY(check_key_size((unsigned)mpz_sizeinbase(n, 2), err));
    vfl_private_key *key = blank_key();
    if (key == NULL)
        return vfl_no_memory(err);
    mpz_set(key->pub.n, n);
    describe(&key->pub);

    const char *fault = find_modulus_fault(n, special);
    if (fault == NULL && p != NULL) {
        mpz_set(key->p, p);
        mpz_set(key->q, q);
        fault = find_factor_fault(key, special);
    }
    if (fault != NULL) {
        vfl_private_key_free(key);
        return vfl_fail(err, VFL_EINPUT, "bad key: %s", fault);
    }
    if (special)
        draw_base(&key->pub);
    *out = key;
    return VFL_OK;
}

void vfl_public_key_free(vfl_public_key *key)
{
    if (key != NULL)
        mpz_clears(key->n, key->n_squared, key->h, NULL);
    free(key);
}

void vfl_private_key_free(vfl_private_key *key)
{
    if (key != NULL)
        mpz_clears(key->pub.n, key->pub.n_squared, key->pub.h, key->p, key->q, NULL);
    free(key);
}
