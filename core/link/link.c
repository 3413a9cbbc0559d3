/* Keys and masks, which every device shares, and the cutting of a call into batches.
 *
 * METHOD
 *
 * For |z| <= R, take a half period P a little beyond R. Over odd k, with f = pi k / P and
 * b = (2 pi / P) / sinh(pi f):
 *
 *     sigmoid(z) - 1/2              = sum b sin(f z)              the mean
 *     log(1 + e^z) - log 2 - z/2    = sum (b / f) (1 - cos(f z))  the loss
 *     sigmoid'(z)                   = sum b f cos(f z)            the variance
 *
 * A score is held as a 32-bit angle that wraps at 2P.
 *
 * 1. Mask. The guest and the arbiter each make their share of z an angle. The guest adds a uniform
 *    mask r to its own, and sends it to the arbiter. The mask comes from a seed that the data
 *    parties share.
 * 2. Split. The arbiter adds the angles to get u = z + r, and splits each sin(f u) and cos(f u)
 *    into additive parts. A host's parts come from a seed that it shares with the arbiter. The
 *    guest is sent the remainders.
 * 3. Combine. sin(f z) = sin(f u) cos(f r) - cos(f u) sin(f r), and likewise for the cosine. So a
 *    party's share is the dot product of its parts with weights that depend on r alone.
 *
 * The weights multiply parts of 87 bits, so parties whose weights differed in the last place would
 * get noise. The guest therefore sends the hosts its table of coefficients, and all later
 * arithmetic is in integers. core/link/arithmetic.h holds that arithmetic for both the CPU and the
 * GPU, and parties may use different devices. The variance always runs on the CPU. The figures
 * below are for the usual precision. Early passes take a coarser series with fewer terms, and rare
 * events a finer one.
 *
 * The remainders are most of a pass's traffic. Their size follows R, which is the range of the
 * hosts' summed score plus that of the guest's own. If the first is over 160, the scores are
 * clamped beforehand.
 *
 *   Range R                                     8   16  32  64   128  180  512  4096
 *   Terms for the mean and loss, 22 bytes each  16  21  32  54   97   133  358  2785
 *   Terms for the variance, 26 bytes each       57  68  91  138  234  312  809  6176
 *
 * FORMATS
 *
 * Integers are little-endian two's complement. H is the number of hosts, from 1 to 32.
 *
 *                                     Mean and loss               Variance
 *   Half period P                     R + 15                      R + 28
 *   Angle                             round(z 2^31 / P) mod 2^32  the same
 *   Fractional bits of a coefficient  60, and 50 for the loss     60
 *   Fractional bits of a sine         30                          44
 *   Bits of a host's part, w          87 - ceil(log2 H)           103 - ceil(log2 H)
 *   Bytes of a remainder              11                          13
 *   Fractional bits of a share        32                          48
 *   Magnitude of a share              under 2^100                 under 2^106
 *
 * Series. Four 32-bit words (kind, range, terms, precision), then two 64-bit coefficients a term.
 * A host accepts the table if the header is the one it would write, and each coefficient is within
 * one unit plus a relative 2^-45 of its own.
 *
 * Keys. A stream's key is the 32-byte BLAKE2b hash, keyed with the seed, of five 64-bit words:
 * purpose (1 for masks, 2 for parts), kind (0 for the mean, 1 for the variance), range, evaluation
 * and lane. Streams are ChaCha20 with a 64-bit nonce and a 64-bit block counter. A row's number
 * fixes its place in the stream, so rows can be cut into calls in any way.
 *
 * Masks. The mask of row i is 32-bit word i of its stream, whose nonce is zero.
 *
 * Parts. The nonce is zero, and row i begins at block i ceil(terms / 2). Each term takes two
 * 64-bit words for its sine and then two for its cosine. The part is high 2^44 + low, where low is
 * the first word's low 44 bits and high is the second word's top w - 44 bits, signed.
 *
 * Remainders. Row by row and term by term: the sine, rounded to the nearest, less the hosts'
 * parts; then the cosine likewise.
 *
 * WHAT EACH PARTY SEES
 *
 * The following treats ChaCha20's output as uniform.
 *
 *   Party    Sees                          Which reveals
 *   Arbiter  The range, and masked angles  Only the range: each angle is uniform
 *   Host     The series                    The range
 *   Guest    Remainders                    Almost nothing: see below
 *
 * A sine spans 2^31 and a host's part spans 2^w. Whatever the score, a remainder's distribution
 * thus changes by a statistical distance of at most 2^(31 - w). That is 2^-56 with one host and
 * 2^-51 with 32; for the variance, 2^-58 and 2^-53. One host's part is enough, so the bound also
 * holds if the guest colludes with all the other hosts. Distances add: 20 evaluations of 1,000,000
 * rows at a range of 128, with one host, total under 2^-24.
 *
 * An arbiter that colludes with any data party learns the masks, and so every score. An
 * evaluation, lane and row must never be used twice with the same seeds. */
