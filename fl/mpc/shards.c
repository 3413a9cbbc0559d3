#include "fl/mpc/shards.h"

#include "core/cost/cost.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

typedef enum {
    DISMISS,
    ENCRYPT,
    OPEN,
    ADD,
    RAISE
} task_kind;

/* `first` and `count` number a shard's own rows, or plaintexts. */
typedef struct {
    uint64_t kind, slot, owner, width, first, count;
} task;

static size_t cipher_bytes(const vfl_party *party)
{
    return vfl_cipher_words(party) * sizeof(uint64_t);
}

/* The tasks that may be a shard's first under a key are followed by that key. */
static vfl_status assign(vfl_party *party, size_t shard, task t, vfl_error *err)
{
    const size_t peer = vfl_net_sibling(party->net, shard);

    VFL_TRY(vfl_net_send(party->net, peer, "shard-task", &t, 1, sizeof t, err));
    if (t.kind == ENCRYPT || t.kind == OPEN)
        return vfl_key_pass_on(party, t.owner, peer, err);
    return VFL_OK;
}

static vfl_status send_to(vfl_party *party, size_t shard, const void *items, size_t count,
                          size_t size, vfl_error *err)
{
    return vfl_net_send(party->net, vfl_net_sibling(party->net, shard), "shard-data", items, count,
                        size, err);
}

static vfl_status receive_from(vfl_party *party, size_t shard, void *items, size_t count,
                               size_t size, vfl_error *err)
{
    return vfl_net_receive(party->net, vfl_net_sibling(party->net, shard), "shard-data", items,
                           count, size, err);
}

vfl_status vfl_shards_begin(vfl_party *leader, vfl_error *err)
{
    const uint8_t on_gpu = leader->device.kind == VFL_DEVICE_GPU;

    for (size_t shard = 1; shard < leader->job->shards; shard++)
        VFL_TRY(send_to(leader, shard, &on_gpu, 1, 1, err));
    return VFL_OK;
}

vfl_status vfl_shards_dismiss(vfl_party *leader, vfl_error *err)
{
    for (size_t shard = 1; shard < leader->job->shards; shard++)
        VFL_TRY(assign(leader, shard, (task){.kind = DISMISS}, err));
    return VFL_OK;
}

vfl_status vfl_shards_encrypt(vfl_party *leader, uint64_t *wire, const uint64_t *plain,
                              size_t count, vfl_error *err)
{
    const size_t shards = leader->job->shards, words = vfl_cipher_words(leader) / 2;
    const vfl_span all = {0, count};
    vfl_crypt *crypt = NULL;

    VFL_TRY(vfl_key_of(&crypt, leader, leader->self, 0, err));
    for (size_t shard = 1; shard < shards; shard++) {
        const vfl_span part = vfl_span_part(all, shard, shards);
        VFL_TRY(assign(leader, shard,
                       (task){.kind = ENCRYPT, .owner = leader->self, .count = part.count}, err));
        VFL_TRY(send_to(leader, shard, plain + part.first * words, part.count,
                        cipher_bytes(leader) / 2, err));
    }
    VFL_TRY(vfl_crypt_encrypt(crypt, wire, plain, words, vfl_span_part(all, 0, shards).count, err));
    for (size_t shard = 1; shard < shards; shard++) {
        const vfl_span part = vfl_span_part(all, shard, shards);
        VFL_TRY(receive_from(leader, shard, wire + part.first * 2 * words, part.count,
                             cipher_bytes(leader), err));
    }
    return VFL_OK;
}

static vfl_status hold(vfl_held **out, vfl_party *party, size_t owner, size_t rows, size_t width,
                       vfl_error *err)
{
    char folder[PATH_MAX];
    vfl_crypt *crypt = NULL;
    vfl_cipher *cipher = NULL;

    snprintf(folder, sizeof folder, "%s/%s", party->job->output, party->name);
    VFL_TRY(vfl_key_of(&crypt, party, owner, 0, err));
    VFL_TRY(vfl_crypt_cipher(&cipher, crypt, err));
    return vfl_held_new(out, cipher, vfl_max(rows, 1), width, folder, err);
}

static vfl_span part_of(const vfl_store *store, size_t shard)
{
    return vfl_span_part((vfl_span){0, store->rows}, shard, store->party->job->shards);
}

