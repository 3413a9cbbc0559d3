/* Everything that a peer's bytes reach: the hello, the settings, frames and their pieces, and
 * blinded ids. This file stands in for the wire, and seals what the input spells, as a peer with
 * the right keys would; otherwise no input would get past the seal. */
#include "core/curve/blind.h"
#include "fl/net/channel.h"
#include "fl/net/handshake.h"
#include "fl/net/wire.h"
#include "tests/fuzz/input.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define ITEM_BYTES 4
#define MOST_ITEMS (3 * VFL_FRAME_PAYLOAD / ITEM_BYTES)

/* A piece is spelt as a byte that says how it is sent, a byte of length, and its contents. */
enum {
    UNSEALED = 1,
    OUT_OF_TURN,
    GARBLED,
    FULL_LENGTH,
};

static vfl_job_party parties[] = {{.name = "arbiter"}, {.name = "guest"}};
static const vfl_job job = {.party_count = 2, .parties = parties, .shards = 1};

static const uint8_t *unread;
static size_t unread_bytes;
static vfl_direction sender;
static bool forged; /* a piece that is not authentic has been delivered */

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

size_t vfl_wire_take(size_t rank, vfl_piece **pieces, size_t most)
{
    static uint8_t plain[VFL_FRAME_PAYLOAD];
    uint8_t how[2] = {UNSEALED, 0};

    require(rank == VFL_GUEST && most > 0);
    read_input(how, sizeof how);
    const size_t spelt = read_input(plain, how[1]);
    const size_t length = how[0] == FULL_LENGTH ? sizeof plain : spelt;

    pieces[0] = vfl_piece_new(how[0] == UNSEALED ? length : length + VFL_SEAL_BYTES);
    require(pieces[0] != NULL);
    sender.next += how[0] == OUT_OF_TURN;
    if (how[0] == UNSEALED)
        memcpy(pieces[0]->bytes, plain, length);
    else
        require(vfl_seal(&sender, sender.next++, pieces[0]->bytes, plain, length));
    if (how[0] == GARBLED)
        pieces[0]->bytes[length / 2] ^= 1;
    forged |= how[0] == UNSEALED || how[0] == OUT_OF_TURN || how[0] == GARBLED;
    return 1;
}

/* Nothing is sent here. */
void vfl_wire_wait_for_room(size_t rank, size_t window)
{
    (void)rank, (void)window;
    abort();
}

void vfl_wire_put(size_t rank, vfl_piece *const *pieces, size_t count)
{
    (void)rank, (void)pieces, (void)count;
    abort();
}

static vfl_status receive_messages(vfl_error *err)
{
    vfl_channel channels[2] = {[VFL_GUEST].name = {"guest"}};
    vfl_net net = {.job = &job, .ranks = 2, .channels = channels};
    vfl_status status = VFL_OK;
    size_t count = 0;

    sender = channels[VFL_GUEST].receiving;
    forged = false;
    while (status == VFL_OK) {
        VFL_TRY(vfl_net_peek(&net, VFL_GUEST, "scores", &count, MOST_ITEMS, ITEM_BYTES, err));
        require(count <= MOST_ITEMS && !forged);
        void *items = malloc(count * ITEM_BYTES + (count == 0));
        require(items != NULL);
        status = vfl_net_receive(&net, VFL_GUEST, "scores", items, count, ITEM_BYTES, err);
        require(status != VFL_OK || !forged);
        free(items);
    }
    return status;
}

static vfl_status receive_hello(bool pinned, vfl_error *err)
{
    const char *key = "0909090909090909090909090909090909090909090909090909090909090909";
    const vfl_handshake ours = {.job = &job, .fresh.secret_key = {8}, .identity.secret_key = {16}};
    vfl_direction sending, receiving;

    parties[VFL_ARBITER].identity = parties[VFL_GUEST].identity = pinned ? key : NULL;
    return vfl_handshake_finish(&ours, &sending, &receiving, VFL_GUEST, unread, unread_bytes, err);
}

static vfl_status receive_settings(vfl_error *err)
{
    static const char ours[] = "the command=train\0model.l2=0.01\0hosts.0.name=host";
    const vfl_status status =
        vfl_settings_compare(ours, sizeof ours, (const char *)unread, unread_bytes, "guest", err);

    require((status == VFL_OK) ==
            (unread_bytes == sizeof ours && memcmp(ours, unread, sizeof ours) == 0));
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
    if (target == 'h' || target == 'p')
        status = receive_hello(target == 'p', &err);
    else if (target == 's')
        status = receive_settings(&err);
    else if (target == 'i')
        receive_point();
    else
        status = receive_messages(&err);

    /* A peer can neither pass for a fault of ours, nor write to our terminal. */
    require(status == VFL_OK || status == VFL_EPROTO || status == VFL_EINPUT);
    require(status == VFL_OK || vfl_is_printable(err.message, sizeof err.message));
    return 0;
}
