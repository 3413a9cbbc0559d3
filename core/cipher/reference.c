/* Textbook Paillier on GMP's integers, spread over the OpenMP threads: the baseline for every
 * speed-up. Its timing depends on secrets. A vector holds ciphertexts as they are on the wire. */
#include "core/base/arena.h"
#include "core/base/basics.h"
#include "core/cipher/back_ends.h"
#include "core/cipher/spill.h"
#include "core/paillier/number.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    mpz_t square, exponent, scale; /* p^2, p - 1 and -1/q mod p */
} prime_part;

typedef struct {
    vfl_cipher base;
    const vfl_private_key *secret;
    prime_part mod_p, mod_q;
    mpz_t q_inverse;   /* mod p */
    uint64_t *results; /* of the product of powers under way */
} reference;

typedef struct {
    vfl_arena arena;
    size_t column_count;
    vfl_exponents *columns;
    uint64_t *products; /* of the rows fed so far */
} prepared;

static size_t width(const vfl_cipher *cipher)
{
    return 2 * cipher->key->words;
}

static mpz_srcptr view(const vfl_cipher *cipher, mpz_t holder, const void *vector, size_t i)
{
    return mpz_roinit_n(holder, (const uint64_t *)vector + i * width(cipher),
                        (mp_size_t)width(cipher));
}

/* Reduces `value` on the way. */
static void store(const vfl_cipher *cipher, void *vector, size_t i, mpz_t value)
{
    mpz_mod(value, value, cipher->key->n_squared);
    vfl_number_write((uint64_t *)vector + i * width(cipher), width(cipher), value);
}

static void prime_part_set(prime_part *part, const mpz_t prime, const mpz_t other)
{
    mpz_mul(part->square, prime, prime);
    mpz_sub_ui(part->exponent, prime, 1);
    mpz_neg(part->scale, other);
    mpz_invert(part->scale, part->scale, prime);
}

static vfl_status open_cipher(vfl_cipher **out, const vfl_public_key *key,
                              const vfl_private_key *secret, size_t encryptions, vfl_error *err)
{
    reference *self = malloc(sizeof *self);

    (void)encryptions;
    *out = (vfl_cipher *)self;
    if (self == NULL)
        return vfl_no_memory(err);
    *self = (reference){.base = {&vfl_cipher_reference, key}, .secret = secret};
    mpz_inits(self->mod_p.square, self->mod_p.exponent, self->mod_p.scale, self->mod_q.square,
              self->mod_q.exponent, self->mod_q.scale, self->q_inverse, NULL);
    if (secret != NULL) {
        prime_part_set(&self->mod_p, secret->p, secret->q);
        prime_part_set(&self->mod_q, secret->q, secret->p);
        mpz_invert(self->q_inverse, secret->q, secret->p);
    }
    return VFL_OK;
}

static void close_cipher(vfl_cipher *cipher)
{
    reference *self = (reference *)cipher;

    mpz_clears(self->mod_p.square, self->mod_p.exponent, self->mod_p.scale, self->mod_q.square,
               self->mod_q.exponent, self->mod_q.scale, self->q_inverse, NULL);
    free(self->results);
    free(self);
}

static vfl_status vector_new(vfl_cipher *cipher, vfl_vector **out, size_t capacity, vfl_error *err)
{
    uint64_t *words = calloc(vfl_max(capacity, 1), width(cipher) * sizeof *words);

    *out = (vfl_vector *)words;
    return *out != NULL ? VFL_OK : vfl_no_memory(err);
}

/* vector[i] = value r^n, for a fresh r. */
static void store_randomised(const vfl_cipher *cipher, vfl_vector *vector, size_t i,
                             const mpz_t value)
{
    mpz_t r;

    mpz_init(r);
    vfl_number_random_unit(r, cipher->key->n);
    mpz_powm(r, r, cipher->key->n, cipher->key->n_squared);
    mpz_mul(r, r, value);
    store(cipher, vector, i, r);
    mpz_clear(r);
}

static vfl_status encrypt(vfl_cipher *cipher, vfl_vector *out, const uint64_t *plain, size_t words,
                          size_t count, vfl_randomiser randomiser, vfl_error *err)
{
    (void)randomiser;
    (void)err;
#pragma omp parallel for schedule(dynamic)
    for (size_t i = 0; i < count; i++) {
        mpz_t m;

        mpz_init(m);
        vfl_number_read_signed(m, plain + i * words, words);
        mpz_mul(m, m, cipher->key->n);
        mpz_add_ui(m, m, 1);
        store_randomised(cipher, out, i, m);
        mpz_clear(m);
    }
    return VFL_OK;
}

static vfl_status rerandomise(vfl_cipher *cipher, vfl_vector *vector, size_t count,
                              vfl_randomiser randomiser, vfl_error *err)
{
    (void)randomiser;
    (void)err;
#pragma omp parallel for schedule(dynamic)
    for (size_t i = 0; i < count; i++) {
        mpz_t holder;

        store_randomised(cipher, vector, i, view(cipher, holder, vector, i));
    }
    return VFL_OK;
}

