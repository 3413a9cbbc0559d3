#include "fl/mpc/packed_rows.h"

#include "core/link/wide.h"
#include "core/paillier/fixed_point.h"
#include "core/solver/vector.h"
#include "fl/mpc/keys.h"
#include "fl/mpc/lattice/lattice.h"
#include "fl/mpc/marked_rows.h"

#include <math.h>
#include <stdlib.h>

#define LANE_BITS 96
#define COEFFICIENT_BITS 28 /* fractional */
#define DROPPED_BITS (VFL_FEATURE_BITS + COEFFICIENT_BITS - VFL_SHARE_BITS)
#define SPARE_BITS 32  /* above the lanes, so that the masked sum does not wrap mod n */
#define REPLY_COST 15  /* sealing and decrypting a ciphertext, in encryptions */
#define MIN_CHUNK 4096 /* ciphertexts in a reply */
#define MAX_CHUNK 16384
#define PARALLEL 20000
#define CHUNKS_WANTED 4 /* so that the guest decrypts one while the host makes the next */

struct vfl_packed_rows {
    vfl_party *party;
    vfl_packed_product product;
    vfl_i128 *shares;
    vfl_crypt *crypt;
    size_t rows, lanes;
    size_t words;        /* in a plaintext */
    vfl_span left;       /* the ciphertexts that are not yet made */
    size_t most;         /* of them in a chunk */
    size_t first, count; /* the ciphertexts of the current chunk */
    uint64_t *bases, *wire, *plain;
    vfl_sparse_rows sparse;
    vfl_marked_rows marked;
    vfl_comb comb;
    bool *missed;   /* by the comb, for each ciphertext of the chunk */
    size_t skipped; /* the ciphertexts of the chunk before those that are being made */
    vfl_arena arena;
};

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
    const vfl_packed_rows *e = context;

    memset(out, 0, e->product.columns * e->lanes * sizeof *out);
    for (size_t lane = 0; lane < e->lanes; lane++) {
        size_t row = (e->first + e->skipped + set) * e->lanes + lane;
        if (row >= e->rows)
            return;
        const vfl_packed_piece *piece = e->product.pieces;
        for (; row >= piece->span.count; piece++)
            row -= piece->span.count;
        write_cells(out + lane, e->lanes, piece->x, piece->span.first + row);
    }
}

/* The guest rounds down and the host up, so that the error has no bias. */
static void cut_lanes(const vfl_packed_rows *e, bool host)
{
    const size_t first = e->first * e->lanes, end = vfl_min(e->rows, first + e->count * e->lanes);

#pragma omp parallel for if (end - first > PARALLEL)
    for (size_t row = first; row < end; row++) {
        const uint64_t *plain = e->plain + (row - first) / e->lanes * e->words;
        vfl_i128 lane = 0;
        memcpy(&lane, (const uint8_t *)plain + row % e->lanes * LANE_BITS / 8, LANE_BITS / 8);
        lane = vfl_share_narrow(lane, LANE_BITS) >> DROPPED_BITS;
        e->shares[row] = host ? -lane : lane;
    }
}

static vfl_status send_coefficients(const vfl_packed_rows *e, vfl_error *err)
{
    const size_t count = e->product.columns * e->lanes;

    for (size_t at = 0; at < count; at++)
        vfl_plain_add(e->plain + at * e->words, e->words,
                      vfl_to_fixed(e->product.v[at / e->lanes], COEFFICIENT_BITS),
                      at % e->lanes * LANE_BITS);
    VFL_TRY(vfl_crypt_encrypt(e->crypt, e->bases, e->plain, e->words, count, err));
    return vfl_net_send(e->party->net, e->product.host, "encrypted-coefficients", e->bases, count,
                        2 * e->words * sizeof *e->bases, err);
}

