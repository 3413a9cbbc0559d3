/* Shares of X v, where a host has X and the guest has v, with no third party.
 *
 * The guest encrypts each coefficient under its own key, once in each lane of a plaintext. The host
 * raises those to its cells, which gives a ciphertext with a row's score in each lane. It adds a
 * mask that is uniform mod n, under a full fresh r^n. The guest decrypts noise, and each cuts the
 * lanes out of its own number. */
#ifndef VFL_MPC_PACKED_ROWS_H
#define VFL_MPC_PACKED_ROWS_H

#include "core/dense/matrix.h"
#include "fl/mpc/party.h"

#define VFL_PACKED_PIECES 2

/* Some rows of the host's quantised matrices, one piece after another. The guest gives only the
 * counts. */
typedef struct {
    const vfl_matrix *x;
    vfl_span span;
} vfl_packed_piece;

/* The encrypted coefficients, for several products with one v. Start it with the first two. */
typedef struct {
    vfl_arena *arena;
    size_t rows; /* about as many as the products will have in all */
    uint64_t *bases;
} vfl_packed_bases;

typedef struct {
    size_t host, columns;
    vfl_packed_piece pieces[VFL_PACKED_PIECES];
    const double *v;        /* the guest's; it is rounded to 2^-28 */
    vfl_packed_bases *kept; /* NULL sends them anew */
} vfl_packed_product;

/* Every data party calls this together before the first product, to get the guest's key. */
VFL_MUST_USE vfl_status vfl_packed_rows_prepare(vfl_party *party, vfl_error *err);

/* The guest and that host call it together. Each gets an integer share of each row's score, under
 * 2^76, with VFL_SHARE_BITS. A score of size s comes out wrong with a chance of s / 2^43. If the
 * job names the lattice cipher, lattice/scores.c does the work. */
VFL_MUST_USE vfl_status vfl_packed_rows_multiply(vfl_i128 *shares, vfl_party *party,
                                                 const vfl_packed_product *product, vfl_error *err);

/* The same product, with each chunk of rows made only when it is awaited. The next step can then
 * work on the first rows while the last are still on their way. The two must await the same rows,
 * at the same place among their messages, and may make no other such product in between. */
typedef struct vfl_packed_rows vfl_packed_rows;

/* The guest waits for nothing here. The matrices and `shares` must outlive *out, which the caller
 * frees even if this fails. */
VFL_MUST_USE vfl_status vfl_packed_rows_start(vfl_packed_rows **out, vfl_i128 *shares,
                                              vfl_party *party, const vfl_packed_product *product,
                                              vfl_error *err);

/* Await the first `count` rows. The first piece's last row brings all the rest with it. These three
 * accept NULL, and then do nothing. */
VFL_MUST_USE vfl_status vfl_packed_rows_await(vfl_packed_rows *self, size_t count, vfl_error *err);

/* Await the rows after the first piece. */
VFL_MUST_USE vfl_status vfl_packed_rows_await_rest(vfl_packed_rows *self, vfl_error *err);
void vfl_packed_rows_free(vfl_packed_rows *self);

#endif
