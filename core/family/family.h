/* The model families, as functions of a row's score z and label y. */
#ifndef VFL_FAMILY_FAMILY_H
#define VFL_FAMILY_FAMILY_H

#include "core/family/form.h"

typedef enum {
    VFL_BINOMIAL, /* loss log(1 + e^z) - y z */
    VFL_GAUSSIAN, /* loss (y - z)^2 / 2 */
    VFL_POISSON,  /* loss e^z - y z */
} vfl_family_kind;

typedef struct {
    const char *name;
    double (*mean)(double z);
    double (*link)(double mean);
    double (*variance)(double mean); /* the slope of the mean, where it has this value */
    double (*loss)(double z, double y);
    vfl_form (*form)(void);
} vfl_family;

const vfl_family *vfl_family_of(vfl_family_kind kind);

#endif
