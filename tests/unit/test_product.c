/* Encrypted matrix-vector products on every back end. Small ones are compared with GMP's powers,
 * and large ones are checked through their plaintexts. */
#include "core/cipher/product.h"
#include "core/paillier/number.h"
#include "tests/support/ciphers.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* A failure names an element, which is a column: its kind is that number modulo KINDS. */
enum {
    DENSE_28,
    DENSE_48,
    ONES,
    ZEROS,
    ALL_BITS_SET,
    ZERO_OR_ONE,
    FEW_VALUES,
    SKEWED,
    SPARSE,
    SPARSE_CONSTANT,
    EMPTY,
    LAST_ROW_ONLY,
    KINDS
};

static const uint64_t LARGEST = (UINT64_C(1) << VFL_EXPONENT_BITS) - 1;

static uint64_t draw_exponent(size_t kind)
{
    switch (kind) {
    case DENSE_48:
        return test_random() & LARGEST;
    case ONES:
        return 1;
    case ZEROS:
        return 0;
    case ALL_BITS_SET:
        return LARGEST;
    case ZERO_OR_ONE:
        return test_random() & 1;
    case FEW_VALUES:
        return test_random() % 7 * 0x1234567 + 5;
    case SKEWED: /* mostly small, with rare outliers */
        return test_random() % 50 == 0 ? test_random() >> 24 : test_random() >> 54;
    case SPARSE_CONSTANT:
        return 0x3a5f0c1;
    default:
        return test_random() >> 36;
    }
}

static bool is_stored(size_t kind, size_t row, size_t rows)
{
    if (kind == SPARSE || kind == SPARSE_CONSTANT)
        return test_random() % 5 == 0;
    return kind == LAST_ROW_ONLY ? row == rows - 1 : kind != EMPTY;
}

static vfl_exponents *new_columns(subject *s, size_t count, size_t rows)
{
    vfl_exponents *columns = VFL_NEW(&s->arena, vfl_exponents, count);

    for (size_t j = 0; j < count; j++) {
        const size_t kind = j % KINDS;
        uint64_t *values = new_words(s, rows);
        uint32_t *stored = VFL_NEW(&s->arena, uint32_t, rows);
        size_t used = 0;

        for (size_t i = 0; i < rows; i++) {
            if (is_stored(kind, i, rows)) {
                stored[used] = (uint32_t)i;
                values[used++] = draw_exponent(kind);
            }
        }
        columns[j] = (vfl_exponents){used, values, kind >= SPARSE ? stored : NULL};
    }
    return columns;
}

static size_t row_of(const vfl_exponents *column, size_t at)
{
    return column->rows != NULL ? column->rows[at] : at;
}

static uint64_t *oracle_product(subject *s, const uint64_t *d, const vfl_exponents *columns,
                                size_t count)
{
    uint64_t *products = new_words(s, count * s->width);

#pragma omp parallel for schedule(dynamic)
    for (size_t j = 0; j < count; j++) {
        mpz_t base, power, product;

        mpz_init(power);
        mpz_init_set_ui(product, 1);
        for (size_t at = 0; at < columns[j].count; at++) {
            if (columns[j].values[at] == 0)
                continue;
            mpz_roinit_n(base, d + row_of(&columns[j], at) * s->width, (mp_size_t)s->width);
            mpz_powm_ui(power, base, columns[j].values[at], s->key->n_squared);
            mpz_mul(product, product, power);
            mpz_mod(product, product, s->key->n_squared);
        }
        vfl_number_write(products + j * s->width, s->width, product);
        mpz_clears(power, product, NULL);
    }
    return products;
}

static void write_residue(const subject *s, uint64_t *out, vfl_i128 value)
{
    uint64_t words[2];
    mpz_t m;

    memcpy(words, &value, sizeof words);
    mpz_init(m);
    vfl_number_read_signed(m, words, 2);
    mpz_mod(m, m, s->key->n);
    vfl_number_write(out, s->words, m);
    mpz_clear(m);
}

