#include "core/cipher/spill.h"

#include "core/base/basics.h"
#include "core/base/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct vfl_spill {
    char *memory, *buffer; /* the buffer holds what was last read from the file */
    size_t in_memory, buffer_bytes, written;
    FILE *file;
    char folder[PATH_MAX];
};

size_t vfl_spare_memory(void)
{
    const double machine = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);

    return (size_t)(fmin(machine, vfl_cgroup_read("").memory_bytes) / 4);
}

static vfl_status file_error(const vfl_spill *spill, int code, vfl_error *err)
{
    return vfl_fail(err, VFL_EIO,
                    "the encrypted rows do not fit in memory, and cannot be kept in %s: %s",
                    spill->folder, strerror(code));
}

static vfl_status open_file(vfl_spill *spill, size_t bytes, vfl_error *err)
{
    char path[PATH_MAX + 32];

    snprintf(path, sizeof path, "%s/.held-XXXXXX", spill->folder);
    const int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0)
        return file_error(spill, errno, err);
    unlink(path);
    spill->file = fdopen(descriptor, "w+");
    if (spill->file == NULL) {
        close(descriptor);
        return vfl_no_memory(err);
    }

    const int code = posix_fallocate(descriptor, 0, (off_t)bytes);
    return code == 0 ? VFL_OK : file_error(spill, code, err);
}

vfl_status vfl_spill_new(vfl_spill **out, size_t bytes, size_t in_memory, const char *folder,
                         vfl_error *err)
{
    vfl_spill *spill = calloc(1, sizeof *spill);

    *out = NULL;
    if (spill == NULL)
        return vfl_no_memory(err);
    snprintf(spill->folder, sizeof spill->folder, "%s", folder != NULL ? folder : ".");
    spill->memory = in_memory > 0 ? malloc(in_memory) : NULL;
    spill->in_memory = spill->memory != NULL ? in_memory : 0;

    const vfl_status status =
        bytes > spill->in_memory ? open_file(spill, bytes - spill->in_memory, err) : VFL_OK;
    if (status == VFL_OK)
        *out = spill;
    else
        vfl_spill_free(spill);
    return status;
}

static int seek(vfl_spill *spill, size_t offset)
{
    return fseeko(spill->file, (off_t)(offset - spill->in_memory), SEEK_SET);
}

vfl_status vfl_spill_append(vfl_spill *spill, const void *data, size_t bytes, vfl_error *err)
{
    const size_t at = spill->written;
    const size_t kept = vfl_min(bytes, spill->in_memory - vfl_min(spill->in_memory, at));

    if (kept > 0)
        memcpy(spill->memory + at, data, kept);
    if (kept < bytes && (seek(spill, at + kept) != 0 ||
                         fwrite((const char *)data + kept, bytes - kept, 1, spill->file) != 1 ||
                         fflush(spill->file) != 0))
        return file_error(spill, errno, err);
    spill->written += bytes;
    return VFL_OK;
}

vfl_status vfl_spill_view(vfl_spill *spill, const void **out, size_t offset, size_t *bytes,
                          vfl_error *err)
{
    if (offset < spill->in_memory) {
        *bytes = vfl_min(*bytes, spill->in_memory - offset);
        *out = spill->memory + offset;
        return VFL_OK;
    }
    if (*bytes > spill->buffer_bytes) {
        free(spill->buffer);
        spill->buffer = malloc(*bytes);
        spill->buffer_bytes = spill->buffer != NULL ? *bytes : 0;
        if (spill->buffer == NULL)
            return vfl_no_memory(err);
    }
    *out = spill->buffer;
    if (seek(spill, offset) != 0 || fread(spill->buffer, *bytes, 1, spill->file) != 1)
        return file_error(spill, feof(spill->file) ? EIO : errno, err);
    return VFL_OK;
}

void vfl_spill_free(vfl_spill *spill)
{
    if (spill == NULL)
        return;
    if (spill->file != NULL)
        fclose(spill->file);
    free(spill->memory);
    free(spill->buffer);
    free(spill);
}
