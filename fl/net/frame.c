#include "fl/net/frame.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

vfl_frame vfl_frame_of(const char *kind, size_t count, size_t size)
{
    vfl_frame frame = {.count = count, .size = size};

    assert(strlen(kind) < sizeof frame.kind);
    memcpy(frame.kind, kind, strlen(kind) + 1);
    return frame;
}

bool vfl_is_printable(const char *text, size_t capacity)
{
    size_t length = 0;

    while (length < capacity && !iscntrl((unsigned char)text[length]))
        length++;
    return length < capacity && text[length] == '\0';
}

vfl_status vfl_frame_check(const vfl_frame *frame, const char *sender, const char *kind,
                           size_t least, size_t most, size_t size, vfl_error *err)
{
    ptrdiff_t bytes = 0;

    if (!vfl_is_printable(frame->kind, sizeof frame->kind) ||
        __builtin_mul_overflow(frame->count, frame->size, &bytes))
        return vfl_fail(err, VFL_EPROTO, "%s sent a malformed message where \"%s\" was due", sender,
                        kind);
    if (strcmp(frame->kind, kind) != 0)
        return vfl_fail(err, VFL_EPROTO, "%s sent \"%s\" where \"%s\" was due", sender, frame->kind,
                        kind);
    if (frame->size != size || frame->count < least || frame->count > most)
        return vfl_fail(err, VFL_EPROTO,
                        "%s sent \"%s\" with %" PRIu64 " items of %" PRIu64
                        " bytes, where %s%zu of %zu bytes were due",
                        sender, kind, frame->count, frame->size, least < most ? "at most " : "",
                        most, size);
    return VFL_OK;
}
