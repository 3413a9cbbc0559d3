#include "core/transfer/steps.h"

#include "core/base/arena.h"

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
    bool ok = true;

#pragma omp parallel for schedule(dynamic) reduction(&& : ok)
    for (size_t index = 0; index < vfl_ceil_div(rows.count, VFL_BLOCK); index++) {
        const vfl_steps_rows group = group_of(steps, rows, index);
        const size_t at = index * steps->count;
        vfl_u128 choices[VFL_MAX_BLOCKS] = {0};
        for (size_t i = group.count; i-- > 0;) {
            vfl_u128 bits = steps->choose(steps, group.first_row + i);
            for (size_t step = 0; step < steps->count; step++, bits >>= 1)
                choices[step] = choices[step] << 1 | (bits & 1);
        }
        ok = ok && vfl_extension_choose(extension, request + at * VFL_TREES, keys + at * VFL_BLOCK,
                                        choices, group.first_block, steps->count);
    }
    return ok;
}

bool vfl_steps_answer(const vfl_steps *steps, vfl_extension *extension, uint8_t *answer,
                      const vfl_u128 *request, vfl_steps_rows rows)
{
    const size_t stride = pad_stride(steps), bytes = vfl_steps_bytes(steps);
    bool ok = true;

#pragma omp parallel reduction(&& : ok)
    {
        vfl_arena arena = {0};
        vfl_u128 *keys = VFL_NEW(&arena, vfl_u128, (steps->count * VFL_BLOCK));
        vfl_u128 *pads[2] = {VFL_NEW(&arena, vfl_u128, (stride * VFL_BLOCK)),
                             VFL_NEW(&arena, vfl_u128, (stride * VFL_BLOCK))};
#pragma omp for schedule(dynamic)
        for (size_t index = 0; index < vfl_ceil_div(rows.count, VFL_BLOCK); index++) {
            const vfl_steps_rows group = group_of(steps, rows, index);
            ok = ok && !arena.failed &&
                 vfl_extension_hold(extension, keys, request + index * steps->count * VFL_TREES,
                                    group.first_block, steps->count) &&
                 make_pads(steps, extension, pads[0], keys, group.first_block, false) &&
                 make_pads(steps, extension, pads[1], keys, group.first_block, true);
            for (size_t i = 0; i < group.count && ok; i++)
                steps->hold(steps, group.first_row + i, answer + (index * VFL_BLOCK + i) * bytes,
                            (const uint8_t *)(pads[0] + i * stride),
                            (const uint8_t *)(pads[1] + i * stride));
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
