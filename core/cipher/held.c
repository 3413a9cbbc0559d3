/* Where held rows live, and how a product is cut up for the back end. Rows [0, resident) are in a
 * vector. The rest stay in wire form, first in host memory and then in the file, and pass through
 * a staging vector a block at a time.
 *
 * Each pass raises them to new scalars by Pippenger's buckets (core/cipher/powers.h), so the sort
 * into buckets is redone each time, on the card if there is one.
 *
 * Rows in host memory take at most a quarter of what the process may use. */
#include "core/cipher/held.h"

#include "core/base/arena.h"
#include "core/cipher/back_ends.h"
#include "core/cipher/spill.h"
#include "core/paillier/number.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

enum {
    MOST_WIDTH = 1 << 16,
    WIDEST_DIGIT = 18,
    MOST_DIGITS = 1 << 23, /* that are sorted at once */
    MOST_STAGED = 1 << 17, /* ciphertexts */
    MOST_BLOCK = 1 << 30,  /* likewise */
};

struct vfl_held {
    vfl_cipher *cipher;
    size_t rows, width, stored;
    size_t resident, staged_rows, block_rows;
    vfl_powers_room room;
    vfl_vector *bases, *staging;
    vfl_spill *spill;
};

static size_t row_words(const vfl_held *held)
{
    return held->width * 2 * held->cipher->key->words;
}

static vfl_status make_room(vfl_held *held, const char *folder, size_t in_memory, vfl_error *err)
{
    vfl_cipher *cipher = held->cipher;
    const size_t row_bytes = row_words(held) * sizeof(uint64_t);

    /* Another party may have taken the device's memory since it was counted. */
    while (cipher->ops->vector_new(cipher, &held->bases, held->resident * held->width, err) !=
           VFL_OK) {
        if (held->resident == 0)
            return vfl_no_memory(err);
        held->resident /= 4;
    }

    const size_t rest = held->rows - held->resident;
    if (rest == 0)
        return VFL_OK;
    held->staged_rows = vfl_min(vfl_min(rest, held->block_rows), MOST_STAGED / held->width);
    VFL_TRY(cipher->ops->vector_new(cipher, &held->staging, held->staged_rows * held->width, err));
    return vfl_spill_new(&held->spill, rest * row_bytes,
                         vfl_min(rest, in_memory / held->width) * row_bytes, folder, err);
}

vfl_status vfl_held_new_within(vfl_held **out, vfl_cipher *cipher, size_t rows, size_t width,
                               const char *folder, vfl_held_limits limits, vfl_error *err)
{
    *out = NULL;
    if (width == 0 || width > MOST_WIDTH || rows > UINT32_MAX)
        return vfl_fail(err, VFL_EINPUT, "cannot hold %zu rows of %zu ciphertexts", rows, width);

    vfl_held *held = malloc(sizeof *held);
    if (held == NULL)
        return vfl_no_memory(err);
    *held = (vfl_held){.cipher = cipher,
                       .rows = rows,
                       .width = width,
                       .resident = vfl_min(rows, limits.resident / width),
                       .block_rows = vfl_max(1, vfl_min(limits.block_rows, MOST_BLOCK / width)),
                       .room = cipher->ops->powers_room(cipher)};
    held->room.buckets = vfl_min(held->room.buckets, limits.buckets);

    const vfl_status status = make_room(held, folder, limits.in_memory, err);
    if (status == VFL_OK)
        *out = held;
    else
        vfl_held_free(held);
    return status;
}

vfl_status vfl_held_new(vfl_held **out, vfl_cipher *cipher, size_t rows, size_t width,
                        const char *folder, vfl_error *err)
{
    const vfl_powers_room room = cipher->ops->powers_room(cipher);
    const size_t wire_bytes = 2 * cipher->key->words * sizeof(uint64_t);
    const vfl_held_limits limits = {.resident = room.resident,
                                    .in_memory = room.is_host ? 0 : vfl_spare_memory() / wire_bytes,
                                    .buckets = SIZE_MAX,
                                    .block_rows = SIZE_MAX};

    return vfl_held_new_within(out, cipher, rows, width, folder, limits, err);
}

