#include "core/table/bytes.h"

#include "core/base/basics.h"
#include "core/table/signature.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define STEP (1 << 16)
/* Real tables inflate by 3 to 30 times. A small one may inflate by more, as it costs little: the
 * table in memory takes up to 8 times its text. */
#define FREE_MEGABYTES 16
#define MAX_INFLATION 200

struct vfl_bytes {
    const char *name, *charset;
    FILE *stream;
    bool gzipped, in_member;
    z_stream zlib;
    uint64_t packed, inflated;
    iconv_t decoder; /* if there is a charset */
    size_t undecoded;
    uint8_t input[STEP];
    char encoded[STEP];
};

static vfl_status unreadable(const vfl_bytes *file, vfl_error *err)
{
    return vfl_refuse(err, "it cannot read its data file", "cannot read %s: %s", file->name,
                      strerror(errno));
}

/* Whatever follows a member must be another, or rows would be lost. */
static vfl_status inflate_some(vfl_bytes *file, uint8_t *out, size_t *count, vfl_error *err)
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
    file->inflated += *count -= zlib->avail_out;
    if (code == Z_MEM_ERROR)
        return vfl_no_memory(err);
    if (code != Z_OK)
        return vfl_refuse(
            err, "its gzip data is damaged or cut short",
            "cannot read %s: the gzip data is damaged or cut short, or something else follows it",
            file->name);
    if (file->inflated > ((uint64_t)FREE_MEGABYTES << 20) + MAX_INFLATION * file->packed)
        return vfl_fail(
            err, VFL_EINPUT,
            "%s inflates past the limit of %d MB plus %d times its size: unpack it first",
            file->name, FREE_MEGABYTES, MAX_INFLATION);
    return VFL_OK;
}

static vfl_status read_encoded(vfl_bytes *file, void *out, size_t *count, vfl_error *err)
{
    if (file->gzipped)
        VFL_TRY(inflate_some(file, out, count, err));
    else
        *count = fread(out, 1, *count, file->stream);
    return ferror(file->stream) ? unreadable(file, err) : VFL_OK;
}

static vfl_status decode(vfl_bytes *file, vfl_buffer *text, size_t count, vfl_error *err)
{
    for (const size_t end = text->bytes + count; text->bytes < end;) {
        size_t got = sizeof file->encoded - file->undecoded, room = 4 * sizeof file->encoded;
        VFL_TRY(read_encoded(file, file->encoded + file->undecoded, &got, err));
        if (!vfl_buffer_reserve(text, text->bytes + room))
            return vfl_no_memory(err);
        char *from = file->encoded, *to = (char *)text->data + text->bytes;
        file->undecoded += got;
        if (file->undecoded == 0) {
            /* The file has ended. Some decoders hold a letter back, in case an accent follows. */
            iconv(file->decoder, NULL, NULL, &to, &room);
            text->bytes = (size_t)(to - (char *)text->data);
            break;
        }
        if (iconv(file->decoder, &from, &file->undecoded, &to, &room) == (size_t)-1 &&
            (errno == EILSEQ || got == 0))
            return vfl_fail(err, VFL_EINPUT,
                            "%s is not text in the character set %s: see \"charset\"", file->name,
                            file->charset);
        memmove(file->encoded, from, file->undecoded);
        text->bytes = (size_t)(to - (char *)text->data);
    }
    return VFL_OK;
}

vfl_status vfl_bytes_read(vfl_bytes *file, vfl_buffer *text, size_t count, vfl_error *err)
{
    if (!vfl_buffer_reserve(text, text->bytes + count))
        return vfl_no_memory(err);
    if (file->decoder != NULL)
        return decode(file, text, count, err);
    VFL_TRY(read_encoded(file, (char *)text->data + text->bytes, &count, err));
    text->bytes += count;
    return VFL_OK;
}

vfl_status vfl_bytes_rewind(vfl_bytes *file, vfl_error *err)
{
    if (fseek(file->stream, 0, SEEK_SET) != 0)
        return vfl_fail(err, VFL_EINPUT, "cannot read %s again: data must be a file, not a pipe",
                        file->name);
    file->zlib.avail_in = 0;
    file->packed = file->inflated = file->undecoded = 0;
    file->in_member = false;
    if (file->gzipped)
        inflateReset(&file->zlib);
    if (file->decoder != NULL)
        iconv(file->decoder, NULL, NULL, NULL, NULL);
    return VFL_OK;
}

static vfl_status peek(vfl_bytes *file, char start[VFL_SIGNATURE_BYTES], vfl_error *err)
{
    size_t count = VFL_SIGNATURE_BYTES;

    memset(start, 0, count);
    VFL_TRY(read_encoded(file, start, &count, err));
    return vfl_bytes_rewind(file, err);
}

vfl_status vfl_bytes_open(vfl_bytes **out, const char *path, const char *name, const char *charset,
                          vfl_error *err)
{
    vfl_bytes *file = *out = calloc(1, sizeof *file);
    char start[VFL_SIGNATURE_BYTES];

    if (file == NULL)
        return vfl_no_memory(err);
    file->name = name;
    if ((file->stream = fopen(path, "rbe")) == NULL)
        return unreadable(file, err);
    VFL_TRY(peek(file, start, err));
    if (memcmp(start, "\x1f\x8b", 2) == 0) {
        if (inflateInit2(&file->zlib, 16 + MAX_WBITS) != Z_OK)
            return vfl_no_memory(err);
        file->gzipped = true;
        VFL_TRY(peek(file, start, err));
    }
    VFL_TRY(vfl_signature_check(start, name, err));
    file->charset =
        charset == NULL && (memcmp(start, "\xff\xfe", 2) == 0 || memcmp(start, "\xfe\xff", 2) == 0)
            ? "UTF-16"
            : charset;
    if (file->charset == NULL)
        return VFL_OK;
    iconv_t decoder = iconv_open("UTF-8", file->charset);
    if ((intptr_t)decoder == -1)
        return vfl_fail(err, VFL_EINPUT,
                        "\"charset\" is \"%s\", which is not among those that iconv -l lists",
                        file->charset);
    file->decoder = decoder;
    return VFL_OK;
}

void vfl_bytes_close(vfl_bytes *file)
{
    if (file == NULL)
        return;
    if (file->gzipped)
        inflateEnd(&file->zlib);
    if (file->decoder != NULL)
        iconv_close(file->decoder);
    if (file->stream != NULL)
        fclose(file->stream);
    free(file);
}
