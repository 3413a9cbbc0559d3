#include "core/paillier/packing.h"

#include "core/paillier/fixed_point.h"
#include "core/paillier/number.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define UNIT (1.0 / (1 << VFL_FEATURE_BITS))
#define PLAIN_BITS 12
#define HEADROOM 24     /* bits left above a plaintext's lanes, in which an overflow shows */
#define SPLIT 52        /* a share is multiplied in two parts */
#define BLOCK_ROWS 8192 /* whose products cannot overflow a vfl_i128 */

void vfl_packing_lay_out(vfl_packing *packing, unsigned key_bits)
{
    unsigned used = 0;

    packing->words = key_bits / 64;
    packing->width = packing->lanes > 0;
    for (vfl_packed_column *lane = packing->lane; lane < packing->lane + packing->lanes; lane++) {
        if (used + lane->bits + HEADROOM > key_bits) {
            packing->width++;
            used = 0;
        }
        lane->plaintext = packing->width - 1;
        lane->shift = used;
        used += lane->bits;
    }
}

static unsigned bits_for(double total, unsigned residual_bits)
{
    return (unsigned)ilogb(fmax(total, 1)) + 2 + residual_bits;
}

vfl_status vfl_packing_fit(vfl_packing *out, vfl_arena *arena, const vfl_matrix *x,
                           unsigned residual_bits, unsigned key_bits, vfl_error *err)
{
    const size_t columns = vfl_matrix_columns(x);

    *out = (vfl_packing){.columns = columns,
                         .lanes = columns + (columns > 0),
                         .lane = VFL_NEW(arena, vfl_packed_column, columns + 1)};
    VFL_TRY(vfl_arena_check(arena, err));
#pragma omp parallel for schedule(dynamic)
    for (size_t j = 0; j < columns; j++) {
        const bool dense = j < x->dense_columns;
        const size_t *start = dense ? NULL : x->start + (j - x->dense_columns);
        const double *values = dense ? x->dense + j * x->rows : x->value + start[0];
        const size_t count = dense ? x->rows : start[1] - start[0];
        bool alike = !dense && count > 0 && values[0] != 0;
        double total = 0;
        for (size_t i = 0; i < count; i++) {
            total += fabs(values[i]);
            alike &= values[i] == values[0];
        }
        out->lane[j].unit = alike ? values[0] : UNIT;
        out->lane[j].bits = bits_for(total / fabs(out->lane[j].unit), residual_bits);
    }
    out->lane[columns] =
        (vfl_packed_column){.unit = 1, .bits = bits_for((double)x->rows, residual_bits)};
    vfl_packing_lay_out(out, key_bits);
    return VFL_OK;
}

vfl_status vfl_packing_plain(vfl_packing *out, vfl_arena *arena, size_t rows, size_t columns,
                             unsigned residual_bits, unsigned key_bits, vfl_error *err)
{
    *out = (vfl_packing){
        .columns = columns, .lanes = columns, .lane = VFL_NEW(arena, vfl_packed_column, columns)};
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t j = 0; j < columns; j++)
        out->lane[j] = (vfl_packed_column){
            .unit = UNIT, .bits = bits_for((double)rows / UNIT, residual_bits + PLAIN_BITS)};
    vfl_packing_lay_out(out, key_bits);
    return VFL_OK;
}

/* A lane's integers on some rows, no more than BLOCK_ROWS, leaving out those that are not stored.
 */
typedef struct {
    size_t count;
    uint32_t row[BLOCK_ROWS]; /* from the first */
    int64_t code[BLOCK_ROWS];
} codes;

static void find_codes(codes *out, const vfl_packing *packing, const vfl_matrix *x, size_t j,
                       size_t first, size_t count)
{
    const double unit = packing->lane[j].unit;
    const size_t k = j - x->dense_columns;
    const bool sparse = j >= x->dense_columns && j < packing->columns;
    const bool centred = sparse && packing->lanes == packing->columns;

    out->count = sparse && !centred ? 0 : count;
    for (size_t i = 0; i < out->count; i++) {
        out->row[i] = (uint32_t)i;
        out->code[i] =
            j == packing->columns
                ? 1
                : (int64_t)((sparse ? -x->centre[k] : x->dense[j * x->rows + first + i]) / UNIT);
    }
    for (size_t at = sparse ? vfl_matrix_seek(x, k, first) : 0;
         sparse && at < x->start[k + 1] && x->row[at] < first + count; at++) {
        const int64_t code = (int64_t)(x->value[at] / unit);
        if (centred) {
            out->code[x->row[at] - first] += code;
        } else {
            out->row[out->count] = (uint32_t)(x->row[at] - first);
            out->code[out->count++] = code;
        }
    }
}

/* Negative numbers go apart, so that nothing is carried until the plaintext is finished. */
static void place(uint64_t *plain, uint64_t *borrows, const vfl_packed_column *lane, int64_t code)
{
    const vfl_u128 size = (vfl_u128)llabs(code) << lane->shift % 64;
    uint64_t *words = (code < 0 ? borrows : plain) + lane->shift / 64;

    words[0] |= (uint64_t)size;
    if (size >> 64 != 0)
        words[1] |= (uint64_t)(size >> 64);
}

