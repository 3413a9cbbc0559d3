/* The block between the parties is a product on the guest's held features, with each of the host's
 * columns in the place of shares. Each party works out its own block. */
#include "fl/mpc/two_party/two_party.h"

#include "core/dense/blas.h"
#include "core/paillier/fixed_point.h"
#include "core/solver/vector.h"
#include "fl/mpc/layout.h"

#include <string.h>

#define HOST VFL_FIRST_HOST

static void own_gram(double *out, const double *u, size_t size, size_t rows)
{
    if (size > 0)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)size, (int)size, (int)rows, 1, u,
                    (int)rows, u, (int)rows, 0, out, (int)size);
}

/* Shares must be under 1, so the host's columns are divided by `unit`. */
static vfl_status multiply_columns(double *cross, const vfl_hessian_task *task, vfl_i128 *shares,
                                   double unit, vfl_error *err)
{
    const vfl_design *design = task->design;
    const size_t rows = task->rows.span.count;
    vfl_product_task product = {.rows = task->rows, .from = HOST, .shares = shares};

    for (size_t j = 0; j < design->blocks[HOST].columns; j++) {
        for (size_t i = 0; i < rows && design->party->self == HOST; i++)
            shares[i] = vfl_to_fixed(task->u[j * rows + i] / unit, VFL_SHARE_BITS);
        product.out = cross + j * design->blocks[VFL_GUEST].columns;
        VFL_TRY(design->layout->ops->multiply(design->layout, &product, err));
    }
    return VFL_OK;
}

static vfl_status find_gram(double *out, const vfl_hessian_task *task, vfl_arena *arena,
                            vfl_error *err)
{
    vfl_party *party = task->design->party;
    const size_t guests = task->design->blocks[VFL_GUEST].columns, rows = task->rows.span.count;
    const size_t hosts = task->design->blocks[HOST].columns, size = guests + hosts;
    double *cross = VFL_NEW(arena, double, (hosts * guests));
    double *guests_block = VFL_NEW(arena, double, (guests * guests));
    double *hosts_block = VFL_NEW(arena, double, (hosts * hosts + 1)); /* and then the unit */
    vfl_i128 *shares = VFL_NEW(arena, vfl_i128, rows);

    VFL_TRY(vfl_arena_check(arena, err));
    double *unit = hosts_block + hosts * hosts;
    if (party->self == HOST) {
        *unit = exp2(2 * ceil(log2(fmax(vfl_norm_max(task->u, hosts * rows), 1)) / 2));
        own_gram(hosts_block, task->u, hosts, rows);
    }
    VFL_TRY(multiply_columns(cross, task, shares, *unit, err));
    VFL_TRY(vfl_hand_over(party, HOST, VFL_GUEST, "gram", hosts_block, hosts * hosts + 1,
                          sizeof *unit, err));
    if (party->self == HOST)
        return VFL_OK;
    own_gram(guests_block, task->u, guests, rows);
    for (size_t k = 0; k < guests; k++)
        memcpy(out + k * size, guests_block + k * guests, guests * sizeof *out);
    for (size_t h = 0; h < hosts; h++) {
        const size_t j = guests + h;
        memcpy(out + j * size + guests, hosts_block + h * hosts, hosts * sizeof *out);
        for (size_t k = 0; k < guests; k++)
            out[j * size + k] = out[k * size + j] = *unit * cross[h * guests + k];
    }
    return isfinite(vfl_norm_max(out, size * size)) ? VFL_OK
                                                    : vfl_out_of_range(party, HOST, "gram", err);
}

vfl_status vfl_two_party_gram(double *out, const vfl_hessian_task *task, vfl_error *err)
{
    vfl_arena arena = {0};

    if (task->design->layout == NULL || task->rows.span.count < task->rows.x->rows)
        return vfl_bad_request(task->design->party, err);
    const vfl_status status = find_gram(out, task, &arena, err);
    vfl_arena_free(&arena);
    return status;
}
