/* Newton's steps from a Hessian H that neither party sees. The host draws a secret rotation R, and
 * the guest is shown R H R', which tells it only the eigenvalues. It keeps the inverse, M. A step
 * is then R' M R g: three products, between which the vector stays shared. */
#include "fl/mpc/lattice/lattice.h"

#include "core/link/wide.h"
#include "core/paillier/fixed_point.h"
#include "core/solver/basis.h"
#include "core/solver/metric.h"
#include "core/solver/vector.h"
#include "fl/mpc/sum.h"

#include <string.h>

#define HOST VFL_FIRST_HOST
#define MEAN_BITS 36   /* fractional, of the Hessian's mean over the rows */
#define VECTOR_BITS 40 /* fractional, of a vector that is no longer than 1 */

/* A party's matrix times shared vectors. Its cells are at most 1, and get as many fractional bits
 * as a product drops. So the results are shares in the vectors' own units. */
typedef struct {
    const vfl_shared_inverse *inverse;
    size_t owner;
    bool transposed;
} factor;

static void write_factor(const void *context, const vfl_lattice_cells *cells)
{
    const factor *f = context;
    const size_t size = f->inverse->size;

    for (size_t o = 0; o < cells->outer.count; o++) {
        for (size_t i = 0; i < cells->inner.count; i++) {
            const size_t row = cells->outer.first + o, column = cells->inner.first + i;
            cells->out[o * cells->stride + i] =
                ldexp(f->inverse->factor[f->transposed ? column * size + row : row * size + column],
                      VFL_LATTICE_FLOOD_BITS - VFL_LATTICE_CELL_BITS);
        }
    }
}

/* The new shares are about 40 bits wider than the results, so they add up as integers too. */
static vfl_status multiply(vfl_u128 *out, vfl_party *party, factor f, const vfl_u128 *shares,
                           size_t vectors, vfl_error *err)
{
    const size_t size = f.inverse->size, peer = vfl_other_end(party, party->self);
    const vfl_lattice_shape shape = {.outer = size, .inner = size, .vectors = vectors};
    const vfl_lattice_matrix matrix = {.write = write_factor, .context = &f, .added = shares};

    memset(out, 0, vectors * size * sizeof *out);
    if (party->self == f.owner) {
        VFL_TRY(vfl_lattice_answer(out, party, peer, shape, &matrix, err));
    } else {
        VFL_TRY(vfl_lattice_ask(party, peer, shape, shares, err));
        VFL_TRY(vfl_lattice_collect(out, party, peer, shape, err));
    }
    for (size_t at = 0; at < vectors * size; at++)
        out[at] = (vfl_u128)vfl_share_narrow((vfl_i128)out[at], VFL_LATTICE_SHARE_BITS);
    return VFL_OK;
}

/* The guest gets the shared numbers, times `unit`. The shares are spoiled. */
static vfl_status open_numbers(double *out, vfl_party *party, vfl_u128 *shares, size_t count,
                               double unit, vfl_error *err)
{
    for (size_t at = 0; at < count; at++)
        shares[at] <<= VFL_LATTICE_FLOOD_BITS;
    VFL_TRY(vfl_sum_integers(party, VFL_GUEST, "lattice-shares", shares, count, err));
    for (size_t at = 0; at < count && party->self == VFL_GUEST; at++)
        out[at] = unit * ldexp((double)(vfl_i128)shares[at], -VFL_LATTICE_FLOOD_BITS);
    return VFL_OK;
}

