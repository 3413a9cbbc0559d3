/* The table link: integer shares of factor * shape(own + s), for the sigmoid or its slope, with
 * noise but no bias. A sum over many rows averages the noise away, and the link costs a fraction of
 * a precise one. The holder has `own` and the factor, and the two have integer shares of s, with
 * |s| < range.
 *
 * The shares are taken round a circle of cells. The chooser's is uniform, so it falls at a random
 * place in a random cell. The holder makes a short Legendre series for every cell, whose mean over
 * that place is the shape. The two share the chooser's cell's series, and then its value there
 * (table_row.h). Every number on the way is rounded at random.
 *
 * For each unit of factor, a value's deviation is under 2^-noise_bits and its bias under 1e-6. An
 * integral's deviation is up to 8 times that. A share wraps with a chance of 2^-wrap_bits. */
#ifndef VFL_TRANSFER_TABLE_LINK_H
#define VFL_TRANSFER_TABLE_LINK_H

#include "core/base/arena.h"
#include "core/family/form.h"
#include "core/transfer/steps.h"
#include "core/transfer/table_row.h"

#define VFL_TABLE_MAX_RANGE 64
#define VFL_TABLE_MAX_FACTOR_BITS 12

typedef struct {
    vfl_shape shape;
    unsigned noise_bits;  /* from VFL_NOISIEST to VFL_QUIETEST */
    uint32_t range;       /* from 1 to VFL_TABLE_MAX_RANGE */
    unsigned factor_bits; /* factors are from 0 to 2^this */
    unsigned wrap_bits;   /* up to VFL_TABLE_MOST_BITS */
    bool integral;        /* of the sigmoid is wanted too */
} vfl_table_link_request;

typedef struct {
    vfl_steps steps;
    vfl_table_link_rows rows; /* set its scores, own, factors and out before a run */
    size_t count;             /* of the rows */
    uint8_t *coins;
} vfl_table_link;

/* The holder's: the plan that sends the fewest bytes. The chooser must be told it. */
vfl_table_link_plan vfl_table_link_choose_plan(vfl_table_link_request request);

/* The holder's: a plan's coefficients at each point of the grid. */
void vfl_table_link_find_grid(double *grid, const vfl_table_link_plan *plan,
                              vfl_table_link_request request);

/* Work out the steps of a plan, which may be a peer's. False if it is out of bounds. */
bool vfl_table_link_lay_out(vfl_table_link *out, vfl_table_link_plan plan,
                            vfl_table_link_request request);

/* Then make the holder's grid or the chooser's coins for `count` rows, in `arena`. */
VFL_MUST_USE vfl_status vfl_table_link_prepare(vfl_table_link *link, vfl_arena *arena,
                                               vfl_table_link_request request, size_t count,
                                               bool holds, vfl_error *err);

/* After the steps, the chooser writes whether each coin was wrong, and the holder reads that. Both
 * then have their integer shares in `out`. */
size_t vfl_table_link_flip_bytes(const vfl_table_link *link);
void vfl_table_link_end_choosing(const vfl_table_link *link, uint8_t *flips);
void vfl_table_link_end_holding(const vfl_table_link *link, const uint8_t *flips);

#endif
