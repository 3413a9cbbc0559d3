/* X'r. Each data party encrypts its shares of r under its own key, for each other owner of columns.
 * The owner adds its own shares to one party's, multiplies by its columns, and replies. Every data
 * party then has a share of every sum, and those are added up for the guest. */
#include "fl/mpc/lattice/lattice.h"

#include "fl/mpc/sum.h"

#include <math.h>

#define COLUMN_BITS 5      /* bound the mean size of a standardised column */
#define RAW_COLUMN_BITS 12 /* and of one whose statistics are wanted */
#define CHECK_BITS 3       /* a sign, and two that show an overflow */
#define SUM_BITS (VFL_SHARE_BITS + VFL_FEATURE_BITS) /* fractional, before any are dropped */
#define LEAST_WHOLE_BITS 40
#define MOST_WHOLE_BITS (128 - SUM_BITS)
#define PARALLEL 50000

/* One product. */
typedef struct {
    const vfl_product_task *task;
    const vfl_design *design;
    vfl_party *party;
    unsigned bound_bits; /* of a sum that has not overflowed */
    unsigned whole_bits; /* of the modulus */
    vfl_span slab;       /* of the task's rows */
    vfl_u128 *sums;      /* our shares, for all the parties' columns */
} product;

static bool contributes(const product *p, size_t party)
{
    return p->task->from == VFL_EVERYONE || p->task->from == party;
}

static bool is_summed(const product *p, size_t owner)
{
    return p->design->blocks[owner].columns > 0 &&
           (owner == VFL_GUEST || contributes(p, VFL_GUEST));
}

/* Whether a party's shares travel to an owner of columns. */
static bool asks(const product *p, size_t party, size_t owner)
{
    return party != owner && contributes(p, party) && is_summed(p, owner);
}

static vfl_lattice_shape shape_of(const product *p, size_t owner)
{
    return (vfl_lattice_shape){
        .outer = p->design->blocks[owner].columns, .inner = p->slab.count, .vectors = 1};
}

static vfl_u128 *sums_of(const product *p, size_t owner)
{
    return p->sums + vfl_columns_before(p->design, owner);
}

static void write_columns(const void *context, const vfl_lattice_cells *cells)
{
    const product *p = context;
    const vfl_span rows = {p->task->rows.span.first + p->slab.first + cells->inner.first,
                           cells->inner.count};

    for (size_t j = 0; j < cells->outer.count; j++)
        vfl_lattice_write_column(cells->out + j * cells->stride, 1, p->task->rows.x,
                                 cells->outer.first + j, rows);
}

/* Our shares of the slab's r become fractions, in their own place. */
static const vfl_u128 *make_fractions(const product *p)
{
    vfl_u128 *shares = (vfl_u128 *)p->task->shares + p->slab.first;

#pragma omp parallel for if (p->slab.count > PARALLEL)
    for (size_t i = 0; i < p->slab.count; i++)
        shares[i] = vfl_lattice_fraction((vfl_i128)shares[i], VFL_SHARE_BITS, p->whole_bits);
    return shares;
}

static vfl_status multiply_slab(const product *p, vfl_error *err)
{
    vfl_party *party = p->party;
    const size_t self = party->self, parties = party->job->party_count;
    const vfl_u128 *ours = contributes(p, self) ? make_fractions(p) : NULL;
    vfl_lattice_matrix matrix = {.write = write_columns, .context = p, .added = ours};

    for (size_t owner = VFL_GUEST; owner < parties; owner++)
        if (asks(p, self, owner))
            VFL_TRY(vfl_lattice_ask(party, owner, shape_of(p, owner), ours, err));
    for (size_t asker = VFL_GUEST; asker < parties; asker++) {
        if (!asks(p, asker, self))
            continue;
        VFL_TRY(
            vfl_lattice_answer(sums_of(p, self), party, asker, shape_of(p, self), &matrix, err));
        matrix.added = NULL;
    }
    for (size_t owner = VFL_GUEST; owner < parties; owner++)
        if (asks(p, self, owner))
            VFL_TRY(vfl_lattice_collect(sums_of(p, owner), party, owner, shape_of(p, owner), err));
    return VFL_OK;
}

