/* [[X'd]] raises each ciphertext to its row's value and multiplies down each column. For packed
 * residuals the matrix is first folded, so that it has a row for each ciphertext and a column for
 * each column and lane.
 *
 * Signs (product.c, for the GPU too). Exponents must not be negative, so a dense column is shifted
 * by its least value, and a sparse one is split by sign. A column of ones gives [[sum d]], which
 * corrects for the shifts and for the sparse columns' centres without being decrypted.
 *
 * The plan (plan.c) is made once for a matrix, and takes two bytes a cell and window. It cuts each
 * column into windows of bits, with a bucket for each digit that occurs. A cost model picks each
 * column's cut:
 *
 *   Column                                  Cut                             Products a stored cell
 *   --------------------------------------  ------------------------------  ----------------------
 *   0/1, or up to 32,768 distinct values    One window for the whole value  1
 *   that repeat
 *
 *   28 bits, 1,000,000 rows                 Two windows                     About 2
 *
 *   28 bits, 30,000 rows                    Three windows                   About 3
 *
 *   28 bits, 569 rows                       Four or five windows            About 5
 *
 * Zero digits are skipped, so rare outliers cost little. Buckets take about 700 MB at most, and a
 * wide matrix gets narrower windows to fit.
 *
 * Each pass multiplies every ciphertext into its buckets as the chunks arrive. What remains, each
 * bucket raised to its digit, is a smaller problem of the same kind, and the plan has further
 * stages for it. The last stage leaves one bucket for each bit of each column, and Horner's rule
 * joins those.
 *
 * A chunk's products are sorted by bucket and cut into equal slices, which the lanes of all
 * threads take as they become free (accumulate.c). So the work stays even when one bucket gets
 * every row. */
#include "core/cipher/plan.h"

#include "core/base/basics.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum {
    WIDEST = 15,
    MOST_BUCKETS = 1 << WIDEST, /* in a window, whose keys have 16 bits */
    PARALLEL_CELLS = 20000,
};

/* A column of a stage, and how it is to be cut. */
typedef struct {
    vfl_exponents exponents;
    size_t first_row, output;
    unsigned shift;
    unsigned bits, width; /* of its largest exponent, and of its windows */
    size_t most_buckets;  /* in one of them */
    vfl_window *windows;
} column;

static unsigned bit_length(uint64_t x)
{
    return x == 0 ? 0 : 64 - (unsigned)__builtin_clzll(x);
}

/* The size of a hash table for this many digits, as a power of two. */
static unsigned slot_bits(size_t digits)
{
    return bit_length(digits) + 1;
}

/* Number the digits at `shift` in the order that they occur, filling in w->digits, w->buckets and
 * any w->keys. False if there are more than `limit`. */
static bool number_digits(vfl_window *w, uint16_t *slots, const uint64_t *values, unsigned shift,
                          unsigned width, size_t limit)
{
    const unsigned bits = slot_bits(limit);
    const size_t last = ((size_t)1 << bits) - 1;

    memset(slots, 0, (last + 1) * sizeof *slots);
    w->buckets = 0;
    for (size_t at = 0; at < w->count; at++) {
        const uint64_t digit = values[at] >> shift & ((UINT64_C(1) << width) - 1);
        size_t slot = width <= bits ? digit : digit * 0x9e3779b97f4a7c15 >> (64 - bits);

        if (digit == 0)
            continue;
        while (slots[slot] != 0 && w->digits[slots[slot] - 1] != digit)
            slot = (slot + 1) & last;
        if (slots[slot] == 0) {
            if (w->buckets == limit)
                return false;
            w->digits[w->buckets++] = digit;
            slots[slot] = (uint16_t)w->buckets;
        }
        if (w->keys != NULL)
            w->keys[at] = slots[slot];
    }
    return true;
}

/* The buckets that so many uniform digits are expected to fill. */
static double expected_buckets(double inputs, unsigned width)
{
    const double digits = ldexp(1, (int)width);

    return (digits - 1) * -expm1(-inputs / digits);
}

/* The expected cost of a window and of the stages after it, in products, if they halve the width
 * each time. The first input of a bucket is only copied, but with the cache misses that saves
 * little. */
static double window_cost(double inputs, unsigned width)
{
    double cost = 0;

    for (double windows = 1;;
         windows *= (double)width / ((width + 1) >> 1), width = (width + 1) / 2) {
        const double buckets = expected_buckets(inputs, width);

        cost += windows * (inputs * (1 - ldexp(1, -(int)width)) - 0.2 * buckets);
        if (width == 1)
            return cost;
        inputs = buckets;
    }
}

