/* A rank's mailbox: a queue of chunks to and from each peer, and the news that the job is over.
 *
 * A sender holds back what would leave more than a fixed credit unread at the receiver. So links
 * never stop reading, and no partner can fill our memory. A party's first shard forwards the other
 * shards' chunks when only it has links to the other parties. */
#ifndef VFL_NET_MAILBOX_H
#define VFL_NET_MAILBOX_H

#include "fl/net/chunk.h"
#include "fl/net/rank.h"

#include <pthread.h>

typedef struct vfl_mailbox vfl_mailbox;
typedef struct vfl_peer_link vfl_peer_link;

/* A transport gives what arrives to vfl_mailbox_deliver, and a lost peer to vfl_mailbox_fail. */
typedef struct {
    /* Take the chunk, and return at once. The mailbox's lock is held. */
    void (*send)(vfl_peer_link *link, vfl_chunk *chunk);
    /* Wait, until `deadline` at most, for the peer to have our last chunk. Deliver no more. */
    void (*flush)(vfl_peer_link *link, double deadline);
    void (*free)(vfl_peer_link *link);
} vfl_transport;

struct vfl_peer_link {
    const vfl_transport *transport;
    vfl_mailbox *mailbox;
    size_t peer; /* its rank */
};

/* How a rank leaves. It travels, so it holds nothing of the rank's data. */
typedef struct {
    uint32_t status; /* a vfl_status */
    enum {
        VFL_AGAIN_NEVER,
        VFL_AGAIN_AFRESH, /* a party has been started again, and the others follow it */
        VFL_AGAIN_RESUMING,
    } again;
    vfl_rank_name origin; /* the rank that failed first */
    char reason[sizeof((vfl_error *)0)->reason];
} vfl_ending;

/* What a rank keeps for one peer. */
typedef struct {
    vfl_peer_link *link; /* to the peer, or to the rank that forwards to it */
    vfl_chunk_queue outbox, inbox;
    size_t held_back; /* messages in the outbox */
    size_t owed;      /* credit that our chunks take up at the peer */
    size_t held;      /* credit that the peer's chunks take up here */
    size_t taken;     /* the part of `held` that has been read, and can be given back */
    bool left;        /* the peer has sent its last chunk */
} vfl_peer_queues;

struct vfl_mailbox {
    const vfl_job *job;
    size_t rank;
    vfl_notes *notes;
    pthread_mutex_t *lock; /* guards the rest; mailboxes that share memory share it */
    pthread_cond_t changed;
    vfl_peer_queues *peers; /* by rank */
    uint64_t session;       /* random, and drawn by the guest; 0 until we have met it */
    bool ended;
    bool own_failure; /* and not the news of another rank's */
    vfl_ending ending;
    vfl_error error;
};

/* `job`, `lock` and `notes` must outlive it. Free it even if this fails. */
VFL_MUST_USE vfl_status vfl_mailbox_open(vfl_mailbox *out, const vfl_job *job, size_t rank,
                                         pthread_mutex_t *lock, vfl_notes *notes, vfl_error *err);
/* After vfl_mailbox_end, give the peers time to hear of it. */
void vfl_mailbox_flush(vfl_mailbox *mailbox);
/* Free the links too. */
void vfl_mailbox_free(vfl_mailbox *mailbox);

/* The link to `rank` itself, or NULL. */
vfl_peer_link *vfl_mailbox_link(const vfl_mailbox *mailbox, size_t rank);

/* Queue chunks, once fewer than `window` messages are held back. The mailbox
 * takes them, even if it fails. */
VFL_MUST_USE vfl_status vfl_mailbox_put(vfl_mailbox *mailbox, size_t rank, vfl_chunk *const *chunks,
                                        size_t count, size_t window, vfl_error *err);

/* Wait for a chunk from `rank`, and take at most *count of them. The caller frees them. */
VFL_MUST_USE vfl_status vfl_mailbox_take(vfl_mailbox *mailbox, size_t rank, vfl_chunk **chunks,
                                         size_t *count, vfl_error *err);

/* End the job, and tell every linked rank why. Only the first ending counts. VFL_OK is a goodbye.
 */
void vfl_mailbox_end(vfl_mailbox *mailbox, vfl_status status, const vfl_error *err);

/* The rest need the lock to be held. */

void vfl_mailbox_deliver(vfl_peer_link *link, vfl_chunk *chunk);
void vfl_mailbox_fail(vfl_mailbox *mailbox, vfl_status status, const vfl_error *err);
void vfl_mailbox_start_again(vfl_mailbox *mailbox, size_t restarted_rank, bool resuming);

/* Sleep until something changes. False once `deadline`, on the clock of vfl_now, has passed. */
bool vfl_mailbox_wait(vfl_mailbox *mailbox, double deadline);

#endif
