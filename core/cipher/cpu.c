/* The "gmp" and "ifma" back ends: the same methods on two engines. A vector is an array of the
 * ring's numbers, and a task is one batch of it.
 *
 * ifma and gmp are the same code over two engines. An engine (core/cipher/ring.h) only multiplies,
 * squares, selects from a table, and moves numbers to and from memory.
 *
 * WHAT IS CONSTANT-TIME
 *
 * "Yes" means that no branch and no memory address depends on the secret.
 *
 *   Step                 Secret               gmp                  ifma                  reference
 *   -------------------  -------------------  -------------------  --------------------  ---------
 *   Decryption           The key, the         Yes, checked         Yes, by design        No
 *                        plaintext
 *
 *   Encryption           The plaintext and    Yes, checked         Yes, by design        No
 *                        its sign
 *
 *   Multiplying by a     The scalar           Yes, checked         Yes, by design        No
 *   scalar
 *
 *   Raising r to n       r                    Yes, once r is       Yes, once r is drawn  No
 *                                             drawn
 *
 *   The table's h^a      a                    No: addresses        No, likewise          Not used
 *                                             depend on a
 *
 *   Products on held     The party's shares,  No                   No                    No
 *   features, or on      or its columns
 *   residuals
 *
 *   Making a key, and    The primes           No, once a run       No, once a run        No
 *   opening a cipher
 *   with it
 *
 * Checked: tests/unit/test_constant_time.c marks the secrets as undefined and runs these steps
 * under Valgrind, which reports any branch or address that depends on them. A control shows that
 * it does catch reference. Valgrind cannot run AVX-512, so for ifma it checks everything but the
 * engine. That engine's loops depend on sizes alone, and it reads every entry of a power's table.
 *
 * A program that shares a data party's caches could learn about a, and so about what the party
 * encrypts, or about its columns. Give a party a machine that runs nothing hostile. A peer sees
 * the total time of a product, which depends on how many values are zero or distinct.
 *
 * GMP's memory is wiped when it is freed, and so are the decryption key and the plans. With gmp
 * and ifma, a thread wipes its stack after it encrypts, decrypts or multiplies by a scalar.
 * Registers, GMP's stack while it makes a key, and swap are not covered. */
#include "core/base/basics.h"
#include "core/cipher/back_ends.h"
#include "core/cipher/buckets.h"
#include "core/cipher/comb.h"
#include "core/cipher/decrypt.h"
#include "core/cipher/pippenger.h"
#include "core/cipher/randomiser.h"
#include "core/cipher/spill.h"
#include "core/cipher/tasks.h"

#include <assert.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

enum {
    BUCKET_BYTES = 700 * 1000 * 1000, /* or for a comb */
    COMB_ENTRY_COST = 2, /* in products, since its memory is touched for the first time */
};

typedef struct {
    vfl_cipher base;
    bool decrypts;
    vfl_power_table table, comb; /* each with no entries until it is wanted */
    size_t comb_words;           /* of one product's exponents */
    vfl_pippenger product;
    vfl_work powers;
    vfl_ring ring;
    vfl_decryption_key secret;
} cpu_cipher;

/* The arguments of an element-wise operation. Each uses some of them. */
typedef struct {
    const cpu_cipher *self;
    void *out;
    const void *in, *other;
    const uint64_t *integers; /* plaintexts or scalars, of `bits` bits */
    size_t bits;
    vfl_randomiser randomiser;
} job;

static vfl_status run(vfl_cipher *cipher, vfl_task *task, vfl_task_kind kind, size_t count, job j)
{
    j.self = (const cpu_cipher *)cipher;
    vfl_run_tasks(task, &j, count, j.self->ring.lanes, kind);
    return VFL_OK;
}

static void read_batch(const job *j, uint64_t *batch, const uint64_t *vector, size_t first,
                       size_t count)
{
    const vfl_ring *ring = &j->self->ring;

    vfl_ring_read(ring, batch, vector + first * ring->number_words, count);
}

static void write_batch(const job *j, const uint64_t *batch, size_t first, size_t count)
{
    const vfl_ring *ring = &j->self->ring;

    vfl_ring_write(ring, (uint64_t *)j->out + first * ring->number_words, batch, count);
}

static void close_cipher(vfl_cipher *cipher)
{
    cpu_cipher *self = (cpu_cipher *)cipher;

    free(self->table.entries);
    free(self->comb.entries);
    vfl_pippenger_free(&self->product);
    vfl_work_free(&self->powers);
    sodium_memzero(&self->secret, sizeof self->secret);
    free(self);
}