void vfl_held_free(vfl_held *held)
{
    if (held == NULL)
        return;
    held->cipher->ops->vector_free(held->cipher, held->bases);
    held->cipher->ops->vector_free(held->cipher, held->staging);
    vfl_spill_free(held->spill);
    free(held);
}

vfl_status vfl_held_store(vfl_held *held, const uint64_t *wire, size_t first_row, size_t count,
                          vfl_error *err)
{
    vfl_cipher *cipher = held->cipher;
    const size_t kept = vfl_min(count, held->resident - vfl_min(held->resident, first_row));

    if (first_row != held->stored || count > held->rows - first_row)
        return vfl_fail(err, VFL_EPROTO, "%zu encrypted rows came for row %zu, after %zu of %zu",
                        count, first_row, held->stored, held->rows);
    VFL_TRY(vfl_wire_check(cipher->key, wire, count * held->width, err));
    if (kept > 0)
        VFL_TRY(cipher->ops->place(cipher, held->bases, first_row * held->width, wire,
                                   kept * held->width, err));
    if (kept < count)
        VFL_TRY(vfl_spill_append(held->spill, wire + kept * row_words(held),
                                 (count - kept) * row_words(held) * sizeof *wire, err));
    held->stored += count;
    return VFL_OK;
}

/* Set the bits that the scalars need, and count those that are not 0. */
static size_t bin_statistics(vfl_powers *powers, const vfl_i128 *scalars, size_t sets,
                             size_t stride, size_t count)
{
    uint64_t low = 0, high = 0, signs = 0;
    size_t used = 0;

#pragma omp parallel reduction(| : low, high, signs) reduction(+ : used) if (sets * count > 1 << 17)
    for (size_t set = 0; set < sets; set++) {
#pragma omp for nowait
        for (size_t i = 0; i < count; i++) {
            const vfl_u128 scalar = (vfl_u128)scalars[set * stride + i];
            const uint64_t sign = -(uint64_t)(scalar >> 127);

            low |= (uint64_t)scalar ^ sign;
            high |= (uint64_t)(scalar >> 64) ^ sign;
            signs |= sign;
            used += scalar != 0;
        }
    }
    powers->is_signed = signs != 0;
    powers->bits = powers->is_signed;
    if (high != 0)
        powers->bits += 128 - (unsigned)__builtin_clzll(high);
    else if (low != 0)
        powers->bits += 64 - (unsigned)__builtin_clzll(low);
    powers->bits += powers->bits == 0;
    return used;
}

/* Choose the windows that take the fewest products for `terms` scalars a set. Digits of one bit are
 * allowed even if their buckets exceed the room. */
static void choose_windows(vfl_powers *powers, const vfl_held *held, size_t terms)
{
    double least = INFINITY;

    for (unsigned windows = powers->bits; windows > 0; windows--) {
        const unsigned widest = (unsigned)vfl_ceil_div(powers->bits, windows);
        if (widest > WIDEST_DIGIT ||
            (widest > 1 && (held->width * windows << widest) > held->room.buckets))
            continue;

        const size_t narrow = (size_t)windows * widest - powers->bits;
        const size_t unused = held->room.is_host ? narrow << (widest - 1) : 0;
        const size_t buckets = ((size_t)windows << widest) - unused;
        const double cost = (double)(windows * terms) * (1 - ldexp(1, -(int)widest)) +
                            held->room.bucket_cost * (double)buckets;
        if (cost < least) {
            least = cost;
            powers->windows = windows;
            powers->widest = widest;
        }
    }
}

