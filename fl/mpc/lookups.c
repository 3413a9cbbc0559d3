/* For predict and serve, the guest and a host share a blurred score for every row, as two parties
 * do in training. A host that has its coefficients simply works the scores out. It seals each
 * result under an oblivious function of the id, and sends the guest the whole table. A look-up
 * evaluates that function on a blinded id, which opens one entry. */
#include "fl/mpc/lookups.h"

#include "core/link/wide.h"
#include "core/paillier/fixed_point.h"
#include "core/transfer/lookup.h"
#include "fl/mpc/transfers.h"

#include <math.h>

#define CLAMP_INDEX_BITS 5
#define CLAMP_BYTES 16
#define MOST_EXCESS 0x1p46

#define GROWTH_BITS 27
#define GUARD_BITS 4 /* further fractional bits, against the rounding in each step */
#define EXP_BYTES 14
#define MOST_ENTRY 0x1p27

/* 2^index_bits cells, each 2^cell_bits long in the shares' units. */
typedef struct {
    const vfl_shared_scores *scores;
    unsigned index_bits, cell_bits;
    double margin;
} circle;

/* The guest's: z, if the partner's share lay at the start of this cell. */
static double start_of(const circle *c, size_t row, size_t cell)
{
    const uint64_t length = UINT64_C(1) << (c->index_bits + c->cell_bits);
    const uint64_t lowest =
        ((uint64_t)c->scores->range << VFL_SHARE_BITS) + (UINT64_C(1) << c->cell_bits);
    const uint64_t place =
        ((uint64_t)c->scores->shares[row] + (cell << c->cell_bits) + lowest) % length;
    const double own = c->scores->own != NULL ? c->scores->own[row] : 0;

    return own + ldexp((double)((int64_t)place - (int64_t)lowest), -VFL_SHARE_BITS);
}

static double factor_of(const circle *c, size_t row)
{
    return c->scores->factors != NULL ? c->scores->factors[row] : 1;
}

/* The partner's: how far into its cell its share lies. */
static uint64_t place_in_cell(const circle *c, size_t row)
{
    return (uint64_t)c->scores->shares[row] % (UINT64_C(1) << c->cell_bits);
}

static size_t cell_of(const circle *c, size_t row)
{
    return ((uint64_t)c->scores->shares[row] >> c->cell_bits) % ((size_t)1 << c->index_bits);
}

static void fill_clamped(const void *context, vfl_i128 *table, size_t row)
{
    const circle *c = context;
    const double cell_length = ldexp(1, (int)c->cell_bits - VFL_SHARE_BITS);

    for (size_t cell = 0; cell < (size_t)1 << c->index_bits; cell++) {
        const double start = start_of(c, row, cell);
        const double clamped = fmax(fmin(start, c->margin), -c->margin - cell_length);
        const double excess = factor_of(c, row) * fabs(start - clamped) / 2;
        table[2 * cell] = vfl_to_fixed(clamped, VFL_SHARE_BITS);
        table[2 * cell + 1] = vfl_to_fixed(fmin(fabs(excess), MOST_EXCESS), VFL_SHARE_BITS);
    }
}

static vfl_lookup_choice choose_cell(const void *context, size_t row)
{
    return (vfl_lookup_choice){.index = cell_of(context, row)};
}

static vfl_status clamp(vfl_party *party, const circle *c, vfl_arena *arena, vfl_i128 *excess,
                        vfl_error *err)
{
    const size_t count = c->scores->count;
    vfl_lookup lookup = {.index_bits = c->index_bits,
                         .values = 2,
                         .bytes = CLAMP_BYTES,
                         .out = {VFL_NEW(arena, vfl_i128, count), VFL_NEW(arena, vfl_i128, count)},
                         .fill = fill_clamped,
                         .choose = choose_cell,
                         .context = c};

    VFL_TRY(vfl_arena_check(arena, err));
    vfl_lookup_plan(&lookup);
    VFL_TRY(vfl_transfers_run(party, VFL_GUEST, &lookup.steps, count, err));
    for (size_t i = 0; i < count; i++) {
        const uint64_t within = party->self == VFL_GUEST ? 0 : place_in_cell(c, i);
        c->scores->shares[i] = vfl_share_narrow(lookup.out[0][i], 96) + within;
        if (excess != NULL)
            excess[i] += vfl_share_narrow(lookup.out[1][i], 120);
    }
    return VFL_OK;
}

vfl_status vfl_clamp_scores(vfl_party *party, vfl_shared_scores *scores, uint32_t margin,
                            vfl_i128 *excess, vfl_error *err)
{
    const uint64_t cells = 1 << CLAMP_INDEX_BITS;
    unsigned whole_bits = 0;
    vfl_arena arena = {0};

    while ((cells - 1) << whole_bits <= 2 * (uint64_t)scores->range)
        whole_bits++;
    const circle c = {scores, CLAMP_INDEX_BITS, whole_bits + VFL_SHARE_BITS, margin};
    const vfl_status status =
        vfl_holds_scores(party) ? clamp(party, &c, &arena, excess, err) : VFL_OK;
    vfl_arena_free(&arena);
    scores->range = margin + (UINT32_C(1) << whole_bits);
    scores->own = NULL;
    return status;
}

static void fill_exponentials(const void *context, vfl_i128 *table, size_t row)
{
    const circle *c = context;
    const double factor = factor_of(c, row);
    /* The partner's place is rounded down, so half of its last bit is added here. */
    const double half_bit = ldexp(1, -GROWTH_BITS);

    for (size_t cell = 0; cell < (size_t)1 << c->index_bits; cell++) {
        const double entry = factor * exp(fmin(start_of(c, row, cell) + half_bit, 700));
        table[cell] =
            vfl_to_fixed(fmax(fmin(entry, MOST_ENTRY), -MOST_ENTRY), VFL_SHARE_BITS + GUARD_BITS);
    }
}

static vfl_lookup_choice choose_cell_and_growth(const void *context, size_t row)
{
    const circle *c = context;

    return (vfl_lookup_choice){cell_of(c, row),
                               (uint32_t)(place_in_cell(c, row) >> (c->cell_bits - GROWTH_BITS))};
}

vfl_status vfl_exponentiate(vfl_party *party, vfl_i128 *out, const vfl_shared_scores *scores,
                            vfl_error *err)
{
    circle c = {.scores = scores, .cell_bits = VFL_SHARE_BITS + 1}; /* cells of length 2 */

    if (!vfl_holds_scores(party))
        return VFL_OK;
    while (UINT32_C(1) << c.index_bits < scores->range + 2)
        c.index_bits++;
    vfl_lookup lookup = {.index_bits = c.index_bits,
                         .growth_bits = GROWTH_BITS,
                         .values = 1,
                         .bytes = EXP_BYTES,
                         .out = {out},
                         .fill = fill_exponentials,
                         .choose = choose_cell_and_growth,
                         .context = &c};
    vfl_lookup_plan(&lookup);
    VFL_TRY(vfl_transfers_run(party, VFL_GUEST, &lookup.steps, scores->count, err));
    for (size_t i = 0; i < scores->count; i++) /* each rounds to the nearest */
        out[i] = (out[i] + (1 << (GUARD_BITS - 1)) - (party->self == VFL_GUEST)) >> GUARD_BITS;
    return VFL_OK;
}