static void decrypt_modulo(mpz_t m, const mpz_t c, const mpz_t prime, const prime_part *part)
{
    mpz_powm(m, c, part->exponent, part->square);
    mpz_tdiv_q(m, m, prime);
    mpz_mul(m, m, part->scale);
    mpz_mod(m, m, prime);
}

static vfl_status decrypt(vfl_cipher *cipher, uint64_t *plain, const vfl_vector *in, size_t count,
                          vfl_error *err)
{
    const reference *self = (const reference *)cipher;
    const vfl_private_key *secret = self->secret;
    const size_t words = cipher->key->words;

    (void)err;
    assert(secret != NULL);
#pragma omp parallel for schedule(dynamic)
    for (size_t i = 0; i < count; i++) {
        mpz_t holder, m, mod_q;

        mpz_inits(m, mod_q, NULL);
        decrypt_modulo(m, view(cipher, holder, in, i), secret->p, &self->mod_p);
        decrypt_modulo(mod_q, holder, secret->q, &self->mod_q);
        mpz_sub(m, m, mod_q);
        mpz_mul(m, m, self->q_inverse);
        mpz_mod(m, m, secret->p);
        mpz_mul(m, m, secret->q);
        mpz_add(m, m, mod_q);
        vfl_number_write(plain + i * words, words, m);
        mpz_clears(m, mod_q, NULL);
    }
    return VFL_OK;
}

static vfl_status add(vfl_cipher *cipher, vfl_vector *out, const vfl_vector *a, const vfl_vector *b,
                      size_t count, vfl_error *err)
{
    (void)err;
#pragma omp parallel
    {
        mpz_t left, right, product;

        mpz_init(product);
#pragma omp for schedule(dynamic, 64)
        for (size_t i = 0; i < count; i++) {
            mpz_mul(product, view(cipher, left, a, i), view(cipher, right, b, i));
            store(cipher, out, i, product);
        }
        mpz_clear(product);
    }
    return VFL_OK;
}

static vfl_status multiply(vfl_cipher *cipher, vfl_vector *out, const vfl_vector *in,
                           const uint64_t *scalars, unsigned bits, size_t count, vfl_error *err)
{
    const size_t words = vfl_ceil_div(bits, 64);

    (void)err;
#pragma omp parallel for schedule(dynamic)
    for (size_t i = 0; i < count; i++) {
        mpz_t holder, power;

        mpz_init(power);
        vfl_number_read(power, scalars + i * words, words);
        mpz_powm(power, view(cipher, holder, in, i), power, cipher->key->n_squared);
        store(cipher, out, i, power);
        mpz_clear(power);
    }
    return VFL_OK;
}

static vfl_status place(vfl_cipher *cipher, vfl_vector *out, size_t first, const uint64_t *wire,
                        size_t count, vfl_error *err)
{
    (void)err;
    if (count > 0)
        memcpy((uint64_t *)out + first * width(cipher), wire, count * width(cipher) * sizeof *wire);
    return VFL_OK;
}

static vfl_status to_wire(vfl_cipher *cipher, uint64_t *wire, const vfl_vector *in, size_t count,
                          vfl_error *err)
{
    (void)err;
    if (count > 0)
        memcpy(wire, in, count * width(cipher) * sizeof *wire);
    return VFL_OK;
}

static void *copy(vfl_arena *arena, const void *items, size_t count, size_t size)
{
    void *kept = vfl_arena_alloc(arena, count, size);

    return kept != NULL && count > 0 ? memcpy(kept, items, count * size) : kept;
}

static void reset_products(const vfl_cipher *cipher, const prepared *matrix)
{
    memset(matrix->products, 0, matrix->column_count * width(cipher) * sizeof(uint64_t));
    for (size_t j = 0; j < matrix->column_count; j++)
        matrix->products[j * width(cipher)] = 1;
}

static void prepared_free(vfl_cipher *cipher, vfl_prepared *matrix)
{
    (void)cipher;
    if (matrix != NULL)
        vfl_arena_free(&((prepared *)matrix)->arena);
    free(matrix);
}

static vfl_status prepare(vfl_cipher *cipher, vfl_prepared **out, const vfl_exponents *columns,
                          size_t column_count, size_t rows, vfl_error *err)
{
    prepared *matrix = calloc(1, sizeof *matrix);

    (void)rows;
    *out = NULL;
    if (matrix == NULL)
        return vfl_no_memory(err);
    vfl_arena *arena = &matrix->arena;
    matrix->column_count = column_count;
    matrix->products = VFL_NEW(arena, uint64_t, column_count * width(cipher));
    matrix->columns = copy(arena, columns, column_count, sizeof *columns);
    for (size_t j = 0; j < column_count && !arena->failed; j++) {
        vfl_exponents *column = &matrix->columns[j];

        column->values = copy(arena, column->values, column->count, sizeof *column->values);
        if (column->rows != NULL)
            column->rows = copy(arena, column->rows, column->count, sizeof *column->rows);
    }
    if (arena->failed) {
        prepared_free(cipher, (vfl_prepared *)matrix);
        return vfl_no_memory(err);
    }
    reset_products(cipher, matrix);
    *out = (vfl_prepared *)matrix;
    return VFL_OK;
}

