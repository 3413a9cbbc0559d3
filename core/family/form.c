#include "core/family/form.h"

#include <math.h>

const vfl_form vfl_taylor_form = {
    .b0 = 0.5,
    .b1 = -1,
    .count = 1,
    .terms = {{VFL_SHAPE_LINE, .rate = 1, .a0 = 0.25}},
    .information = {VFL_SHAPE_ONE, .a0 = 0.25},
};

double vfl_shape_value(vfl_shape shape, double x)
{
    switch (shape) {
    case VFL_SHAPE_ONE:
        return 1;
    case VFL_SHAPE_LINE:
        return x;
    case VFL_SHAPE_SQUARE:
        return x * x;
    case VFL_SHAPE_EXP:
        return exp(x);
    case VFL_SHAPE_SIGMOID:
        return tanh(x / 2) / 2;
    case VFL_SHAPE_SLOPE:
        break;
    }
    return 1 / (2 + 2 * cosh(x));
}

double vfl_shape_integral(vfl_shape shape, double x)
{
    if (shape == VFL_SHAPE_SIGMOID)
        return fabs(x) / 2 + log1p(exp(-fabs(x))) - M_LN2;
    return shape == VFL_SHAPE_EXP ? exp(x) : x * x / 2;
}
