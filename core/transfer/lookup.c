/* How training uses look-ups. The guest is the holder. The partner is the arbiter, or else the
 * host. The index is the cell of the circle in which the partner's share lies, and the guest knows
 * the score at the start of each cell.
 *
 *   Use              Cells                     The entry                 Afterwards
 *   ---------------  ------------------------  ------------------------  -------------------------
 *   The exponential  Of length 2, for R up to  factor x e^z at the       27 more steps multiply by
 *                    63                        cell's start              e^x, for the partner's
 *                                                                        place x in its cell. The
 *                                                                        result is good to 8
 *                                                                        digits or to 2^-31, and
 *                                                                        is capped between 2^27
 *                                                                        and 2^30
 *
 *   Clamping         32                        The score at the cell's   The partner adds its
 *                                              start, held within 24 of  place in the cell. Each
 *                                              zero for the sigmoid or   round shrinks the range
 *                                              40 for the exponential;   about 15 times
 *                                              and the loss that this
 *                                              removes
 *
 *   Testing a range  32                        The carry out of the      The high parts cancel
 *                                              shares' low five bits,    unless the score is too
 *                                              in units of R / 17        large. One that is passes
 *                                                                        with a chance of about
 *                                                                        2^-40
 *
 * Scores are clamped before the halving link if their range is over 64. */
#include "core/transfer/lookup.h"

#include "core/link/wide.h"

#include <assert.h>

#define MULTIPLIER_BITS 61 /* fractional */

static vfl_i128 narrow(const vfl_lookup *lookup, vfl_u128 value)
{
    return vfl_share_narrow((vfl_i128)value, 8 * (unsigned)lookup->bytes);
}

/* What value number `at` of the state becomes in a step, if the chooser's bit is 1. If it is 0, the
 * value stays. The holder rounds down and the chooser up, so that the errors have no bias. */
static vfl_u128 if_set(const vfl_lookup *lookup, const vfl_i128 *state, size_t step, size_t at,
                       bool round_up)
{
    if (step < lookup->index_bits)
        return (vfl_u128)state[lookup->steps.bytes[step] / lookup->bytes + at];
    const uint64_t multiplier = lookup->multipliers[step - lookup->index_bits];
    return (vfl_u128)vfl_share_times(state[at], multiplier, MULTIPLIER_BITS) + round_up;
}

static void finish(const vfl_lookup *lookup, size_t row, const vfl_i128 *state)
{
    for (size_t k = 0; k < lookup->values; k++)
        lookup->out[k][row] = state[k];
}

/* The steps take the index and then x, each from its highest bit. */
static vfl_u128 choose(const vfl_steps *steps, size_t row)
{
    const vfl_lookup *lookup = (const vfl_lookup *)steps;
    const vfl_lookup_choice choice = lookup->choose(lookup->context, row);

    return vfl_steps_from_top(steps, (uint64_t)choice.index << lookup->growth_bits | choice.growth);
}

static void hold(const vfl_steps *steps, size_t row, uint8_t *message, const uint8_t *pads0,
                 const uint8_t *pads1)
{
    const vfl_lookup *lookup = (const vfl_lookup *)steps;
    const size_t bytes = lookup->bytes;
    vfl_i128 state[VFL_LOOKUP_MAX_TABLE];

    lookup->fill(lookup->context, state, row);
    for (size_t step = 0; step < steps->count; step++) {
        for (size_t at = 0; at < steps->bytes[step] / bytes; at++) {
            const vfl_u128 other = if_set(lookup, state, step, at, false);
            state[at] = narrow(lookup, (vfl_u128)state[at] - vfl_steps_load(pads0 + at * bytes));
            const vfl_u128 difference =
                other - (vfl_u128)state[at] - vfl_steps_load(pads1 + at * bytes);
            message = mempcpy(message, &difference, bytes);
        }
        pads0 += vfl_pad_room(steps->bytes[step]);
        pads1 += vfl_pad_room(steps->bytes[step]);
    }
    finish(lookup, row, state);
}

static void take(const vfl_steps *steps, size_t row, vfl_u128 bits, const uint8_t *message,
                 const uint8_t *pads)
{
    const vfl_lookup *lookup = (const vfl_lookup *)steps;
    const size_t bytes = lookup->bytes;
    vfl_i128 state[VFL_LOOKUP_MAX_TABLE];

    memset(state, 0, (lookup->values << lookup->index_bits) * sizeof *state);
    for (size_t step = 0; step < steps->count; step++, bits >>= 1) {
        const vfl_u128 set = -(bits & 1);
        for (size_t at = 0; at < steps->bytes[step] / bytes; at++, message += bytes) {
            const vfl_u128 other = if_set(lookup, state, step, at, true) + vfl_steps_load(message);
            const vfl_u128 chosen = (other & set) | ((vfl_u128)state[at] & ~set);
            state[at] = narrow(lookup, chosen + vfl_steps_load(pads + at * bytes));
        }
        pads += vfl_pad_room(steps->bytes[step]);
    }
    finish(lookup, row, state);
}

/* e^(2^-halvings), by its series in integers, since both parties need the very same number. */
static uint64_t multiplier_of(unsigned halvings)
{
    uint64_t sum = 0;

    for (uint64_t term = UINT64_C(1) << MULTIPLIER_BITS, k = 1; term > 0; k++) {
        sum += term;
        term = (term >> halvings) / k;
    }
    return sum;
}

void vfl_lookup_plan(vfl_lookup *lookup)
{
    assert(lookup->values << lookup->index_bits <= VFL_LOOKUP_MAX_TABLE);
    assert(lookup->growth_bits <= VFL_LOOKUP_MAX_GROWTH);
    lookup->steps = (vfl_steps){.count = lookup->index_bits + lookup->growth_bits,
                                .choose = choose,
                                .hold = hold,
                                .take = take};
    for (size_t step = 0; step < lookup->steps.count; step++) {
        const size_t bits_left = lookup->index_bits - vfl_min(step + 1, lookup->index_bits);
        lookup->steps.bytes[step] = lookup->values * lookup->bytes << bits_left;
    }
    for (unsigned bit = 0; bit < lookup->growth_bits; bit++)
        lookup->multipliers[bit] = multiplier_of(bit);
}
