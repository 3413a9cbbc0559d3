/* The library's operations. Each takes a batch through the device a chunk at a time. */
#include "core/base/arena.h"
#include "core/base/basics.h"
#include "core/library/handle.h"
#include "core/paillier/number.h"

#include <string.h>

enum {
    CHUNK = 65536,
    TABLE_GROWTH = 8, /* a table is rebuilt after this many times the uses that it was sized for */
};

/* A call's arguments, of which each operation uses some, and its working space. */
typedef struct {
    uint64_t *out;
    const uint64_t *in, *other; /* ciphertexts */
    const uint64_t *integers;   /* plaintexts or scalars, of `words` words */
    const int32_t *matrix;
    size_t words, count, outputs;
    vfl_randomiser randomiser;

    const vfl_device *device;
    void *callers_context;
    vfl_cipher *cipher;
    size_t wide;       /* words in a ciphertext */
    vfl_vector *a, *b; /* a chunk each; b only beside `other`, or for the sums of a matrix */
    uint64_t *scratch; /* a chunk of key->words words each, beside `words` */
    vfl_prepared *prepared;
    vfl_arena arena;
} call;

typedef vfl_status chunk_step(call *c, size_t first, size_t count, vfl_error *err);

static vfl_status start(call *c, const vfl_paillier *self, vfl_error *err)
{
    vfl_cipher *cipher = self->cipher;
    const size_t chunk = vfl_max(vfl_min(c->count, CHUNK), 1);

    c->device = &self->device;
    c->callers_context = vfl_device_enter(c->device);
    c->cipher = cipher;
    c->wide = 2 * cipher->key->words;
    VFL_TRY(cipher->ops->vector_new(cipher, &c->a, chunk, err));
    if (c->other != NULL)
        VFL_TRY(cipher->ops->vector_new(cipher, &c->b, chunk, err));
    if (c->words > 0)
        c->scratch = VFL_NEW(&c->arena, uint64_t, chunk * cipher->key->words);
    return vfl_arena_check(&c->arena, err);
}

static int finish(call *c, vfl_status status)
{
    c->cipher->ops->prepared_free(c->cipher, c->prepared);
    c->cipher->ops->vector_free(c->cipher, c->a);
    c->cipher->ops->vector_free(c->cipher, c->b);
    vfl_device_leave(c->device, c->callers_context);
    vfl_arena_free(&c->arena);
    return vfl_library_result(status);
}

static vfl_status each_chunk(call *c, chunk_step *step, vfl_error *err)
{
    for (size_t first = 0; first < c->count; first += CHUNK)
        VFL_TRY(step(c, first, vfl_min(CHUNK, c->count - first), err));
    return VFL_OK;
}

static int run(vfl_paillier *self, chunk_step *step, call c)
{
    const vfl_status status = start(&c, self, &vfl_library_error);

    return finish(&c, status == VFL_OK ? each_chunk(&c, step, &vfl_library_error) : status);
}

static vfl_status check_words(const vfl_paillier *self, size_t words, vfl_error *err)
{
    if (words == 0 || words > self->key->pub.words)
        return vfl_fail(err, VFL_EINPUT, "under this key a number has 1 to %zu words, not %zu",
                        self->key->pub.words, words);
    return VFL_OK;
}

static vfl_status load(const call *c, vfl_vector *out, const uint64_t *batch, size_t first,
                       size_t count, vfl_error *err)
{
    const vfl_status status =
        c->cipher->ops->from_wire(c->cipher, out, batch + first * c->wide, count, err);

    if (status == VFL_EPROTO && first > 0)
        return vfl_fail(err, status, "counting from %zu, %s", first, err->message);
    return status;
}

static vfl_status store(const call *c, size_t first, size_t count, vfl_error *err)
{
    return c->cipher->ops->to_wire(c->cipher, c->out + first * c->wide, c->a, count, err);
}

/* out = |in|, with no branch. Gives 1 if `in` was negative. */
static uint64_t magnitude(uint64_t *out, const uint64_t *in, size_t words)
{
    const uint64_t negative = in[words - 1] >> 63;
    uint64_t carry = negative;

    for (size_t k = 0; k < words; k++) {
        out[k] = (in[k] ^ -negative) + carry;
        carry = out[k] < carry;
    }
    return negative;
}

/* 1 if x, of n's length, is over n / 2. It overwrites x. */
static uint64_t is_over_half(uint64_t *x, const vfl_public_key *key)
{
    const uint64_t carry = mpn_lshift(x, x, (mp_size_t)key->words, 1);

    return carry | (1 - mpn_sub_n(x, x, mpz_limbs_read(key->n), (mp_size_t)key->words));
}

static vfl_status encrypt_chunk(call *c, size_t first, size_t count, vfl_error *err)
{
    const uint64_t *plain = c->integers + first * c->words;

    for (size_t i = 0; c->words == c->cipher->key->words && i < count; i++) {
        magnitude(c->scratch, plain + i * c->words, c->words);
        if (is_over_half(c->scratch, c->cipher->key))
            return vfl_fail(err, VFL_EINPUT, "plaintext %zu is not between -n/2 and n/2",
                            first + i);
    }
    VFL_TRY(c->cipher->ops->encrypt(c->cipher, c->a, plain, c->words, count, c->randomiser, err));
    return store(c, first, count, err);
}

