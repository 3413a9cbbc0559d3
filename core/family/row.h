/* One row's part in a Newton step: the families of family.h again, with one exponential for all
 * three terms and no branch, so that both vector units and CUDA can inline them. */
#ifndef VFL_FAMILY_ROW_H
#define VFL_FAMILY_ROW_H

#include "core/family/family.h"

#include <math.h>

#ifdef __CUDACC__
#define VFL_ROW_FUNCTION __device__ inline
#else
#define VFL_ROW_FUNCTION static inline __attribute__((always_inline))
#endif

/* The weighted loss, and its first and second derivatives by the score. */
typedef struct {
    double loss, residual, curvature;
} vfl_row_terms;

VFL_ROW_FUNCTION vfl_row_terms vfl_family_row(vfl_family_kind family, double z, double y,
                                              double weight)
{
    vfl_row_terms row = {(z - y) * (z - y) / 2, z - y, 1};

    if (family == VFL_BINOMIAL) {
        /* By way of the less likely class, whose probability keeps its digits however small. */
        const double odds = exp(-fabs(z));
        const double unlikely = odds / (1 + odds);
        const double sign = copysign(1.0, z);
        const double miss = (1 + sign) / 2 - y;
        row.loss = miss * z + log(1 + odds);
        row.residual = miss - sign * unlikely;
        row.curvature = unlikely * (1 - unlikely);
    } else if (family == VFL_POISSON) {
        /* A row without weight must not overflow. */
        row.curvature = exp(weight > 0 ? z : 0);
        row.loss = row.curvature - y * z;
        row.residual = row.curvature - y;
    }
    row.loss *= weight;
    row.residual *= weight;
    row.curvature *= weight;
    return row;
}

#endif
