/* The lattice cipher: its engines, known answers from SEAL, its noise, and its products. */
#include "core/lattice/product.h"
#include "fl/mpc/lattice/advice.h"
#include "tests/support/emulated_ifma.h"
#include "tests/support/harness.h"
#include "tests/unit/test_lattice_known.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define N VFL_LATTICE_DEGREE
#define PRIMES VFL_LATTICE_PRIMES
#define SHARE_MASK (((vfl_u128)1 << VFL_LATTICE_SHARE_BITS) - 1)
#define ENGINES 4

static vfl_lattice_ring ring;
static vfl_rlwe_scratch scratch;
static vfl_rlwe_secret secret;
static vfl_rlwe_ciphertext x, sum, public_key;
static vfl_u128 fractions[N], shares[N];
static uint8_t wire[VFL_LATTICE_CIPHERTEXT_BYTES + N * VFL_LATTICE_PLACE_BYTES];

static bool use_engine(int number)
{
    const vfl_lattice_engine *engines[ENGINES] = {vfl_lattice_portable(), vfl_lattice_avx2(),
                                                  vfl_lattice_ifma(), test_emulated_ifma()};

    if (engines[number] == NULL)
        test_skip("this processor lacks that engine's instructions");
    else
        vfl_lattice_ring_set(&ring, engines[number]);
    return engines[number] != NULL;
}

static void make_keys(void)
{
    vfl_lattice_ring_set(&ring, vfl_lattice_fastest());
    vfl_rlwe_generate(&ring, &secret, &scratch);
    vfl_rlwe_encrypt(&ring, wire, &secret, NULL, &scratch);
    ck_assert(vfl_rlwe_parse(&ring, &public_key, wire));
}

static vfl_u128 random_fraction(void)
{
    const vfl_u128 high = test_random();

    return high << 64 | test_random();
}

static void set_small(vfl_polynomial *out, const double *numbers)
{
    for (size_t k = 0; k < PRIMES; k++)
        ring.engine->lift(&ring.primes[k], out->residues[k], numbers, 1);
}

static uint64_t next_known(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return *state >> 8;
}

static void assert_digest(const char *known, const void *first, const void *second, size_t bytes)
{
    crypto_hash_sha256_state state;
    uint8_t digest[crypto_hash_sha256_BYTES];
    char text[2 * sizeof digest + 1];

    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, first, bytes);
    crypto_hash_sha256_update(&state, second, second != NULL ? bytes : 0);
    crypto_hash_sha256_final(&state, digest);
    ck_assert_str_eq(sodium_bin2hex(text, sizeof text, digest, sizeof digest), known);
}

START_TEST(the_modulus_is_seals_and_within_the_standard)
{
    double bits = 0;

    use_engine(0);
    for (size_t k = 0; k < PRIMES; k++) {
        ck_assert_uint_eq(ring.primes[k].p, seal_primes[k]);
        bits += log2((double)ring.primes[k].p);
    }
    ck_assert(bits > 199.999 && bits <= SEAL_MOST_BITS);
}
END_TEST

