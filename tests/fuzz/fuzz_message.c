/* What a peer sends: chunks, and the frames and endings in them; settings; a blinded id.
 * The first byte chooses which. */
#include "core/curve/blind.h"
#include "fl/net/hello.h"
#include "fl/net/rank_threads.h"
#include "tests/fuzz/input.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

static vfl_job_party parties[] = {{.name = "arbiter"}, {.name = "guest"}, {.name = "host"}};
static const vfl_job job = {.party_count = 3, .parties = parties, .shards = 2, .wait = 1e-3};

static const uint8_t *unread;
static size_t unread_bytes;

static void require(bool condition)
{
    if (!condition)
        abort();
}

static size_t read_input(uint8_t *out, size_t most)
{
    const size_t length = vfl_min(most, unread_bytes);

    memcpy(out, unread, length);
    unread += length;
    unread_bytes -= length;
    return length;
}

/* The input is heads and their bytes, from the host's first shard to the guest's. */
static void deliver_chunks(vfl_mailbox *mailbox)
{
    vfl_chunk_head head = {0};

    pthread_mutex_lock(mailbox->lock);
    while (read_input((uint8_t *)&head, sizeof head) == sizeof head &&
           head.length <= unread_bytes) {
        vfl_chunk *chunk = vfl_chunk_new(VFL_CHUNK_DATA, NULL, head.length);
        require(chunk != NULL);
        chunk->head = head;
        read_input(chunk->bytes, head.length);
        vfl_mailbox_deliver(mailbox->peers[4].link, chunk);
    }
    mailbox->peers[4].left = true; /* so that nothing waits */
    pthread_mutex_unlock(mailbox->lock);
}

static vfl_status receive_messages(vfl_error *err)
{
    static uint8_t items[1 << 16];
    vfl_rank_threads ranks;
    size_t count = 0;
    vfl_status status = VFL_OK;

    require(vfl_rank_threads_open(&ranks, &job, &(vfl_command){.quiet = true}, 0, 6, err) ==
            VFL_OK);
    vfl_net *net = &ranks.members[2].net;
    deliver_chunks(&net->mailbox);
    while ((status = vfl_net_peek(net, VFL_FIRST_HOST, "settings", &count, sizeof items / 8, 8,
                                  err)) == VFL_OK &&
           (status = vfl_net_receive(net, VFL_FIRST_HOST, "settings", items, count, 8, err)) ==
               VFL_OK)
        continue;
    vfl_rank_threads_free(&ranks);
    return status;
}

static vfl_status receive_settings(vfl_error *err)
{
    static const char ours[] = "the command=train\0model.l2=0.01\0hosts.0.name=host";
    const vfl_status status =
        vfl_settings_compare(ours, sizeof ours, (const char *)unread, unread_bytes, "guest", err);

    /* The order of the lines is free, but none may be missing, and no other key set. */
    if (unread_bytes == sizeof ours && memcmp(ours, unread, sizeof ours) == 0)
        require(status == VFL_OK);
    for (size_t at = 0; status == VFL_OK && at < sizeof ours; at += strlen(ours + at) + 1)
        require(memmem(unread, unread_bytes, ours + at, strlen(ours + at) + 1) != NULL);
    for (size_t at = 0; status == VFL_OK && at < unread_bytes;) {
        const char *line = (const char *)unread + at;
        const size_t key = strcspn(line, "=") + 1;
        require(memmem(ours, sizeof ours, line, key) != NULL || strcmp(line + key, "not set") == 0);
        at += strlen(line) + 1;
    }
    return status;
}

/* Whichever engine runs must accept just what libsodium does, and give the same product. */
static void receive_point(void)
{
    const vfl_scalar scalar = {{0x87, 0x19, 0xf3}};
    vfl_curve_point point = {0}, wanted;

    read_input(point.bytes, sizeof point.bytes);
    const bool valid = point.bytes[31] < 128 &&
                       crypto_scalarmult_ristretto255(wanted.bytes, scalar.bytes, point.bytes) == 0;
    require(vfl_blind_points(&point, 1, &scalar) == valid);
    require(!valid || memcmp(&point, &wanted, sizeof point) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    vfl_status status = VFL_OK;
    vfl_error err;
    uint8_t target = 0;

    require(sodium_init() >= 0);
    unread = data;
    unread_bytes = size;
    read_input(&target, 1);
    if (target == 's')
        status = receive_settings(&err);
    else if (target == 'i')
        receive_point();
    else
        status = receive_messages(&err);

    /* A peer cannot write to our terminal. */
    require(status <= VFL_ENUMERIC);
    require(status == VFL_OK || vfl_is_printable(err.message, sizeof err.message));
    return 0;
}
