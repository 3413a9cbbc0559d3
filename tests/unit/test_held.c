/* Held rows on every back end, bit for bit against GMP. */
#include "core/cipher/held.h"
#include "core/paillier/number.h"
#include "tests/support/ciphers.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const vfl_held_limits unlimited = {SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX};

/* Bases repeat with a prime period, so that GMP needs a power only for each distinct one. */
enum {
    DISTINCT = 13
};

typedef struct {
    size_t rows, width;
    uint64_t *wire;
    vfl_held *held;
} rows_of;

typedef struct {
    unsigned bits;
    int sign; /* 0 for either */
    double zeros;
} scalar_kind;

static uint64_t *new_bases(subject *s, size_t count)
{
    uint64_t *wire = new_words(s, vfl_max(count, DISTINCT) * s->width);
    mpz_t x, common;

    mpz_inits(x, common, NULL);
    for (size_t i = 0, next = 0; i < DISTINCT; next++) {
        operand(x, s->key->n_squared, s->key->n, next);
        mpz_gcd(common, x, s->key->n);
        if (mpz_cmp_ui(common, 1) == 0)
            vfl_number_write(wire + i++ * s->width, s->width, x);
    }
    for (size_t i = DISTINCT; i < count; i++)
        memcpy(wire + i * s->width, wire + i % DISTINCT * s->width, s->width * sizeof *wire);
    mpz_clears(x, common, NULL);
    return wire;
}

/* Stores the rows in chunks of growing sizes, from 0. */
static rows_of hold(subject *s, size_t rows, size_t width, vfl_held_limits limits)
{
    rows_of r = {rows, width, new_bases(s, rows * width), NULL};
    char folder[] = "/tmp/vfl-held-XXXXXX";

    ck_assert_ptr_nonnull(mkdtemp(folder));
    OK(vfl_held_new_within(&r.held, s->cipher, rows, width, folder, limits, &test_err));
    ck_assert_msg(rmdir(folder) == 0, "a file was left in the folder");
    for (size_t row = 0, size = 0; row < rows; row += size, size = 3 * size + 1) {
        size = vfl_min(size, rows - row);
        OK(vfl_held_store(r.held, r.wire + row * width * s->width, row, size, &test_err));
    }
    return r;
}

static vfl_i128 *new_scalars(subject *s, size_t count, scalar_kind kind)
{
    vfl_i128 *scalars = VFL_NEW(&s->arena, vfl_i128, count);

    ck_assert_ptr_nonnull(scalars);
    for (size_t i = 0; i < count; i++) {
        const vfl_u128 random = (vfl_u128)test_random() << 64 | test_random();
        const vfl_i128 magnitude = (vfl_i128)(random >> (128 - kind.bits));
        const bool negative = kind.sign == 0 ? (test_random() & 1) != 0 : kind.sign < 0;

        scalars[i] = test_uniform() < kind.zeros ? 0 : negative ? -magnitude : magnitude;
    }
    return scalars;
}

static void oracle(subject *s, uint64_t *out, const rows_of *r, const vfl_i128 *scalars,
                   size_t column, size_t first_row, size_t count)
{
    mpz_t sums[DISTINCT], term, product;

    mpz_init(term);
    mpz_init_set_ui(product, 1);
    for (size_t k = 0; k < DISTINCT; k++)
        mpz_init(sums[k]);
    for (size_t i = 0; i < count; i++) {
        mpz_ptr sum = sums[((first_row + i) * r->width + column) % DISTINCT];
        uint64_t words[2];

        memcpy(words, &scalars[i], sizeof words);
        vfl_number_read_signed(term, words, 2);
        mpz_add(sum, sum, term);
    }
    for (size_t k = 0; k < DISTINCT; k++) {
        vfl_number_read(term, r->wire + k * s->width, s->width);
        mpz_powm(term, term, sums[k], s->key->n_squared);
        mpz_mul(product, product, term);
        mpz_mod(product, product, s->key->n_squared);
        mpz_clear(sums[k]);
    }
    vfl_number_write(out, s->width, product);
    mpz_clears(term, product, NULL);
}

static void expect_product(subject *s, const char *what, const rows_of *r, const vfl_i128 *scalars,
                           size_t sets, size_t stride, size_t first_row, size_t count)
{
    uint64_t *got = new_words(s, sets * r->width * s->width);
    uint64_t *wanted = new_words(s, sets * r->width * s->width);

    expect_ok(s, what,
              vfl_held_product(r->held, got, scalars, sets, stride, first_row, count, &test_err));
    for (size_t i = 0; i < sets * r->width; i++)
        oracle(s, wanted + i * s->width, r, scalars + i / r->width * stride, i % r->width,
               first_row, count);
    expect_equal(s, what, got, wanted, s->width, sets * r->width);
}

