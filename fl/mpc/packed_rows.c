#include "fl/mpc/packed_rows.h"

#include "core/link/wide.h"
#include "core/paillier/fixed_point.h"
#include "core/solver/vector.h"
#include "fl/mpc/keys.h"
#include "fl/mpc/lattice/lattice.h"
#include "fl/mpc/sparse_rows.h"

#include <math.h>

#define LANE_BITS 96
#define COEFFICIENT_BITS 28 /* fractional */
#define DROPPED_BITS (VFL_FEATURE_BITS + COEFFICIENT_BITS - VFL_SHARE_BITS)
#define SPARE_BITS 32  /* above the lanes, so that the masked sum does not wrap mod n */
#define REPLY_COST 15  /* sealing and decrypting a ciphertext, in encryptions */
#define MIN_CHUNK 4096 /* ciphertexts in a reply */
#define MAX_CHUNK 16384
#define PARALLEL 20000
#define CHUNKS_WANTED 4 /* so that the guest decrypts one while the host makes the next */

typedef struct {
    const vfl_packed_product *product;
    vfl_crypt *crypt;
    size_t rows, lanes;
    size_t words;        /* in a plaintext */
    size_t first, count; /* the ciphertexts of the current chunk */
    uint64_t *bases, *wire, *plain;
    vfl_sparse_rows sparse;
    vfl_comb comb;
    bool *missed;   /* by the comb, for each ciphertext of the chunk */
    size_t skipped; /* the ciphertexts of the chunk before those that are being made */
} exchange;

/* Write a row's cells to every `stride`th place. */
static void write_cells(vfl_i128 *out, size_t stride, const vfl_matrix *x, size_t row)
{
    for (size_t j = 0; j < x->dense_columns; j++)
        out[j * stride] = vfl_to_fixed(x->dense[j * x->rows + row], VFL_FEATURE_BITS);
    for (size_t k = 0; k < x->sparse_columns; k++) {
        const size_t at = vfl_matrix_seek(x, k, row);
        const double stored = at < x->start[k + 1] && x->row[at] == row ? x->value[at] : 0;
        out[(x->dense_columns + k) * stride] =
            vfl_to_fixed(stored - x->centre[k], VFL_FEATURE_BITS);
    }
}

/* The exponents of one ciphertext: column after column, a cell for each lane. */
static void find_exponents(const void *context, vfl_i128 *out, size_t set)
{
    const exchange *e = context;

    memset(out, 0, e->product->columns * e->lanes * sizeof *out);
    for (size_t lane = 0; lane < e->lanes; lane++) {
        size_t row = (e->first + e->skipped + set) * e->lanes + lane;
        if (row >= e->rows)
            return;
        const vfl_packed_piece *piece = e->product->pieces;
        for (; row >= piece->span.count; piece++)
            row -= piece->span.count;
        write_cells(out + lane, e->lanes, piece->x, piece->span.first + row);
    }
}

/* The guest rounds down and the host up, so that the error has no bias. */
static void cut_lanes(vfl_i128 *shares, const exchange *e, bool host)
{
    const size_t first = e->first * e->lanes, end = vfl_min(e->rows, first + e->count * e->lanes);

#pragma omp parallel for if (end - first > PARALLEL)
    for (size_t row = first; row < end; row++) {
        const uint64_t *plain = e->plain + (row - first) / e->lanes * e->words;
        vfl_i128 lane = 0;
        memcpy(&lane, (const uint8_t *)plain + row % e->lanes * LANE_BITS / 8, LANE_BITS / 8);
        lane = vfl_share_narrow(lane, LANE_BITS) >> DROPPED_BITS;
        shares[row] = host ? -lane : lane;
    }
}

static vfl_status send_coefficients(vfl_party *party, const exchange *e, vfl_error *err)
{
    const size_t count = e->product->columns * e->lanes;

    for (size_t at = 0; at < count; at++)
        vfl_plain_add(e->plain + at * e->words, e->words,
                      vfl_to_fixed(e->product->v[at / e->lanes], COEFFICIENT_BITS),
                      at % e->lanes * LANE_BITS);
    VFL_TRY(vfl_crypt_encrypt(e->crypt, e->bases, e->plain, e->words, count, err));
    return vfl_net_send(party->net, e->product->host, "encrypted-coefficients", e->bases, count,
                        2 * e->words * sizeof *e->bases, err);
}

static vfl_status take_chunk(vfl_i128 *shares, vfl_party *party, const exchange *e, vfl_error *err)
{
    VFL_TRY(vfl_net_receive(party->net, e->product->host, "encrypted-scores", e->wire, e->count,
                            2 * e->words * sizeof *e->wire, err));
    VFL_TRY(vfl_crypt_decrypt(e->crypt, e->plain, e->wire, e->count, err));
    cut_lanes(shares, e, false);
    return VFL_OK;
}

/* The bits of the largest of the first piece's cells, with its sign. */
static unsigned cell_bits(const vfl_packed_piece *piece)
{
    const vfl_matrix *x = piece->x;
    double largest = 1;

#pragma omp parallel for reduction(max : largest) if (piece->span.count > PARALLEL)
    for (size_t j = 0; j < x->dense_columns; j++)
        largest = fmax(largest,
                       vfl_norm_max(x->dense + j * x->rows + piece->span.first, piece->span.count));
    for (size_t k = 0; k < x->sparse_columns; k++)
        largest =
            fmax(largest, vfl_norm_max(x->value + x->start[k], x->start[k + 1] - x->start[k]) +
                              fabs(x->centre[k]));
    return (unsigned)ilogb(largest) + VFL_FEATURE_BITS + 2;
}

