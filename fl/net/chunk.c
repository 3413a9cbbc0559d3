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

    bytes = aligned_alloc(VFL_PIECE_BYTES, VFL_PIECE_BYTES);
    if (bytes != NULL)
        madvise(bytes, VFL_PIECE_BYTES, MADV_HUGEPAGE);
    return bytes;
}

vfl_piece *vfl_piece_new(vfl_piece_type type, const void *bytes, size_t length)
{
    vfl_piece *piece = calloc(1, sizeof *piece);

    if (piece == NULL)
        return NULL;
    piece->head = (vfl_piece_head){type, (uint32_t)length, VFL_PIECE_DIRECT, VFL_PIECE_DIRECT, 0};
    piece->bytes = length > VFL_PIECE_SMALL ? large_buffer() : malloc(length + 1);
    if (piece->bytes == NULL) {
        free(piece);
        return NULL;
    }
    if (bytes != NULL)
        memcpy(piece->bytes, bytes, length);
    return piece;
}

static void free_buffer(uint8_t *bytes, size_t length)
{
    sodium_memzero(bytes, length); /* seeds and shares travel in these */
    free(bytes);
}

void vfl_piece_free(vfl_piece *piece)
{
    if (piece == NULL)
        return;
    pthread_mutex_lock(&spares_lock);
    const bool kept = piece->head.length > VFL_PIECE_SMALL && spare_count < MOST_SPARES;
    if (kept)
        spares[spare_count++] = piece->bytes;
    pthread_mutex_unlock(&spares_lock);
    if (!kept)
        free_buffer(piece->bytes,
                    piece->head.length > VFL_PIECE_SMALL ? VFL_PIECE_BYTES : piece->head.length);
    free(piece);
}

void vfl_piece_free_spares(void)
{
    pthread_mutex_lock(&spares_lock);
    while (spare_count > 0)
        free_buffer(spares[--spare_count], VFL_PIECE_BYTES);
    pthread_mutex_unlock(&spares_lock);
}

void vfl_piece_push(vfl_piece_queue *queue, vfl_piece *piece)
{
    piece->next = NULL;
    *(queue->count++ > 0 ? &queue->last->next : &queue->first) = piece;
    queue->last = piece;
}

vfl_piece *vfl_piece_pop(vfl_piece_queue *queue)
{
    vfl_piece *piece = queue->first;

    if (piece != NULL) {
        queue->first = piece->next;
        queue->count--;
    }
    return piece;
}

void vfl_piece_free_all(vfl_piece_queue *queue)
{
    while (queue->count > 0)
        vfl_piece_free(vfl_piece_pop(queue));
}
