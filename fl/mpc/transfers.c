#include "fl/mpc/transfers.h"

#include "core/transfer/shuffle.h"

#include <stdlib.h>

#define CHUNK_BYTES ((size_t)16 << 20) /* of an answer */
#define AHEAD 4                        /* requests under way */

struct vfl_transfers {
    vfl_extension *extensions[2]; /* by whether we hold */
    uint64_t blocks;
    vfl_arena arena; /* keeps the buffers warm */
    vfl_u128 *room;
    size_t room_values;
};

void vfl_transfers_free(vfl_party *party)
{
    if (party->transfers == NULL)
        return;
    vfl_extension_free(party->transfers->extensions[0]);
    vfl_extension_free(party->transfers->extensions[1]);
    vfl_arena_free(&party->transfers->arena);
    free(party->transfers);
}

static vfl_status make_base_transfers(vfl_party *party, vfl_extension **out, size_t holder,
                                      vfl_error *err)
{
    const bool holds = party->self == holder;
    vfl_base_offer offer;
    vfl_base_reply reply;
    vfl_base_trees trees;

    if (!holds)
        VFL_TRY(vfl_extension_offer(out, &offer, err));
    VFL_TRY(vfl_hand_over(party, vfl_other_end(party, holder), holder, "base-offer", &offer, 1,
                          sizeof offer, err));
    if (holds)
        VFL_TRY(vfl_extension_reply(out, &reply, &offer, err));
    VFL_TRY(vfl_hand_over(party, holder, vfl_other_end(party, holder), "base-reply", &reply,
                          VFL_BLOCK, sizeof *reply.points, err));
    if (!holds)
        VFL_TRY(vfl_extension_grow(*out, &trees, &reply, err));
    VFL_TRY(vfl_hand_over(party, vfl_other_end(party, holder), holder, "base-trees", &trees, 1,
                          sizeof trees, err));
    if (holds)
        vfl_extension_finish(*out, &trees);
    return VFL_OK;
}

typedef struct {
    vfl_party *party;
    vfl_extension *extension;
    const vfl_steps *steps;
    size_t rows, step; /* in all, and in a chunk */
    vfl_u128 *request, *keys;
    uint8_t *answer;
} run;

static vfl_steps_rows chunk_at(const run *r, size_t first)
{
    return (vfl_steps_rows){first, vfl_min(r->step, r->rows - first),
                            r->party->transfers->blocks + vfl_steps_blocks(r->steps, first)};
}

static vfl_status hold(const run *r, vfl_error *err)
{
    const size_t partner = vfl_other_end(r->party, r->party->self);

    for (size_t first = 0; first < r->rows; first += r->step) {
        const vfl_steps_rows chunk = chunk_at(r, first);
        VFL_TRY(vfl_net_receive(r->party->net, partner, "transfer-request", r->request,
                                vfl_steps_blocks(r->steps, chunk.count) * VFL_TREES,
                                sizeof *r->request, err));
        if (!vfl_steps_answer(r->steps, r->extension, r->answer, r->request, chunk))
            return vfl_no_memory(err);
        VFL_TRY(vfl_net_send(r->party->net, partner, "transfer-answer", r->answer, chunk.count,
                             vfl_steps_bytes(r->steps), err));
    }
    return VFL_OK;
}

static vfl_u128 *keys_at(const run *r, size_t first)
{
    return r->keys + first / r->step % AHEAD * vfl_steps_blocks(r->steps, r->step) * VFL_BLOCK;
}

static vfl_status choose(const run *r, vfl_error *err)
{
    const size_t partner = vfl_other_end(r->party, r->party->self);

    for (size_t first = 0, asked = 0; first < r->rows; first += r->step) {
        for (; asked < vfl_min(r->rows, first + AHEAD * r->step); asked += r->step) {
            const vfl_steps_rows chunk = chunk_at(r, asked);
            if (!vfl_steps_ask(r->steps, r->extension, r->request, keys_at(r, asked), chunk))
                return vfl_no_memory(err);
            VFL_TRY(vfl_net_send(r->party->net, partner, "transfer-request", r->request,
                                 vfl_steps_blocks(r->steps, chunk.count) * VFL_TREES,
                                 sizeof *r->request, err));
        }
        const vfl_steps_rows chunk = chunk_at(r, first);
        VFL_TRY(vfl_net_receive(r->party->net, partner, "transfer-answer", r->answer, chunk.count,
                                vfl_steps_bytes(r->steps), err));
        if (!vfl_steps_end(r->steps, r->extension, r->answer, keys_at(r, first), chunk))
            return vfl_no_memory(err);
    }
    return VFL_OK;
}

vfl_status vfl_transfers_run(vfl_party *party, size_t holder, const vfl_steps *steps, size_t rows,
                             vfl_error *err)
{
    const bool holds = party->self == holder;
    const size_t most = vfl_min(vfl_ceil_div(rows, AHEAD), CHUNK_BYTES / vfl_steps_bytes(steps));
    const size_t step = VFL_BLOCK * vfl_ceil_div(vfl_max(most, 1), VFL_BLOCK);
    const size_t request = vfl_steps_blocks(steps, step) * VFL_BLOCK,
                 needed = (1 + AHEAD) * request + step * vfl_steps_bytes(steps) / 16 + 1;

    if (party->transfers == NULL &&
        (party->transfers = calloc(1, sizeof *party->transfers)) == NULL)
        return vfl_no_memory(err);
    struct vfl_transfers *state = party->transfers;
    if (state->extensions[holds] == NULL)
        VFL_TRY(make_base_transfers(party, &state->extensions[holds], holder, err));
    if (state->room_values < needed) {
        vfl_arena_free(&state->arena);
        state->room = VFL_NEW(&state->arena, vfl_u128, state->room_values = needed + needed / 2);
    }
    VFL_TRY(vfl_arena_check(&state->arena, err));

    const run r = {party,
                   state->extensions[holds],
                   steps,
                   rows,
                   step,
                   state->room,
                   state->room + request,
                   (uint8_t *)(state->room + (1 + AHEAD) * request)};
    const vfl_status status = holds ? hold(&r, err) : choose(&r, err);
    state->blocks += vfl_steps_blocks(steps, rows);
    return status;
}

vfl_status vfl_transfers_shuffle(vfl_party *party, vfl_u128 *shares, size_t count, size_t bytes,
                                 uint32_t *places, vfl_error *err)
{
    const size_t holder = places != NULL ? vfl_other_end(party, party->self) : party->self;
    vfl_shuffle shuffle = vfl_shuffle_of(shares, count, bytes);
    vfl_arena arena = {0};
    vfl_status status =
        places != NULL ? vfl_shuffle_route_var(&shuffle, &arena, places, err) : VFL_OK;

    for (size_t layer = 0; layer < shuffle.layers && status == VFL_OK; layer++) {
        const size_t switches = vfl_shuffle_enter(&shuffle, layer);
        status = vfl_transfers_run(party, holder, &shuffle.steps, switches, err);
    }
    vfl_arena_free(&arena);
    return status;
}
