#include "core/cipher/pippenger.h"

#include "core/base/basics.h"
#include "core/cipher/back_ends.h"
#include "core/cipher/tasks.h"

#include <omp.h>
#include <string.h>

enum {
    MOVES_AT_ONCE = 1 << 22, /* on average: a longer chunk is cut into blocks of rows */
    PARALLEL_MOVES = 50000,
};

/* A window's inputs within a block of rows, and the place of their moves. */
typedef struct {
    size_t begin, end, first_move;
} span;

typedef struct {
    const vfl_ring *ring;
    const vfl_bucket_plan *plan;
    uint64_t *buckets, *out;
} horner_job;

static size_t seek(const vfl_window *w, size_t row)
{
    return vfl_exponents_seek(&(vfl_exponents){w->count, NULL, w->rows},
                              row - vfl_min(row, w->first_row));
}

/* A counting sort, which costs about a hundredth of the products that it arranges. */
static void sort_moves(vfl_move *moves, uint32_t *places, const vfl_window *w, span s,
                       size_t first_row)
{
    memset(places, 0, (w->buckets + 1) * sizeof *places);
    for (size_t at = s.begin; at < s.end; at++)
        places[w->keys[at]]++;
    for (uint32_t key = 1, place = 0; key <= w->buckets; key++) {
        const uint32_t size = places[key];

        places[key] = place;
        place += size;
    }
    for (size_t at = s.begin; at < s.end; at++) {
        const size_t key = w->keys[at];
        const size_t row = w->rows != NULL ? w->rows[at] : w->first_row + at;

        if (key != 0)
            moves[s.first_move + places[key]++] =
                (vfl_move){(uint32_t)(w->first_bucket + key - 1), (uint32_t)(row - first_row)};
    }
}

/* Leave in work->moves those of rows [first_row, end_row), and count them. */
static vfl_status list_moves(vfl_work *work, size_t *total, vfl_arena *scratch,
                             const vfl_plan_stage *stage, size_t first_row, size_t end_row,
                             vfl_error *err)
{
    const size_t room = stage->most_buckets + 1;
    span *spans = VFL_NEW(scratch, span, stage->window_count);

    VFL_TRY(vfl_arena_check(scratch, err));
    *total = 0;
    for (size_t k = 0; k < stage->window_count; k++) {
        const vfl_window *w = &stage->windows[k];
        const span s = {seek(w, first_row), seek(w, end_row), *total};
        size_t moves = 0;

#pragma omp simd reduction(+ : moves)
        for (size_t at = s.begin; at < s.end; at++)
            moves += w->keys[at] != 0;
        spans[k] = s;
        *total += moves;
    }

    const bool parallel = *total > PARALLEL_MOVES;
    uint32_t *places =
        VFL_NEW(scratch, uint32_t, room * (parallel ? (size_t)omp_get_max_threads() : 1));
    VFL_TRY(vfl_arena_check(scratch, err));
    VFL_TRY(vfl_work_reserve_moves(work, *total, err));
#pragma omp parallel for schedule(dynamic) if (parallel)
    for (size_t k = 0; k < stage->window_count; k++)
        if (spans[k].begin < spans[k].end)
            sort_moves(work->moves, places + (size_t)omp_get_thread_num() * room,
                       &stage->windows[k], spans[k], first_row);
    return VFL_OK;
}

static vfl_status feed_stage(vfl_work *work, const vfl_ring *ring, const vfl_plan_stage *stage,
                             const uint64_t *inputs, size_t first_row, size_t count, vfl_error *err)
{
    const size_t block = 1 + MOVES_AT_ONCE * stage->rows / vfl_max(stage->cells, 1);

    if (first_row == 0)
        VFL_TRY(vfl_work_empty(work, ring, stage->buckets, err));
    for (size_t done = 0; done < count; done += block) {
        vfl_arena scratch = {0};
        size_t moves = 0;
        const vfl_status status = list_moves(work, &moves, &scratch, stage, first_row + done,
                                             first_row + vfl_min(done + block, count), err);

        vfl_arena_free(&scratch);
        VFL_TRY(status);
        VFL_TRY(vfl_accumulate(ring, work->buckets, inputs + done * ring->number_words, work->moves,
                               moves, err));
    }
    return VFL_OK;
}

vfl_status vfl_pippenger_feed(vfl_pippenger *state, const vfl_ring *ring,
                              const vfl_bucket_plan *plan, const uint64_t *chunk, size_t first_row,
                              size_t count, vfl_error *err)
{
    return feed_stage(&state->sides[0], ring, &plan->first, chunk, first_row, count, err);
}

/* Join the bits of a batch of columns by Horner's rule. */
static void join_planes(const void *context, size_t first, size_t count)
{
    const horner_job *j = context;
    const vfl_ring *ring = j->ring;
    alignas(64) uint64_t product[VFL_BATCH_WORDS], factor[VFL_BATCH_WORDS];
    alignas(64) uint64_t one[2 * VFL_MAX_LIMBS];
    uint64_t *planes[VFL_MAX_LANES] = {0};

    vfl_ring_write(ring, one, ring->one, 1);
    memcpy(product, ring->one, ring->batch_words * sizeof *product);
    for (size_t bit = j->plan->bits; bit-- > 0;) {
        for (size_t lane = 0; lane < count; lane++) {
            const size_t plane = j->plan->planes[(first + lane) * j->plan->bits + bit];

            planes[lane] = plane == 0 ? one : j->buckets + (plane - 1) * ring->number_words;
        }
        ring->engine->gather(ring, factor, planes, count);
        ring->engine->square(ring, product, product);
        ring->engine->multiply(ring, product, product, factor, NULL);
    }
    vfl_ring_write(ring, j->out + first * ring->number_words, product, count);
}

vfl_status vfl_pippenger_finish(vfl_pippenger *state, const vfl_ring *ring,
                                const vfl_bucket_plan *plan, uint64_t *out, vfl_error *err)
{
    size_t side = 0;

    for (const vfl_plan_stage *stage = plan->first.next; stage != NULL; stage = stage->next) {
        const uint64_t *inputs = state->sides[side].buckets.numbers;

        side = 1 - side;
        VFL_TRY(feed_stage(&state->sides[side], ring, stage, inputs, 0, stage->rows, err));
    }
    vfl_run_tasks(join_planes, &(horner_job){ring, plan, state->sides[side].buckets.numbers, out},
                  plan->columns, ring->lanes, VFL_HEAVY);
    return VFL_OK;
}

void vfl_pippenger_free(vfl_pippenger *state)
{
    vfl_work_free(&state->sides[0]);
    vfl_work_free(&state->sides[1]);
}