int vfl_paillier_encrypt(vfl_paillier *paillier, uint64_t *out, const void *plaintexts,
                         size_t words, size_t count)
{
    const bool by_table = mpz_sgn(paillier->key->pub.h) != 0;
    vfl_status status = check_words(paillier, words, &vfl_library_error);

    paillier->encrypted += count;
    if (status == VFL_OK && by_table && paillier->encrypted / TABLE_GROWTH > paillier->table_uses) {
        void *context = vfl_device_enter(&paillier->device);
        status = vfl_library_reopen(paillier, paillier->encrypted, &vfl_library_error);
        vfl_device_leave(&paillier->device, context);
    }
    if (status != VFL_OK)
        return vfl_library_result(status);
    return run(paillier, encrypt_chunk,
               (call){.out = out,
                      .integers = plaintexts,
                      .words = words,
                      .count = count,
                      .randomiser = by_table ? VFL_BY_TABLE : VFL_FULL});
}

/* Turn a residue into its signed value, with no branch on it. False if `words` are too few. */
static bool centre(uint64_t *out, size_t words, uint64_t *residue, const vfl_public_key *key)
{
    uint64_t copy[VFL_MAX_KEY_WORDS];

    memcpy(copy, residue, key->words * sizeof *copy);
    const uint64_t negative = is_over_half(copy, key);
    explicit_bzero(copy, key->words * sizeof *copy);
    mpn_cnd_sub_n(negative, residue, residue, mpz_limbs_read(key->n), (mp_size_t)key->words);
    memcpy(out, residue, words * sizeof *out);

    uint64_t excess = residue[words - 1] >> 63 ^ negative;
    for (size_t k = words; k < key->words; k++)
        excess |= residue[k] ^ -negative;
    return excess == 0;
}

static vfl_status decrypt_chunk(call *c, size_t first, size_t count, vfl_error *err)
{
    const vfl_public_key *key = c->cipher->key;

    VFL_TRY(load(c, c->a, c->in, first, count, err));
    VFL_TRY(c->cipher->ops->decrypt(c->cipher, c->scratch, c->a, count, err));
    for (size_t i = 0; i < count; i++)
        if (!centre(c->out + (first + i) * c->words, c->words, c->scratch + i * key->words, key))
            return vfl_fail(err, VFL_EINPUT,
                            "plaintext %zu does not fit in %zu bits: it overflowed, or was "
                            "encrypted under another key",
                            first + i, 64 * c->words);
    return VFL_OK;
}

int vfl_paillier_decrypt(vfl_paillier *paillier, void *plaintexts, size_t words, const uint64_t *in,
                         size_t count)
{
    const vfl_status status =
        vfl_paillier_private_key(paillier) != NULL
            ? check_words(paillier, words, &vfl_library_error)
            : vfl_fail(&vfl_library_error, VFL_EINPUT, "decrypting needs the private key");

    if (status != VFL_OK)
        return vfl_library_result(status);
    return run(paillier, decrypt_chunk,
               (call){.out = plaintexts, .in = in, .words = words, .count = count});
}

static vfl_status rerandomise_chunk(call *c, size_t first, size_t count, vfl_error *err)
{
    VFL_TRY(load(c, c->a, c->in, first, count, err));
    VFL_TRY(c->cipher->ops->rerandomise(c->cipher, c->a, count, VFL_FULL, err));
    return store(c, first, count, err);
}

int vfl_paillier_rerandomise(vfl_paillier *paillier, uint64_t *out, const uint64_t *in,
                             size_t count)
{
    return run(paillier, rerandomise_chunk, (call){.out = out, .in = in, .count = count});
}

static vfl_status add_chunk(call *c, size_t first, size_t count, vfl_error *err)
{
    VFL_TRY(load(c, c->a, c->in, first, count, err));
    VFL_TRY(load(c, c->b, c->other, first, count, err));
    VFL_TRY(c->cipher->ops->add(c->cipher, c->a, c->a, c->b, count, err));
    return store(c, first, count, err);
}

int vfl_paillier_add(vfl_paillier *paillier, uint64_t *out, const uint64_t *a, const uint64_t *b,
                     size_t count)
{
    return run(paillier, add_chunk, (call){.out = out, .in = a, .other = b, .count = count});
}

/* out = plus / minus mod n^2, where a NULL `plus` is 1. False if `minus` has no inverse. */
static bool subtract(uint64_t *out, const uint64_t *plus, const uint64_t *minus,
                     const vfl_public_key *key)
{
    const mp_size_t wide = (mp_size_t)(2 * key->words);
    mpz_t x, view;

    mpz_init(x);
    const bool unit = mpz_invert(x, mpz_roinit_n(view, minus, wide), key->n_squared) != 0;
    if (plus != NULL) {
        mpz_mul(x, x, mpz_roinit_n(view, plus, wide));
        mpz_mod(x, x, key->n_squared);
    }
    vfl_number_write(out, (size_t)wide, x);
    mpz_clear(x);
    return unit;
}