/* Our shares of the numbers to add to a closed host's sums. The guest rounds down, and it up. */
static void add_extra(const product *p, size_t host)
{
    const size_t first = vfl_penalty_rows_before(p->design, host);
    const unsigned dropped = SUM_BITS - (VFL_LATTICE_SHARE_BITS - p->whole_bits);

    for (size_t j = 0; j < p->design->blocks[host].penalty_rows; j++)
        sums_of(p, host)[j] +=
            (vfl_u128)(p->task->extra[first + j] >> dropped) + (p->party->self == host);
}

/* The guest gets the totals alone, and nothing that lay above the shares' own bits. */
static vfl_status open_sums(const product *p, vfl_error *err)
{
    const size_t guests = p->design->blocks[VFL_GUEST].columns;
    const size_t first = p->task->from == VFL_GUEST ? guests : 0;
    const size_t end = contributes(p, VFL_GUEST) ? vfl_design_columns(p->design) : guests;
    double *out = p->task->out;
    bool sound = true;

    for (size_t j = first; j < end; j++)
        p->sums[j] <<= 128 - VFL_LATTICE_SHARE_BITS;
    VFL_TRY(
        vfl_sum_integers(p->party, VFL_GUEST, "lattice-shares", p->sums + first, end - first, err));
    if (p->party->self != VFL_GUEST)
        return VFL_OK;
    for (size_t j = first; j < end; j++) {
        out[j] = ldexp((double)(vfl_i128)p->sums[j], (int)p->whole_bits - 128);
        sound &= fabs(out[j]) < ldexp(1, (int)p->bound_bits);
    }
    for (size_t j = 0; j < end && !sound; j++)
        out[j] = NAN;
    return VFL_OK;
}

static vfl_status multiply_in(product *p, vfl_arena *arena, vfl_error *err)
{
    const size_t self = p->party->self, rows = p->task->rows.span.count;
    const size_t slabs = vfl_ceil_div(rows, VFL_LATTICE_SLAB);

    p->sums = VFL_NEW(arena, vfl_u128, vfl_design_columns(p->design));
    VFL_TRY(vfl_arena_check(arena, err));
    if (self == VFL_GUEST && p->task->from == VFL_GUEST && is_summed(p, self))
        VFL_TRY(vfl_sum_own_columns(p->task, arena, err));
    for (size_t slab = 0; slab < slabs && vfl_has_data(p->party); slab++) {
        p->slab = vfl_span_part((vfl_span){0, rows}, slab, slabs);
        VFL_TRY(multiply_slab(p, err));
    }
    for (size_t host = VFL_FIRST_HOST; host < p->party->job->party_count; host++)
        if (p->task->extra != NULL && (self == VFL_GUEST || self == host))
            add_extra(p, host);
    return open_sums(p, err);
}

static vfl_status multiply(vfl_layout *layout, const vfl_product_task *task, vfl_error *err)
{
    const vfl_design *design = layout->design;
    const size_t needed = (size_t)ilogb((double)design->rows) + 1 + CHECK_BITS +
                          (design->slot == VFL_FOR_STATISTICS ? RAW_COLUMN_BITS : COLUMN_BITS) +
                          (layout->bounded ? 0 : VFL_UNBOUNDED_BITS);
    product p = {.task = task,
                 .design = design,
                 .party = design->party,
                 .bound_bits = (unsigned)vfl_min(needed, MOST_WHOLE_BITS) - CHECK_BITS,
                 .whole_bits =
                     (unsigned)vfl_min(vfl_max(needed, LEAST_WHOLE_BITS), MOST_WHOLE_BITS)};
    vfl_arena arena = {0};
    const vfl_status status = multiply_in(&p, &arena, err);

    vfl_arena_free(&arena);
    return status;
}

/* Nothing is sent or kept beforehand. */
static vfl_status open_layout(vfl_layout *layout, vfl_error *err)
{
    (void)layout, (void)err;
    return VFL_OK;
}

static void release(vfl_layout *layout)
{
    (void)layout;
}

const vfl_layout_ops vfl_lattice_layout = {.kind = VFL_LAYOUT_RESIDUALS,
                                           .size = sizeof(vfl_layout),
                                           .open = open_layout,
                                           .multiply = multiply,
                                           .release = release};
