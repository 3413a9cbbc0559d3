/* A number mod n^2 is kept in Montgomery's form, as two digits x0 + x1 n. If Montgomery's step on
 * the low digits is x0 y0 + q n = t R, then
 *
 *     x y / R = t + n ((x0 y1 + x1 y0 - q) / R mod n)   (mod n^2)
 *
 * That is five half-size products in place of eight, and 3.5 for a square. The same holds mod p^2.
 * Vectors stay in this form between operations. Converting to or from the wire costs two to three
 * products with ifma.
 *
 *   Engine  R                             Digits stay under          Bytes a ciphertext, 2048 bits
 *   ------  ----------------------------  -------------------------  -----------------------------
 *   gmp     2^bits                        n, by masked subtractions  512
 *
 *   ifma    2^(520 bits / 512), at least  2 n, with no subtraction   640
 *           256 n
 *
 * For ifma, digits under 2 n give t < 4 n^2 / R + n and a high digit under 8 n^2 / R + n, both
 * under 2 n. A 64-bit column sums at most 480 halves of limb products, each under 2^52, so carries
 * wait until the end. Ten limbs of one operand stay in registers while the other streams past. */
#include "core/cipher/ring.h"

#include "core/base/basics.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    WIDEST_WINDOW = 5,
    HUGE_PAGE = 2 << 20,
};

/* `limbs` points into a batch, at the lowest limb of one lane's digit. */
static void spread(const vfl_ring *ring, uint64_t *limbs, const uint64_t *digit)
{
    const size_t bits = ring->engine->limb_bits;
    const size_t words = (size_t)ring->modulus.words;

    for (size_t k = 0, count = ring->limbs, lanes = ring->lanes; k < count; k++)
        limbs[k * lanes] = vfl_bit_field(digit, words, k * bits, bits);
}

static void collect(const vfl_ring *ring, uint64_t *digit, const uint64_t *limbs)
{
    const size_t bits = ring->engine->limb_bits;
    const size_t lanes = ring->lanes;
    uint64_t pending = 0;
    size_t held = 0;

    for (const uint64_t *end = digit + ring->modulus.words; digit < end; limbs += lanes) {
        pending |= *limbs << held;
        if (held + bits >= 64) {
            *digit++ = pending;
            pending = *limbs >> 1 >> (63 - held);
        }
        held = (held + bits) % 64;
    }
}

static void spread_digits(const vfl_ring *ring, uint64_t *batch, size_t lane,
                          const vfl_digits *value)
{
    spread(ring, batch + lane, value->low);
    spread(ring, batch + lane + ring->limbs * ring->lanes, value->high);
}

/* The digits of R^power mod m^2 in every lane. */
static void set_constant(const vfl_ring *ring, uint64_t *batch, const mpz_t m, size_t power)
{
    vfl_digits *digits = &(vfl_digits){0};
    mpz_t low, high;

    mpz_inits(low, high, NULL);
    mpz_setbit(low, power * ring->limbs * ring->engine->limb_bits);
    mpz_tdiv_qr(high, low, low, m);
    mpz_mod(high, high, m);
    vfl_number_write(digits->low, VFL_MAX_KEY_WORDS, low);
    vfl_number_write(digits->high, VFL_MAX_KEY_WORDS, high);
    for (size_t lane = 0; lane < ring->lanes; lane++)
        spread_digits(ring, batch, lane, digits);
    mpz_clears(low, high, NULL);
}

void vfl_ring_set(vfl_ring *ring, const vfl_engine *engine, const mpz_t m, size_t words)
{
    memset(ring, 0, sizeof *ring);
    ring->engine = engine;
    ring->lanes = engine->lanes;
    ring->limbs = words / 8 * engine->limbs_per_512_bits;
    ring->number_words = 2 * ring->limbs;
    ring->batch_words = ring->number_words * ring->lanes;
    vfl_modulus_set(&ring->modulus, m, words);
    for (size_t lane = 0; lane < ring->lanes; lane++)
        spread(ring, ring->m + lane, ring->modulus.value);
    set_constant(ring, ring->plain_one, m, 0);
    set_constant(ring, ring->one, m, 1);
    set_constant(ring, ring->r_squared, m, 2);
}

void vfl_ring_enter(const vfl_ring *ring, uint64_t *batch, const vfl_digits *values, size_t count)
{
    if (count < ring->lanes)
        memset(batch, 0, ring->batch_words * sizeof *batch);
    for (size_t lane = 0; lane < count; lane++)
        spread_digits(ring, batch, lane, &values[lane]);
    ring->engine->multiply(ring, batch, batch, ring->r_squared, NULL);
}

void vfl_ring_leave(const vfl_ring *ring, vfl_digits *values, const uint64_t *batch, size_t count)
{
    const vfl_modulus *m = &ring->modulus;
    alignas(64) uint64_t plain[VFL_BATCH_WORDS];
    uint64_t carry[VFL_MAX_KEY_WORDS] = {0};

    ring->engine->multiply(ring, plain, batch, ring->plain_one, NULL);
    for (size_t lane = 0; lane < count; lane++) {
        vfl_digits *value = &values[lane];
        uint64_t top = 0;

        collect(ring, value->low, plain + lane);
        collect(ring, value->high, plain + lane + ring->limbs * ring->lanes);
        carry[0] = vfl_modulus_trim(m, value->low, &top);
        top = mpn_add_n(value->high, value->high, carry, m->words);
        vfl_modulus_trim(m, value->high, &top);
    }
}

