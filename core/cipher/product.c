/* With S the product of all of [[d]], column j of the result is P_j S^(k_j) / N_j. For a dense
 * column, k_j is the least value and P_j the product with the values less that. For a sparse one,
 * P_j and N_j are the products with its positive and negative values, and -k_j is its centre. */
#include "core/cipher/product.h"

#include "core/base/arena.h"
#include "core/base/basics.h"
#include "core/base/span.h"
#include "core/paillier/number.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The back end's matrix has the P_j first, then a column of ones for S, then the N_j. */
struct vfl_product {
    vfl_arena arena;
    vfl_cipher *cipher;
    vfl_prepared *matrix;
    size_t columns, parts; /* of X, and of the back end's matrix */
    size_t *negative_part; /* 0 for a column with no N_j */
    int64_t *offset;       /* k_j */
    uint64_t *magnitude;   /* |k_j| */
    unsigned offset_bits;
};

/* False for a value too large for the difference of two to be an exponent. */
static bool to_integer(int64_t *out, double value)
{
    const double scaled = value * (double)(1 << VFL_FEATURE_BITS);
    const bool fits = fabs(scaled) < (double)(UINT64_C(1) << (VFL_EXPONENT_BITS - 1));

    *out = fits ? (int64_t)scaled : 0;
    return fits;
}

static vfl_status too_large(size_t column, vfl_error *err)
{
    return vfl_fail(err, VFL_ENUMERIC, "column %zu has a value too large for fixed point", column);
}

static bool shift(uint64_t *out, int64_t *least, const double *values, size_t count)
{
    bool fits = true;

    *least = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t value;

        fits &= to_integer(&value, values[i]);
        out[i] = (uint64_t)value;
        if (i == 0 || value < *least)
            *least = value;
    }
    for (size_t i = 0; i < count; i++)
        out[i] -= (uint64_t)*least;
    return fits;
}

/* The dense columns, and the column of ones. */
static vfl_status add_dense(vfl_product *product, vfl_exponents *parts, vfl_arena *scratch,
                            const vfl_matrix *x, size_t first, size_t count, vfl_error *err)
{
    uint64_t *ones = VFL_NEW(scratch, uint64_t, count);
    uint64_t *values = VFL_NEW(scratch, uint64_t, x->dense_columns * count);
    size_t bad = SIZE_MAX;

    VFL_TRY(vfl_arena_check(scratch, err));
#pragma omp parallel for reduction(min : bad) if (count > 10000)
    for (size_t j = 0; j < x->dense_columns; j++) {
        if (!shift(values + j * count, &product->offset[j], x->dense + j * x->rows + first, count))
            bad = vfl_min(bad, j);
        parts[j] = (vfl_exponents){count, values + j * count, NULL};
    }
    for (size_t i = 0; i < count; i++)
        ones[i] = 1;
    parts[product->columns] = (vfl_exponents){count, ones, NULL};
    return bad == SIZE_MAX ? VFL_OK : too_large(bad, err);
}

/* A sparse column's positive values and then its negative ones, which take the place of its stored
 * ones in `values` and `rows`. False if one is too large. */
static bool split_by_sign(vfl_exponents out[2], uint64_t *values, uint32_t *rows,
                          const vfl_matrix *x, vfl_span stored, size_t first)
{
    bool fits = true;

    for (size_t side = 0; side < 2; side++) {
        size_t kept = 0;

        for (size_t at = stored.first; at < stored.first + stored.count; at++) {
            int64_t value;

            fits &= to_integer(&value, side == 0 ? x->value[at] : -x->value[at]);
            if (value > 0) {
                values[kept] = (uint64_t)value;
                rows[kept++] = (uint32_t)(x->row[at] - first);
            }
        }
        out[side] = (vfl_exponents){kept, values, rows};
        values += kept;
        rows += kept;
    }
    return fits;
}

static vfl_status add_sparse(vfl_product *product, vfl_exponents *parts, vfl_arena *scratch,
                             const vfl_matrix *x, size_t first, size_t count, vfl_error *err)
{
    const size_t columns = x->sparse_columns;
    vfl_span *stored = VFL_NEW(scratch, vfl_span, columns);
    size_t *before = VFL_NEW(scratch, size_t, columns + 1), bad = SIZE_MAX;
    vfl_exponents *sides = VFL_NEW(scratch, vfl_exponents, 2 * columns);

    VFL_TRY(vfl_arena_check(scratch, err));
    for (size_t k = 0; k < columns; k++) {
        stored[k].first = vfl_matrix_seek(x, k, first);
        stored[k].count = vfl_matrix_seek(x, k, first + count) - stored[k].first;
        before[k + 1] = before[k] + stored[k].count;
    }
    uint64_t *values = VFL_NEW(scratch, uint64_t, before[columns]);
    uint32_t *rows = VFL_NEW(scratch, uint32_t, before[columns]);
    VFL_TRY(vfl_arena_check(scratch, err));
#pragma omp parallel for schedule(guided) reduction(min : bad) if (before[columns] > 100000)
    for (size_t k = 0; k < columns; k++)
        if (!split_by_sign(sides + 2 * k, values + before[k], rows + before[k], x, stored[k],
                           first) ||
            !to_integer(&product->offset[x->dense_columns + k], -x->centre[k]))
            bad = vfl_min(bad, x->dense_columns + k);
    for (size_t k = 0; k < columns; k++) {
        parts[x->dense_columns + k] = sides[2 * k];
        if (sides[2 * k + 1].count > 0) {
            product->negative_part[x->dense_columns + k] = product->parts;
            parts[product->parts++] = sides[2 * k + 1];
        }
    }
    return bad == SIZE_MAX ? VFL_OK : too_large(bad, err);
}

