/* Shares of U'VU between two parties. With g and h their shares of a row's v, and a and b their
 * columns, the row's part of the matrix is
 *
 *     (g + h) a a'        (g a) b' + a (h b)'        (g + h) b b'.
 *
 * For the block between them, each encrypts its share times each of its columns, and the other
 * multiplies those by its own columns. For a party's own block, the other encrypts its share, and
 * it multiplies the sum of the two by the products of its columns.
 *
 * If V is the identity, g is 1 and h is 0, and each party works out its own block. */
#include "fl/mpc/lattice/lattice.h"

#include "core/link/wide.h"
#include "core/paillier/fixed_point.h"
#include "core/solver/vector.h"

#include <sodium.h>
#include <string.h>

#define ENTRY_BITS 36     /* fractional, of an entry; those of its mean over the rows are right */
#define SPARE_BITS 40     /* by which a share is wider than v */
#define UNBOUNDED_BITS 20 /* whole ones of a v that may be over 1 */
#define MOST_ROW_BITS 28
#define PARALLEL 1024

typedef struct {
    const vfl_hessian_task *task;
    vfl_party *party;
    size_t peer;
    vfl_span own, other; /* among all the columns */
    unsigned share_bits, row_bits, whole_bits;
    vfl_span slab; /* of the rows */
    vfl_shared_matrix *matrix;
    vfl_u128 *vectors;
    vfl_u128 *asked, *answered; /* our shares of the products with the other's cells, and ours */
} hessian;

static const double *column_of(const hessian *h, size_t j)
{
    return h->task->u + j * h->task->rows.x->rows + h->task->rows.span.first + h->slab.first;
}

static vfl_i128 share_of(const hessian *h, size_t i)
{
    if (!h->task->weighted)
        return (vfl_i128)1 << VFL_SHARE_BITS;
    return vfl_share_narrow(h->task->shares[h->slab.first + i], h->share_bits);
}

static void write_columns(const void *context, const vfl_lattice_cells *cells)
{
    for (size_t j = 0; j < cells->outer.count; j++)
        memcpy(cells->out + j * cells->stride,
               column_of(context, cells->outer.first + j) + cells->inner.first,
               cells->inner.count * sizeof *cells->out);
}

static void write_products(const void *context, const vfl_lattice_cells *cells)
{
    for (size_t pair = 0, j = 0, k = 0; pair < cells->outer.count; pair++) {
        vfl_triangle_place(&j, &k, cells->outer.first + pair);
        const double *first = column_of(context, j) + cells->inner.first;
        const double *second = column_of(context, k) + cells->inner.first;
#pragma omp simd
        for (size_t i = 0; i < cells->inner.count; i++)
            cells->out[pair * cells->stride + i] = first[i] * second[i];
    }
}

static void weigh_columns(const hessian *h)
{
#pragma omp parallel for if (h->slab.count > PARALLEL)
    for (size_t j = 0; j < h->own.count; j++) {
        const double *column = column_of(h, j);
        for (size_t i = 0; i < h->slab.count; i++) {
            const vfl_i128 size = vfl_share_times(
                share_of(h, i), (uint64_t)vfl_to_fixed(fabs(column[i]), VFL_FEATURE_BITS),
                VFL_FEATURE_BITS);
            h->vectors[j * h->slab.count + i] =
                vfl_lattice_fraction(column[i] < 0 ? -size : size, VFL_SHARE_BITS, h->whole_bits);
        }
    }
}

/* A product each way. One with no vectors or no rows of cells is left out. */
static vfl_status trade(const hessian *h, vfl_lattice_shape asking, vfl_lattice_shape answering,
                        const vfl_lattice_matrix *matrix, vfl_error *err)
{
    const bool asks = asking.outer * asking.vectors > 0;

    if (asks)
        VFL_TRY(vfl_lattice_ask(h->party, h->peer, asking, h->vectors, err));
    if (answering.outer * answering.vectors > 0)
        VFL_TRY(vfl_lattice_answer(h->answered, h->party, h->peer, answering, matrix, err));
    return asks ? vfl_lattice_collect(h->asked, h->party, h->peer, asking, err) : VFL_OK;
}

/* The shares are far wider than the entry, so they add up to it as integers. The host fills the
 * last places with noise, for the rotation counts on an entry having digits there. */
static void set_entry(const hessian *h, size_t row, size_t column, vfl_u128 share)
{
    const uint32_t unit = UINT32_C(1) << h->row_bits;
    vfl_u128 entry = (vfl_u128)vfl_share_narrow((vfl_i128)share, VFL_LATTICE_SHARE_BITS) * unit;

    if (h->party->self != VFL_GUEST)
        entry = entry + randombytes_uniform(unit) - unit / 2;
    h->matrix->entries[row * h->matrix->size + column] = entry;
    h->matrix->entries[column * h->matrix->size + row] = entry;
}