void vfl_ring_import_var(const vfl_ring *ring, uint64_t *batch, const uint64_t *wire, size_t count)
{
    const vfl_modulus *m = &ring->modulus;
    vfl_digits values[VFL_MAX_LANES] = {0};
    uint64_t quotient[VFL_MAX_KEY_WORDS + 1];
    mp_size_t used = m->words;

    while (m->value[used - 1] == 0)
        used--;
    for (size_t lane = 0; lane < count; lane++, wire += 2 * m->words) {
        mpn_tdiv_qr(quotient, values[lane].low, 0, wire, 2 * used, m->value, used);
        mpn_copyi(values[lane].high, quotient, used);
    }
    vfl_ring_enter(ring, batch, values, count);
}

void vfl_ring_export(const vfl_ring *ring, uint64_t *wire, const uint64_t *batch, size_t count)
{
    const vfl_modulus *m = &ring->modulus;
    vfl_digits values[VFL_MAX_LANES];
    uint64_t low[2 * VFL_MAX_KEY_WORDS] = {0};

    vfl_ring_leave(ring, values, batch, count);
    for (size_t lane = 0; lane < count; lane++, wire += 2 * m->words) {
        vfl_modulus_product(m, wire, values[lane].high, m->value);
        mpn_copyi(low, values[lane].low, m->words);
        mpn_add_n(wire, wire, low, 2 * m->words);
    }
}

static void locate(const vfl_ring *ring, uint64_t **places, const uint64_t *numbers, size_t count)
{
    for (size_t lane = 0; lane < count; lane++)
        places[lane] = (uint64_t *)numbers + lane * ring->number_words;
}

void vfl_ring_read(const vfl_ring *ring, uint64_t *batch, const uint64_t *numbers, size_t count)
{
    uint64_t *places[VFL_MAX_LANES] = {0};

    locate(ring, places, numbers, count);
    ring->engine->gather(ring, batch, places, count);
}

void vfl_ring_write(const vfl_ring *ring, uint64_t *numbers, const uint64_t *batch, size_t count)
{
    uint64_t *places[VFL_MAX_LANES] = {0};

    locate(ring, places, numbers, count);
    ring->engine->scatter(ring, places, batch, count);
}

/* A wider window takes fewer products, but a larger table to fill and then to read each time. */
static size_t choose_window(size_t bits)
{
    if (bits > 1024)
        return WIDEST_WINDOW;
    return bits > 100 ? 4 : bits > 24 ? 3 : bits > 3 ? 2 : 1;
}

void vfl_ring_power(const vfl_ring *ring, uint64_t *batch, const uint64_t *exponents, size_t stride,
                    size_t bits, size_t count)
{
    const vfl_engine *engine = ring->engine;
    const size_t size = ring->batch_words;
    const size_t width = choose_window(bits);
    const size_t entries = (size_t)1 << width;
    const size_t windows = vfl_ceil_div(bits, width);
    alignas(64) uint64_t table[VFL_BATCH_WORDS << WIDEST_WINDOW];
    alignas(64) uint64_t factor[VFL_BATCH_WORDS];
    uint64_t index[VFL_MAX_LANES] = {0};

    memcpy(table, ring->one, size * sizeof *table);
    memcpy(table + size, batch, size * sizeof *table);
    for (size_t k = 2; k < entries; k += 2) {
        engine->square(ring, table + k * size, table + k / 2 * size);
        engine->multiply(ring, table + (k + 1) * size, table + k * size, batch, NULL);
    }
    for (size_t window = windows; window-- > 0;) {
        const bool first = window == windows - 1;

        for (size_t lane = 0; lane < count; lane++)
            index[lane] = vfl_bit_field(exponents + lane * stride, vfl_ceil_div(bits, 64),
                                        window * width, width);
        engine->select(ring, first ? batch : factor, table, entries, index);
        if (first)
            continue;
        for (size_t k = 0; k < width; k++)
            engine->square(ring, batch, batch);
        engine->multiply(ring, batch, batch, factor, NULL);
    }
}

/* Tables and buckets are read at random, so huge pages save many misses in the TLB. */
uint64_t *vfl_ring_numbers_new(const vfl_ring *ring, size_t count)
{
    const size_t each = ring->number_words * sizeof(uint64_t);

    if (count > PTRDIFF_MAX / each)
        return NULL;
    const size_t alignment = count * each >= (size_t)4 * HUGE_PAGE ? HUGE_PAGE : 64;
    const size_t bytes = vfl_ceil_div(vfl_max(count, 1) * each, alignment) * alignment;
    uint64_t *numbers = aligned_alloc(alignment, bytes);
    if (numbers != NULL && alignment == HUGE_PAGE)
        madvise(numbers, bytes, MADV_HUGEPAGE);
    return numbers;
}
