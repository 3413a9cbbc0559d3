/* The element-wise operations of every back end, against plain GMP. */
#include "core/paillier/number.h"
#include "tests/support/ciphers.h"
#include "tests/unit/test_cipher_known.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const size_t EDGES = 17; /* the first operands: every edge case, and two others */
static const char *const RANDOMISERS[] = {[VFL_BY_TABLE] = "table", [VFL_FULL] = "full"};

static mpz_srcptr element(mpz_t holder, const uint64_t *array, size_t words, size_t i)
{
    return mpz_roinit_n(holder, array + i * words, (mp_size_t)words);
}

static uint64_t *oracle_add(subject *s, const uint64_t *a, const uint64_t *b, size_t count)
{
    uint64_t *sums = new_words(s, count * s->width);

#pragma omp parallel for
    for (size_t i = 0; i < count; i++) {
        mpz_t x, y, z;

        mpz_init(z);
        mpz_mul(z, element(x, a, s->width, i), element(y, b, s->width, i));
        mpz_mod(z, z, s->key->n_squared);
        vfl_number_write(sums + i * s->width, s->width, z);
        mpz_clear(z);
    }
    return sums;
}

static uint64_t *oracle_multiply(subject *s, const uint64_t *in, const uint64_t *scalars,
                                 size_t words, size_t count)
{
    uint64_t *powers = new_words(s, count * s->width);

#pragma omp parallel for schedule(dynamic)
    for (size_t i = 0; i < count; i++) {
        mpz_t x, y, z;

        mpz_init(z);
        mpz_powm(z, element(x, in, s->width, i), element(y, scalars, words, i), s->key->n_squared);
        vfl_number_write(powers + i * s->width, s->width, z);
        mpz_clear(z);
    }
    return powers;
}

/* Signed plaintexts of `words` words, the most extreme first, and their residues mod n. */
static uint64_t *new_plaintexts(subject *s, uint64_t **residues, size_t words, size_t count)
{
    uint64_t *plain = new_words(s, count * words);
    mpz_t span, range, half, m, word_residue;

    *residues = new_words(s, count * s->words);
    mpz_inits(span, range, half, m, word_residue, NULL);
    mpz_setbit(span, 64 * words);
    mpz_set(range, mpz_cmp(span, s->key->n) < 0 ? span : s->key->n);
    mpz_tdiv_q_2exp(half, range, 1);
    for (size_t i = 0; i < count; i++) {
        operand(m, range, half, i + 1);
        mpz_sub(m, m, half);
        mpz_mod(word_residue, m, span);
        vfl_number_write(plain + i * words, words, word_residue);
        mpz_mod(m, m, s->key->n);
        vfl_number_write(*residues + i * s->words, s->words, m);
    }
    mpz_clears(span, range, half, m, word_residue, NULL);
    return plain;
}

static void wire(subject *s)
{
    const size_t count = EDGES + batch(s, 300, 5000);
    const uint64_t *operands = new_operands(s, 0, count);
    vfl_vector *vector = vector_of(s, operands, count);

    expect_vector(s, "from_wire and to_wire", vector, operands, count);
    expect_vector(s, "to_wire of a part", vector, operands, 3);
}

static void bad_wire(subject *s)
{
    static const size_t count = 50;
    static const size_t place = 37;
    uint64_t *operands = new_operands(s, 0, count);
    uint64_t *bad = operands + place * s->width;
    vfl_vector *vector = new_vector(s, count);

    for (int kind = 0; kind < 4; kind++) {
        vfl_number_write(bad, s->width, s->key->n_squared);
        bad[0] += kind == 1;
        if (kind > 1)
            memset(bad, kind == 2 ? 0 : 0xff, s->width * sizeof *bad);
        const vfl_status status = s->ops->from_wire(s->cipher, vector, operands, count, &test_err);
        ck_assert_msg(status == VFL_EPROTO && strstr(test_err.message, "37") != NULL,
                      "%s: element 37 is bad (n^2, n^2 + 1, 0, all ones: case %d): status %d, %s",
                      s->label, kind, status, test_err.message);
    }
    DO(s, from_wire, vector, operands, place);
    expect_vector(s, "from_wire after a refusal", vector, operands, place);
}

