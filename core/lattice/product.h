/* Shares of a matrix times some vectors, where one party, the *asker*, has the vectors and a key,
 * and another has the matrix. The asker encrypts, the other replies, and the asker decrypts.
 *
 * The vectors are fractions (ring.h), one vector after another. The cells are rounded to integers
 * in units of 2^-VFL_LATTICE_CELL_BITS. The two parties' shares, one vector's results after
 * another's, add up modulo 2^VFL_LATTICE_SHARE_BITS to the top bits of each result, rounded up or
 * down without bias. One thread calls these functions, and they use all of OpenMP's. */
#ifndef VFL_LATTICE_PRODUCT_H
#define VFL_LATTICE_PRODUCT_H

#include "core/base/error.h"
#include "core/base/span.h"
#include "core/lattice/tiling.h"

#define VFL_LATTICE_CELL_BITS 24

/* A fresh secret key, the ring's tables and each thread's working memory. */
typedef struct vfl_lattice vfl_lattice;

VFL_MUST_USE vfl_status vfl_lattice_open(vfl_lattice **out, const vfl_lattice_engine *engine,
                                         vfl_error *err);
void vfl_lattice_close(vfl_lattice *lattice); /* wipes it; accepts NULL */

/* Write a public key, of VFL_LATTICE_CIPHERTEXT_BYTES. */
void vfl_lattice_public_key(vfl_lattice *lattice, uint8_t *out);

/* Read a peer's, which lasts as long as `lattice`. VFL_EPROTO if it is malformed. */
VFL_MUST_USE vfl_status vfl_lattice_parse_key(vfl_lattice *lattice, const vfl_rlwe_ciphertext **out,
                                              const uint8_t *wire, vfl_error *err);

/* Some cells of the matrix. Cell (outer.first + o, inner.first + i) goes to out[o * stride + i]. */
typedef struct {
    double *out;
    size_t stride;
    vfl_span outer, inner;
} vfl_lattice_cells;

typedef struct {
    void (*write)(const void *context, const vfl_lattice_cells *cells); /* called by any thread */
    const void *context;
    const vfl_u128 *added; /* vectors of our own to add to the asker's first, or NULL */
} vfl_lattice_matrix;

/* Write tiling->ciphertexts. */
void vfl_lattice_encrypt(vfl_lattice *lattice, uint8_t *out, const vfl_lattice_tiling *tiling,
                         const vfl_u128 *vectors);

/* Write tiling->replies, and add our shares to `shares`. It fails on a malformed ciphertext, and on
 * cells so large that the flood would not hide them; nothing may then be sent. */
VFL_MUST_USE vfl_status vfl_lattice_reply(vfl_lattice *lattice, uint8_t *out, vfl_u128 *shares,
                                          const vfl_lattice_tiling *tiling,
                                          const vfl_lattice_matrix *matrix,
                                          const vfl_rlwe_ciphertext *askers_key,
                                          const uint8_t *ciphertexts, vfl_error *err);

/* Add the asker's shares to `shares`. VFL_EPROTO if a reply is malformed. */
VFL_MUST_USE vfl_status vfl_lattice_decrypt(vfl_lattice *lattice, vfl_u128 *shares,
                                            const vfl_lattice_tiling *tiling,
                                            const uint8_t *replies, vfl_error *err);

#endif
