/* How each data party packs a row into plaintexts (core/paillier/packing.h), for held features. The
 * guest reads every party's sums, so it must know the hosts' lanes. A closed host's follow from the
 * sizes alone. An open host fits its lanes to its columns, and describes them. */
#ifndef VFL_MPC_ROW_PACKING_H
#define VFL_MPC_ROW_PACKING_H

#include "core/paillier/packing.h"
#include "fl/mpc/layout.h"

/* By party. Everyone has the widths, but only the owner and the guest have the rest. */
typedef struct {
    uint64_t widths[VFL_MAX_PARTIES]; /* ciphertexts in a row */
    vfl_packing packings[VFL_MAX_PARTIES];
    vfl_matrix outlines[VFL_MAX_PARTIES]; /* the columns' kinds and centres, with no rows */
} vfl_row_packings;

/* The data parties call it together. It lives in the layout's arena. */
VFL_MUST_USE vfl_status vfl_row_packings_agree(vfl_row_packings *out, vfl_layout *layout,
                                               vfl_error *err);

#endif
