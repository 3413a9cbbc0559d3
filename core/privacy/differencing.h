/* Whether sums over some sets of rows can be added and subtracted to leave a sum over a few people.
 *
 * The sets come from several divisions of the rows, such as by month and by region. A *cell* is the
 * rows that are in the same sets. Any combination of the sums, and of the sum over all the rows,
 * treats a cell's rows alike. So it is of enough people if it involves one cell that is. That holds
 * of every combination if the large cells alone tell the sets apart as well as all the cells do:
 * if the matrix of sets by cells keeps its rank without the small cells. The test errs towards
 * refusing, since many small cells together may be enough. */
#ifndef VFL_PRIVACY_DIFFERENCING_H
#define VFL_PRIVACY_DIFFERENCING_H

#include "core/privacy/crowd.h"

#define VFL_MAX_DIVISIONS 8
#define VFL_MAX_SETS 255

typedef struct {
    size_t rows;
    /* By row, a byte for each division: the number of the row's set, or 0 if it is in none. The
     * numbers run from 1 to `sets`, and no two divisions share one. */
    const uint64_t *sets_of_row;
    size_t sets;
    const double *weight; /* these two are as for vfl_crowd_of */
    const uint32_t *group;
} vfl_row_sets;

VFL_MUST_USE vfl_status vfl_survives_differencing(bool *out, const vfl_row_sets *sets,
                                                  vfl_error *err);

#endif
