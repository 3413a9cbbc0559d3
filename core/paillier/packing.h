/* A row of a quantised matrix as a few plaintexts, such that a sum of rows times residuals can be
 * read back as X'r. Each column has a lane just wide enough for its sum, so a rare 0/1 column takes
 * few bits. The last lane holds 1 in every row: its sum centres the sparse columns, and shows an
 * overflow. */
#ifndef VFL_PAILLIER_PACKING_H
#define VFL_PAILLIER_PACKING_H

#include "core/base/arena.h"
#include "core/base/basics.h"
#include "core/dense/matrix.h"
#include "core/paillier/key.h"

typedef struct {
    size_t plaintext;
    unsigned shift, bits;
    double unit; /* of the integers in the lane */
} vfl_packed_column;

typedef struct {
    size_t columns, lanes;
    size_t width, words; /* plaintexts in a row, and words in each */
    vfl_packed_column *lane;
} vfl_packing;

/* Place the lanes, whose bits are set, in as few plaintexts as their order allows. */
void vfl_packing_lay_out(vfl_packing *packing, unsigned key_bits);

/* For residuals of `residual_bits` bits, fraction included. It lives in `arena`. */
VFL_MUST_USE vfl_status vfl_packing_fit(vfl_packing *out, vfl_arena *arena, const vfl_matrix *x,
                                        unsigned residual_bits, unsigned key_bits, vfl_error *err);

/* One that anybody can work out: it suits any values under 2^12, and has no lane of ones. */
VFL_MUST_USE vfl_status vfl_packing_plain(vfl_packing *out, vfl_arena *arena, size_t rows,
                                          size_t columns, unsigned residual_bits, unsigned key_bits,
                                          vfl_error *err);

/* Two's-complement plaintexts for rows [first, first + count), row after row. */
void vfl_packing_rows(const vfl_packing *packing, uint64_t *plain, const vfl_matrix *x,
                      size_t first, size_t count);

/* A row's signed plaintexts mod n, with these integers in its lanes. They may be wider than those.
 */
void vfl_packing_values(const vfl_packing *packing, uint64_t *plain, const vfl_i128 *values,
                        const vfl_public_key *key);

/* The sum of those rows' plaintexts times `shares`, which are under 2^115, as signed plaintexts mod
 * n. False when memory runs out. */
bool vfl_packing_sum(const vfl_packing *packing, uint64_t *plain, const vfl_matrix *x, size_t first,
                     size_t count, const vfl_i128 *shares, const vfl_public_key *key);

/* X'r, from a row of residues plus a row of signed plaintexts, where r has `fraction_bits`.
 * False if a lane has overflowed. */
bool vfl_packing_read(const vfl_packing *packing, double *out, const uint64_t *residues,
                      const uint64_t *more, const vfl_matrix *x, int fraction_bits,
                      const vfl_public_key *key);

#endif
