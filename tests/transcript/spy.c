/* Linked around vfl for the transcript tests, and never into the product. It writes every message
 * in clear, the keys' moduli, and each party's own columns and anchors, into the working directory.
 * VFL_SPY_FAULT names a protection to leave out, or a message to spoil. */
#include "core/cipher/cipher.h"
#include "core/link/link.h"
#include "core/paillier/lanes.h"
#include "core/paillier/number.h"
#include "core/transfer/transfer.h"
#include "fl/learn/objective.h"

#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The linker sends calls of `name` to spy_name, which can reach the original as real_name. */
#define WRAP(name)                                                                                 \
    __typeof__(name) real_##name __asm__("__real_" #name), spy_##name __asm__("__wrap_" #name)

WRAP(vfl_net_send);
WRAP(vfl_private_key_generate);
WRAP(vfl_cipher_open);
WRAP(vfl_link_mask);
WRAP(randombytes_buf);
WRAP(crypto_stream_xchacha20);
WRAP(vfl_objective_anchor);
WRAP(vfl_extension_pads);

static bool fault(const char *name)
{
    const char *chosen = getenv("VFL_SPY_FAULT");

    return chosen != NULL && strcmp(chosen, name) == 0;
}

static FILE *append_to(const char *path)
{
    FILE *file = fopen(path, "a");

    if (file == NULL)
        abort();
    return file;
}

vfl_status spy_vfl_net_send(vfl_net *net, size_t peer, const char *kind, const void *items,
                            size_t count, size_t size, vfl_error *err)
{
    char path[32];

    snprintf(path, sizeof path, "sent.%zu", vfl_net_party(net));
    FILE *file = append_to(path);
    fprintf(file, "%zu %s %zu %zu\n", peer, kind, count, size);
    fwrite(items, size, count, file);
    fclose(file);

    char spoiling[64];
    uint8_t ones[64];
    snprintf(spoiling, sizeof spoiling, "all ones in %s", kind);
    if (fault(spoiling) && count * size <= sizeof ones)
        items = memset(ones, 0xff, sizeof ones);
    if (fault(kind) && count * size > 0)
        ((uint8_t *)items)[0] ^= 1;
    return real_vfl_net_send(net, peer, kind, items, count, size, err);
}

vfl_status spy_vfl_private_key_generate(vfl_private_key **out, unsigned bits, vfl_error *err)
{
    VFL_TRY(real_vfl_private_key_generate(out, bits, err));
    FILE *file = append_to("moduli");
    mpz_out_str(file, 10, (*out)->pub.n);
    fputc('\n', file);
    fclose(file);
    return VFL_OK;
}

/* What a party holds once the labels have entered. */
vfl_status spy_vfl_objective_anchor(vfl_objective *objective, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    const vfl_matrix *x = &problem->data->training.x;
    const size_t cells = x->rows * problem->columns;
    const double shape[] = {(double)x->rows, (double)problem->columns};
    char path[32];

    VFL_TRY(real_vfl_objective_anchor(objective, err));
    double *dense = VFL_NEW(&objective->problem->arena, double, cells);
    if (dense == NULL)
        return vfl_no_memory(err);
    vfl_matrix_expand(x, dense, 0, x->rows);
    snprintf(path, sizeof path, "view.%zu", problem->party->self);
    FILE *file = append_to(path);
    fwrite(shape, sizeof shape, 1, file);
    for (size_t i = 0; i < x->rows; i++)
        fwrite(&(double){problem->data->training_rows.rows.index[i]}, sizeof(double), 1, file);
    fwrite(dense, sizeof *dense, cells, file);
    fwrite(objective->anchors, sizeof(double), problem->batches * problem->columns, file);
    fclose(file);
    return VFL_OK;
}

static _Thread_local const vfl_cipher_ops *honest;

/* 1 + m n, with no randomiser. */
static vfl_status encrypt_bare(vfl_cipher *cipher, vfl_vector *out, const uint64_t *plain,
                               size_t words, size_t count, vfl_randomiser randomiser,
                               vfl_error *err)
{
    const size_t width = 2 * cipher->key->words;
    uint64_t *wire = calloc(count * width + 1, sizeof *wire);
    mpz_t value;

    (void)randomiser;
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

vfl_status spy_vfl_cipher_open(vfl_cipher **out, const vfl_device *device,
                               const vfl_public_key *key, const vfl_private_key *secret,
                               size_t encryptions, vfl_error *err)
{
    static _Thread_local vfl_cipher_ops altered;
    vfl_private_key *another = NULL;

    if (secret != NULL && fault("wrong key")) {
        do { /* a larger modulus accepts every ciphertext of the right one */
            vfl_private_key_free(another);
            VFL_TRY(real_vfl_private_key_generate(&another, key->bits, err));
        } while (mpz_cmp(another->pub.n, key->n) < 0);
        secret = another;
        key = &another->pub;
    }
    VFL_TRY(real_vfl_cipher_open(out, device, key, secret, encryptions, err));
    honest = (*out)->ops;
    altered = *honest;
    if (fault("randomisers") && secret != NULL)
        altered.encrypt = encrypt_bare;
    if (fault("sealing") && secret == NULL)
        altered.encrypt = encrypt_bare;
    (*out)->ops = &altered;
    return VFL_OK;
}

void spy_vfl_link_mask(uint32_t *angles, const vfl_series *series, const vfl_seed *mask_seed,
                       size_t party, const vfl_link_rows *rows, const double *scores)
{
    real_vfl_link_mask(angles, series, mask_seed, party, rows, scores);
    for (size_t i = 0; i < rows->count && fault("angle masks"); i++)
        angles[i] = (uint32_t)llround(scores[i] / (series->range + 15) * 0x1p31);
}

void spy_randombytes_buf(void *const buffer, const size_t size)
{
    const size_t mask_bytes = 1024 / 8 + 16; /* what a decryption mask draws, with the tests' key */

    real_randombytes_buf(buffer, size);
    if (fault("decryption masks") && size == mask_bytes && honest != NULL)
        memset(buffer, 0, size);
}

int spy_crypto_stream_xchacha20(unsigned char *stream, unsigned long long length,
                                const unsigned char *nonce, const unsigned char *key)
{
    const int result = real_crypto_stream_xchacha20(stream, length, nonce, key);

    if (fault("sum masks"))
        memset(stream, 0, length);
    return result;
}

bool spy_vfl_extension_pads(vfl_extension *extension, vfl_u128 *pads, size_t stride, size_t length,
                            const vfl_u128 *keys, uint64_t block, bool bit)
{
    const bool ok = real_vfl_extension_pads(extension, pads, stride, length, keys, block, bit);

    for (size_t i = 0; i < VFL_BLOCK && fault("pads"); i++)
        memset(pads + i * stride, 0, length * sizeof *pads);
    return ok;
}
