/* U'VU for the arbiter, in one message a party, modulo 2^128. The arbiter gets U + S, v + r and T +
 * R, where S, r and R are masks that every data party knows, and T = 2 V S + r U + 2 r S is a sum
 * of what each can work out. Then ((v + r)(U + S) - T - R)'(U + S) is, but for a part that changes
 * sign when it is transposed, U'VU plus a sum of terms that again need only one party's data. They
 * send that sum too. For a constant V, U + S and its correction are enough. */
#include "fl/mpc/arbiter/arbiter.h"

#include "core/paillier/lanes.h"
#include "fl/mpc/inverse.h"
#include "fl/mpc/sum.h"

#include <assert.h>

#define CHUNK_VALUES ((size_t)1 << 18)
#define BLOCK_ROWS 256 /* whose columns stay in the cache */

/* Matrices are column after column, for one chunk of rows. */
typedef struct {
    const vfl_curving *task;
    vfl_party *party;
    size_t size, own, offset; /* all the columns, ours, and where ours start */
    size_t first, rows;
    vfl_u128 *sums; /* size by size */
    vfl_u128 *u, *s, *t, *mask, *left, *v, *r;
} exchange;

/* Rows [first_row, ...) of the sums gain a'b, where a has `count` columns and b has them all. */
static void add_products(const exchange *x, size_t first_row, const vfl_u128 *a, size_t count,
                         const vfl_u128 *b)
{
#pragma omp parallel
    for (size_t start = 0; start < x->rows; start += BLOCK_ROWS) {
        const size_t end = vfl_min(start + BLOCK_ROWS, x->rows);
#pragma omp for schedule(static) nowait
        for (size_t at = 0; at < count * x->size; at++) {
            const vfl_u128 *left = a + at / x->size * x->rows, *right = b + at % x->size * x->rows;
            vfl_u128 sum = 0;
#pragma GCC unroll 4
            for (size_t i = start; i < end; i++)
                sum += left[i] * right[i];
            x->sums[first_row * x->size + at] += sum;
        }
    }
}

static vfl_status send(const exchange *x, const char *kind, const vfl_u128 *values, size_t columns,
                       vfl_error *err)
{
    return vfl_net_send(x->party->net, VFL_ARBITER, kind, values, columns * x->rows, sizeof *values,
                        err);
}

/* Leaves r, and in `mask` R; and our own masks of those in `v` and `t`. */
static void draw_masks(const exchange *x)
{
    const vfl_party *party = x->party;
    const size_t values = x->size * x->rows;

    memset(x->r, 0, x->rows * sizeof *x->r);
    memset(x->mask, 0, values * sizeof *x->mask);
    for (size_t p = VFL_GUEST; p < party->job->party_count; p++) {
        vfl_u128 *drawn = p == party->self ? x->v : x->left;
        vfl_party_stream(party, drawn, x->rows * sizeof *drawn, &party->mask_seed, 2 * p);
        for (size_t i = 0; i < x->rows; i++)
            x->r[i] += drawn[i];
        drawn = p == party->self ? x->t : x->left;
        vfl_party_stream(party, drawn, values * sizeof *drawn, &party->mask_seed, 2 * p + 1);
        for (size_t at = 0; at < values; at++)
            x->mask[at] += drawn[at];
    }
}

static vfl_status submit_variances(const exchange *x, vfl_error *err)
{
    const vfl_i128 *shares = x->task->shares + x->first;
    const bool guest = x->party->self == VFL_GUEST;

    draw_masks(x);
#pragma omp parallel for
    for (size_t j = 0; j < x->size; j++) {
        const bool ours = j - x->offset < x->own;
        for (size_t i = 0, at = j * x->rows; i < x->rows; i++, at++) {
            const vfl_u128 by_s = ((vfl_u128)shares[i] + (guest ? x->r[i] : 0)) * x->s[at];
            const vfl_u128 by_u = ours ? x->r[i] * x->u[at - x->offset * x->rows] : 0;
            x->t[at] += 2 * by_s + by_u;
            x->left[at] = by_s + by_u + (guest ? x->mask[at] : 0);
        }
    }
    for (size_t i = 0; i < x->rows; i++)
        x->v[i] += (vfl_u128)shares[i];
    VFL_TRY(send(x, "masked-variances", x->v, 1, err));
    VFL_TRY(send(x, "masked-products", x->t, x->size, err));
    add_products(x, 0, x->left, x->size, x->s);
    add_products(x, x->offset, x->u, x->own, x->mask);
    return VFL_OK;
}