#include "core/link/arithmetic.h"
#include "core/link/backend.h"

#include <assert.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>

/* These bound a device's memory, however many rows a call covers. */
#define BATCH_ROWS ((size_t)65536)
#define BATCH_BYTES ((size_t)256 << 20)

#define MASK_RUN ((size_t)2048)

struct vfl_link {
    const vfl_link_ops *ops;
    void *state;
    size_t hosts;
    uint32_t masks[BATCH_ROWS];
};

typedef enum {
    STREAM_MASKS = 1,
    STREAM_PARTS,
} stream_purpose;

vfl_status vfl_link_open(vfl_link **out, const vfl_device *device, size_t hosts, vfl_error *err)
{
    assert(hosts >= 1 && hosts <= VFL_MAX_HOSTS);
    *out = NULL;
    vfl_link *link = calloc(1, sizeof *link);
    if (link == NULL)
        return vfl_no_memory(err);
    link->hosts = hosts;
    link->ops = vfl_device_table(device, "vfl_gpu_link", &vfl_cpu_link);
    const vfl_status status = link->ops->open(&link->state, err);
    if (status != VFL_OK) {
        free(link);
        return status;
    }
    *out = link;
    return VFL_OK;
}

void vfl_link_close(vfl_link *link)
{
    if (link == NULL)
        return;
    link->ops->close(link->state);
    sodium_memzero(link, sizeof *link);
    free(link);
}

/* Keyed BLAKE2b of everything but the row, which is a position in the stream. */
static void derive_key(vfl_chacha_key *key, const vfl_seed *seed, stream_purpose purpose,
                       const vfl_series *series, const vfl_link_rows *rows)
{
    const uint64_t label[] = {purpose, series->kind, series->range, rows->evaluation, rows->lane};

    crypto_generichash((uint8_t *)key, sizeof *key, (const uint8_t *)label, sizeof label,
                       seed->bytes, sizeof seed->bytes);
}

/* A row's mask is the stream's word of that number. */
static void add_masks(uint32_t *angles, const vfl_chacha_key *key, size_t first_row, size_t count)
{
    const uint64_t nonce = 0;
    uint32_t masks[MASK_RUN];

    for (size_t done = 0; done < count;) {
        const size_t row = first_row + done, skipped = row % VFL_CHACHA_WORDS;
        const size_t run = vfl_min(count - done, MASK_RUN - skipped);
        const size_t bytes = (skipped + run) * sizeof masks[0];

        memset(masks, 0, bytes);
        crypto_stream_chacha20_xor_ic((uint8_t *)masks, (const uint8_t *)masks, bytes,
                                      (const uint8_t *)&nonce, row / VFL_CHACHA_WORDS,
                                      (const uint8_t *)key);
#pragma omp simd
        for (size_t i = 0; i < run; i++)
            angles[done + i] += masks[skipped + i];
        done += run;
    }
    sodium_memzero(masks, sizeof masks);
}

void vfl_link_angles(uint32_t *angles, const vfl_series *series, const vfl_i128 *shares,
                     const double *scores, size_t count)
{
    const double half_period = vfl_series_half_period(series), steps_a_unit = 0x1p31 / half_period;
    const uint64_t share_steps = (UINT64_C(1) << 63) / (uint64_t)half_period;

    for (size_t i = 0; i < count; i++) {
        const vfl_u128 shared = shares != NULL ? (vfl_u128)shares[i] * share_steps : 0;
        const double own = scores != NULL ? scores[i] * steps_a_unit : 0;
        angles[i] = (uint32_t)((shared + (UINT64_C(1) << 63)) >> 64) + (uint32_t)llrint(own);
    }
}

void vfl_link_mask(uint32_t *angles, const vfl_series *series, const vfl_seed *mask_seed,
                   const vfl_link_rows *rows)
{
    vfl_chacha_key key;

    derive_key(&key, mask_seed, STREAM_MASKS, series, rows);
    add_masks(angles, &key, rows->first_row, rows->count);
    sodium_memzero(&key, sizeof key);
}

