/* The host's product for packed rows (packed_rows.h), where its matrix has indicators
 * (core/dense/indicators.h). It finds what each mark adds to a score, and adds those up. */
#ifndef VFL_MPC_MARKED_ROWS_H
#define VFL_MPC_MARKED_ROWS_H

#include "core/dense/indicators.h"
#include "fl/mpc/sparse_rows.h"

/* Start it as {0}, and do not move it. */
typedef struct {
    vfl_packed_product marks; /* of the first piece alone; its columns are 0 until it is open */
    vfl_sparse_rows sparse;
    vfl_comb comb; /* which is quicker, where it has tables */
    vfl_arena arena;
} vfl_marked_rows;

/* For a product's first piece, which has these indicators. `cells` is set up for the product
 * itself. */
VFL_MUST_USE vfl_status vfl_marked_rows_open(vfl_marked_rows *out, const vfl_sparse_rows *cells,
                                             const vfl_indicators *indicators, vfl_error *err);

/* The ciphertexts with these numbers. Lanes beyond the first piece's rows get 0. */
VFL_MUST_USE vfl_status vfl_marked_rows_multiply(uint64_t *out, vfl_marked_rows *self,
                                                 vfl_span replies, vfl_error *err);
void vfl_marked_rows_free(vfl_marked_rows *self);

#endif
