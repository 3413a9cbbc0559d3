/* The host gets the whole Hessian under the guest's key, and turns it by a secret rotation. The
 * guest decrypts and inverts that, and so sees only its spectrum. The guest's u must be its own
 * columns. */
#include "fl/mpc/two_party/two_party.h"

#include "core/paillier/lanes.h"
#include "core/solver/basis.h"
#include "core/solver/vector.h"
#include "fl/mpc/inverse.h"

#include <sodium.h>
#include <string.h>

#define HOST VFL_FIRST_HOST
#define ENTRY_BITS 36 /* fractional */
#define ROTATION_BITS 48

typedef struct {
    vfl_party *party;
    vfl_crypt *crypt; /* the guest's */
    vfl_arena *arena;
    size_t size;
    double *rotation; /* the host's; row s is the new axis s */
} turning;

static void rotation_row(const void *context, vfl_i128 *out, size_t set)
{
    const turning *t = context;

    for (size_t i = 0; i < t->size; i++)
        out[i] = vfl_to_fixed(t->rotation[set * t->size + i], ROTATION_BITS);
}

/* Both have shares of `size` rows of `width` integers. The guest gets them rotated, and if they are
 * a matrix rotated on both sides. Noise at their own last place hides the rotation's digits. */
static vfl_status rotate(const turning *t, double *out, const vfl_i128 *shares, size_t width,
                         vfl_error *err)
{
    const size_t size = t->size, count = size * width, words = vfl_cipher_words(t->party),
                 turns = width > 1 ? 2 : 1;
    const size_t wanted = width > 1 ? size * (size + 1) / 2 : size;
    uint64_t *a = VFL_NEW(t->arena, uint64_t, (count * words)),
             *b = VFL_NEW(t->arena, uint64_t, (count * words));
    uint64_t *plain = VFL_NEW(t->arena, uint64_t, (wanted * words / 2));

    VFL_TRY(vfl_arena_check(t->arena, err));
    VFL_TRY(vfl_crypt_encrypt(t->crypt, a, (const uint64_t *)shares, 2, count, err));
    VFL_TRY(vfl_hand_over(t->party, VFL_GUEST, HOST, "encrypted-hessian",
                          t->party->self == HOST ? b : a, count, words * sizeof *a, err));
    if (t->party->self == HOST) {
        VFL_TRY(vfl_crypt_add(t->crypt, a, b, count, err));
        for (size_t turn = 0; turn < turns; turn++) {
            VFL_TRY(vfl_crypt_combine(t->crypt, b, a, size, width, size, rotation_row, t, err));
            for (size_t at = 0; at < count; at++)
                memcpy(a + (at % width * size + at / width) * words, b + at * words,
                       words * sizeof *a);
        }
        for (size_t at = 0, j = 0, k = at; at < wanted; at++, k = at) {
            if (width > 1)
                vfl_triangle_place(&j, &k, at);
            memcpy(b + at * words, a + (j * size + k) * words, words * sizeof *a);
            randombytes_buf(plain + at * words / 2, turns * ROTATION_BITS / 8);
        }
        VFL_TRY(vfl_crypt_seal(t->crypt, b, plain, wanted, err));
    }
    VFL_TRY(vfl_hand_over(t->party, HOST, VFL_GUEST, "rotated-hessian", b, wanted,
                          words * sizeof *b, err));
    if (t->party->self == HOST)
        return VFL_OK;
    VFL_TRY(vfl_crypt_decrypt(t->crypt, plain, b, wanted, err));
    for (size_t at = 0, j = 0, k = at; at < wanted; at++, k = at) {
        if (width > 1)
            vfl_triangle_place(&j, &k, at);
        out[j * size + k] = out[k * width + j] = vfl_crypt_number(
            t->crypt, plain + at * words / 2, ENTRY_BITS + (int)turns * ROTATION_BITS);
    }
    return VFL_OK;
}

/* The host turns the queries too: the guest's are its own columns. */
static void turn_queries(const turning *t, double *out, const double *hosts, size_t guests)
{
    const size_t size = t->size, own = size - guests;

    for (size_t j = 0; j < size; j++)
        for (size_t s = 0; s < size; s++)
            out[j * size + s] = j < guests ? t->rotation[s * size + j]
                                           : vfl_dot(t->rotation + s * size + guests,
                                                     hosts + (j - guests) * own, own);
}

static vfl_status rotate_matrix(const turning *t, double *out, vfl_shared_matrix matrix,
                                vfl_error *err)
{
    vfl_i128 *entries = (vfl_i128 *)matrix.entries;

    for (size_t at = 0; at < t->size * t->size; at++)
        entries[at] >>= matrix.fraction_bits - ENTRY_BITS;
    return rotate(t, out, entries, t->size, err);
}

static vfl_status invert(vfl_inverse *out, double *matrix, const turning *t,
                         const vfl_variance_task *task, vfl_error *err)
{
    const bool inverts = t->party->self == VFL_GUEST;

    VFL_TRY(rotate_matrix(t, matrix, task->hessian, err));
    if (inverts)
        VFL_TRY(vfl_inverse_find(out, t->arena, matrix, err));
    if (task->meat.entries == NULL)
        return VFL_OK;
    VFL_TRY(rotate_matrix(t, matrix, task->meat, err));
    return inverts ? vfl_inverse_sandwich(out, t->arena, matrix, err) : VFL_OK;
}

static vfl_status find_variances(vfl_variance_task *task, vfl_arena *arena, vfl_error *err)
{
    const vfl_design *design = task->design;
    vfl_party *party = design->party;
    const size_t guests = design->blocks[VFL_GUEST].columns, size = task->hessian.size;
    const vfl_span all = {0, size};
    turning t = {party, NULL, arena, size, VFL_NEW(arena, double, (size * size))};
    double *matrix = VFL_NEW(arena, double, (size * size)),
           *centring = VFL_NEW(arena, double, size);
    vfl_i128 *shares = VFL_NEW(arena, vfl_i128, size);
    vfl_inverse inverse = {.size = size, .rows = (double)design->rows};

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_key_of(&t.crypt, party, VFL_GUEST, 0, err));
    if (party->self == HOST)
        VFL_TRY(vfl_random_rotation(t.rotation, arena, size, NULL, err));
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
            vfl_to_fixed(task->centring[j], ENTRY_BITS);
    VFL_TRY(rotate(&t, centring, shares, 1, err));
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