static vfl_status not_a_unit(vfl_error *err)
{
    return vfl_fail(err, VFL_EINPUT, "a ciphertext shares a factor with n, so it is not valid");
}

/* Raise to the magnitudes, then invert where the scalar was negative. */
static vfl_status multiply_chunk(call *c, size_t first, size_t count, vfl_error *err)
{
    const uint64_t *scalars = c->integers + first * c->words;
    uint64_t *out = c->out + first * c->wide;
    size_t bits = 1;
    bool units = true;
    mpz_t view;

    for (size_t i = 0; i < count; i++) {
        magnitude(c->scratch, scalars + i * c->words, c->words);
        bits =
            vfl_max(bits, mpz_sizeinbase(mpz_roinit_n(view, c->scratch, (mp_size_t)c->words), 2));
    }
    /* Each magnitude's words beyond the stride are 0, and the next overwrites them. */
    const size_t stride = vfl_ceil_div(bits, 64);
    for (size_t i = 0; i < count; i++)
        magnitude(c->scratch + i * stride, scalars + i * c->words, c->words);

    VFL_TRY(load(c, c->a, c->in, first, count, err));
    VFL_TRY(
        c->cipher->ops->multiply(c->cipher, c->a, c->a, c->scratch, (unsigned)bits, count, err));
    VFL_TRY(store(c, first, count, err));
#pragma omp parallel for schedule(dynamic, 64) reduction(&& : units) if (count > 64)
    for (size_t i = 0; i < count; i++)
        if (scalars[(i + 1) * c->words - 1] >> 63)
            units = subtract(out + i * c->wide, NULL, out + i * c->wide, c->cipher->key) && units;
    return units ? VFL_OK : not_a_unit(err);
}

int vfl_paillier_multiply(vfl_paillier *paillier, uint64_t *out, const uint64_t *in,
                          const void *scalars, size_t words, size_t count)
{
    const vfl_status status = check_words(paillier, words, &vfl_library_error);

    if (status != VFL_OK)
        return vfl_library_result(status);
    return run(paillier, multiply_chunk,
               (call){.out = out, .in = in, .integers = scalars, .words = words, .count = count});
}

/* An output is two sparse columns of exponents: its positive entries, then its negative ones. */
static vfl_status prepare_matrix(call *c, vfl_error *err)
{
    if (c->count > UINT32_MAX)
        return vfl_fail(err, VFL_EINPUT, "a dot product takes under 2^32 ciphertexts");
    vfl_exponents *columns = VFL_NEW(&c->arena, vfl_exponents, 2 * c->outputs);
    uint64_t *values = VFL_NEW(&c->arena, uint64_t, c->outputs * c->count);
    uint32_t *rows = VFL_NEW(&c->arena, uint32_t, c->outputs * c->count);
    size_t used = 0;

    VFL_TRY(vfl_arena_check(&c->arena, err));
    for (size_t column = 0; column < 2 * c->outputs; column++) {
        const size_t first = used;

        for (size_t i = 0; i < c->count; i++) {
            const int64_t entry = c->matrix[column / 2 * c->count + i];
            const int64_t value = column % 2 == 0 ? entry : -entry;

            if (value > 0) {
                values[used] = (uint64_t)value;
                rows[used++] = (uint32_t)i;
            }
        }
        columns[column] = (vfl_exponents){used - first, values + first, rows + first};
    }
    return c->cipher->ops->prepare(c->cipher, &c->prepared, columns, 2 * c->outputs, c->count, err);
}

static vfl_status feed_chunk(call *c, size_t first, size_t count, vfl_error *err)
{
    VFL_TRY(load(c, c->a, c->in, first, count, err));
    return c->cipher->ops->product_feed(c->cipher, c->prepared, c->a, first, count, err);
}

static vfl_status dot(call *c, vfl_error *err)
{
    const vfl_cipher_ops *ops = c->cipher->ops;
    uint64_t *sums = VFL_NEW(&c->arena, uint64_t, 2 * c->outputs * c->wide);

    VFL_TRY(prepare_matrix(c, err));
    VFL_TRY(ops->vector_new(c->cipher, &c->b, 2 * c->outputs, err));
    VFL_TRY(each_chunk(c, feed_chunk, err));
    VFL_TRY(ops->product_finish(c->cipher, c->b, c->prepared, err));
    VFL_TRY(ops->to_wire(c->cipher, sums, c->b, 2 * c->outputs, err));
    for (size_t j = 0; j < c->outputs; j++, sums += 2 * c->wide)
        if (!subtract(c->out + j * c->wide, sums, sums + c->wide, c->cipher->key))
            return not_a_unit(err);
    return VFL_OK;
}

int vfl_paillier_dot(vfl_paillier *paillier, uint64_t *out, size_t outputs, const int32_t *matrix,
                     const uint64_t *in, size_t count)
{
    call c = {.out = out, .in = in, .matrix = matrix, .count = count, .outputs = outputs};
    const vfl_status status = start(&c, paillier, &vfl_library_error);

    return finish(&c, status == VFL_OK ? dot(&c, &vfl_library_error) : status);
}