/* Choose the cheapest width, given how many exponents are longer than each number of bits: rare
 * outliers cost little in a window of their own. Gives the cost. */
static double choose_width(column *c, const size_t *longer, size_t budget)
{
    const double keys_cost = 0.002 * (double)c->exponents.count; /* zeros are read too */
    double least = INFINITY;

    for (unsigned width = 1; width == 1 || (width < c->bits && width <= WIDEST); width++) {
        double cost = 0;
        double buckets = 0;

        for (unsigned shift = 0; shift < c->bits; shift += width) {
            const unsigned used = (unsigned)vfl_min(width, c->bits - shift);

            cost += window_cost((double)longer[shift], used) + keys_cost;
            buckets += expected_buckets((double)longer[shift], used);
        }
        if (width == 1 || (cost < least && buckets <= (double)budget)) {
            least = cost;
            c->width = width;
        }
    }
    c->most_buckets = vfl_min(longer[0], ((size_t)1 << c->width) - 1);
    return least;
}

/* A column with few distinct values is one window, however long they are: one product a cell. */
static void choose_cut(column *c, uint16_t *slots, uint64_t *digits, size_t budget)
{
    size_t longer[VFL_EXPONENT_BITS + 1] = {0};
    vfl_window whole = {.count = c->exponents.count, .digits = digits};

    for (size_t at = 0; at < whole.count; at++)
        if (c->exponents.values[at] != 0)
            longer[bit_length(c->exponents.values[at]) - 1]++;
    for (unsigned bits = VFL_EXPONENT_BITS; bits-- > 0;) {
        longer[bits] += longer[bits + 1];
        c->bits += longer[bits] > 0;
    }
    const double windowed = choose_width(c, longer, budget);
    const size_t limit = vfl_min(vfl_min(longer[0] / 2, budget), MOST_BUCKETS);
    if (c->bits < 2 || !number_digits(&whole, slots, c->exponents.values, 0, c->bits, limit))
        return;

    column rest = {.bits = c->bits};
    const size_t inputs = longer[0];
    for (unsigned bits = 0; bits < c->bits; bits++)
        longer[bits] = vfl_min(longer[bits], whole.buckets);
    if ((double)(inputs - whole.buckets) + choose_width(&rest, longer, budget) < windowed) {
        c->width = c->bits;
        c->most_buckets = whole.buckets;
    }
}

static size_t window_count(const column *c)
{
    return vfl_ceil_div(c->bits, c->width);
}

static vfl_status allocate_windows(vfl_arena *arena, vfl_plan_stage *stage, column *columns,
                                   size_t count, vfl_error *err)
{
    size_t digit_count = 0;
    size_t row_count = 0;

    for (const column *c = columns; c < columns + count; c++) {
        stage->window_count += window_count(c);
        stage->cells += window_count(c) * c->exponents.count;
        digit_count += window_count(c) * c->most_buckets;
        row_count += c->exponents.rows != NULL ? c->exponents.count : 0;
    }
    vfl_window *w = stage->windows = VFL_NEW(arena, vfl_window, stage->window_count);
    uint16_t *keys = VFL_NEW(arena, uint16_t, stage->cells);
    uint64_t *digits = VFL_NEW(arena, uint64_t, digit_count);
    uint32_t *rows = VFL_NEW(arena, uint32_t, row_count);
    VFL_TRY(vfl_arena_check(arena, err));

    for (column *c = columns; c < columns + count; c++) {
        const size_t inputs = c->exponents.count;
        const bool sparse = c->exponents.rows != NULL;

        c->windows = w;
        for (unsigned shift = 0; shift < c->bits; shift += c->width) {
            *w++ = (vfl_window){c->output,       c->shift + shift,     inputs,
                                c->first_row,    sparse ? rows : NULL, keys,
                                .digits = digits};
            keys += inputs;
            digits += c->most_buckets;
        }
        if (sparse) {
            memcpy(rows, c->exponents.rows, inputs * sizeof *rows);
            rows += inputs;
        }
    }
    return VFL_OK;
}

