#include "fl/net/piece.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#define SMALL_BYTES ((size_t)128 << 10) /* malloc itself reuses up to this size */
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

    /* The kernel copies between processes much faster from huge pages. */
    bytes = aligned_alloc(VFL_PIECE_BYTES, VFL_PIECE_BYTES);
    if (bytes != NULL)
        madvise(bytes, VFL_PIECE_BYTES, MADV_HUGEPAGE);
    return bytes;
}

vfl_piece *vfl_piece_new(size_t length)
{
    vfl_piece *piece = calloc(1, sizeof *piece);

    if (piece == NULL)
        return NULL;
    piece->length = length;
    piece->bytes = length > SMALL_BYTES ? large_buffer() : malloc(length + 1);
    if (piece->bytes != NULL)
        return piece;
    free(piece);
    return NULL;
}

void vfl_piece_free(vfl_piece *piece)
{
    if (piece == NULL)
        return;
    pthread_mutex_lock(&spares_lock);
    const bool kept = piece->length > SMALL_BYTES && spare_count < MOST_SPARES;
    if (kept)
        spares[spare_count++] = piece->bytes;
    pthread_mutex_unlock(&spares_lock);
    if (!kept)
        free(piece->bytes);
    free(piece);
}

void vfl_piece_free_spares(void)
{
    pthread_mutex_lock(&spares_lock);
    while (spare_count > 0)
        free(spares[--spare_count]);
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
