#include "core/match/coded_table.h"

#include "core/dense/tile.h"

#include <sodium.h>
#include <string.h>

#define SPARE VFL_CODE_WORDS /* the word of a row */
#define TILE_WORDS (VFL_TABLE_TILE / 64)
#define CHACHA_BLOCK 64 /* bytes */
#define BANDS_AT_ONCE 1024
#define LOOKAHEAD 4 /* bands */

static const uint8_t nonce[crypto_stream_chacha20_NONCEBYTES]; /* each key has one stream */

static vfl_status open_table(vfl_coded_table *table, size_t keys, vfl_error *err)
{
    table->bands.slots = vfl_slots_for(keys);
    table->row_count = table->bands.slots + VFL_TABLE_SUMS;
    uint8_t *room = vfl_arena_alloc(&table->arena, table->row_count + 1, sizeof *table->rows);
    table->seeds = VFL_NEW(&table->arena, vfl_base_seed, (size_t)2 * VFL_CODE_BITS);
    table->code = VFL_NEW(&table->arena, vfl_byte_rows, 1);
    VFL_TRY(vfl_arena_check(&table->arena, err));
    table->rows = (vfl_code_row *)(room + -(uintptr_t)room % sizeof *table->rows);
    vfl_code_make(table->code);
    return VFL_OK;
}

/* Both sides' messages make the salt, so that the guest cannot prepare for it. */
static void set_salt(vfl_bands *bands, const vfl_curve_point *offer, const vfl_curve_point *replies)
{
    crypto_generichash(bands->salt, sizeof bands->salt, (const uint8_t *)replies,
                       VFL_CODE_BITS * sizeof *replies, offer->bytes, sizeof offer->bytes);
}

vfl_status vfl_coded_table_reply(vfl_coded_table *table, vfl_curve_point replies[VFL_CODE_BITS],
                                 size_t keys, const vfl_curve_point *offer, vfl_error *err)
{
    VFL_TRY(open_table(table, keys, err));
    randombytes_buf(&table->secret, sizeof(vfl_coded_row));
    if (!vfl_base_choose(table->seeds, replies, VFL_CODE_BITS, (const uint8_t *)&table->secret,
                         offer))
        return vfl_base_refuse(err);
    set_salt(&table->bands, offer, replies);
    return VFL_OK;
}

static vfl_status solve_in(vfl_coded_table *table, vfl_arena *scratch, vfl_ids keys, vfl_error *err)
{
    const vfl_rows all = vfl_all_rows(scratch, keys.count);
    uint64_t *values = VFL_NEW(scratch, uint64_t, table->row_count);

    VFL_TRY(vfl_arena_check(scratch, err));
    VFL_TRY(vfl_bands_hash(&table->bands, &table->arena, keys, all, err));
    VFL_TRY(vfl_bands_solve(values, &table->bands, err));
    randombytes_buf(values + table->bands.slots, VFL_TABLE_SUMS * sizeof *values);
#pragma omp parallel for
    for (size_t row = 0; row < table->row_count; row++)
        table->rows[row].word[SPARE] = values[row];
    return VFL_OK;
}

vfl_status vfl_coded_table_solve(vfl_coded_table *table, vfl_ids keys,
                                 const vfl_curve_point replies[VFL_CODE_BITS],
                                 const vfl_curve_point *offer, const vfl_scalar *secret,
                                 vfl_error *err)
{
    vfl_arena scratch = {0};

    VFL_TRY(open_table(table, keys.count, err));
    if (!vfl_base_find_seeds(table->seeds, replies, VFL_CODE_BITS, offer, secret))
        return vfl_base_refuse(err);
    set_salt(&table->bands, offer, replies);
    const vfl_status status = solve_in(table, &scratch, keys, err);
    vfl_arena_free(&scratch);
    return status;
}

/* Sending the table */

/* One word of each row in a tile. That of row i is at [i % 64][i / 64]. */
typedef uint64_t tile_words[64][TILE_WORDS];

