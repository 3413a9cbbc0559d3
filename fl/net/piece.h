/* Buffers for what crosses the wire. Large ones are reused, because faulting in fresh pages costs
 * more than sealing them. Any thread may call these. */
#ifndef VFL_NET_PIECE_H
#define VFL_NET_PIECE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VFL_PIECE_BYTES ((size_t)2 << 20) /* the most that a piece holds: one huge page */

typedef struct vfl_piece {
    struct vfl_piece *next;
    uint8_t *bytes;
    size_t length;
    bool ends_message;
    void *request; /* MPI's, while it has the piece */
} vfl_piece;

/* First in, first out. It starts as {0}, and its user locks it. */
typedef struct {
    vfl_piece *first, *last;
    size_t count;
} vfl_piece_queue;

/* NULL when memory runs out. */
vfl_piece *vfl_piece_new(size_t length);
void vfl_piece_free(vfl_piece *piece); /* accepts NULL */

/* Give the buffers kept for reuse back to the system. */
void vfl_piece_free_spares(void);

void vfl_piece_push(vfl_piece_queue *queue, vfl_piece *piece);
vfl_piece *vfl_piece_pop(vfl_piece_queue *queue); /* NULL if it is empty */

#endif
