/* PARAMETERS
 *
 * The cipher rests on ring learning with errors. It only adds ciphertexts and multiplies them by
 * plaintexts, so it has no relinearisation or rotation keys.
 *
 *   ------------------------------------  --------------------------------------------------------
 *   Ring                                  Polynomials modulo X^N + 1, with N = 8,192
 *   Modulus q                             Four primes of 50 bits: just under 2^200
 *   Secret s, and a reply's randomiser u  Uniform on -1, 0 and 1
 *   Errors                                Centred binomial, from -21 to 21, with a deviation of
 *                                         3.24
 *
 * For this N, such a secret and a deviation of 3.2, the Homomorphic Encryption Standard allows 218
 * bits at 128-bit classical security. Each party makes its key for one job, and wipes it at the
 * end.
 *
 * core/lattice has three engines that give the same bits: portable C, AVX2 and AVX-512 IFMA.
 * tests/unit/test_lattice.c holds each to Microsoft SEAL's answers for the transform, the product,
 * dropping a prime and decryption. No branch or address depends on a key, plaintext, error or
 * mask, which tests/unit/test_constant_time.c checks under Valgrind for the first two engines. A
 * product's time does show whether its cells are very large.
 *
 * A PRODUCT
 *
 * Each product sends at least 360 kB. The asker has vectors and a key, and the other party has a
 * matrix, whose cells are integers. A plaintext m is N fractions modulo 1, each of 128 bits.
 *
 * 1. The asker sends b = floor(q m) + e - a s, and a fresh seed that stands for the uniform a. The
 *    other party may add its own shares to m.
 * 2. That party lays a tile of its matrix in a polynomial x, so that some coefficients of x m are
 *    whole rows times the vector (core/lattice/tiling.h). It adds up (x b, x a) over its tiles.
 * 3. It re-randomises the sum: it adds u times the asker's public key, and a fresh error to a. It
 *    then divides a by the last prime, which shortens the reply.
 * 4. It turns each wanted coefficient of b into a fraction of q, and adds a fresh uniform
 *    fraction. The top 80 bits of that are the mask, and its share is minus those. The low 48 bits
 *    are the flood, and it forgets them. It sends no other coefficient.
 * 5. The asker decrypts, and keeps the top 80 bits as its share.
 *
 * What the asker decrypts is uniform. The shares add up to the product, which the flood has
 * rounded up or down without bias.
 *
 * THE NOISE BOUND
 *
 * Count in units of 2^-128, so that one unit is q / 2^128, about 2^72, in a coefficient. The flood
 * is uniform over 2^48 units. Let W be the sum of the sizes of all the integer cells in one reply.
 *
 *   Source                                                At most         In units, when W is 2^74
 *   ----------------------------------------------------  --------------  ------------------------
 *   The asker's errors, and rounding both parties' q m,   (21 + 1 + 1) W  92.1
 *   times the cells
 *
 *   Re-randomising: the key's error times u, and the      2 * 21 N        under 2^-53
 *   fresh error times s
 *
 *   Dropping a prime from a: half of that prime, times s  2^49 N          2^-10
 *
 *   Turning b and a s into fractions                                      5 and 5
 *
 * These are worst cases, not estimates, and they come to under 2^7 units. A shift of that size
 * moves the flood's distribution by under 2^-41. So even a party that later learns the other's
 * share of a result learns nothing from its noise, but with that chance for each result. This
 * protects the cells, and the asker's key too. The reply leaves out the low 32 bits of each
 * fraction, which is done after the flood, and changes the rounding by under 2^-17 of a share's
 * last place.
 *
 * The replying party adds up W, and stops the job with status 2 before it sends a reply in which W
 * is over 2^74. Cells have 24 fractional bits, so their true sizes may add up to 1e15. A
 * standardised column's add up to no more than its rows, and a reply covers at most 2^20 rows.
 * tests/unit/test_lattice.c builds the worst case, with every error and rounding at its limit and
 * of one sign, and measures its noise.
 *
 *   Result                   Fractional bits of its 80          What can go wrong
 *   -----------------------  ---------------------------------  ----------------------------------
 *   A score                  32                                 As under Paillier, a score of size
 *                                                               s is wrong with a chance of s /
 *                                                               2^43
 *
 *   A sum                    40; 26 for a million unbounded     A sum beyond its bound gives no
 *                            residuals, such as amounts; fewer  result
 *                            for more
 *
 *   An entry of the Hessian  36 of its mean over the rows       A mean of size h is wrong with a
 *                                                               chance of about h / 2^43
 *
 *   Newton's step            40 of the longest step that such   Each entry is wrong with a chance
 *                            a gradient could give              of at most 2^-39
 *
 * tests/jobs/test_transcript.py records what each party decrypts, and what re-randomising has
 * added to each reply. It finds both uniform, and shows that it notices a missing randomiser, mask
 * or flood. */
