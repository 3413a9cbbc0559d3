#include "fl/mpc/two_party/levels.h"

#include "core/transfer/lookup.h"
#include "core/transfer/multiply.h"
#include "core/transfer/shuffle.h"
#include "fl/mpc/transfers.h"

#include <math.h>
#include <sodium.h>

#define CIRCLE_BITS 8 /* the shares are taken modulo this many cells, as in fl/mpc/lookups.h */
#define CIRCLE (1 << CIRCLE_BITS)
#define LEVELS (1 << VFL_LEVEL_BITS)

static size_t cell_of(const vfl_leveling *rows, size_t row)
{
    return ((uint64_t)rows->scores.shares[row] >> VFL_SHARE_BITS) % CIRCLE;
}

/* The guest's: the row's score, to half a cell, if the two shares' cells cancel. */
static double middle_of(const vfl_leveling *rows, size_t row)
{
    const uint64_t within = (uint64_t)rows->scores.shares[row] % (UINT64_C(1) << VFL_SHARE_BITS);
    const double own = rows->scores.own != NULL ? rows->scores.own[row] : 0;

    return own + ldexp((double)within, -VFL_SHARE_BITS) + 0.5;
}

static size_t level_at(const vfl_leveling *rows, double score)
{
    const double from_lowest = score + VFL_LEVEL_REACH;

    if (!(from_lowest > 0))
        return 0;
    if (from_lowest >= 2 * VFL_LEVEL_REACH)
        return (2 * VFL_LEVEL_REACH - 1) / rows->width;
    return (unsigned)from_lowest / rows->width;
}

size_t vfl_level_of(const vfl_leveling *rows, size_t row, double score)
{
    const double middle = middle_of(rows, row);

    return level_at(rows, middle + rint(score - middle));
}

static void fill_levels(const void *context, vfl_i128 *table, size_t row)
{
    const vfl_leveling *rows = context;
    const double lowest = middle_of(rows, row) - CIRCLE / 2.0;
    const size_t turn = cell_of(rows, row) + CIRCLE / 2;

    for (size_t cell = 0; cell < CIRCLE; cell++) {
        const double score = lowest + (double)((turn + cell) % CIRCLE);
        table[cell] = rows->tags[row] != 0 ? level_at(rows, score) : 0;
    }
}

static vfl_lookup_choice choose_cell(const void *context, size_t row)
{
    return (vfl_lookup_choice){.index = cell_of(context, row)};
}

vfl_status vfl_share_levels(vfl_leveling *rows, vfl_error *err)
{
    vfl_lookup lookup = {.index_bits = CIRCLE_BITS,
                         .values = 1,
                         .bytes = 1,
                         .out = {rows->levels},
                         .fill = fill_levels,
                         .choose = choose_cell,
                         .context = rows};

    while (rows->scores.range > VFL_UNCLAMPED_RANGE)
        VFL_TRY(vfl_clamp_scores(rows->party, &rows->scores, VFL_LEVEL_REACH + 1, NULL, err));
    vfl_lookup_plan(&lookup);
    return vfl_transfers_run(rows->party, VFL_GUEST, &lookup.steps, rows->scores.count, err);
}

vfl_status vfl_open_levels(uint32_t **out, const vfl_leveling *rows, vfl_arena *arena,
                           vfl_error *err)
{
    vfl_party *party = rows->party;
    const size_t count = rows->scores.count;
    vfl_u128 *shares = VFL_NEW(arena, vfl_u128, count);
    uint64_t *draws = VFL_NEW(arena, uint64_t, count);
    uint32_t *list = *out = VFL_NEW(arena, uint32_t, count);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < count; i++)
        shares[i] = (uint32_t)rows->levels[i] << VFL_TAG_BITS;
    if (party->self != VFL_GUEST) {
        randombytes_buf(draws, count * sizeof *draws);
        vfl_order_from_draws(list, draws, 0, count);
        VFL_TRY(vfl_transfers_shuffle(party, shares, count, sizeof *list, list, err));
        for (size_t i = 0; i < count; i++)
            list[i] = (uint32_t)shares[i];
        return vfl_net_send(party->net, VFL_GUEST, "shuffled-levels", list, count, sizeof *list,
                            err);
    }
    for (size_t i = 0; i < count; i++)
        shares[i] += rows->tags[i];
    VFL_TRY(vfl_transfers_shuffle(party, shares, count, sizeof *list, NULL, err));
    VFL_TRY(vfl_net_receive(party->net, VFL_FIRST_HOST, "shuffled-levels", list, count,
                            sizeof *list, err));
    for (size_t i = 0; i < count; i++)
        list[i] += (uint32_t)shares[i];
    return VFL_OK;
}

typedef struct {
    const vfl_leveling *rows;
    vfl_by_level fill;
    const void *context;
} by_level;

static void fill_numbers(const void *context, vfl_i128 *table, size_t row)
{
    const by_level *by = context;
    int64_t numbers[LEVELS];

    by->fill(by->context, numbers, row);
    for (size_t share = 0; share < LEVELS; share++)
        table[share] = numbers[((size_t)by->rows->levels[row] + share) % LEVELS];
}

static vfl_lookup_choice choose_share(const void *context, size_t row)
{
    const by_level *by = context;

    return (vfl_lookup_choice){.index = (size_t)by->rows->levels[row] % LEVELS};
}

vfl_status vfl_look_up_levels(vfl_i128 *sums, const vfl_leveling *rows, vfl_by_level fill,
                              const void *context, vfl_arena *arena, vfl_error *err)
{
    const by_level by = {rows, fill, context};
    vfl_lookup lookup = {.index_bits = VFL_LEVEL_BITS,
                         .values = 1,
                         .bytes = sizeof(uint64_t),
                         .out = {VFL_NEW(arena, vfl_i128, rows->scores.count)},
                         .fill = fill_numbers,
                         .choose = choose_share,
                         .context = &by};

    VFL_TRY(vfl_arena_check(arena, err));
    vfl_lookup_plan(&lookup);
    VFL_TRY(vfl_transfers_run(rows->party, VFL_GUEST, &lookup.steps, rows->scores.count, err));
    for (size_t i = 0; i < rows->scores.count; i++)
        sums[i] = (uint64_t)sums[i] + (uint64_t)lookup.out[0][i];
    return VFL_OK;
}

/* Each party squares its own share, and they multiply the guest's by the host's. */
vfl_status vfl_open_squares(uint64_t *out, vfl_party *party, const vfl_i128 *shares, size_t count,
                            vfl_arena *arena, vfl_error *err)
{
    vfl_multiplication product = {.factors = shares,
                                  .factor_bits = 64,
                                  .bytes = sizeof *out,
                                  .shares = VFL_NEW(arena, vfl_i128, count)};
    uint64_t sum = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    if (party->self == VFL_GUEST)
        for (size_t i = 0; i < count; i++)
            product.shares[i] = shares[i];
    vfl_multiplication_plan(&product);
    VFL_TRY(vfl_transfers_run(party, VFL_GUEST, &product.steps, count, err));
    for (size_t i = 0; i < count; i++)
        sum += (uint64_t)shares[i] * (uint64_t)shares[i] + 2 * (uint64_t)product.shares[i];
    *out = sum;
    VFL_TRY(
        vfl_hand_over(party, VFL_FIRST_HOST, VFL_GUEST, "gain-squares", out, 1, sizeof sum, err));
    *out += sum;
    return VFL_OK;
}
