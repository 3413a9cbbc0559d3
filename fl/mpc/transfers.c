#include "fl/mpc/transfers.h"

#include "core/transfer/shuffle.h"
#include "core/transfer/table_device.h"

#include <math.h>
#include <stdlib.h>

#define CHUNK_BYTES ((size_t)12 << 20)  /* of a request and its answer */
#define MOST_SHUFFLED ((size_t)1 << 22) /* items times layers, in one round trip */
#define LEAST_GPU_ROWS 4096

struct vfl_transfers {
    vfl_extension *extensions[2]; /* by whether we hold */
    uint64_t blocks;
    const vfl_table_link_device_ops *gpu; /* once a table link has run there */
    void *gpu_state;
    /* These stay, since fresh memory is slow. */
    vfl_u128 *wire, *keys;
    size_t wire_values, key_values;
    vfl_arena arena; /* of the keys */
};

unsigned vfl_spare_bits(size_t rows)
{
    return (unsigned)vfl_min(48, vfl_max(40, 24 + (size_t)ilogb((double)rows)));
}

void vfl_transfers_free(vfl_party *party)
{
    struct vfl_transfers *state = party->transfers;

    if (state == NULL)
        return;
    if (state->gpu_state != NULL)
        state->gpu->close(state->gpu_state);
    vfl_extension_free(state->extensions[0]);
    vfl_extension_free(state->extensions[1]);
    vfl_device_buffer_free(&party->device, state->wire);
    vfl_arena_free(&state->arena);
    free(state);
}

static vfl_status make_base_transfers(vfl_party *party, vfl_extension **out, size_t holder,
                                      vfl_error *err)
{
    const bool holds = party->self == holder;
    vfl_curve_point offer;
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
    struct vfl_transfers *state;
    vfl_extension *extension;
    const vfl_steps *steps;
    vfl_packed_rows *scoring;
    bool on_gpu;
    size_t rows, step; /* in all, and in a chunk */
    vfl_u128 *request;
    uint8_t *answer;
} run;

static vfl_steps_rows chunk_at(const run *r, size_t first)
{
    return (vfl_steps_rows){first, vfl_min(r->step, r->rows - first),
                            r->state->blocks + vfl_steps_blocks(r->steps, first)};
}

static vfl_u128 *keys_of(const run *r, vfl_steps_rows chunk)
{
    return r->state->keys + chunk.first_row / r->step % VFL_STEPS_AHEAD *
                                vfl_steps_blocks(r->steps, r->step) * VFL_BLOCK;
}

static vfl_status ask(const run *r, vfl_steps_rows chunk, vfl_error *err)
{
    VFL_TRY(vfl_packed_rows_await(r->scoring, chunk.first_row + chunk.count, err));
    if (r->on_gpu)
        VFL_TRY(r->state->gpu->ask(r->state->gpu_state, r->steps, r->request, chunk, err));
    else if (!vfl_steps_ask(r->steps, r->extension, r->request, keys_of(r, chunk), chunk))
        return vfl_no_memory(err);
    return vfl_net_send(r->party->net, vfl_other_end(r->party, r->party->self), "transfer-request",
                        r->request, vfl_steps_blocks(r->steps, chunk.count) * VFL_TREES,
                        sizeof *r->request, err);
}

static vfl_status answer(const run *r, vfl_steps_rows chunk, vfl_error *err)
{
    const size_t partner = vfl_other_end(r->party, r->party->self);

    VFL_TRY(vfl_packed_rows_await(r->scoring, chunk.first_row + chunk.count, err));
    VFL_TRY(vfl_net_receive(r->party->net, partner, "transfer-request", r->request,
                            vfl_steps_blocks(r->steps, chunk.count) * VFL_TREES, sizeof *r->request,
                            err));
    if (r->on_gpu)
        VFL_TRY(r->state->gpu->answer(r->state->gpu_state, r->steps, r->answer, r->request, chunk,
                                      err));
    else if (!vfl_steps_answer(r->steps, r->extension, r->answer, r->request, chunk))
        return vfl_no_memory(err);
    return vfl_net_send(r->party->net, partner, "transfer-answer", r->answer, chunk.count,
                        vfl_steps_bytes(r->steps), err);
}

static vfl_status end(const run *r, vfl_steps_rows chunk, vfl_error *err)
{
    VFL_TRY(vfl_net_receive(r->party->net, vfl_other_end(r->party, r->party->self),
                            "transfer-answer", r->answer, chunk.count, vfl_steps_bytes(r->steps),
                            err));
    if (r->on_gpu)
        return r->state->gpu->end(r->state->gpu_state, r->steps, r->answer, chunk, err);
    if (!vfl_steps_end(r->steps, r->extension, r->answer, keys_of(r, chunk), chunk))
        return vfl_no_memory(err);
    return VFL_OK;
}

