/* Integer shares of the product of the holder's number and the chooser's, by Gilboa's method: a
 * step for each bit of the chooser's mantissa, and then one for each bit of its exponent. */
#ifndef VFL_TRANSFER_MULTIPLY_H
#define VFL_TRANSFER_MULTIPLY_H

#include "core/link/wide.h"
#include "core/transfer/steps.h"

/* The chooser's number is mantissa * 2^exponent, and the mantissa is signed. */
typedef struct {
    vfl_i128 mantissa;
    unsigned exponent;
} vfl_multiplier;

typedef struct vfl_multiplication vfl_multiplication;
struct vfl_multiplication {
    vfl_steps steps;
    unsigned mantissa_bits, exponent_bits; /* together at most VFL_MAX_BLOCKS */
    /* The product is taken modulo 2^(8 bytes), and should be 40 bits narrower. Shares are divided
     * by 2^shift, and are added to `values`. */
    size_t bytes, shift;
    vfl_i128 *values;
    /* Each party gives its own. */
    vfl_wide (*multiplicand)(const void *context, size_t row);
    vfl_multiplier (*multiplier)(const void *context, size_t row);
    const void *context;
};

/* Fill in the steps, once the rest is set. */
void vfl_multiplication_plan(vfl_multiplication *product);

#endif