/* From the streams of 64 seeds, each of which gives one bit of every word. */
VFL_WIDEST_VECTORS static void expand(tile_words out, const vfl_base_seed *seeds, size_t tile)
{
    uint64_t mask = UINT32_MAX;

    memset(out, 0, sizeof(tile_words));
    for (size_t bit = 0; bit < 64; bit++)
        crypto_stream_chacha20_xor_ic((uint8_t *)out[bit], (const uint8_t *)out[bit], sizeof *out,
                                      nonce, tile * (sizeof *out / CHACHA_BLOCK), seeds[bit].bytes);
    for (size_t width = 32; width > 0; width /= 2, mask ^= mask << width) {
        for (size_t low = 0; low < 64; low = (low + width + 1) & ~width) {
#pragma omp simd
            for (size_t at = 0; at < TILE_WORDS; at++) {
                const uint64_t swapped = (out[low][at] >> width ^ out[low + width][at]) & mask;
                out[low + width][at] ^= swapped;
                out[low][at] ^= swapped << width;
            }
        }
    }
}

VFL_WIDEST_VECTORS static void write_tile(vfl_coded_row *out, vfl_coded_table *table, size_t first,
                                          size_t count)
{
    vfl_code_row *rows = table->rows + first;
    tile_words streams[2];

    for (size_t i = 0; i < count; i++)
        memcpy(out[i], vfl_codeword(table->code, rows[i].word[SPARE]).word, sizeof *out);
    for (size_t w = 0; w < VFL_CODE_WORDS; w++) {
        expand(streams[0], table->seeds + 64 * w, first / VFL_TABLE_TILE);
        expand(streams[1], table->seeds + VFL_CODE_BITS + 64 * w, first / VFL_TABLE_TILE);
        for (size_t i = 0; i < count; i++) {
            rows[i].word[w] = streams[0][i % 64][i / 64];
            out[i][w] ^= rows[i].word[w] ^ streams[1][i % 64][i / 64];
        }
    }
    sodium_memzero(streams, sizeof streams);
}

void vfl_coded_table_write(vfl_coded_row *out, vfl_coded_table *table, vfl_span span)
{
#pragma omp parallel for schedule(dynamic)
    for (size_t at = 0; at < span.count; at += VFL_TABLE_TILE)
        write_tile(out + at, table, span.first + at, vfl_min(VFL_TABLE_TILE, span.count - at));
}

static void read_tile(vfl_coded_table *table, const uint64_t *words, size_t first, size_t count)
{
    tile_words stream;

    for (size_t w = 0; w < VFL_CODE_WORDS; w++) {
        expand(stream, table->seeds + 64 * w, first / VFL_TABLE_TILE);
        for (size_t i = 0; i < count; i++)
            table->rows[first + i].word[w] =
                stream[i % 64][i / 64] ^ (words[i * VFL_CODE_WORDS + w] & table->secret.word[w]);
    }
    sodium_memzero(stream, sizeof stream);
}

void vfl_coded_table_read(vfl_coded_table *table, const uint64_t *words, vfl_span span)
{
#pragma omp parallel for schedule(dynamic)
    for (size_t at = 0; at < span.count; at += VFL_TABLE_TILE)
        read_tile(table, words + at * VFL_CODE_WORDS, span.first + at,
                  vfl_min(VFL_TABLE_TILE, span.count - at));
}

/* Checking it */

/* The challenge gives each slot a number, whose bit k puts its row in sum k. So the rows are first
 * added up by each byte of that number. */
VFL_WIDEST_VECTORS static void add_by_byte(vfl_byte_rows *totals, const vfl_coded_table *table,
                                           const vfl_table_challenge *challenge)
{
    for (size_t first = 0; first < table->bands.slots; first += VFL_TABLE_TILE) {
        uint8_t picks[VFL_TABLE_TILE][8] = {{0}};
        crypto_stream_chacha20_xor_ic((uint8_t *)picks, (const uint8_t *)picks, sizeof picks, nonce,
                                      first * sizeof *picks / CHACHA_BLOCK, challenge->bytes);
        for (size_t i = 0; i < vfl_min(VFL_TABLE_TILE, table->bands.slots - first); i++)
            for (size_t b = 0; b < 8; b++)
                vfl_code_add(&totals->by_byte[b][picks[i][b]], &table->rows[first + i]);
    }
}

