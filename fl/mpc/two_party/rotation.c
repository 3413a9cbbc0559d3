#include "fl/mpc/two_party/rotation.h"

#include "core/paillier/fixed_point.h"
#include "core/solver/basis.h"
#include "fl/mpc/two_party/two_party.h"

#include <sodium.h>
#include <string.h>

#define HOST VFL_FIRST_HOST
#define AXIS_BYTES ((size_t)6) /* fractional */
#define SHARE_BYTES 14         /* 46 bits more than the entries that they hide */

/* One turn of `size` rows of `width` numbers: a vector, or a matrix. */
typedef struct {
    const vfl_rotation *rotation;
    size_t width;
    bool back;
    size_t count;    /* of the results; a matrix gives its lower triangle */
    uint64_t *plain; /* the host's noise for each, and what the guest decrypts */
} turn;

vfl_status vfl_rotation_draw(vfl_rotation *out, vfl_party *party, vfl_arena *arena, size_t size,
                             vfl_error *err)
{
    *out = (vfl_rotation){party, NULL, arena, size, VFL_NEW(arena, double, (size * size))};
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_key_of(&out->crypt, party, VFL_GUEST, 0, err));
    return party->self == HOST ? vfl_random_rotation(out->axes, arena, size, NULL, err) : VFL_OK;
}

static void axis(const void *context, vfl_i128 *out, size_t set)
{
    const turn *t = context;
    const size_t size = t->rotation->size;

    for (size_t i = 0; i < size; i++)
        out[i] = vfl_to_fixed(t->rotation->axes[t->back ? i * size + set : set * size + i],
                              8 * AXIS_BYTES);
}

static size_t sides_of(const turn *t)
{
    return t->width > 1 ? 2 : 1;
}

static void place_of(size_t *row, size_t *column, const turn *t, size_t result)
{
    *row = 0;
    *column = result;
    if (t->width > 1)
        vfl_triangle_place(row, column, result);
}

/* From the numbers in `ours` to the results in `out`. Noise up to the numbers' own last place hides
 * the rotation's digits, and on the way back it goes on above them as the host's share. */
static vfl_status host_turns(const turn *t, uint64_t *out, uint64_t *ours, vfl_error *err)
{
    const vfl_rotation *rotation = t->rotation;
    const size_t size = rotation->size, words = vfl_cipher_words(rotation->party);

    for (size_t side = 0; side < sides_of(t); side++) {
        VFL_TRY(vfl_crypt_combine(rotation->crypt, out, ours, size, t->width, size, axis, t, err));
        for (size_t at = 0; at < size * t->width; at++)
            memcpy(ours + (at % t->width * size + at / t->width) * words, out + at * words,
                   words * sizeof *out);
    }
    for (size_t at = 0, j, k; at < t->count; at++) {
        uint8_t *noise = (uint8_t *)(t->plain + at * words / 2);
        place_of(&j, &k, t, at);
        memcpy(out + at * words, ours + (j * size + k) * words, words * sizeof *out);
        randombytes_buf(noise, sides_of(t) * AXIS_BYTES + (t->back ? SHARE_BYTES : 0));
        noise[sides_of(t) * AXIS_BYTES + SHARE_BYTES] = t->back; /* which keeps the sum above 0 */
    }
    return vfl_crypt_seal(rotation->crypt, out, t->plain, t->count, err);
}

static vfl_status run_turn(turn *t, const vfl_i128 *shares, vfl_error *err)
{
    const vfl_rotation *rotation = t->rotation;
    vfl_party *party = rotation->party;
    const size_t numbers = rotation->size * t->width, words = vfl_cipher_words(party);
    uint64_t *ours = VFL_NEW(rotation->arena, uint64_t, (numbers * words));
    uint64_t *wire = VFL_NEW(rotation->arena, uint64_t, (numbers * words));

    t->count = t->width > 1 ? vfl_triangle(t->width) : rotation->size;
    t->plain = VFL_NEW(rotation->arena, uint64_t, (t->count * words / 2));
    VFL_TRY(vfl_arena_check(rotation->arena, err));
    VFL_TRY(vfl_crypt_encrypt(rotation->crypt, party->self == HOST ? ours : wire,
                              (const uint64_t *)shares, 2, numbers, err));
    VFL_TRY(vfl_hand_over(party, VFL_GUEST, HOST, "encrypted-hessian", wire, numbers,
                          words * sizeof *wire, err));
    if (party->self == HOST) {
        VFL_TRY(vfl_crypt_add(rotation->crypt, ours, wire, numbers, err));
        VFL_TRY(host_turns(t, wire, ours, err));
    }
    VFL_TRY(vfl_hand_over(party, HOST, VFL_GUEST, t->back ? "masked-hessian" : "rotated-hessian",
                          wire, t->count, words * sizeof *wire, err));
    return party->self == HOST ? VFL_OK
                               : vfl_crypt_decrypt(rotation->crypt, t->plain, wire, t->count, err);
}

static vfl_status open_turned(double *out, turn t, const vfl_i128 *shares, vfl_error *err)
{
    const vfl_rotation *rotation = t.rotation;
    const size_t words = vfl_cipher_words(rotation->party) / 2;
    const int bits = VFL_TURNED_BITS + (int)(8 * AXIS_BYTES * sides_of(&t));

    VFL_TRY(run_turn(&t, shares, err));
    for (size_t at = 0, j, k; at < t.count && rotation->party->self == VFL_GUEST; at++) {
        place_of(&j, &k, &t, at);
        out[j * rotation->size + k] = out[k * t.width + j] =
            vfl_crypt_number(rotation->crypt, t.plain + at * words, bits);
    }
    return VFL_OK;
}

vfl_status vfl_rotate_vector(double *out, const vfl_rotation *rotation, const vfl_i128 *shares,
                             vfl_error *err)
{
    return open_turned(out, (turn){.rotation = rotation, .width = 1}, shares, err);
}

vfl_status vfl_rotate_matrix(double *out, const vfl_rotation *rotation, vfl_shared_matrix matrix,
                             vfl_error *err)
{
    vfl_i128 *entries = (vfl_i128 *)matrix.entries;

    for (size_t at = 0; at < matrix.size * matrix.size; at++)
        entries[at] >>= matrix.fraction_bits - VFL_TURNED_BITS;
    return open_turned(out, (turn){.rotation = rotation, .width = matrix.size}, entries, err);
}

vfl_status vfl_rotate_back(vfl_i128 *shares, const vfl_rotation *rotation, vfl_error *err)
{
    const size_t size = rotation->size, words = vfl_cipher_words(rotation->party) / 2;
    turn t = {.rotation = rotation, .width = size, .back = true};

    VFL_TRY(run_turn(&t, shares, err));
    for (size_t at = 0, j, k; at < t.count; at++) {
        vfl_i128 share = 0;
        memcpy(&share, (const uint8_t *)(t.plain + at * words) + sides_of(&t) * AXIS_BYTES,
               SHARE_BYTES + 1);
        place_of(&j, &k, &t, at);
        shares[j * size + k] = shares[k * size + j] =
            rotation->party->self == HOST ? -share : share;
    }
    return VFL_OK;
}
