/* The files are read and written without stdio, whose buffers would keep a copy of the secret. */
#include "fl/net/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

vfl_status vfl_identity_create(vfl_key_pair *out, const char *path, vfl_error *err)
{
    char line[HEADING_BYTES + DIGITS + 1] = HEADING;
    const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    vfl_status status = VFL_OK;

    if (file < 0)
        return vfl_fail(err, VFL_EIO, "cannot write %s: %s", path, strerror(errno));
    vfl_key_pair_new(out);
    sodium_bin2hex(line + HEADING_BYTES, DIGITS + 1, out->secret_key, sizeof out->secret_key);
    line[sizeof line - 1] = '\n';
    errno = ENOSPC; /* what a short write means */
    if (write(file, line, sizeof line) != (ssize_t)sizeof line || fsync(file) != 0) {
        status = vfl_fail(err, VFL_EIO, "cannot write %s: %s", path, strerror(errno));
        unlink(path);
    }
    close(file);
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
    struct stat about;
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t length = file >= 0 ? read(file, line, sizeof line) : -1;
    vfl_status status = VFL_OK;

    if (length < 0)
        status = vfl_fail(err, VFL_EINPUT, "cannot read %s: %s", path, strerror(errno));
    else if (!parse(out, line, (size_t)length))
        status = vfl_fail(err, VFL_EINPUT,
                          "%s is not an identity file that this version reads; "
                          "vfl identity makes one at a new path",
                          path);
    else if (fstat(file, &about) == 0 && (about.st_mode & (S_IRGRP | S_IROTH)) != 0)
        vfl_warn(notes, "other users may read the secret key in %s; give it mode 600", path);
    if (file >= 0)
        close(file);
    sodium_memzero(line, sizeof line);
    return status;
}
