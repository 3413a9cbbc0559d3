/* AES-128 on four blocks at once, for processors with AVX-512 and VAES. The extension enciphers 32
 * blocks for each transfer, under thousands of keys, and OpenSSL 3.0 takes one block an
 * instruction. Its time depends on no key or text. */
#ifndef VFL_TRANSFER_VAES_H
#define VFL_TRANSFER_VAES_H

#include "core/base/basics.h"

#include <stdbool.h>

#define VFL_MOST_HASHED 128 /* values at once */

typedef struct {
    vfl_u128 of_round[11];
} vfl_round_keys;

typedef struct {
    void (*expand)(vfl_round_keys *out, const vfl_u128 *key);
    /* The rest work in whole fours, so the arrays must have room for `count` rounded up.
     *
     * Encipher `in` under four keys. `total` gets the sum of the four streams, `odd` gains the
     * second and the fourth, and `upper` gains the last two. */
    void (*sum_streams)(vfl_u128 *total, vfl_u128 *odd, vfl_u128 *upper,
                        const vfl_round_keys keys[4], const vfl_u128 *in, size_t count);
    /* The pads of transfer.h, for each in[i] ^ *offset. */
    void (*hash)(vfl_u128 *out, size_t stride, size_t length, const vfl_round_keys *keys,
                 const vfl_u128 *in, size_t count, const vfl_u128 *offset, uint64_t block);
    void (*add)(vfl_u128 *restrict sum, const vfl_u128 *restrict more, size_t count);
} vfl_vaes_ops;

/* NULL if this processor cannot. */
const vfl_vaes_ops *vfl_vaes(void);

#endif
