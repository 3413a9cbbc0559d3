/* The host's product for packed rows (packed_rows.h), where most of its cells are not stored. Its
 * cost follows the stored ones. */
#ifndef VFL_MPC_SPARSE_ROWS_H
#define VFL_MPC_SPARSE_ROWS_H

#include "fl/mpc/keys.h"
#include "fl/mpc/packed_rows.h"

/* Whether the first piece is sparse enough. Any other must be dense. */
bool vfl_sparse_rows_pay(const vfl_packed_product *product);

/* Start it with the first four. */
typedef struct {
    const vfl_packed_product *product;
    vfl_crypt *crypt;
    size_t lanes;
    const uint64_t *coefficients; /* encrypted: column after column, one for each lane */
    uint64_t *bases; /* those, and then what centring takes from the score in each lane */
    vfl_arena arena;
} vfl_sparse_rows;

/* The ciphertexts with these numbers, each of which has a row in each lane. */
VFL_MUST_USE vfl_status vfl_sparse_rows_multiply(uint64_t *out, vfl_sparse_rows *self,
                                                 vfl_span replies, vfl_error *err);
void vfl_sparse_rows_free(vfl_sparse_rows *self);

#endif
