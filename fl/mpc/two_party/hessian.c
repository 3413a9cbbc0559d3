/* Shares of U'VU between two parties. With g and h their shares of a row's v, and a and b their
 * columns, the row's part of the matrix is
 *
 *     (g + h) a a'        (g a) b' + a (h b)'        (g + h) b b'.
 *
 * So each sends its share, and its share times each of its columns, packed under its own key. The
 * other raises those to its columns, and the share to the products of its columns. The sums come
 * back under masks that are uniform mod n, and each cuts its shares out of its own numbers.
 *
 * A party whose columns have indicators finds its sums as in marked_sums.h. That rounds no product
 * of two columns, so the share's lane has room for twice a column's fractional bits.
 *
 * If V is the identity, each party works out its own block, and only the guest sends its rows. */
#include "fl/mpc/two_party/two_party.h"

#include "core/link/wide.h"
#include "core/paillier/fixed_point.h"
#include "fl/mpc/keys.h"
#include "fl/mpc/layout.h"
#include "fl/mpc/two_party/marked_sums.h"

#include <string.h>

#define CHUNK_CIPHERTEXTS ((size_t)1 << 15)
#define KEPT_ROWS ((size_t)1 << 17)
#define SPARE_BITS 40     /* by which a share is wider than v, and n than the lanes */
#define UNBOUNDED_BITS 20 /* whole ones of a v that may be over 1; the spare ones take the rest */
#define ENTRY_BITS 36     /* fractional, once the sums are shared */
#define DROPPED_BITS (VFL_SHARE_BITS + VFL_FEATURE_BITS - ENTRY_BITS)
#define PARALLEL 1024

/* A party's packed rows. The share is in the first lane, and column j's product in lane j + 1. */
typedef struct {
    vfl_crypt *crypt;
    size_t first, columns; /* among all the columns */
    size_t width;          /* plaintexts in a row; 0 if it sends none */
    size_t pairs;          /* of its columns, to whose products it raises the other's shares */
} side;

typedef struct {
    const vfl_hessian_task *task;
    vfl_party *party;
    size_t peer;
    side own, other;
    size_t size, words;             /* of the matrix, and of a plaintext */
    unsigned share_bits, lane_bits; /* the second is under DROPPED_BITS + 128 */
    size_t lanes;                   /* in a plaintext */
    size_t step;                    /* the rows in a message */
    vfl_span chunk;                 /* of the rows */
    vfl_u128 *entries;              /* the lower triangle has our shares so far */
    uint64_t *plain, *wire, *sums, *part, *kept;
    size_t kept_rows;
    vfl_marked_sums marked; /* if our columns have indicators */
} hessian;

/* The ciphertexts that go back to a side: its rows by each of the other's columns, and then its
 * shares by each product of two of those. */
static size_t sum_count(const side *sender, const side *raiser)
{
    return raiser->columns * sender->width + raiser->pairs;
}

/* The chunk, among the rows of u. */
static vfl_span chunk_rows(const hessian *h)
{
    return (vfl_span){h->task->rows.span.first + h->chunk.first, h->chunk.count};
}

static const double *column_of(const hessian *h, size_t j)
{
    return h->task->u + j * h->task->rows.x->rows + chunk_rows(h).first;
}

static vfl_i128 share_of(const hessian *h, size_t i)
{
    if (!h->task->weighted)
        return (vfl_i128)1 << VFL_SHARE_BITS;
    return vfl_share_narrow(h->task->shares[h->chunk.first + i], h->share_bits);
}

static void write_column(const void *context, vfl_i128 *out, size_t j)
{
    const hessian *h = context;
    const double *column = column_of(h, j);

    for (size_t i = 0; i < h->chunk.count; i++)
        out[i] = vfl_to_fixed(column[i], VFL_FEATURE_BITS);
}

static void write_products(const void *context, vfl_i128 *out, size_t pair)
{
    const hessian *h = context;
    size_t j = 0, k = 0;

    vfl_triangle_place(&j, &k, pair);
    const double *first = column_of(h, j), *second = column_of(h, k);
    for (size_t i = 0; i < h->chunk.count; i++)
        out[i] = vfl_to_fixed(first[i] * second[i], VFL_FEATURE_BITS);
}

