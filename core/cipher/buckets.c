#include "core/cipher/buckets.h"

#include "core/base/arena.h"
#include "core/cipher/tasks.h"

#include <string.h>

enum {
    PARALLEL_DIGITS = 50000
};

typedef struct {
    const vfl_ring *ring;
    const vfl_powers *powers;
    vfl_buckets buckets;
    uint64_t *wire;
} horner_job;

/* Both passes of a counting sort. Each digit but 0 advances its bucket's place, and leaves a move
 * there unless `moves` is NULL. */
static void deal(vfl_move *moves, uint32_t *places, const vfl_powers *p, const vfl_i128 *scalars,
                 size_t stride, size_t count)
{
    const unsigned groups = p->sets * p->windows;

#pragma omp parallel for schedule(dynamic) if (groups * count > PARALLEL_DIGITS)
    for (unsigned group = 0; group < groups; group++) {
        const vfl_i128 *set = scalars + group / p->windows * stride;
        const unsigned low_bit = vfl_powers_low_bit(p, group % p->windows);
        const unsigned end_bit = vfl_powers_low_bit(p, group % p->windows + 1);

        for (size_t row = 0; row < count; row++) {
            const unsigned digit = vfl_powers_digit(set[row], low_bit, end_bit);
            const unsigned bucket = (group << p->widest) + digit;

            if (digit == 0)
                continue;
            if (moves != NULL)
                moves[places[bucket]] = (vfl_move){bucket, (uint32_t)(row * p->width)};
            places[bucket]++;
        }
    }
}

/* Leave the first column's moves in the work space, and count them. */
static vfl_status sort_moves(vfl_work *work, uint32_t *total, vfl_arena *scratch,
                             const vfl_powers *p, const vfl_i128 *scalars, size_t stride,
                             size_t count, vfl_error *err)
{
    const size_t buckets = vfl_powers_column_buckets(p);
    uint32_t *places = VFL_NEW(scratch, uint32_t, buckets);

    VFL_TRY(vfl_arena_check(scratch, err));
    deal(NULL, places, p, scalars, stride, count);
    for (size_t bucket = 0; bucket < buckets; bucket++) {
        const uint32_t size = places[bucket];

        places[bucket] = *total;
        *total += size;
    }
    VFL_TRY(vfl_work_reserve_moves(work, *total, err));
    deal(work->moves, places, p, scalars, stride, count);
    return VFL_OK;
}

vfl_status vfl_buckets_feed(vfl_work *work, const vfl_ring *ring, const vfl_powers *powers,
                            const uint64_t *bases, const vfl_i128 *scalars, size_t stride,
                            size_t count, vfl_error *err)
{
    vfl_arena scratch = {0};
    uint32_t moves = 0;
    const vfl_status status =
        sort_moves(work, &moves, &scratch, powers, scalars, stride, count, err);

    vfl_arena_free(&scratch);
    VFL_TRY(status);
    for (size_t column = 0; column < powers->width; column++) {
        const size_t first = column * vfl_powers_column_buckets(powers);
        const vfl_buckets own = {work->buckets.numbers + first * ring->number_words,
                                 work->buckets.filled + first};

        VFL_TRY(vfl_accumulate(ring, own, bases + column * ring->number_words, work->moves, moves,
                               err));
    }
    return VFL_OK;
}

static vfl_status fold(vfl_work *work, const vfl_ring *ring, const vfl_powers *p, unsigned bit,
                       vfl_error *err)
{
    const unsigned targets = vfl_powers_fold_count(p, bit);
    size_t moves = 0;

    VFL_TRY(vfl_work_reserve_moves(work, targets, err));
    for (unsigned index = 0; index < targets; index++) {
        const unsigned target = vfl_powers_fold_target(p, bit, index);
        const unsigned source = target + (1U << bit);

        /* Nothing reads the bucket of digit 0. */
        if (work->buckets.filled[source] && target % (1U << p->widest) != 0)
            work->moves[moves++] = (vfl_move){target, source};
    }
    return vfl_accumulate(ring, work->buckets, work->buckets.numbers, work->moves, moves, err);
}

static void join_planes(const void *context, size_t first, size_t count)
{
    const horner_job *j = context;
    const vfl_ring *ring = j->ring;
    alignas(64) uint64_t product[VFL_BATCH_WORDS], factor[VFL_BATCH_WORDS];
    alignas(64) uint64_t one[2 * VFL_MAX_LIMBS];
    uint64_t *planes[VFL_MAX_LANES] = {0};
    bool started = false;

    vfl_ring_write(ring, one, ring->one, 1);
    memcpy(product, ring->one, ring->batch_words * sizeof *product);
    for (unsigned bit = j->powers->bits; bit-- > 0;) {
        bool any = false;

        for (size_t lane = 0; lane < count; lane++) {
            const size_t plane = vfl_powers_plane(j->powers, (unsigned)(first + lane), bit);
            const bool filled = plane != 0 && j->buckets.filled[plane];

            planes[lane] = filled ? j->buckets.numbers + plane * ring->number_words : one;
            any |= filled;
        }
        if (started)
            ring->engine->square(ring, product, product);
        if (any) {
            ring->engine->gather(ring, factor, planes, count);
            ring->engine->multiply(ring, product, product, factor, NULL);
            started = true;
        }
    }
    vfl_ring_export(ring, j->wire + first * 2 * (size_t)ring->modulus.words, product, count);
}

vfl_status vfl_buckets_finish(vfl_work *work, const vfl_ring *ring, const vfl_powers *powers,
                              uint64_t *wire, vfl_error *err)
{
    for (unsigned bit = powers->widest; bit-- > 0;)
        VFL_TRY(fold(work, ring, powers, bit, err));
    vfl_run_tasks(join_planes, &(horner_job){ring, powers, work->buckets, wire},
                  vfl_powers_results(powers), ring->lanes, VFL_HEAVY);
    return VFL_OK;
}
