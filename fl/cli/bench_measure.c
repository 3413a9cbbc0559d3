#include "fl/cli/bench.h"

#include "core/base/arena.h"
#include "core/base/basics.h"
#include "core/cipher/back_ends.h"
#include "core/paillier/number.h"

#include <math.h>
#include <omp.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

enum {
    PERIOD = 251, /* the inputs repeat, so that GMP has few to make */
    SAMPLES = 32, /* ciphertexts that the reference decrypts in a check */
    FEWEST_RUNS = 3,
    MOST_RUNS = 9,
};

/* x[i] encrypts plain[i], and y[i] encrypts plain[i + 1]. Operations write to z or to `buffer`. */
typedef struct {
    vfl_arena arena;
    const vfl_cipher_ops *ops;
    vfl_cipher *cipher, *oracle;
    size_t words, width, capacity, rows;
    double run_seconds; /* batches grow until a run takes about this long */
    uint64_t *period;   /* the first ciphertexts of x */
    uint64_t *plain, *scalars, *values, *buffer;
    vfl_vector *x, *y, *z, *samples;
    vfl_prepared *matrix;
} bench;

typedef enum {
    ENCRYPT_TABLE,
    ENCRYPT_FULL,
    DECRYPT,
    ADD,
    MULTIPLY,
    TO_WIRE,
    FROM_WIRE,
    MATRIX_VECTOR,
} operation;

static const char *const NAMES[VFL_BENCH_OPERATIONS] = {
    "encrypt_table", "encrypt_full", "decrypt",   "add",
    "multiply_32",   "to_wire",      "from_wire", "matrix_vector",
};

static vfl_status start(const bench *b, operation op, size_t count, vfl_error *err)
{
    switch (op) {
    case ENCRYPT_TABLE:
        return b->ops->encrypt(b->cipher, b->z, b->plain, 1, count, VFL_BY_TABLE, err);
    case ENCRYPT_FULL:
        return b->ops->encrypt(b->cipher, b->z, b->plain, 1, count, VFL_FULL, err);
    case DECRYPT:
        return b->ops->decrypt(b->cipher, b->buffer, b->x, count, err);
    case ADD:
        return b->ops->add(b->cipher, b->z, b->x, b->y, count, err);
    case MULTIPLY:
        return b->ops->multiply(b->cipher, b->z, b->x, b->scalars, 32, count, err);
    case TO_WIRE:
        return b->ops->to_wire(b->cipher, b->buffer, b->x, count, err);
    case FROM_WIRE:
        return b->ops->from_wire(b->cipher, b->z, b->buffer, count, err);
    default:
        VFL_TRY(b->ops->product_feed(b->cipher, b->matrix, b->x, 0, b->rows, err));
        return b->ops->product_finish(b->cipher, b->z, b->matrix, err);
    }
}

static vfl_status run(const bench *b, double *seconds, operation op, size_t count, vfl_error *err)
{
    const double began = vfl_now();

    VFL_TRY(start(b, op, count, err));
    VFL_TRY(b->ops->wait(b->cipher, err));
    *seconds = vfl_now() - began;
    return VFL_OK;
}

static bool is_answer(const bench *b, const uint64_t *residue, operation op, size_t i)
{
    vfl_u128 wanted = op == MATRIX_VECTOR ? 0 : b->plain[i];

    if (op == ADD)
        wanted += b->plain[i + 1];
    if (op == MULTIPLY)
        wanted *= b->scalars[i];
    for (size_t row = 0; op == MATRIX_VECTOR && row < b->rows; row++)
        wanted += (vfl_u128)b->plain[row] * b->values[i * b->rows + row];
    return memcmp(residue, &wanted, sizeof wanted) == 0 &&
           mpn_zero_p(residue + 2, (mp_size_t)b->words - 2);
}

static vfl_status wrong(const bench *b, operation op, size_t i, vfl_error *err)
{
    return vfl_fail(err, VFL_ENUMERIC, "%s gave a wrong answer to %s, at element %zu", b->ops->name,
                    NAMES[op], i);
}

/* Decrypt elements of z from the first to the last. */
static vfl_status check_samples(const bench *b, operation op, size_t count, vfl_error *err)
{
    uint64_t numbers[SAMPLES * 2 * VFL_MAX_KEY_WORDS];

    for (size_t k = 0; k < SAMPLES; k++)
        memcpy(numbers + k * b->width, b->buffer + k * (count - 1) / (SAMPLES - 1) * b->width,
               b->width * sizeof *numbers);
    if (b->oracle->ops->from_wire(b->oracle, b->samples, numbers, SAMPLES, err) != VFL_OK)
        return vfl_fail(err, VFL_ENUMERIC, "%s gave %s an answer out of range", b->ops->name,
                        NAMES[op]);
    VFL_TRY(b->oracle->ops->decrypt(b->oracle, numbers, b->samples, SAMPLES, err));
    for (size_t k = 0; k < SAMPLES; k++)
        if (!is_answer(b, numbers + k * b->words, op, k * (count - 1) / (SAMPLES - 1)))
            return wrong(b, op, k * (count - 1) / (SAMPLES - 1), err);
    return VFL_OK;
}