static void every_key(subject *s)
{
    const size_t rows = batch(s, 24, 3000);
    const rows_of r = hold(s, rows, 1, unlimited);

    expect_product(s, "shares", &r, new_scalars(s, rows, (scalar_kind){72, 0, 0.2}), 1, 0, 0, rows);
    vfl_held_free(r.held);
}

/* Powers of two and their neighbours move the sign bit and the windows' edges. */
static void edge_scalars(subject *s)
{
    static const unsigned places[] = {0, 1, 2, 31, 32, 63, 64, 65, 119};
    const vfl_i128 most = ((vfl_i128)1 << 120) - 1;
    const rows_of r = hold(s, 6, 1, unlimited);

    for (size_t i = 0; i < VFL_COUNT(places); i++) {
        const vfl_i128 x = (vfl_i128)1 << places[i];

        expect_product(s, "a power of two", &r, (vfl_i128[]){x, x - 1}, 1, 0, 4, 2);
        expect_product(s, "its negative", &r, (vfl_i128[]){-x, x - 1}, 1, 0, 4, 2);
        expect_product(s, "one beyond", &r, (vfl_i128[]){-x - 1, x}, 1, 0, 4, 2);
    }
    expect_product(s, "the extremes", &r, (vfl_i128[]){0, 1, -1, most, -most, -1}, 1, 0, 0, 6);
    expect_product(s, "zeros", &r, (vfl_i128[6]){0}, 1, 0, 0, 6);
    expect_product(s, "no rows", &r, (vfl_i128[1]){0}, 2, 0, 6, 0);
    expect_product(s, "no sets", &r, (vfl_i128[1]){0}, 0, 0, 0, 6);
    vfl_held_free(r.held);
}

static void kinds_of_scalar(subject *s)
{
    static const scalar_kind kinds[] = {{1, 1, 0},   {1, -1, 0},    {28, 1, 0.2},
                                        {72, -1, 0}, {100, 0, 0.2}, {120, 0, 0.99}};
    const size_t rows = batch(s, s->is_reference ? 60 : 700, 150000);
    const rows_of r = hold(s, rows, 1, unlimited);
    vfl_i128 *equal = new_scalars(s, rows, (scalar_kind){90, 0, 0});

    for (size_t i = 0; i < VFL_COUNT(kinds); i++)
        expect_product(s, "a kind", &r, new_scalars(s, rows, kinds[i]), 1, 0, 0, rows);
    for (size_t i = 1; i < rows; i++)
        equal[i] = equal[0];
    expect_product(s, "one bucket a window", &r, equal, 1, 0, 0, rows);
    vfl_held_free(r.held);
}

static void sets_and_columns(subject *s)
{
    const size_t rows = batch(s, 30, 5000);
    const vfl_i128 *scalars = new_scalars(s, 3 * (rows + 5), (scalar_kind){40, 0, 0.2});
    const rows_of narrow = hold(s, rows, 2, unlimited);
    const rows_of wide = hold(s, rows, 12, unlimited);

    expect_product(s, "three sets", &narrow, scalars, 3, rows + 5, 0, rows);
    expect_product(s, "twelve columns", &wide, scalars, 1, 0, 3, rows - 7);
    expect_product(s, "one row", &narrow, scalars, 2, 1, rows - 1, 1);
    vfl_held_free(narrow.held);
    vfl_held_free(wide.held);
}

/* Each place alone, all three at once, and then too little work space for two sets. */
static void streaming(subject *s)
{
    const size_t rows = batch(s, 60, 100000);
    const vfl_held_limits limits[] = {{0, SIZE_MAX, SIZE_MAX, SIZE_MAX},
                                      {0, 0, SIZE_MAX, SIZE_MAX},
                                      {rows / 2, rows, SIZE_MAX, rows / 7},
                                      {SIZE_MAX, 0, 100, rows / 3},
                                      {SIZE_MAX, 0, 0, SIZE_MAX}};
    const vfl_i128 *scalars = new_scalars(s, 2 * rows, (scalar_kind){20, 0, 0.1});

    for (size_t i = 0; i < VFL_COUNT(limits); i++) {
        const rows_of r = hold(s, rows, 2, limits[i]);

        expect_product(s, "every row", &r, scalars, 2, rows, 0, rows);
        expect_product(s, "the middle", &r, scalars, 1, 0, rows / 3, rows / 2);
        vfl_held_free(r.held);
    }
}

