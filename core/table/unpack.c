#include "core/table/unpack.h"

#include "core/table/archive.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define STEP (1 << 16)
/* Real tables inflate by 3 to 30 times. A small one may inflate by more, as it costs little: the
 * table in memory takes up to 8 times its text. */
#define FREE_MEGABYTES 16
#define MAX_INFLATION 200

struct vfl_unpacker {
    const char *name;
    const vfl_file_format *packing; /* NULL if the file is not packed */
    FILE *stream, *whole;
    uint64_t size, packed, inflated; /* in all, read so far, and unpacked so far */
    vfl_archive *archive;            /* for any packing but gzip */
    size_t member;
    bool gzipped, in_member;
    z_stream zlib;
    uint8_t input[STEP];
};

static uint64_t limit_for(uint64_t packed)
{
    return ((uint64_t)FREE_MEGABYTES << 20) + MAX_INFLATION * packed;
}

uint64_t vfl_unpacker_limit(const vfl_unpacker *file)
{
    return limit_for(file->size);
}

vfl_status vfl_refuse_inflation(const char *name, const char *remedy, vfl_error *err)
{
    return vfl_refuse(err, "its data file inflates past the limit",
                      "%s inflates past the limit of %d MB plus %d times its size: %s", name,
                      FREE_MEGABYTES, MAX_INFLATION, remedy);
}

static vfl_status unreadable(const vfl_unpacker *file, vfl_error *err)
{
    return vfl_refuse(err, "it cannot read its data file", "cannot read %s: %s", file->name,
                      strerror(errno));
}

/* Whatever follows a member must be another, or rows would be lost. */
static vfl_status inflate_some(vfl_unpacker *file, uint8_t *out, size_t *count, vfl_error *err)
{
    z_stream *zlib = &file->zlib;
    int code = Z_OK;

    zlib->next_out = out;
    zlib->avail_out = (uInt)*count;
    while (zlib->avail_out > 0 && code == Z_OK) {
        if (zlib->avail_in == 0) {
            zlib->next_in = file->input;
            file->packed += zlib->avail_in =
                (uInt)fread(file->input, 1, sizeof file->input, file->stream);
        }
        if (zlib->avail_in == 0 && !file->in_member)
            break;
        code = inflate(zlib, Z_NO_FLUSH);
        file->in_member = code != Z_STREAM_END;
        if (code == Z_STREAM_END)
            code = inflateReset(zlib);
    }
    *count -= zlib->avail_out;
    if (code == Z_MEM_ERROR)
        return vfl_no_memory(err);
    if (code != Z_OK)
        return vfl_refuse(
            err, "its gzip data is damaged or cut short",
            "cannot read %s: the gzip data is damaged or cut short, or something else follows it",
            file->name);
    return VFL_OK;
}

vfl_status vfl_unpacker_read(vfl_unpacker *file, void *out, size_t *count, vfl_error *err)
{
    if (file->gzipped) {
        VFL_TRY(inflate_some(file, out, count, err));
    } else if (file->archive != NULL) {
        VFL_TRY(vfl_archive_read(file->archive, out, count, err));
        file->packed = vfl_archive_position(file->archive);
    } else {
        *count = fread(out, 1, *count, file->stream);
        file->packed += *count;
    }
    file->inflated += *count;
    if (file->inflated > limit_for(file->packed))
        return vfl_refuse_inflation(file->name, "unpack it first", err);
    return ferror(file->stream) ? unreadable(file, err) : VFL_OK;
}

/* libarchive reads only forwards, so it starts again for each pass. */
static vfl_status reopen_archive(vfl_unpacker *file, vfl_error *err)
{
    vfl_archive_close(file->archive);
    return vfl_archive_open(&file->archive, fileno(file->stream), file->name, file->packing, err);
}

static vfl_status find_member(vfl_unpacker *file, vfl_error *err)
{
    VFL_TRY(reopen_archive(file, err));
    for (size_t passed = 0; passed <= file->member; passed++) {
        const char *member = NULL;
        VFL_TRY(vfl_archive_next(file->archive, &member, err));
        if (member == NULL)
            return vfl_fail(err, VFL_EINPUT, "%s is empty", file->name);
    }
    return VFL_OK;
}

vfl_status vfl_unpacker_rewind(vfl_unpacker *file, vfl_error *err)
{
    file->packed = file->inflated = 0;
    if (file->packing != NULL && !file->gzipped)
        return find_member(file, err);
    if (fseek(file->stream, 0, SEEK_SET) != 0)
        return vfl_fail(err, VFL_EINPUT, "cannot read %s again: data must be a file, not a pipe",
                        file->name);
    file->zlib.avail_in = 0;
    file->in_member = false;
    if (file->gzipped)
        inflateReset(&file->zlib);
    return VFL_OK;
}