/* Where a lane after the first starts in its plaintext. */
static size_t lane_start(const hessian *h, size_t lane)
{
    return VFL_FEATURE_BITS + lane % h->lanes * h->lane_bits;
}

static vfl_u128 *entry_at(const hessian *h, size_t row, size_t column)
{
    return h->entries + vfl_max(row, column) * h->size + vfl_min(row, column);
}

/* Our shares' part of our own block, with the products rounded as write_products rounds them. */
static void add_own_block(const hessian *h)
{
#pragma omp parallel for if (h->chunk.count > PARALLEL)
    for (size_t pair = 0; pair < vfl_triangle(h->own.columns); pair++) {
        size_t j = 0, k = 0;
        vfl_u128 high = 0;
        vfl_i128 low = 0;
        vfl_triangle_place(&j, &k, pair);
        const double *first = column_of(h, j), *second = column_of(h, k);
        for (size_t i = 0; i < h->chunk.count; i++) {
            const vfl_i128 product = vfl_to_fixed(first[i] * second[i], VFL_FEATURE_BITS);
            const vfl_i128 share = share_of(h, i);
            high += (vfl_u128)(share >> DROPPED_BITS) * (vfl_u128)product;
            low += (vfl_i128)((uint32_t)share % (1U << DROPPED_BITS)) * product;
        }
        *entry_at(h, h->own.first + j, h->own.first + k) += high + (vfl_u128)(low >> DROPPED_BITS);
    }
}

static vfl_status send_rows(const hessian *h, vfl_error *err)
{
    const size_t row_words = h->own.width * h->words, count = h->chunk.count * h->own.width;

#pragma omp parallel for if (h->chunk.count > PARALLEL)
    for (size_t i = 0; i < h->chunk.count; i++) {
        uint64_t *row = h->plain + i * row_words;
        const vfl_i128 share = share_of(h, i);
        memset(row, 0, row_words * sizeof *row);
        vfl_plain_add(row, h->words, share, 0);
        for (size_t lane = 1; lane <= h->own.columns; lane++) {
            const double cell = column_of(h, lane - 1)[i];
            const vfl_i128 product = vfl_share_times(
                share, (uint64_t)vfl_to_fixed(fabs(cell), VFL_FEATURE_BITS), VFL_FEATURE_BITS);
            vfl_plain_add(row + lane / h->lanes * h->words, h->words, cell < 0 ? -product : product,
                          lane_start(h, lane));
        }
    }
    VFL_TRY(vfl_crypt_encrypt(h->own.crypt, h->wire, h->plain, h->words, count, err));
    return vfl_net_send(h->party->net, h->peer, "encrypted-rows", h->wire, count,
                        2 * h->words * sizeof *h->wire, err);
}

/* Multiply some sums by the product of `bases` for each of `sets` sets of the chunk's scalars. */
static vfl_status add_sums(const hessian *h, uint64_t *sums, const uint64_t *bases, size_t width,
                           size_t sets, vfl_scalars scalars, vfl_error *err)
{
    VFL_TRY(vfl_crypt_combine(h->other.crypt, h->chunk.first == 0 ? sums : h->part, bases,
                              h->chunk.count, width, sets, scalars, h, err));
    return h->chunk.first == 0 ? VFL_OK
                               : vfl_crypt_add(h->other.crypt, sums, h->part, sets * width, err);
}

/* Add our shares to the other's, which are kept, and those to the marks' sums. */
static vfl_status add_marked_weights(hessian *h, vfl_error *err)
{
    const size_t wide = 2 * h->words;
    vfl_i128 *shares = (vfl_i128 *)h->plain;

    for (size_t first = 0; first < h->chunk.count; first += h->step) {
        const size_t count = vfl_min(h->step, h->chunk.count - first);
        for (size_t i = 0; i < count; i++)
            shares[i] = share_of(h, first + i);
        VFL_TRY(vfl_crypt_encrypt(h->other.crypt, h->wire, h->plain, 2, count, err));
        VFL_TRY(vfl_crypt_add(h->other.crypt, h->kept + first * wide, h->wire, count, err));
    }
    return vfl_marked_sums_add_weights(&h->marked, h->kept, chunk_rows(h), err);
}

/* Where the sums for the pairs of our columns start. */
static uint64_t *pair_sums(const hessian *h)
{
    return h->sums + h->own.columns * h->other.width * 2 * h->words;
}

