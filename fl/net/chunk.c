#include "fl/net/chunk.h"

#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MOST_SPARES 256

static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *spares[MOST_SPARES];
static size_t spare_count;

static uint8_t *large_buffer(void)
{
    pthread_mutex_lock(&spares_lock);
    uint8_t *bytes = spare_count > 0 ? spares[--spare_count] : NULL;
    pthread_mutex_unlock(&spares_lock);
    if (bytes != NULL)
        return bytes;

    bytes = aligned_alloc(VFL_CHUNK_BYTES, VFL_CHUNK_BYTES);
    if (bytes != NULL)
        madvise(bytes, VFL_CHUNK_BYTES, MADV_HUGEPAGE);
    return bytes;
}

vfl_chunk *vfl_chunk_new(vfl_chunk_type type, const void *bytes, size_t length)
{
    vfl_chunk *chunk = calloc(1, sizeof *chunk);

    if (chunk == NULL)
        return NULL;
    chunk->head = (vfl_chunk_head){type, (uint32_t)length, VFL_CHUNK_DIRECT, VFL_CHUNK_DIRECT, 0};
    chunk->bytes = length > VFL_CHUNK_SMALL ? large_buffer() : malloc(length + 1);
    if (chunk->bytes == NULL) {
        free(chunk);
        return NULL;
    }
    if (bytes != NULL)
        memcpy(chunk->bytes, bytes, length);
    return chunk;
}

static void free_buffer(uint8_t *bytes, size_t length)
{
    sodium_memzero(bytes, length); /* seeds and shares travel in these */
    free(bytes);
}

void vfl_chunk_free(vfl_chunk *chunk)
{
    if (chunk == NULL)
        return;
    pthread_mutex_lock(&spares_lock);
    const bool kept = chunk->head.length > VFL_CHUNK_SMALL && spare_count < MOST_SPARES;
    if (kept)
        spares[spare_count++] = chunk->bytes;
    pthread_mutex_unlock(&spares_lock);
    if (!kept)
        free_buffer(chunk->bytes,
                    chunk->head.length > VFL_CHUNK_SMALL ? VFL_CHUNK_BYTES : chunk->head.length);
    free(chunk);
}

void vfl_chunk_free_spares(void)
{
    pthread_mutex_lock(&spares_lock);
    while (spare_count > 0)
        free_buffer(spares[--spare_count], VFL_CHUNK_BYTES);
    pthread_mutex_unlock(&spares_lock);
}

void vfl_chunk_push(vfl_chunk_queue *queue, vfl_chunk *chunk)
{
    chunk->next = NULL;
    *(queue->count++ > 0 ? &queue->last->next : &queue->first) = chunk;
    queue->last = chunk;
}

vfl_chunk *vfl_chunk_pop(vfl_chunk_queue *queue)
{
    vfl_chunk *chunk = queue->first;

    if (chunk != NULL) {
        queue->first = chunk->next;
        queue->count--;
    }
    return chunk;
}

void vfl_chunk_free_all(vfl_chunk_queue *queue)
{
    while (queue->count > 0)
        vfl_chunk_free(vfl_chunk_pop(queue));
}
