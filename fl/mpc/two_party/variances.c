/* The host gets the whole Hessian under the guest's key, and turns it by a secret rotation. The
 * guest decrypts and inverts that, and so sees only its spectrum. The guest's u must be its own
 * columns. */
#include "fl/mpc/two_party/two_party.h"

#include "core/paillier/fixed_point.h"
#include "core/solver/vector.h"
#include "fl/mpc/inverse.h"
#include "fl/mpc/two_party/rotation.h"

#define HOST VFL_FIRST_HOST

/* The host turns the queries too: the guest's are its own columns. */
static void turn_queries(const vfl_rotation *t, double *out, const double *hosts, size_t guests)
{
    const size_t size = t->size, own = size - guests;

    for (size_t j = 0; j < size; j++)
        for (size_t s = 0; s < size; s++)
            out[j * size + s] =
                j < guests ? t->axes[s * size + j]
                           : vfl_dot(t->axes + s * size + guests, hosts + (j - guests) * own, own);
}

static vfl_status invert(vfl_inverse *out, double *matrix, const vfl_rotation *t,
                         const vfl_variance_task *task, vfl_error *err)
{
    const bool inverts = t->party->self == VFL_GUEST;

    VFL_TRY(vfl_rotate_matrix(matrix, t, task->hessian, err));
    if (inverts)
        VFL_TRY(vfl_inverse_find(out, t->arena, matrix, err));
    if (task->meat.entries == NULL)
        return VFL_OK;
    VFL_TRY(vfl_rotate_matrix(matrix, t, task->meat, err));
    return inverts ? vfl_inverse_sandwich(out, t->arena, matrix, err) : VFL_OK;
}

static vfl_status find_variances(vfl_variance_task *task, vfl_arena *arena, vfl_error *err)
{
    const vfl_design *design = task->design;
    vfl_party *party = design->party;
    const size_t guests = design->blocks[VFL_GUEST].columns, size = task->hessian.size;
    const vfl_span all = {0, size};
    vfl_rotation t;
    double *matrix = VFL_NEW(arena, double, (size * size)),
           *centring = VFL_NEW(arena, double, size);
    vfl_i128 *shares = VFL_NEW(arena, vfl_i128, size);
    vfl_inverse inverse = {.size = size, .rows = (double)design->rows};

    VFL_TRY(vfl_rotation_draw(&t, party, arena, size, err));
    VFL_TRY(invert(&inverse, matrix, &t, task, err));
    task->rank = inverse.rank;

    if (party->self == HOST)
        turn_queries(&t, matrix, task->queries, guests);
    const vfl_queries for_guest = {HOST, VFL_GUEST, guests, matrix};
    const vfl_queries for_host = {HOST, HOST, size - guests, matrix + guests * size};
    VFL_TRY(vfl_inverse_ask(&inverse, party, t.crypt, all, for_guest, task->variances, err));
    if (task->shared)
        VFL_TRY(vfl_inverse_ask(&inverse, party, t.crypt, all, for_host, task->variances, err));

    for (size_t j = 0; j < design->blocks[party->self].columns; j++)
        shares[vfl_columns_before(design, party->self) + j] =
            vfl_to_fixed(task->centring[j], VFL_TURNED_BITS);
    VFL_TRY(vfl_rotate_vector(centring, &t, shares, err));
    if (party->self == VFL_GUEST)
        task->variances[guests] = vfl_inverse_variance(&inverse, centring);
    return VFL_OK;
}

vfl_status vfl_two_party_variances(vfl_variance_task *task, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = find_variances(task, &arena, err);

    vfl_arena_free(&arena);
    return status;
}
