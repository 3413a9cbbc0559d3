/* The model families, as functions of a row's score z and label y. */
#ifndef VFL_FAMILY_FAMILY_H
#define VFL_FAMILY_FAMILY_H

#include "core/family/form.h"

#include <stdbool.h>

/* The last three have half the unit deviance as their loss, and the log link. */
typedef enum {
    VFL_BINOMIAL, /* loss log(1 + e^z) - y z */
    VFL_GAUSSIAN, /* loss (y - z)^2 / 2 */
    VFL_POISSON,  /* loss e^z - y z */
    VFL_GAMMA,
    VFL_TWEEDIE,           /* variance mean^parameter, for a parameter from 1 to 2 */
    VFL_NEGATIVE_BINOMIAL, /* variance mean + mean^2 / parameter */
    VFL_FAMILIES,
} vfl_family_kind;

typedef struct {
    vfl_family_kind kind;
    double parameter;
} vfl_distribution;

/* What scales the variance that a family gives its mean. */
typedef enum {
    VFL_DISPERSION_ONE,
    VFL_DISPERSION_ESTIMATED,
    VFL_DISPERSION_TESTED, /* 1, unless the rows plainly deny it */
} vfl_dispersion_rule;

typedef struct {
    const char *name, *title;
    bool log_link;
    vfl_dispersion_rule dispersion;
    double (*mean)(double z);
    double (*link)(double mean);
    double (*loss)(double z, double y, double parameter);
    vfl_form (*form)(double parameter);
} vfl_family;

const vfl_family *vfl_family_of(vfl_family_kind kind);

static inline double vfl_loss(vfl_distribution family, double z, double y)
{
    return vfl_family_of(family.kind)->loss(z, y, family.parameter);
}

static inline vfl_form vfl_form_of(vfl_distribution family)
{
    return vfl_family_of(family.kind)->form(family.parameter);
}

/* The loss of a perfect prediction. */
double vfl_least_loss(vfl_distribution family, double y);

/* Where the dispersion is not one, the variance is the mean to this power. */
double vfl_variance_power(vfl_distribution family);

/* NULL, or what a label must be and `y` is not. */
const char *vfl_label_fault(vfl_distribution family, double y);

/* What multiplies the inverse Hessian, given Pearson's statistic over its degrees of freedom. */
double vfl_dispersion_used(vfl_family_kind kind, double pearson, double freedom);

/* What multiplies a sandwich covariance in a finite sample, as in Stata and statsmodels. */
static inline double vfl_sandwich_correction(double clusters, double rows, double rank)
{
    return clusters / (clusters - 1) * (rows - 1) / (rows - rank);
}

#endif