START_TEST(each_step_gives_seals_answer)
{
    static uint64_t plain[N];
    uint64_t state = 1;

    if (!use_engine(_i))
        return;
    for (size_t at = 0; at < 2 * PRIMES * N; at++)
        (at < PRIMES * N ? &x.b : &x.a)->residues[at / N % PRIMES][at % N] =
            next_known(&state) % seal_primes[at / N % PRIMES];
    vfl_polynomial_forward(&ring, &x.b, PRIMES);
    vfl_polynomial_forward(&ring, &x.a, PRIMES);
    assert_digest(seal_transform, &x.b, &x.a, sizeof x.b);

    for (size_t i = 0; i < N; i++)
        scratch.numbers[i] = (double)(next_known(&state) % (UINT64_C(1) << 31)) - 0x1p30;
    memset(&sum, 0, sizeof sum);
    vfl_rlwe_multiply_add(&ring, &sum, &x, 1, &scratch);
    vfl_polynomial_inverse(&ring, &sum.b, PRIMES);
    vfl_polynomial_inverse(&ring, &sum.a, PRIMES);
    assert_digest(seal_product, &sum.b, &sum.a, sizeof sum.b);

    vfl_polynomial_drop_prime(&ring, &x.b, &sum.b);
    vfl_polynomial_drop_prime(&ring, &x.a, &sum.a);
    assert_digest(seal_dropped, &x.b, &x.a, VFL_LATTICE_REPLY_PRIMES * sizeof x.b.residues[0]);

    for (size_t i = 0; i < N; i++) {
        const vfl_u128 b = vfl_polynomial_fraction(&ring.reply, &x.b, i) >> 32;
        memcpy(wire + VFL_LATTICE_REPLY_HEAD_BYTES + i * VFL_LATTICE_PLACE_BYTES, &b,
               VFL_LATTICE_PLACE_BYTES);
        scratch.numbers[i] = 1 - (double)(next_known(&state) % 3);
    }
    vfl_polynomial_pack(wire, &x.a, VFL_LATTICE_REPLY_PRIMES);
    set_small(&secret.negated, scratch.numbers);
    vfl_polynomial_forward(&ring, &secret.negated, PRIMES);
    ck_assert(vfl_rlwe_decrypt(&ring, fractions, wire, &secret, (vfl_rlwe_places){N, 1}, &scratch));
    for (size_t i = 0; i < N; i++)
        plain[i] = (uint64_t)((fractions[i] + ((vfl_u128)1 << (127 - SEAL_PLAIN_BITS))) >>
                              (128 - SEAL_PLAIN_BITS));
    assert_digest(seal_plaintext, plain, NULL, sizeof plain);
}
END_TEST

/* Residues at the ends and the middle of their range, in runs of every length. */
static void fill_edges(uint64_t *out, uint64_t p, unsigned round)
{
    const uint64_t edges[] = {p - 1, p / 2, p / 2 + 1, 0, 1, p - 2};

    for (size_t i = 0; i < N; i++) {
        if (round < 3)
            out[i] = edges[round];
        else if (round < 16)
            out[i] = edges[i >> (round - 3) & 1 ? 0 : 3];
        else
            out[i] = round % 2 ? test_random() % p : edges[test_random() % VFL_COUNT(edges)];
    }
}

START_TEST(an_engine_agrees_with_the_reference_at_the_edges)
{
    static vfl_lattice_ring reference;

    if (!use_engine(_i))
        return;
    vfl_lattice_ring_set(&reference, vfl_lattice_portable());
    for (unsigned round = 0; round < 24; round++) {
        const size_t k = round % PRIMES;
        const vfl_lattice_prime *prime = &ring.primes[k];
        const uint64_t p = prime->p, multiplier = round % 2 ? p - 1 : p / 2 + round % 4 / 2;
        uint64_t *a = x.a.residues[0], *b = x.b.residues[0];
        uint64_t *got = sum.a.residues[0], *wanted = sum.b.residues[0];
        fill_edges(a, p, round);
        fill_edges(b, p, round);
        for (int back = 0; back < 2; back++) {
            memcpy(got, a, N * sizeof *a);
            memcpy(wanted, a, N * sizeof *a);
            (back ? ring.engine->inverse : ring.engine->forward)(prime, got);
            (back ? reference.engine->inverse : reference.engine->forward)(&reference.primes[k],
                                                                           wanted);
            ck_assert_mem_eq(got, wanted, N * sizeof *got);
        }
        memcpy(got, a, N * sizeof *a);
        ring.engine->multiply_add(prime, got, a, b);
        for (size_t i = 0; i < N; i++)
            wanted[i] = (uint64_t)((a[i] + (vfl_u128)a[i] * b[i]) % p);
        ck_assert_mem_eq(got, wanted, N * sizeof *got);
        b[0] = (UINT64_C(1) << VFL_LATTICE_PRIME_BITS) - 1;
        ring.engine->scale_add(prime, got, b, multiplier);
        for (size_t i = 0; i < N; i++)
            wanted[i] = (uint64_t)((wanted[i] + (vfl_u128)b[i] * multiplier) % p);
        ck_assert_mem_eq(got, wanted, N * sizeof *got);
    }
}
END_TEST

