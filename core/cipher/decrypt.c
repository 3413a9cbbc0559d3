/* c^(p - 1) = 1 + u p mod p^2, so u is the high digit of that power, and m = -u / q mod p.
 *
 * The two primes are separate tasks, which halves the wait for a short batch. Powers use fixed
 * windows. */
#include "core/cipher/decrypt.h"

#include "core/base/basics.h"
#include "core/cipher/tasks.h"

typedef struct {
    const vfl_decryption_key *key;
    const vfl_ring *ring;
    uint64_t *plain;
    const uint64_t *numbers;
    size_t count;
} job;

static void set_prime(vfl_prime_key *key, const vfl_engine *engine, const vfl_public_key *pub,
                      const mpz_t p, const mpz_t q)
{
    const size_t words = pub->words / 2;
    mpz_t x;

    mpz_init(x);
    vfl_ring_set(&key->ring, engine, p, words);
    mpz_mul(x, p, p);
    vfl_modulus_set(&key->square, x, pub->words);
    mpz_sub_ui(x, p, 1);
    vfl_number_write(key->exponent, words, x);

    mpz_set_ui(x, 0);
    mpz_setbit(x, 64 * words);
    mpz_invert(x, p, x);
    vfl_number_write(key->inverse, words, x);

    mpz_mul(x, q, q);
    mpz_invert(x, x, p);
    mpz_mul(x, x, q);
    mpz_neg(x, x);
    mpz_mul_2exp(x, x, 64 * pub->words);
    mpz_mod(x, x, pub->n);
    vfl_number_write(key->weight, pub->words, x);
    mpz_clear(x);
}

void vfl_decryption_key_set(vfl_decryption_key *key, const vfl_engine *engine,
                            const vfl_private_key *secret)
{
    set_prime(&key->primes[0], engine, &secret->pub, secret->p, secret->q);
    set_prime(&key->primes[1], engine, &secret->pub, secret->q, secret->p);
    vfl_wipe_stack();
}

/* The base-p digits of a ciphertext mod p^2, without a division, whose timing would depend on p. */
static void split(const vfl_prime_key *key, vfl_digits *out, const uint64_t *ciphertext)
{
    const vfl_modulus *p = &key->ring.modulus;
    uint64_t residue[VFL_MAX_KEY_WORDS];

    vfl_modulus_reduce(&key->square, residue, ciphertext);
    vfl_modulus_reduce(p, out->low, residue);
    mpn_sub_n(residue, residue, out->low, p->words);
    vfl_modulus_product(p, out->high, residue, key->inverse); /* only its low half is read */
}

/* A task is a batch and one prime, which halves the wait for a few ciphertexts. Each u goes to its
 * prime's half of the plaintext's place. */
static void find_u(const void *context, size_t task, size_t tasks)
{
    const job *j = context;
    const vfl_prime_key *key = &j->key->primes[task % 2];
    const size_t first = task / 2 * j->ring->lanes;
    const size_t count = vfl_min(j->ring->lanes, j->count - first);
    const size_t words = (size_t)j->ring->modulus.words;
    alignas(64) uint64_t batch[VFL_BATCH_WORDS];
    uint64_t wire[VFL_MAX_LANES * 2 * VFL_MAX_KEY_WORDS];
    vfl_digits values[VFL_MAX_LANES];

    (void)tasks;
    vfl_ring_read(j->ring, batch, j->numbers + first * j->ring->number_words, count);
    vfl_ring_export(j->ring, wire, batch, count);
    for (size_t lane = 0; lane < count; lane++)
        split(key, &values[lane], wire + lane * 2 * words);
    vfl_ring_enter(&key->ring, batch, values, count);
    vfl_ring_power(&key->ring, batch, key->exponent, 0, 32 * words, count);
    vfl_ring_leave(&key->ring, values, batch, count);
    for (size_t lane = 0; lane < count; lane++)
        mpn_copyi(j->plain + (first + lane) * words + task % 2 * words / 2, values[lane].high,
                  key->ring.modulus.words);
}

static void combine(const void *context, size_t first, size_t count)
{
    const job *j = context;
    const vfl_modulus *n = &j->ring->modulus;

    for (size_t i = first; i < first + count; i++) {
        uint64_t *plain = j->plain + i * (size_t)n->words;
        uint64_t shares[2][VFL_MAX_KEY_WORDS] = {0};

        for (int k = 0; k < 2; k++) {
            mpn_copyi(shares[k], plain + k * n->words / 2, n->words / 2);
            vfl_modulus_multiply(n, shares[k], shares[k], j->key->primes[k].weight);
        }
        uint64_t top = mpn_add_n(plain, shares[0], shares[1], n->words);
        vfl_modulus_trim(n, plain, &top);
    }
}

void vfl_decrypt(const vfl_decryption_key *key, const vfl_ring *ring, uint64_t *plain,
                 const uint64_t *numbers, size_t count)
{
    const job j = {key, ring, plain, numbers, count};

    vfl_run_tasks(find_u, &j, 2 * vfl_ceil_div(count, ring->lanes), 1, VFL_SECRET);
    vfl_run_tasks(combine, &j, count, 64, VFL_SECRET);
}
