/* The network works in place. Its first and last layers switch neighbours, and between those the
 * items at even places and those at odd places pass through networks of their own. So a layer's
 * switches join items that are a power of two apart: its *stride*. An item whose partner would lie
 * past the end has no switch. */
#include "core/transfer/shuffle.h"

#include <string.h>

#define UNSET 2 /* a side that is not chosen yet */

void vfl_order_from_draws(uint32_t *order, const uint64_t *draws, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        const size_t other = first + (size_t)((vfl_u128)draws[i] * (i - first + 1) >> 64);
        order[i] = order[other];
        order[other] = (uint32_t)i;
    }
}

static size_t stride_of(const vfl_shuffle *shuffle, size_t layer)
{
    return (size_t)1 << vfl_min(layer, shuffle->layers - 1 - layer);
}

/* The first item of a switch of the current layer. */
static size_t item_of(const vfl_shuffle *shuffle, size_t number)
{
    return number + (number & -stride_of(shuffle, shuffle->layer));
}

static vfl_u128 choose(const vfl_steps *steps, size_t number)
{
    const vfl_shuffle *shuffle = (const vfl_shuffle *)steps;

    return shuffle->swaps[shuffle->layer * shuffle->count + item_of(shuffle, number)];
}

/* The two get shares of what passes from the second item to the first: their difference, or 0. */
static void hold(const vfl_steps *steps, size_t number, uint8_t *message, const uint8_t *pads0,
                 const uint8_t *pads1)
{
    const vfl_shuffle *shuffle = (const vfl_shuffle *)steps;
    vfl_u128 *first = shuffle->shares + item_of(shuffle, number);
    vfl_u128 *second = first + stride_of(shuffle, shuffle->layer);
    const vfl_u128 correction = *second - *first + vfl_steps_load(pads0) - vfl_steps_load(pads1);

    memcpy(message, &correction, *steps->bytes);
    *first -= vfl_steps_load(pads0);
    *second += vfl_steps_load(pads0);
}

static void take(const vfl_steps *steps, size_t number, vfl_u128 bits, const uint8_t *message,
                 const uint8_t *pads)
{
    const vfl_shuffle *shuffle = (const vfl_shuffle *)steps;
    vfl_u128 *first = shuffle->shares + item_of(shuffle, number);
    vfl_u128 *second = first + stride_of(shuffle, shuffle->layer);
    const vfl_u128 passed =
        vfl_steps_load(pads) + (-bits & (vfl_steps_load(message) + *second - *first));

    *first += passed;
    *second -= passed;
}

vfl_shuffle vfl_shuffle_of(vfl_u128 *shares, size_t count, size_t bytes)
{
    size_t depth = 0;

    while ((size_t)1 << depth < count)
        depth++;
    return (vfl_shuffle){
        .steps = {.count = 1, .bytes = {bytes}, .choose = choose, .hold = hold, .take = take},
        .count = count,
        .layers = depth > 0 ? 2 * depth - 1 : 0,
        .shares = shares};
}

size_t vfl_shuffle_enter(vfl_shuffle *shuffle, size_t layer)
{
    const size_t stride = stride_of(shuffle, layer), rest = shuffle->count % (2 * stride);

    shuffle->layer = layer;
    return (shuffle->count - rest) / 2 + (vfl_max(rest, stride) - stride);
}

/* Which of the two inner networks, 0 or 1, each item takes at one stride. */
typedef struct {
    size_t count, stride;
    const uint32_t *places, *items; /* where each item must go, and the other way round */
    uint8_t *sides;
} routing;

/* Two items that share a switch, going in or coming out, must take different sides. Give this item
 * side 0, and follow what that forces. */
static void follow(const routing *r, size_t item)
{
    while (item < r->count && r->sides[item] == UNSET) {
        const size_t beside = r->places[item] ^ r->stride;
        r->sides[item] = 0;
        if (beside >= r->count)
            return;
        r->sides[r->items[beside]] = 1;
        item = r->items[beside] ^ r->stride;
    }
}

/* An item with no switch has to stay on side 0, so those come first. */
static void choose_sides(const routing *r)
{
    memset(r->sides, UNSET, r->count);
    for (size_t item = 0; item < r->count; item++)
        if ((item ^ r->stride) >= r->count)
            follow(r, item);
    for (size_t item = 0; item < r->count; item++)
        follow(r, item);
}

vfl_status vfl_shuffle_route_var(vfl_shuffle *shuffle, vfl_arena *arena, uint32_t *places,
                                 vfl_error *err)
{
    const size_t count = shuffle->count, middle = shuffle->layers / 2;
    uint32_t *items = VFL_NEW(arena, uint32_t, count);
    uint8_t *sides = VFL_NEW(arena, uint8_t, count);

    shuffle->swaps = VFL_NEW(arena, bool, ((shuffle->layers + 1) * count));
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t layer = 0; layer < middle; layer++) {
        const size_t stride = stride_of(shuffle, layer), last = shuffle->layers - 1 - layer;
        for (uint32_t item = 0; item < count; item++)
            items[places[item]] = item;
        choose_sides(&(routing){count, stride, places, items, sides});
        for (size_t place = 0; place < count; place++) {
            const size_t item = items[place], side = sides[item] * stride;
            shuffle->swaps[layer * count + item] = side != 0;
            shuffle->swaps[last * count + place] = side != 0;
            places[(item & ~stride) | side] = (uint32_t)((place & ~stride) | side);
        }
    }
    for (size_t item = 0; item < count; item++)
        shuffle->swaps[middle * count + item] = places[item] != item;
    return VFL_OK;
}
