/* How some rows' residuals are packed into plaintexts. It follows from sizes that all parties know.
 */
#ifndef VFL_MPC_LANES_H
#define VFL_MPC_LANES_H

#include "fl/mpc/layout.h"

/* Row i lies in lane i / plaintexts of plaintext i % plaintexts. */
typedef struct {
    size_t count, plaintexts;
    unsigned bits;          /* of a lane, under 128 */
    unsigned fraction_bits; /* of a residual */
    unsigned whole_bits; /* bound a column's sum; the lane has some to spare, which show a fault */
} vfl_lanes;

/* More lanes mean fewer plaintexts to send, but more products to send back. */
vfl_lanes vfl_lanes_of(const vfl_layout *layout, size_t rows);

#endif
