/* What a transport carries. Large buffers are reused, because faulting in fresh pages costs more
 * than filling them. Any thread may call these. */
#ifndef VFL_NET_CHUNK_H
#define VFL_NET_CHUNK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VFL_CHUNK_BYTES ((size_t)2 << 20)   /* the most that a chunk holds: one huge page */
#define VFL_CHUNK_SMALL ((size_t)128 << 10) /* malloc itself reuses up to this size */

typedef enum {
    VFL_CHUNK_BEAT,  /* a sign of life, which a transport keeps to itself */
    VFL_CHUNK_DATA,  /* a message's frame, or some of its items */
    VFL_CHUNK_TAKEN, /* a uint64_t: how much credit the receiver gives back */
    VFL_CHUNK_LAST,  /* a vfl_ending; nothing follows it */
} vfl_chunk_type;

/* For `from` and `to`, between the two ends of a link, who need not agree on their numbers yet. */
#define VFL_CHUNK_DIRECT UINT32_MAX

/* It precedes the bytes on the wire. */
typedef struct {
    uint32_t type, length;
    uint32_t from, to; /* ranks */
    uint64_t received; /* the transport's: chunks that have come the other way */
} vfl_chunk_head;

typedef struct vfl_chunk {
    struct vfl_chunk *next;
    vfl_chunk_head head;
    uint8_t *bytes;
    bool ends_message;
} vfl_chunk;

/* First in, first out. It starts as {0}, and its user locks it. */
typedef struct {
    vfl_chunk *first, *last;
    size_t count;
} vfl_chunk_queue;

/* A direct chunk with a copy of `bytes`, or room for them if that is NULL. NULL when memory runs
 * out. */
vfl_chunk *vfl_chunk_new(vfl_chunk_type type, const void *bytes, size_t length);
void vfl_chunk_free(vfl_chunk *chunk); /* accepts NULL */

/* Wipe the buffers kept for reuse, and give them back to the system. */
void vfl_chunk_free_spares(void);

void vfl_chunk_push(vfl_chunk_queue *queue, vfl_chunk *chunk);
vfl_chunk *vfl_chunk_pop(vfl_chunk_queue *queue); /* NULL if it is empty */
void vfl_chunk_free_all(vfl_chunk_queue *queue);

#endif