static vfl_status hold(const run *r, vfl_error *err)
{
    for (size_t first = 0; first < r->rows; first += r->step)
        VFL_TRY(answer(r, chunk_at(r, first), err));
    return VFL_OK;
}

static vfl_status choose(const run *r, vfl_error *err)
{
    for (size_t first = 0, asked = 0; first < r->rows; first += r->step) {
        for (; asked < vfl_min(r->rows, first + VFL_STEPS_AHEAD * r->step); asked += r->step)
            VFL_TRY(ask(r, chunk_at(r, asked), err));
        VFL_TRY(end(r, chunk_at(r, first), err));
    }
    return VFL_OK;
}

/* Room for a chunk's messages, and for the keys that a chooser on the CPU keeps. */
static vfl_status make_room(run *r, bool holds, vfl_error *err)
{
    struct vfl_transfers *state = r->state;
    const size_t blocks = vfl_steps_blocks(r->steps, r->step);
    const size_t wire = blocks * VFL_TREES + r->step * vfl_steps_bytes(r->steps) / 16 + 2;
    const size_t keys = holds || r->on_gpu ? 0 : VFL_STEPS_AHEAD * blocks * VFL_BLOCK;

    if (state->wire_values < wire) {
        const size_t values = vfl_max(wire, vfl_min(8 * wire, CHUNK_BYTES / 15));
        vfl_device_buffer_free(&r->party->device, state->wire);
        state->wire = vfl_device_buffer_new(&r->party->device, values * sizeof *state->wire);
        state->wire_values = state->wire != NULL ? values : 0;
    }
    if (state->key_values < keys) {
        vfl_arena_free(&state->arena);
        state->key_values = keys + keys / 2;
        state->keys = VFL_NEW(&state->arena, vfl_u128, state->key_values);
    }
    if (state->wire == NULL || state->arena.failed)
        return vfl_no_memory(err);
    r->request = state->wire;
    r->answer = (uint8_t *)(state->wire + blocks * VFL_TREES);
    return VFL_OK;
}

/* The guest holds in every table link, so one extension is all that the GPU needs. */
static vfl_status start_gpu(const run *r, vfl_error *err)
{
    const vfl_extension_secrets secrets = vfl_extension_secrets_of(r->extension);

    r->state->gpu = vfl_device_table(&r->party->device, "vfl_gpu_table_link", NULL);
    return r->state->gpu->open(&r->state->gpu_state, &secrets, err);
}

static vfl_status need_extension(vfl_party *party, size_t holder, vfl_error *err)
{
    if (party->transfers == NULL &&
        (party->transfers = calloc(1, sizeof *party->transfers)) == NULL)
        return vfl_no_memory(err);
    vfl_extension **extension = &party->transfers->extensions[party->self == holder];
    return *extension == NULL ? make_base_transfers(party, extension, holder, err) : VFL_OK;
}

static vfl_status run_steps(vfl_party *party, size_t holder, const vfl_steps *steps, size_t rows,
                            vfl_packed_rows *scoring, vfl_error *err)
{
    const bool holds = party->self == holder;
    const size_t row_bytes = vfl_steps_bytes(steps) + steps->count * VFL_TRANSFER_BYTES;
    const size_t most = vfl_min(vfl_ceil_div(rows, VFL_STEPS_AHEAD), CHUNK_BYTES / row_bytes);

    VFL_TRY(need_extension(party, holder, err));
    struct vfl_transfers *state = party->transfers;
    run r = {.party = party,
             .state = state,
             .extension = state->extensions[holds],
             .steps = steps,
             .scoring = scoring,
             .on_gpu = steps->table != NULL && holder == VFL_GUEST && rows >= LEAST_GPU_ROWS &&
                       party->device.kind == VFL_DEVICE_GPU,
             .rows = rows,
             .step = VFL_BLOCK * vfl_ceil_div(vfl_max(most, 1), VFL_BLOCK)};
    if (r.on_gpu && state->gpu_state == NULL)
        VFL_TRY(start_gpu(&r, err));
    VFL_TRY(make_room(&r, holds, err));
    const vfl_status status = holds ? hold(&r, err) : choose(&r, err);
    state->blocks += vfl_steps_blocks(steps, rows);
    return status;
}

