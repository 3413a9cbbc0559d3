/* The header that leads every message, as a chunk of its own. The items follow in chunks of
 * VFL_CHUNK_BYTES, the last one shorter. */
#ifndef VFL_NET_FRAME_H
#define VFL_NET_FRAME_H

#include "core/base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    char kind[32]; /* printable, and padded with at least one NUL */
    uint64_t count, size;
} vfl_frame;

vfl_frame vfl_frame_of(const char *kind, size_t count, size_t size);

/* VFL_EPROTO, naming `sender`, unless the frame that it sent is of this kind and holds from `least`
 * to `most` items of `size` bytes. Then count * size does not overflow. */
VFL_MUST_USE vfl_status vfl_frame_check(const vfl_frame *frame, const char *sender,
                                        const char *kind, size_t least, size_t most, size_t size,
                                        vfl_error *err);

/* Whether a peer's text ends within `capacity` bytes and has no control character before that. */
bool vfl_is_printable(const char *text, size_t capacity);

#endif
