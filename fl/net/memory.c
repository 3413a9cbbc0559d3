#include "fl/net/memory.h"

#include <stdlib.h>

typedef struct {
    vfl_link link;
    vfl_link *twin;
} memory_link;

static void send_piece(vfl_link *link, vfl_piece *piece)
{
    vfl_post_deliver(((memory_link *)link)->twin, piece);
}

static void flush_link(vfl_link *link, double deadline)
{
    (void)link;
    (void)deadline;
}

static void free_link(vfl_link *link)
{
    free(link);
}

vfl_status vfl_memory_join(vfl_post *a, vfl_post *b, vfl_error *err)
{
    static const vfl_transport transport = {send_piece, flush_link, free_link};
    memory_link *forth = malloc(sizeof *forth), *back = malloc(sizeof *back);

    if (forth == NULL || back == NULL) {
        free(forth);
        free(back);
        return vfl_no_memory(err);
    }
    *forth = (memory_link){{&transport, a, b->rank}, &back->link};
    *back = (memory_link){{&transport, b, a->rank}, &forth->link};
    a->lanes[b->rank].link = &forth->link;
    b->lanes[a->rank].link = &back->link;
    return VFL_OK;
}