/* The widest parts whose sum over the hosts, with a sine, always fits a remainder. */
static int part_bits(const vfl_link *link, const vfl_series *series)
{
    int bits = 8 * (int)vfl_remainder_bytes(series->kind) - 1;

    for (size_t room = 1; room < link->hosts; room *= 2)
        bits--;
    return bits;
}

static void start_batches(vfl_link_batch *batch, const vfl_link *link, const vfl_series *series,
                          const vfl_link_rows *rows, const vfl_seed *seeds, size_t seed_count)
{
    *batch = (vfl_link_batch){.first_row = rows->first_row,
                              .terms = series->terms,
                              .part_bits = part_bits(link, series),
                              .key_count = (uint32_t)seed_count};
    for (size_t i = 0; i < seed_count; i++)
        derive_key(&batch->keys[i], &seeds[i], STREAM_PARTS, series, rows);
}

/* Move on to the next rows, and give their number: zero at the end. */
static size_t next_batch(vfl_link_batch *batch, const vfl_series *series, const vfl_link_rows *rows)
{
    const size_t most = vfl_min(BATCH_ROWS, BATCH_BYTES / vfl_series_remainder_bytes(series));

    batch->first_row += batch->rows;
    batch->rows = (uint32_t)vfl_min(most, rows->first_row + rows->count - batch->first_row);
    return batch->rows;
}

/* The variance is shared once a job, so it has no kernels of its own. */
static const vfl_link_ops *ops_for(const vfl_link *link, const vfl_series *series)
{
    return series->kind == VFL_SERIES_MEAN ? link->ops : &vfl_cpu_link;
}

vfl_status vfl_link_split(vfl_link *link, uint8_t *remainders, const vfl_series *series,
                          const vfl_seed *host_seeds, const vfl_link_rows *rows,
                          const uint32_t *summed_angles, vfl_error *err)
{
    const vfl_link_ops *ops = ops_for(link, series);
    const size_t row_bytes = vfl_series_remainder_bytes(series);
    vfl_status status = VFL_OK;
    vfl_link_batch batch;

    start_batches(&batch, link, series, rows, host_seeds, link->hosts);
    while (status == VFL_OK && next_batch(&batch, series, rows) > 0) {
        const size_t at = batch.first_row - rows->first_row;

        status = ops->split(link->state, remainders + at * row_bytes, series, &batch,
                            summed_angles + at, err);
    }
    sodium_memzero(&batch, sizeof batch);
    return status;
}

/* The loss is a sum of multiples of 1 - cos. The guest adds the ones. */
static int64_t loss_constant(const vfl_series *series)
{
    int64_t sum = 0;

    for (uint32_t term = 0; term < series->terms; term++)
        sum += series->coefficients[term][1];
    return sum;
}

vfl_status vfl_link_combine(vfl_link *link, vfl_i128 *values, vfl_i128 *losses,
                            const vfl_series *series, const vfl_seed *mask_seed,
                            const vfl_seed *host_seed, const uint8_t *remainders,
                            const vfl_link_rows *rows, vfl_error *err)
{
    const vfl_link_ops *ops = ops_for(link, series);
    const size_t row_bytes = vfl_series_remainder_bytes(series);
    vfl_status status = VFL_OK;
    vfl_chacha_key mask_key;
    vfl_link_batch batch;

    assert(rows->count == 0 || (host_seed == NULL) != (remainders == NULL));
    assert(losses == NULL || series->kind == VFL_SERIES_MEAN);
    derive_key(&mask_key, mask_seed, STREAM_MASKS, series, rows);
    start_batches(&batch, link, series, rows, host_seed, host_seed == NULL ? 0 : 1);
    batch.loss_constant = host_seed == NULL ? loss_constant(series) : 0;
    while (status == VFL_OK && next_batch(&batch, series, rows) > 0) {
        const size_t at = batch.first_row - rows->first_row;

        memset(link->masks, 0, batch.rows * sizeof link->masks[0]);
        add_masks(link->masks, &mask_key, batch.first_row, batch.rows);
        status = ops->combine(link->state, values + at, losses == NULL ? NULL : losses + at, series,
                              &batch, link->masks,
                              remainders == NULL ? NULL : remainders + at * row_bytes, err);
    }
    sodium_memzero(&mask_key, sizeof mask_key);
    sodium_memzero(&batch, sizeof batch);
    return status;
}