static vfl_status open_on(const vfl_engine *engine, vfl_cipher base, vfl_cipher **out,
                          const vfl_private_key *secret, size_t encryptions, vfl_error *err)
{
    cpu_cipher *self = aligned_alloc(alignof(cpu_cipher), sizeof *self);

    *out = NULL;
    if (self == NULL)
        return vfl_no_memory(err);
    memset(self, 0, sizeof *self);
    self->base = base;
    self->decrypts = secret != NULL;
    vfl_ring_set(&self->ring, engine, base.key->n, base.key->words);
    if (secret != NULL)
        vfl_decryption_key_set(&self->secret, engine, secret);

    const vfl_status status = encryptions > 0 ? vfl_fixed_base_build(&self->table, &self->ring,
                                                                     base.key, encryptions, err)
                                              : VFL_OK;
    if (status == VFL_OK)
        *out = &self->base;
    else
        close_cipher(&self->base);
    return status;
}

static vfl_status vector_new(vfl_cipher *cipher, vfl_vector **out, size_t capacity, vfl_error *err)
{
    *out = (vfl_vector *)vfl_ring_numbers_new(&((cpu_cipher *)cipher)->ring, capacity);
    return *out != NULL ? VFL_OK : vfl_no_memory(err);
}

/* The digits of 1 + m n, with no branch on the sign of m. */
static void encode(const vfl_modulus *n, vfl_digits *out, const uint64_t *plain, size_t words)
{
    const uint64_t negative = plain[words - 1] >> 63;

    for (size_t k = 0; k < (size_t)n->words; k++) {
        out->low[k] = k == 0;
        out->high[k] = k < words ? plain[k] : -negative;
    }
    mpn_cnd_add_n(negative, out->high, out->high, n->value, n->words);
}

/* Randomise plaintexts or, where there are none, the output's own ciphertexts. */
static void randomise_batch(const void *context, size_t first, size_t count)
{
    const job *j = context;
    const vfl_ring *ring = &j->self->ring;
    const size_t words = j->bits / 64;
    alignas(64) uint64_t batch[VFL_BATCH_WORDS];
    vfl_digits values[VFL_MAX_LANES];

    if (j->integers != NULL) {
        for (size_t lane = 0; lane < count; lane++)
            encode(&ring->modulus, &values[lane], j->integers + (first + lane) * words, words);
        vfl_ring_enter(ring, batch, values, count);
    } else {
        read_batch(j, batch, j->out, first, count);
    }
    if (j->randomiser == VFL_BY_TABLE)
        vfl_randomise_by_table_var(&j->self->table, ring, batch, count);
    else
        vfl_randomise_fully(j->self->base.key, ring, batch, count);
    write_batch(j, batch, first, count);
}

static vfl_status encrypt(vfl_cipher *cipher, vfl_vector *out, const uint64_t *plain, size_t words,
                          size_t count, vfl_randomiser randomiser, vfl_error *err)
{
    cpu_cipher *self = (cpu_cipher *)cipher;

    if (randomiser == VFL_BY_TABLE && self->table.entries == NULL)
        VFL_TRY(vfl_fixed_base_build(&self->table, &self->ring, cipher->key, count, err));
    return run(cipher, randomise_batch, VFL_SECRET, count,
               (job){.out = out, .integers = plain, .bits = 64 * words, .randomiser = randomiser});
}

static vfl_status rerandomise(vfl_cipher *cipher, vfl_vector *vector, size_t count,
                              vfl_randomiser randomiser, vfl_error *err)
{
    return encrypt(cipher, vector, NULL, 0, count, randomiser, err);
}

static vfl_status decrypt(vfl_cipher *cipher, uint64_t *plain, const vfl_vector *in, size_t count,
                          vfl_error *err)
{
    const cpu_cipher *self = (const cpu_cipher *)cipher;

    (void)err;
    assert(self->decrypts);
    vfl_decrypt(&self->secret, &self->ring, plain, (const uint64_t *)in, count);
    return VFL_OK;
}

static void add_batch(const void *context, size_t first, size_t count)
{
    const job *j = context;
    alignas(64) uint64_t a[VFL_BATCH_WORDS], b[VFL_BATCH_WORDS];

    read_batch(j, a, j->in, first, count);
    read_batch(j, b, j->other, first, count);
    j->self->ring.engine->multiply(&j->self->ring, a, a, b, NULL);
    write_batch(j, a, first, count);
}

static vfl_status add(vfl_cipher *cipher, vfl_vector *out, const vfl_vector *a, const vfl_vector *b,
                      size_t count, vfl_error *err)
{
    (void)err;
    return run(cipher, add_batch, VFL_LIGHT, count, (job){.out = out, .in = a, .other = b});
}

