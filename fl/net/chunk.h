/* What a transport carries. Large buffers are reused, because faulting in fresh pages costs more
 * than filling them. Any thread may call these. */
#ifndef VFL_NET_CHUNK_H
#define VFL_NET_CHUNK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VFL_PIECE_BYTES ((size_t)2 << 20)   /* the most that a piece holds: one huge page */
#define VFL_PIECE_SMALL ((size_t)128 << 10) /* malloc itself reuses up to this size */

typedef enum {
    VFL_PIECE_BEAT,  /* a sign of life, which a transport keeps to itself */
    VFL_PIECE_DATA,  /* a message's frame, or some of its items */
    VFL_PIECE_TAKEN, /* a uint64_t: how much credit the receiver gives back */
    VFL_PIECE_LAST,  /* a vfl_ending; nothing follows it */
} vfl_piece_type;

/* For `from` and `to`, between the two ends of a link, who need not agree on their numbers yet. */
#define VFL_PIECE_DIRECT UINT32_MAX

/* It precedes the bytes on the wire. */
typedef struct {
    uint32_t type, length;
    uint32_t from, to; /* ranks */
    uint64_t received; /* the transport's: pieces that have come the other way */
} vfl_piece_head;

typedef struct vfl_piece {
    struct vfl_piece *next;
    vfl_piece_head head;
    uint8_t *bytes;
    bool ends_message;
} vfl_piece;

/* First in, first out. It starts as {0}, and its user locks it. */
typedef struct {
    vfl_piece *first, *last;
    size_t count;
} vfl_piece_queue;

/* A direct piece with a copy of `bytes`, or room for them if that is NULL. NULL when memory runs
 * out. */
vfl_piece *vfl_piece_new(vfl_piece_type type, const void *bytes, size_t length);
void vfl_piece_free(vfl_piece *piece); /* accepts NULL */

/* Wipe the buffers kept for reuse, and give them back to the system. */
void vfl_piece_free_spares(void);

void vfl_piece_push(vfl_piece_queue *queue, vfl_piece *piece);
vfl_piece *vfl_piece_pop(vfl_piece_queue *queue); /* NULL if it is empty */
void vfl_piece_free_all(vfl_piece_queue *queue);

#endif