static vfl_status check(const bench *b, operation op, size_t count, vfl_error *err)
{
    const size_t bytes = b->width * sizeof(uint64_t);

    if (op == MATRIX_VECTOR)
        count = VFL_BENCH_COLUMNS;
    if (op != DECRYPT && op != TO_WIRE)
        VFL_TRY(b->ops->to_wire(b->cipher, b->buffer, b->z, count, err));
    if (op != DECRYPT && op != TO_WIRE && op != FROM_WIRE)
        return check_samples(b, op, count, err);
    for (size_t i = 0; i < count; i++)
        if (op == DECRYPT
                ? !is_answer(b, b->buffer + i * b->words, op, i)
                : memcmp(b->buffer + i * b->width, b->period + i % PERIOD * b->width, bytes) != 0)
            return wrong(b, op, i, err);
    return VFL_OK;
}

/* Put the ciphertexts of x in the buffer, from element `first`. */
static void fill_buffer(const bench *b, size_t first)
{
#pragma omp parallel for
    for (size_t i = 0; i < b->capacity; i++)
        memcpy(b->buffer + i * b->width, b->period + (first + i) % PERIOD * b->width,
               b->width * sizeof(uint64_t));
}

/* Leaves the answer for the chosen batch. Batches fill the vectors of every thread. */
static vfl_status choose_batch(const bench *b, size_t *count, operation op, vfl_error *err)
{
    const size_t unit = (size_t)omp_get_max_threads() * (b->ops == &vfl_cipher_reference ? 2 : 8);
    double seconds;

    *count = op == MATRIX_VECTOR ? b->rows * VFL_BENCH_COLUMNS : unit;
    VFL_TRY(run(b, &seconds, op, *count, err));
    while (*count < b->capacity && op != MATRIX_VECTOR) {
        VFL_TRY(run(b, &seconds, op, *count, err));
        if (seconds > 0.6 * b->run_seconds)
            break;
        *count = vfl_min(*count * (size_t)fmin(ceil(b->run_seconds / seconds), 32), b->capacity);
        if (*count == b->capacity)
            VFL_TRY(run(b, &seconds, op, *count, err));
    }
    return VFL_OK;
}

static vfl_status measure(const bench *b, vfl_bench_rate *out, operation op, vfl_error *err)
{
    double rates[MOST_RUNS];
    double spent = 0;
    size_t runs = 0;
    size_t count;

    if (op == FROM_WIRE)
        fill_buffer(b, 0);
    VFL_TRY(choose_batch(b, &count, op, err));
    VFL_TRY(check(b, op, count, err));
    while (runs < FEWEST_RUNS || runs % 2 == 0 ||
           (runs < MOST_RUNS && spent < 3 * b->run_seconds)) {
        double seconds;

        VFL_TRY(run(b, &seconds, op, count, err));
        rates[runs++] = (double)count / seconds;
        spent += seconds;
    }
    qsort(rates, runs, sizeof *rates, vfl_compare_numbers);
    *out = (vfl_bench_rate){NAMES[op], count, runs, rates[0], rates[runs / 2], rates[runs - 1]};
    return VFL_OK;
}

static void draw(uint64_t *out, size_t count, unsigned bits)
{
    static const size_t block = 65536;

#pragma omp parallel for
    for (size_t first = 0; first < count; first += block) {
        const size_t size = vfl_min(block, count - first);
        uint64_t seed[randombytes_SEEDBYTES / 8] = {first, bits};

        randombytes_buf_deterministic(out + first, size * sizeof *out, (const uint8_t *)seed);
        for (size_t i = first; i < first + size; i++)
            out[i] >>= 64 - bits;
    }
}

/* These are operands, not secrets, so successive powers of h serve as their randomisers. */
static void make_period(const bench *b)
{
    const vfl_public_key *key = b->cipher->key;
    mpz_t c, r;

    mpz_init(c);
    mpz_init_set_ui(r, 1);
    for (size_t i = 0; i < PERIOD; i++) {
        mpz_mul(r, r, key->h);
        mpz_mod(r, r, key->n_squared);
        mpz_mul_ui(c, key->n, b->plain[i]);
        mpz_add_ui(c, c, 1);
        mpz_mul(c, c, r);
        mpz_mod(c, c, key->n_squared);
        vfl_number_write(b->period + i * b->width, b->width, c);
    }
    mpz_clears(c, r, NULL);
}

