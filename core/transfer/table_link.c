/* The method of the table link. The guest is the holder, and the range R is at most 64.
 *
 * 1. Both reduce their shares round a circle of cells, which is one cell longer than 2 R. The
 *    partner's share is uniform, so it falls at a random place in a random cell.
 * 2. For every cell, the guest makes a series of 2 to 7 Legendre polynomials. It first divides the
 *    sigmoid's spectrum by the share of each wave that such a series keeps on average. So the
 *    series' mean over the place is the sigmoid itself.
 * 3. A look-up shares the coefficients of the partner's cell. The partner rounds each polynomial's
 *    value at its place, and a step for each bit multiplies by that.
 * 4. All this happens in rings of 10 to 30 bits, with no spare ones. The result lies in the lower
 *    half of its ring, so its shares have wrapped exactly if either has its top bit set. One more
 *    step shares that, which makes them integer shares.
 *
 * Every rounding is random. For each request, the guest tries all the cell lengths and degrees,
 * and takes the plan with the fewest bytes. Values have a deviation under the one asked for, and a
 * bias under 1e-6.
 *
 *   Bytes a row, both ways   Noise of 2^-6  2^-9  2^-12  2^-15
 *   R = 8                    61             128   236    352
 *   The same, with the loss  106            233   412    644
 *   R = 32                   138            283   512    804
 *
 * On a GPU, the extension, the pads and the tables are kernels with a thread for each transfer or
 * row (gpu/transfer). The messages are the CPU's, so the two parties may have different devices.
 * The kernels' AES looks up tables that have a copy in each bank of shared memory, so its time
 * does not depend on the key. On either device, addresses depend on the guest's scores and on the
 * partner's cell. */
#include "core/transfer/table_link.h"

#include "core/paillier/fixed_point.h"

#include <sodium.h>

#define WIDEST 3 /* cells of length 4 */
#define MOST_BASIS_BITS 20
#define ROWS_A_BYTE 4 /* of the flips */
#define PARALLEL 20000

static vfl_u128 choose(const vfl_steps *steps, size_t row)
{
    return vfl_table_link_choose(steps->table, row);
}

static void hold(const vfl_steps *steps, size_t row, uint8_t *message, const uint8_t *pads0,
                 const uint8_t *pads1)
{
    uint64_t table[VFL_TABLE_ENTRIES];

    vfl_table_link_hold(steps->table, row, table, message, pads0, pads1);
}

static void take(const vfl_steps *steps, size_t row, vfl_u128 bits, const uint8_t *message,
                 const uint8_t *pads)
{
    vfl_table_link_take(steps->table, row, bits, message, pads);
}

static bool is_in_bounds(const vfl_table_link_rows *t)
{
    const vfl_table_link_plan *plan = &t->plan;
    unsigned basis_bits = 0;

    if (plan->terms == 0 || plan->terms > VFL_TABLE_TERMS ||
        t->cells * t->functions * plan->terms > VFL_TABLE_ENTRIES)
        return false;
    for (unsigned k = 0; k < plan->terms; k++) {
        if ((plan->basis_bits[k] == 0) != (k == 0) || plan->basis_bits[k] > MOST_BASIS_BITS)
            return false;
        basis_bits += plan->basis_bits[k];
        for (unsigned f = 0; f < t->functions; f++)
            if (plan->entry_bits[f][k] <= plan->basis_bits[k] ||
                plan->entry_bits[f][k] > VFL_TABLE_MOST_BITS)
                return false;
    }
    return basis_bits <= VFL_MAX_BLOCKS - 16; /* which leaves room for the other steps */
}

static void add_step(vfl_steps *steps, size_t *total, size_t bits)
{
    steps->bytes[steps->count++] = vfl_ceil_div(bits, 8);
    *total += bits;
}

bool vfl_table_link_lay_out(vfl_table_link *out, vfl_table_link_plan plan,
                            vfl_table_link_request request)
{
    vfl_table_link_rows *t = &out->rows;
    size_t total = 0;

    if (plan.width > WIDEST)
        return false;
    *out = (vfl_table_link){.steps = {.choose = choose, .hold = hold, .take = take, .table = t}};
    /* The spare cell keeps each cell's centre on the side of the circle where its scores are. */
    *t = (vfl_table_link_rows){
        .plan = plan,
        .functions = request.integral ? 2 : 1,
        .cells = (unsigned)vfl_ceil_div((size_t)4 * request.range, 1U << plan.width) + 1,
        .whole_bits = {2 + request.factor_bits, 2 + request.factor_bits},
        .wrap_bits = request.wrap_bits};
    for (uint32_t bound = 1; bound < request.range / 2 + 2; bound *= 2)
        t->whole_bits[1]++;
    if (!is_in_bounds(t))
        return false;
    for (unsigned left = t->cells; left > 1; left = (left + 1) / 2)
        add_step(&out->steps, &total, (size_t)(left / 2) * vfl_table_link_entry_bits(t));
    for (unsigned k = 1; k < plan.terms; k++) {
        const unsigned bits =
            plan.entry_bits[0][k] + (request.integral ? plan.entry_bits[1][k] : 0U);
        for (unsigned bit = 0; bit < plan.basis_bits[k]; bit++)
            add_step(&out->steps, &total, bits - bit * t->functions);
    }
    for (unsigned f = 0; f < t->functions; f++)
        add_step(&out->steps, &total, t->wrap_bits);
    out->steps.packed_bytes = vfl_ceil_div(total, 8);
    return true;
}