START_TEST(secrets_and_errors_have_the_standards_distributions)
{
    double counts[3] = {0}, mean = 0, square = 0;

    for (int round = 0; round < 16; round++) {
        vfl_lattice_draw_ternary(scratch.numbers);
        for (size_t i = 0; i < N; i++)
            counts[(int)scratch.numbers[i] + 1] += 1.0 / (16 * N);
        vfl_lattice_draw_errors(scratch.numbers);
        for (size_t i = 0; i < N; i++) {
            mean += scratch.numbers[i] / (16 * N);
            square += scratch.numbers[i] * scratch.numbers[i] / (16 * N);
        }
    }
    for (size_t k = 0; k < 3; k++)
        ck_assert_double_eq_tol(counts[k], 1.0 / 3, 0.01);
    ck_assert_double_eq_tol(mean, 0, 0.07);
    ck_assert_double_eq_tol(square, 10.5, 0.3);
}
END_TEST

/* b + a s, from values to coefficients. */
static void find_phase(vfl_polynomial *out, const vfl_rlwe_ciphertext *c)
{
    memset(out, 0, sizeof *out);
    vfl_polynomial_multiply_add(&ring, out, &c->a, &secret.negated, PRIMES);
    for (size_t k = 0; k < PRIMES; k++)
        for (size_t i = 0; i < N; i++)
            out->residues[k][i] =
                (c->b.residues[k][i] + ring.primes[k].p - out->residues[k][i]) % ring.primes[k].p;
    vfl_polynomial_inverse(&ring, out, PRIMES);
}

START_TEST(an_encryption_has_fresh_errors_and_a_fresh_seed)
{
    static vfl_polynomial phase;
    double square = 0;

    make_keys();
    vfl_rlwe_encrypt(&ring, wire, &secret, NULL, &scratch);
    ck_assert(vfl_rlwe_parse(&ring, &x, wire));
    ck_assert_mem_ne(&x.a, &public_key.a, 64);
    find_phase(&phase, &x);
    for (size_t i = 0; i < N; i++) {
        const uint64_t raised = (phase.residues[0][i] + VFL_LATTICE_MOST_ERROR) % ring.primes[0].p;
        square += pow((double)raised - VFL_LATTICE_MOST_ERROR, 2) / N;
    }
    ck_assert_double_eq_tol(square, 10.5, 1.2);
}
END_TEST

/* Every error is at its limit, both parties' fractions lose nearly a whole unit to rounding, and
 * the cells have the greatest weight and the errors' sign. */
