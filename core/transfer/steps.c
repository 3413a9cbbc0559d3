/* The cost and the range of a step. A transfer costs the chooser 2 bytes, by Roy's SoftSpokenOT
 * with trees of depth 8. Except in the table link, every state is kept modulo a power of two that
 * is at least 40 bits wider than its values, so its shares add up as integers. A value wraps, and
 * spoils its pass, with a chance of about 2^-40 or less. */
#include "core/transfer/steps.h"

#include "core/base/arena.h"

#include <omp.h>

size_t vfl_steps_bytes(const vfl_steps *steps)
{
    size_t bytes = 0;

    for (size_t step = 0; step < steps->count; step++)
        bytes += steps->bytes[step];
    return steps->packed_bytes > 0 ? steps->packed_bytes : bytes;
}

/* The values in a row's pads. */
static size_t pad_stride(const vfl_steps *steps)
{
    size_t values = 1;

    for (size_t step = 0; step < steps->count; step++)
        values += vfl_ceil_div(steps->bytes[step], 16);
    return values;
}

/* A group is VFL_BLOCK rows, with a block for each step. */
static vfl_steps_rows group_of(const vfl_steps *steps, vfl_steps_rows rows, size_t group)
{
    return (vfl_steps_rows){rows.first_row + group * VFL_BLOCK,
                            vfl_min(VFL_BLOCK, rows.count - group * VFL_BLOCK),
                            rows.first_block + group * steps->count};
}

/* The extension is quicker on many blocks, so a thread takes this many groups at once. */
static size_t groups_at_once(const vfl_steps *steps, size_t groups)
{
    const size_t threads = (size_t)omp_get_max_threads();

    return vfl_max(1, vfl_min(VFL_MAX_BLOCKS / steps->count, vfl_ceil_div(groups, threads)));
}

/* A block of choices for each step of a group. */
static void choose_group(vfl_u128 *choices, const vfl_steps *steps, vfl_steps_rows group)
{
    for (size_t i = group.count; i-- > 0;) {
        vfl_u128 bits = steps->choose(steps, group.first_row + i);
        for (size_t step = 0; step < steps->count; step++, bits >>= 1)
            choices[step] = choices[step] << 1 | (bits & 1);
    }
}

static bool make_pads(const vfl_steps *steps, vfl_extension *extension, vfl_u128 *pads,
                      const vfl_u128 *keys, uint64_t block, bool bit)
{
    const size_t stride = pad_stride(steps);
    bool ok = true;

    for (size_t step = 0; step < steps->count && ok; step++) {
        const size_t length = vfl_ceil_div(steps->bytes[step], 16);
        ok = vfl_extension_pads(extension, pads, stride, length, keys + step * VFL_BLOCK,
                                block + step, bit);
        pads += length;
    }
    return ok;
}

bool vfl_steps_ask(const vfl_steps *steps, vfl_extension *extension, vfl_u128 *request,
                   vfl_u128 *keys, vfl_steps_rows rows)
{
    const size_t groups = vfl_ceil_div(rows.count, VFL_BLOCK), most = groups_at_once(steps, groups);
    bool ok = true;

#pragma omp parallel for schedule(dynamic) reduction(&& : ok) if (groups > most)
    for (size_t first = 0; first < groups; first += most) {
        const size_t count = vfl_min(most, groups - first), at = first * steps->count;
        vfl_u128 choices[VFL_MAX_BLOCKS] = {0};
        for (size_t k = 0; k < count; k++)
            choose_group(choices + k * steps->count, steps, group_of(steps, rows, first + k));
        ok = ok && vfl_extension_choose(extension, request + at * VFL_TREES, keys + at * VFL_BLOCK,
                                        choices, rows.first_block + at, count * steps->count);
    }
    return ok;
}

/* `pads` has room for both kinds. */
static bool answer_group(const vfl_steps *steps, vfl_extension *extension, uint8_t *answer,
                         vfl_u128 *pads, const vfl_u128 *keys, vfl_steps_rows group)
{
    const size_t stride = pad_stride(steps), bytes = vfl_steps_bytes(steps);
    vfl_u128 *others = pads + stride * VFL_BLOCK;

    if (!make_pads(steps, extension, pads, keys, group.first_block, false) ||
        !make_pads(steps, extension, others, keys, group.first_block, true))
        return false;
    for (size_t i = 0; i < group.count; i++)
        steps->hold(steps, group.first_row + i, answer + i * bytes,
                    (const uint8_t *)(pads + i * stride), (const uint8_t *)(others + i * stride));
    return true;
}

bool vfl_steps_answer(const vfl_steps *steps, vfl_extension *extension, uint8_t *answer,
                      const vfl_u128 *request, vfl_steps_rows rows)
{
    const size_t groups = vfl_ceil_div(rows.count, VFL_BLOCK), most = groups_at_once(steps, groups);
    const size_t group_bytes = VFL_BLOCK * vfl_steps_bytes(steps),
                 group_keys = VFL_BLOCK * steps->count;
    bool ok = true;

#pragma omp parallel reduction(&& : ok) if (groups > most)
    {
        vfl_arena arena = {0};
        vfl_u128 *keys = VFL_NEW(&arena, vfl_u128, (most * group_keys));
        vfl_u128 *pads = VFL_NEW(&arena, vfl_u128, (2 * pad_stride(steps) * VFL_BLOCK));
#pragma omp for schedule(dynamic)
        for (size_t first = 0; first < groups; first += most) {
            const size_t count = vfl_min(most, groups - first), at = first * steps->count;
            ok = ok && !arena.failed &&
                 vfl_extension_hold(extension, keys, request + at * VFL_TREES,
                                    rows.first_block + at, count * steps->count);
            for (size_t k = 0; k < count && ok; k++)
                ok = answer_group(steps, extension, answer + (first + k) * group_bytes, pads,
                                  keys + k * group_keys, group_of(steps, rows, first + k));
        }
        vfl_arena_free(&arena);
    }
    return ok;
}

bool vfl_steps_end(const vfl_steps *steps, vfl_extension *extension, const uint8_t *answer,
                   const vfl_u128 *keys, vfl_steps_rows rows)
{
    const size_t stride = pad_stride(steps), bytes = vfl_steps_bytes(steps);
    bool ok = true;

#pragma omp parallel reduction(&& : ok)
    {
        vfl_arena arena = {0};
        vfl_u128 *pads = VFL_NEW(&arena, vfl_u128, (stride * VFL_BLOCK));
#pragma omp for schedule(dynamic)
        for (size_t index = 0; index < vfl_ceil_div(rows.count, VFL_BLOCK); index++) {
            const vfl_steps_rows group = group_of(steps, rows, index);
            ok = ok && !arena.failed &&
                 make_pads(steps, extension, pads, keys + index * steps->count * VFL_BLOCK,
                           group.first_block, false);
            for (size_t i = 0; i < group.count && ok; i++)
                steps->take(steps, group.first_row + i, steps->choose(steps, group.first_row + i),
                            answer + (index * VFL_BLOCK + i) * bytes,
                            (const uint8_t *)(pads + i * stride));
        }
        vfl_arena_free(&arena);
    }
    return ok;
}