static vfl_status submit(const exchange *x, vfl_error *err)
{
    const vfl_subset *rows = &x->task->rows;
    const size_t values = x->own * x->rows;

    vfl_party_stream(x->party, x->s, x->size * x->rows * sizeof *x->s, &x->party->mask_seed, 0);
#pragma omp parallel for
    for (size_t at = 0; at < values; at++) {
        x->u[at] = (vfl_u128)llrint(
            x->task->u[at / x->rows * rows->x->rows + rows->span.first + x->first + at % x->rows] *
            (1 << VFL_FEATURE_BITS));
        x->left[at] = x->u[at] + x->s[x->offset * x->rows + at];
    }
    VFL_TRY(send(x, "masked-columns", x->left, x->own, err));
    if (x->task->varies)
        return submit_variances(x, err);
    for (size_t at = 0; at < values; at++)
        x->left[at] = -(x->left[at] + x->u[at]);
    add_products(x, x->offset, x->left, x->own, x->s);
    return VFL_OK;
}

/* The arbiter keeps U + S in `u`, v + r in `r`, and -(T + R) in `left`. */
static vfl_status combine(const exchange *x, vfl_error *err)
{
    const uint64_t *columns = x->task->layout->binding.columns;
    const size_t values = x->size * x->rows;
    vfl_net *net = x->party->net;

    memset(x->r, 0, x->rows * sizeof *x->r);
    memset(x->left, 0, values * sizeof *x->left);
    for (size_t p = VFL_GUEST; p < x->party->job->party_count; p++) {
        VFL_TRY(vfl_net_receive(net, p, "masked-columns",
                                x->u + vfl_columns_before(columns, p) * x->rows,
                                columns[p] * x->rows, sizeof *x->u, err));
        if (!x->task->varies)
            continue;
        VFL_TRY(vfl_net_receive(net, p, "masked-variances", x->v, x->rows, sizeof *x->v, err));
        VFL_TRY(vfl_net_receive(net, p, "masked-products", x->t, values, sizeof *x->t, err));
        for (size_t i = 0; i < x->rows; i++)
            x->r[i] += x->v[i];
        for (size_t at = 0; at < values; at++)
            x->left[at] -= x->t[at];
    }
    for (size_t j = 0; j < x->size && x->task->varies; j++)
        for (size_t i = 0; i < x->rows; i++)
            x->left[j * x->rows + i] += x->r[i] * x->u[j * x->rows + i];
    add_products(x, 0, x->task->varies ? x->left : x->u, x->size, x->u);
    return VFL_OK;
}

/* Only the symmetric part is opened. A party adds its penalty under the masks: seen apart, it would
 * give the arbiter the eigenvalues of the party's correlations. */
static vfl_status open_sums(const exchange *x, vfl_u128 *total, double *out, vfl_error *err)
{
    const int fraction = 2 * VFL_FEATURE_BITS + (x->task->varies ? VFL_SHARE_BITS : 0);
    const size_t size = x->size;

    for (size_t at = 0; at < x->own * x->own; at++)
        x->sums[(x->offset + at / x->own) * size + x->offset + at % x->own] +=
            (vfl_u128)vfl_to_fixed(x->task->penalty[at], fraction);
    for (size_t at = 0; at < size * size; at++)
        total[at] = x->sums[at] + x->sums[at % size * size + at / size];
    memcpy(x->sums, total, size * size * sizeof *total);
    VFL_TRY(vfl_sum_integers(x->party, VFL_ARBITER, "hessian-correction", total, size * size, err));
    for (size_t at = 0; at < size * size && !vfl_has_data(x->party); at++)
        out[at] = ldexp((double)(vfl_i128)(total[at] + x->sums[at]), -fraction - 1);
    return VFL_OK;
}

static vfl_status find_curvature(const vfl_curving *task, vfl_arena *arena, double *out,
                                 vfl_error *err)
{
    vfl_party *party = task->layout->party;
    const uint64_t *columns = task->layout->binding.columns;
    const size_t size = vfl_columns_before(columns, party->job->party_count),
                 rows = task->rows.span.count;
    assert(size > 0);
    const size_t step = vfl_min(rows, vfl_max(BLOCK_ROWS, CHUNK_VALUES / size));
    exchange x = {task,
                  party,
                  size,
                  columns[party->self],
                  vfl_columns_before(columns, party->self),
                  .sums = VFL_NEW(arena, vfl_u128, (size * size))};
    vfl_u128 **matrices[] = {&x.u, &x.s, &x.t, &x.mask, &x.left},
             *total = VFL_NEW(arena, vfl_u128, (size * size));

    for (size_t k = 0; k < VFL_COUNT(matrices); k++)
        *matrices[k] = VFL_NEW(arena, vfl_u128, (size * step));
    x.v = VFL_NEW(arena, vfl_u128, step);
    x.r = VFL_NEW(arena, vfl_u128, step);
    VFL_TRY(vfl_arena_check(arena, err));
    for (; x.first < rows; x.first += step) {
        x.rows = vfl_min(step, rows - x.first);
        party->uses++;
        VFL_TRY(vfl_has_data(party) ? submit(&x, err) : combine(&x, err));
    }
    VFL_TRY(vfl_gather(party, "partial-sums", x.sums, size * size, err));
    return party->leader ? open_sums(&x, total, out, err) : VFL_OK;
}