/* Signed plaintexts of 33 bits, and their encryptions. */
static uint64_t *new_d(subject *s, int64_t **plain, size_t rows)
{
    uint64_t *residues = new_words(s, rows * s->words);

    *plain = (int64_t *)new_words(s, rows);
    for (size_t i = 0; i < rows; i++) {
        (*plain)[i] = (int64_t)(test_random() >> 31) - (INT64_C(1) << 32);
        write_residue(s, residues + i * s->words, (*plain)[i]);
    }
    return oracle_encrypt(s, residues, rows);
}

/* Feed `d` in chunks of these sizes in turn. The chunk is overwritten after each feed. */
static void feed(subject *s, const vfl_prepared *matrix, const uint64_t *d, size_t rows,
                 const size_t sizes[4])
{
    vfl_vector *chunk = new_vector(s, rows);

    for (size_t row = 0, turn = 0; row < rows; turn++) {
        const size_t count = vfl_min(sizes[turn % 4], rows - row);

        DO(s, from_wire, chunk, d + row * s->width, count);
        DO(s, product_feed, matrix, chunk, row, count);
        DO(s, add, chunk, chunk, chunk, count);
        row += count;
    }
}

static void check_exactly(subject *s, size_t rows, size_t count)
{
    const size_t chunks[][4] = {{rows}, {1, 0, rows / 3 + 1, 7}};
    vfl_exponents *columns = new_columns(s, count, rows);
    vfl_vector *out = new_vector(s, count);
    vfl_prepared *matrix = NULL;
    const uint64_t *d[2];
    const uint64_t *wanted[2];
    char what[96];

    DO(s, prepare, &matrix, columns, count, rows);
    for (size_t pass = 0; pass < 2; pass++) {
        int64_t *plain;

        d[pass] = new_d(s, &plain, rows);
        wanted[pass] = oracle_product(s, d[pass], columns, count);
    }
    for (size_t j = 0; j < count; j++) /* the back end has kept no pointer to these */
        memset((void *)columns[j].values, 0xff, rows * sizeof(uint64_t));
    memset(columns, 0xff, count * sizeof *columns);
    for (size_t pass = 0; pass < 2; pass++) {
        snprintf(what, sizeof what, "%zu x %zu, %s", rows, count,
                 pass == 0 ? "in one chunk" : "again in uneven chunks");
        feed(s, matrix, d[pass], rows, chunks[pass]);
        DO(s, product_finish, out, matrix);
        expect_vector(s, what, out, wanted[pass], count);
    }
    s->ops->prepared_free(s->cipher, matrix);
}

static void every_kind(subject *s)
{
    check_exactly(s, batch(s, 41, 700), KINDS);
}

static void odd_shapes(subject *s)
{
    check_exactly(s, 0, KINDS);
    check_exactly(s, 1, 1);
    check_exactly(s, 1, KINDS);
    check_exactly(s, batch(s, 131, 2000), 1);
    check_exactly(s, 3, batch(s, 101, 1500));
}

/* Prepared matrices take turns, as mini-batches do. */
static void several_matrices(subject *s)
{
    enum {
        MATRICES = 4
    };
    const size_t most = batch(s, 31, 400);
    const vfl_exponents *columns[MATRICES];
    vfl_prepared *matrices[MATRICES];
    vfl_vector *out = new_vector(s, MATRICES + 1);
    int64_t *plain;
    const uint64_t *d = new_d(s, &plain, most);

    for (size_t k = 0; k < MATRICES; k++) {
        columns[k] = new_columns(s, k + 1, most / (k + 1));
        DO(s, prepare, &matrices[k], columns[k], k + 1, most / (k + 1));
    }
    for (size_t turn = 0; turn < 7; turn++) {
        const size_t k = (3 * turn + 1) % MATRICES;

        feed(s, matrices[k], d, most / (k + 1), (size_t[]){most / 2, 1, 2, 3});
        DO(s, product_finish, out, matrices[k]);
        expect_vector(s, "matrices in turn", out, oracle_product(s, d, columns[k], k + 1), k + 1);
    }
    for (size_t k = 0; k < MATRICES; k++)
        s->ops->prepared_free(s->cipher, matrices[k]);
}