static vfl_status start_comb(exchange *e, size_t replies, vfl_error *err)
{
    vfl_cipher *cipher = NULL;

    VFL_TRY(vfl_crypt_cipher(&cipher, e->crypt, err));
    if (cipher->ops->comb_start == NULL || e->product->pieces->span.count == 0)
        return VFL_OK;
    return vfl_comb_start(&e->comb, cipher, e->bases, e->product->columns * e->lanes,
                          cell_bits(e->product->pieces), replies, err);
}

/* The comb may miss the rows of the second piece, or there may be none. */
static vfl_status multiply_dense(exchange *e, vfl_error *err)
{
    size_t first = 0, end = e->count;

    e->skipped = 0;
    if (e->comb.field_bits > 0) {
        VFL_TRY(vfl_comb_multiply(&e->comb, e->wire, e->missed, e->count, find_exponents, e, err));
        while (first < end && !e->missed[first])
            first++;
        while (first < end && !e->missed[end - 1])
            end--;
    }
    e->skipped = first;
    if (first == end)
        return VFL_OK;
    return vfl_crypt_combine(e->crypt, e->wire + first * 2 * e->words, e->bases,
                             e->product->columns * e->lanes, 1, end - first, find_exponents, e,
                             err);
}

static vfl_status give_chunk(vfl_i128 *shares, vfl_party *party, exchange *e, vfl_error *err)
{
    if (vfl_sparse_rows_pay(e->product))
        VFL_TRY(vfl_sparse_rows_multiply(e->wire, &e->sparse, (vfl_span){e->first, e->count}, err));
    else
        VFL_TRY(multiply_dense(e, err));
    VFL_TRY(vfl_crypt_mask(e->crypt, e->wire, e->plain, e->count, err));
    cut_lanes(shares, e, true);
    return vfl_net_send(party->net, VFL_GUEST, "encrypted-scores", e->wire, e->count,
                        2 * e->words * sizeof *e->wire, err);
}

/* With few rows and many columns, encrypting the coefficients for every lane would cost the most.
 */
static size_t lane_count(const vfl_party *party, size_t rows, size_t columns)
{
    const double balanced = sqrt(REPLY_COST * (double)rows / (double)columns);

    return vfl_max(1, vfl_min((size_t)balanced, (party->job->key_bits - SPARE_BITS) / LANE_BITS));
}

static vfl_status multiply(vfl_i128 *shares, vfl_party *party, exchange *e, vfl_arena *arena,
                           vfl_error *err)
{
    const bool guest = party->self == VFL_GUEST;
    const size_t bases = e->product->columns * e->lanes, replies = vfl_ceil_div(e->rows, e->lanes);
    const size_t chunk = vfl_min(vfl_min(MAX_CHUNK, replies),
                                 vfl_max(MIN_CHUNK, vfl_ceil_div(replies, CHUNKS_WANTED)));
    vfl_packed_bases once = {.arena = arena};
    vfl_packed_bases *kept = e->product->kept != NULL ? e->product->kept : &once;
    const bool fresh = kept->bases == NULL;

    if (fresh)
        kept->bases = VFL_NEW(kept->arena, uint64_t, (2 * bases * e->words));
    VFL_TRY(vfl_arena_check(kept->arena, err));
    e->bases = kept->bases;
    e->wire = VFL_NEW(arena, uint64_t, (2 * chunk * e->words));
    e->missed = VFL_NEW(arena, bool, chunk);
    e->plain = VFL_NEW(arena, uint64_t, (vfl_max(bases, chunk) * e->words));
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_key_of(&e->crypt, party, VFL_GUEST, 0, err));
    if (fresh && guest)
        VFL_TRY(send_coefficients(party, e, err));
    else if (fresh)
        VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "encrypted-coefficients", e->bases, bases,
                                2 * e->words * sizeof *e->bases, err));
    e->sparse = (vfl_sparse_rows){
        .product = e->product, .crypt = e->crypt, .lanes = e->lanes, .coefficients = e->bases};
    if (!guest && !vfl_sparse_rows_pay(e->product))
        VFL_TRY(start_comb(e, replies, err));
    for (; e->first < replies; e->first += chunk) {
        e->count = vfl_min(chunk, replies - e->first);
        VFL_TRY(guest ? take_chunk(shares, party, e, err) : give_chunk(shares, party, e, err));
    }
    return VFL_OK;
}

vfl_status vfl_packed_rows_prepare(vfl_party *party, vfl_error *err)
{
    vfl_crypt *crypt = NULL;

    return vfl_uses_lattice(party) ? VFL_OK : vfl_key_of(&crypt, party, VFL_GUEST, 0, err);
}

vfl_status vfl_packed_rows_multiply(vfl_i128 *shares, vfl_party *party,
                                    const vfl_packed_product *product, vfl_error *err)
{
    exchange e = {.product = product, .words = vfl_cipher_words(party) / 2};
    vfl_arena arena = {0};

    for (size_t k = 0; k < VFL_PACKED_PIECES; k++)
        e.rows += product->pieces[k].span.count;
    memset(shares, 0, e.rows * sizeof *shares);
    if (e.rows == 0 || product->columns == 0)
        return VFL_OK;
    if (vfl_uses_lattice(party))
        return vfl_lattice_scores(shares, party, product, e.rows, err);
    e.lanes =
        lane_count(party, product->kept != NULL ? product->kept->rows : e.rows, product->columns);
    const vfl_status status = multiply(shares, party, &e, &arena, err);
    vfl_sparse_rows_free(&e.sparse);
    vfl_arena_free(&arena);
    return status;
}