static void add(subject *s)
{
    const size_t count = EDGES * EDGES + batch(s, 60, 5000) + 1;
    const size_t bytes = s->width * sizeof(uint64_t);
    const uint64_t *edges = new_operands(s, 0, EDGES);
    uint64_t *a = new_operands(s, EDGES, count);
    uint64_t *b = new_operands(s, EDGES + 1, count);

    for (size_t i = 0; i < EDGES * EDGES; i++) {
        memcpy(a + i * s->width, edges + i / EDGES * s->width, bytes);
        memcpy(b + i * s->width, edges + i % EDGES * s->width, bytes);
    }
    vfl_vector *x = vector_of(s, a, count);
    vfl_vector *y = vector_of(s, b, count);
    vfl_vector *z = new_vector(s, count);
    const uint64_t *sums = oracle_add(s, a, b, count);

    DO(s, add, z, x, y, count);
    expect_vector(s, "add", z, sums, count);
    DO(s, add, x, x, y, count);
    expect_vector(s, "add into its first input", x, sums, count);
    DO(s, add, y, z, y, count);
    expect_vector(s, "add into its second input", y, oracle_add(s, sums, b, count), count);
    for (int round = 0; round < 4; round++) { /* results that are not fully reduced build up */
        DO(s, add, z, z, z, count);
        sums = oracle_add(s, sums, sums, count);
    }
    expect_vector(s, "add to itself, four times", z, sums, count);
}

static void check_multiply(subject *s, unsigned bits, size_t count, bool in_place)
{
    const size_t words = vfl_ceil_div(bits, 64);
    const uint64_t *in = new_operands(s, count < EDGES ? EDGES : 0, count);
    uint64_t *scalars = new_words(s, count * words);
    vfl_vector *x = vector_of(s, in, count);
    vfl_vector *z = in_place ? x : new_vector(s, count);
    char what[64];
    mpz_t bound, k;

    mpz_inits(bound, k, NULL);
    mpz_setbit(bound, bits);
    for (size_t i = 0; i < count; i++) {
        operand(k, bound, s->key->n, count - i);
        vfl_number_write(scalars + i * words, words, k);
    }
    mpz_clears(bound, k, NULL);
    snprintf(what, sizeof what, "multiply by %u bits%s", bits, in_place ? ", in place" : "");
    DO(s, multiply, z, x, scalars, bits, count);
    expect_vector(s, what, z, oracle_multiply(s, in, scalars, words, count), count);
}

static void multiply(subject *s)
{
    static const unsigned sizes[] = {1, 2, 7, 32, 33, 64, 65, 130};

    for (size_t i = 0; i < VFL_COUNT(sizes); i++)
        check_multiply(s, sizes[i], EDGES + batch(s, 9, sizes[i] == 32 ? 2000 : 150), i % 2 == 0);
    if (s->words <= 32 || s->on_gpu)
        check_multiply(s, 64 * (unsigned)s->words, batch(s, 5, 21), false);
}

static void decrypt(subject *s)
{
    const size_t count = batch(s, 21, 3000) + 4;
    uint64_t *residues = new_words(s, count * s->words);
    uint64_t *got = new_words(s, count * s->words);
    mpz_t m;

    mpz_init(m);
    for (size_t i = 0; i < count; i++) { /* the edges include multiples of p and of q */
        operand(m, s->key->n, i % 2 == 0 ? s->secret->p : s->secret->q, i + 1);
        vfl_number_write(residues + i * s->words, s->words, m);
    }
    uint64_t *in = oracle_encrypt(s, residues, count);
    mpz_sub_ui(m, s->key->n_squared, 1); /* this and 1 encrypt zero */
    vfl_number_write(in + (count - 1) * s->width, s->width, m);
    mpz_set_ui(m, 1);
    vfl_number_write(in + (count - 2) * s->width, s->width, m);
    memset(residues + (count - 2) * s->words, 0, 2 * s->words * sizeof *residues);
    mpz_clear(m);

    const vfl_vector *vector = vector_of(s, in, count);
    DO(s, decrypt, got, vector, count);
    expect_equal(s, "decrypt", got, residues, s->words, count);
    memset(got, 0xa5, count * s->words * sizeof *got);
    DO(s, decrypt, got, vector, 1);
    expect_equal(s, "decrypt one", got, residues, s->words, 1);
    ck_assert_msg(got[s->words] == 0xa5a5a5a5a5a5a5a5, "%s: decrypt wrote too far", s->label);
}