static vfl_status make_inputs(bench *b, const vfl_device *device, vfl_error *err)
{
    b->period = VFL_NEW(&b->arena, uint64_t, PERIOD * b->width);
    b->plain = VFL_NEW(&b->arena, uint64_t, b->capacity + 1);
    b->scalars = VFL_NEW(&b->arena, uint64_t, b->capacity);
    b->values = VFL_NEW(&b->arena, uint64_t, b->rows * VFL_BENCH_COLUMNS);
    b->buffer = vfl_device_buffer_new(device, b->capacity * b->width * sizeof(uint64_t));
    if (b->arena.failed || b->buffer == NULL)
        return vfl_no_memory(err);
    draw(b->plain, PERIOD, 62);
    for (size_t i = PERIOD; i <= b->capacity; i++)
        b->plain[i] = b->plain[i - PERIOD];
    draw(b->scalars, b->capacity, 32);
    draw(b->values, b->rows * VFL_BENCH_COLUMNS, VFL_BENCH_VALUE_BITS);
    make_period(b);

    VFL_TRY(b->oracle->ops->vector_new(b->oracle, &b->samples, SAMPLES, err));
    VFL_TRY(b->ops->vector_new(b->cipher, &b->x, b->capacity, err));
    VFL_TRY(b->ops->vector_new(b->cipher, &b->y, b->capacity, err));
    VFL_TRY(b->ops->vector_new(b->cipher, &b->z, b->capacity, err));
    fill_buffer(b, 0);
    VFL_TRY(b->ops->from_wire(b->cipher, b->x, b->buffer, b->capacity, err));
    fill_buffer(b, 1);
    return b->ops->from_wire(b->cipher, b->y, b->buffer, b->capacity, err);
}

static vfl_status measure_all(bench *b, vfl_bench_result *out, const vfl_device *device,
                              const vfl_private_key *secret, vfl_error *err)
{
    vfl_exponents columns[VFL_BENCH_COLUMNS];
    double first_use;

    VFL_TRY(vfl_cipher_reference.open(&b->oracle, &secret->pub, secret, 0, err));
    double began = vfl_now();
    VFL_TRY(b->ops->open(&b->cipher, &secret->pub, secret, out->encryptions, err));
    VFL_TRY(b->ops->wait(b->cipher, err));
    out->open_seconds = vfl_now() - began;
    VFL_TRY(make_inputs(b, device, err));
    VFL_TRY(run(b, &first_use, ENCRYPT_TABLE, 1, err)); /* a table may be built on first use */
    out->open_seconds += first_use;

    for (size_t j = 0; j < VFL_BENCH_COLUMNS; j++)
        columns[j] = (vfl_exponents){b->rows, b->values + j * b->rows, NULL};
    began = vfl_now();
    VFL_TRY(b->ops->prepare(b->cipher, &b->matrix, columns, VFL_BENCH_COLUMNS, b->rows, err));
    VFL_TRY(b->ops->wait(b->cipher, err));
    out->prepare_seconds = vfl_now() - began;

    for (operation op = ENCRYPT_TABLE; op <= MATRIX_VECTOR; op++)
        VFL_TRY(measure(b, &out->rates[op], op, err));
    return VFL_OK;
}

/* Slower back ends get shorter matrices. Buckets gain a little from more rows; the reference, with
 * one power a cell, gains nothing. */
static size_t rows_a_thread(const vfl_cipher_ops *ops)
{
    if (ops == &vfl_cipher_reference)
        return 8;
    return ops == &vfl_cipher_gmp ? 256 : 2048;
}

vfl_status vfl_bench_measure(vfl_bench_result *out, const vfl_device *device,
                             const vfl_cipher_ops *ops, const vfl_private_key *secret,
                             vfl_error *err)
{
    const size_t threads = (size_t)omp_get_max_threads();
    const bool on_gpu = device->kind == VFL_DEVICE_GPU;
    bench b = {.ops = ops, .words = secret->pub.words, .width = 2 * secret->pub.words};

    b.rows = on_gpu ? 1000000 : threads * rows_a_thread(ops);
    b.capacity = on_gpu ? b.rows : threads * 4096;
    b.run_seconds = on_gpu ? 0.07 : 0.025;
    *out = (vfl_bench_result){ops->name, vfl_device_name(device), .encryptions = 20 * b.rows};
    const vfl_status status = measure_all(&b, out, device, secret, err);

    if (b.cipher != NULL) {
        ops->prepared_free(b.cipher, b.matrix);
        ops->vector_free(b.cipher, b.x);
        ops->vector_free(b.cipher, b.y);
        ops->vector_free(b.cipher, b.z);
        ops->close(b.cipher);
    }
    if (b.oracle != NULL) {
        b.oracle->ops->vector_free(b.oracle, b.samples);
        b.oracle->ops->close(b.oracle);
    }
    vfl_device_buffer_free(device, b.buffer);
    vfl_arena_free(&b.arena);
    return status;
}
