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

const vfl_family *vfl_family_of(vfl_family_kind kind)
{
    static const vfl_family families[] = {
        [VFL_BINOMIAL] = {"binomial", sigmoid, logit, binomial_variance, binomial_loss},
        [VFL_GAUSSIAN] = {"gaussian", identity, identity, one, gaussian_loss},
        [VFL_POISSON] = {"poisson", exp, log, identity, poisson_loss},
    };

    return &families[kind];
}