static vfl_status take_chunk(const vfl_packed_rows *e, vfl_error *err)
{
    VFL_TRY(vfl_net_receive(e->party->net, e->product.host, "encrypted-scores", e->wire, e->count,
                            2 * e->words * sizeof *e->wire, err));
    VFL_TRY(vfl_crypt_decrypt(e->crypt, e->plain, e->wire, e->count, err));
    cut_lanes(e, false);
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

static vfl_status start_comb(vfl_packed_rows *e, size_t replies, vfl_error *err)
{
    vfl_cipher *cipher = NULL;

    VFL_TRY(vfl_crypt_cipher(&cipher, e->crypt, err));
    if (cipher->ops->comb_start == NULL || e->product.pieces->span.count == 0)
        return VFL_OK;
    return vfl_comb_start(&e->comb, cipher, e->bases, e->product.columns * e->lanes,
                          cell_bits(e->product.pieces), replies, err);
}

/* The chunk's ciphertexts from `first` up to `end`, a power for every cell. */
static vfl_status combine_cells(vfl_packed_rows *e, size_t first, size_t end, vfl_error *err)
{
    e->skipped = first;
    if (first == end)
        return VFL_OK;
    return vfl_crypt_combine(e->crypt, e->wire + first * 2 * e->words, e->bases,
                             e->product.columns * e->lanes, 1, end - first, find_exponents, e, err);
}

/* The comb may miss the rows of the second piece, or there may be none. */
static vfl_status multiply_dense(vfl_packed_rows *e, vfl_error *err)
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
    return combine_cells(e, first, end, err);
}

/* The marks serve for the ciphertexts that have no row of the second piece. */
static vfl_status multiply_marked(vfl_packed_rows *e, vfl_error *err)
{
    const size_t rows = e->product.pieces->span.count;
    const size_t end = rows < e->rows ? rows / e->lanes : SIZE_MAX;
    const size_t count = vfl_min(e->count, end - vfl_min(end, e->first));

    if (count > 0)
        VFL_TRY(vfl_marked_rows_multiply(e->wire, &e->marked, (vfl_span){e->first, count}, err));
    return combine_cells(e, count, e->count, err);
}

static vfl_status give_chunk(vfl_packed_rows *e, vfl_error *err)
{
    if (e->marked.marks.columns > 0)
        VFL_TRY(multiply_marked(e, err));
    else if (vfl_sparse_rows_pay(&e->product))
        VFL_TRY(vfl_sparse_rows_multiply(e->wire, &e->sparse, (vfl_span){e->first, e->count}, err));
    else
        VFL_TRY(multiply_dense(e, err));
    VFL_TRY(vfl_crypt_mask(e->crypt, e->wire, e->plain, e->count, err));
    cut_lanes(e, true);
    return vfl_net_send(e->party->net, VFL_GUEST, "encrypted-scores", e->wire, e->count,
                        2 * e->words * sizeof *e->wire, err);
}

/* With few rows and many columns, encrypting the coefficients for every lane would cost the most.
 */
static size_t lane_count(const vfl_party *party, size_t rows, size_t columns)
{
    const double balanced = sqrt(REPLY_COST * (double)rows / (double)columns);

    return vfl_max(1, vfl_min((size_t)balanced, (party->job->key_bits - SPARE_BITS) / LANE_BITS));
}

/* The coefficients travel at once, so that the host can make its tables while the guest goes on. */
static vfl_status start_paillier(vfl_packed_rows *e, vfl_error *err)
{
    vfl_party *party = e->party;
    vfl_packed_bases once = {.arena = &e->arena, .rows = e->rows};
    vfl_packed_bases *kept = e->product.kept != NULL ? e->product.kept : &once;
    const bool guest = party->self == VFL_GUEST, fresh = kept->bases == NULL;

    e->words = vfl_cipher_words(party) / 2;
    e->lanes = lane_count(party, kept->rows, e->product.columns);
    const size_t bases = e->product.columns * e->lanes, replies = vfl_ceil_div(e->rows, e->lanes);
    e->left.count = replies;
    e->most = vfl_min(vfl_min(MAX_CHUNK, replies),
                      vfl_max(MIN_CHUNK, vfl_ceil_div(replies, CHUNKS_WANTED)));
    if (fresh)
        kept->bases = VFL_NEW(kept->arena, uint64_t, (2 * bases * e->words));
    VFL_TRY(vfl_arena_check(kept->arena, err));
    e->bases = kept->bases;
    e->wire = VFL_NEW(&e->arena, uint64_t, (2 * e->most * e->words));
    e->missed = VFL_NEW(&e->arena, bool, e->most);
    e->plain = VFL_NEW(&e->arena, uint64_t, (vfl_max(bases, e->most) * e->words));
    VFL_TRY(vfl_arena_check(&e->arena, err));
    VFL_TRY(vfl_key_of(&e->crypt, party, VFL_GUEST, 0, err));
    if (guest)
        return fresh ? send_coefficients(e, err) : VFL_OK;
    if (fresh)
        VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "encrypted-coefficients", e->bases, bases,
                                2 * e->words * sizeof *e->bases, err));
    e->sparse = (vfl_sparse_rows){
        .product = &e->product, .crypt = e->crypt, .lanes = e->lanes, .coefficients = e->bases};
    const vfl_indicators *indicators =
        vfl_indicators_for(e->product.pieces->x, e->product.pieces->span.count);
    if (indicators != NULL)
        return vfl_marked_rows_open(&e->marked, &e->sparse, indicators, err);
    return vfl_sparse_rows_pay(&e->product) ? VFL_OK : start_comb(e, replies, err);
}

