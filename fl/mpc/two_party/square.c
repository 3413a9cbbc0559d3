/* The square of a shared matrix, for a sandwich's middle. Each party squares its own share, and the
 * product of the two shares is found under the guest's key. */
#include "fl/mpc/two_party/two_party.h"

#include "core/paillier/fixed_point.h"
#include "core/paillier/number.h"
#include "fl/mpc/keys.h"

#include <sodium.h>
#include <string.h>

#define LANE_BITS 320 /* a sum of products of two shares is under 2^256 */
#define CHUNK_CIPHERTEXTS ((size_t)1 << 16)

typedef struct {
    vfl_party *party;
    vfl_crypt *crypt;
    vfl_cluster_gradients gradients;
    size_t size, capacity, width, words; /* columns; lanes in, plaintexts of a row; words in one */
    size_t first, rows;
} squaring;

static const vfl_i128 *column_of(const squaring *s, size_t j)
{
    return s->gradients.shares + j * s->gradients.clusters + s->first;
}

static void hosts_column(const void *context, vfl_i128 *out, size_t set)
{
    memcpy(out, column_of(context, set), ((const squaring *)context)->rows * sizeof *out);
}

static vfl_status sum_chunk(const squaring *s, uint64_t *sums, uint64_t *plain, uint64_t *wire,
                            vfl_error *err)
{
    const size_t count = s->rows * s->width, results = s->size * s->width;

    if (s->party->self == VFL_GUEST) {
        memset(plain, 0, count * s->words * sizeof *plain);
        for (size_t at = 0, j = 0; at < s->rows * s->size; j = ++at % s->size)
            vfl_plain_add(plain + (at / s->size * s->width + j / s->capacity) * s->words, s->words,
                          column_of(s, j)[at / s->size], j % s->capacity * LANE_BITS);
        VFL_TRY(vfl_crypt_encrypt(s->crypt, wire, plain, s->words, count, err));
    }
    VFL_TRY(vfl_hand_over(s->party, VFL_GUEST, VFL_FIRST_HOST, "encrypted-clusters", wire, count,
                          2 * s->words * sizeof *wire, err));
    if (s->party->self == VFL_GUEST)
        return VFL_OK;
    uint64_t *part = s->first == 0 ? sums : sums + 2 * results * s->words;
    VFL_TRY(
        vfl_crypt_combine(s->crypt, part, wire, s->rows, s->width, s->size, hosts_column, s, err));
    return s->first == 0 ? VFL_OK : vfl_crypt_add(s->crypt, sums, part, results, err);
}

/* The host masks each lane, and both keep the low bits of what they have. */
static vfl_status split_sums(vfl_u128 *out, const squaring *s, uint64_t *sums, uint64_t *plain,
                             vfl_error *err)
{
    const size_t results = s->size * s->width, lane_words = LANE_BITS / 64;
    const bool guest = s->party->self == VFL_GUEST;

    memset(plain, 0, results * s->words * sizeof *plain);
    for (size_t at = 0; at < results * s->capacity && !guest; at++) {
        uint64_t *lane = plain + at / s->capacity * s->words + at % s->capacity * lane_words;
        randombytes_buf(lane, LANE_BITS / 8);
        lane[lane_words - 1] = lane[lane_words - 1] >> 4 | UINT64_C(1) << 60;
    }
    if (!guest)
        VFL_TRY(vfl_crypt_seal(s->crypt, sums, plain, results, err));
    VFL_TRY(vfl_hand_over(s->party, VFL_FIRST_HOST, VFL_GUEST, "masked-hessian", sums, results,
                          2 * s->words * sizeof *sums, err));
    if (guest)
        VFL_TRY(vfl_crypt_decrypt(s->crypt, plain, sums, results, err));
    for (size_t j = 0; j < s->size; j++)
        for (size_t k = 0; k < s->size; k++) {
            vfl_u128 share = 0;
            memcpy(&share,
                   plain + (j * s->width + k / s->capacity) * s->words +
                       k % s->capacity * lane_words,
                   sizeof share);
            out[j * s->size + k] += guest ? share : -share;
            out[k * s->size + j] += guest ? share : -share;
        }
    return VFL_OK;
}

static vfl_status square(vfl_u128 *out, vfl_party *party, vfl_arena *arena,
                         vfl_cluster_gradients gradients, size_t size, vfl_error *err)
{
    const size_t capacity = party->job->key_bits / LANE_BITS, width = vfl_ceil_div(size, capacity),
                 step = vfl_max(size, vfl_min(gradients.clusters, CHUNK_CIPHERTEXTS / width));
    squaring s = {.party = party,
                  .gradients = gradients,
                  .size = size,
                  .capacity = capacity,
                  .width = width,
                  .words = vfl_cipher_words(party) / 2};
    uint64_t *sums = VFL_NEW(arena, uint64_t, (4 * size * width * s.words)),
             *plain = VFL_NEW(arena, uint64_t, (step * width * s.words)),
             *wire = VFL_NEW(arena, uint64_t, (2 * step * width * s.words));

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_key_of(&s.crypt, party, VFL_GUEST, 0, err));
#pragma omp parallel for
    for (size_t at = 0; at < size * size; at++)
        for (size_t i = 0; i < gradients.clusters; i++)
            out[at] +=
                (vfl_u128)column_of(&s, at / size)[i] * (vfl_u128)column_of(&s, at % size)[i];
    for (; s.first < gradients.clusters; s.first += step) {
        s.rows = vfl_min(step, gradients.clusters - s.first);
        VFL_TRY(sum_chunk(&s, sums, plain, wire, err));
    }
    return split_sums(out, &s, sums, plain, err);
}

vfl_status vfl_two_party_square(vfl_shared_matrix *out, vfl_party *party,
                                vfl_cluster_gradients gradients, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = square(out->entries, party, &arena, gradients, out->size, err);

    out->fraction_bits = 2 * VFL_FEATURE_BITS;
    vfl_arena_free(&arena);
    return status;
}