START_TEST(the_worst_noise_is_40_bits_under_the_flood)
{
    static vfl_polynomial phase;
    const double cell = VFL_LATTICE_MOST_WEIGHT / N, flood = ldexp(1, VFL_LATTICE_FLOOD_BITS);
    vfl_u128 worst = 1;

    make_keys();
    for (int step = 0; step < 7; step++) /* Newton's iteration, to q worst = 1 mod 2^128 */
        worst *= 2 - ring.low_bits * worst;
    worst = -worst;
    for (size_t i = 0; i < N; i++) {
        scratch.numbers[i] = -VFL_LATTICE_MOST_ERROR;
        fractions[i] = worst;
    }
    set_small(&x.b, scratch.numbers);
    vfl_polynomial_forward(&ring, &x.b, PRIMES);
    x.a = public_key.a;
    vfl_polynomial_multiply_add(&ring, &x.b, &x.a, &secret.negated, PRIMES);
    vfl_rlwe_add_plain(&ring, &x, fractions, &scratch);
    vfl_rlwe_add_plain(&ring, &x, fractions, &scratch);
    for (size_t i = 0; i < N; i++)
        scratch.numbers[i] = cell;
    memset(&sum, 0, sizeof sum);
    ck_assert_double_eq(vfl_rlwe_multiply_add(&ring, &sum, &x, 1, &scratch),
                        VFL_LATTICE_MOST_WEIGHT);

    const vfl_u128 exact = 2 * worst * (vfl_u128)VFL_LATTICE_MOST_WEIGHT;
    find_phase(&phase, &sum);
    const double noise =
        (double)(vfl_i128)(exact - vfl_polynomial_fraction(&ring.whole, &phase, N - 1));
    ck_assert(noise >= 92 && noise <= 97); /* 23 * 2^74 / 2^72, and the conversion's */
    ck_assert(noise * 0x1p40 < flood);

    vfl_rlwe_reply(&ring, wire, shares, &sum, &public_key, (vfl_rlwe_places){1, N}, &scratch);
    ck_assert(vfl_rlwe_decrypt(&ring, fractions, wire, &secret, (vfl_rlwe_places){1, N}, &scratch));
    const vfl_u128 got = shares[0] + (fractions[0] >> VFL_LATTICE_FLOOD_BITS);
    ck_assert(((got - (exact >> VFL_LATTICE_FLOOD_BITS)) & SHARE_MASK) <= 1);
}
END_TEST

/* The product is nothing at all, so whatever the reply shows was added to it. */
START_TEST(a_reply_is_rerandomised_masked_and_flooded)
{
    static vfl_polynomial first;
    size_t ones[128] = {0}, repeats = 0;

    make_keys();
    for (int round = 0; round < 2; round++) {
        first = x.a;
        memset(&sum, 0, sizeof sum);
        vfl_rlwe_reply(&ring, wire, shares, &sum, &public_key, (vfl_rlwe_places){N, 1}, &scratch);
        ck_assert(vfl_polynomial_unpack(&ring, &x.a, wire, VFL_LATTICE_REPLY_PRIMES));
    }
    ck_assert(vfl_rlwe_decrypt(&ring, fractions, wire, &secret, (vfl_rlwe_places){N, 1}, &scratch));
    for (size_t i = 0; i < N; i++) {
        repeats += x.a.residues[0][i] == first.residues[0][i];
        for (size_t bit = 0; bit < 128; bit++)
            ones[bit] += (size_t)(fractions[i] >> bit & 1);
    }
    ck_assert_uint_eq(repeats, 0);
    for (size_t bit = 0; bit < 128; bit++)
        ck_assert_double_eq_tol((double)ones[bit] / N, 0.5, 0.05);
}
END_TEST

/* Without an error of its own, the reply's a would be a ternary multiple of the key's, which the
 * key's owner could divide out. Under a key of zeros that error is all that is left. */
START_TEST(the_encryption_of_zeros_in_a_reply_has_an_error)
{
    size_t zeros = 0;

    make_keys();
    memset(&public_key, 0, sizeof public_key);
    memset(&sum, 0, sizeof sum);
    vfl_rlwe_reply(&ring, wire, shares, &sum, &public_key, (vfl_rlwe_places){1, N}, &scratch);
    for (size_t i = 0; i < N; i++)
        zeros += sum.a.residues[0][i] == 0;
    ck_assert_double_eq_tol((double)zeros / N, 0.122, 0.03);
}
END_TEST

typedef struct {
    vfl_lattice_shape shape;
    double *cells; /* row after row */
} matrix;

static void write_cells(const void *context, const vfl_lattice_cells *cells)
{
    const matrix *m = context;

    for (size_t o = 0; o < cells->outer.count; o++)
        memcpy(cells->out + o * cells->stride,
               m->cells + (cells->outer.first + o) * m->shape.inner + cells->inner.first,
               cells->inner.count * sizeof *cells->out);
}

typedef enum {
    INTACT,
    BAD_CIPHERTEXT,
    BAD_REPLY
} damage;

