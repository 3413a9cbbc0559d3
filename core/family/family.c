#include "core/family/family.h"

#include "core/family/row.h"

static double sigmoid(double z)
{
    const double small = exp(-fabs(z));

    return (z >= 0 ? 1 : small) / (1 + small);
}

static double logit(double mean)
{
    return log(mean / (1 - mean));
}

static double identity(double value)
{
    return value;
}

static double softplus(double z)
{
    return fmax(z, 0) + log1p(exp(-fabs(z)));
}

static double binomial_loss(double z, double y, double unused)
{
    (void)unused;
    return fmax(z, 0) - y * z + log1p(exp(-fabs(z)));
}

static double gaussian_loss(double z, double y, double unused)
{
    (void)unused;
    return (y - z) * (y - z) / 2;
}

static double poisson_loss(double z, double y, double unused)
{
    (void)unused;
    return exp(z) - y * z;
}

static double tweedie_loss(double z, double y, double power)
{
    return vfl_tweedie_row(z, y, power).loss;
}

static double gamma_loss(double z, double y, double unused)
{
    (void)unused;
    return tweedie_loss(z, y, 2);
}

static double negative_binomial_loss(double z, double y, double theta)
{
    return (y + theta) * (softplus(z - log(theta)) - log1p(y / theta)) +
           (y > 0 ? y * (log(y) - z) : 0);
}

static vfl_form binomial_form(double unused)
{
    (void)unused;
    return (vfl_form){.b0 = 0.5,
                      .b1 = -1,
                      .count = 1,
                      .terms = {{VFL_SHAPE_SIGMOID, .rate = 1, .a0 = 1}},
                      .information = {VFL_SHAPE_SLOPE, .rate = 1, .a0 = 1}};
}

static vfl_form gaussian_form(double unused)
{
    (void)unused;
    return (vfl_form){.b1 = -1,
                      .count = 1,
                      .terms = {{VFL_SHAPE_LINE, .rate = 1, .a0 = 1}},
                      .information = {VFL_SHAPE_ONE, .a0 = 1}};
}

static vfl_form poisson_form(double unused)
{
    (void)unused;
    return (vfl_form){.b1 = -1,
                      .count = 1,
                      .terms = {{VFL_SHAPE_EXP, .rate = 1, .a0 = 1}},
                      .information = {VFL_SHAPE_EXP, .rate = 1, .a0 = 1}};
}

static vfl_form gamma_form(double unused)
{
    (void)unused;
    return (vfl_form){.b0 = 1,
                      .count = 1,
                      .terms = {{VFL_SHAPE_EXP, .rate = -1, .a1 = -1}},
                      .information = {VFL_SHAPE_ONE, .a0 = 1}};
}

static vfl_form tweedie_form(double power)
{
    const vfl_term mean = {VFL_SHAPE_EXP, .rate = 2 - power, .a0 = 1};

    if (power == 1 || power == 2)
        return (power == 1 ? poisson_form : gamma_form)(0);
    return (vfl_form){.count = 2,
                      .terms = {mean, {VFL_SHAPE_EXP, .rate = 1 - power, .a1 = -1}},
                      .information = mean};
}

/* The slope is (y + theta) sigmoid(z - log theta) - y. */
static vfl_form negative_binomial_form(double theta)
{
    return (vfl_form){.b0 = theta / 2,
                      .b1 = -0.5,
                      .count = 1,
                      .terms = {{VFL_SHAPE_SIGMOID, 1, -log(theta), theta, 1}},
                      .information = {VFL_SHAPE_SIGMOID, 1, -log(theta), theta, 0},
                      .information_base = 0.5};
}

const vfl_family *vfl_family_of(vfl_family_kind kind)
{
    static const vfl_family families[] = {
        {"binomial", "Logistic", false, VFL_DISPERSION_ONE, sigmoid, logit, binomial_loss,
         binomial_form},
        {"gaussian", "Linear", false, VFL_DISPERSION_ESTIMATED, identity, identity, gaussian_loss,
         gaussian_form},
        {"poisson", "Poisson", true, VFL_DISPERSION_TESTED, exp, log, poisson_loss, poisson_form},
        {"gamma", "Gamma", true, VFL_DISPERSION_ESTIMATED, exp, log, gamma_loss, gamma_form},
        {"tweedie", "Tweedie", true, VFL_DISPERSION_ESTIMATED, exp, log, tweedie_loss,
         tweedie_form},
        {"negative_binomial", "Negative binomial", true, VFL_DISPERSION_ONE, exp, log,
         negative_binomial_loss, negative_binomial_form},
    };

    return &families[kind];
}

double vfl_least_loss(vfl_distribution family, double y)
{
    return family.kind == VFL_POISSON && y > 0 ? y - y * log(y) : 0;
}

double vfl_variance_power(vfl_distribution family)
{
    return family.kind == VFL_TWEEDIE ? family.parameter
           : family.kind == VFL_GAMMA ? 2
                                      : family.kind == VFL_POISSON;
}

const char *vfl_label_fault(vfl_distribution family, double y)
{
    if (family.kind == VFL_BINOMIAL)
        return y >= 0 && y <= 1 ? NULL : "is not a share from 0 to 1";
    if (family.kind == VFL_GAUSSIAN)
        return isnan(y) ? "is not a number" : NULL;
    if (vfl_variance_power(family) == 2)
        return y > 0 ? NULL : "is not an amount above 0; model.family \"tweedie\" allows 0";
    return y >= 0                       ? NULL
           : family.kind == VFL_TWEEDIE ? "is not an amount of 0 or more"
                                        : "is not a count of 0 or more";
}

double vfl_dispersion_used(vfl_family_kind kind, double pearson, double freedom)
{
    const vfl_dispersion_rule rule = vfl_family_of(kind)->dispersion;

    if (rule == VFL_DISPERSION_ONE ||
        (rule == VFL_DISPERSION_TESTED && !(fabs(pearson - 1) >= 4 * sqrt(2 / freedom))))
        return 1;
    return freedom > 0 ? pearson : NAN;
}
