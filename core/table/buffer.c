#include "core/table/buffer.h"

#include "core/base/basics.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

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

void vfl_prefer_huge_pages(void *data, size_t bytes)
{
    const size_t page = (size_t)2 << 20, skipped = -(uintptr_t)data % page;

    if (data != NULL && bytes >= 2 * page)
        madvise((char *)data + skipped, (bytes - skipped) / page * page, MADV_HUGEPAGE);
}
