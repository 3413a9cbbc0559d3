/* The link on the CPU. A thread takes a stretch of rows, and reads the hosts' streams in runs that
 * are long enough for libsodium's vector code. */
#include "core/link/arithmetic.h"
#include "core/link/backend.h"

#include <sodium.h>

#define STRETCH_ROWS ((size_t)64)
#define RUN_BLOCKS ((size_t)64)
#define RUN_TERMS (RUN_BLOCKS * VFL_BLOCK_TERMS)

/* Gives each term's parts in turn, summed over the batch's keys. */
typedef struct {
    const vfl_link_batch *batch;
    uint64_t next_block;
    size_t taken;
    int64_t words[RUN_TERMS][VFL_TERM_WORDS];
    vfl_term_parts parts[RUN_TERMS];
} part_reader;

static void reader_start(part_reader *reader, const vfl_link_batch *batch, size_t row)
{
    reader->batch = batch;
    reader->next_block = (batch->first_row + row) * vfl_row_blocks(batch->terms);
    reader->taken = RUN_TERMS;
}

static void reader_refill(part_reader *reader)
{
    static const uint8_t zeros[sizeof reader->words];
    const vfl_link_batch *batch = reader->batch;
    const int bits = batch->part_bits;

    memset(reader->parts, 0, sizeof reader->parts);
    for (uint32_t i = 0; i < batch->key_count; i++) {
        crypto_stream_chacha20_xor_ic((uint8_t *)reader->words, zeros, sizeof zeros, zeros,
                                      reader->next_block, (const uint8_t *)&batch->keys[i]);
        for (size_t term = 0; term < RUN_TERMS; term++)
            vfl_parts_add(&reader->parts[term], reader->words[term], bits);
    }
    reader->next_block += RUN_BLOCKS;
    reader->taken = 0;
}

static inline const vfl_term_parts *reader_take(part_reader *reader)
{
    if (reader->taken == RUN_TERMS)
        reader_refill(reader);
    return &reader->parts[reader->taken++];
}

static void reader_end_row(part_reader *reader)
{
    reader->taken = vfl_ceil_div(reader->taken, VFL_BLOCK_TERMS) * VFL_BLOCK_TERMS;
}

/* These two are inlined once for each kind, so that its sizes and shifts are constants. */
static inline __attribute__((always_inline)) void
split_row(uint8_t *out, vfl_series_kind kind, uint32_t terms, part_reader *hosts, uint32_t angle)
{
    vfl_harmonics score = vfl_harmonics_of(angle);

    for (size_t term = 0; term < terms; term++)
        vfl_term_split(out + 2 * vfl_remainder_bytes(kind) * term, kind, &score,
                       reader_take(hosts));
}

static inline __attribute__((always_inline)) vfl_row_sums
combine_row(vfl_series_kind kind, const vfl_series *series, part_reader *own,
            const uint8_t *remainders, uint32_t mask)
{
    vfl_row_sums sums = vfl_row_start(mask);

    for (size_t term = 0; term < series->terms; term++) {
        const vfl_term_parts parts =
            remainders == NULL
                ? *reader_take(own)
                : vfl_term_read(remainders + 2 * vfl_remainder_bytes(kind) * term, kind);

        vfl_row_add(&sums, kind, series->coefficients[term], &parts);
    }
    return sums;
}

static vfl_status split(void *state, uint8_t *remainders, const vfl_series *series,
                        const vfl_link_batch *batch, const uint32_t *summed_angles, vfl_error *err)
{
    const size_t row_bytes = vfl_series_remainder_bytes(series);

    (void)state, (void)err;
#pragma omp parallel for schedule(dynamic) if (batch->rows > STRETCH_ROWS)
    for (size_t first = 0; first < batch->rows; first += STRETCH_ROWS) {
        part_reader hosts;

        reader_start(&hosts, batch, first);
        for (size_t row = first; row < vfl_min(first + STRETCH_ROWS, batch->rows); row++) {
            uint8_t *out = remainders + row * row_bytes;

            if (series->kind == VFL_SERIES_MEAN)
                split_row(out, VFL_SERIES_MEAN, series->terms, &hosts, summed_angles[row]);
            else
                split_row(out, VFL_SERIES_VARIANCE, series->terms, &hosts, summed_angles[row]);
            reader_end_row(&hosts);
        }
        sodium_memzero(&hosts, sizeof hosts);
    }
    return VFL_OK;
}

static vfl_status combine(void *state, vfl_i128 *values, vfl_i128 *losses, const vfl_series *series,
                          const vfl_link_batch *batch, const uint32_t *summed_masks,
                          const uint8_t *remainders, vfl_error *err)
{
    const size_t row_bytes = vfl_series_remainder_bytes(series);

    (void)state, (void)err;
#pragma omp parallel for schedule(dynamic) if (batch->rows > STRETCH_ROWS)
    for (size_t first = 0; first < batch->rows; first += STRETCH_ROWS) {
        part_reader own;

        reader_start(&own, batch, first);
        for (size_t row = first; row < vfl_min(first + STRETCH_ROWS, batch->rows); row++) {
            const uint8_t *sent = remainders == NULL ? NULL : remainders + row * row_bytes;
            const vfl_row_sums sums =
                series->kind == VFL_SERIES_MEAN
                    ? combine_row(VFL_SERIES_MEAN, series, &own, sent, summed_masks[row])
                    : combine_row(VFL_SERIES_VARIANCE, series, &own, sent, summed_masks[row]);

            values[row] = vfl_row_value(&sums, series->kind);
            if (losses != NULL)
                losses[row] = vfl_row_loss(&sums, batch->loss_constant);
            reader_end_row(&own);
        }
        sodium_memzero(&own, sizeof own);
    }
    return VFL_OK;
}

static vfl_status open_state(void **state, vfl_error *err)
{
    (void)err;
    *state = NULL;
    return VFL_OK;
}

static void close_state(void *state)
{
    (void)state;
}

const vfl_link_ops vfl_cpu_link = {open_state, close_state, split, combine};
