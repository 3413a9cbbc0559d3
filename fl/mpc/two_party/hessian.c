/* Curvature between two parties.
 *
 * For the solver, the guest gets the Gram matrix, with the host's columns in its secret basis: the
 * block between the parties is a product on the held features.
 *
 * For standard errors, each block of U'VU is summed under one party's key and split into shares.
 * The host then has the whole matrix under the guest's key, and turns it by a secret rotation. The
 * guest decrypts and inverts that, and so sees only its spectrum. */
#include "fl/mpc/two_party/two_party.h"

#include "core/dense/blas.h"
#include "core/paillier/lanes.h"
#include "core/paillier/number.h"
#include "core/solver/basis.h"
#include "core/solver/vector.h"
#include "fl/mpc/inverse.h"

#include <sodium.h>
#include <string.h>

#define HOST VFL_FIRST_HOST
#define GRAM_BITS 28 /* of the host's columns, as exponents */
#define CHUNK_CIPHERTEXTS ((size_t)1 << 17)
#define OFFSET_BITS 113 /* exponents cannot be negative, so shares are moved up by 2^this */
#define SUM_BITS (VFL_SHARE_BITS + 2 * VFL_FEATURE_BITS)
#define ENTRY_BITS 36 /* fractional, once the sums are shared */
#define MASK_BITS (SUM_BITS - ENTRY_BITS + 126)
#define LANE_BITS (MASK_BITS + 2)
#define ROTATION_BITS 48

static void own_gram(double *out, const double *u, size_t size, size_t rows, const double *penalty)
{
    memcpy(out, penalty, size * size * sizeof *out);
    if (size > 0)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)size, (int)size, (int)rows, 1, u,
                    (int)rows, u, (int)rows, 1, out, (int)size);
}

/* The guest's leader gets X'u for each of the host's columns u. The host's have been rounded to
 * multiples of unit / 2^GRAM_BITS. */
static vfl_status cross_gram(const vfl_curving *task, vfl_arena *arena, double *sums,
                             const double *u, double unit, vfl_error *err)
{
    vfl_layout *layout = task->layout;
    const uint64_t *columns = layout->binding.columns;
    const vfl_span span = task->rows.span;
    const size_t own = columns[layout->party->self];
    vfl_multiplying product = {
        task->rows, .from = HOST,
        .shares =
            VFL_NEW(arena, vfl_i128, (vfl_min(layout->capacity, columns[HOST]) * span.count))};

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t first = 0; first < columns[HOST]; first += product.lanes) {
        product.lanes = vfl_min(layout->capacity, columns[HOST] - first);
        product.out = sums + first * own;
        for (size_t at = 0; at < product.lanes * span.count && layout->party->self == HOST; at++)
            product.shares[at] = vfl_to_fixed(
                u[(first + at / span.count) * task->rows.x->rows + span.first + at % span.count] /
                    unit,
                VFL_SHARE_BITS);
        VFL_TRY(layout->ops->multiply(layout, &product, err));
    }
    return VFL_OK;
}

static vfl_status find_gram(const vfl_curving *task, vfl_arena *arena, double *out, vfl_error *err)
{
    vfl_party *party = task->layout->party;
    const uint64_t *columns = task->layout->binding.columns;
    const size_t own = columns[party->self], guests = columns[VFL_GUEST], hosts = columns[HOST],
                 size = guests + hosts, rows = task->rows.x->rows;
    const bool host = party->self == HOST;
    double *u = VFL_NEW(arena, double, (host ? own * rows : 0)),
           *sums = VFL_NEW(arena, double, (hosts * own));
    double *blocks[] = {VFL_NEW(arena, double, (guests * guests)),
                        VFL_NEW(arena, double, (hosts * hosts + 1))};

    VFL_TRY(vfl_arena_check(arena, err));
    double *unit = blocks[1] + hosts * hosts;
    *unit = host ? exp2(2 * ceil(log2(fmax(vfl_norm_max(task->u, own * rows), 1)) / 2)) : 0;
    for (size_t at = 0; at < own * rows && host; at++)
        u[at] = rint(task->u[at] / *unit * (1 << GRAM_BITS)) / (1 << GRAM_BITS) * *unit;
    VFL_TRY(cross_gram(task, arena, sums, u, *unit, err));
    if (!party->leader)
        return VFL_OK;
    own_gram(blocks[host], host ? u : task->u, own, rows, task->penalty);
    VFL_TRY(vfl_hand_over(party, HOST, VFL_GUEST, "hidden-gram", blocks[1], hosts * hosts + 1,
                          sizeof *unit, err));
    for (size_t j = 0; j < size && !host; j++) {
        for (size_t k = 0; k <= j; k++)
            out[j * size + k] = out[k * size + j] =
                j < guests    ? blocks[0][j * guests + k]
                : k >= guests ? blocks[1][(j - guests) * hosts + k - guests]
                              : *unit * vfl_dot(task->axes + k * guests,
                                                sums + (j - guests) * guests, guests);
    }
    return VFL_OK;
}