/* The lattice cipher's product is one chunk, in which the coefficients travel too. */
static vfl_status start_lattice(vfl_packed_rows *e, vfl_error *err)
{
    const size_t columns = e->product.v != NULL ? e->product.columns : 0;
    double *v = VFL_NEW(&e->arena, double, columns);

    VFL_TRY(vfl_arena_check(&e->arena, err));
    if (columns > 0)
        e->product.v = memcpy(v, e->product.v, columns * sizeof *v);
    e->lanes = e->rows;
    e->most = e->left.count = 1;
    return VFL_OK;
}

/* The chunk is at one end of the ciphertexts that are left. */
static vfl_status make_chunk(vfl_packed_rows *e, size_t first, size_t count, vfl_error *err)
{
    e->first = first;
    e->count = count;
    e->left.count -= count;
    if (first == e->left.first)
        e->left.first += count;
    if (vfl_uses_lattice(e->party))
        return vfl_lattice_scores(e->shares, e->party, &e->product, e->rows, err);
    return e->party->self == VFL_GUEST ? take_chunk(e, err) : give_chunk(e, err);
}

vfl_status vfl_packed_rows_prepare(vfl_party *party, vfl_error *err)
{
    vfl_crypt *crypt = NULL;

    return vfl_uses_lattice(party) ? VFL_OK : vfl_key_of(&crypt, party, VFL_GUEST, 0, err);
}

vfl_status vfl_packed_rows_start(vfl_packed_rows **out, vfl_i128 *shares, vfl_party *party,
                                 const vfl_packed_product *product, vfl_error *err)
{
    vfl_packed_rows *e = *out = malloc(sizeof *e);

    if (e == NULL)
        return vfl_no_memory(err);
    *e = (vfl_packed_rows){.party = party, .product = *product, .shares = shares};
    for (size_t k = 0; k < VFL_PACKED_PIECES; k++)
        e->rows += product->pieces[k].span.count;
    memset(shares, 0, e->rows * sizeof *shares);
    if (e->rows == 0 || product->columns == 0)
        return VFL_OK;
    return vfl_uses_lattice(party) ? start_lattice(e, err) : start_paillier(e, err);
}

vfl_status vfl_packed_rows_await(vfl_packed_rows *self, size_t count, vfl_error *err)
{
    if (self == NULL)
        return VFL_OK;
    const size_t end = count < self->product.pieces->span.count ? count : self->rows;
    while (self->left.count > 0 && self->left.first * self->lanes < end)
        VFL_TRY(make_chunk(self, self->left.first, vfl_min(self->most, self->left.count), err));
    return VFL_OK;
}

vfl_status vfl_packed_rows_await_rest(vfl_packed_rows *self, vfl_error *err)
{
    if (self == NULL || self->left.count == 0)
        return VFL_OK;
    if (self->left.count <= self->most)
        return make_chunk(self, self->left.first, self->left.count, err);

    const size_t first = vfl_max(self->left.first, self->product.pieces->span.count / self->lanes);
    for (size_t end = self->left.first + self->left.count; end > first; end = self->first) {
        const size_t count = vfl_min(self->most, end - first);
        VFL_TRY(make_chunk(self, end - count, count, err));
    }
    return VFL_OK;
}

void vfl_packed_rows_free(vfl_packed_rows *self)
{
    if (self == NULL)
        return;
    vfl_sparse_rows_free(&self->sparse);
    vfl_marked_rows_free(&self->marked);
    vfl_arena_free(&self->arena);
    free(self);
}

vfl_status vfl_packed_rows_multiply(vfl_i128 *shares, vfl_party *party,
                                    const vfl_packed_product *product, vfl_error *err)
{
    vfl_packed_rows *rows = NULL;
    vfl_status status = vfl_packed_rows_start(&rows, shares, party, product, err);

    if (status == VFL_OK)
        status = vfl_packed_rows_await(rows, SIZE_MAX, err);
    vfl_packed_rows_free(rows);
    return status;
}