#include "core/lattice/rlwe.h"

#include <math.h>
#include <sodium.h>
#include <string.h>

#define N VFL_LATTICE_DEGREE
#define PRIMES VFL_LATTICE_PRIMES
#define UNSENT_BITS (128 - 8 * VFL_LATTICE_PLACE_BYTES)
#define PARTIAL_SUMS 8 /* which the compiler keeps in vectors */

/* Small integers as coefficients. */
static void lift(const vfl_lattice_ring *ring, vfl_polynomial *out, const double *numbers)
{
    for (size_t k = 0; k < PRIMES; k++)
        ring->engine->lift(&ring->primes[k], out->residues[k], numbers, 1);
}

static void add(const vfl_lattice_ring *ring, vfl_polynomial *sum, const vfl_polynomial *x)
{
    for (size_t k = 0; k < PRIMES; k++)
        ring->engine->scale_add(&ring->primes[k], sum->residues[k], x->residues[k], 1);
}

static void draw_ternary_values(const vfl_lattice_ring *ring, vfl_polynomial *out, double *numbers)
{
    vfl_lattice_draw_ternary(numbers);
    lift(ring, out, numbers);
    vfl_polynomial_forward(ring, out, PRIMES);
}

void vfl_rlwe_generate(const vfl_lattice_ring *ring, vfl_rlwe_secret *out,
                       vfl_rlwe_scratch *scratch)
{
    draw_ternary_values(ring, &out->negated, scratch->numbers);
}

void vfl_rlwe_encrypt(const vfl_lattice_ring *ring, uint8_t *wire, const vfl_rlwe_secret *secret,
                      const vfl_u128 *fractions, vfl_rlwe_scratch *scratch)
{
    vfl_polynomial *b = &scratch->first, *a = &scratch->second;

    vfl_lattice_draw_errors(scratch->numbers);
    lift(ring, b, scratch->numbers);
    if (fractions != NULL)
        vfl_polynomial_add_fractions(ring, b, fractions, a);
    vfl_polynomial_forward(ring, b, PRIMES);
    randombytes_buf(wire, VFL_LATTICE_SEED_BYTES);
    vfl_lattice_expand_seed(ring, a, wire);
    vfl_polynomial_multiply_add(ring, b, a, &secret->negated, PRIMES);
    vfl_polynomial_pack(wire + VFL_LATTICE_SEED_BYTES, b, PRIMES);
}

bool vfl_rlwe_parse(const vfl_lattice_ring *ring, vfl_rlwe_ciphertext *out, const uint8_t *wire)
{
    vfl_lattice_expand_seed(ring, &out->a, wire);
    return vfl_polynomial_unpack(ring, &out->b, wire + VFL_LATTICE_SEED_BYTES, PRIMES);
}

void vfl_rlwe_add_plain(const vfl_lattice_ring *ring, vfl_rlwe_ciphertext *x,
                        const vfl_u128 *fractions, vfl_rlwe_scratch *scratch)
{
    memset(&scratch->first, 0, sizeof scratch->first);
    vfl_polynomial_add_fractions(ring, &scratch->first, fractions, &scratch->second);
    vfl_polynomial_forward(ring, &scratch->first, PRIMES);
    add(ring, &x->b, &scratch->first);
}

static double sum_of_sizes(const double *numbers)
{
    double sums[PARTIAL_SUMS] = {0}, total = 0;

    for (size_t i = 0; i < N; i += PARTIAL_SUMS)
#pragma GCC unroll 8
        for (size_t lane = 0; lane < PARTIAL_SUMS; lane++)
            sums[lane] += fabs(numbers[i + lane]);
    for (size_t lane = 0; lane < PARTIAL_SUMS; lane++)
        total += sums[lane];
    return total;
}

static void lift_large_var(uint64_t *out, const double *numbers, double scale, uint64_t p)
{
    for (size_t i = 0; i < N; i++) {
        const double rest = fmod(rint(numbers[i] * scale), (double)p);
        out[i] = (uint64_t)(rest < 0 ? rest + (double)p : rest);
    }
}

