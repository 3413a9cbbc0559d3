#include "core/table/reader.h"

#include "core/base/utf8.h"

#include <string.h>

vfl_status vfl_text_source_seek(vfl_text_source *source, size_t offset, vfl_error *err)
{
    vfl_buffer *ahead = &source->ahead;

    ahead->bytes = 0;
    VFL_TRY(vfl_bytes_rewind(source->file, err));
    VFL_TRY(vfl_bytes_read(source->file, ahead, offset, err));
    offset = vfl_min(offset, ahead->bytes);
    ahead->bytes -= offset;
    memmove(ahead->data, (char *)ahead->data + offset, ahead->bytes);
    return VFL_OK;
}

void vfl_text_source_close(vfl_text_source *source)
{
    vfl_bytes_close(source->file);
    vfl_buffer_free(&source->ahead);
    *source = (vfl_text_source){0};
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

vfl_status vfl_text_source_next(vfl_text_source *source, vfl_text_block *block, size_t bytes,
                                vfl_error *err)
{
    vfl_buffer *text = &block->text;
    size_t end = 0;

    text->bytes = 0;
    block->unfinished = false;
    if (!vfl_buffer_append(text, source->ahead.data, source->ahead.bytes))
        return vfl_no_memory(err);
    for (; end == 0; bytes = text->bytes) {
        const size_t wanted = text->bytes + bytes;
        VFL_TRY(vfl_bytes_read(source->file, text, bytes, err));
        end = text->bytes;
        if (text->bytes < wanted) {
            if (end > 0 && ((char *)text->data)[end - 1] == '\x1a') /* DOS ended files so */
                end = --text->bytes;
            break;
        }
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
    return bits < 0x80 ? bytes : vfl_utf8_valid(text, bytes);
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
