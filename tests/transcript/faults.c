/* Faults, which show that the tests would notice them. Where a mask is left out, it is left out at
 * both ends, so the job still gives the right model. */
#include "tests/transcript/spy.h"

#include "core/cipher/cipher.h"
#include "core/paillier/number.h"
#include "core/transfer/transfer.h"
#include "fl/mpc/arbiter/masked_columns.h"

#include <openssl/evp.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MASK_BYTES (1024 / 8 + 16) /* what a mask modulo n draws, with the tests' keys */

WRAP(vfl_cipher_open);
WRAP(vfl_extension_pads);
WRAP(vfl_masked_columns_multiply);
WRAP(randombytes_buf);
WRAP(crypto_stream_xchacha20);
WRAP(crypto_stream_chacha20_xor_ic);
WRAP(EVP_EncryptUpdate);

static _Thread_local const vfl_cipher_ops *honest;
static _Thread_local bool masking_coefficients;

static bool fault(const char *name)
{
    const char *chosen = getenv("VFL_SPY_FAULT");

    return chosen != NULL && strcmp(chosen, name) == 0;
}

/* The fault "guest's NAME" at the guest, or "host's NAME" at a host. */
static bool own_fault(const char *name)
{
    char whole[64];

    snprintf(whole, sizeof whole, "%s's %s", spy_party == VFL_GUEST ? "guest" : "host", name);
    return spy_party != VFL_ARBITER && spy_party != SIZE_MAX && fault(whole);
}

const void *spy_spoil(const char *kind, const void *items, size_t bytes)
{
    static _Thread_local uint8_t ones[256];
    char name[64];

    snprintf(name, sizeof name, "all ones in %s", kind);
    if (fault(name) && bytes <= sizeof ones)
        return memset(ones, 0xff, sizeof ones);
    if (fault(kind) && bytes > 0)
        ((uint8_t *)items)[0] ^= 1;
    return items;
}

vfl_status spy_stray(vfl_net *net, size_t peer, const char *kind, vfl_error *err)
{
    static _Thread_local uint64_t sent;
    static const char name[] = "stray request ";
    const char *chosen = getenv("VFL_SPY_FAULT");
    uint32_t draws[3][6];

    if (chosen == NULL || strncmp(chosen, name, strlen(name)) != 0 || peer != VFL_FIRST_HOST ||
        strcmp(kind, "request") != 0)
        return VFL_OK;
    const uint64_t seed[randombytes_SEEDBYTES / 8] = {strtoull(chosen + strlen(name), NULL, 10)};
    if (sent++ != seed[0] % 16)
        return VFL_OK;
    randombytes_buf_deterministic(draws, sizeof draws, (const uint8_t *)seed);
    for (size_t k = 0; k < VFL_COUNT(draws); k++) {
        const uint32_t *draw = draws[k];
        const vfl_request request = {
            .kind = VFL_ASK_ROWS + draw[0] % (VFL_REQUEST_KINDS - VFL_ASK_ROWS),
            .options = draw[1] & draw[2] & (2 * VFL_LAST_OPTION - 1),
            .part = draw[3] % 4,
            .models = draw[4] % 3,
            .count = draw[5] % 4 * (uint64_t)(draw[5] >> draw[3] % 32) / 4};
        VFL_TRY(vfl_net_send(net, peer, kind, &request, 1, sizeof request, err));
    }
    usleep(100000); /* for the host to act on them */
    return vfl_fail(err, VFL_EPROTO, "the guest has strayed");
}

/* 1 + m n, with no randomiser. */
static vfl_status encrypt_bare(vfl_cipher *cipher, vfl_vector *out, const uint64_t *plain,
                               size_t words, size_t count, vfl_error *err)
{
    const size_t width = 2 * cipher->key->words;
    uint64_t *wire = calloc(count * width + 1, sizeof *wire);
    mpz_t value;

    if (wire == NULL)
        return vfl_no_memory(err);
    mpz_init(value);
    for (size_t i = 0; i < count; i++) {
        vfl_number_read_signed(value, plain + i * words, words);
        mpz_mul(value, value, cipher->key->n);
        mpz_add_ui(value, value, 1);
        mpz_mod(value, value, cipher->key->n_squared);
        mpz_export(wire + i * width, NULL, -1, sizeof *wire, 0, 0, value);
    }
    mpz_clear(value);
    const vfl_status status = honest->from_wire(cipher, out, wire, count, err);
    free(wire);
    return status;
}