vfl_status vfl_unpacker_peek(vfl_unpacker *file, char start[VFL_SIGNATURE_BYTES], vfl_error *err)
{
    size_t count = VFL_SIGNATURE_BYTES;

    memset(start, 0, count);
    VFL_TRY(vfl_unpacker_read(file, start, &count, err));
    return vfl_unpacker_rewind(file, err);
}

/* Open the file, and see how it is packed. */
static vfl_status open_file(vfl_unpacker **out, const char *path, const char *name, vfl_error *err)
{
    vfl_unpacker *file = *out = calloc(1, sizeof *file);
    char start[VFL_SIGNATURE_BYTES];
    struct stat facts;

    if (file == NULL)
        return vfl_no_memory(err);
    file->name = name;
    if ((file->stream = fopen(path, "rbe")) == NULL || fstat(fileno(file->stream), &facts) != 0)
        return unreadable(file, err);
    file->size = (uint64_t)facts.st_size;
    VFL_TRY(vfl_unpacker_peek(file, start, err));

    const vfl_file_format *format = vfl_file_format_of(start);
    if (format->kind == VFL_FILE_GZIP || format->kind == VFL_FILE_COMPRESSED ||
        format->kind == VFL_FILE_ZIP)
        file->packing = format;
    return VFL_OK;
}

vfl_status vfl_unpacker_open(vfl_unpacker **out, const char *path, const char *name, size_t member,
                             vfl_error *err)
{
    VFL_TRY(open_file(out, path, name, err));

    vfl_unpacker *file = *out;
    file->member = member;
    if (file->packing != NULL && file->packing->kind == VFL_FILE_GZIP) {
        if (inflateInit2(&file->zlib, 16 + MAX_WBITS) != Z_OK)
            return vfl_no_memory(err);
        file->gzipped = true;
    }
    return vfl_unpacker_rewind(file, err);
}

static vfl_status list_members(vfl_unpacker *file, vfl_names *out, vfl_arena *arena, vfl_error *err)
{
    out->items = VFL_NEW(arena, const char *, VFL_MAX_ZIP_FILES);
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(reopen_archive(file, err));
    for (;;) {
        const char *member = NULL;
        VFL_TRY(vfl_archive_next(file->archive, &member, err));
        if (member == NULL)
            break;
        if (out->count == VFL_MAX_ZIP_FILES)
            return vfl_fail(err, VFL_EINPUT,
                            "%s holds more than %d files, which is the limit: unpack the table",
                            file->name, VFL_MAX_ZIP_FILES);
        out->items[out->count++] = vfl_arena_printf(arena, "%s", member);
    }
    if (out->count == 0)
        return vfl_fail(err, VFL_EINPUT, "%s is a zip archive with no files in it", file->name);
    return vfl_arena_check(arena, err);
}

vfl_status vfl_zip_members(vfl_names *out, vfl_arena *arena, const char *path, const char *name,
                           vfl_error *err)
{
    vfl_unpacker *file = NULL;
    vfl_status status = open_file(&file, path, name, err);

    *out = (vfl_names){0};
    if (status == VFL_OK && file->packing != NULL && file->packing->kind == VFL_FILE_ZIP)
        status = list_members(file, out, arena, err);
    vfl_unpacker_close(file);
    return status;
}

vfl_status vfl_unpacker_whole(vfl_unpacker *file, int *descriptor, vfl_error *err)
{
    char block[STEP];

    *descriptor = fileno(file->stream);
    if (file->packing == NULL)
        return VFL_OK;
    *descriptor = memfd_create("unpacked", MFD_CLOEXEC);
    if (*descriptor < 0)
        return unreadable(file, err);
    if ((file->whole = fdopen(*descriptor, "wb")) == NULL) {
        close(*descriptor);
        return vfl_no_memory(err);
    }
    for (size_t count = sizeof block; count == sizeof block;) {
        VFL_TRY(vfl_unpacker_read(file, block, &count, err));
        if (fwrite(block, 1, count, file->whole) != count)
            return vfl_no_memory(err);
    }
    return fflush(file->whole) == 0 ? VFL_OK : vfl_no_memory(err);
}

void vfl_unpacker_close(vfl_unpacker *file)
{
    if (file == NULL)
        return;
    if (file->gzipped)
        inflateEnd(&file->zlib);
    vfl_archive_close(file->archive);
    if (file->whole != NULL)
        fclose(file->whole);
    if (file->stream != NULL)
        fclose(file->stream);
    free(file);
}