static vfl_status build_stage(vfl_arena *arena, vfl_arena *scratch, vfl_plan_stage *stage,
                              column *columns, size_t count, size_t budget, vfl_error *err)
{
    size_t cells = 0;
    size_t longest = 0;

    for (size_t j = 0; j < count; j++) {
        cells += columns[j].exponents.count;
        longest = vfl_max(longest, columns[j].exponents.count);
    }
    const bool parallel = cells > PARALLEL_CELLS;
    const size_t threads = parallel ? (size_t)omp_get_max_threads() : 1;
    const size_t room = (size_t)1 << slot_bits(vfl_min(longest, MOST_BUCKETS));
    uint16_t *slots = VFL_NEW(scratch, uint16_t, threads * room);
    uint64_t *digits = VFL_NEW(scratch, uint64_t, threads * room / 2);
    VFL_TRY(vfl_arena_check(scratch, err));

#pragma omp parallel for schedule(dynamic) if (parallel)
    for (size_t j = 0; j < count; j++) {
        const size_t mine = (size_t)omp_get_thread_num() * room;
        const size_t share = budget * columns[j].exponents.count / vfl_max(cells, 1);

        choose_cut(&columns[j], slots + mine, digits + mine / 2, share);
    }
    VFL_TRY(allocate_windows(arena, stage, columns, count, err));
#pragma omp parallel for schedule(dynamic) if (parallel)
    for (size_t j = 0; j < count; j++) {
        const column *c = &columns[j];

        for (vfl_window *w = c->windows; w < c->windows + window_count(c); w++)
            number_digits(w, slots + (size_t)omp_get_thread_num() * room, c->exponents.values,
                          w->shift - c->shift, c->width, c->most_buckets);
    }
    for (vfl_window *w = stage->windows; w < stage->windows + stage->window_count; w++) {
        w->first_bucket = stage->buckets;
        stage->buckets += w->buckets;
        stage->most_buckets = vfl_max(stage->most_buckets, w->buckets);
    }
    return VFL_OK;
}

static bool is_last(const vfl_plan_stage *stage)
{
    for (const vfl_window *w = stage->windows; w < stage->windows + stage->window_count; w++)
        if (w->buckets > 1 || (w->buckets == 1 && w->digits[0] != 1))
            return false;
    return true;
}

static vfl_status list_planes(vfl_bucket_plan *plan, const vfl_plan_stage *last, vfl_error *err)
{
    const vfl_window *end = last->windows + last->window_count;

    for (const vfl_window *w = last->windows; w < end; w++)
        plan->bits = vfl_max(plan->bits, w->shift + 1);
    plan->planes = VFL_NEW(&plan->arena, uint32_t, plan->columns * plan->bits);
    VFL_TRY(vfl_arena_check(&plan->arena, err));
    for (const vfl_window *w = last->windows; w < end; w++)
        if (w->buckets > 0)
            plan->planes[w->output * plan->bits + w->shift] = (uint32_t)w->first_bucket + 1;
    return VFL_OK;
}

/* Every stage shortens a column's exponents or halves their number, so the stages come to an end.
 */
static vfl_status build(vfl_bucket_plan *plan, vfl_arena *scratch, const vfl_exponents *matrix,
                        size_t budget, vfl_error *err)
{
    size_t count = plan->columns;
    column *columns = VFL_NEW(scratch, column, count);

    VFL_TRY(vfl_arena_check(scratch, err));
    for (size_t j = 0; j < count; j++)
        columns[j] = (column){.exponents = matrix[j], .output = j};
    for (vfl_plan_stage *stage = &plan->first;; stage = stage->next) {
        VFL_TRY(build_stage(&plan->arena, scratch, stage, columns, count, budget, err));
        if (is_last(stage))
            return list_planes(plan, stage, err);

        count = stage->window_count;
        columns = VFL_NEW(scratch, column, count);
        stage->next = VFL_NEW(&plan->arena, vfl_plan_stage, 1);
        if (columns == NULL || stage->next == NULL)
            return vfl_no_memory(err);
        stage->next->rows = stage->buckets;
        for (size_t j = 0; j < count; j++) {
            const vfl_window *w = &stage->windows[j];

            columns[j] = (column){.exponents = {w->buckets, w->digits, NULL},
                                  .first_row = w->first_bucket,
                                  .output = w->output,
                                  .shift = w->shift};
        }
    }
}

vfl_status vfl_plan_new(vfl_bucket_plan **out, const vfl_exponents *columns, size_t column_count,
                        size_t rows, size_t bucket_budget, vfl_error *err)
{
    vfl_bucket_plan *plan = calloc(1, sizeof *plan);
    vfl_arena scratch = {0};

    *out = NULL;
    if (plan == NULL)
        return vfl_no_memory(err);
    plan->columns = column_count;
    plan->first.rows = rows;
    const vfl_status status = build(plan, &scratch, columns, bucket_budget, err);
    vfl_arena_free(&scratch);
    if (status == VFL_OK)
        *out = plan;
    else
        vfl_plan_free(plan);
    return status;
}

void vfl_plan_free(vfl_bucket_plan *plan)
{
    if (plan != NULL)
        vfl_arena_free(&plan->arena);
    free(plan);
}