/* Those of `rows` that a shard holds. */
static vfl_span overlap(const vfl_store *store, size_t shard, vfl_span rows)
{
    const vfl_span part = part_of(store, shard);
    const size_t first = vfl_max(part.first, rows.first);
    const size_t end = vfl_min(part.first + part.count, rows.first + rows.count);

    return (vfl_span){first, end - vfl_min(first, end)};
}

static task task_on(const vfl_store *store, task_kind kind, size_t shard, vfl_span rows)
{
    return (task){.kind = kind,
                  .slot = store->slot,
                  .owner = store->owner,
                  .width = store->width,
                  .first = rows.first - part_of(store, shard).first,
                  .count = rows.count};
}

vfl_status vfl_store_open(vfl_store *out, vfl_party *leader, size_t slot, size_t owner, size_t rows,
                          size_t width, vfl_error *err)
{
    *out = (vfl_store){.party = leader, .slot = slot, .owner = owner, .rows = rows, .width = width};
    for (size_t shard = 1; shard < leader->job->shards; shard++)
        VFL_TRY(assign(leader, shard, task_on(out, OPEN, shard, part_of(out, shard)), err));
    return hold(&out->held, leader, owner, part_of(out, 0).count, width, err);
}

vfl_status vfl_store_add(const vfl_store *store, const uint64_t *wire, vfl_span rows,
                         vfl_error *err)
{
    vfl_party *party = store->party;

    for (size_t shard = 0; shard < party->job->shards; shard++) {
        const vfl_span held = overlap(store, shard, rows);
        if (held.count == 0)
            continue;
        const uint64_t *start =
            wire + (held.first - rows.first) * store->width * vfl_cipher_words(party);
        if (shard == 0) {
            VFL_TRY(vfl_held_store(store->held, start, held.first, held.count, err));
        } else {
            VFL_TRY(assign(party, shard, task_on(store, ADD, shard, held), err));
            VFL_TRY(
                send_to(party, shard, start, held.count * store->width, cipher_bytes(party), err));
        }
    }
    return VFL_OK;
}

static vfl_status raise_parts(const vfl_store *store, uint64_t *wire, uint64_t *part,
                              const vfl_i128 *scalars, vfl_span rows, vfl_error *err)
{
    vfl_party *party = store->party;
    const vfl_span own = overlap(store, 0, rows);
    vfl_crypt *crypt = NULL;

    VFL_TRY(vfl_key_of(&crypt, party, store->owner, 0, err));
    for (size_t shard = 1; shard < party->job->shards; shard++) {
        const vfl_span held = overlap(store, shard, rows);
        if (held.count == 0)
            continue;
        VFL_TRY(assign(party, shard, task_on(store, RAISE, shard, held), err));
        VFL_TRY(send_to(party, shard, scalars + (held.first - rows.first), held.count,
                        sizeof *scalars, err));
    }
    memset(wire, 0, store->width * cipher_bytes(party));
    for (size_t k = 0; k < store->width; k++)
        wire[k * vfl_cipher_words(party)] = 1; /* the empty product */
    if (own.count > 0)
        VFL_TRY(
            vfl_held_product(store->held, wire, scalars, 1, own.count, own.first, own.count, err));
    for (size_t shard = 1; shard < party->job->shards; shard++) {
        if (overlap(store, shard, rows).count == 0)
            continue;
        VFL_TRY(receive_from(party, shard, part, store->width, cipher_bytes(party), err));
        VFL_TRY(vfl_crypt_add(crypt, wire, part, store->width, err));
    }
    return VFL_OK;
}

vfl_status vfl_store_raise(const vfl_store *store, uint64_t *wire, const vfl_i128 *scalars,
                           vfl_span rows, vfl_error *err)
{
    vfl_arena arena = {0};
    uint64_t *part = vfl_arena_alloc(&arena, store->width, cipher_bytes(store->party));
    const vfl_status status =
        part != NULL ? raise_parts(store, wire, part, scalars, rows, err) : vfl_no_memory(err);

    vfl_arena_free(&arena);
    return status;
}

void vfl_store_close(vfl_store *store)
{
    vfl_held_free(store->held);
    *store = (vfl_store){0};
}

