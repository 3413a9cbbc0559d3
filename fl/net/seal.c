#include "fl/net/seal.h"

#include <openssl/evp.h>
#include <sodium.h>
#include <string.h>

/* One pass of GCM. `tag` is written when sealing, and checked when not. */
static bool run_gcm(const vfl_direction *direction, uint64_t number, bool sealing, uint8_t *out,
                    const uint8_t *in, size_t length, uint8_t tag[VFL_SEAL_BYTES])
{
    static const uint8_t nonce[12]; /* a key is used once */
    EVP_CIPHER_CTX *gcm = EVP_CIPHER_CTX_new();
    uint8_t key[32];
    int written = 0;

    crypto_kdf_derive_from_key(key, sizeof key, number, "vflpiece", direction->secret);
    const bool ok =
        gcm != NULL && EVP_CipherInit_ex(gcm, EVP_aes_256_gcm(), NULL, key, nonce, sealing) > 0 &&
        EVP_CipherUpdate(gcm, out, &written, in, (int)length) > 0 &&
        (sealing || EVP_CIPHER_CTX_ctrl(gcm, EVP_CTRL_GCM_SET_TAG, VFL_SEAL_BYTES, tag) > 0) &&
        EVP_CipherFinal_ex(gcm, out + length, &written) > 0 &&
        (!sealing || EVP_CIPHER_CTX_ctrl(gcm, EVP_CTRL_GCM_GET_TAG, VFL_SEAL_BYTES, tag) > 0);
    EVP_CIPHER_CTX_free(gcm);
    sodium_memzero(key, sizeof key);
    return ok;
}

bool vfl_seal(const vfl_direction *direction, uint64_t number, uint8_t *sealed, const void *plain,
              size_t length)
{
    return run_gcm(direction, number, true, sealed, plain, length, sealed + length);
}

bool vfl_unseal(const vfl_direction *direction, uint64_t number, void *plain, size_t length,
                const uint8_t *sealed, size_t sealed_length)
{
    uint8_t tag[VFL_SEAL_BYTES];

    if (sealed_length == length + VFL_SEAL_BYTES) {
        memcpy(tag, sealed + length, sizeof tag);
        if (run_gcm(direction, number, false, plain, sealed, length, tag))
            return true;
    }
    sodium_memzero(plain, length);
    return false;
}