vfl_status vfl_pair_curvature(const vfl_curving *task, double *out, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = find_gram(task, &arena, out, err);

    vfl_arena_free(&arena);
    return status;
}

/* One block of the Hessian: the sum over rows of v a b', under the key of a's owner. Between the
 * parties, a and b are their columns. For the other's own block, a is 1, and b its products of two
 * columns. */
typedef struct {
    const vfl_curving *task;
    vfl_party *party;
    vfl_crypt *crypt;
    size_t owner;
    bool diagonal;
    size_t lanes, capacity, width,
        sets;           /* a's columns, in each and how many plaintexts; b's columns */
    size_t first, rows; /* of this chunk, within the shard's */
} block;

static const double *column_of(const block *b, size_t j)
{
    return b->task->u + j * b->task->rows.x->rows + b->task->rows.span.first + b->first;
}

/* Entry number `index` of a lower triangle. */
static void locate(size_t *j, size_t *k, size_t index)
{
    for (*j = 0, *k = index; *k > *j; ++*j)
        *k -= *j + 1;
}

static void others_column(const void *context, vfl_i128 *out, size_t set)
{
    const block *b = context;
    size_t j = set, k = set;

    if (b->diagonal)
        locate(&j, &k, set);
    for (size_t i = 0; i < b->rows; i++)
        out[i] = vfl_to_fixed(column_of(b, j)[i] * (b->diagonal ? column_of(b, k)[i] : 1),
                              VFL_FEATURE_BITS);
}

/* a, and then a times our share less the offset. */
static void pack_rows(const block *b, uint64_t *plain)
{
    const size_t words = vfl_crypt_key(b->crypt)->words, count = b->rows * b->width;

    memset(plain, 0, count * words * sizeof *plain);
#pragma omp parallel for
    for (size_t at = 0; at < count; at++) {
        const size_t i = at / b->width, first = at % b->width * b->capacity;
        const vfl_i128 share = b->task->shares[b->first + i] - ((vfl_i128)1 << OFFSET_BITS);
        uint64_t share_words[2];
        mpz_t value;
        mpz_t factor;
        for (size_t l = first; l < vfl_min(b->lanes, first + b->capacity); l++)
            vfl_plain_add(plain + at * words, words,
                          vfl_to_fixed(b->diagonal ? 1 : column_of(b, l)[i], VFL_FEATURE_BITS),
                          (l - first) * LANE_BITS);
        memcpy(share_words, &share, sizeof share);
        mpz_inits(value, factor, NULL);
        vfl_number_read_signed(value, plain + at * words, words);
        vfl_number_read_signed(factor, share_words, 2);
        mpz_mul(value, value, factor);
        vfl_plain_from_residue(plain + (count + at) * words, value, vfl_crypt_key(b->crypt));
        mpz_clears(value, factor, NULL);
    }
}

