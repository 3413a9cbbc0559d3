/* How standard errors are found. The parties share each row's variance, and from that the Hessian.
 * Two parties each send one ciphertext a row for every 16 of their columns, with their share times
 * each column, and raise the other's to their own columns. If every host is open, the guest
 * inverts it. Otherwise an arbiter inverts it in the secret bases. Between two parties, the host
 * rotates it under encryption, so that the guest sees only its eigenvalues. The inverse then
 * travels encrypted, and only single variances are decrypted. Sandwich errors do the same with
 * each person's shared gradient. */
#include "fl/mpc/inverse.h"

#include "core/dense/blas.h"
#include "core/paillier/fixed_point.h"
#include "core/solver/metric.h"
#include "core/solver/vector.h"

/* Each party's own block is near the identity. Quantising leaves less than this, of the largest. */
#define NULL_EIGENVALUE 1e-9
/* A query with more than this part of its squared length in the null space has no variance. */
#define NULL_PART 1e-6
#define MATRIX_BITS 52 /* fractional */
#define QUERY_BITS 52

/* out = the sum of v v' over `count` rows v of `vectors`. */
static void sum_outer_products(double *out, const double *vectors, size_t count, size_t size)
{
    cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, (int)size, (int)size, (int)count, 1,
                vectors, (int)size, vectors, (int)size, 0, out, (int)size);
}

vfl_status vfl_inverse_find(vfl_inverse *out, vfl_arena *arena, double *hessian, vfl_error *err)
{
    const size_t size = out->size;
    double *eigenvalues = VFL_NEW(arena, double, size);
    size_t flat = 0;

    out->inverse = VFL_NEW(arena, double, (size * size));
    out->null = VFL_NEW(arena, double, (size * size));
    VFL_TRY(vfl_arena_check(arena, err));
    vfl_scale(out->inverse, 1 / out->rows, hessian, size * size);
    VFL_TRY(vfl_decompose(hessian, eigenvalues, out->inverse, size, err));
    while (flat < size &&
           eigenvalues[flat] < NULL_EIGENVALUE * fmin(1, fmax(eigenvalues[size - 1], 0.1)))
        flat++;
    for (size_t k = flat; k < size; k++)
        vfl_scale(hessian + k * size, 1 / sqrt(eigenvalues[k]), hessian + k * size, size);
    out->rank = size - flat;
    sum_outer_products(out->null, hessian, flat, size);
    sum_outer_products(out->inverse, hessian + flat * size, out->rank, size);
    return VFL_OK;
}

vfl_status vfl_inverse_sandwich(vfl_inverse *inverse, vfl_arena *arena, double *meat,
                                vfl_error *err)
{
    const int size = (int)inverse->size;
    double *half = VFL_NEW(arena, double, (inverse->size * inverse->size));

    VFL_TRY(vfl_arena_check(arena, err));
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, size, size, size, 1 / inverse->rows,
                inverse->inverse, size, meat, size, 0, half, size);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, size, size, size, 1, half, size,
                inverse->inverse, size, 0, meat, size);
    vfl_scale(inverse->inverse, 1, meat, inverse->size * inverse->size);
    return VFL_OK;
}

double vfl_inverse_variance(const vfl_inverse *inverse, const double *query)
{
    if (vfl_quadratic(inverse->null, query, inverse->size) >
        NULL_PART * vfl_dot(query, query, inverse->size))
        return NAN;
    return vfl_quadratic(inverse->inverse, query, inverse->size) / inverse->rows;
}

typedef struct {
    const double *queries;
    size_t size;
} questions;

/* What a unit query multiplies the upper triangle by. */
static void pair_up(const void *context, vfl_i128 *out, size_t set)
{
    const questions *all = context;
    const double *query = all->queries + set * all->size;
    const double square = fmax(vfl_dot(query, query, all->size), 1e-300);

    for (size_t j = 0; j < all->size; j++)
        for (size_t k = j; k < all->size; k++)
            *out++ = vfl_to_fixed(query[j] * query[k] * (j == k ? 1 : 2) / square, QUERY_BITS);
}

/* One call of vfl_inverse_ask. A query q's *form* in a matrix M is q'Mq, for q of unit length. */
typedef struct {
    vfl_party *party;
    vfl_crypt *crypt;
    vfl_span block;
    vfl_queries asking;
    size_t entries; /* in the block's upper triangle */
    vfl_i128 *fixed;
    uint64_t *triangle, *forms; /* ciphertexts: one for each entry; one for each query */
    uint64_t *plain;            /* one for each query */
    vfl_arena arena;
} exchange;

static void read_forms(double *out, const exchange *e)
{
    const size_t words = vfl_cipher_words(e->party) / 2;

    for (size_t j = 0; j < e->asking.count; j++)
        out[j] = vfl_crypt_number(e->crypt, e->plain + j * words, MATRIX_BITS + QUERY_BITS);
}