/* Leave the other's sums in h->sums, those for pairs with twice VFL_FEATURE_BITS. */
static vfl_status finish_sums(const hessian *h, vfl_error *err)
{
    if (h->marked.indicators != NULL)
        return vfl_marked_sums_finish(h->sums, &h->marked, err);
    if (h->own.pairs == 0)
        return VFL_OK;
    for (size_t pair = 0; pair < h->own.pairs; pair++)
        h->plain[pair] = UINT64_C(1) << VFL_FEATURE_BITS;
    return vfl_crypt_multiply(h->other.crypt, pair_sums(h), h->plain, VFL_FEATURE_BITS + 1,
                              h->own.pairs, err);
}

/* The pairs of columns are many, and are cheaper over many rows. So the ciphertexts that have the
 * other's shares are kept until there are enough. */
static vfl_status raise_rows(hessian *h, vfl_error *err)
{
    const size_t wide = 2 * h->words, width = h->other.width, rows = h->chunk.count;
    const size_t end = h->chunk.first + rows;

    VFL_TRY(vfl_net_receive(h->party->net, h->peer, "encrypted-rows", h->wire, rows * width,
                            wide * sizeof *h->wire, err));
    if (h->marked.indicators != NULL)
        VFL_TRY(vfl_marked_sums_add_rows(&h->marked, h->wire, chunk_rows(h), err));
    else
        VFL_TRY(add_sums(h, h->sums, h->wire, width, h->own.columns, write_column, err));
    if (h->own.pairs == 0)
        return VFL_OK;
#pragma omp parallel for if (rows > PARALLEL)
    for (size_t i = 0; i < rows; i++)
        memcpy(h->kept + (h->kept_rows + i) * wide, h->wire + i * width * wide,
               wide * sizeof *h->wire);
    h->kept_rows += rows;
    if (h->kept_rows + rows <= KEPT_ROWS && end < h->task->rows.span.count)
        return VFL_OK;
    h->chunk = (vfl_span){end - h->kept_rows, h->kept_rows};
    h->kept_rows = 0;
    if (h->marked.indicators != NULL)
        return add_marked_weights(h, err);
    return add_sums(h, pair_sums(h), h->kept, 1, h->own.pairs, write_products, err);
}

/* Add the lanes of h->plain to the entries, as the sender of the rows, or take them off. */
static void cut_lanes(const hessian *h, const side *sender, const side *raiser)
{
    const vfl_u128 sign = sender == &h->own ? 1 : ~(vfl_u128)0;
    const uint64_t *plain = h->plain;

    for (size_t j = 0; j < raiser->columns; j++, plain += sender->width * h->words)
        for (size_t lane = 1; lane <= sender->columns; lane++)
            *entry_at(h, raiser->first + j, sender->first + lane - 1) +=
                sign * vfl_plain_bits(plain + lane / h->lanes * h->words, h->words,
                                      lane_start(h, lane) + DROPPED_BITS);
    for (size_t j = 0; j < raiser->columns && raiser->pairs > 0; j++)
        for (size_t k = 0; k <= j; k++, plain += h->words)
            *entry_at(h, raiser->first + j, raiser->first + k) +=
                sign * vfl_plain_bits(plain, h->words, VFL_FEATURE_BITS + DROPPED_BITS);
}

static vfl_status split_sums(const hessian *h, vfl_error *err)
{
    const size_t bytes = 2 * h->words * sizeof *h->sums;
    const size_t given = sum_count(&h->other, &h->own), taken = sum_count(&h->own, &h->other);

    if (given > 0) {
        VFL_TRY(vfl_crypt_mask(h->other.crypt, h->sums, h->plain, given, err));
        VFL_TRY(vfl_net_send(h->party->net, h->peer, "masked-hessian", h->sums, given, bytes, err));
        cut_lanes(h, &h->other, &h->own);
    }
    if (taken > 0) {
        VFL_TRY(
            vfl_net_receive(h->party->net, h->peer, "masked-hessian", h->sums, taken, bytes, err));
        VFL_TRY(vfl_crypt_decrypt(h->own.crypt, h->plain, h->sums, taken, err));
        cut_lanes(h, &h->own, &h->other);
    }
    /* An entry is far narrower than its lane, so these add up to it as integers. */
    for (size_t j = 0; j < h->size; j++)
        for (size_t k = 0; k <= j; k++)
            h->entries[j * h->size + k] = h->entries[k * h->size + j] = (vfl_u128)vfl_share_narrow(
                (vfl_i128)h->entries[j * h->size + k], h->lane_bits - DROPPED_BITS);
    return VFL_OK;
}