static vfl_status sum_chunk(const block *b, uint64_t *sums, uint64_t *plain, uint64_t *wire,
                            vfl_error *err)
{
    const size_t words = vfl_cipher_words(b->party), count = b->rows * b->width;
    const bool owns = b->party->self == b->owner;

    if (owns) {
        pack_rows(b, plain);
        VFL_TRY(vfl_crypt_encrypt(b->crypt, wire, plain, words / 2, 2 * count, err));
    }
    VFL_TRY(vfl_hand_over(b->party, b->owner, vfl_partner_of(b->owner), "encrypted-rows", wire,
                          2 * count, words * sizeof *wire, err));
    if (owns)
        return VFL_OK;
    for (size_t at = 0; at < count; at++) {
        const vfl_i128 exponent =
            b->task->shares[b->first + at / b->width] + ((vfl_i128)1 << OFFSET_BITS);
        memcpy(plain + 2 * at, &exponent, sizeof exponent);
    }
    VFL_TRY(vfl_crypt_multiply(b->crypt, wire, plain, OFFSET_BITS + 1, count, err));
    VFL_TRY(vfl_crypt_add(b->crypt, wire, wire + count * words, count, err));
    uint64_t *part = b->first == 0 ? sums : sums + b->sets * b->width * words;
    VFL_TRY(
        vfl_crypt_combine(b->crypt, part, wire, b->rows, b->width, b->sets, others_column, b, err));
    return b->first == 0 ? VFL_OK : vfl_crypt_add(b->crypt, sums, part, b->sets * b->width, err);
}

/* The other party adds a wide mask to each lane, and keeps its negative as its share. */
static vfl_status split_sums(const block *b, vfl_i128 *entries, size_t size, uint64_t *sums,
                             uint64_t *plain, vfl_error *err)
{
    const size_t words = vfl_cipher_words(b->party) / 2, count = b->sets * b->width,
                 guests = b->task->layout->binding.columns[VFL_GUEST];
    const bool owns = b->party->self == b->owner;
    const size_t offset = b->owner == VFL_GUEST ? guests : 0;
    mpz_t value;

    memset(plain, 0, count * words * sizeof *plain);
    for (size_t at = 0; at < count * b->capacity && !owns; at++) {
        vfl_u128 mask[2];
        randombytes_buf(mask, sizeof mask);
        const size_t shift = at % b->capacity * LANE_BITS;
        vfl_plain_add(plain + at / b->capacity * words, words,
                      (vfl_i128)(mask[0] >> (128 - (SUM_BITS - ENTRY_BITS))), shift);
        vfl_plain_add(plain + at / b->capacity * words, words,
                      (vfl_i128)(mask[1] >> 2 | (vfl_u128)1 << 125), shift + SUM_BITS - ENTRY_BITS);
    }
    if (!owns)
        VFL_TRY(vfl_crypt_seal(b->crypt, sums, plain, count, err));
    VFL_TRY(vfl_hand_over(b->party, vfl_partner_of(b->owner), b->owner, "masked-hessian", sums,
                          count, 2 * words * sizeof *sums, err));
    if (owns)
        VFL_TRY(vfl_crypt_decrypt(b->crypt, plain, sums, count, err));
    mpz_init(value);
    for (size_t at = 0; at < b->sets * b->lanes; at++) {
        const size_t set = at / b->lanes, lane = at % b->lanes;
        size_t j = set, k = lane;
        uint64_t low[2];
        vfl_number_read(value, plain + (set * b->width + lane / b->capacity) * words, words);
        mpz_fdiv_q_2exp(value, value, lane % b->capacity * LANE_BITS + SUM_BITS - ENTRY_BITS);
        vfl_number_write(low, 2, value);
        if (b->diagonal)
            locate(&j, &k, set);
        k += b->diagonal ? offset : 0;
        const vfl_i128 share = (vfl_i128)((vfl_u128)low[1] << 64 | low[0]);
        entries[(j + offset) * size + k] = entries[k * size + j + offset] = owns ? share : -share;
    }
    mpz_clear(value);
    return VFL_OK;
}

static vfl_status share_block(const vfl_curving *task, vfl_arena *arena, vfl_i128 *entries,
                              size_t owner, bool diagonal, vfl_error *err)
{
    vfl_party *party = task->layout->party;
    const uint64_t *columns = task->layout->binding.columns;
    const size_t others = columns[vfl_partner_of(owner)], words = vfl_cipher_words(party),
                 rows = task->rows.span.count;
    block b = {task,
               party,
               NULL,
               owner,
               diagonal,
               diagonal ? 1 : columns[owner],
               .sets = diagonal ? others * (others + 1) / 2 : others};

    if (b.sets == 0)
        return VFL_OK;
    b.capacity = vfl_min(b.lanes, (party->job->key_bits - 2) / LANE_BITS);
    b.width = vfl_ceil_div(b.lanes, b.capacity);
    const size_t step = vfl_min(rows, vfl_max(1, CHUNK_CIPHERTEXTS / b.width));
    uint64_t *sums = VFL_NEW(arena, uint64_t, (2 * b.sets * b.width * words)),
             *wire = VFL_NEW(arena, uint64_t, (2 * step * b.width * words));
    uint64_t *plain = VFL_NEW(arena, uint64_t, (vfl_max(step, b.sets) * b.width * words));
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_key_of(&b.crypt, party, owner, 0, err));
    for (; b.first < rows; b.first += step) {
        b.rows = vfl_min(step, rows - b.first);
        VFL_TRY(sum_chunk(&b, sums, plain, wire, err));
    }
    if (party->self != owner)
        VFL_TRY(vfl_crypt_gather(b.crypt, sums, b.sets * b.width, err));
    return party->leader
               ? split_sums(&b, entries, columns[VFL_GUEST] + columns[HOST], sums, plain, err)
               : VFL_OK;
}

