#include "core/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static vfl_status cannot_write(const char *path, vfl_error *err)
{
    return vfl_fail(err, VFL_EIO, "cannot write %s: %s", path, strerror(errno));
}

vfl_status vfl_folder_prepare(const char *output, const char *party, vfl_error *err)
{
    char path[PATH_MAX];
    vfl_file probe;

    snprintf(path, sizeof path, "%s/%s/", output, party);
    for (char *slash = strchr(path + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return cannot_write(path, err);
        *slash = '/';
    }
    if (vfl_file_create(&probe, err, "%s%ld", path, (long)getpid()) != VFL_OK)
        return cannot_write(path, err);
    vfl_file_discard(&probe);
    return VFL_OK;
}

vfl_status vfl_file_create(vfl_file *out, vfl_error *err, const char *format, ...)
{
    va_list arguments;

    out->stream = NULL;
    va_start(arguments, format);
    const int length = vsnprintf(out->path, sizeof out->path, format, arguments);
    va_end(arguments);
    if ((size_t)length >= sizeof out->path) {
        errno = ENAMETOOLONG;
        return cannot_write(out->path, err);
    }

    /* A fixed name, so that what a killed run leaves is cleared by the next. */
    snprintf(out->temporary, sizeof out->temporary, "%s.partial", out->path);
    unlink(out->temporary);
    const int descriptor = open(out->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return cannot_write(out->path, err);
    out->stream = fdopen(descriptor, "w");
    if (out->stream == NULL) {
        close(descriptor);
        unlink(out->temporary);
        return vfl_no_memory(err);
    }
    return VFL_OK;
}

vfl_status vfl_file_commit(vfl_file *file, vfl_error *err)
{
    const bool whole = fflush(file->stream) == 0 && !ferror(file->stream) &&
                       fsync(fileno(file->stream)) == 0 && rename(file->temporary, file->path) == 0;
    const vfl_status status = whole ? VFL_OK : cannot_write(file->path, err);

    vfl_file_discard(file);
    return status;
}

void vfl_file_discard(vfl_file *file)
{
    if (file->stream == NULL)
        return;
    fclose(file->stream);
    file->stream = NULL;
    unlink(file->temporary);
}