/* It checks each result, and gives the mean error in units of the last place. */
static vfl_status multiply(double *bias, vfl_lattice_shape shape, double size, damage damaged)
{
    const vfl_lattice_tiling tiling = vfl_lattice_tile(shape);
    const size_t numbers = shape.vectors * shape.inner, results = shape.vectors * shape.outer;
    const matrix m = {shape, calloc(shape.outer * shape.inner, sizeof(double))};
    vfl_u128 *vectors = calloc(2 * numbers, sizeof *vectors), *got = calloc(results, sizeof *got);
    uint8_t *asked = malloc(tiling.ciphertexts * VFL_LATTICE_CIPHERTEXT_BYTES);
    uint8_t *replies = malloc(tiling.replies * tiling.reply_bytes);
    const vfl_lattice_matrix cells = {write_cells, &m, vectors + numbers};
    const vfl_rlwe_ciphertext *key = NULL;
    vfl_lattice *asker = NULL, *other = NULL;

    for (size_t at = 0; at < shape.outer * shape.inner; at++)
        m.cells[at] = size * test_normal();
    for (size_t at = 0; at < 2 * numbers; at++)
        vectors[at] = random_fraction();
    OK(vfl_lattice_open(&asker, vfl_lattice_fastest(), &test_err));
    OK(vfl_lattice_open(&other, vfl_lattice_portable(), &test_err));
    vfl_lattice_public_key(asker, wire);
    OK(vfl_lattice_parse_key(other, &key, wire, &test_err));
    vfl_lattice_encrypt(asker, asked, &tiling, vectors);
    memset(asked + 100, 0xff, damaged == BAD_CIPHERTEXT ? 14 : 0);
    vfl_status status =
        vfl_lattice_reply(other, replies, got, &tiling, &cells, key, asked, &test_err);
    memset(replies + 100, 0xff, damaged == BAD_REPLY ? 14 : 0);
    if (status == VFL_OK)
        status = vfl_lattice_decrypt(asker, got, &tiling, replies, &test_err);

    double largest = 0;
    *bias = 0;
    for (size_t at = 0; at < results && status == VFL_OK; at++) {
        const vfl_u128 *vector = vectors + at / shape.outer * shape.inner;
        vfl_u128 error = got[at] << VFL_LATTICE_FLOOD_BITS;
        for (size_t i = 0; i < shape.inner; i++)
            error -= (vector[i] + vector[numbers + i]) *
                     (vfl_u128)(vfl_i128)rint(0x1p24 * m.cells[at % shape.outer * shape.inner + i]);
        const double places = ldexp((double)(vfl_i128)error, -VFL_LATTICE_FLOOD_BITS);
        largest = fmax(largest, fabs(places));
        *bias += places / (double)results;
    }
    ck_assert_double_lt(largest, 1 + 0x1p-16);
    vfl_lattice_close(asker);
    vfl_lattice_close(other);
    free(m.cells), free(vectors), free(got), free(asked), free(replies);
    return status;
}

static const vfl_lattice_shape shapes[] = {
    {1, 1, 1},      {1, 8192, 1},  {8192, 1, 1}, {3, 8193, 1}, {8193, 3, 1},
    {14, 30000, 1}, {200, 300, 1}, {7, 2500, 5}, {2, 2, 8193}, {91, 91, 3}};

START_TEST(shares_add_up_to_the_product)
{
    double bias = 0;

    OK(multiply(&bias, shapes[_i], 1, INTACT));
}
END_TEST

START_TEST(rounding_has_no_bias)
{
    double bias = 1;

    OK(multiply(&bias, (vfl_lattice_shape){40000, 2, 1}, 1, INTACT));
    ck_assert_double_eq_tol(bias, 0, 0.015);
}
END_TEST

START_TEST(huge_cells_are_exact_until_the_flood_would_not_hide_them)
{
    const vfl_lattice_shape shape = {4, 64, 1};
    double bias = 0;

    OK(multiply(&bias, shape, 1e5, INTACT));
    OK(multiply(&bias, shape, 3e12, INTACT));
    FAILS(multiply(&bias, shape, 1e14, INTACT), VFL_EINPUT, "too large");
    FAILS(multiply(&bias, shape, INFINITY, INTACT), VFL_EINPUT, "too large");
    FAILS(multiply(&bias, shape, NAN, INTACT), VFL_EINPUT, "too large");
}
END_TEST