static vfl_status share_entries(hessian *h, vfl_arena *arena, vfl_error *err)
{
    const size_t rows = h->task->rows.span.count, widest = vfl_max(h->own.width, h->other.width);
    const size_t step = h->step = vfl_min(rows, vfl_max(1, CHUNK_CIPHERTEXTS / widest));
    const size_t sums = vfl_max(sum_count(&h->own, &h->other), sum_count(&h->other, &h->own));

    h->plain = VFL_NEW(arena, uint64_t, (vfl_max(step * widest, sums) * h->words));
    h->wire = VFL_NEW(arena, uint64_t, (step * widest * 2 * h->words));
    h->sums = VFL_NEW(arena, uint64_t, (sums * 2 * h->words));
    h->kept =
        VFL_NEW(arena, uint64_t, (h->own.pairs > 0 ? vfl_min(rows, KEPT_ROWS) * 2 * h->words : 0));
    h->part = VFL_NEW(arena, uint64_t, (sums * 2 * h->words));
    VFL_TRY(vfl_arena_check(arena, err));
    if (h->other.width > 0 && h->task->indicators != NULL)
        VFL_TRY(vfl_marked_sums_open(&h->marked, arena, h->other.crypt, h->task->indicators,
                                     h->other.width, err));
    /* Each party's next chunk travels while it raises the other's last. */
    for (size_t first = 0; first < rows + step; first += step) {
        h->chunk = (vfl_span){first, vfl_min(step, rows - vfl_min(first, rows))};
        if (first < rows && sum_count(&h->own, &h->other) > 0)
            VFL_TRY(send_rows(h, err));
        if (h->marked.indicators == NULL || !h->task->weighted)
            add_own_block(h);
        if (first == 0 || sum_count(&h->other, &h->own) == 0)
            continue;
        h->chunk = (vfl_span){first - step, vfl_min(step, rows - (first - step))};
        VFL_TRY(raise_rows(h, err));
    }
    VFL_TRY(finish_sums(h, err));
    return split_sums(h, err);
}

vfl_status vfl_two_party_hessian(vfl_shared_matrix *out, const vfl_hessian_task *task,
                                 vfl_error *err)
{
    const vfl_design *design = task->design;
    vfl_party *party = design->party;
    const bool bounded = design->layout != NULL && design->layout->bounded;
    const unsigned row_bits = (unsigned)ilogb((double)task->rows.span.count) + 1;
    hessian h = {.task = task,
                 .party = party,
                 .peer = vfl_other_end(party, party->self),
                 .size = out->size,
                 .words = vfl_cipher_words(party) / 2,
                 .share_bits = VFL_SHARE_BITS + SPARE_BITS + (bounded ? 0 : UNBOUNDED_BITS),
                 .entries = out->entries};
    vfl_arena arena = {0};

    h.lane_bits =
        (unsigned)vfl_min(h.share_bits + VFL_FEATURE_BITS + row_bits + 4, DROPPED_BITS + 128);
    h.lanes = (party->job->key_bits - SPARE_BITS - 2 * VFL_FEATURE_BITS) / h.lane_bits;
    for (size_t owner = VFL_GUEST; owner <= VFL_FIRST_HOST; owner++) {
        side *s = owner == party->self ? &h.own : &h.other;
        s->first = vfl_columns_before(design, owner);
        s->columns = design->blocks[owner].columns;
        s->width = task->weighted || owner == VFL_GUEST ? vfl_ceil_div(s->columns + 1, h.lanes) : 0;
        s->pairs = task->weighted ? vfl_triangle(s->columns) : 0;
        VFL_TRY(vfl_key_of(&s->crypt, party, owner, 0, err));
    }
    out->fraction_bits = ENTRY_BITS;
    const vfl_status status = share_entries(&h, &arena, err);
    vfl_arena_free(&arena);
    return status;
}
