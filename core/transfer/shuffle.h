/* An oblivious shuffle (Mohassel and Sadeghian, eprint 2013/137). The holder and the chooser have
 * shares of a list, and end with fresh shares of it in an order that only the chooser
 * knows. The list passes through a Benes network, which can make any order: about 2 log2(count)
 * layers of switches, each of which swaps two items or leaves them. A switch is one transfer, and
 * costs 2 bytes more than an item. */
#ifndef VFL_TRANSFER_SHUFFLE_H
#define VFL_TRANSFER_SHUFFLE_H

#include "core/base/arena.h"
#include "core/transfer/steps.h"

/* Put the numbers from `first` to `end` at those same places of `order`, shuffled by the random
 * draws there (Fisher and Yates). */
void vfl_order_from_draws(uint32_t *order, const uint64_t *draws, size_t first, size_t end);

typedef struct {
    vfl_steps steps; /* of the current layer; its rows are the switches */
    size_t count, layers;
    vfl_u128 *shares;
    bool *swaps; /* the chooser's: `count` for each layer, by the first item of a switch */
    size_t layer;
} vfl_shuffle;

/* The shares are modulo 2^(8 bytes). Their higher bits mean nothing afterwards. */
vfl_shuffle vfl_shuffle_of(vfl_u128 *shares, size_t count, size_t bytes);

/* The chooser sets the switches, in `arena`, so that item i ends at places[i]. `places` is secret,
 * and is spoiled. Which memory this touches depends on it. */
VFL_MUST_USE vfl_status vfl_shuffle_route_var(vfl_shuffle *shuffle, vfl_arena *arena,
                                              uint32_t *places, vfl_error *err);

/* Make the steps those of a layer, and give the number of its switches. Run every layer in turn. */
size_t vfl_shuffle_enter(vfl_shuffle *shuffle, size_t layer);

#endif
