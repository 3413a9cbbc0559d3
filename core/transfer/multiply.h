/* Integer shares of a shared number times the chooser's factor, by Gilboa's method: a step for each
 * bit of the factor. */
#ifndef VFL_TRANSFER_MULTIPLY_H
#define VFL_TRANSFER_MULTIPLY_H

#include "core/transfer/steps.h"

typedef struct {
    vfl_steps steps;
    const vfl_i128 *factors; /* the chooser's */
    unsigned factor_bits;    /* with the sign; at most VFL_MAX_BLOCKS */
    /* The product is taken modulo 2^(8 bytes), should be 40 bits narrower than that, and is divided
     * by 2^shift. */
    size_t bytes, shift;
    vfl_i128 *shares; /* of the number, and afterwards of the product */
} vfl_multiplication;

/* Fill in the steps, once the rest is set. */
void vfl_multiplication_plan(vfl_multiplication *product);

#endif
