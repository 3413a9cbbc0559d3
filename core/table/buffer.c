#include "core/table/buffer.h"

#include "core/base/basics.h"

#include <stdlib.h>
#include <string.h>

bool vfl_buffer_reserve(vfl_buffer *buffer, size_t bytes)
{
    if (bytes < buffer->capacity)
        return true;

    /* A large block moves by remapping, and its spare half takes no memory until it is written. */
    const size_t capacity = vfl_max(bytes + 1, 2 * buffer->capacity);
    void *data = realloc(buffer->data, capacity);
    if (data == NULL)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

bool vfl_buffer_append(vfl_buffer *buffer, const void *data, size_t bytes)
{
    void *end = vfl_buffer_extend(buffer, bytes);

    if (end != NULL && bytes > 0)
        memcpy(end, data, bytes);
    return end != NULL;
}

void vfl_buffer_free(vfl_buffer *buffer)
{
    free(buffer->data);
    *buffer = (vfl_buffer){0};
}