static void refusals(subject *s)
{
    uint64_t *wire = new_bases(s, 4);
    uint64_t *out = new_words(s, s->width);
    vfl_held *held = NULL;

    FAILS(vfl_held_new(&held, s->cipher, 4, 0, ".", &test_err), VFL_EINPUT, "cannot hold");
    FAILS(vfl_held_new(&held, s->cipher, SIZE_MAX, 1, ".", &test_err), VFL_EINPUT, "cannot hold");
    FAILS(vfl_held_new_within(&held, s->cipher, 4, 1, "/no/such/folder", (vfl_held_limits){0},
                              &test_err),
          VFL_EIO, "/no/such/folder");
    ck_assert_ptr_null(held);

    OK(vfl_held_new(&held, s->cipher, 4, 1, "/no/such/folder", &test_err));
    FAILS(vfl_held_store(held, wire, 1, 3, &test_err), VFL_EPROTO, "for row 1");
    FAILS(vfl_held_store(held, wire, 0, 5, &test_err), VFL_EPROTO, "5 encrypted rows");
    vfl_number_write(wire + 2 * s->width, s->width, s->key->n_squared);
    FAILS(vfl_held_store(held, wire, 0, 4, &test_err), VFL_EPROTO, "ciphertext 2");

    vfl_number_write(wire + 2 * s->width, s->width, s->key->n);
    OK(vfl_held_store(held, wire, 0, 4, &test_err));
    FAILS(vfl_held_product(held, out, (vfl_i128[]){1, 2, -3, 4}, 1, 0, 0, 4, &test_err), VFL_EPROTO,
          "shares a factor");
    OK(vfl_held_product(held, out, (vfl_i128[]){1, -2, 3, 4}, 1, 0, 0, 4, &test_err));
    ck_assert(mpn_zero_p(out, (mp_size_t)s->width));
    vfl_held_free(held);
}

typedef struct {
    const subject *s;
    const rows_of *rows;
    const vfl_i128 *scalars;
    uint64_t *got;
    vfl_status status;
    vfl_error err;
} party;

static void *run_party(void *context)
{
    party *p = context;
    const size_t rows = p->rows->rows;
    vfl_cipher *cipher = NULL;
    vfl_held *held = NULL;

    p->status = p->s->ops->open(&cipher, p->s->key, NULL, 0, &p->err);
    if (p->status != VFL_OK)
        return NULL;
    p->status = vfl_held_new(&held, cipher, rows, 1, ".", &p->err);
    if (p->status == VFL_OK)
        p->status = vfl_held_store(held, p->rows->wire, 0, rows, &p->err);
    for (int pass = 0; pass < 3 && p->status == VFL_OK; pass++)
        p->status = vfl_held_product(held, p->got, p->scalars, 1, 0, 0, rows, &p->err);
    vfl_held_free(held);
    cipher->ops->close(cipher);
    return NULL;
}

static void parties_on_threads(subject *s)
{
    const size_t count = batch(s, 40, 50000);
    const rows_of rows = {count, 1, new_bases(s, count), NULL};
    uint64_t *wanted = new_words(s, s->width);
    party parties[3];
    pthread_t threads[VFL_COUNT(parties)];

    for (size_t i = 0; i < VFL_COUNT(parties); i++) {
        parties[i] = (party){.s = s,
                             .rows = &rows,
                             .scalars = new_scalars(s, count, (scalar_kind){60, 0, 0}),
                             .got = new_words(s, s->width)};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_party, &parties[i]), 0);
    }
    for (size_t i = 0; i < VFL_COUNT(parties); i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < VFL_COUNT(parties); i++) {
        ck_assert_msg(parties[i].status == VFL_OK, "%s", parties[i].err.message);
        oracle(s, wanted, &rows, parties[i].scalars, 0, 0, count);
        expect_equal(s, "a party's product", parties[i].got, wanted, s->width, 1);
    }
}

void add_tests(TCase *tests)
{
    CIPHER_TEST(tests, every_key, KEYS_REAL | KEY_TOY);
    CIPHER_TEST(tests, edge_scalars, KEY_2048);
    CIPHER_TEST(tests, kinds_of_scalar, KEY_2048);
    CIPHER_TEST(tests, sets_and_columns, KEY_2048);
    CIPHER_TEST(tests, streaming, KEY_2048);
    CIPHER_TEST(tests, refusals, KEY_2048);
    CIPHER_TEST(tests, parties_on_threads, KEY_2048);
}