void vfl_packing_rows(const vfl_packing *packing, uint64_t *plain, const vfl_matrix *x,
                      size_t first, size_t count)
{
    enum {
        ROWS = 64
    };
    const size_t words = packing->words, stride = packing->width * words;

#pragma omp parallel for schedule(dynamic, 4)
    for (size_t start = 0; start < count; start += ROWS) {
        const size_t rows = vfl_min(ROWS, count - start);
        uint64_t borrows[ROWS][VFL_MAX_KEY_WORDS];
        codes found;
        memset(plain + start * stride, 0, rows * stride * sizeof *plain);
        for (size_t j = 0, p = 0; p < packing->width; p++) {
            uint64_t *own = plain + start * stride + p * words;
            memset(borrows, 0, sizeof borrows);
            for (; j < packing->lanes && packing->lane[j].plaintext == p; j++) {
                find_codes(&found, packing, x, j, first + start, rows);
                for (size_t at = 0; at < found.count; at++)
                    place(own + found.row[at] * stride, borrows[found.row[at]], &packing->lane[j],
                          found.code[at]);
            }
            for (size_t i = 0; i < rows; i++)
                mpn_sub_n(own + i * stride, own + i * stride, borrows[i], (mp_size_t)words);
        }
    }
}

/* Add a signed integer of some words to the plaintext that is being made, and write that after its
 * last lane. */
static void put_lane(const vfl_packing *packing, uint64_t *plain, mpz_t total, size_t j,
                     const uint64_t *words, size_t count, const vfl_public_key *key)
{
    mpz_t value;

    mpz_init(value);
    vfl_number_read_signed(value, words, count);
    mpz_mul_2exp(value, value, packing->lane[j].shift);
    mpz_add(total, total, value);
    mpz_clear(value);
    if (j + 1 == packing->lanes || packing->lane[j + 1].shift == 0) {
        vfl_plain_from_residue(plain + packing->lane[j].plaintext * key->words, total, key);
        mpz_set_ui(total, 0);
    }
}

void vfl_packing_values(const vfl_packing *packing, uint64_t *plain, const vfl_i128 *values,
                        const vfl_public_key *key)
{
    mpz_t total;

    mpz_init(total);
    for (size_t j = 0; j < packing->lanes; j++) {
        uint64_t words[2];
        memcpy(words, &values[j], sizeof words);
        put_lane(packing, plain, total, j, words, 2, key);
    }
    mpz_clear(total);
}

bool vfl_packing_sum(const vfl_packing *packing, uint64_t *plain, const vfl_matrix *x, size_t first,
                     size_t count, const vfl_i128 *shares, const vfl_public_key *key)
{
    enum {
        SUM_WORDS = 4
    };
    const size_t blocks = vfl_ceil_div(count, BLOCK_ROWS), lanes = packing->lanes;
    vfl_arena arena = {0};
    vfl_i128(*parts)[2] = vfl_arena_alloc(&arena, blocks * lanes, sizeof *parts);
    mpz_t total;

    if (parts == NULL)
        return false;
#pragma omp parallel for schedule(dynamic, 8)
    for (size_t at = 0; at < blocks * lanes; at++) {
        const size_t start = at / lanes * BLOCK_ROWS;
        vfl_i128 low = 0, high = 0;
        codes found;
        find_codes(&found, packing, x, at % lanes, first + start,
                   vfl_min(BLOCK_ROWS, count - start));
        for (size_t i = 0; i < found.count; i++) {
            const vfl_i128 share = shares[start + found.row[i]];
            low += (vfl_i128)found.code[i] * (int64_t)((uint64_t)share % (UINT64_C(1) << SPLIT));
            high += (vfl_i128)found.code[i] * (int64_t)(share >> SPLIT);
        }
        parts[at][0] = low;
        parts[at][1] = high;
    }
    mpz_init(total);
    for (size_t j = 0; j < lanes; j++) {
        uint64_t sum[SUM_WORDS] = {0};
        for (size_t block = 0; block < blocks; block++) {
            vfl_plain_add(sum, SUM_WORDS, parts[block * lanes + j][0], 0);
            vfl_plain_add(sum, SUM_WORDS, parts[block * lanes + j][1], SPLIT);
        }
        put_lane(packing, plain, total, j, sum, SUM_WORDS, key);
    }
    mpz_clear(total);
    vfl_arena_free(&arena);
    return true;
}

bool vfl_packing_read(const vfl_packing *packing, double *out, const uint64_t *residues,
                      const uint64_t *more, const vfl_matrix *x, int fraction_bits,
                      const vfl_public_key *key)
{
    uint64_t least[VFL_MAX_KEY_WORDS];
    bool sound = true;
    double ones = 0;
    mpz_t rest;
    mpz_t value;

    mpz_inits(rest, value, NULL);
    for (size_t j = 0; j < packing->lanes; j++) {
        const vfl_packed_column *lane = &packing->lane[j];
        if (lane->shift == 0) {
            sound &= mpz_sgn(rest) == 0;
            vfl_number_read(rest, residues + lane->plaintext * key->words, key->words);
            vfl_number_read_signed(value, more + lane->plaintext * key->words, key->words);
            mpz_add(rest, rest, value);
            vfl_plain_from_residue(least, rest, key);
            vfl_number_read_signed(rest, least, key->words);
        }
        (mpz_tstbit(rest, lane->bits - 1) ? mpz_cdiv_r_2exp : mpz_fdiv_r_2exp)(value, rest,
                                                                               lane->bits);
        mpz_sub(rest, rest, value);
        mpz_fdiv_q_2exp(rest, rest, lane->bits);
        *(j < packing->columns ? &out[j] : &ones) =
            ldexp(mpz_get_d(value), -fraction_bits) * lane->unit;
    }
    sound &= mpz_sgn(rest) == 0;
    for (size_t k = 0; k < x->sparse_columns; k++)
        out[x->dense_columns + k] -= x->centre[k] * ones;
    mpz_clears(rest, value, NULL);
    return sound;
}