static vfl_status encrypt_part(vfl_party *party, vfl_arena *arena, const task *t, vfl_error *err)
{
    uint64_t *plain = vfl_arena_alloc(arena, t->count, cipher_bytes(party) / 2);
    uint64_t *wire = vfl_arena_alloc(arena, t->count, cipher_bytes(party));
    vfl_crypt *crypt = NULL;

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_key_of(&crypt, party, t->owner, 0, err));
    VFL_TRY(receive_from(party, 0, plain, t->count, cipher_bytes(party) / 2, err));
    VFL_TRY(vfl_crypt_encrypt(crypt, wire, plain, vfl_cipher_words(party) / 2, t->count, err));
    return send_to(party, 0, wire, t->count, cipher_bytes(party), err);
}

static vfl_status add_part(vfl_party *party, vfl_arena *arena, const vfl_store *store,
                           const task *t, vfl_error *err)
{
    uint64_t *wire = vfl_arena_alloc(arena, t->count * store->width, cipher_bytes(party));

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(receive_from(party, 0, wire, t->count * store->width, cipher_bytes(party), err));
    return vfl_held_store(store->held, wire, t->first, t->count, err);
}

static vfl_status raise_part(vfl_party *party, vfl_arena *arena, const vfl_store *store,
                             const task *t, vfl_error *err)
{
    vfl_i128 *scalars = VFL_NEW(arena, vfl_i128, t->count);
    uint64_t *wire = vfl_arena_alloc(arena, store->width, cipher_bytes(party));

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(receive_from(party, 0, scalars, t->count, sizeof *scalars, err));
    VFL_TRY(vfl_held_product(store->held, wire, scalars, 1, t->count, t->first, t->count, err));
    return send_to(party, 0, wire, store->width, cipher_bytes(party), err);
}

/* Here a store's rows are this shard's own. */
static vfl_status carry_out(vfl_party *party, vfl_arena *arena, vfl_store *store, const task *t,
                            vfl_error *err)
{
    if (t->kind == ENCRYPT || t->kind == OPEN)
        VFL_TRY(vfl_key_take_over(party, t->owner, err));
    if (t->kind == ENCRYPT)
        return encrypt_part(party, arena, t, err);
    if (t->kind == OPEN) {
        vfl_store_close(store);
        *store = (vfl_store){.rows = t->count, .width = t->width};
        return hold(&store->held, party, t->owner, t->count, t->width, err);
    }
    if (store->held == NULL || t->first + t->count > store->rows)
        return vfl_out_of_range(party, party->self, "shard-task", err);
    return t->kind == ADD ? add_part(party, arena, store, t, err)
                          : raise_part(party, arena, store, t, err);
}

static vfl_status serve(vfl_party *party, vfl_store stores[][VFL_MAX_PARTIES], vfl_error *err)
{
    uint8_t on_gpu = 0;

    VFL_TRY(receive_from(party, 0, &on_gpu, 1, 1, err));
    if (vfl_has_data(party))
        VFL_TRY(vfl_device_choose(&party->device, party->job->device, on_gpu != 0,
                                  vfl_net_local_rank(party->net), party->notes, err));
    for (;;) {
        vfl_arena arena = {0};
        task t;
        VFL_TRY(vfl_net_receive(party->net, vfl_net_sibling(party->net, 0), "shard-task", &t, 1,
                                sizeof t, err));
        if (t.kind == DISMISS)
            return VFL_OK;
        if (t.kind > RAISE || t.slot >= VFL_STORE_SLOTS || t.owner >= party->job->party_count ||
            (t.first | t.count | t.width) > UINT32_MAX)
            return vfl_out_of_range(party, party->self, "shard-task", err);
        const vfl_status status = carry_out(party, &arena, &stores[t.slot][t.owner], &t, err);
        vfl_arena_free(&arena);
        VFL_TRY(status);
    }
}

vfl_status vfl_shard_serve(vfl_party *party, vfl_error *err)
{
    vfl_store stores[VFL_STORE_SLOTS][VFL_MAX_PARTIES] = {0};
    const vfl_status status = serve(party, stores, err);

    for (size_t slot = 0; slot < VFL_STORE_SLOTS; slot++)
        for (size_t owner = 0; owner < VFL_MAX_PARTIES; owner++)
            vfl_store_close(&stores[slot][owner]);
    return status;
}
