#include "core/model/evidence.h"

#include "core/dense/blas.h"
#include "core/dense/cholesky.h"

#include <math.h>

#define FIRST_ROWS 128.0 /* the penalty starts as the curvature of this many rows */
#define AMPLE_ROWS 2000  /* for each column */
#define MOST_PENALTY 64.0

static double on_grid(double l2)
{
    return exp2(round(2 * log2(l2)) / 2);
}

double vfl_evidence_first(vfl_evidence_terms terms)
{
    return on_grid(FIRST_ROWS * terms.curvature / terms.rows);
}

bool vfl_evidence_matters(vfl_evidence_terms terms)
{
    return terms.rows * fmin(4 * terms.curvature, 1) < AMPLE_ROWS * terms.columns;
}

vfl_status vfl_evidence_spectrum(vfl_numbers *out, vfl_arena *arena, const double *gram,
                                 size_t size, size_t skip, vfl_error *err)
{
    const size_t count = size - skip;
    double *block = VFL_NEW(arena, double, (count * count));

    *out = (vfl_numbers){count, VFL_NEW(arena, double, count)};
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t at = 0; at < count * count; at++)
        block[at] = gram[(skip + at / count) * size + skip + at % count];
    if (count > 0 && LAPACKE_dsyev(LAPACK_COL_MAJOR, 'N', 'L', (lapack_int)count, block,
                                   (lapack_int)count, out->items) != 0)
        return vfl_fail(err, VFL_ENUMERIC, "the Gram matrix could not be decomposed");
    return VFL_OK;
}

double vfl_evidence_freedom(vfl_numbers spectrum, double curvature, double l2)
{
    double freedom = 0;

    for (size_t k = 0; k < spectrum.count; k++)
        freedom += 1 - l2 / (curvature * fmax(spectrum.items[k], 0) + l2);
    return freedom;
}

bool vfl_evidence_next(double *l2, vfl_evidence_terms terms, double freedom, double squares)
{
    const double before = *l2, wanted = freedom / (terms.rows * squares);

    *l2 = on_grid(fmin(fmax(wanted, terms.curvature / terms.rows / MOST_PENALTY),
                       MOST_PENALTY * terms.curvature));
    return fabs(log2(*l2 / before)) > 1.25;
}