static void check_encrypt(subject *s, vfl_randomiser randomiser, size_t words, size_t count)
{
    uint64_t *residues;
    const uint64_t *plain = new_plaintexts(s, &residues, words, count);
    vfl_vector *vector = new_vector(s, count);
    char what[64];

    snprintf(what, sizeof what, "encrypt %zu words (%s)", words, RANDOMISERS[randomiser]);
    DO(s, encrypt, vector, plain, words, count, randomiser);
    expect_plaintexts(s, what, wire_of(s, vector, count), residues, count);
}

static void encrypt(subject *s)
{
    const size_t count = s->is_reference ? batch(s, 13, 0) : EDGES + batch(s, 21, 3000);

    reopen(s, s->secret, false, 100);
    check_encrypt(s, VFL_BY_TABLE, s->words, count);
    check_encrypt(s, VFL_FULL, s->words, batch(s, 9, 300));
    if (s->words > 32 && !s->on_gpu)
        return;
    check_encrypt(s, VFL_BY_TABLE, 1, count);
    check_encrypt(s, VFL_BY_TABLE, 3, count);
    check_encrypt(s, VFL_FULL, 2, 1);
}

/* The table's windows depend on how many encryptions are expected. */
static void table_sizes(subject *s)
{
    const size_t sizes[] = {0, 1, 1000, batch(s, 100, 100000), batch(s, 9000, 30000000)};

    for (size_t i = 0; i < VFL_COUNT(sizes); i++) {
        reopen(s, s->secret, false, sizes[i]);
        check_encrypt(s, VFL_BY_TABLE, 2, s->is_reference ? 1 : batch(s, 75, 3000));
    }
}

