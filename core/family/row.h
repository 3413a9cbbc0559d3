/* One row's part in a Newton step: the families of family.h again, in a form that both vector units
 * and CUDA can inline. */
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

/* (e^(rate x) - 1) / rate, which tends to x. */
VFL_ROW_FUNCTION double vfl_growth(double rate, double x)
{
    return rate != 0 ? expm1(rate * x) / rate : x;
}

/* The deviance is taken about the label, so that it keeps its digits at every power. */
VFL_ROW_FUNCTION vfl_row_terms vfl_tweedie_row(double z, double y, double power)
{
    const double above = exp((2 - power) * z), below = y * exp((1 - power) * z),
                 gap = y > 0 ? z - log(y) : 0;
    const vfl_row_terms row = {y > 0 ? pow(y, 2 - power) *
                                           (vfl_growth(2 - power, gap) - vfl_growth(1 - power, gap))
                                     : above / (2 - power),
                               above - below, (2 - power) * above + (power - 1) * below};

    return row;
}

/* With `expected`, the curvature is the mean over the labels that the model would draw. */
VFL_ROW_FUNCTION vfl_row_terms vfl_family_row(vfl_family_kind family, double parameter,
                                              bool expected, double z, double y, double weight)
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
    } else if (family == VFL_NEGATIVE_BINOMIAL) {
        const double mean = exp(z), share = mean / (mean + parameter);
        row.loss = (y + parameter) * (log1p(mean / parameter) - log1p(y / parameter)) +
                   (y > 0 ? y * (log(y) - z) : 0);
        row.residual = (y + parameter) * share - y;
        row.curvature =
            ((expected ? mean : y) + parameter) * share * parameter / (mean + parameter);
    } else if (family != VFL_GAUSSIAN) {
        const double power = family == VFL_GAMMA ? 2 : parameter;
        row = vfl_tweedie_row(z, y, power);
        row.curvature = expected ? exp((2 - power) * z) : row.curvature;
    }
    row.loss *= weight;
    row.residual *= weight;
    row.curvature *= weight;
    return row;
}

#endif