typedef struct {
    vfl_party *party;
    vfl_crypt *crypt; /* the guest's */
    vfl_arena *arena;
    size_t size;
    double *rotation; /* the host's; row s is the new axis s */
} turning;

static void rotation_row(const void *context, vfl_i128 *out, size_t set)
{
    const turning *t = context;

    for (size_t i = 0; i < t->size; i++)
        out[i] = vfl_to_fixed(t->rotation[set * t->size + i], ROTATION_BITS);
}

/* Both have shares of `size` rows of `width` integers. The guest gets them rotated, and if they are
 * a matrix rotated on both sides. Noise at their own last place hides the rotation's digits. */
static vfl_status rotate(const turning *t, double *out, const vfl_i128 *shares, size_t width,
                         vfl_error *err)
{
    const size_t size = t->size, count = size * width, words = vfl_cipher_words(t->party),
                 turns = width > 1 ? 2 : 1;
    const size_t wanted = width > 1 ? size * (size + 1) / 2 : size;
    uint64_t *a = VFL_NEW(t->arena, uint64_t, (count * words)),
             *b = VFL_NEW(t->arena, uint64_t, (count * words));
    uint64_t *plain = VFL_NEW(t->arena, uint64_t, (wanted * words / 2));

    VFL_TRY(vfl_arena_check(t->arena, err));
    VFL_TRY(vfl_crypt_encrypt(t->crypt, a, (const uint64_t *)shares, 2, count, err));
    VFL_TRY(vfl_hand_over(t->party, VFL_GUEST, HOST, "encrypted-hessian",
                          t->party->self == HOST ? b : a, count, words * sizeof *a, err));
    if (t->party->self == HOST) {
        VFL_TRY(vfl_crypt_add(t->crypt, a, b, count, err));
        for (size_t turn = 0; turn < turns; turn++) {
            VFL_TRY(vfl_crypt_combine(t->crypt, b, a, size, width, size, rotation_row, t, err));
            for (size_t at = 0; at < count; at++)
                memcpy(a + (at % width * size + at / width) * words, b + at * words,
                       words * sizeof *a);
        }
        for (size_t at = 0, j = 0, k = at; at < wanted; at++, k = at) {
            if (width > 1)
                locate(&j, &k, at);
            memcpy(b + at * words, a + (j * size + k) * words, words * sizeof *a);
            randombytes_buf(plain + at * words / 2, turns * ROTATION_BITS / 8);
        }
        VFL_TRY(vfl_crypt_seal(t->crypt, b, plain, wanted, err));
    }
    VFL_TRY(vfl_hand_over(t->party, HOST, VFL_GUEST, "rotated-hessian", b, wanted,
                          words * sizeof *b, err));
    if (t->party->self == HOST)
        return VFL_OK;
    VFL_TRY(vfl_crypt_decrypt(t->crypt, plain, b, wanted, err));
    for (size_t at = 0, j = 0, k = at; at < wanted; at++, k = at) {
        if (width > 1)
            locate(&j, &k, at);
        out[j * size + k] = out[k * width + j] = vfl_crypt_number(
            t->crypt, plain + at * words / 2, ENTRY_BITS + (int)turns * ROTATION_BITS);
    }
    return VFL_OK;
}

