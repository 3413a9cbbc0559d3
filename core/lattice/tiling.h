/* How the product of a matrix and some vectors is cut into products of polynomials.
 *
 * A tile of the matrix lies row after row in one polynomial. The matching run of each vector lies
 * backwards in another, a whole tile apart from the next vector's. In their product, the last
 * coefficient in each row's run is that row times that vector, and no other term reaches it. */
#ifndef VFL_LATTICE_TILING_H
#define VFL_LATTICE_TILING_H

#include "core/lattice/rlwe.h"

/* The matrix has `outer` rows of `inner` cells, and each vector has `inner` numbers. */
typedef struct {
    size_t outer, inner, vectors;
} vfl_lattice_shape;

typedef struct {
    vfl_lattice_shape whole, tile;
    vfl_lattice_shape counts; /* of the tiles along each side */
    size_t ciphertexts, replies, reply_bytes;
    vfl_rlwe_places places;
} vfl_lattice_tiling;

/* The tiling with the fewest bytes and least work. It follows from the shape alone, none of whose
 * sides is 0. */
vfl_lattice_tiling vfl_lattice_tile(vfl_lattice_shape shape);

#endif
