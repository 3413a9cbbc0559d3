#include "core/cipher/back_ends.h"

#include "core/base/basics.h"
#include "core/paillier/number.h"

#include <stdlib.h>

const vfl_cipher_ops *const *vfl_cipher_back_ends(const vfl_device *device)
{
    static const vfl_cipher_ops *const reference[] = {&vfl_cipher_reference, NULL};
    static const vfl_cipher_ops *const cpu[] = {
#ifdef __x86_64__
        &vfl_cipher_ifma,
#endif
        &vfl_cipher_gmp, NULL};

    if (device->kind == VFL_DEVICE_REFERENCE)
        return reference;
    return vfl_device_table(device, "vfl_gpu_ciphers", cpu);
}

const vfl_cipher_ops *vfl_cipher_fastest(const vfl_device *device, const vfl_public_key *key)
{
    const vfl_cipher_ops *const *ops = vfl_cipher_back_ends(device);

    while (*ops != NULL && !(*ops)->supports(key))
        ops++;
    return *ops;
}

vfl_status vfl_cipher_open(vfl_cipher **out, const vfl_device *device, const vfl_public_key *key,
                           const vfl_private_key *secret, size_t encryptions, vfl_error *err)
{
    const vfl_cipher_ops *ops = vfl_cipher_fastest(device, key);

    *out = NULL;
    if (ops == NULL)
        return vfl_fail(err, VFL_EDEVICE, "no %s back end supports a key of %u bits",
                        vfl_device_name(device), key->bits);
    return ops->open(out, key, secret, encryptions, err);
}

vfl_status vfl_wire_check(const vfl_public_key *key, const uint64_t *wire, size_t count,
                          vfl_error *err)
{
    const size_t words = 2 * key->words;
    uint64_t limit[2 * VFL_MAX_KEY_WORDS];
    size_t bad = count;

    vfl_number_write(limit, words, key->n_squared);
#pragma omp parallel for reduction(min : bad) if (count > 4096)
    for (size_t i = 0; i < count; i++) {
        const uint64_t *c = wire + i * words;

        if (mpn_zero_p(c, (mp_size_t)words) || mpn_cmp(c, limit, (mp_size_t)words) >= 0)
            bad = vfl_min(bad, i);
    }
    if (bad < count)
        return vfl_fail(err, VFL_EPROTO, "ciphertext %zu is 0 or not under n^2", bad);
    return VFL_OK;
}

vfl_status vfl_check_and_place(vfl_cipher *cipher, vfl_vector *out, const uint64_t *wire,
                               size_t count, vfl_error *err)
{
    VFL_TRY(vfl_wire_check(cipher->key, wire, count, err));
    return cipher->ops->place(cipher, out, 0, wire, count, err);
}

size_t vfl_exponents_seek(const vfl_exponents *column, size_t row)
{
    size_t low = 0;
    size_t high = column->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if ((column->rows != NULL ? column->rows[middle] : middle) < row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool vfl_supports_any_key(const vfl_public_key *key)
{
    (void)key;
    return true;
}

void vfl_free_host_vector(vfl_cipher *cipher, vfl_vector *vector)
{
    (void)cipher;
    free(vector);
}

vfl_status vfl_wait_for_nothing(vfl_cipher *cipher, vfl_error *err)
{
    (void)cipher;
    (void)err;
    return VFL_OK;
}
