/* A ciphertext is (1 + m n) times a fresh randomiser, which is never stored or used again.
 *
 *   Randomiser                      Used for                        Cost at 2048 bits
 *   ------------------------------  ------------------------------  ------------------------------
 *   h^a, with a random a of at      Rows and residuals              One product for each window of
 *   least half n's length                                           a: 74 with the largest table
 *
 *   r^n, with r uniform mod n       Sums that go back to the key's  About 2,050 squares and 420
 *                                   owner, which a short exponent   products
 *                                   does not cover
 *
 * The table holds every power of h that one window of a can give. Its width, from 4 to 16 bits, is
 * the one that makes building it and the job's expected encryptions quickest together. It takes
 * under 1 GB at each data party: at most 776 MB for ifma at 2048 bits, with 14-bit windows. */
#include "core/cipher/randomiser.h"

#include "core/base/basics.h"
#include "core/cipher/tasks.h"

#include <sodium.h>
#include <string.h>

enum {
    NARROWEST = 4, /* a window fills two batches at least */
    WIDEST = 16,
    MOST_BYTES = 1000 * 1000 * 1000,
};

typedef struct {
    const vfl_fixed_base *table;
    const vfl_ring *ring;
} job;

static uint64_t *entry(const vfl_fixed_base *table, const vfl_ring *ring, size_t window, size_t d)
{
    return table->entries + ((window << table->width) + d) * ring->number_words;
}

static size_t choose_width(const vfl_ring *ring, size_t bits, size_t uses)
{
    static const double entry_cost =
        1.5; /* in products: its memory is touched for the first time */
    size_t best = 0;
    double least = 0;

    for (size_t width = NARROWEST; width <= WIDEST; width++) {
        const size_t windows = vfl_ceil_div(bits, width);
        const size_t entries = windows << width;
        const double cost = entry_cost * (double)entries + (double)windows * (double)uses;

        if (best == 0 || (cost < least && entries * ring->number_words * 8 <= MOST_BYTES)) {
            best = width;
            least = cost;
        }
    }
    return best;
}

/* Entry 1 is there already. The lanes start at consecutive powers of it, and stride on together. */
static void fill_window(const void *context, size_t window, size_t count)
{
    static const uint64_t powers[VFL_MAX_LANES] = {0, 1, 2, 3, 4, 5, 6, 7};
    const job *j = context;
    const vfl_ring *ring = j->ring;
    alignas(64) uint64_t batch[VFL_BATCH_WORDS], stride[VFL_BATCH_WORDS];

    (void)count;
    vfl_ring_read(ring, stride, entry(j->table, ring, window, 1), 1);
    memcpy(batch, stride, ring->batch_words * sizeof *batch);
    vfl_ring_power(ring, batch, powers, 1, 3, ring->lanes);
    for (size_t power = 1; power < ring->lanes; power *= 2)
        ring->engine->square(ring, stride, stride);
    for (size_t d = 0; d >> j->table->width == 0; d += ring->lanes) {
        vfl_ring_write(ring, entry(j->table, ring, window, d), batch, ring->lanes);
        ring->engine->multiply(ring, batch, batch, stride, NULL);
    }
}

vfl_status vfl_fixed_base_build(vfl_fixed_base *table, const vfl_ring *ring,
                                const vfl_public_key *key, size_t uses, vfl_error *err)
{
    const size_t bits = vfl_ceil_div(key->bits, 2);
    alignas(64) uint64_t base[VFL_BATCH_WORDS];
    uint64_t h[2 * VFL_MAX_KEY_WORDS];

    table->width = choose_width(ring, bits, uses);
    table->windows = vfl_ceil_div(bits, table->width);
    table->entries = vfl_ring_numbers_new(ring, table->windows << table->width);
    if (table->entries == NULL)
        return vfl_no_memory(err);

    vfl_number_write(h, 2 * key->words, key->h);
    vfl_ring_import_var(ring, base, h, 1);
    for (size_t window = 0; window < table->windows; window++) {
        vfl_ring_write(ring, entry(table, ring, window, 1), base, 1);
        for (size_t k = 0; k < table->width; k++)
            ring->engine->square(ring, base, base);
    }
    vfl_run_tasks(fill_window, &(job){table, ring}, table->windows, 1, VFL_HEAVY);
    return VFL_OK;
}

/* The windows cover half of n's length or a few bits more, and all their bits are random. */
static size_t exponent_words(const vfl_fixed_base *table)
{
    return vfl_ceil_div(table->windows * table->width, 64);
}

/* Find each lane's entry in a window. */
static void look_up(const vfl_fixed_base *table, const vfl_ring *ring, vfl_upcoming *entries,
                    const uint64_t *exponents, size_t window)
{
    const size_t words = exponent_words(table);

    for (size_t lane = 0; lane < entries->count; lane++, exponents += words)
        entries->numbers[lane] =
            entry(table, ring, window,
                  vfl_bit_field(exponents, words, window * table->width, table->width));
}

void vfl_randomise_by_table_var(const vfl_fixed_base *table, const vfl_ring *ring, uint64_t *batch,
                                size_t count)
{
    const size_t words = exponent_words(table);
    uint64_t exponents[VFL_MAX_LANES * (VFL_MAX_KEY_WORDS / 2 + 1)];
    alignas(64) uint64_t factor[VFL_BATCH_WORDS];
    vfl_upcoming entries = {.count = count};

    randombytes_buf(exponents, count * words * sizeof *exponents);
    look_up(table, ring, &entries, exponents, 0);
    for (size_t next = 1; next <= table->windows; next++) {
        ring->engine->gather(ring, factor, entries.numbers, count);
        if (next < table->windows)
            look_up(table, ring, &entries, exponents, next);
        ring->engine->multiply(ring, batch, batch, factor, &entries);
    }
}

void vfl_randomise_fully(const vfl_public_key *key, const vfl_ring *ring, uint64_t *batch,
                         size_t count)
{
    alignas(64) uint64_t factor[VFL_BATCH_WORDS];
    vfl_digits values[VFL_MAX_LANES] = {0};
    mpz_t r;

    mpz_init(r);
    for (size_t lane = 0; lane < count; lane++) {
        vfl_number_random_unit(r, key->n);
        vfl_number_write(values[lane].low, key->words, r);
    }
    mpz_clear(r);
    vfl_ring_enter(ring, factor, values, count);
    vfl_ring_power(ring, factor, ring->modulus.value, 0, key->bits, count);
    ring->engine->multiply(ring, batch, batch, factor, NULL);
}
