/* The lattice cipher's random numbers. Each call expands a fresh seed from the system's generator
 * with ChaCha20, and takes a time that does not depend on what it draws. */
#ifndef VFL_LATTICE_DRAW_H
#define VFL_LATTICE_DRAW_H

#include "core/lattice/ring.h"

#define VFL_LATTICE_SEED_BYTES 32
#define VFL_LATTICE_MOST_ERROR 21

/* N numbers that are uniform on -1, 0 and 1. */
void vfl_lattice_draw_ternary(double *out);

/* N errors: each is the heads in 42 tosses of a coin, less 21. Their deviation is 3.24. */
void vfl_lattice_draw_errors(double *out);

/* Uniform fractions. */
void vfl_lattice_draw_masks(vfl_u128 *out, size_t count);

/* The uniform polynomial that a public seed stands for. */
void vfl_lattice_expand_seed(const vfl_lattice_ring *ring, vfl_polynomial *out,
                             const uint8_t seed[VFL_LATTICE_SEED_BYTES]);

#endif