static int compare_words(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

/* Encryptions of zero are the randomisers themselves. Every power of h has the Jacobi symbol 1,
 * and half of them are squares mod p; half of all r^n have the symbol -1. */
static void check_fresh(subject *s, vfl_randomiser randomiser, size_t count)
{
    enum {
        ROUNDS = 4
    };
    const size_t total = ROUNDS * count;
    const uint64_t *zeros = new_words(s, total * s->words);
    uint64_t *all = new_words(s, total * s->width);
    uint64_t *ones = new_words(s, count * s->width);
    uint64_t *low_words = new_words(s, total);
    size_t squares = 0;
    size_t positive = 0;
    mpz_t r;

    for (size_t i = 0; i < count; i++)
        ones[i * s->width] = 1;
    for (size_t round = 0; round < ROUNDS; round++) {
        if (round == ROUNDS - 1)
            reopen(s, s->secret, false, 100);
        vfl_vector *vector = vector_of(s, ones, count);
        if (round == 2)
            DO(s, rerandomise, vector, count, randomiser);
        else
            DO(s, encrypt, vector, zeros, 1, count, randomiser);
        DO(s, to_wire, all + round * count * s->width, vector, count);
    }
    expect_plaintexts(s, RANDOMISERS[randomiser], all, zeros, total);
    for (size_t i = 0; i < total; i++) {
        low_words[i] = all[i * s->width];
        squares += mpz_jacobi(element(r, all, s->width, i), s->secret->p) == 1;
        positive += mpz_jacobi(r, s->key->n) == 1;
    }
    qsort(low_words, total, sizeof *low_words, compare_words);
    for (size_t i = 1; i < total; i++)
        ck_assert_msg(low_words[i] != low_words[i - 1], "%s: a %s randomiser was used twice",
                      s->label, RANDOMISERS[randomiser]);
    const bool of_h = randomiser == VFL_BY_TABLE && !s->is_reference;
    ck_assert_msg(squares > 0 && squares < total && positive > 0 && (positive == total) == of_h,
                  "%s: of %zu %s randomisers, %zu are squares mod p and %zu have the symbol 1",
                  s->label, total, RANDOMISERS[randomiser], squares, positive);
}

static void fresh_randomisers(subject *s)
{
    check_fresh(s, VFL_BY_TABLE, s->is_reference ? 11 : batch(s, 150, 5000));
    check_fresh(s, VFL_FULL, s->is_reference ? 11 : batch(s, 11, 300));
}

static void rerandomise(subject *s)
{
    for (vfl_randomiser randomiser = VFL_BY_TABLE; randomiser <= VFL_FULL; randomiser++) {
        const size_t count = batch(s, 5, 300);
        uint64_t *residues;

        new_plaintexts(s, &residues, s->words, count);
        const uint64_t *before = oracle_encrypt(s, residues, count);
        vfl_vector *vector = vector_of(s, before, count);
        DO(s, rerandomise, vector, count, randomiser);
        const uint64_t *after = wire_of(s, vector, count);
        expect_plaintexts(s, RANDOMISERS[randomiser], after, residues, count);
        for (size_t i = 0; i < count; i++)
            ck_assert_msg(after[i * s->width] != before[i * s->width],
                          "%s: %s left element %zu as it was", s->label, RANDOMISERS[randomiser],
                          i);
    }
}

/* No operation touches an element past its count. */
static void counts(subject *s)
{
    static const size_t capacity = 21;
    static const size_t sizes[] = {0, 1, 9};
    const uint64_t *operands = new_operands(s, EDGES, capacity);
    uint64_t *plain = new_words(s, capacity * s->words);
    vfl_vector *vector = vector_of(s, operands, capacity);

    s->ops->vector_free(s->cipher, NULL);
    s->ops->prepared_free(s->cipher, NULL);
    DO(s, decrypt, plain, new_vector(s, 0), 0);
    for (size_t i = 0; i < VFL_COUNT(sizes); i++) {
        const size_t count = sizes[i];
        const size_t offset = count * s->width;

        DO(s, from_wire, vector, operands + s->width, count);
        DO(s, encrypt, vector, plain, 1, count, VFL_BY_TABLE);
        DO(s, rerandomise, vector, vfl_min(count, 1), VFL_FULL);
        DO(s, add, vector, vector, vector, count);
        DO(s, multiply, vector, vector, plain, 3, count);
        DO(s, to_wire, plain, vector, 0);
        expect_ok(s, "wait", s->ops->wait(s->cipher, &test_err));
        expect_equal(s, "elements past the count", wire_of(s, vector, capacity) + offset,
                     operands + offset, s->width, capacity - count);
    }
}

/* A batch that spans many blocks and chunks of a GPU, through every operation: 3 (m + m) = 6 m. */
static void long_batch(subject *s)
{
    const size_t count = batch(s, 41, 300007);
    uint64_t *plain = new_words(s, count);
    uint64_t *threes = new_words(s, count);
    uint64_t *wanted = new_words(s, count * s->words);
    uint64_t *got = new_words(s, count * s->words);

    for (size_t i = 0; i < count; i++) {
        plain[i] = test_random() >> 4;
        threes[i] = 3;
        wanted[i * s->words] = 6 * plain[i];
    }
    reopen(s, s->secret, true, count);
    vfl_vector *x = new_vector(s, count);
    DO(s, encrypt, x, plain, 1, count, VFL_BY_TABLE);
    vfl_vector *y = vector_of(s, wire_of(s, x, count), count);
    DO(s, rerandomise, y, count, VFL_BY_TABLE);
    DO(s, add, x, x, y, count);
    DO(s, multiply, y, x, threes, 2, count);
    DO(s, decrypt, got, y, count);
    expect_equal(s, "every operation in turn", got, wanted, s->words, count);
}

/* Every plaintext under every randomiser; then every unit in a product and a power. */
static void exhaustive(subject *s)
{
    const uint64_t n = mpz_get_ui(s->key->n);
    uint64_t *all = new_words(s, n * n * s->width);
    uint64_t *residues = new_words(s, n * n * s->words);
    uint64_t *got = new_words(s, n * n * s->words);
    uint64_t *scalars = new_words(s, n * n);
    size_t count = 0;

    for (uint64_t r = 1; r < n; r++) {
        uint64_t power = 1;

        for (uint64_t k = 0; k < n; k++)
            power = power * r % (n * n);
        for (uint64_t m = 0; m < n && mpz_gcd_ui(NULL, s->key->n, r) == 1; m++, count++) {
            all[count * s->width] = (1 + m * n) * power % (n * n);
            residues[count * s->words] = m;
            scalars[count] = count % 128;
        }
    }
    ck_assert_uint_eq(count, 4620);
    vfl_vector *x = vector_of(s, all, count);
    DO(s, decrypt, got, x, count);
    expect_equal(s, "decrypt", got, residues, s->words, count);

    vfl_vector *y = vector_of(s, all + s->width, count - 1);
    DO(s, add, y, y, x, count - 1);
    expect_vector(s, "add", y, oracle_add(s, all, all + s->width, count - 1), count - 1);
    DO(s, multiply, x, x, scalars, 7, count);
    expect_vector(s, "multiply", x, oracle_multiply(s, all, scalars, 1, count), count);

    for (uint64_t m = 0; m < n; m++)
        scalars[m] = m > n / 2 ? m - n : m;
    for (vfl_randomiser randomiser = VFL_BY_TABLE; randomiser <= VFL_FULL; randomiser++) {
        DO(s, encrypt, x, scalars, 1, n, randomiser);
        expect_plaintexts(s, RANDOMISERS[randomiser], wire_of(s, x, n), residues, n);
    }
}

static uint64_t *from_hex(subject *s, const char *hex, size_t words)
{
    uint64_t *out = new_words(s, words);
    mpz_t x;

    ck_assert_int_eq(mpz_init_set_str(x, hex, 16), 0);
    vfl_number_write(out, words, x);
    mpz_clear(x);
    return out;
}

static void known_answers(subject *s)
{
    static vfl_private_key *secret;
    mpz_t p, q;

    if (secret == NULL)
        OK(vfl_private_key_from_primes(&secret, element(p, from_hex(s, KNOWN_P, 16), 16, 0),
                                       element(q, from_hex(s, KNOWN_Q, 16), 16, 0), &test_err));
    reopen(s, secret, true, 1);
    vfl_vector *a = vector_of(s, from_hex(s, KNOWN_ENCRYPTED_A, s->width), 1);
    vfl_vector *b = vector_of(s, from_hex(s, KNOWN_ENCRYPTED_B, s->width), 1);
    uint64_t *got = new_words(s, s->words);

    DO(s, decrypt, got, a, 1);
    expect_equal(s, "decrypt", got, from_hex(s, KNOWN_A, s->words), s->words, 1);
    DO(s, multiply, b, b, from_hex(s, KNOWN_K, 1), 64, 1);
    DO(s, add, a, a, b, 1);
    expect_vector(s, "a + k b", a, from_hex(s, KNOWN_ENCRYPTED_RESULT, s->width), 1);
    DO(s, decrypt, got, a, 1);
    expect_equal(s, "decrypt a + k b", got, from_hex(s, KNOWN_RESULT, s->words), s->words, 1);
}

void add_tests(TCase *tests)
{
    CIPHER_TEST(tests, wire, KEYS_REAL | KEY_TOY);
    CIPHER_TEST(tests, bad_wire, KEYS_REAL | KEY_TOY);
    CIPHER_TEST(tests, add, KEYS_REAL | KEY_TOY);
    CIPHER_TEST(tests, multiply, KEYS_REAL | KEY_TOY);
    CIPHER_TEST(tests, decrypt, KEYS_REAL);
    CIPHER_TEST(tests, encrypt, KEYS_REAL);
    CIPHER_TEST(tests, rerandomise, KEY_1024 | KEY_2048 | KEY_3072);
    CIPHER_TEST(tests, fresh_randomisers, KEY_1024 | KEY_2048);
    CIPHER_TEST(tests, table_sizes, KEY_1024 | KEY_2048);
    CIPHER_TEST(tests, counts, KEY_1024 | KEY_2048);
    CIPHER_TEST(tests, long_batch, KEY_2048);
    CIPHER_TEST(tests, exhaustive, KEY_TOY);
    CIPHER_TEST(tests, known_answers, KEY_2048);
}
