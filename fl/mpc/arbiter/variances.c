/* The arbiter inverts the Hessian in the parties' secret bases, and each party asks it for single
 * variances (fl/mpc/inverse.h). */
#include "fl/mpc/arbiter/arbiter.h"

#include "fl/mpc/inverse.h"

#include <string.h>

static vfl_status invert(vfl_inverse *out, vfl_variance_task *task, vfl_arena *arena,
                         vfl_error *err)
{
    vfl_party *party = task->design->party;
    const bool inverts = party->self == VFL_ARBITER;
    double *matrix = VFL_NEW(arena, double, (inverts ? out->size * out->size : 0));

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_open_matrix(matrix, party, VFL_ARBITER, task->hessian, err));
    if (inverts)
        VFL_TRY(vfl_inverse_find(out, arena, matrix, err));
    if (task->meat.entries != NULL)
        VFL_TRY(vfl_open_matrix(matrix, party, VFL_ARBITER, task->meat, err));
    if (task->meat.entries != NULL && inverts)
        VFL_TRY(vfl_inverse_sandwich(out, arena, matrix, err));
    task->rank = out->rank;
    return vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "hessian-rank", &task->rank, 1,
                         sizeof task->rank, err);
}

static vfl_status find_variances(vfl_variance_task *task, vfl_arena *arena, vfl_error *err)
{
    const vfl_design *design = task->design;
    vfl_party *party = design->party;
    const size_t size = task->hessian.size;
    double *centring = VFL_NEW(arena, double, size), whole = 0;
    vfl_inverse inverse = {.size = size, .rows = (double)design->rows};
    vfl_crypt *crypt = NULL;

    VFL_TRY(invert(&inverse, task, arena, err));
    VFL_TRY(vfl_key_of(&crypt, party, VFL_ARBITER, vfl_has_data(party) ? 0 : size * size / 4, err));
    for (size_t p = VFL_GUEST; p < (task->shared ? party->job->party_count : VFL_FIRST_HOST); p++) {
        const vfl_span block = {vfl_columns_before(design, p), design->blocks[p].columns};
        const vfl_queries queries = {p, p, block.count, task->queries};
        if (party->self == p)
            memcpy(centring + block.first, task->centring, block.count * sizeof *centring);
        VFL_TRY(vfl_hand_over(party, p, VFL_ARBITER, "hidden-centring", centring + block.first,
                              block.count, sizeof *centring, err));
        VFL_TRY(vfl_inverse_ask(&inverse, party, crypt, block, queries, task->variances, err));
    }
    if (party->self == VFL_ARBITER)
        whole = vfl_inverse_variance(&inverse, centring);
    VFL_TRY(vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "intercept-variance", &whole, 1,
                          sizeof whole, err));
    if (party->self == VFL_GUEST)
        task->variances[design->blocks[VFL_GUEST].columns] = whole;
    return VFL_OK;
}

vfl_status vfl_arbiter_variances(vfl_variance_task *task, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = find_variances(task, &arena, err);

    vfl_arena_free(&arena);
    return status;
}
