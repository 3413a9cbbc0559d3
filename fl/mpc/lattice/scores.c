/* Shares of X v. The guest encrypts v, and the host multiplies it by its rows. */
#include "fl/mpc/lattice/lattice.h"

#include "core/link/wide.h"
#include "core/paillier/fixed_point.h"

#define COEFFICIENT_BITS 28 /* fractional */
#define WHOLE_BITS (VFL_LATTICE_SHARE_BITS - VFL_SHARE_BITS)
#define KEPT_BITS 76 /* of a share, as packed_rows.h promises */
#define PARALLEL 50000

typedef struct {
    const vfl_packed_product *product;
    size_t first; /* among the rows of all the pieces */
} slab;

static void write_rows(const void *context, const vfl_lattice_cells *cells)
{
    const slab *s = context;
    size_t skipped = s->first + cells->outer.first, done = 0;

    for (const vfl_packed_piece *piece = s->product->pieces; done < cells->outer.count; piece++) {
        if (skipped >= piece->span.count) {
            skipped -= piece->span.count;
            continue;
        }
        const vfl_span rows = {piece->span.first + skipped,
                               vfl_min(piece->span.count - skipped, cells->outer.count - done)};
        for (size_t j = 0; j < cells->inner.count; j++)
            vfl_lattice_write_column(cells->out + done * cells->stride + j, cells->stride, piece->x,
                                     cells->inner.first + j, rows);
        done += rows.count;
        skipped = 0;
    }
}

static vfl_lattice_shape shape_from(const vfl_packed_product *product, size_t first, size_t rows)
{
    const size_t slabs = vfl_ceil_div(rows - first, VFL_LATTICE_SLAB);

    return (vfl_lattice_shape){
        .outer = (rows - first) / slabs, .inner = product->columns, .vectors = 1};
}

static vfl_status ask(vfl_u128 *shares, vfl_party *party, const vfl_packed_product *product,
                      size_t rows, vfl_arena *arena, vfl_error *err)
{
    vfl_u128 *v = VFL_NEW(arena, vfl_u128, product->columns);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t j = 0; j < product->columns; j++)
        v[j] = vfl_lattice_fraction(vfl_to_fixed(product->v[j], COEFFICIENT_BITS), COEFFICIENT_BITS,
                                    WHOLE_BITS);
    for (size_t first = 0; first < rows;) {
        const vfl_lattice_shape shape = shape_from(product, first, rows);
        VFL_TRY(vfl_lattice_ask(party, product->host, shape, v, err));
        VFL_TRY(vfl_lattice_collect(shares + first, party, product->host, shape, err));
        first += shape.outer;
    }
    return VFL_OK;
}

static vfl_status answer(vfl_u128 *shares, vfl_party *party, const vfl_packed_product *product,
                         size_t rows, vfl_error *err)
{
    slab s = {.product = product};
    const vfl_lattice_matrix matrix = {.write = write_rows, .context = &s};

    while (s.first < rows) {
        const vfl_lattice_shape shape = shape_from(product, s.first, rows);
        VFL_TRY(vfl_lattice_answer(shares + s.first, party, VFL_GUEST, shape, &matrix, err));
        s.first += shape.outer;
    }
    return VFL_OK;
}

vfl_status vfl_lattice_scores(vfl_i128 *shares, vfl_party *party, const vfl_packed_product *product,
                              size_t rows, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = party->self == VFL_GUEST
                                  ? ask((vfl_u128 *)shares, party, product, rows, &arena, err)
                                  : answer((vfl_u128 *)shares, party, product, rows, err);

#pragma omp parallel for if (rows > PARALLEL)
    for (size_t i = 0; i < rows; i++)
        shares[i] = vfl_share_narrow(shares[i], KEPT_BITS);
    vfl_arena_free(&arena);
    return status;
}
