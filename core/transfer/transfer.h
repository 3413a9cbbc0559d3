/* Random oblivious transfers between a holder, who gets two pads for each, and a chooser, who gets
 * the one that its bit picks. It is secure against a party that follows the protocol.
 *
 * 128 base transfers (base.h) are extended by Roy's SoftSpokenOT (eprint 2022/192), with k = 8, the
 * repetition code, and AES-128 in counter mode as the generator. Pads are H(x, i) = P(P(x) ^ i) ^
 * P(x), the tweakable correlation-robust hash of Guo, Katz, Wang and Yu (eprint 2019/074,
 * section 7.4), where P is AES under a key that is public but new for each 1,024 transfers. That
 * hash loses a bit of security whenever the uses of one key double.
 *
 * Transfers come in blocks of 128. A block's number must never be used twice with one extension.
 * Everything here is secret but the messages. */
#ifndef VFL_TRANSFER_TRANSFER_H
#define VFL_TRANSFER_TRANSFER_H

#include "core/base/basics.h"
#include "core/base/error.h"
#include "core/transfer/base.h"

#include <stdbool.h>

#define VFL_BLOCK 128      /* transfers */
#define VFL_MAX_BLOCKS 128 /* in one call */
#define VFL_TREE_DEPTH 8   /* the paper's k */
#define VFL_TREES (VFL_BLOCK / VFL_TREE_DEPTH)
#define VFL_LEAVES ((size_t)1 << VFL_TREE_DEPTH)
#define VFL_TRANSFER_BYTES (16 / VFL_TREE_DEPTH) /* that the chooser sends for each */
#define VFL_BLOCKS_A_KEY (1024 / VFL_BLOCK)      /* of the pads' hash */

typedef struct vfl_extension vfl_extension;

/* The base transfers run the other way: the chooser offers, and the holder replies. */
typedef struct {
    vfl_curve_point points[VFL_BLOCK];
} vfl_base_reply;

/* Then the chooser grows trees of seeds. From each level's two sums, under the base transfers'
 * pads, the holder gets every leaf but one. The first level is the pads themselves. */
typedef struct {
    vfl_u128 sums[VFL_TREES][VFL_TREE_DEPTH - 1][2];
} vfl_base_trees;

/* Free *out even if these fail. A message that is not made of points is VFL_EPROTO. */
VFL_MUST_USE vfl_status vfl_extension_offer(vfl_extension **out, vfl_curve_point *offer,
                                            vfl_error *err);
VFL_MUST_USE vfl_status vfl_extension_reply(vfl_extension **out, vfl_base_reply *reply,
                                            const vfl_curve_point *offer, vfl_error *err);
VFL_MUST_USE vfl_status vfl_extension_grow(vfl_extension *extension, vfl_base_trees *trees,
                                           const vfl_base_reply *reply, vfl_error *err);
void vfl_extension_finish(vfl_extension *extension, const vfl_base_trees *trees);
void vfl_extension_free(vfl_extension *extension); /* accepts NULL */

/* What another device needs to do the rest. It points into the extension. */
typedef struct {
    bool holds;
    const vfl_u128 *leaves; /* VFL_LEAVES for each tree */
    const vfl_u128 *delta, *hash_key;
} vfl_extension_secrets;

vfl_extension_secrets vfl_extension_secrets_of(const vfl_extension *extension);

/* The threads of the OpenMP team of whoever made the extension may call the rest at once. They give
 * false if OpenSSL fails. For each block, `message` holds VFL_TREES values and `keys` VFL_BLOCK. */

/* Bit i of choices[b] is the chooser's for transfer i of block first + b. */
bool vfl_extension_choose(vfl_extension *extension, vfl_u128 *message, vfl_u128 *keys,
                          const vfl_u128 *choices, uint64_t first, size_t blocks);
bool vfl_extension_hold(vfl_extension *extension, vfl_u128 *keys, const vfl_u128 *message,
                        uint64_t first, size_t blocks);

/* Pads of `length` values for one block's transfers, the i-th at pads[i * stride]. The holder asks
 * for those of each `bit`; the chooser passes false, and gets those of its own bits. */
bool vfl_extension_pads(vfl_extension *extension, vfl_u128 *pads, size_t stride, size_t length,
                        const vfl_u128 *keys, uint64_t block, bool bit);

#endif
