/* Shares of U'VU between two parties. Each block is summed under one party's key, and split under
 * masks. */
#include "fl/mpc/two_party/two_party.h"

#include "core/paillier/fixed_point.h"
#include "core/paillier/number.h"
#include "core/solver/vector.h"
#include "fl/mpc/keys.h"

#include <sodium.h>
#include <string.h>

#define HOST VFL_FIRST_HOST
#define CHUNK_CIPHERTEXTS ((size_t)1 << 17)
#define OFFSET_BITS 113 /* exponents cannot be negative, so shares are moved up by 2^this */
#define SUM_BITS (VFL_SHARE_BITS + 2 * VFL_FEATURE_BITS)
#define ENTRY_BITS 36 /* fractional, once the sums are shared */
#define MASK_BITS (SUM_BITS - ENTRY_BITS + 126)
#define LANE_BITS (MASK_BITS + 2)

/* One block of the Hessian: the sum over rows of v a b', under the key of a's owner. Between the
 * parties, a and b are their columns. For the other's own block, a is 1, and b its products of two
 * columns. */
typedef struct {
    const vfl_hessian_task *task;
    vfl_party *party;
    vfl_crypt *crypt;
    size_t owner;
    bool diagonal;
    size_t lanes, capacity, width,
        sets;           /* a's columns, in each and how many plaintexts; b's columns */
    size_t first, rows; /* of this chunk */
} block;

static const double *column_of(const block *b, size_t j)
{
    return b->task->u + j * b->task->rows.x->rows + b->task->rows.span.first + b->first;
}

static void others_column(const void *context, vfl_i128 *out, size_t set)
{
    const block *b = context;
    size_t j = set, k = set;

    if (b->diagonal)
        vfl_triangle_place(&j, &k, set);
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
    VFL_TRY(vfl_hand_over(b->party, b->owner, vfl_other_end(b->party, b->owner), "encrypted-rows",
                          wire, 2 * count, words * sizeof *wire, err));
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
                 guests = b->task->design->blocks[VFL_GUEST].columns;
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
    VFL_TRY(vfl_hand_over(b->party, vfl_other_end(b->party, b->owner), b->owner, "masked-hessian",
                          sums, count, 2 * words * sizeof *sums, err));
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
            vfl_triangle_place(&j, &k, set);
        k += b->diagonal ? offset : 0;
        const vfl_i128 share = (vfl_i128)((vfl_u128)low[1] << 64 | low[0]);
        entries[(j + offset) * size + k] = entries[k * size + j + offset] = owns ? share : -share;
    }
    mpz_clear(value);
    return VFL_OK;
}

static vfl_status share_block(const vfl_hessian_task *task, vfl_arena *arena, vfl_i128 *entries,
                              size_t owner, bool diagonal, vfl_error *err)
{
    vfl_party *party = task->design->party;
    const vfl_block *blocks = task->design->blocks;
    const size_t others = blocks[vfl_other_end(party, owner)].columns,
                 words = vfl_cipher_words(party), rows = task->rows.span.count;
    block b = {.task = task,
               .party = party,
               .owner = owner,
               .diagonal = diagonal,
               .lanes = diagonal ? 1 : blocks[owner].columns,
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
    return split_sums(&b, entries, vfl_design_columns(task->design), sums, plain, err);
}

vfl_status vfl_two_party_hessian(vfl_shared_matrix *out, const vfl_hessian_task *task,
                                 vfl_error *err)
{
    static const struct {
        size_t owner;
        bool diagonal;
    } blocks[] = {{VFL_GUEST, false}, {VFL_GUEST, true}, {HOST, true}};
    vfl_status status = VFL_OK;

    for (size_t k = 0; k < VFL_COUNT(blocks) && status == VFL_OK; k++) {
        vfl_arena arena = {0};
        status = share_block(task, &arena, (vfl_i128 *)out->entries, blocks[k].owner,
                             blocks[k].diagonal, err);
        vfl_arena_free(&arena);
    }
    out->fraction_bits = ENTRY_BITS;
    return status;
}
