#include "core/paillier/jwk.h"

#include "core/base/json.h"
#include "core/paillier/number.h"

#include <sodium.h>
#include <string.h>

#define BASE64 sodium_base64_VARIANT_URLSAFE_NO_PADDING

enum {
    MOST_BYTES = 8 * VFL_MAX_KEY_WORDS
};

static const cJSON *member(const cJSON *object, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

static vfl_status expect(const cJSON *object, const char *name, const char *value, vfl_error *err)
{
    const char *text = cJSON_GetStringValue(member(object, name));

    if (text == NULL || strcmp(text, value) != 0)
        return vfl_fail(err, VFL_EINPUT, "not a python-paillier key: \"%s\" must be \"%s\"", name,
                        value);
    return VFL_OK;
}

static vfl_status read_integer(mpz_t out, const cJSON *object, const char *name, vfl_error *err)
{
    const char *text = cJSON_GetStringValue(member(object, name));
    uint8_t bytes[MOST_BYTES];
    size_t count = 0;
    const bool valid = text != NULL && sodium_base642bin(bytes, sizeof bytes, text, strlen(text),
                                                         "=", &count, NULL, BASE64) == 0;

    mpz_import(out, valid ? count : 0, 1, 1, 0, 0, bytes);
    sodium_memzero(bytes, sizeof bytes);
    if (!valid)
        return vfl_fail(err, VFL_EINPUT, "bad key: \"%s\" must be up to %d bits, in base64url",
                        name, 8 * MOST_BYTES);
    return VFL_OK;
}

static vfl_status read_key(vfl_private_key **out, mpz_t n, mpz_t p, mpz_t q, const cJSON *json,
                           vfl_error *err)
{
    const bool secret = member(json, "pub") != NULL;
    const cJSON *pub = secret ? member(json, "pub") : json;
    const bool special = cJSON_GetNumberValue(member(pub, "vfl_primes")) == 1;

    VFL_TRY(expect(pub, "kty", "DAJ", err));
    VFL_TRY(expect(pub, "alg", "PAI-GN1", err));
    VFL_TRY(read_integer(n, pub, "n", err));
    if (!secret)
        return vfl_key_adopt(out, n, NULL, NULL, special, err);
    VFL_TRY(read_integer(p, json, "p", err));
    VFL_TRY(read_integer(q, json, "q", err));
    return vfl_key_adopt(out, n, p, q, special, err);
}

vfl_status vfl_jwk_parse(vfl_private_key **out, const char *text, vfl_error *err)
{
    cJSON *json = NULL;
    mpz_t n, p, q;

    *out = NULL;
    VFL_TRY(vfl_json_parse(&json, text, strlen(text), "the key", err));
    mpz_inits(n, p, q, NULL);
    const vfl_status status = read_key(out, n, p, q, json, err);
    mpz_clears(n, p, q, NULL);
    for (const cJSON *child = json->child; child != NULL; child = child->next)
        if (cJSON_IsString(child))
            sodium_memzero(child->valuestring, strlen(child->valuestring));
    cJSON_Delete(json);
    return status;
}

/* Each of these writes at `at`, and gives the new end of the text. */
static char *put_integer(char *at, const mpz_t value)
{
    uint8_t bytes[MOST_BYTES];
    size_t count = 0;

    mpz_export(bytes, &count, 1, 1, 0, 0, value);
    sodium_bin2base64(at, sodium_base64_encoded_len(count, BASE64), bytes, count, BASE64);
    sodium_memzero(bytes, sizeof bytes);
    return at + strlen(at);
}

static char *put_public(char *at, const vfl_public_key *key)
{
    at = stpcpy(at, "{\"kty\": \"DAJ\", \"alg\": \"PAI-GN1\", \"key_ops\": [\"encrypt\"], ");
    at = put_integer(stpcpy(at, "\"n\": \""), key->n);
    return stpcpy(at, mpz_sgn(key->h) != 0 ? "\", \"vfl_primes\": 1}" : "\"}");
}

_Static_assert(sizeof(vfl_jwk) > 2 * sodium_base64_ENCODED_LEN(MOST_BYTES, BASE64) + 256,
               "n, p and q take twice n's length, and the rest under 256 bytes");

void vfl_jwk_write_public(vfl_jwk *out, const vfl_public_key *key)
{
    put_public(out->text, key);
}

void vfl_jwk_write_private(vfl_jwk *out, const vfl_private_key *key)
{
    char *at = stpcpy(out->text, "{\"kty\": \"DAJ\", \"key_ops\": [\"decrypt\"], ");

    at = put_integer(stpcpy(at, "\"p\": \""), key->p);
    at = put_integer(stpcpy(at, "\", \"q\": \""), key->q);
    at = put_public(stpcpy(at, "\", \"pub\": "), &key->pub);
    stpcpy(at, "}");
}