vfl_status vfl_transfers_run(vfl_party *party, size_t holder, const vfl_steps *steps, size_t rows,
                             vfl_error *err)
{
    return run_steps(party, holder, steps, rows, NULL, err);
}

vfl_status vfl_transfers_run_on_scores(vfl_party *party, const vfl_steps *steps, size_t rows,
                                       vfl_packed_rows *scoring, vfl_error *err)
{
    return run_steps(party, VFL_GUEST, steps, rows, scoring, err);
}

/* Some layers of a shuffle, one after another in each message. */
typedef struct {
    vfl_shuffle shuffle;
    vfl_span layers;
    vfl_extension *extension;
    uint64_t first_block;
    vfl_u128 *request, *keys;
    uint8_t *answer;
    size_t blocks, switches; /* of the layers so far */
} network;

typedef enum {
    MEASURE,
    ASK,
    ANSWER,
    END
} stage;

static bool walk_layers(network *n, stage what)
{
    const vfl_steps *steps = &n->shuffle.steps;
    bool ok = true;

    n->blocks = n->switches = 0;
    for (size_t layer = n->layers.first; layer < n->layers.first + n->layers.count && ok; layer++) {
        const vfl_steps_rows rows = {0, vfl_shuffle_enter(&n->shuffle, layer),
                                     n->first_block + n->blocks};
        const size_t requested = n->blocks * VFL_TREES, kept = n->blocks * VFL_BLOCK;
        const size_t answered = n->switches * vfl_steps_bytes(steps);
        if (what == ASK)
            ok = vfl_steps_ask(steps, n->extension, n->request + requested, n->keys + kept, rows);
        if (what == ANSWER)
            ok = vfl_steps_answer(steps, n->extension, n->answer + answered, n->request + requested,
                                  rows);
        if (what == END)
            ok = vfl_steps_end(steps, n->extension, n->answer + answered, n->keys + kept, rows);
        n->blocks += vfl_steps_blocks(steps, rows.count);
        n->switches += rows.count;
    }
    return ok;
}

/* The chooser knows all its switches at the start, so many layers share a round trip. */
static vfl_status run_network(vfl_party *party, network *n, vfl_arena *arena, size_t holder,
                              vfl_error *err)
{
    const bool holds = party->self == holder;
    const size_t chooser = vfl_other_end(party, holder), bytes = vfl_steps_bytes(&n->shuffle.steps);

    VFL_TRY(need_extension(party, holder, err));
    n->extension = party->transfers->extensions[holds];
    n->first_block = party->transfers->blocks;
    walk_layers(n, MEASURE);
    party->transfers->blocks += n->blocks;
    n->request = VFL_NEW(arena, vfl_u128, (n->blocks * VFL_TREES));
    n->keys = VFL_NEW(arena, vfl_u128, (holds ? 0 : n->blocks * VFL_BLOCK));
    n->answer = VFL_NEW(arena, uint8_t, (n->switches * bytes + sizeof *n->keys));
    if (arena->failed || (!holds && !walk_layers(n, ASK)))
        return vfl_no_memory(err);
    VFL_TRY(vfl_hand_over(party, chooser, holder, "transfer-request", n->request,
                          n->blocks * VFL_TREES, sizeof *n->request, err));
    if (holds && !walk_layers(n, ANSWER))
        return vfl_no_memory(err);
    VFL_TRY(vfl_hand_over(party, holder, chooser, "transfer-answer", n->answer, n->switches, bytes,
                          err));
    return holds || walk_layers(n, END) ? VFL_OK : vfl_no_memory(err);
}

vfl_status vfl_transfers_shuffle(vfl_party *party, vfl_u128 *shares, size_t count, size_t bytes,
                                 uint32_t *places, vfl_error *err)
{
    const size_t holder = places != NULL ? vfl_other_end(party, party->self) : party->self;
    network n = {.shuffle = vfl_shuffle_of(shares, count, bytes)};
    vfl_arena arena = {0};
    vfl_status status =
        places != NULL ? vfl_shuffle_route_var(&n.shuffle, &arena, places, err) : VFL_OK;

    for (size_t first = 0; first < n.shuffle.layers && status == VFL_OK; first += n.layers.count) {
        vfl_arena room = {0};
        n.layers = (vfl_span){
            first, vfl_min(n.shuffle.layers - first, vfl_ceil_div(MOST_SHUFFLED, count))};
        status = run_network(party, &n, &room, holder, err);
        vfl_arena_free(&room);
    }
    vfl_arena_free(&arena);
    return status;
}
