/* Newton's steps from a Hessian that neither party sees. The guest inverts it while it is turned by
 * the host's secret rotation, and the host turns the inverse back into shares. For a step, the host
 * multiplies its share by the encrypted gradient, and the guest adds its own product. */
#include "fl/mpc/two_party/two_party.h"

#include "core/paillier/fixed_point.h"
#include "core/solver/metric.h"
#include "core/solver/vector.h"
#include "fl/mpc/lattice/lattice.h"
#include "fl/mpc/two_party/rotation.h"

#include <sodium.h>
#include <string.h>

#define HOST VFL_FIRST_HOST
#define GRADIENT_BITS 40 /* fractional, once its largest entry is 1 */

/* The guest's share of the turned inverse is all of it. */
static vfl_status invert(vfl_i128 *out, double *least, double *matrix, size_t size, double *work,
                         vfl_error *err)
{
    vfl_metric metric = {0};
    const vfl_status status = vfl_metric_set(&metric, work, matrix, size, err);

    if (status == VFL_OK) {
        vfl_metric_invert(&metric, matrix, work);
        for (size_t at = 0; at < size * size; at++)
            out[at] = vfl_to_fixed(matrix[at], VFL_TURNED_BITS);
    }
    *least = metric.least;
    vfl_metric_free(&metric);
    return status;
}

static vfl_status invert_turned(vfl_i128 *out, double *least, const vfl_rotation *rotation,
                                vfl_shared_matrix hessian, double unit, vfl_error *err)
{
    const size_t size = hessian.size;
    double *matrix = VFL_NEW(rotation->arena, double, (size * size));
    double *work = VFL_NEW(rotation->arena, double, size);

    VFL_TRY(vfl_arena_check(rotation->arena, err));
    VFL_TRY(vfl_rotate_matrix(matrix, rotation, hessian, err));
    if (rotation->party->self == VFL_GUEST) {
        vfl_scale(matrix, unit, matrix, size * size);
        VFL_TRY(invert(out, least, matrix, size, work, err));
    }
    return vfl_rotate_back(out, rotation, err);
}

vfl_status vfl_two_party_invert(vfl_shared_inverse *out, double *least, vfl_party *party,
                                vfl_shared_matrix hessian, double unit, vfl_error *err)
{
    vfl_arena arena = {0};
    vfl_rotation rotation;

    vfl_arena_free(&out->arena);
    out->size = hessian.size;
    out->shares = VFL_NEW(&out->arena, vfl_i128, (out->size * out->size));
    VFL_TRY(vfl_arena_check(&out->arena, err));
    vfl_status status = vfl_rotation_draw(&rotation, party, &arena, out->size, err);
    if (status == VFL_OK)
        status = invert_turned(out->shares, least, &rotation, hessian, unit, err);
    vfl_arena_free(&arena);
    return status;
}

typedef struct {
    const vfl_shared_inverse *inverse;
    vfl_party *party;
    vfl_crypt *crypt;                       /* the guest's */
    size_t words;                           /* in a plaintext */
    vfl_i128 *gradient;                     /* the guest's */
    uint64_t *asked, *answer, *plain, *own; /* two lists of ciphertexts, and two of plaintexts */
} stepping;

static void inverse_row(const void *context, vfl_i128 *out, size_t row)
{
    const vfl_shared_inverse *inverse = context;

    memcpy(out, inverse->shares + row * inverse->size, inverse->size * sizeof *out);
}

/* Noise at the inverse's last place keeps the step from holding more digits of it. */
static vfl_status host_multiplies(const stepping *s, vfl_error *err)
{
    const size_t size = s->inverse->size, bytes = 2 * s->words * sizeof *s->asked;

    VFL_TRY(
        vfl_net_receive(s->party->net, VFL_GUEST, "encrypted-slope", s->asked, size, bytes, err));
    VFL_TRY(vfl_crypt_combine(s->crypt, s->answer, s->asked, size, 1, size, inverse_row, s->inverse,
                              err));
    for (size_t j = 0; j < size; j++)
        randombytes_buf(s->plain + j * s->words, GRADIENT_BITS / 8 + 1);
    VFL_TRY(vfl_crypt_seal(s->crypt, s->answer, s->plain, size, err));
    return vfl_net_send(s->party->net, VFL_GUEST, "encrypted-step", s->answer, size, bytes, err);
}

static vfl_status guest_multiplies(double *out, const stepping *s, const double *gradient,
                                   vfl_error *err)
{
    const size_t size = s->inverse->size, bytes = 2 * s->words * sizeof *s->asked;
    const double largest = fmax(vfl_norm_max(gradient, size), 1e-300);

    for (size_t k = 0; k < size; k++)
        s->gradient[k] = vfl_to_fixed(gradient[k] / largest, GRADIENT_BITS);
    VFL_TRY(vfl_crypt_encrypt(s->crypt, s->asked, (const uint64_t *)s->gradient, 2, size, err));
    VFL_TRY(vfl_net_send(s->party->net, HOST, "encrypted-slope", s->asked, size, bytes, err));
    for (size_t at = 0; at < size * size; at++) {
        const vfl_i128 share = s->inverse->shares[at], factor = s->gradient[at % size];
        uint64_t *sum = s->own + at / size * s->words;
        vfl_plain_add(sum, s->words, (uint64_t)share * factor, 0);
        vfl_plain_add(sum, s->words, (share >> 64) * factor, 64);
    }
    VFL_TRY(vfl_net_receive(s->party->net, HOST, "encrypted-step", s->answer, size, bytes, err));
    VFL_TRY(vfl_crypt_decrypt(s->crypt, s->plain, s->answer, size, err));
    vfl_crypt_add_plain(s->crypt, s->plain, s->own, size);
    for (size_t j = 0; j < size; j++)
        out[j] = largest * vfl_crypt_number(s->crypt, s->plain + j * s->words,
                                            VFL_TURNED_BITS + GRADIENT_BITS);
    return VFL_OK;
}

vfl_status vfl_two_party_newton_step(double *out, const vfl_shared_inverse *inverse,
                                     vfl_party *party, const double *gradient, vfl_error *err)
{
    if (vfl_uses_lattice(party))
        return vfl_lattice_newton_step(out, inverse, party, gradient, err);

    const size_t size = inverse->size, words = vfl_cipher_words(party) / 2;
    vfl_arena arena = {0};
    stepping s = {.inverse = inverse,
                  .party = party,
                  .words = words,
                  .gradient = VFL_NEW(&arena, vfl_i128, size),
                  .asked = VFL_NEW(&arena, uint64_t, (2 * size * words)),
                  .answer = VFL_NEW(&arena, uint64_t, (2 * size * words)),
                  .plain = VFL_NEW(&arena, uint64_t, (size * words)),
                  .own = VFL_NEW(&arena, uint64_t, (size * words))};
    vfl_status status =
        arena.failed ? vfl_no_memory(err) : vfl_key_of(&s.crypt, party, VFL_GUEST, 0, err);

    if (status == VFL_OK && party->self == HOST)
        status = host_multiplies(&s, err);
    else if (status == VFL_OK)
        status = guest_multiplies(out, &s, gradient, err);
    vfl_arena_free(&arena);
    return status;
}
