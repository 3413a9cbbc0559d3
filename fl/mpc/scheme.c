#include "fl/mpc/scheme.h"

#include "core/paillier/fixed_point.h"
#include "fl/mpc/arbiter/arbiter.h"
#include "fl/mpc/lattice/lattice.h"
#include "fl/mpc/sum.h"
#include "fl/mpc/two_party/two_party.h"

#include <math.h>
#include <sodium.h>
#include <string.h>

#define WEIGHED_ROWS ((size_t)1 << 17) /* at once */

static vfl_status two_party_hessian(vfl_shared_matrix *out, const vfl_hessian_task *task,
                                    vfl_error *err)
{
    return vfl_uses_lattice(task->design->party) ? vfl_lattice_hessian(out, task, err)
                                                 : vfl_two_party_hessian(out, task, err);
}

const vfl_scheme *vfl_scheme_of(const vfl_party *party)
{
    static const vfl_scheme arbiter = {.widest_range = 160,
                                       .sigmoid = vfl_arbiter_sigmoid,
                                       .scale = vfl_arbiter_scale,
                                       .hessian = vfl_arbiter_hessian,
                                       .square = vfl_arbiter_square,
                                       .variances = vfl_arbiter_variances};
    static const vfl_scheme two_party = {.widest_range = 64,
                                         .sigmoid = vfl_two_party_sigmoid,
                                         .scale = vfl_two_party_scale,
                                         .hessian = two_party_hessian,
                                         .square = vfl_two_party_square,
                                         .variances = vfl_two_party_variances};

    return party->job->two_party ? &two_party : &arbiter;
}

vfl_status vfl_weigh_shares(vfl_party *party, vfl_i128 *shares, size_t count, vfl_weighing by,
                            vfl_error *err)
{
    const double limit = ldexp(1, (int)by.whole_bits);
    vfl_arena arena = {0};
    vfl_i128 *factors = VFL_NEW(&arena, vfl_i128, vfl_min(count, WEIGHED_ROWS));
    const vfl_scaling scaling = {.owner = by.owner,
                                 .factors = factors,
                                 .factor_bits = by.whole_bits + by.fraction_bits + 2,
                                 .shift = by.fraction_bits,
                                 .result_bits = by.result_bits};
    vfl_status status = vfl_arena_check(&arena, err);

    for (size_t first = 0; first < count && status == VFL_OK; first += WEIGHED_ROWS) {
        const size_t rows = vfl_min(WEIGHED_ROWS, count - first);
        if (party->self == by.owner)
            for (size_t i = 0; i < rows; i++)
                factors[i] = vfl_to_fixed(fmax(fmin(by.factors[first + i], limit), -limit),
                                          (int)by.fraction_bits);
        status = vfl_scheme_of(party)->scale(party, shares + first, rows, &scaling, err);
    }
    vfl_arena_free(&arena);
    return status;
}

/* What is opened to the guest passes through the arbiter under a mask of the guest's own. `kept` is
 * that mask, or the arbiter's share. */
static vfl_status add_up(vfl_party *party, size_t to, vfl_u128 *entries, vfl_u128 *kept,
                         size_t count, vfl_error *err)
{
    if (party->job->two_party)
        return vfl_sum_integers(party, VFL_GUEST, "hessian-shares", entries, count, err);
    if (party->self == VFL_ARBITER)
        memcpy(kept, entries, count * sizeof *kept);
    if (party->self == VFL_GUEST && to == VFL_GUEST)
        randombytes_buf(kept, count * sizeof *kept);
    for (size_t at = 0; at < count; at++)
        entries[at] -= kept[at];
    VFL_TRY(vfl_sum_integers(party, VFL_ARBITER, "hessian-shares", entries, count, err));
    if (to == VFL_GUEST && party->self == VFL_GUEST)
        VFL_TRY(vfl_net_receive(party->net, VFL_ARBITER, "hessian-shares", entries, count,
                                sizeof *entries, err));
    for (size_t at = 0; at < count; at++)
        entries[at] += kept[at];
    if (to == VFL_GUEST && party->self == VFL_ARBITER)
        return vfl_net_send(party->net, VFL_GUEST, "hessian-shares", entries, count,
                            sizeof *entries, err);
    return VFL_OK;
}

vfl_status vfl_open_matrix(double *out, vfl_party *party, size_t to, vfl_shared_matrix matrix,
                           vfl_error *err)
{
    const size_t count = matrix.size * matrix.size;
    vfl_arena arena = {0};
    vfl_u128 *kept = VFL_NEW(&arena, vfl_u128, count);
    const vfl_status status =
        kept != NULL ? add_up(party, to, matrix.entries, kept, count, err) : vfl_no_memory(err);

    for (size_t at = 0; at < count && party->self == to; at++)
        out[at] = ldexp((double)(vfl_i128)matrix.entries[at], -matrix.fraction_bits);
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_to_data_parties(vfl_party *party, vfl_i128 *shares, size_t count, unsigned bits,
                               vfl_error *err)
{
    return party->job->two_party ? VFL_OK : vfl_arbiter_reshare(party, shares, count, bits, err);
}
