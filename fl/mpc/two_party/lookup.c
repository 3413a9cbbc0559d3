/* Sums of squares of values that depend on both parties' cells, for the uplift's interval. Shares
 * are mod 2^64, and each step is one of core/transfer/steps.h. */
#include "fl/mpc/two_party/two_party.h"

#include "fl/mpc/sum.h"

#include <string.h>

#define WORD sizeof(uint64_t)
#define WORD_BITS 64

static uint64_t word_at(const uint8_t *bytes, size_t index)
{
    uint64_t word = 0;

    memcpy(&word, bytes + index * WORD, WORD);
    return word;
}

typedef struct {
    vfl_steps steps;
    const vfl_lookup *task;
} looking;

static vfl_u128 choose_entry(const vfl_steps *steps, size_t row)
{
    return ((const looking *)steps)->task->choices[row];
}

/* Each of the host's bits keeps the even entries of the shared table, or the odd ones. */
static void hold_table(const vfl_steps *steps, size_t row, uint8_t *message, const uint8_t *pads0,
                       const uint8_t *pads1)
{
    const vfl_lookup *task = ((const looking *)steps)->task;
    uint64_t table[1 << VFL_LOOKUP_BITS];

    task->fill(table, task->context, row);
    for (size_t step = 0; step < steps->count; step++) {
        for (size_t at = 0; at < steps->bytes[step] / WORD; at++) {
            const uint64_t kept = table[2 * at] - word_at(pads0, at);
            const uint64_t difference = table[2 * at + 1] - kept - word_at(pads1, at);
            memcpy(message + at * WORD, &difference, WORD);
            table[at] = kept;
        }
        message += steps->bytes[step];
        pads0 += vfl_pad_room(steps->bytes[step]);
        pads1 += vfl_pad_room(steps->bytes[step]);
    }
    task->shares[row] += table[0];
}

static void take_table(const vfl_steps *steps, size_t row, vfl_u128 bits, const uint8_t *message,
                       const uint8_t *pads)
{
    uint64_t table[1 << VFL_LOOKUP_BITS] = {0};

    for (size_t step = 0; step < steps->count; step++, bits >>= 1) {
        const uint64_t odd = -(uint64_t)(bits & 1);
        for (size_t at = 0; at < steps->bytes[step] / WORD; at++)
            table[at] = word_at(pads, at) + (table[2 * at] & ~odd) +
                        ((table[2 * at + 1] + word_at(message, at)) & odd);
        message += steps->bytes[step];
        pads += vfl_pad_room(steps->bytes[step]);
    }
    ((const looking *)steps)->task->shares[row] += table[0];
}

vfl_status vfl_pair_look_up(vfl_party *party, const vfl_lookup *task, vfl_error *err)
{
    looking self = {
        {.count = task->bits, .choose = choose_entry, .hold = hold_table, .take = take_table},
        task};

    for (size_t step = 0; step < task->bits; step++)
        self.steps.bytes[step] = WORD << (task->bits - 1 - step);
    return vfl_pair_run(party, VFL_GUEST, &self.steps, task->rows, err);
}

/* With shares a and b, the square is a^2 + b^2 + 2ab. The host's bits of b add up the last. */
typedef struct {
    vfl_steps steps;
    const uint64_t *shares;
    uint64_t *products;
} squaring;

static vfl_u128 choose_bits(const vfl_steps *steps, size_t row)
{
    return ((const squaring *)steps)->shares[row];
}

static void hold_product(const vfl_steps *steps, size_t row, uint8_t *message, const uint8_t *pads0,
                         const uint8_t *pads1)
{
    const squaring *self = (const squaring *)steps;

    for (size_t bit = 0; bit < WORD_BITS; bit++) {
        const uint64_t pad0 = word_at(pads0 + bit * vfl_pad_room(WORD), 0);
        const uint64_t pad1 = word_at(pads1 + bit * vfl_pad_room(WORD), 0);
        const uint64_t difference = (self->shares[row] << bit) + pad0 - pad1;
        memcpy(message + bit * WORD, &difference, WORD);
        self->products[row] -= pad0;
    }
}

static void take_product(const vfl_steps *steps, size_t row, vfl_u128 bits, const uint8_t *message,
                         const uint8_t *pads)
{
    const squaring *self = (const squaring *)steps;

    for (size_t bit = 0; bit < WORD_BITS; bit++, bits >>= 1)
        self->products[row] += word_at(pads + bit * vfl_pad_room(WORD), 0) +
                               (word_at(message, bit) & -(uint64_t)(bits & 1));
}

vfl_status vfl_pair_sum_squares(uint64_t *out, vfl_party *party, vfl_arena *arena,
                                const uint64_t *shares, size_t count, vfl_error *err)
{
    squaring self = {
        {.count = WORD_BITS, .choose = choose_bits, .hold = hold_product, .take = take_product},
        shares,
        VFL_NEW(arena, uint64_t, count)};
    uint64_t own = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t bit = 0; bit < WORD_BITS; bit++)
        self.steps.bytes[bit] = WORD;
    VFL_TRY(vfl_pair_run(party, VFL_GUEST, &self.steps, count, err));
    for (size_t i = 0; i < count; i++)
        own += shares[i] * shares[i] + 2 * self.products[i];
    vfl_u128 total = own;
    VFL_TRY(vfl_sum_integers(party, VFL_GUEST, "histogram", &total, 1, err));
    *out = (uint64_t)total;
    return VFL_OK;
}
