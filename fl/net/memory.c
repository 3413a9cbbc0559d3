#include "fl/net/memory.h"

#include <stdlib.h>

typedef struct {
    vfl_peer_link link;
    vfl_peer_link *twin;
} memory_link;

static void send_chunk(vfl_peer_link *link, vfl_chunk *chunk)
{
    vfl_mailbox_deliver(((memory_link *)link)->twin, chunk);
}

static void flush_link(vfl_peer_link *link, double deadline)
{
    (void)link;
    (void)deadline;
}

static void free_link(vfl_peer_link *link)
{
    free(link);
}

vfl_status vfl_memory_join(vfl_mailbox *a, vfl_mailbox *b, vfl_error *err)
{
    static const vfl_transport transport = {send_chunk, flush_link, free_link};
    memory_link *forth = malloc(sizeof *forth), *back = malloc(sizeof *back);

    if (forth == NULL || back == NULL) {
        free(forth);
        free(back);
        return vfl_no_memory(err);
    }
    *forth = (memory_link){{&transport, a, b->rank}, &back->link};
    *back = (memory_link){{&transport, b, a->rank}, &forth->link};
    a->peers[b->rank].link = &forth->link;
    b->peers[a->rank].link = &back->link;
    return VFL_OK;
}
