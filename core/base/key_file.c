#include "core/base/key_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A short write sets no errno, but the next one does. stdio would leave the key in its buffer. */
static bool write_all(int file, const char *text)
{
    while (*text != '\0') {
        const ssize_t written = write(file, text, strlen(text));
        if (written < 0)
            return false;
        text += written;
    }
    return true;
}

vfl_status vfl_key_file_create(const char *path, const char *line, vfl_error *err)
{
    const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    vfl_status status = VFL_OK;

    if (file < 0)
        return vfl_fail(err, VFL_EIO, "cannot write %s: %s", path, strerror(errno));
    if (!write_all(file, line) || !write_all(file, "\n") || fsync(file) != 0) {
        status = vfl_fail(err, VFL_EIO, "cannot write %s: %s", path, strerror(errno));
        unlink(path);
    }
    close(file);
    return status;
}

vfl_status vfl_key_file_read(char *text, size_t capacity, const char *path, vfl_error *err)
{
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    size_t length = 0;
    ssize_t got = -1;
    vfl_status status = VFL_OK;

    while (file >= 0 && (got = read(file, text + length, capacity - 1 - length)) > 0)
        length += (size_t)got; /* a pipe may give less than all */
    text[length] = '\0';
    if (got < 0)
        status = vfl_fail(err, VFL_EINPUT, "cannot read %s: %s", path, strerror(errno));
    if (file >= 0)
        close(file);
    return status;
}

void vfl_key_file_check_mode(const char *path, vfl_notes *notes)
{
    struct stat about;

    if (stat(path, &about) == 0 && (about.st_mode & (S_IRGRP | S_IROTH)) != 0)
        vfl_warn(notes, "other users may read the secret key in %s; give it mode 600", path);
}
