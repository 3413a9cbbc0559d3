/* What a coefficient is allowed to be. */
#ifndef VFL_SOLVER_SIGN_H
#define VFL_SOLVER_SIGN_H

typedef enum {
    VFL_SIGN_FREE,
    VFL_SIGN_UP,   /* 0 or more */
    VFL_SIGN_DOWN, /* 0 or less */
    VFL_SIGN_ZERO, /* its column is left out */
} vfl_sign;

/* The allowed value that is nearest to this one. */
static inline double vfl_sign_allow(vfl_sign sign, double value)
{
    return sign == VFL_SIGN_ZERO || (sign == VFL_SIGN_UP && value < 0) ||
                   (sign == VFL_SIGN_DOWN && value > 0)
               ? 0
               : value;
}

#endif
