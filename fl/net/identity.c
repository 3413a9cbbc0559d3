#include "fl/net/identity.h"

#include "core/base/key_file.h"

#include <sodium.h>
#include <string.h>

#define HEADING "vfl-identity-1 "
#define HEADING_BYTES (sizeof HEADING - 1)
#define DIGITS ((size_t)2 * crypto_scalarmult_SCALARBYTES)

void vfl_key_pair_new(vfl_key_pair *out)
{
    randombytes_buf(out->secret_key, sizeof out->secret_key);
    crypto_scalarmult_base(out->public_key, out->secret_key);
}

vfl_identity_text vfl_identity_show(const uint8_t public_key[VFL_IDENTITY_BYTES])
{
    vfl_identity_text shown;

    sodium_bin2hex(shown.text, sizeof shown.text, public_key, VFL_IDENTITY_BYTES);
    return shown;
}

bool vfl_identity_is_pinned(const vfl_job_party *party,
                            const uint8_t public_key[VFL_IDENTITY_BYTES])
{
    return strcasecmp(party->identity, vfl_identity_show(public_key).text) == 0;
}

vfl_status vfl_identity_create(vfl_key_pair *out, const char *path, vfl_error *err)
{
    char line[HEADING_BYTES + DIGITS + 1] = HEADING;

    vfl_key_pair_new(out);
    sodium_bin2hex(line + HEADING_BYTES, DIGITS + 1, out->secret_key, sizeof out->secret_key);
    const vfl_status status = vfl_key_file_create(path, line, err);
    sodium_memzero(line, sizeof line);
    return status;
}

static bool parse(vfl_key_pair *out, const char *line, size_t length)
{
    size_t bytes = 0;

    return length > HEADING_BYTES && memcmp(line, HEADING, HEADING_BYTES) == 0 &&
           sodium_hex2bin(out->secret_key, sizeof out->secret_key, line + HEADING_BYTES,
                          length - HEADING_BYTES, " \r\n", &bytes, NULL) == 0 &&
           bytes == sizeof out->secret_key &&
           crypto_scalarmult_base(out->public_key, out->secret_key) == 0;
}

vfl_status vfl_identity_read(vfl_key_pair *out, const char *path, vfl_notes *notes, vfl_error *err)
{
    char line[256];
    vfl_status status = vfl_key_file_read(line, sizeof line, path, err);

    if (status == VFL_OK && !parse(out, line, strlen(line)))
        status = vfl_fail(err, VFL_EINPUT,
                          "%s is not an identity file that this version reads; "
                          "vfl identity makes one at a new path",
                          path);
    if (status == VFL_OK)
        vfl_key_file_check_mode(path, notes);
    sodium_memzero(line, sizeof line);
    return status;
}
