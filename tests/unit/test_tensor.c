/* What the GPU's back ends risk and the others do not: the bounds of their lazy arithmetic under
 * the most extreme moduli and operands, and products too large for one block or one schedule. */
#include "core/paillier/number.h"
#include "tests/support/ciphers.h"

#include <stdlib.h>
#include <string.h>

enum {
    BITS = 2048,
    WORDS = BITS / 64,
    WIDTH = 2 * WORDS,
    EXTREMES = 12,
    PAIRS = EXTREMES * EXTREMES,
    CHAIN = 100,
    CHUNK = 30011,
};

/* A public half alone needs no primes, so its modulus can be any odd number. */
static void set_modulus(vfl_private_key *key, const mpz_t n)
{
    *key = (vfl_private_key){.pub = {.bits = BITS, .words = WORDS}};
    mpz_init_set(key->pub.n, n);
    mpz_init_set_ui(key->pub.h, 1);
    mpz_init(key->pub.n_squared);
    mpz_mul(key->pub.n_squared, n, n);
}

static void clear_modulus(vfl_private_key *key)
{
    mpz_clears(key->pub.n, key->pub.n_squared, key->pub.h, NULL);
}

/* The least and greatest digits, and the greatest bytes. */
static void extreme_operand(mpz_t out, const vfl_public_key *key, size_t i)
{
    const unsigned long step = i % 3;

    switch (i / 3) {
    case 0:
        mpz_set_ui(out, 1 + step);
        break;
    case 1:
        mpz_add_ui(out, key->n, step);
        mpz_sub_ui(out, out, 1);
        break;
    case 2:
        mpz_sub_ui(out, key->n_squared, 1);
        mpz_submul_ui(out, key->n, step);
        break;
    default:
        mpz_ui_pow_ui(out, 2, mpz_sizeinbase(key->n_squared, 2) - 1 - step);
        mpz_sub_ui(out, out, 1);
    }
}

/* Every pair of extremes, then a chain of x = x^2 y that never leaves the engine's own form. */
static void multiply_extremes(subject *s)
{
    uint64_t *left = new_words(s, (size_t)PAIRS * WIDTH);
    uint64_t *right = new_words(s, (size_t)PAIRS * WIDTH);
    uint64_t *products = new_words(s, (size_t)PAIRS * WIDTH);
    uint64_t *chained = new_words(s, (size_t)PAIRS * WIDTH);
    mpz_t x, y;

    mpz_inits(x, y, NULL);
    for (size_t i = 0; i < PAIRS; i++) {
        extreme_operand(x, s->key, i / EXTREMES);
        extreme_operand(y, s->key, i % EXTREMES);
        vfl_number_write(left + i * WIDTH, WIDTH, x);
        vfl_number_write(right + i * WIDTH, WIDTH, y);
        for (int link = 0; link <= CHAIN; link++) {
            if (link > 0)
                mpz_mul(x, x, x);
            mpz_mul(x, x, y);
            mpz_mod(x, x, s->key->n_squared);
            vfl_number_write((link == 0 ? products : chained) + i * WIDTH, WIDTH, x);
        }
    }
    mpz_clears(x, y, NULL);

    vfl_vector *a = vector_of(s, left, PAIRS);
    const vfl_vector *b = vector_of(s, right, PAIRS);
    expect_vector(s, "read and written", a, left, PAIRS);
    DO(s, add, a, a, b, PAIRS);
    expect_vector(s, "pairs", a, products, PAIRS);
    for (int link = 0; link < CHAIN; link++) {
        DO(s, add, a, a, a, PAIRS);
        DO(s, add, a, a, b, PAIRS);
    }
    expect_vector(s, "chain", a, chained, PAIRS);
}

static void extreme_moduli(subject *s)
{
    const vfl_private_key *usual = s->secret;
    mpz_t moduli[3];

    mpz_inits(moduli[0], moduli[1], moduli[2], NULL);
    mpz_ui_pow_ui(moduli[0], 2, BITS - 1); /* the least */
    mpz_add_ui(moduli[0], moduli[0], 1);
    mpz_ui_pow_ui(moduli[1], 2, BITS); /* the greatest */
    mpz_sub_ui(moduli[1], moduli[1], 1);
    mpz_tdiv_q_2exp(moduli[2], moduli[1], BITS / 2); /* half ones, half zeros */
    mpz_mul_2exp(moduli[2], moduli[2], BITS / 2);
    mpz_setbit(moduli[2], 0);
    for (size_t i = 0; i < VFL_COUNT(moduli); i++) {
        vfl_private_key key;

        set_modulus(&key, moduli[i]);
        ck_assert(s->ops->supports(&key.pub));
        reopen(s, &key, false, 0);
        multiply_extremes(s);
        reopen(s, usual, false, 0);
        clear_modulus(&key);
        mpz_clear(moduli[i]);
    }
}