/* The guest gets R H R' times the unit, where H is a sum over `rows`. */
static vfl_status open_turned(double *out, const vfl_shared_inverse *inverse, vfl_party *party,
                              vfl_shared_matrix hessian, size_t rows, double unit, vfl_arena *arena,
                              vfl_error *err)
{
    const size_t size = hessian.size, count = vfl_triangle(size);
    const int dropped = hessian.fraction_bits - MEAN_BITS + ilogb((double)rows);
    const factor rotation = {.inverse = inverse, .owner = HOST};
    vfl_u128 *shares = hessian.entries, *turned = VFL_NEW(arena, vfl_u128, (size * size));
    double *triangle = VFL_NEW(arena, double, count);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t at = 0; at < size * size; at++) /* the guest rounds down, and the host up */
        shares[at] = (vfl_u128)((vfl_i128)shares[at] >> dropped) + (party->self == HOST);
    VFL_TRY(multiply(turned, party, rotation, shares, size, err));
    for (size_t at = 0; at < size * size; at++)
        shares[at] = turned[at % size * size + at / size];
    VFL_TRY(multiply(turned, party, rotation, shares, size, err));
    for (size_t at = 0, j = 0, k = 0; at < count; at++) {
        vfl_triangle_place(&j, &k, at);
        shares[at] = turned[j * size + k];
    }
    VFL_TRY(open_numbers(triangle, party, shares, count,
                         ldexp(unit, dropped - hessian.fraction_bits), err));
    for (size_t at = 0, j = 0, k = 0; at < count; at++) {
        vfl_triangle_place(&j, &k, at);
        out[j * size + k] = out[k * size + j] = triangle[at];
    }
    return VFL_OK;
}

/* The guest keeps M divided by its largest eigenvalue, which is its gain. */
static vfl_status invert(vfl_shared_inverse *out, double *least, const double *matrix, double *work,
                         vfl_error *err)
{
    const size_t size = out->size;
    vfl_metric metric = {0};
    const vfl_status status = vfl_metric_set(&metric, work, matrix, size, err);

    if (status == VFL_OK) {
        vfl_metric_invert(&metric, out->factor, work);
        vfl_scale(out->factor, metric.curvatures[0], out->factor, size * size);
        out->gain = 1 / metric.curvatures[0];
    }
    *least = metric.least;
    vfl_metric_free(&metric);
    return status;
}

static vfl_status invert_in(vfl_shared_inverse *out, double *least, vfl_party *party,
                            vfl_shared_matrix hessian, size_t rows, double unit, vfl_arena *arena,
                            vfl_error *err)
{
    const size_t size = hessian.size;
    double *matrix = VFL_NEW(arena, double, (size * size)), *work = VFL_NEW(arena, double, size);

    vfl_arena_free(&out->arena);
    out->size = size;
    out->factor = VFL_NEW(&out->arena, double, (size * size));
    if (arena->failed || out->arena.failed)
        return vfl_no_memory(err);
    if (party->self == HOST)
        VFL_TRY(vfl_random_rotation(out->factor, arena, size, NULL, err));
    VFL_TRY(open_turned(matrix, out, party, hessian, rows, unit, arena, err));
    return party->self == HOST ? VFL_OK : invert(out, least, matrix, work, err);
}

vfl_status vfl_lattice_invert(vfl_shared_inverse *out, double *least, vfl_party *party,
                              vfl_shared_matrix hessian, size_t rows, double unit, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = invert_in(out, least, party, hessian, rows, unit, &arena, err);

    vfl_arena_free(&arena);
    return status;
}

static vfl_status step_in(double *out, const vfl_shared_inverse *inverse, vfl_party *party,
                          const double *gradient, vfl_arena *arena, vfl_error *err)
{
    const size_t size = inverse->size;
    const bool guest = party->self == VFL_GUEST;
    const double length = guest ? fmax(vfl_norm(gradient, size), 1e-150) : 1;
    vfl_u128 *first = VFL_NEW(arena, vfl_u128, size), *second = VFL_NEW(arena, vfl_u128, size);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t j = 0; j < size && guest; j++)
        first[j] = (vfl_u128)vfl_to_fixed(gradient[j] / length, VECTOR_BITS);
    VFL_TRY(multiply(second, party, (factor){inverse, HOST, false}, first, 1, err));
    VFL_TRY(multiply(first, party, (factor){inverse, VFL_GUEST, false}, second, 1, err));
    VFL_TRY(multiply(second, party, (factor){inverse, HOST, true}, first, 1, err));
    return open_numbers(out, party, second, size, ldexp(length * inverse->gain, -VECTOR_BITS), err);
}

vfl_status vfl_lattice_newton_step(double *out, const vfl_shared_inverse *inverse, vfl_party *party,
                                   const double *gradient, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = step_in(out, inverse, party, gradient, &arena, err);

    vfl_arena_free(&arena);
    return status;
}
