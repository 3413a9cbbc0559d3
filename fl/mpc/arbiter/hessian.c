/* Shares of U'VU, in one message a party, modulo 2^128. The arbiter gets U + S, v + r and T +
 * R, where S, r and R are masks that every data party knows, and T = 2 V S + r U + 2 r S is a sum
 * of what each can work out. Then ((v + r)(U + S) - T - R)'(U + S) is, but for a part that changes
 * sign when it is transposed, U'VU plus a sum of terms that again need only one party's data. That
 * sum is the party's share. For a constant V, U + S and its correction are enough. */
#include "fl/mpc/arbiter/arbiter.h"

#include "core/dense/wide_product.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#define CHUNK_VALUES ((size_t)1 << 18)
#define LEAST_CHUNK_ROWS 256

/* Matrices are column after column, for one chunk of rows. */
typedef struct {
    const vfl_hessian_task *task;
    vfl_party *party;
    size_t size, own, offset; /* all the columns, ours, and where ours start */
    size_t first, rows;
    vfl_u128 *sums; /* size by size */
    vfl_u128 *u, *s, *t, *mask, *left, *v, *r;
} exchange;

/* Rows [first_row, ...) of the sums gain a'b, where a has `count` columns and b has them all. */
static vfl_status add_products(const exchange *x, size_t first_row, const vfl_u128 *a, size_t count,
                               const vfl_u128 *b, vfl_error *err)
{
    return vfl_add_wide_product(x->sums + first_row * x->size, &x->party->device,
                                (vfl_wide_factors){x->rows, count, x->size, a, b}, err);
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
    VFL_TRY(add_products(x, 0, x->left, x->size, x->s, err));
    return add_products(x, x->offset, x->u, x->own, x->mask, err);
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
    if (x->task->weighted)
        return submit_variances(x, err);
    for (size_t at = 0; at < values; at++)
        x->left[at] = -(x->left[at] + x->u[at]);
    return add_products(x, x->offset, x->left, x->own, x->s, err);
}

/* The arbiter keeps U + S in `u`, v + r in `r`, and -(T + R) in `left`. */
static vfl_status combine(const exchange *x, vfl_error *err)
{
    const vfl_design *design = x->task->design;
    const size_t values = x->size * x->rows;
    vfl_net *net = x->party->net;

    memset(x->r, 0, x->rows * sizeof *x->r);
    memset(x->left, 0, values * sizeof *x->left);
    for (size_t p = VFL_GUEST; p < x->party->job->party_count; p++) {
        VFL_TRY(vfl_net_receive(net, p, "masked-columns",
                                x->u + vfl_columns_before(design, p) * x->rows,
                                design->blocks[p].columns * x->rows, sizeof *x->u, err));
        if (!x->task->weighted)
            continue;
        VFL_TRY(vfl_net_receive(net, p, "masked-variances", x->v, x->rows, sizeof *x->v, err));
        VFL_TRY(vfl_net_receive(net, p, "masked-products", x->t, values, sizeof *x->t, err));
        for (size_t i = 0; i < x->rows; i++)
            x->r[i] += x->v[i];
        for (size_t at = 0; at < values; at++)
            x->left[at] -= x->t[at];
    }
    for (size_t j = 0; j < x->size && x->task->weighted; j++)
        for (size_t i = 0; i < x->rows; i++)
            x->left[j * x->rows + i] += x->r[i] * x->u[j * x->rows + i];
    return add_products(x, 0, x->task->weighted ? x->left : x->u, x->size, x->u, err);
}

/* Only the symmetric part of the sums is wanted. This leaves twice that. */
static void add_transpose(vfl_shared_matrix *matrix)
{
    const size_t size = matrix->size;

    for (size_t j = 0; j < size; j++)
        for (size_t k = 0; k <= j; k++)
            matrix->entries[j * size + k] = matrix->entries[k * size + j] =
                matrix->entries[j * size + k] + matrix->entries[k * size + j];
    matrix->fraction_bits++;
}

static vfl_status share_hessian(vfl_shared_matrix *out, const vfl_hessian_task *task,
                                vfl_arena *arena, vfl_error *err)
{
    vfl_party *party = task->design->party;
    const size_t size = out->size, rows = task->rows.span.count;
    assert(size > 0);
    const size_t step = vfl_min(rows, vfl_max(LEAST_CHUNK_ROWS, CHUNK_VALUES / size));
    exchange x = {.task = task,
                  .party = party,
                  .size = size,
                  .own = task->design->blocks[party->self].columns,
                  .offset = vfl_columns_before(task->design, party->self),
                  .sums = out->entries};
    vfl_u128 **matrices[] = {&x.u, &x.s, &x.t, &x.mask, &x.left};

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
    out->fraction_bits = 2 * VFL_FEATURE_BITS + (task->weighted ? VFL_SHARE_BITS : 0);
    add_transpose(out);
    return VFL_OK;
}

vfl_status vfl_arbiter_hessian(vfl_shared_matrix *out, const vfl_hessian_task *task, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = share_hessian(out, task, &arena, err);

    vfl_arena_free(&arena);
    return status;
}

/* Each party sends its share of the gradients G under a mask of its own, and as for a constant V,
 * its part of what the masks add to the square. */
static vfl_status square_chunk(const exchange *x, vfl_cluster_gradients gradients, vfl_error *err)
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
            VFL_TRY(
                vfl_net_receive(party->net, p, "masked-clusters", part, values, sizeof *part, err));
        for (size_t at = 0; at < values; at++)
            x->s[at] += part[at];
    }
    for (size_t at = 0; at < values && vfl_has_data(party); at++) {
        const vfl_u128 share =
            (vfl_u128)gradients.shares[at / x->rows * gradients.clusters + x->first + at % x->rows];
        x->u[at] += share;
        x->left[at] = -(2 * share) - (party->self == VFL_GUEST ? x->s[at] : 0);
    }
    VFL_TRY(add_products(x, 0, vfl_has_data(party) ? x->left : x->s, x->size, x->s, err));
    return vfl_has_data(party) ? send(x, "masked-clusters", x->u, x->size, err) : VFL_OK;
}

vfl_status vfl_arbiter_square(vfl_shared_matrix *out, vfl_party *party,
                              vfl_cluster_gradients gradients, vfl_error *err)
{
    const size_t size = out->size, step = vfl_max(LEAST_CHUNK_ROWS, CHUNK_VALUES / size);
    vfl_arena arena = {0};
    exchange x = {.party = party,
                  .size = size,
                  .sums = out->entries,
                  .u = VFL_NEW(&arena, vfl_u128, (size * step)),
                  .s = VFL_NEW(&arena, vfl_u128, (size * step)),
                  .left = VFL_NEW(&arena, vfl_u128, (size * step))};
    vfl_status status = vfl_arena_check(&arena, err);

    for (; x.first < gradients.clusters && status == VFL_OK; x.first += step) {
        x.rows = vfl_min(step, gradients.clusters - x.first);
        status = square_chunk(&x, gradients, err);
    }
    out->fraction_bits = 2 * VFL_FEATURE_BITS;
    add_transpose(out);
    vfl_arena_free(&arena);
    return status;
}