static void multiply_batch(const void *context, size_t first, size_t count)
{
    const job *j = context;
    const size_t words = vfl_ceil_div(j->bits, 64);
    alignas(64) uint64_t batch[VFL_BATCH_WORDS];

    read_batch(j, batch, j->in, first, count);
    vfl_ring_power(&j->self->ring, batch, j->integers + first * words, words, j->bits, count);
    write_batch(j, batch, first, count);
}

static vfl_status multiply(vfl_cipher *cipher, vfl_vector *out, const vfl_vector *in,
                           const uint64_t *scalars, unsigned bits, size_t count, vfl_error *err)
{
    (void)err;
    return run(cipher, multiply_batch, VFL_SECRET, count,
               (job){.out = out, .in = in, .integers = scalars, .bits = bits});
}

static void import_batch(const void *context, size_t first, size_t count)
{
    const job *j = context;
    const uint64_t *wire = j->in;
    alignas(64) uint64_t batch[VFL_BATCH_WORDS];

    vfl_ring_import_var(&j->self->ring, batch, wire + first * 2 * j->self->base.key->words, count);
    write_batch(j, batch, first, count);
}

static vfl_status place(vfl_cipher *cipher, vfl_vector *out, size_t first, const uint64_t *wire,
                        size_t count, vfl_error *err)
{
    uint64_t *numbers = (uint64_t *)out + first * ((cpu_cipher *)cipher)->ring.number_words;

    (void)err;
    return run(cipher, import_batch, VFL_LIGHT, count, (job){.out = numbers, .in = wire});
}

static void export_batch(const void *context, size_t first, size_t count)
{
    const job *j = context;
    uint64_t *wire = j->out;
    alignas(64) uint64_t batch[VFL_BATCH_WORDS];

    read_batch(j, batch, j->in, first, count);
    vfl_ring_export(&j->self->ring, wire + first * 2 * j->self->base.key->words, batch, count);
}

static vfl_status to_wire(vfl_cipher *cipher, uint64_t *wire, const vfl_vector *in, size_t count,
                          vfl_error *err)
{
    (void)err;
    return run(cipher, export_batch, VFL_LIGHT, count, (job){.out = wire, .in = in});
}

static vfl_status prepare(vfl_cipher *cipher, vfl_prepared **out, const vfl_exponents *columns,
                          size_t column_count, size_t rows, vfl_error *err)
{
    const size_t bucket_bytes = ((cpu_cipher *)cipher)->ring.number_words * sizeof(uint64_t);
    vfl_bucket_plan *plan;
    const vfl_status status =
        vfl_plan_new(&plan, columns, column_count, rows, BUCKET_BYTES / bucket_bytes, err);

    *out = (vfl_prepared *)plan;
    return status;
}

static void prepared_free(vfl_cipher *cipher, vfl_prepared *matrix)
{
    (void)cipher;
    vfl_plan_free((vfl_bucket_plan *)matrix);
}

static vfl_status product_feed(vfl_cipher *cipher, const vfl_prepared *matrix,
                               const vfl_vector *chunk, size_t first_row, size_t count,
                               vfl_error *err)
{
    cpu_cipher *self = (cpu_cipher *)cipher;

    return vfl_pippenger_feed(&self->product, &self->ring, (const vfl_bucket_plan *)matrix,
                              (const uint64_t *)chunk, first_row, count, err);
}

static vfl_status product_finish(vfl_cipher *cipher, vfl_vector *out, const vfl_prepared *matrix,
                                 vfl_error *err)
{
    cpu_cipher *self = (cpu_cipher *)cipher;

    return vfl_pippenger_finish(&self->product, &self->ring, (const vfl_bucket_plan *)matrix,
                                (uint64_t *)out, err);
}

/* A bucket's first base is only copied, and folding it takes two products. */
static vfl_powers_room powers_room(const vfl_cipher *cipher)
{
    const size_t bytes = ((const cpu_cipher *)cipher)->ring.number_words * sizeof(uint64_t);

    return (vfl_powers_room){.is_host = true,
                             .resident = vfl_spare_memory() / bytes,
                             .buckets = BUCKET_BYTES / bytes,
                             .bucket_cost = 1.2};
}

static vfl_status powers_start(vfl_cipher *cipher, const vfl_powers *powers, vfl_error *err)
{
    cpu_cipher *self = (cpu_cipher *)cipher;

    return vfl_work_empty(&self->powers, &self->ring,
                          (size_t)powers->width * vfl_powers_column_buckets(powers), err);
}

static vfl_status powers_feed(vfl_cipher *cipher, const vfl_powers *powers, const vfl_vector *bases,
                              size_t first_row, const vfl_i128 *scalars, size_t stride,
                              size_t count, vfl_error *err)
{
    cpu_cipher *self = (cpu_cipher *)cipher;
    const size_t first = first_row * powers->width * self->ring.number_words;

    return vfl_buckets_feed(&self->powers, &self->ring, powers, (const uint64_t *)bases + first,
                            scalars, stride, count, err);
}