/* Bring at most *count rows into the staging vector, and say how many came. */
static vfl_status stage(vfl_held *held, size_t first_row, size_t *count, vfl_error *err)
{
    const size_t row_bytes = row_words(held) * sizeof(uint64_t);
    size_t bytes = vfl_min(*count, held->staged_rows) * row_bytes;
    const void *wire;

    VFL_TRY(
        vfl_spill_view(held->spill, &wire, (first_row - held->resident) * row_bytes, &bytes, err));
    *count = bytes / row_bytes;
    return held->cipher->ops->place(held->cipher, held->staging, 0, wire, *count * held->width,
                                    err);
}

static vfl_status multiply_out(vfl_held *held, uint64_t *results, const vfl_powers *powers,
                               const vfl_i128 *scalars, size_t stride, size_t first_row,
                               size_t count, vfl_error *err)
{
    vfl_cipher *cipher = held->cipher;
    const size_t most = vfl_min(held->block_rows, MOST_DIGITS / (powers->sets * powers->windows));

    VFL_TRY(cipher->ops->powers_start(cipher, powers, err));
    for (size_t done = 0, size = 0; done < count; done += size) {
        const size_t row = first_row + done;
        const bool is_resident = row < held->resident;

        size = vfl_min(count - done, vfl_max(most, 1));
        if (is_resident)
            size = vfl_min(size, held->resident - row);
        else
            VFL_TRY(stage(held, row, &size, err));
        VFL_TRY(cipher->ops->powers_feed(cipher, powers, is_resident ? held->bases : held->staging,
                                         is_resident ? row : 0, scalars + done, stride, size, err));
    }
    return cipher->ops->powers_finish(cipher, powers, results, err);
}

/* Divide each numerator by the denominator that follows it. */
static vfl_status divide(const vfl_public_key *key, uint64_t *wire, const uint64_t *results,
                         size_t count, vfl_error *err)
{
    const size_t words = 2 * key->words;
    bool are_units = true;

#pragma omp parallel for reduction(&& : are_units) if (count > 4)
    for (size_t i = 0; i < count; i++) {
        const uint64_t *pair = results + 2 * i * words;
        mpz_t holder, quotient;

        mpz_init(quotient);
        if (mpz_invert(quotient, mpz_roinit_n(holder, pair + words, (mp_size_t)words),
                       key->n_squared) == 0)
            are_units = false;
        mpz_mul(quotient, quotient, mpz_roinit_n(holder, pair, (mp_size_t)words));
        mpz_mod(quotient, quotient, key->n_squared);
        vfl_number_write(wire + i * words, words, quotient);
        mpz_clear(quotient);
    }
    return are_units ? VFL_OK
                     : vfl_fail(err, VFL_EPROTO, "an encrypted row shares a factor with its key");
}

vfl_status vfl_held_product(vfl_held *held, uint64_t *wire, const vfl_i128 *scalars, size_t sets,
                            size_t stride, size_t first_row, size_t count, vfl_error *err)
{
    vfl_powers powers = {.width = (unsigned)held->width};
    vfl_arena arena = {0};

    assert(first_row + count <= held->stored);
    if (sets == 0)
        return VFL_OK;

    const size_t terms = bin_statistics(&powers, scalars, sets, stride, count) / sets;
    choose_windows(&powers, held, terms);

    const size_t set_buckets = held->width * powers.windows << powers.widest;
    const size_t at_once = vfl_min(sets, vfl_max(1, held->room.buckets / set_buckets));
    uint64_t *results = VFL_NEW(&arena, uint64_t, 2 * at_once * row_words(held));
    vfl_status status = vfl_arena_check(&arena, err);

    for (size_t set = 0; status == VFL_OK && set < sets; set += at_once) {
        powers.sets = (unsigned)vfl_min(at_once, sets - set);
        status = multiply_out(held, results, &powers, scalars + set * stride, stride, first_row,
                              count, err);
        if (status == VFL_OK)
            status = divide(held->cipher->key, wire + set * row_words(held), results,
                            powers.sets * held->width, err);
    }
    vfl_arena_free(&arena);
    return status;
}