static vfl_status share_cross_block(hessian *h, size_t step, vfl_error *err)
{
    const size_t rows = h->task->rows.span.count, slabs = vfl_ceil_div(rows, step);
    const bool guest = h->party->self == VFL_GUEST, weighted = h->task->weighted;
    const size_t ours = weighted || guest ? h->own.count : 0;
    const size_t theirs = weighted || !guest ? h->other.count : 0;
    const vfl_lattice_matrix matrix = {.write = write_columns, .context = h};

    for (size_t slab = 0; slab < slabs; slab++) {
        h->slab = vfl_span_part((vfl_span){0, rows}, slab, slabs);
        if (ours > 0)
            weigh_columns(h);
        VFL_TRY(trade(h, (vfl_lattice_shape){h->other.count, h->slab.count, ours},
                      (vfl_lattice_shape){h->own.count, h->slab.count, theirs}, &matrix, err));
    }
    for (size_t j = 0; j < h->own.count; j++)
        for (size_t k = 0; k < h->other.count; k++)
            set_entry(h, h->own.first + j, h->other.first + k,
                      h->asked[j * h->other.count + k] + h->answered[k * h->own.count + j]);
    return VFL_OK;
}

static void set_block(const hessian *h, vfl_span columns, const vfl_u128 *shares)
{
    for (size_t pair = 0, j = 0, k = 0; pair < vfl_triangle(columns.count); pair++) {
        vfl_triangle_place(&j, &k, pair);
        set_entry(h, columns.first + j, columns.first + k, shares[pair]);
    }
}

static void find_own_block(hessian *h)
{
    h->slab = (vfl_span){0, h->task->rows.span.count};
    for (size_t pair = 0, j = 0, k = 0; pair < vfl_triangle(h->own.count); pair++) {
        vfl_triangle_place(&j, &k, pair);
        h->answered[pair] =
            (vfl_u128)vfl_to_fixed(vfl_dot(column_of(h, j), column_of(h, k), h->slab.count),
                                   ENTRY_BITS - (int)h->row_bits);
    }
}

static vfl_status share_own_blocks(hessian *h, vfl_error *err)
{
    const size_t rows = h->task->rows.span.count, slabs = vfl_ceil_div(rows, VFL_LATTICE_SLAB);
    const size_t ours = vfl_triangle(h->own.count), theirs = vfl_triangle(h->other.count);
    const vfl_lattice_matrix matrix = {.write = write_products, .context = h, .added = h->vectors};

    memset(h->asked, 0, theirs * sizeof *h->asked);
    memset(h->answered, 0, ours * sizeof *h->answered);
    if (!h->task->weighted)
        find_own_block(h);
    for (size_t slab = 0; slab < slabs && h->task->weighted; slab++) {
        h->slab = vfl_span_part((vfl_span){0, rows}, slab, slabs);
        for (size_t i = 0; i < h->slab.count; i++)
            h->vectors[i] = vfl_lattice_fraction(share_of(h, i), VFL_SHARE_BITS, h->whole_bits);
        VFL_TRY(trade(h, (vfl_lattice_shape){theirs, h->slab.count, 1},
                      (vfl_lattice_shape){ours, h->slab.count, 1}, &matrix, err));
    }
    set_block(h, h->own, h->answered);
    set_block(h, h->other, h->asked);
    return VFL_OK;
}

static vfl_status share_entries(hessian *h, vfl_arena *arena, vfl_error *err)
{
    const size_t rows = h->task->rows.span.count;
    const size_t widest = vfl_max(1, vfl_max(h->own.count, h->other.count));
    const size_t step = vfl_min(rows, vfl_ceil_div(VFL_LATTICE_SLAB, widest));

    h->vectors = VFL_NEW(arena, vfl_u128, (step * widest));
    h->asked = VFL_NEW(arena, vfl_u128, (widest * widest));
    h->answered = VFL_NEW(arena, vfl_u128, (widest * widest));
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(share_cross_block(h, step, err));
    return share_own_blocks(h, err);
}

static vfl_span columns_of(const vfl_design *design, size_t party)
{
    return (vfl_span){vfl_columns_before(design, party), design->blocks[party].columns};
}

vfl_status vfl_lattice_hessian(vfl_shared_matrix *out, const vfl_hessian_task *task, vfl_error *err)
{
    const vfl_design *design = task->design;
    vfl_party *party = design->party;
    const size_t peer = vfl_other_end(party, party->self);
    const bool bounded = design->layout != NULL && design->layout->bounded;
    const unsigned row_bits =
        (unsigned)vfl_min((size_t)ilogb((double)task->rows.span.count) + 1, MOST_ROW_BITS);
    hessian h = {.task = task,
                 .party = party,
                 .peer = peer,
                 .own = columns_of(design, party->self),
                 .other = columns_of(design, peer),
                 .share_bits = VFL_SHARE_BITS + SPARE_BITS + (bounded ? 0 : UNBOUNDED_BITS),
                 .row_bits = row_bits,
                 .whole_bits = VFL_LATTICE_SHARE_BITS - ENTRY_BITS + row_bits,
                 .matrix = out};
    vfl_arena arena = {0};

    out->fraction_bits = ENTRY_BITS;
    const vfl_status status = share_entries(&h, &arena, err);
    vfl_arena_free(&arena);
    return status;
}