static vfl_status find_forms_as_inverter(double *out, exchange *e, const double *matrix,
                                         size_t stride, vfl_error *err)
{
    const size_t asker = e->asking.asker, count = e->asking.count;
    const size_t bytes = vfl_cipher_words(e->party) * sizeof(uint64_t);
    const double *corner = matrix + e->block.first * stride + e->block.first;

    for (size_t j = 0, at = 0; j < e->block.count; j++)
        for (size_t k = j; k < e->block.count; k++)
            e->fixed[at++] = vfl_to_fixed(corner[j * stride + k], MATRIX_BITS);
    VFL_TRY(
        vfl_crypt_encrypt(e->crypt, e->triangle, (const uint64_t *)e->fixed, 2, e->entries, err));
    VFL_TRY(vfl_net_send(e->party->net, asker, "encrypted-inverse", e->triangle, e->entries, bytes,
                         err));
    if (e->asking.learner == asker)
        return vfl_crypt_reveal(e->crypt, asker, NULL, NULL, count, err);
    VFL_TRY(
        vfl_net_receive(e->party->net, asker, "encrypted-variances", e->forms, count, bytes, err));
    VFL_TRY(vfl_crypt_decrypt(e->crypt, e->plain, e->forms, count, err));
    read_forms(out, e);
    return VFL_OK;
}

static vfl_status find_forms_as_asker(double *out, exchange *e, vfl_error *err)
{
    const size_t inverter = vfl_first_party(e->party), count = e->asking.count;
    const size_t bytes = vfl_cipher_words(e->party) * sizeof(uint64_t);
    const questions all = {.queries = e->asking.queries, .size = e->block.count};

    VFL_TRY(vfl_net_receive(e->party->net, inverter, "encrypted-inverse", e->triangle, e->entries,
                            bytes, err));
    VFL_TRY(vfl_crypt_combine(e->crypt, e->forms, e->triangle, e->entries, 1, count, pair_up, &all,
                              err));
    if (e->asking.learner == inverter) {
        VFL_TRY(vfl_crypt_seal(e->crypt, e->forms, e->plain, count, err)); /* which are zeros */
        return vfl_net_send(e->party->net, inverter, "encrypted-variances", e->forms, count, bytes,
                            err);
    }
    VFL_TRY(vfl_crypt_reveal(e->crypt, e->asking.asker, e->plain, e->forms, count, err));
    read_forms(out, e);
    return VFL_OK;
}

/* The learner gets each query's form in the inverter's matrix. */
static vfl_status find_forms(double *out, exchange *e, const double *matrix, size_t stride,
                             vfl_error *err)
{
    if (e->party->self == e->asking.asker)
        return find_forms_as_asker(out, e, err);
    return find_forms_as_inverter(out, e, matrix, stride, err);
}

static vfl_status find_variances(double *out, exchange *e, const vfl_inverse *inverse,
                                 vfl_error *err)
{
    const vfl_queries asking = e->asking;
    const size_t words = vfl_cipher_words(e->party);
    double *null_parts = VFL_NEW(&e->arena, double, asking.count);
    uint8_t singular = 1;

    e->fixed = VFL_NEW(&e->arena, vfl_i128, e->entries);
    e->triangle = VFL_NEW(&e->arena, uint64_t, (e->entries * words));
    e->forms = VFL_NEW(&e->arena, uint64_t, (asking.count * words));
    e->plain = VFL_NEW(&e->arena, uint64_t, (asking.count * words));
    VFL_TRY(vfl_arena_check(&e->arena, err));
    /* Whether the Hessian is singular depends on the labels, so a host that asks on the guest's
     * behalf is not told. It always asks about the null space too. */
    if (asking.learner == asking.asker) {
        singular = inverse->rank < inverse->size;
        VFL_TRY(vfl_hand_over(e->party, vfl_first_party(e->party), asking.asker, "singular",
                              &singular, 1, 1, err));
    }
    VFL_TRY(find_forms(out, e, inverse->inverse, inverse->size, err));
    if (singular)
        VFL_TRY(find_forms(null_parts, e, inverse->null, inverse->size, err));
    if (e->party->self != asking.learner)
        return VFL_OK;
    for (size_t j = 0; j < asking.count; j++) {
        double square = 1; /* a query whose variance the inverter learns is of unit length */
        if (asking.learner == asking.asker) {
            const double *query = asking.queries + j * e->block.count;
            square = vfl_dot(query, query, e->block.count);
        }
        out[j] *= null_parts[j] > NULL_PART ? NAN : square / inverse->rows;
    }
    return VFL_OK;
}

vfl_status vfl_inverse_ask(const vfl_inverse *inverse, vfl_party *party, vfl_crypt *crypt,
                           vfl_span block, vfl_queries asking, double *out, vfl_error *err)
{
    exchange e = {.party = party,
                  .crypt = crypt,
                  .block = block,
                  .asking = asking,
                  .entries = block.count * (block.count + 1) / 2};

    if (asking.count == 0 || (party->self != asking.asker && party->self != vfl_first_party(party)))
        return VFL_OK;
    const vfl_status status = find_variances(out, &e, inverse, err);
    vfl_arena_free(&e.arena);
    return status;
}