static vfl_status product_feed(vfl_cipher *cipher, const vfl_prepared *handle,
                               const vfl_vector *chunk, size_t first_row, size_t count,
                               vfl_error *err)
{
    const prepared *matrix = (const prepared *)handle;
    mpz_srcptr modulus = cipher->key->n_squared;

    (void)err;
#pragma omp parallel
    for (size_t j = 0; j < matrix->column_count; j++) {
        const vfl_exponents *column = &matrix->columns[j];
        const size_t begin = vfl_exponents_seek(column, first_row);
        const size_t end = vfl_exponents_seek(column, first_row + count);
        mpz_t holder, power, product;

        mpz_init(power);
        mpz_init_set_ui(product, 1);
#pragma omp for schedule(dynamic, 4) nowait
        for (size_t at = begin; at < end; at++) {
            const size_t row = column->rows != NULL ? column->rows[at] : at;

            mpz_powm_ui(power, view(cipher, holder, chunk, row - first_row), column->values[at],
                        modulus);
            mpz_mul(product, product, power);
            mpz_mod(product, product, modulus);
        }
#pragma omp critical(vfl_reference_product)
        {
            mpz_mul(product, product, view(cipher, holder, matrix->products, j));
            store(cipher, matrix->products, j, product);
        }
        mpz_clears(power, product, NULL);
    }
    return VFL_OK;
}

static vfl_status product_finish(vfl_cipher *cipher, vfl_vector *out, const vfl_prepared *handle,
                                 vfl_error *err)
{
    const prepared *matrix = (const prepared *)handle;

    (void)err;
    memcpy(out, matrix->products, matrix->column_count * width(cipher) * sizeof(uint64_t));
    reset_products(cipher, matrix);
    return VFL_OK;
}

/* It takes a power for each base, and has no buckets. */
static vfl_powers_room powers_room(const vfl_cipher *cipher)
{
    return (vfl_powers_room){.is_host = true,
                             .resident = vfl_spare_memory() / (width(cipher) * sizeof(uint64_t))};
}

static vfl_status powers_start(vfl_cipher *cipher, const vfl_powers *powers, vfl_error *err)
{
    reference *self = (reference *)cipher;

    free(self->results);
    self->results = calloc(vfl_powers_results(powers), width(cipher) * sizeof(uint64_t));
    if (self->results == NULL)
        return vfl_no_memory(err);
    for (size_t i = 0; i < vfl_powers_results(powers); i++)
        self->results[i * width(cipher)] = 1;
    return VFL_OK;
}

static vfl_status powers_feed(vfl_cipher *cipher, const vfl_powers *powers, const vfl_vector *bases,
                              size_t first_row, const vfl_i128 *scalars, size_t stride,
                              size_t count, vfl_error *err)
{
    uint64_t *results = ((reference *)cipher)->results;

    (void)err;
    for (size_t output = 0; output < vfl_powers_results(powers) / 2; output++) {
        const vfl_i128 *set = scalars + output / powers->width * stride;

#pragma omp parallel for schedule(dynamic, 4)
        for (size_t i = 0; i < count; i++) {
            const uint64_t words[2] = {(uint64_t)set[i], (uint64_t)((vfl_u128)set[i] >> 64)};
            const size_t base = (first_row + i) * powers->width + output % powers->width;
            const size_t result = 2 * output + (set[i] < 0);
            mpz_t holder, power;

            mpz_init(power);
            vfl_number_read_signed(power, words, 2);
            mpz_abs(power, power);
            mpz_powm(power, view(cipher, holder, bases, base), power, cipher->key->n_squared);
#pragma omp critical(vfl_reference_product)
            {
                mpz_mul(power, power, view(cipher, holder, results, result));
                store(cipher, results, result, power);
            }
            mpz_clear(power);
        }
    }
    return VFL_OK;
}

static vfl_status powers_finish(vfl_cipher *cipher, const vfl_powers *powers, uint64_t *wire,
                                vfl_error *err)
{
    return to_wire(cipher, wire, (const vfl_vector *)((reference *)cipher)->results,
                   vfl_powers_results(powers), err);
}

const vfl_cipher_ops vfl_cipher_reference = {
    .name = "reference",
    .supports = vfl_supports_any_key,
    .open = open_cipher,
    .close = close_cipher,
    .vector_new = vector_new,
    .vector_free = vfl_free_host_vector,
    .encrypt = encrypt,
    .rerandomise = rerandomise,
    .decrypt = decrypt,
    .add = add,
    .multiply = multiply,
    .from_wire = vfl_check_and_place,
    .to_wire = to_wire,
    .prepare = prepare,
    .prepared_free = prepared_free,
    .product_feed = product_feed,
    .product_finish = product_finish,
    .powers_room = powers_room,
    .place = place,
    .powers_start = powers_start,
    .powers_feed = powers_feed,
    .powers_finish = powers_finish,
    .wait = vfl_wait_for_nothing,
};
