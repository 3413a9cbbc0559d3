/* A family as parties can share it. With z a row's score, the slope of its loss is
 *
 *     b0 + b1 y  +  the sum over the terms of (a0 + a1 y) shape(rate z + shift),
 *
 * so the labels are only ever a factor or a constant, and both are the guest's. */
#ifndef VFL_FAMILY_FORM_H
#define VFL_FAMILY_FORM_H

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    VFL_SHAPE_ONE,
    VFL_SHAPE_LINE,
    VFL_SHAPE_SQUARE,
    VFL_SHAPE_EXP,
    VFL_SHAPE_SIGMOID, /* sigmoid(x) - 1/2, whose integral from 0 is log cosh(x / 2) */
    VFL_SHAPE_SLOPE,   /* of the sigmoid */
} vfl_shape;

typedef struct {
    vfl_shape shape;
    double rate, shift;
    double a0, a1;
} vfl_term;

#define VFL_MAX_FORM_TERMS 2

typedef struct {
    double b0, b1;
    size_t count;
    vfl_term terms[VFL_MAX_FORM_TERMS];
    /* A row's expected curvature is this term plus information_base. */
    vfl_term information;
    double information_base;
} vfl_form;

/* How closely a shape is followed. Early steps need little, and nearly flat losses much. */
typedef enum {
    VFL_FINE,   /* 1e-6 */
    VFL_COARSE, /* 1e-4 */
    VFL_FINEST, /* 2e-8 */
    /* From one of these to the other, a precision p allows noise with no bias, and a deviation of
     * 2^-p. Only a sum over many rows can use it. */
    VFL_NOISIEST = 6,
    VFL_QUIETEST = 15,
} vfl_precision;

static inline bool vfl_is_noisy(vfl_precision precision)
{
    return precision >= VFL_NOISIEST && precision <= VFL_QUIETEST;
}

static inline double vfl_precision_error(vfl_precision precision)
{
    if (vfl_is_noisy(precision))
        return 1.0 / (1 << precision);
    return precision == VFL_FINE ? 1e-6 : precision == VFL_COARSE ? 1e-4 : 2e-8;
}

double vfl_shape_value(vfl_shape shape, double x);

/* An integral of a line, an exponential or the sigmoid. */
double vfl_shape_integral(vfl_shape shape, double x);

static inline double vfl_term_factor(const vfl_term *term, double y)
{
    return term->a0 + term->a1 * y;
}

/* The logistic loss, cut off after its second power. */
extern const vfl_form vfl_taylor_form;

#endif
