/* The moves are cut into equal slices, and a lane takes a new slice whenever it ends one. A bucket
 * belongs to the slice with its first move. A slice that starts in the middle of a bucket's moves
 * multiplies them into a *spill* instead, and the spills are the inputs of another, shorter round.
 */
#include "core/cipher/accumulate.h"

#include "core/base/basics.h"

#include <omp.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHORTEST_SLICE = 4,
    SLICES_PER_LANE = 32, /* lanes idle for about half a slice at the end */
    PARALLEL_BATCHES = 32,
};

typedef struct {
    const vfl_ring *ring;
    vfl_buckets buckets;
    const uint64_t *inputs;
    const vfl_move *moves;
    size_t count, slice_length;
    uint64_t *spills; /* one for each slice */
    atomic_size_t next_slice;
} round_state;

typedef struct {
    const vfl_move *next, *end;
    uint64_t *spill; /* NULL once the slice has reached a bucket of its own */
} lane_state;

static void free_buckets(vfl_work *work)
{
    free(work->buckets.numbers);
    free(work->buckets.filled);
    work->buckets = (vfl_buckets){0};
    work->bucket_capacity = 0;
}

static void free_moves(vfl_work *work)
{
    if (work->moves != NULL)
        sodium_memzero(work->moves, work->move_capacity * sizeof *work->moves);
    free(work->moves);
    work->moves = NULL;
    work->move_capacity = 0;
}

vfl_status vfl_work_empty(vfl_work *work, const vfl_ring *ring, size_t count, vfl_error *err)
{
    count = vfl_max(count, 1);
    if (count > work->bucket_capacity) {
        free_buckets(work);
        work->buckets =
            (vfl_buckets){vfl_ring_numbers_new(ring, count), malloc(count * sizeof(bool))};
        if (work->buckets.numbers == NULL || work->buckets.filled == NULL)
            return vfl_no_memory(err);
        work->bucket_capacity = count;
    }
    memset(work->buckets.filled, 0, count * sizeof(bool));
    return VFL_OK;
}

vfl_status vfl_work_reserve_moves(vfl_work *work, size_t count, vfl_error *err)
{
    if (count <= work->move_capacity)
        return VFL_OK;
    free_moves(work);
    count += count / 8; /* chunks of equal length differ a little */
    work->moves = malloc(count * sizeof *work->moves);
    if (work->moves == NULL)
        return vfl_no_memory(err);
    work->move_capacity = count;
    return VFL_OK;
}

void vfl_work_free(vfl_work *work)
{
    free_buckets(work);
    free_moves(work);
}

static bool starts_midway(const round_state *r, size_t slice)
{
    const vfl_move *first = r->moves + slice * r->slice_length;

    return slice > 0 && first[-1].bucket == first->bucket;
}

static uint64_t *input_of(const round_state *r, const vfl_move *move)
{
    return (uint64_t *)r->inputs + move->input * r->ring->number_words;
}

static uint64_t *bucket_of(const round_state *r, const vfl_move *move)
{
    return r->buckets.numbers + move->bucket * r->ring->number_words;
}

static bool take_slice(round_state *r, lane_state *lane)
{
    const size_t words = r->ring->number_words;
    const size_t slice = atomic_fetch_add_explicit(&r->next_slice, 1, memory_order_relaxed);
    const size_t first = slice * r->slice_length;

    if (first >= r->count)
        return false;
    *lane = (lane_state){r->moves + first, r->moves + vfl_min(first + r->slice_length, r->count),
                         starts_midway(r, slice) ? r->spills + slice * words : NULL};
    if (lane->spill != NULL)
        memcpy(lane->spill, input_of(r, lane->next++), words * sizeof(uint64_t));
    return true;
}

/* Go on to the lane's next product, copying into empty buckets on the way. False at the end. */
static bool advance(round_state *r, lane_state *lane, uint64_t **target, uint64_t **input)
{
    for (;;) {
        while (lane->next == lane->end)
            if (!take_slice(r, lane))
                return false;

        const vfl_move *move = lane->next++;
        if (lane->spill != NULL && move[-1].bucket != move->bucket)
            lane->spill = NULL;
        *target = lane->spill != NULL ? lane->spill : bucket_of(r, move);
        *input = input_of(r, move);
        if (lane->spill != NULL || r->buckets.filled[move->bucket])
            return true;
        memcpy(*target, *input, r->ring->number_words * sizeof(uint64_t));
        r->buckets.filled[move->bucket] = true;
    }
}

/* List what the lane's next product will read, and a copy before that. */
static void look_ahead(const round_state *r, const lane_state *lane, vfl_upcoming *upcoming)
{
    const vfl_move *move = lane->next;

    if (move == lane->end)
        return;
    upcoming->numbers[upcoming->count++] = input_of(r, move);
    if (move[-1].bucket == move->bucket)
        return;
    upcoming->numbers[upcoming->count++] = bucket_of(r, move);
    if (!r->buckets.filled[move->bucket] && move + 1 < lane->end)
        upcoming->numbers[upcoming->count++] = input_of(r, move + 1);
}

static void work(round_state *r)
{
    const vfl_ring *ring = r->ring;
    alignas(64) uint64_t product[VFL_BATCH_WORDS], factor[VFL_BATCH_WORDS];
    uint64_t *targets[VFL_MAX_LANES], *inputs[VFL_MAX_LANES];
    lane_state lanes[VFL_MAX_LANES] = {0};
    vfl_upcoming upcoming;
    size_t busy = ring->lanes;

    for (;;) {
        for (size_t i = 0; i < busy;)
            if (advance(r, &lanes[i], &targets[i], &inputs[i]))
                i++;
            else
                lanes[i] = lanes[--busy];
        if (busy == 0)
            return;
        ring->engine->gather(ring, product, targets, busy);
        ring->engine->gather(ring, factor, inputs, busy);
        upcoming.count = 0;
        for (size_t i = 0; i < busy; i++)
            look_ahead(r, &lanes[i], &upcoming);
        ring->engine->multiply(ring, product, product, factor, &upcoming);
        ring->engine->scatter(ring, targets, product, busy);
    }
}

vfl_status vfl_accumulate(const vfl_ring *ring, vfl_buckets buckets, const uint64_t *inputs,
                          const vfl_move *moves, size_t count, vfl_error *err)
{
    const size_t most_slices = (size_t)omp_get_max_threads() * ring->lanes * SLICES_PER_LANE;
    const size_t room = vfl_min(most_slices, vfl_ceil_div(count, SHORTEST_SLICE));

    /* Rounds take turns with two halves of these: a round reads the last one's spills. */
    uint64_t *spills = vfl_ring_numbers_new(ring, 2 * room);
    vfl_move *spilled = calloc(2 * room + 1, sizeof *spilled);
    const bool allocated = spills != NULL && spilled != NULL;

    for (size_t half = 0; allocated && count > 0; half = room - half) {
        const size_t length = vfl_max(vfl_ceil_div(count, most_slices), SHORTEST_SLICE);
        round_state r = {
            ring, buckets, inputs, moves, count, length, spills + half * ring->number_words, 0};

#pragma omp parallel if (count > PARALLEL_BATCHES * ring->lanes)
        work(&r);

        count = 0;
        for (size_t slice = 0; slice * length < r.count; slice++)
            if (starts_midway(&r, slice))
                spilled[half + count++] = (vfl_move){moves[slice * length].bucket, (uint32_t)slice};
        inputs = r.spills;
        moves = spilled + half;
    }
    free(spills);
    free(spilled);
    return allocated ? VFL_OK : vfl_no_memory(err);
}
