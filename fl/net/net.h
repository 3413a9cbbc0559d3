/* Messages between the ranks of a job, whatever carries them.
 *
 * A peer is a party's number (job.h), which reaches that party's rank with the same shard as ours,
 * or a vfl_net_sibling. Messages between two ranks arrive in order. Each has a kind from the table
 * in kinds.c, and holds `count` items of `size` bytes; the receiver states what it
 * expects, and anything else is VFL_EPROTO. Once any rank has failed, so does every call that would
 * wait. One thread calls these functions. Waiting sleeps. */
#ifndef VFL_NET_NET_H
#define VFL_NET_NET_H

#include "fl/net/kinds.h"

typedef struct vfl_net vfl_net;

size_t vfl_net_party(const vfl_net *net);
size_t vfl_net_shard(const vfl_net *net);

/* The peer that is another shard of our own party. */
size_t vfl_net_sibling(const vfl_net *net, size_t shard);

/* This rank's number among those on its machine. */
unsigned vfl_net_local_rank(const vfl_net *net);

/* Returns once `items` may be reused; the message, of any size, leaves in the background. It waits
 * for the peer only when VFL_NET_WINDOW messages to it are not yet received. */
#define VFL_NET_WINDOW 8
VFL_MUST_USE vfl_status vfl_net_send(vfl_net *net, size_t peer, const char *kind, const void *items,
                                     size_t count, size_t size, vfl_error *err);

VFL_MUST_USE vfl_status vfl_net_receive(vfl_net *net, size_t peer, const char *kind, void *items,
                                        size_t count, size_t size, vfl_error *err);

/* Wait for the peer's next message, and give its count without taking it. More than `limit` items
 * is VFL_EPROTO. */
VFL_MUST_USE vfl_status vfl_net_peek(vfl_net *net, size_t peer, const char *kind, size_t *count,
                                     size_t limit, size_t size, vfl_error *err);

/* Say how far the work has come, as a number that rises with it. A job follows only so many
 * restarts of its other parties, unless it gets further between them. */
void vfl_net_set_progress(vfl_net *net, uint64_t progress);

/* The id of the run that this session's call named (call.h), or "". */
const char *vfl_net_run(const vfl_net *net);

/* Bytes that this rank has sent, with its frames and the heads of its chunks. */
uint64_t vfl_net_bytes_sent(const vfl_net *net);

/* Its messages so far, by party and kind. It lasts as long as `net`. */
const vfl_traffic *vfl_net_traffic(const vfl_net *net);

#endif