static vfl_status encrypt(vfl_cipher *cipher, vfl_vector *out, const uint64_t *plain, size_t words,
                          size_t count, vfl_randomiser randomiser, vfl_error *err)
{
    if (own_fault(randomiser == VFL_FULL ? "r^n" : "randomisers"))
        return encrypt_bare(cipher, out, plain, words, count, err);
    return honest->encrypt(cipher, out, plain, words, count, randomiser, err);
}

vfl_status spy_vfl_cipher_open(vfl_cipher **out, const vfl_device *device,
                               const vfl_public_key *key, const vfl_private_key *secret,
                               size_t encryptions, vfl_error *err)
{
    static _Thread_local vfl_cipher_ops altered;
    vfl_private_key *another = NULL;

    if (secret != NULL && fault("wrong key")) {
        do { /* a larger modulus accepts every ciphertext of the right one */
            vfl_private_key_free(another);
            VFL_TRY(vfl_private_key_generate(&another, key->bits, err));
        } while (mpz_cmp(another->pub.n, key->n) < 0);
        secret = another;
        key = &another->pub;
    }
    VFL_TRY(real_vfl_cipher_open(out, device, key, secret, encryptions, err));
    honest = (*out)->ops;
    altered = *honest;
    altered.encrypt = encrypt;
    (*out)->ops = &altered;
    return VFL_OK;
}

void spy_randombytes_buf(void *const buffer, const size_t size)
{
    real_randombytes_buf(buffer, size);
    if (size == MASK_BYTES && own_fault("masks modulo n"))
        memset(buffer, 0, size);
}

vfl_status spy_vfl_masked_columns_multiply(vfl_u128 *out, const vfl_masked_columns *masked,
                                           const vfl_subset *rows, size_t extra, const double *v,
                                           vfl_error *err)
{
    masking_coefficients = true;
    const vfl_status status = real_vfl_masked_columns_multiply(out, masked, rows, extra, v, err);
    masking_coefficients = false;
    return status;
}

/* Every stream of vfl_party_stream, or only the b of v - b. */
int spy_crypto_stream_xchacha20(unsigned char *stream, unsigned long long length,
                                const unsigned char *nonce, const unsigned char *key)
{
    const int result = real_crypto_stream_xchacha20(stream, length, nonce, key);

    if (fault("masks from seeds") || (masking_coefficients && fault("masks on coefficients")))
        memset(stream, 0, length);
    return result;
}

/* The A of a host's X - A. */
int spy_EVP_EncryptUpdate(EVP_CIPHER_CTX *cipher, unsigned char *out, int *written,
                          const unsigned char *in, int length)
{
    const int result = real_EVP_EncryptUpdate(cipher, out, written, in, length);

    if (out == in && fault("masks on rows"))
        memset(out, 0, (size_t)length);
    return result;
}

int spy_crypto_stream_chacha20_xor_ic(unsigned char *out, const unsigned char *in,
                                      unsigned long long length, const unsigned char *nonce,
                                      uint64_t block, const unsigned char *key)
{
    if (out == in && fault("masks on angles"))
        return 0;
    return real_crypto_stream_chacha20_xor_ic(out, in, length, nonce, block, key);
}

bool spy_vfl_extension_pads(vfl_extension *extension, vfl_u128 *pads, size_t stride, size_t length,
                            const vfl_u128 *keys, uint64_t block, bool bit)
{
    const bool ok = real_vfl_extension_pads(extension, pads, stride, length, keys, block, bit);

    for (size_t i = 0; i < VFL_BLOCK && fault("pads"); i++)
        memset(pads + i * stride, 0, length * sizeof *pads);
    return ok;
}
