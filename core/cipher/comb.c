/* A back end takes no negative exponent. So every scalar is raised by 2^(bits - 1), and one more
 * base, with the exponent 1, takes that off again. */
#include "core/cipher/comb.h"

#include "core/base/arena.h"
#include "core/cipher/back_ends.h"
#include "core/paillier/number.h"

#include <omp.h>
#include <string.h>

#define LEAST_USES 1024
#define MOST_BASES 16384
#define MOST_BITS 48
#define NARROWEST_DIGIT 4
#define WIDEST_DIGIT 14
#define MOST_WORDS ((size_t)1 << 23) /* of exponents at once */

vfl_comb_shape vfl_comb_choose(size_t bases, unsigned bits, size_t uses, size_t most_entries,
                               size_t entry_cost)
{
    vfl_comb_shape best = {0};

    for (unsigned width = NARROWEST_DIGIT; width <= WIDEST_DIGIT; width++) {
        const unsigned field_bits = bits == 1 ? 1 : (unsigned)vfl_ceil_div(bits, width) * width;
        const size_t windows = vfl_ceil_div(bases * field_bits, width);
        const size_t cost = windows * (uses + (entry_cost << width));
        if (windows << width <= most_entries && (best.width == 0 || cost < best.cost))
            best = (vfl_comb_shape){width, field_bits, windows, cost};
    }
    return best;
}

/* Write the further base after the others. False if it has no inverse. */
static bool add_correction(uint64_t *bases, const vfl_comb *comb)
{
    const vfl_public_key *key = comb->cipher->key;
    const size_t words = 2 * key->words;
    mpz_t product, base;

    mpz_init_set_ui(product, 1);
    for (size_t k = 0; k < comb->bases; k++) {
        mpz_mul(product, product, mpz_roinit_n(base, bases + k * words, (mp_size_t)words));
        mpz_mod(product, product, key->n_squared);
    }
    const bool unit = mpz_invert(product, product, key->n_squared) != 0;
    mpz_powm_ui(product, product, 1UL << (comb->bits - 1), key->n_squared);
    vfl_number_write(bases + comb->bases * words, words, product);
    mpz_clear(product);
    return unit;
}

static vfl_status start(vfl_comb *comb, vfl_arena *arena, const uint64_t *bases, size_t uses,
                        vfl_error *err)
{
    vfl_cipher *cipher = comb->cipher;
    const size_t words = 2 * cipher->key->words;
    uint64_t *all = VFL_NEW(arena, uint64_t, ((comb->bases + 1) * words));

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_wire_check(cipher->key, bases, comb->bases, err));
    memcpy(all, bases, comb->bases * words * sizeof *all);
    if (!add_correction(all, comb))
        return vfl_fail(err, VFL_EPROTO, "a ciphertext shares a factor with n");
    return cipher->ops->comb_start(cipher, &comb->field_bits, all, comb->bases + 1, comb->bits,
                                   uses, err);
}

static bool pays(const vfl_comb *comb, size_t uses)
{
    return comb->cipher->ops->comb_start != NULL && uses >= LEAST_USES &&
           comb->bases <= MOST_BASES && comb->bits <= MOST_BITS;
}

vfl_status vfl_comb_start(vfl_comb *out, vfl_cipher *cipher, const uint64_t *bases, size_t count,
                          unsigned bits, size_t uses, vfl_error *err)
{
    vfl_arena arena = {0};

    *out = (vfl_comb){.cipher = cipher, .bases = count, .bits = bits};
    if (!pays(out, uses))
        return VFL_OK;
    const vfl_status status = start(out, &arena, bases, uses, err);
    vfl_arena_free(&arena);
    return status;
}

/* One product's exponents, end to end. False if a scalar is too wide. */
static bool pack(uint64_t *out, const vfl_comb *comb, const vfl_i128 *scalars)
{
    const uint64_t offset = UINT64_C(1) << (comb->bits - 1);
    vfl_u128 pending = 0, beyond = 0;
    unsigned count = 0;

    for (size_t k = 0; k <= comb->bases; k++) {
        const vfl_u128 exponent = k < comb->bases ? (vfl_u128)scalars[k] + offset : 1;
        beyond |= exponent >> comb->bits;
        pending |= (vfl_u128)((uint64_t)exponent & (2 * offset - 1)) << count;
        count += comb->field_bits;
        if (count >= 64) {
            *out++ = (uint64_t)pending;
            pending >>= 64;
            count -= 64;
        }
    }
    if (count > 0)
        *out = (uint64_t)pending;
    return beyond == 0;
}

vfl_status vfl_comb_multiply(const vfl_comb *comb, uint64_t *wire, bool *missed, size_t sets,
                             vfl_scalars scalars, const void *context, vfl_error *err)
{
    vfl_cipher *cipher = comb->cipher;
    const size_t words = vfl_ceil_div((comb->bases + 1) * comb->field_bits, 64);
    const size_t step = vfl_ceil_div(sets, vfl_ceil_div(sets * words, MOST_WORDS));
    vfl_arena arena = {0};
    uint64_t *exponents = VFL_NEW(&arena, uint64_t, (step * words));
    vfl_i128 *rooms = VFL_NEW(&arena, vfl_i128, ((size_t)omp_get_max_threads() * comb->bases));
    vfl_status status = vfl_arena_check(&arena, err);

    for (size_t first = 0; first < sets && status == VFL_OK; first += step) {
        const size_t count = vfl_min(step, sets - first);
#pragma omp parallel for
        for (size_t set = 0; set < count; set++) {
            vfl_i128 *room = rooms + (size_t)omp_get_thread_num() * comb->bases;
            scalars(context, room, first + set);
            missed[first + set] = !pack(exponents + set * words, comb, room);
        }
        status = cipher->ops->comb_product(cipher, wire + first * 2 * cipher->key->words, exponents,
                                           count, err);
    }
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_comb_start_subsets(vfl_comb *out, vfl_cipher *cipher, const uint64_t *bases,
                                  size_t count, size_t uses, vfl_error *err)
{
    *out = (vfl_comb){.cipher = cipher, .bases = count, .bits = 1};
    if (!pays(out, uses))
        return VFL_OK;
    VFL_TRY(vfl_wire_check(cipher->key, bases, count, err));
    return cipher->ops->comb_start(cipher, &out->field_bits, bases, count, 1, uses, err);
}

vfl_status vfl_comb_multiply_subsets(const vfl_comb *comb, uint64_t *wire, const uint64_t *chosen,
                                     size_t sets, vfl_error *err)
{
    return comb->cipher->ops->comb_product(comb->cipher, wire, chosen, sets, err);
}