vfl_status vfl_dealer_curvature(const vfl_curving *task, double *out, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = find_curvature(task, &arena, out, err);

    vfl_arena_free(&arena);
    return status;
}

/* Each party sends its share of the gradients G under a mask of its own, and as for a constant V,
 * its part of what the masks add to the square. */
static vfl_status square_chunk(const exchange *x, const vfl_inverting *asked, vfl_error *err)
{
    vfl_party *party = x->party;
    const size_t values = x->size * x->rows;

    party->uses++;
    memset(x->s, 0, values * sizeof *x->s);
    for (size_t p = VFL_GUEST; p < party->job->party_count; p++) {
        vfl_u128 *part = p == party->self ? x->u : x->left;
        if (vfl_has_data(party))
            vfl_party_stream(party, part, values * sizeof *part, &party->mask_seed, p);
        else
            VFL_TRY(vfl_net_receive(party->net, p, "masked-gradients", part, values, sizeof *part,
                                    err));
        for (size_t at = 0; at < values; at++)
            x->s[at] += part[at];
    }
    for (size_t at = 0; at < values && vfl_has_data(party); at++) {
        const vfl_u128 share =
            (vfl_u128)asked->gradients[at / x->rows * asked->clusters + x->first + at % x->rows];
        x->u[at] += share;
        x->left[at] = -(2 * share) - (party->self == VFL_GUEST ? x->s[at] : 0);
    }
    add_products(x, 0, vfl_has_data(party) ? x->left : x->s, x->size, x->s);
    return vfl_has_data(party) ? send(x, "masked-gradients", x->u, x->size, err) : VFL_OK;
}

static vfl_status make_sandwich(vfl_inverse *inverse, vfl_party *party, vfl_arena *arena,
                                const vfl_inverting *asked, double *meat, vfl_error *err)
{
    const size_t size = inverse->size, step = vfl_max(BLOCK_ROWS, CHUNK_VALUES / size);
    exchange x = {&(vfl_curving){0},
                  party,
                  size,
                  .sums = VFL_NEW(arena, vfl_u128, (2 * size * size)),
                  .u = VFL_NEW(arena, vfl_u128, (size * step)),
                  .s = VFL_NEW(arena, vfl_u128, (size * step)),
                  .left = VFL_NEW(arena, vfl_u128, (size * step))};

    VFL_TRY(vfl_arena_check(arena, err));
    for (; x.first < asked->clusters; x.first += step) {
        x.rows = vfl_min(step, asked->clusters - x.first);
        VFL_TRY(square_chunk(&x, asked, err));
    }
    VFL_TRY(open_sums(&x, x.sums + size * size, meat, err));
    return vfl_has_data(party) ? VFL_OK : vfl_inverse_sandwich(inverse, arena, meat, err);
}

static vfl_status find_variances(const vfl_curving *task, vfl_arena *arena, vfl_inverting *asked,
                                 vfl_error *err)
{
    vfl_party *party = task->layout->party;
    const uint64_t *columns = task->layout->binding.columns;
    const size_t parties = party->job->party_count, size = vfl_columns_before(columns, parties);
    const bool inverts = !vfl_has_data(party);
    double *hessian = VFL_NEW(arena, double, (inverts ? size * size : 0)),
           *centring = VFL_NEW(arena, double, size);
    vfl_inverse inverse = {.size = size};
    vfl_crypt *crypt = NULL;
    double whole = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_dealer_curvature(task, hessian, err));
    VFL_TRY(vfl_key_of(&crypt, party, VFL_ARBITER, inverts ? size * size / 4 : 0, err));
    if (!party->leader)
        return VFL_OK;
    VFL_TRY(vfl_inverse_find(&inverse, arena, party, hessian, task->layout->binding.rows, err));
    asked->rank = inverse.rank;
    if (asked->clusters > 0)
        VFL_TRY(make_sandwich(&inverse, party, arena, asked, hessian, err));
    if (!inverts)
        memcpy(centring + vfl_columns_before(columns, party->self), asked->centring,
               columns[party->self] * sizeof *centring);
    for (size_t p = VFL_GUEST; p < parties; p++) {
        const vfl_span block = {vfl_columns_before(columns, p), columns[p]};
        VFL_TRY(vfl_hand_over(party, p, VFL_ARBITER, "hidden-centring", centring + block.first,
                              block.count, sizeof *centring, err));
        VFL_TRY(vfl_inverse_ask(&inverse, party, crypt, block,
                                (vfl_asking){p, p, block.count, asked->queries}, asked->variances,
                                err));
    }
    if (inverts)
        whole = vfl_inverse_variance(&inverse, centring);
    VFL_TRY(vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "intercept-variance", &whole, 1,
                          sizeof whole, err));
    if (party->self == VFL_GUEST)
        asked->variances[columns[VFL_GUEST]] = whole;
    return VFL_OK;
}

vfl_status vfl_dealer_variances(const vfl_curving *task, vfl_inverting *asked, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = find_variances(task, &arena, asked, err);

    vfl_arena_free(&arena);
    return status;
}
