#include "core/table/reader.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

vfl_status vfl_source_open(vfl_source *out, const char *path, vfl_error *err)
{
    *out = (vfl_source){.path = path, .file = gzopen(path, "rbe")};
    if (out->file == NULL)
        return vfl_fail(err, VFL_EINPUT, "cannot read %s: %s", path, strerror(errno));
    gzbuffer(out->file, 1 << 15);
    return VFL_OK;
}

vfl_status vfl_source_seek(vfl_source *source, size_t offset, vfl_error *err)
{
    source->ahead.bytes = 0;
    if (gzrewind(source->file) != 0 || gzseek(source->file, (z_off_t)offset, SEEK_SET) < 0)
        return vfl_fail(err, VFL_EINPUT, "cannot read %s again: data must be a file, not a pipe",
                        source->path);
    return VFL_OK;
}

void vfl_source_close(vfl_source *source)
{
    if (source->file != NULL)
        gzclose(source->file);
    vfl_buffer_free(&source->ahead);
}

/* Add `bytes` to the text, or fewer at the end of the file. */
static vfl_status read_more(vfl_source *source, vfl_buffer *text, size_t bytes, vfl_error *err)
{
    int code = Z_OK;

    if (!vfl_buffer_reserve(text, text->bytes + bytes))
        return vfl_no_memory(err);
    const int got = gzread(source->file, (char *)text->data + text->bytes, (unsigned)bytes);
    gzerror(source->file, &code);
    if (code == Z_MEM_ERROR)
        return vfl_no_memory(err);
    if (code != Z_OK || got < 0)
        return vfl_fail(err, VFL_EINPUT, "cannot read %s: %s", source->path,
                        code == Z_ERRNO ? strerror(errno)
                                        : "the gzip data is damaged or cut short");
    text->bytes += (size_t)got;
    return VFL_OK;
}

/* Where the last whole row ends, or 0. A line end is inside a cell after an odd number of quotes.
 */
static size_t end_of_rows(const char *text, size_t bytes, bool quotes)
{
    uint8_t odd = 0;

    quotes = quotes && memchr(text, '"', bytes) != NULL;
    if (quotes) {
#pragma omp simd reduction(^ : odd)
        for (size_t i = 0; i < bytes; i++)
            odd ^= text[i] == '"';
    }
    for (size_t end = bytes; end > 0; end--) {
        const char last = text[end - 1];
        if (!odd && (last == '\n' || (last == '\r' && end < bytes))) /* not half of a CRLF */
            return end;
        odd ^= quotes && last == '"';
    }
    return 0;
}

vfl_status vfl_source_next(vfl_source *source, vfl_block *block, size_t bytes, vfl_error *err)
{
    vfl_buffer *text = &block->text;
    size_t end = 0;

    text->bytes = 0;
    block->unfinished = false;
    if (!vfl_buffer_append(text, source->ahead.data, source->ahead.bytes))
        return vfl_no_memory(err);
    for (; end == 0; bytes = text->bytes) {
        const size_t wanted = text->bytes + bytes;
        VFL_TRY(read_more(source, text, bytes, err));
        end = text->bytes;
        if (text->bytes < wanted)
            break;
        end = end_of_rows(text->data, text->bytes, source->quotes);
        if (end == 0 && text->bytes > VFL_MAX_ROW_BYTES) {
            block->unfinished = true;
            end = text->bytes;
        }
    }

    source->ahead.bytes = 0;
    if (!vfl_buffer_append(&source->ahead, (char *)text->data + end, text->bytes - end))
        return vfl_no_memory(err);
    text->bytes = end;
    ((char *)text->data)[end] = '\0';
    return VFL_OK;
}

size_t vfl_text_prefix(const char *text, size_t bytes)
{
    uint8_t bits = 0;

    bytes = strnlen(text, bytes);
#pragma omp simd reduction(| : bits)
    for (size_t i = 0; i < bytes; i++)
        bits |= (uint8_t)text[i];
    if (bits < 0x80)
        return bytes;

    iconv_t decoder = iconv_open("WCHAR_T", "UTF-8");
    if ((intptr_t)decoder == -1)
        return 0;
    char *from = (char *)text;
    for (bool more = true; more;) {
        char decoded[1 << 14], *to = decoded;
        size_t room = sizeof decoded;
        more = iconv(decoder, &from, &bytes, &to, &room) == (size_t)-1 && errno == E2BIG;
    }
    iconv_close(decoder);
    return (size_t)(from - text);
}

size_t vfl_count_lines(const char *text, size_t bytes)
{
    const char *end = text + bytes;
    size_t lines = 0;

    for (const char *at = text; (at = memchr(at, '\n', (size_t)(end - at))) != NULL; at++)
        lines++;
    for (const char *at = text; (at = memchr(at, '\r', (size_t)(end - at))) != NULL; at++)
        lines += at + 1 == end || at[1] != '\n';
    return lines;
}