START_TEST(a_residue_beyond_its_prime_is_refused)
{
    double bias = 0;

    FAILS(multiply(&bias, shapes[0], 1, BAD_CIPHERTEXT), VFL_EPROTO, "beyond its modulus");
    FAILS(multiply(&bias, shapes[0], 1, BAD_REPLY), VFL_EPROTO, "beyond its modulus");
}
END_TEST

START_TEST(every_tiling_fits_and_covers)
{
    for (int round = 0; round < 2000; round++) {
        const vfl_lattice_shape s = {(size_t)exp2(21 * test_uniform()),
                                     (size_t)exp2(21 * test_uniform()),
                                     (size_t)exp2(14 * test_uniform() * (round % 2))};
        const vfl_lattice_tiling t = vfl_lattice_tile(s);
        ck_assert(t.tile.outer * t.tile.inner * t.tile.vectors <= N &&
                  (s.outer - 1) / t.tile.outer + 1 == t.counts.outer &&
                  (s.inner - 1) / t.tile.inner + 1 == t.counts.inner &&
                  (s.vectors - 1) / t.tile.vectors + 1 == t.counts.vectors);
    }
}
END_TEST

static size_t notes_after_advice(vfl_device_kind device, size_t columns, double seconds)
{
    const vfl_job job = {.party_count = VFL_FIRST_HOST + 1};
    vfl_notes notes = {0};
    vfl_party party = {.job = &job, .notes = &notes, .device = {.kind = device}};
    const vfl_design design = {.party = &party,
                               .rows = 100000,
                               .batches = 1,
                               .blocks = {[VFL_FIRST_HOST] = {.columns = columns}}};
    size_t count = 0;

    vfl_lattice_advise(&design, 9, seconds);
    vfl_lattice_advise(&design, 9, seconds);
    for (const vfl_note_entry *note = notes.first; note != NULL; note = note->next)
        count += strstr(note->text, "crypto.cipher") != NULL;
    vfl_notes_free(&notes);
    return count;
}

START_TEST(a_slow_run_on_the_cpu_is_advised_once)
{
    ck_assert_uint_eq(notes_after_advice(VFL_DEVICE_CPU, 20, 60), 1);
    ck_assert_uint_eq(notes_after_advice(VFL_DEVICE_GPU, 20, 60), 0);
    ck_assert_uint_eq(notes_after_advice(VFL_DEVICE_CPU, 20, 2), 0);
    ck_assert_uint_eq(notes_after_advice(VFL_DEVICE_CPU, 1000000, 60), 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_slow_run_on_the_cpu_is_advised_once);
    tcase_add_test(tests, the_modulus_is_seals_and_within_the_standard);
    tcase_add_loop_test(tests, each_step_gives_seals_answer, 0, ENGINES);
    tcase_add_loop_test(tests, an_engine_agrees_with_the_reference_at_the_edges, 0, ENGINES);
    tcase_add_test(tests, secrets_and_errors_have_the_standards_distributions);
    tcase_add_test(tests, an_encryption_has_fresh_errors_and_a_fresh_seed);
    tcase_add_test(tests, the_worst_noise_is_40_bits_under_the_flood);
    tcase_add_test(tests, a_reply_is_rerandomised_masked_and_flooded);
    tcase_add_test(tests, the_encryption_of_zeros_in_a_reply_has_an_error);
    tcase_add_loop_test(tests, shares_add_up_to_the_product, 0, VFL_COUNT(shapes));
    tcase_add_test(tests, rounding_has_no_bias);
    tcase_add_test(tests, huge_cells_are_exact_until_the_flood_would_not_hide_them);
    tcase_add_test(tests, a_residue_beyond_its_prime_is_refused);
    tcase_add_test(tests, every_tiling_fits_and_covers);
}