/* One chunk with more cells than a back end arranges at once, and nearly all of them zero. */
static void mostly_zeros(subject *s)
{
    const size_t rows = s->is_reference ? 101 : 9001;
    const size_t count = s->is_reference ? 5 : 601;
    vfl_exponents *columns = VFL_NEW(&s->arena, vfl_exponents, count);
    const uint64_t *d = new_operands(s, 20, rows);
    uint64_t *values = new_words(s, rows + count);
    vfl_vector *out = new_vector(s, count);
    vfl_prepared *matrix = NULL;

    for (size_t i = 0; i < rows + count; i += 499)
        values[i] = 1 + i % 3;
    for (size_t j = 0; j < count; j++)
        columns[j] = (vfl_exponents){rows, values + j, NULL};
    DO(s, prepare, &matrix, columns, count, rows);
    feed(s, matrix, d, rows, (size_t[]){5, rows, 0, 0});
    DO(s, product_finish, out, matrix);
    expect_vector(s, "mostly zeros", out, oracle_product(s, d, columns, count), count);
    s->ops->prepared_free(s->cipher, matrix);
}

/* The back end encrypts d itself here, since GMP would take too long. */
static void check_by_decryption(subject *s, size_t rows, size_t count, const size_t sizes[4])
{
    reopen(s, s->secret, false, 2 * rows);
    const vfl_exponents *columns = new_columns(s, count, rows);
    uint64_t *plain = new_words(s, rows);
    uint64_t *wanted = new_words(s, count * s->words);
    vfl_vector *chunk = new_vector(s, rows);
    vfl_vector *out = new_vector(s, count);
    vfl_prepared *matrix = NULL;
    char what[64];

    DO(s, prepare, &matrix, columns, count, rows);
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < rows; i++)
            plain[i] = (uint64_t)((int64_t)test_random() / (1 << 30));
        for (size_t row = 0, turn = (size_t)pass; row < rows; turn++) {
            const size_t size = vfl_min(sizes[turn % 4], rows - row);

            DO(s, encrypt, chunk, plain + row, 1, size, VFL_BY_TABLE);
            DO(s, product_feed, matrix, chunk, row, size);
            row += size;
        }
        DO(s, product_finish, out, matrix);
        for (size_t j = 0; j < count; j++) {
            vfl_i128 sum = 0;

            for (size_t at = 0; at < columns[j].count; at++)
                sum += (vfl_i128)columns[j].values[at] * (int64_t)plain[row_of(&columns[j], at)];
            write_residue(s, wanted + j * s->words, sum);
        }
        snprintf(what, sizeof what, "%zu x %zu, pass %d", rows, count, pass + 1);
        expect_plaintexts(s, what, wire_of(s, out, count), wanted, count);
    }
    s->ops->prepared_free(s->cipher, matrix);
}

static void large(subject *s)
{
    if (s->is_reference) { /* it has no method that depends on size */
        check_by_decryption(s, 9, KINDS, (size_t[]){4, 4, 4, 4});
        return;
    }
    const size_t rows = batch(s, s->words == 16 ? 5000 : 700, s->words == 32 ? 300007 : 70001);
    check_by_decryption(s, rows, KINDS + 2, (size_t[]){rows / 9, rows / 150, rows / 3, 1});
    if (s->on_gpu) {
        check_by_decryption(s, rows, 3, (size_t[]){rows, rows, rows, rows});
        check_by_decryption(s, batch(s, 100, 20000), 301, (size_t[]){8192, 8192, 2048, 8192});
    }
}

/* Dense columns: normal, constant, positive, and two-valued. Sparse ones: of both signs, positive
 * and constant, negative, and empty. */
static vfl_matrix new_matrix(subject *s, size_t rows)
{
    vfl_matrix x = {.rows = rows, .dense_columns = 4, .sparse_columns = 4};
    size_t stored = 0;

    x.dense = VFL_NEW(&s->arena, double, 4 * rows);
    x.start = VFL_NEW(&s->arena, size_t, 5);
    x.row = VFL_NEW(&s->arena, uint32_t, 4 * rows);
    x.value = VFL_NEW(&s->arena, double, 4 * rows);
    x.centre = VFL_NEW(&s->arena, double, 4);
    for (size_t k = 0; k < 4; k++) {
        for (size_t i = 0; i < rows; i++) {
            const double z = test_normal();
            const double dense[] = {z, 1, 5e5 + fabs(z), z > 0.5 ? 1.5 : -0.6};
            const double sparse[] = {z, 2.3, -fabs(z), 0};

            x.dense[k * rows + i] = dense[k];
            if (k < 3 && test_random() % 3 == 0) {
                x.row[stored] = (uint32_t)i;
                x.value[stored++] = sparse[k];
            }
        }
        x.start[k + 1] = stored;
        x.centre[k] = 0.4 * ((double)k - 1);
    }
    vfl_matrix_quantise(&x);
    return x;
}

