/* Sending and receiving messages: a frame, then the items, copied in chunks on several threads. */
#include "fl/net/message.h"

#include <assert.h>
#include <string.h>

/* Chunks that are copied together, while the transport moves the ones before or after. */
#define BATCH 8

size_t vfl_net_party(const vfl_net *net)
{
    return vfl_rank_party(net->mailbox.job, net->mailbox.rank);
}

size_t vfl_net_shard(const vfl_net *net)
{
    return net->mailbox.rank % net->mailbox.job->shards;
}

size_t vfl_net_sibling(const vfl_net *net, size_t shard)
{
    return vfl_net_peer_at(net, vfl_net_party(net) * net->mailbox.job->shards + shard);
}

unsigned vfl_net_local_rank(const vfl_net *net)
{
    return net->local_rank;
}

void vfl_net_set_progress(vfl_net *net, uint64_t progress)
{
    net->progress = progress;
}

const char *vfl_net_run(const vfl_net *net)
{
    return net->runs.run;
}

const vfl_traffic *vfl_net_traffic(const vfl_net *net)
{
    return &net->traffic;
}

uint64_t vfl_net_bytes_sent(const vfl_net *net)
{
    return net->bytes_sent;
}

static size_t rank_of(const vfl_net *net, size_t peer)
{
    const vfl_job *job = net->mailbox.job;
    const size_t rank =
        peer < job->party_count ? peer * job->shards + vfl_net_shard(net) : peer - job->party_count;

    assert(rank < vfl_rank_end(job) && vfl_ranks_talk(job, rank, net->mailbox.rank));
    return rank;
}

static void tally(vfl_message_count *by_kind, const vfl_message_kind *kind, size_t bytes)
{
    by_kind[kind - vfl_message_kinds].messages++;
    by_kind[kind - vfl_message_kinds].bytes += bytes;
}

/* The length of chunk `i` of some bytes. */
static size_t chunk_length(size_t bytes, size_t i)
{
    return vfl_min(bytes - i * VFL_CHUNK_BYTES, VFL_CHUNK_BYTES);
}

/* At most BATCH chunks' worth. */
static vfl_status send_bytes(vfl_net *net, size_t rank, const uint8_t *bytes, size_t length,
                             size_t window, bool ends_message, vfl_error *err)
{
    const size_t count = vfl_ceil_div(length, VFL_CHUNK_BYTES);
    vfl_chunk *chunks[BATCH];
    size_t failures = 0;

#pragma omp parallel for schedule(dynamic) reduction(+ : failures) if (count > 1)
    for (size_t i = 0; i < count; i++) {
        chunks[i] =
            vfl_chunk_new(VFL_CHUNK_DATA, bytes + i * VFL_CHUNK_BYTES, chunk_length(length, i));
        if (chunks[i] != NULL)
            chunks[i]->ends_message = ends_message && i + 1 == count;
        failures += chunks[i] == NULL;
    }
    if (failures > 0) {
        for (size_t i = 0; i < count; i++)
            vfl_chunk_free(chunks[i]);
        return vfl_no_memory(err);
    }
    net->bytes_sent += length + count * sizeof(vfl_chunk_head);
    return vfl_mailbox_put(&net->mailbox, rank, chunks, count, window, err);
}

vfl_status vfl_net_send(vfl_net *net, size_t peer, const char *kind, const void *items,
                        size_t count, size_t size, vfl_error *err)
{
    const size_t rank = rank_of(net, peer), bytes = count * size;
    const size_t to = vfl_rank_party(net->mailbox.job, rank);
    const vfl_frame frame = vfl_frame_of(kind, count, size);
    const vfl_message_kind *row = NULL;

    VFL_TRY(vfl_message_kind_find(&row, net->mailbox.job, kind, vfl_net_party(net), to, err));
    tally(net->traffic.sent[to], row, bytes);
    VFL_TRY(vfl_audit_log(&net->audit, "sent", vfl_rank_named(net->mailbox.job, rank).text, &frame,
                          err));
    VFL_TRY(send_bytes(net, rank, (const uint8_t *)&frame, sizeof frame, VFL_NET_WINDOW, bytes == 0,
                       err));
    for (size_t done = 0, step = 0; done < bytes; done += step) {
        step = vfl_min(bytes - done, BATCH * VFL_CHUNK_BYTES);
        VFL_TRY(send_bytes(net, rank, (const uint8_t *)items + done, step, SIZE_MAX,
                           done + step == bytes, err));
    }
    return VFL_OK;
}

static vfl_status receive_bytes(vfl_net *net, size_t rank, uint8_t *bytes, size_t length,
                                vfl_error *err)
{
    const size_t total = vfl_ceil_div(length, VFL_CHUNK_BYTES);
    vfl_chunk *chunks[BATCH];
    size_t failures = 0;

    for (size_t done = 0, count = 0; done < total && failures == 0; done += count) {
        count = vfl_min(total - done, BATCH);
        VFL_TRY(vfl_mailbox_take(&net->mailbox, rank, chunks, &count, err));
#pragma omp parallel for schedule(dynamic) reduction(+ : failures) if (count > 1)
        for (size_t i = 0; i < count; i++) {
            if (chunks[i]->head.length == chunk_length(length, done + i))
                memcpy(bytes + (done + i) * VFL_CHUNK_BYTES, chunks[i]->bytes,
                       chunks[i]->head.length);
            else
                failures++;
            vfl_chunk_free(chunks[i]);
        }
    }
    if (failures > 0)
        return vfl_fail(err, VFL_EPROTO, "%s sent a message of the wrong length",
                        vfl_rank_named(net->mailbox.job, rank).text);
    return VFL_OK;
}

/* Read the next frame, unless a peek has, and check it. */
static vfl_status expect(vfl_net *net, size_t rank, const char *kind, size_t least, size_t most,
                         size_t size, vfl_error *err)
{
    vfl_frame *frame = &net->peeked[rank];

    if (frame->kind[0] == '\0')
        VFL_TRY(receive_bytes(net, rank, (uint8_t *)frame, sizeof *frame, err));
    return vfl_frame_check(frame, vfl_rank_named(net->mailbox.job, rank).text, kind, least, most,
                           size, err);
}

vfl_status vfl_net_peek(vfl_net *net, size_t peer, const char *kind, size_t *count, size_t limit,
                        size_t size, vfl_error *err)
{
    const size_t rank = rank_of(net, peer);

    VFL_TRY(expect(net, rank, kind, 0, limit, size, err));
    *count = net->peeked[rank].count;
    return VFL_OK;
}

vfl_status vfl_net_receive(vfl_net *net, size_t peer, const char *kind, void *items, size_t count,
                           size_t size, vfl_error *err)
{
    const vfl_job *job = net->mailbox.job;
    const size_t rank = rank_of(net, peer), from = vfl_rank_party(job, rank);
    const vfl_rank_name sender = vfl_rank_named(job, rank);
    const vfl_message_kind *row = NULL;

    VFL_TRY(vfl_message_kind_find(&row, job, kind, from, vfl_net_party(net), err));
    VFL_TRY(expect(net, rank, kind, count, count, size, err));
    tally(net->traffic.received[from], row, count * size);
    VFL_TRY(vfl_audit_log(&net->audit, "received", sender.text, &net->peeked[rank], err));
    net->peeked[rank].kind[0] = '\0';
    VFL_TRY(receive_bytes(net, rank, items, count * size, err));
    if (row->check != NULL && !row->check(job, items, count, size))
        return vfl_fail(err, VFL_EPROTO, "%s sent a \"%s\" message with a value out of range",
                        sender.text, kind);
    return VFL_OK;
}