static vfl_status build(vfl_product *product, vfl_arena *scratch, const vfl_matrix *x, size_t first,
                        size_t count, vfl_error *err)
{
    vfl_cipher *cipher = product->cipher;
    const size_t columns = vfl_matrix_columns(x);
    vfl_exponents *parts = VFL_NEW(scratch, vfl_exponents, columns + 1 + x->sparse_columns);

    product->columns = columns;
    product->parts = columns + 1;
    product->negative_part = VFL_NEW(&product->arena, size_t, columns);
    product->offset = VFL_NEW(&product->arena, int64_t, columns);
    product->magnitude = VFL_NEW(&product->arena, uint64_t, columns);
    VFL_TRY(vfl_arena_check(&product->arena, err));
    VFL_TRY(vfl_arena_check(scratch, err));

    VFL_TRY(add_dense(product, parts, scratch, x, first, count, err));
    VFL_TRY(add_sparse(product, parts, scratch, x, first, count, err));
    product->offset_bits = 1;
    for (size_t j = 0; j < columns; j++) {
        product->magnitude[j] = (uint64_t)llabs(product->offset[j]);
        while (product->magnitude[j] >> product->offset_bits != 0)
            product->offset_bits++;
    }
    return cipher->ops->prepare(cipher, &product->matrix, parts, product->parts, count, err);
}

vfl_status vfl_product_new(vfl_product **out, vfl_cipher *cipher, const vfl_matrix *x, size_t first,
                           size_t count, vfl_error *err)
{
    vfl_product *product = calloc(1, sizeof *product);
    vfl_arena scratch = {0};

    *out = NULL;
    if (product == NULL)
        return vfl_no_memory(err);
    product->cipher = cipher;
    const vfl_status status = build(product, &scratch, x, first, count, err);
    vfl_arena_free(&scratch);
    if (status == VFL_OK)
        *out = product;
    else
        vfl_product_free(product);
    return status;
}

vfl_status vfl_product_feed(vfl_product *product, const vfl_vector *chunk, size_t row, size_t count,
                            vfl_error *err)
{
    vfl_cipher *cipher = product->cipher;

    return cipher->ops->product_feed(cipher, product->matrix, chunk, row, count, err);
}

/* x = x / y mod n^2. False if y has no inverse. */
static bool divide(const vfl_public_key *key, uint64_t *x, const uint64_t *y)
{
    const size_t width = 2 * key->words;
    mpz_t holder, quotient;

    mpz_init(quotient);
    const bool unit =
        mpz_invert(quotient, mpz_roinit_n(holder, y, (mp_size_t)width), key->n_squared) != 0;
    mpz_mul(quotient, quotient, mpz_roinit_n(holder, x, (mp_size_t)width));
    mpz_mod(quotient, quotient, key->n_squared);
    vfl_number_write(x, width, quotient);
    mpz_clear(quotient);
    return unit;
}

/* `wire` has room for the parts. The few inverses are GMP's work, whatever the device. */
static vfl_status correct(const vfl_product *product, vfl_vector *out, vfl_vector *parts,
                          uint64_t *wire, vfl_error *err)
{
    vfl_cipher *cipher = product->cipher;
    const vfl_cipher_ops *ops = cipher->ops;
    const size_t columns = product->columns;
    const size_t width = 2 * cipher->key->words;
    const uint64_t *sum = wire + columns * width;
    uint64_t inverse[2 * VFL_MAX_KEY_WORDS] = {1};

    VFL_TRY(ops->product_finish(cipher, parts, product->matrix, err));
    VFL_TRY(ops->to_wire(cipher, wire, parts, product->parts, err));
    bool units = divide(cipher->key, inverse, sum);
#pragma omp parallel for reduction(&& : units) if (product->parts > columns + 8)
    for (size_t j = 0; j < columns; j++)
        if (product->negative_part[j] != 0)
            units = units &&
                    divide(cipher->key, wire + j * width, wire + product->negative_part[j] * width);
    if (!units)
        return vfl_fail(err, VFL_EPROTO, "a ciphertext shares a factor with n");
    VFL_TRY(ops->from_wire(cipher, out, wire, columns, err));

    for (size_t j = 0; j < columns; j++)
        memcpy(wire + j * width, product->offset[j] < 0 ? inverse : sum, width * sizeof *wire);
    VFL_TRY(ops->from_wire(cipher, parts, wire, columns, err));
    VFL_TRY(ops->multiply(cipher, parts, parts, product->magnitude, product->offset_bits, columns,
                          err));
    return ops->add(cipher, out, out, parts, columns, err);
}

vfl_status vfl_product_finish(vfl_product *product, vfl_vector *out, vfl_error *err)
{
    vfl_cipher *cipher = product->cipher;
    uint64_t *wire = calloc(product->parts, 2 * cipher->key->words * sizeof *wire);
    vfl_vector *parts = NULL;

    if (wire == NULL)
        return vfl_no_memory(err);
    vfl_status status = cipher->ops->vector_new(cipher, &parts, product->parts, err);
    if (status == VFL_OK)
        status = correct(product, out, parts, wire, err);
    cipher->ops->vector_free(cipher, parts);
    free(wire);
    return status;
}

void vfl_product_free(vfl_product *product)
{
    if (product == NULL)
        return;
    product->cipher->ops->prepared_free(product->cipher, product->matrix);
    vfl_arena_free(&product->arena);
    free(product);
}