static void check_signed(subject *s, const vfl_matrix *x, size_t first, size_t rows)
{
    const size_t columns = vfl_matrix_columns(x);
    double *expanded = VFL_NEW(&s->arena, double, columns *rows);
    uint64_t *wanted = new_words(s, columns * s->words);
    vfl_vector *out = new_vector(s, columns);
    vfl_product *product = NULL;

    vfl_matrix_expand(x, expanded, first, rows);
    expect_ok(s, "new", vfl_product_new(&product, s->cipher, x, first, rows, &test_err));
    for (size_t cut = 0; cut <= rows / 2; cut += vfl_max(rows / 2, 1)) {
        int64_t *plain;
        const uint64_t *d = new_d(s, &plain, rows);

        expect_ok(s, "feed", vfl_product_feed(product, vector_of(s, d, cut), 0, cut, &test_err));
        const vfl_vector *rest = vector_of(s, d + cut * s->width, rows - cut);
        expect_ok(s, "feed", vfl_product_feed(product, rest, cut, rows - cut, &test_err));
        expect_ok(s, "finish", vfl_product_finish(product, out, &test_err));
        for (size_t j = 0; j < columns; j++) {
            vfl_i128 sum = 0;

            for (size_t i = 0; i < rows; i++)
                sum +=
                    (vfl_i128)plain[i] * (int64_t)ldexp(expanded[j * rows + i], VFL_FEATURE_BITS);
            write_residue(s, wanted + j * s->words, sum);
        }
        expect_plaintexts(s, "X'd", wire_of(s, out, columns), wanted, columns);
    }
    vfl_product_free(product);
}

static void signed_matrix(subject *s)
{
    const size_t rows = batch(s, 101, 3000);
    vfl_matrix x = new_matrix(s, rows);

    check_signed(s, &x, 0, rows);
    check_signed(s, &x, rows / 3, rows / 2);
    check_signed(s, &x, rows - 1, 1);
    x.sparse_columns = 0;
    x.start = NULL;
    check_signed(s, &x, 1, 5);
}

static void refusals(subject *s)
{
    vfl_matrix x = new_matrix(s, 30);
    uint64_t *d = new_operands(s, 20, 30);
    vfl_product *product = NULL;

    OK(vfl_product_new(&product, s->cipher, &x, 0, 30, &test_err));
    vfl_number_write(d, s->width, s->secret->p);
    OK(vfl_product_feed(product, vector_of(s, d, 30), 0, 30, &test_err));
    FAILS(vfl_product_finish(product, new_vector(s, 8), &test_err), VFL_EPROTO, "shares a factor");
    vfl_product_free(product);

    x.value[0] = NAN;
    FAILS(vfl_product_new(&product, s->cipher, &x, 0, 30, &test_err), VFL_ENUMERIC, "column 4");
    x.dense[31] = -0x1p23;
    FAILS(vfl_product_new(&product, s->cipher, &x, 0, 30, &test_err), VFL_ENUMERIC, "column 1");
    ck_assert_ptr_null(product);
}

void add_tests(TCase *tests)
{
    CIPHER_TEST(tests, every_kind, KEYS_REAL | KEY_TOY);
    CIPHER_TEST(tests, odd_shapes, KEY_1024 | KEY_2048);
    CIPHER_TEST(tests, several_matrices, KEY_2048);
    CIPHER_TEST(tests, mostly_zeros, KEY_1024);
    CIPHER_TEST(tests, large, KEY_1024 | KEY_2048);
    CIPHER_TEST(tests, signed_matrix, KEY_1024 | KEY_2048);
    CIPHER_TEST(tests, refusals, KEY_2048);
}