/* The host turns the queries too: the guest's are its own columns. */
static void turn_queries(const turning *t, double *out, const double *hosts, size_t guests)
{
    const size_t size = t->size, own = size - guests;

    for (size_t j = 0; j < size; j++)
        for (size_t s = 0; s < size; s++)
            out[j * size + s] = j < guests ? t->rotation[s * size + j]
                                           : vfl_dot(t->rotation + s * size + guests,
                                                     hosts + (j - guests) * own, own);
}

/* The clusters' gradients are squared, and turned as the Hessian was. */
static vfl_status make_sandwich(vfl_inverse *inverse, const turning *t, const vfl_inverting *asked,
                                vfl_i128 *entries, double *meat, vfl_error *err)
{
    memset(entries, 0, t->size * t->size * sizeof *entries);
    VFL_TRY(vfl_pair_square((vfl_u128 *)entries, t->party, t->arena, asked, t->size, err));
    for (size_t at = 0; at < t->size * t->size; at++)
        entries[at] >>= 2 * VFL_FEATURE_BITS - ENTRY_BITS;
    VFL_TRY(rotate(t, meat, entries, t->size, err));
    return t->party->self == VFL_GUEST ? vfl_inverse_sandwich(inverse, t->arena, meat, err)
                                       : VFL_OK;
}

static vfl_status invert_shares(const vfl_curving *task, vfl_arena *arena, vfl_i128 *entries,
                                vfl_inverting *asked, vfl_error *err)
{
    vfl_party *party = task->layout->party;
    const uint64_t *columns = task->layout->binding.columns;
    const size_t guests = columns[VFL_GUEST], size = guests + columns[HOST],
                 own = columns[party->self], offset = vfl_columns_before(columns, party->self);
    turning t = {party, NULL, arena, size, VFL_NEW(arena, double, (size * size))};
    double *matrix = VFL_NEW(arena, double, (size * size)),
           *centring = VFL_NEW(arena, double, size);
    vfl_inverse inverse = {.size = size};

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_key_of(&t.crypt, party, VFL_GUEST, 0, err));
    if (party->self == HOST)
        VFL_TRY(vfl_random_rotation(t.rotation, arena, size, err));
    for (size_t at = 0; at < own * own; at++)
        entries[(offset + at / own) * size + offset + at % own] +=
            vfl_to_fixed(task->penalty[at], ENTRY_BITS);
    VFL_TRY(rotate(&t, matrix, entries, size, err));
    VFL_TRY(vfl_inverse_find(&inverse, arena, party, matrix, task->layout->binding.rows, err));
    asked->rank = inverse.rank;
    if (asked->clusters > 0)
        VFL_TRY(make_sandwich(&inverse, &t, asked, entries, matrix, err));

    if (party->self == HOST)
        turn_queries(&t, matrix, asked->queries, guests);
    VFL_TRY(vfl_inverse_ask(&inverse, party, t.crypt, (vfl_span){0, size},
                            (vfl_asking){HOST, VFL_GUEST, guests, matrix}, asked->variances, err));
    VFL_TRY(vfl_inverse_ask(&inverse, party, t.crypt, (vfl_span){0, size},
                            (vfl_asking){HOST, HOST, size - guests, matrix + guests * size},
                            asked->variances, err));
    for (size_t j = 0; j < size; j++)
        entries[j] = j - offset < own ? vfl_to_fixed(asked->centring[j - offset], ENTRY_BITS) : 0;
    VFL_TRY(rotate(&t, centring, entries, 1, err));
    if (party->self == VFL_GUEST)
        asked->variances[guests] = vfl_inverse_variance(&inverse, centring);
    return VFL_OK;
}

vfl_status vfl_pair_variances(const vfl_curving *task, vfl_inverting *asked, vfl_error *err)
{
    const size_t size = vfl_columns_before(task->layout->binding.columns, HOST + 1);
    vfl_arena arena = {0};
    vfl_i128 *entries = VFL_NEW(&arena, vfl_i128, (size * size));
    vfl_status status = vfl_arena_check(&arena, err);

    for (size_t part = 0; part < 3 && status == VFL_OK; part++) {
        vfl_arena scratch = {0};
        status = share_block(task, &scratch, entries, part < 2 ? VFL_GUEST : HOST, part > 0, err);
        vfl_arena_free(&scratch);
    }
    if (status == VFL_OK && task->layout->party->leader)
        status = invert_shares(task, &arena, entries, asked, err);
    vfl_arena_free(&arena);
    return status;
}
