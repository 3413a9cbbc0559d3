/* A product of powers with fresh scalars, by Pippenger's buckets: what the processor and the GPU
 * agree on. C and CUDA device code both build these functions.
 *
 * A scalar is read as `bits` bits of two's complement, and cut into `windows` digits of nearly
 * equal widths. Each column, set and window has a *group* of buckets, one for each digit.
 *
 * 1. Every base is multiplied into the bucket of each of its digits but 0.
 * 2. Each group is folded in halves, until its bucket 2^b holds the product of all the bases whose
 *    digit has bit b: that bit's *plane*.
 * 3. Horner's rule joins the planes. The sign bit weighs -2^(bits - 1), so its plane makes a
 *    denominator, and all the others a numerator. */
#ifndef VFL_CIPHER_POWERS_H
#define VFL_CIPHER_POWERS_H

#include "core/base/basics.h"

#include <stdbool.h>

#ifdef __CUDACC__
#define VFL_POWERS_FUNCTION static __host__ __device__ __forceinline__
#else
#define VFL_POWERS_FUNCTION static inline __attribute__((unused))
#endif

typedef struct {
    unsigned sets, width; /* of scalars, and of ciphertexts in a row */
    unsigned bits;        /* from 1 to 128 */
    bool is_signed;       /* whether the top one is a sign bit */
    unsigned windows;
    unsigned widest; /* the bits of the widest digit: a group has 2^widest buckets */
} vfl_powers;

/* What a back end can spare, and what it pays. */
typedef struct {
    bool is_host;       /* its memory is the host's, and buckets that stay empty are free */
    size_t resident;    /* ciphertexts that may stay on its device */
    size_t buckets;     /* in one product */
    double bucket_cost; /* of having a bucket and folding it, in products */
} vfl_powers_room;

/* The lowest bit of a window, or `bits` for the window after the last. */
VFL_POWERS_FUNCTION unsigned vfl_powers_low_bit(const vfl_powers *p, unsigned window)
{
    return window * p->bits / p->windows;
}

VFL_POWERS_FUNCTION unsigned vfl_powers_digit(vfl_i128 scalar, unsigned low_bit, unsigned end_bit)
{
    return (unsigned)((vfl_u128)scalar >> low_bit) & ((1U << (end_bit - low_bit)) - 1);
}

/* Buckets lie in order of column, set, window and digit. This many belong to each column. */
VFL_POWERS_FUNCTION unsigned vfl_powers_column_buckets(const vfl_powers *p)
{
    return p->sets * p->windows << p->widest;
}

/* Folding takes a step for each bit, from widest - 1 down to 0. A step multiplies bucket
 * t + 2^bit into bucket t, for this many targets t. No bucket is both read and written. */
VFL_POWERS_FUNCTION unsigned vfl_powers_fold_count(const vfl_powers *p, unsigned bit)
{
    return p->width * p->sets * p->windows * (p->widest - bit) << bit;
}

/* In each group, the targets are the 2^bit buckets from 0, and from 2^b for every b above `bit`. */
VFL_POWERS_FUNCTION unsigned vfl_powers_fold_target(const vfl_powers *p, unsigned bit,
                                                    unsigned index)
{
    const unsigned runs = p->widest - bit;
    const unsigned group = (index >> bit) / runs;
    const unsigned run = (index >> bit) % runs;

    return (group << p->widest) + (run == 0 ? 0 : 1U << (bit + run)) + (index & ((1U << bit) - 1));
}

/* The results are a numerator and then a denominator, for each set and within it each column. */
VFL_POWERS_FUNCTION unsigned vfl_powers_results(const vfl_powers *p)
{
    return 2 * p->sets * p->width;
}

/* The bucket that enters a result with the exponent 2^bit, or 0 for none. */
VFL_POWERS_FUNCTION unsigned vfl_powers_plane(const vfl_powers *p, unsigned result, unsigned bit)
{
    const unsigned set = result / 2 / p->width;
    const unsigned column = result / 2 % p->width;
    const unsigned window = ((bit + 1) * p->windows - 1) / p->bits;
    const unsigned group = (column * p->sets + set) * p->windows + window;

    if ((p->is_signed && bit == p->bits - 1) != (result % 2 == 1))
        return 0;
    return (group << p->widest) + (1U << (bit - vfl_powers_low_bit(p, window)));
}

#endif