vfl_status vfl_coded_table_sums(vfl_code_row out[VFL_TABLE_SUMS], vfl_coded_table *table,
                                const vfl_table_challenge *challenge, vfl_error *err)
{
    vfl_byte_rows *totals = VFL_NEW(&table->arena, vfl_byte_rows, 1);

    VFL_TRY(vfl_arena_check(&table->arena, err));
    add_by_byte(totals, table, challenge);
    for (size_t k = 0; k < VFL_TABLE_SUMS; k++) {
        out[k] = table->rows[table->bands.slots + k];
        for (size_t byte = 0; byte < 256; byte++)
            if (byte >> k % 8 & 1)
                vfl_code_add(&out[k], &totals->by_byte[k / 8][byte]);
    }
    return VFL_OK;
}

/* What turns a sum of Q's rows into that of T's, if D's add up to `value`. The guest has no secret,
 * so there it changes nothing. */
static inline void cancel_value(vfl_code_row *sum, const vfl_coded_table *table, uint64_t value)
{
    const vfl_code_row codeword = vfl_codeword(table->code, value);

    for (size_t w = 0; w <= SPARE; w++)
        sum->word[w] ^= codeword.word[w] & table->secret.word[w];
}

vfl_status vfl_coded_table_check(bool *sound, vfl_coded_table *table,
                                 const vfl_code_row theirs[VFL_TABLE_SUMS],
                                 const vfl_table_challenge *challenge, vfl_error *err)
{
    vfl_code_row *ours = VFL_NEW(&table->arena, vfl_code_row, VFL_TABLE_SUMS);

    VFL_TRY(vfl_arena_check(&table->arena, err));
    VFL_TRY(vfl_coded_table_sums(ours, table, challenge, err));
    for (size_t k = 0; k < VFL_TABLE_SUMS; k++) {
        cancel_value(&ours[k], table, theirs[k].word[SPARE]);
        ours[k].word[SPARE] = theirs[k].word[SPARE];
    }
    *sound = sodium_memcmp(ours, theirs, VFL_TABLE_SUMS * sizeof *ours) == 0;
    return VFL_OK;
}

/* Tags */

/* For a stretch of the bands' order. A band's bits stand for its key in the hash. */
VFL_WIDEST_VECTORS static void tag_bands(vfl_curve_point *out, const vfl_coded_table *table,
                                         const vfl_bands *bands, size_t first, size_t end)
{
    struct {
        uint64_t bits[VFL_BAND_WORDS];
        vfl_coded_row sum;
    } text;

    for (size_t i = first; i < end; i++) {
        const vfl_band *band = &bands->items[bands->order[i]];
        vfl_code_row sum = {{0}};
        __builtin_prefetch(&bands->items[bands->order[vfl_min(i + LOOKAHEAD, end - 1)]]);
        for (size_t w = 0; w < VFL_BAND_WORDS; w++) {
            const vfl_code_row *rows = table->rows + band->start + 64 * w;
            for (uint64_t left = band->bits[w]; left != 0; left &= left - 1)
                vfl_code_add(&sum, &rows[__builtin_ctzll(left)]);
        }
        cancel_value(&sum, table, band->value);
        memcpy(text.bits, band->bits, sizeof text.bits);
        memcpy(text.sum, sum.word, sizeof text.sum);
        crypto_generichash(out[bands->order[i]].bytes, sizeof *out, (const uint8_t *)&text,
                           sizeof text, NULL, 0);
    }
    sodium_memzero(&text, sizeof text);
}

static void tag_all(vfl_curve_point *out, const vfl_coded_table *table, const vfl_bands *bands)
{
#pragma omp parallel for schedule(dynamic)
    for (size_t first = 0; first < bands->count; first += BANDS_AT_ONCE)
        tag_bands(out, table, bands, first, vfl_min(bands->count, first + BANDS_AT_ONCE));
}

void vfl_coded_table_own_tags(vfl_curve_point *out, const vfl_coded_table *table)
{
    tag_all(out, table, &table->bands);
}

vfl_status vfl_coded_table_tags(vfl_curve_point *out, const vfl_coded_table *table, vfl_ids ids,
                                vfl_rows rows, vfl_error *err)
{
    vfl_bands bands = table->bands;
    vfl_arena arena = {0};
    const vfl_status status = vfl_bands_hash(&bands, &arena, ids, rows, err);

    if (status == VFL_OK)
        tag_all(out, table, &bands);
    vfl_arena_free(&arena);
    return status;
}
