/* Ciphertexts that arrive once and are raised to fresh scalars many times: a partner's encrypted
 * rows. They stay on the cipher's device, in its own form. Rows that do not fit there are streamed
 * from host memory, and beyond that from a file that has no name.
 *
 * These calls count as uses of the cipher, which one thread uses at a time. Free the rows before
 * closing it. */
#ifndef VFL_CIPHER_HELD_H
#define VFL_CIPHER_HELD_H

#include "core/base/basics.h"
#include "core/cipher/cipher.h"

typedef struct vfl_held vfl_held;

/* `rows` rows of `width` ciphertexts each, under the cipher's key. `folder` is where they may spill
 * when neither the device nor host memory holds them. On failure *out is NULL. */
VFL_MUST_USE vfl_status vfl_held_new(vfl_held **out, vfl_cipher *cipher, size_t rows, size_t width,
                                     const char *folder, vfl_error *err);

/* The same within given limits, where vfl_held_new takes them from the machine. */
typedef struct {
    size_t resident, in_memory; /* ciphertexts on the device, and then in host memory */
    size_t buckets, block_rows; /* work space, and the rows that are sorted at once */
} vfl_held_limits;

VFL_MUST_USE vfl_status vfl_held_new_within(vfl_held **out, vfl_cipher *cipher, size_t rows,
                                            size_t width, const char *folder,
                                            vfl_held_limits limits, vfl_error *err);

/* Rows arrive once, in order, in chunks of any size, in wire form, row after row. They are checked
 * as from_wire checks them. */
VFL_MUST_USE vfl_status vfl_held_store(vfl_held *held, const uint64_t *wire, size_t first_row,
                                       size_t count, vfl_error *err);

/* For each s < sets and k < width, wire[s * width + k] is the product over i < count of
 *
 *     base[first_row + i][k] ^ scalars[s * stride + i]  mod n^2,
 *
 * in wire form and not re-randomised. Those rows must have been stored. Scalars are signed, secret,
 * under 2^120 in magnitude, and may be 0. Time and addresses depend on them: the cost follows the
 * widest, and the number that are not 0. A base that shares a factor with n gives VFL_EPROTO if its
 * scalar is negative, and otherwise a result that is no ciphertext. */
VFL_MUST_USE vfl_status vfl_held_product(vfl_held *held, uint64_t *wire, const vfl_i128 *scalars,
                                         size_t sets, size_t stride, size_t first_row, size_t count,
                                         vfl_error *err);

void vfl_held_free(vfl_held *held); /* accepts NULL */

#endif
