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

#include <sodium.h>

enum {
    NARROWEST = 4,
    WIDEST = 16,
    MOST_BYTES = 1000 * 1000 * 1000,
};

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

vfl_status vfl_fixed_base_build(vfl_power_table *table, const vfl_ring *ring,
                                const vfl_public_key *key, size_t uses, vfl_error *err)
{
    const size_t bits = vfl_ceil_div(key->bits, 2);
    uint64_t h[2 * VFL_MAX_KEY_WORDS];

    table->width = choose_width(ring, bits, uses);
    table->windows = vfl_ceil_div(bits, table->width);
    vfl_number_write(h, 2 * key->words, key->h);
    return vfl_power_table_build(table, ring, h, 1, table->windows * table->width, err);
}

/* The windows cover half of n's length or a few bits more, and all their bits are random. */
void vfl_randomise_by_table_var(const vfl_power_table *table, const vfl_ring *ring, uint64_t *batch,
                                size_t count)
{
    const size_t words = vfl_ceil_div(table->windows * table->width, 64);
    uint64_t exponents[VFL_MAX_LANES * (VFL_MAX_KEY_WORDS / 2 + 1)];

    randombytes_buf(exponents, count * words * sizeof *exponents);
    vfl_power_table_walk_var(table, ring, batch, exponents, words, count);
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
