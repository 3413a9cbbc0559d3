/* A growing array of bytes. Start it as {0}, and end it with vfl_buffer_free. */
#ifndef VFL_TABLE_BUFFER_H
#define VFL_TABLE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    void *data;
    size_t bytes, capacity;
} vfl_buffer;

/* Make room for `bytes` in all, which may move the data. False when memory runs out. */
bool vfl_buffer_reserve(vfl_buffer *buffer, size_t bytes);

/* Add `bytes` at the end, and give them unset. NULL when memory runs out. */
static inline void *vfl_buffer_extend(vfl_buffer *buffer, size_t bytes)
{
    if (buffer->bytes + bytes >= buffer->capacity &&
        !vfl_buffer_reserve(buffer, buffer->bytes + bytes))
        return NULL;
    buffer->bytes += bytes;
    return (char *)buffer->data + buffer->bytes - bytes;
}

#define VFL_EXTEND(buffer, type, count) ((type *)vfl_buffer_extend(buffer, (count) * sizeof(type)))

bool vfl_buffer_append(vfl_buffer *buffer, const void *data, size_t bytes);
void vfl_buffer_free(vfl_buffer *buffer);

#endif