static vfl_status powers_finish(vfl_cipher *cipher, const vfl_powers *powers, uint64_t *wire,
                                vfl_error *err)
{
    cpu_cipher *self = (cpu_cipher *)cipher;

    return vfl_buckets_finish(&self->powers, &self->ring, powers, wire, err);
}

/* The products that one set of exponents takes by buckets. */
static double bucket_products(const vfl_cipher *cipher, size_t count, unsigned bits)
{
    const double bucket_cost = powers_room(cipher).bucket_cost;
    double least = INFINITY;

    for (unsigned width = 1; width <= bits; width++)
        least = fmin(least, (double)vfl_ceil_div(bits, width) *
                                ((double)count + ldexp(bucket_cost, (int)width)));
    return least;
}

static vfl_status comb_start(vfl_cipher *cipher, unsigned *field_bits, const uint64_t *bases,
                             size_t count, unsigned bits, size_t uses, vfl_error *err)
{
    cpu_cipher *self = (cpu_cipher *)cipher;
    const size_t bytes = vfl_min(BUCKET_BYTES, vfl_spare_memory());
    const vfl_comb_shape shape = vfl_comb_choose(
        count, bits, uses, bytes / (self->ring.number_words * sizeof(uint64_t)), COMB_ENTRY_COST);

    free(self->comb.entries);
    self->comb = (vfl_power_table){shape.width, shape.windows, NULL};
    self->comb_words = vfl_ceil_div(count * shape.field_bits, 64);
    *field_bits = 0;
    if (shape.width == 0 ||
        (double)shape.cost >= (double)uses * bucket_products(cipher, count, bits))
        return VFL_OK;
    *field_bits = shape.field_bits;
    return vfl_power_table_build(&self->comb, &self->ring, bases, count, shape.field_bits, err);
}

static void comb_batch(const void *context, size_t first, size_t count)
{
    const job *j = context;
    const cpu_cipher *self = j->self;
    alignas(64) uint64_t batch[VFL_BATCH_WORDS];

    memcpy(batch, self->ring.one, self->ring.batch_words * sizeof *batch);
    vfl_power_table_walk_var(&self->comb, &self->ring, batch,
                             j->integers + first * self->comb_words, self->comb_words, count);
    vfl_ring_export(&self->ring, (uint64_t *)j->out + first * 2 * self->base.key->words, batch,
                    count);
}

static vfl_status comb_product(vfl_cipher *cipher, uint64_t *wire, const uint64_t *exponents,
                               size_t count, vfl_error *err)
{
    (void)err;
    return run(cipher, comb_batch, VFL_HEAVY, count, (job){.out = wire, .integers = exponents});
}

#define SHARED_OPERATIONS                                                                          \
    .close = close_cipher, .vector_new = vector_new, .vector_free = vfl_free_host_vector,          \
    .encrypt = encrypt, .rerandomise = rerandomise, .decrypt = decrypt, .add = add,                \
    .multiply = multiply, .from_wire = vfl_check_and_place, .to_wire = to_wire,                    \
    .prepare = prepare, .prepared_free = prepared_free, .product_feed = product_feed,              \
    .product_finish = product_finish, .powers_room = powers_room, .place = place,                  \
    .powers_start = powers_start, .powers_feed = powers_feed, .powers_finish = powers_finish,      \
    .comb_start = comb_start, .comb_product = comb_product, .wait = vfl_wait_for_nothing

static vfl_status open_gmp(vfl_cipher **out, const vfl_public_key *key,
                           const vfl_private_key *secret, size_t encryptions, vfl_error *err)
{
    return open_on(&vfl_engine_gmp, (vfl_cipher){&vfl_cipher_gmp, key}, out, secret, encryptions,
                   err);
}

const vfl_cipher_ops vfl_cipher_gmp = {
    .name = "gmp", .supports = vfl_supports_any_key, .open = open_gmp, SHARED_OPERATIONS};

#ifdef __x86_64__

static bool has_ifma(const vfl_public_key *key)
{
    (void)key;
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512ifma");
}

static vfl_status open_ifma(vfl_cipher **out, const vfl_public_key *key,
                            const vfl_private_key *secret, size_t encryptions, vfl_error *err)
{
    return open_on(&vfl_engine_ifma, (vfl_cipher){&vfl_cipher_ifma, key}, out, secret, encryptions,
                   err);
}

const vfl_cipher_ops vfl_cipher_ifma = {
    .name = "ifma", .supports = has_ifma, .open = open_ifma, SHARED_OPERATIONS};

#endif