double vfl_rlwe_multiply_add(const vfl_lattice_ring *ring, vfl_rlwe_ciphertext *sum,
                             const vfl_rlwe_ciphertext *x, double scale, vfl_rlwe_scratch *scratch)
{
    const vfl_lattice_engine *engine = ring->engine;
    const double weight = sum_of_sizes(scratch->numbers) * scale + N / 2.0;
    uint64_t *values = scratch->first.residues[0];

    for (size_t k = 0; k < PRIMES && isfinite(weight); k++) {
        const vfl_lattice_prime *prime = &ring->primes[k];
        if (weight <= VFL_LATTICE_LIFT_LIMIT)
            engine->lift(prime, values, scratch->numbers, scale);
        else
            lift_large_var(values, scratch->numbers, scale, prime->p);
        engine->forward(prime, values);
        engine->multiply_add(prime, sum->b.residues[k], x->b.residues[k], values);
        engine->multiply_add(prime, sum->a.residues[k], x->a.residues[k], values);
    }
    return weight;
}

/* Add a fresh encryption of zeros, and leave coefficients. The flood will be the error of its b. */
static void rerandomise(const vfl_lattice_ring *ring, vfl_rlwe_ciphertext *x,
                        const vfl_rlwe_ciphertext *public_key, vfl_rlwe_scratch *scratch)
{
    draw_ternary_values(ring, &scratch->first, scratch->numbers);
    vfl_polynomial_multiply_add(ring, &x->b, &public_key->b, &scratch->first, PRIMES);
    vfl_polynomial_multiply_add(ring, &x->a, &public_key->a, &scratch->first, PRIMES);
    vfl_polynomial_inverse(ring, &x->b, PRIMES);
    vfl_polynomial_inverse(ring, &x->a, PRIMES);
    vfl_lattice_draw_errors(scratch->numbers);
    lift(ring, &scratch->first, scratch->numbers);
    add(ring, &x->a, &scratch->first);
}

void vfl_rlwe_reply(const vfl_lattice_ring *ring, uint8_t *wire, vfl_u128 *shares,
                    vfl_rlwe_ciphertext *sum, const vfl_rlwe_ciphertext *public_key,
                    vfl_rlwe_places places, vfl_rlwe_scratch *scratch)
{
    rerandomise(ring, sum, public_key, scratch);
    vfl_polynomial_drop_prime(ring, &scratch->first, &sum->a);
    vfl_polynomial_pack(wire, &scratch->first, VFL_LATTICE_REPLY_PRIMES);
    wire += VFL_LATTICE_REPLY_HEAD_BYTES;

    vfl_lattice_draw_masks(shares, places.count);
    for (size_t i = 0; i < places.count; i++, wire += VFL_LATTICE_PLACE_BYTES) {
        const vfl_u128 b =
            vfl_polynomial_fraction(&ring->whole, &sum->b, (i + 1) * places.stride - 1);
        const vfl_u128 sent = (b + shares[i]) >> UNSENT_BITS;
        memcpy(wire, &sent, VFL_LATTICE_PLACE_BYTES);
        shares[i] = -(shares[i] >> VFL_LATTICE_FLOOD_BITS);
    }
}

bool vfl_rlwe_decrypt(const vfl_lattice_ring *ring, vfl_u128 *fractions, const uint8_t *wire,
                      const vfl_rlwe_secret *secret, vfl_rlwe_places places,
                      vfl_rlwe_scratch *scratch)
{
    const size_t primes = VFL_LATTICE_REPLY_PRIMES;
    vfl_polynomial *a = &scratch->first, *product = &scratch->second;

    if (!vfl_polynomial_unpack(ring, a, wire, primes))
        return false;
    wire += VFL_LATTICE_REPLY_HEAD_BYTES;
    vfl_polynomial_forward(ring, a, primes);
    memset(product, 0, primes * sizeof product->residues[0]);
    vfl_polynomial_multiply_add(ring, product, a, &secret->negated, primes);
    vfl_polynomial_inverse(ring, product, primes);

    /* The bits that were not sent are taken as a half, so that the error has no bias. */
    for (size_t i = 0; i < places.count; i++, wire += VFL_LATTICE_PLACE_BYTES) {
        vfl_u128 b = 0;
        memcpy(&b, wire, VFL_LATTICE_PLACE_BYTES);
        fractions[i] = ((2 * b + 1) << (UNSENT_BITS - 1)) -
                       vfl_polynomial_fraction(&ring->reply, product, (i + 1) * places.stride - 1);
    }
    return true;
}