vfl_status vfl_table_link_prepare(vfl_table_link *link, vfl_arena *arena,
                                  vfl_table_link_request request, size_t count, bool holds,
                                  vfl_error *err)
{
    const size_t numbers = (size_t)VFL_TABLE_POINTS * link->rows.functions * link->rows.plan.terms;
    double *grid = holds ? VFL_NEW(arena, double, numbers) : NULL;

    link->count = count;
    link->coins = holds ? NULL : VFL_NEW(arena, uint8_t, count);
    VFL_TRY(vfl_arena_check(arena, err));
    if (holds)
        vfl_table_link_find_grid(grid, &link->rows.plan, request);
    else
        randombytes_buf(link->coins, count);
    link->rows.grid = grid;
    link->rows.coins = link->coins;
    return VFL_OK;
}

size_t vfl_table_link_flip_bytes(const vfl_table_link *link)
{
    return vfl_ceil_div(link->count, ROWS_A_BYTE);
}

/* A share of the ring, less a share of the rings by which the two together are too large. */
static vfl_i128 unwrapped(const vfl_table_link_rows *t, unsigned function, uint64_t share,
                          int64_t wraps)
{
    const unsigned ring_bits = t->whole_bits[function] + VFL_TABLE_SCORE_BITS;

    return (vfl_i128)(share >> (64 - ring_bits)) - wraps * ((vfl_i128)1 << ring_bits);
}

/* A party's share of the coin times the opposite of the holder's top bit. */
static int64_t coin_share(const vfl_table_link_rows *t, vfl_i128 out)
{
    return (int64_t)(out >> 64) >> (64 - t->wrap_bits);
}

void vfl_table_link_end_choosing(const vfl_table_link *link, uint8_t *flips)
{
    const vfl_table_link_rows *t = &link->rows;

#pragma omp parallel for if (link->count > PARALLEL)
    for (size_t first = 0; first < link->count; first += ROWS_A_BYTE) {
        unsigned byte = 0;
        for (size_t row = first; row < vfl_min(link->count, first + ROWS_A_BYTE); row++) {
            for (unsigned f = 0; f < t->functions; f++) {
                const uint64_t share = (uint64_t)t->out[f][row];
                const unsigned flip =
                    ((unsigned)(share >> 63) ^ (unsigned)link->coins[row] >> f) & 1U;
                const int64_t wraps = (1 - 2 * (int64_t)flip) * coin_share(t, t->out[f][row]);
                byte |= flip << ((row - first) * VFL_TABLE_FUNCTIONS + f);
                t->out[f][row] = unwrapped(t, f, share, wraps);
            }
        }
        flips[first / ROWS_A_BYTE] = (uint8_t)byte;
    }
}

/* The sum of two shares lies in the lower half of the ring, so it wrapped if either has its top bit
 * set. */
void vfl_table_link_end_holding(const vfl_table_link *link, const uint8_t *flips)
{
    const vfl_table_link_rows *t = &link->rows;

#pragma omp parallel for if (link->count > PARALLEL)
    for (size_t row = 0; row < link->count; row++) {
        for (unsigned f = 0; f < t->functions; f++) {
            const uint64_t share = (uint64_t)t->out[f][row];
            const int64_t flip =
                flips[row / ROWS_A_BYTE] >> (row % ROWS_A_BYTE * VFL_TABLE_FUNCTIONS + f) & 1;
            const int64_t wraps =
                ((int64_t)(share >> 63) | flip) + (1 - 2 * flip) * coin_share(t, t->out[f][row]);
            t->out[f][row] = unwrapped(t, f, share, wraps) -
                             ((vfl_i128)1 << (t->whole_bits[f] + VFL_TABLE_SCORE_BITS - 2));
        }
        if (t->functions > 1 && t->own != NULL)
            t->out[1][row] += vfl_to_fixed((t->factors != NULL ? t->factors[row] : 1) *
                                               vfl_table_link_integral(t->own[row]),
                                           VFL_TABLE_SCORE_BITS);
    }
}