/* The tensor engine must decline a modulus that shares a factor with its bases. */
static void modulus_with_a_base_prime(subject *s)
{
    vfl_private_key key;
    mpz_t n, cofactor;

    mpz_init_set_ui(n, 1);
    for (unsigned long c = 10040; c <= 10085; c++)
        mpz_mul_ui(n, n, (c << 16) - 1);
    mpz_init(cofactor);
    mpz_setbit(cofactor, BITS - 1);
    mpz_cdiv_q(cofactor, cofactor, n);
    mpz_setbit(cofactor, 0);
    mpz_mul(n, n, cofactor);
    ck_assert_uint_eq(mpz_sizeinbase(n, 2), BITS);

    set_modulus(&key, n);
    ck_assert(s->ops->supports(&key.pub) == (strcmp(s->ops->name, "tensor") != 0));
    clear_modulus(&key);
    mpz_clears(n, cofactor, NULL);
}

/* 1 + m n encrypts m with no randomiser, so a product of them is known exactly. */
static void write_bare(const subject *s, uint64_t *out, vfl_u128 m)
{
    const uint64_t words[2] = {(uint64_t)m, (uint64_t)(m >> 64)};

    memset(out, 0, WIDTH * sizeof *out);
    mpn_mul(out, mpz_limbs_read(s->key->n), WORDS, words, 2);
    mpn_add_1(out, out, WIDTH, 1);
}

/* Dense columns of `bits` bits, apart from a sparse one, a skewed one and a 0/1 one. */
static vfl_exponents new_column(subject *s, size_t index, size_t rows, unsigned bits)
{
    uint64_t *values = new_words(s, rows);
    uint32_t *stored = index == 0 ? VFL_NEW(&s->arena, uint32_t, rows) : NULL;
    size_t count = 0;

    for (size_t i = 0; i < rows; i++) {
        if (stored != NULL && test_random() % 9 != 0)
            continue;
        if (stored != NULL)
            stored[count] = (uint32_t)i;
        values[count] = test_random() >> (index == 2 ? 63 : 64 - bits);
        if (index == 1 && test_random() % 100 != 0)
            values[count] = 0x5555555;
        count++;
    }
    return (vfl_exponents){count, values, stored};
}

static void check_product(subject *s, size_t rows, size_t column_count, unsigned bits)
{
    vfl_exponents *columns = VFL_NEW(&s->arena, vfl_exponents, column_count);
    uint64_t *plain = new_words(s, rows);
    uint64_t *wire = new_words(s, (size_t)CHUNK * WIDTH);
    uint64_t *expected = new_words(s, column_count * WIDTH);
    vfl_vector *chunk = new_vector(s, CHUNK);
    vfl_vector *out = new_vector(s, column_count);
    vfl_prepared *matrix = NULL;

    for (size_t i = 0; i < rows; i++)
        plain[i] = test_random() >> 32;
    for (size_t j = 0; j < column_count; j++) {
        const vfl_exponents column = columns[j] = new_column(s, j, rows, bits);
        vfl_u128 sum = 0;

        for (size_t at = 0; at < column.count; at++)
            sum += (vfl_u128)column.values[at] * plain[column.rows != NULL ? column.rows[at] : at];
        write_bare(s, expected + j * WIDTH, sum);
    }

    DO(s, prepare, &matrix, columns, column_count, rows);
    for (size_t first = 0; first < rows; first += CHUNK) {
        const size_t count = vfl_min(CHUNK, rows - first);

        for (size_t i = 0; i < count; i++)
            write_bare(s, wire + i * WIDTH, plain[first + i]);
        DO(s, from_wire, chunk, wire, count);
        DO(s, product_feed, matrix, chunk, first, count);
    }
    DO(s, product_finish, out, matrix);
    s->ops->prepared_free(s->cipher, matrix);
    expect_vector(s, "product", out, expected, column_count);
}

/* A block has at most 2^20 rows. */
static void several_blocks(subject *s)
{
    check_product(s, batch(s, 301, 2200000), 5, 31);
}

/* A schedule has at most 2^21 slots of work space, and each of these columns takes over 1,000. */
static void several_schedules(subject *s)
{
    check_product(s, batch(s, 41, 2000), batch(s, 5, 3000), VFL_EXPONENT_BITS);
}

void add_tests(TCase *tests)
{
    setenv("VFL_TEST_BACK_END", "gpu", 0);
    CIPHER_TEST(tests, extreme_moduli, KEY_2048);
    CIPHER_TEST(tests, modulus_with_a_base_prime, KEY_2048);
    CIPHER_TEST(tests, several_blocks, KEY_2048);
    CIPHER_TEST(tests, several_schedules, KEY_2048);
}
