/* Between two parties, a shared number is multiplied by one party's factor by Gilboa's method,
 * with a step for each bit of the factor. The owner of the factor is the chooser. */
#include "core/transfer/multiply.h"

#include "core/link/wide.h"

#define WORDS VFL_WIDE_WORDS

static vfl_wide load(const uint8_t *bytes, size_t count)
{
    vfl_wide value = {0};

    memcpy(value.word, bytes, count);
    return value;
}

static vfl_wide doubled(vfl_wide value, size_t times)
{
    vfl_wide out = {0};

    if (times < (size_t)64 * WORDS)
        memcpy(out.word + times / 64, value.word, (WORDS - times / 64) * sizeof *out.word);
    if (times % 64 != 0)
        mpn_lshift(out.word, out.word, WORDS, times % 64);
    return out;
}

/* The holder rounds down and the chooser up. */
static void finish(const vfl_multiplication *product, size_t row, vfl_wide share, bool up)
{
    const size_t unused = 64 * WORDS - 8 * product->bytes;

    if (up)
        mpn_neg(share.word, share.word, WORDS);
    share = vfl_wide_shifted(doubled(share, unused).word, WORDS, unused + product->shift);
    product->shares[row] = up ? -vfl_wide_low(&share) : vfl_wide_low(&share);
}

static vfl_u128 choose(const vfl_steps *steps, size_t row)
{
    return (vfl_u128)((const vfl_multiplication *)steps)->factors[row];
}

static void hold(const vfl_steps *steps, size_t row, uint8_t *message, const uint8_t *pads0,
                 const uint8_t *pads1)
{
    const vfl_multiplication *product = (const vfl_multiplication *)steps;
    const size_t bytes = product->bytes;
    vfl_wide place = vfl_wide_of(product->shares[row], 0), share = {0}, other = {0};

    for (size_t step = 0; step < steps->count; step++) {
        /* The top bit counts against the rest. */
        (step + 1 < steps->count ? mpn_add_n : mpn_sub_n)(other.word, share.word, place.word,
                                                          WORDS);
        mpn_lshift(place.word, place.word, WORDS, 1);
        mpn_sub_n(share.word, share.word, load(pads0 + step * vfl_pad_room(bytes), bytes).word,
                  WORDS);
        mpn_sub_n(other.word, other.word, share.word, WORDS);
        mpn_sub_n(other.word, other.word, load(pads1 + step * vfl_pad_room(bytes), bytes).word,
                  WORDS);
        memcpy(message + step * bytes, other.word, bytes);
    }
    finish(product, row, share, false);
}

static void take(const vfl_steps *steps, size_t row, vfl_u128 bits, const uint8_t *message,
                 const uint8_t *pads)
{
    const vfl_multiplication *product = (const vfl_multiplication *)steps;
    const size_t bytes = product->bytes;
    vfl_wide share = {0};

    vfl_wide_add_product(share.word, vfl_wide_of(product->shares[row], 0).word,
                         vfl_wide_of(product->factors[row], 0).word, WORDS, false);
    for (size_t step = 0; step < steps->count; step++, bits >>= 1) {
        const mp_limb_t bit = (mp_limb_t)bits & 1;
        mpn_add_n(share.word, share.word, load(pads + step * vfl_pad_room(bytes), bytes).word,
                  WORDS);
        mpn_cnd_add_n(bit, share.word, share.word, load(message + step * bytes, bytes).word, WORDS);
    }
    finish(product, row, share, true);
}

void vfl_multiplication_plan(vfl_multiplication *product)
{
    product->steps =
        (vfl_steps){.count = product->factor_bits, .choose = choose, .hold = hold, .take = take};
    for (size_t step = 0; step < product->steps.count; step++)
        product->steps.bytes[step] = product->bytes;
}
