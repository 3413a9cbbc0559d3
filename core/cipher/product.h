/* [[X'd]] for a quantised design matrix X. Back ends take non-negative exponents only, so this
 * shifts dense columns and splits sparse ones by sign. It then corrects for the shifts and for the
 * sparse columns' centres under encryption, so that the sum of d is not revealed. */
#ifndef VFL_CIPHER_PRODUCT_H
#define VFL_CIPHER_PRODUCT_H

#include "core/cipher/cipher.h"
#include "core/dense/matrix.h"

typedef struct vfl_product vfl_product;

/* Prepare rows [first, first + count) of x, which is quantised and need not outlive the result. */
VFL_MUST_USE vfl_status vfl_product_new(vfl_product **out, vfl_cipher *cipher, const vfl_matrix *x,
                                        size_t first, size_t count, vfl_error *err);

/* As product_feed and product_finish in cipher.h; `row` counts from the first prepared row.
 * out[j] encrypts the sum over i of d[i] * X[i][j] * 2^VFL_FEATURE_BITS. */
VFL_MUST_USE vfl_status vfl_product_feed(vfl_product *product, const vfl_vector *chunk, size_t row,
                                         size_t count, vfl_error *err);
VFL_MUST_USE vfl_status vfl_product_finish(vfl_product *product, vfl_vector *out, vfl_error *err);

void vfl_product_free(vfl_product *product); /* accepts NULL */

#endif
