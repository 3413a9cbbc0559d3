#include "core/family/family.h"

#include <math.h>

static double sigmoid(double z)
{
    const double small = exp(-fabs(z));

    return (z >= 0 ? 1 : small) / (1 + small);
}

static double logit(double mean)
{
    return log(mean / (1 - mean));
}

static double binomial_variance(double mean)
{
    return mean * (1 - mean);
}

static double binomial_loss(double z, double y)
{
    return fmax(z, 0) - y * z + log1p(exp(-fabs(z)));
}

static double identity(double value)
{
    return value;
}

static double one(double mean)
{
    (void)mean;
    return 1;
}

static double gaussian_loss(double z, double y)
{
    return (y - z) * (y - z) / 2;
}

static double poisson_loss(double z, double y)
{
    return exp(z) - y * z;
}

static vfl_form binomial_form(void)
{
    return (vfl_form){.b0 = 0.5,
                      .b1 = -1,
                      .count = 1,
                      .terms = {{VFL_SHAPE_SIGMOID, .rate = 1, .a0 = 1}},
                      .information = {VFL_SHAPE_SLOPE, .rate = 1, .a0 = 1}};
}

static vfl_form gaussian_form(void)
{
    return (vfl_form){.b1 = -1,
                      .count = 1,
                      .terms = {{VFL_SHAPE_LINE, .rate = 1, .a0 = 1}},
                      .information = {VFL_SHAPE_ONE, .a0 = 1}};
}

static vfl_form poisson_form(void)
{
    return (vfl_form){.b1 = -1,
                      .count = 1,
                      .terms = {{VFL_SHAPE_EXP, .rate = 1, .a0 = 1}},
                      .information = {VFL_SHAPE_EXP, .rate = 1, .a0 = 1}};
}

const vfl_family *vfl_family_of(vfl_family_kind kind)
{
    static const vfl_family families[] = {
        [VFL_BINOMIAL] = {"binomial", sigmoid, logit, binomial_variance, binomial_loss,
                          binomial_form},
        [VFL_GAUSSIAN] = {"gaussian", identity, identity, one, gaussian_loss, gaussian_form},
        [VFL_POISSON] = {"poisson", exp, log, identity, poisson_loss, poisson_form},
    };

    return &families[kind];
}
