#include "core/library/handle.h"

#include <sodium.h>
#include <stdlib.h>

_Thread_local vfl_error vfl_library_error;

int vfl_library_result(vfl_status status)
{
    if (status == VFL_EINPUT || status == VFL_EPROTO)
        return VFL_PAILLIER_BAD_INPUT;
    return status == VFL_OK ? 0 : VFL_PAILLIER_FAILED;
}

static bool has_primes(const vfl_paillier *self)
{
    return mpz_sgn(self->key->p) != 0;
}

vfl_status vfl_library_reopen(vfl_paillier *self, size_t table_uses, vfl_error *err)
{
    vfl_cipher *cipher = NULL;

    VFL_TRY(vfl_cipher_open(&cipher, &self->device, &self->key->pub,
                            has_primes(self) ? self->key : NULL, table_uses, err));
    if (self->cipher != NULL)
        self->cipher->ops->close(self->cipher);
    self->cipher = cipher;
    self->table_uses = table_uses;
    return VFL_OK;
}

static vfl_status open_device(vfl_device *out, const char *name, vfl_error *err)
{
    vfl_device_kind kind = VFL_DEVICE_AUTO;

    if (name == NULL || !vfl_device_kind_named(&kind, name) || kind == VFL_DEVICE_REFERENCE)
        return vfl_fail(err, VFL_EINPUT, "the device must be auto, cpu or gpu");
    return vfl_device_open(out, kind, 0, err);
}

/* With the key in `text` or, if that is NULL, a new one. */
static vfl_status fill(vfl_paillier *self, const char *text, unsigned bits, const char *device,
                       vfl_error *err)
{
    VFL_TRY(vfl_crypto_start(err));
    VFL_TRY(open_device(&self->device, device, err));
    VFL_TRY(text != NULL ? vfl_jwk_parse(&self->key, text, err)
                         : vfl_private_key_generate(&self->key, bits, err));
    vfl_jwk_write_public(&self->public_text, &self->key->pub);
    if (has_primes(self))
        vfl_jwk_write_private(&self->private_text, self->key);
    return vfl_library_reopen(self, 0, err);
}

static int create(vfl_paillier **out, const char *text, unsigned bits, const char *device)
{
    vfl_error *err = &vfl_library_error;

    *out = calloc(1, sizeof **out);
    if (*out == NULL)
        return vfl_library_result(vfl_no_memory(err));
    void *context = vfl_device_enter(&(*out)->device);
    const vfl_status status = fill(*out, text, bits, device, err);
    vfl_device_leave(&(*out)->device, context);
    if (status != VFL_OK) {
        vfl_paillier_close(*out);
        *out = NULL;
    }
    return vfl_library_result(status);
}

int vfl_paillier_generate(vfl_paillier **out, unsigned bits, const char *device)
{
    return create(out, NULL, bits, device);
}

int vfl_paillier_open(vfl_paillier **out, const char *key, const char *device)
{
    return create(out, key != NULL ? key : "", 0, device);
}

void vfl_paillier_close(vfl_paillier *paillier)
{
    if (paillier == NULL)
        return;
    void *context = vfl_device_enter(&paillier->device);
    if (paillier->cipher != NULL)
        paillier->cipher->ops->close(paillier->cipher);
    vfl_device_leave(&paillier->device, context);
    vfl_private_key_free(paillier->key);
    sodium_memzero(paillier, sizeof *paillier);
    free(paillier);
}

const char *vfl_paillier_public_key(const vfl_paillier *paillier)
{
    return paillier->public_text.text;
}

const char *vfl_paillier_private_key(const vfl_paillier *paillier)
{
    return has_primes(paillier) ? paillier->private_text.text : NULL;
}

size_t vfl_paillier_words(const vfl_paillier *paillier)
{
    return paillier->key->pub.words;
}

const uint64_t *vfl_paillier_modulus(const vfl_paillier *paillier)
{
    return mpz_limbs_read(paillier->key->pub.n);
}

const char *vfl_paillier_back_end(const vfl_paillier *paillier)
{
    return paillier->cipher->ops->name;
}

const char *vfl_paillier_error(void)
{
    return vfl_library_error.message;
}
