// Arithmetic modulo p = 2^255 - 19 in one GPU thread, for core/curve/formulas.inc. It is also C, so
// that the tests can run it on any processor: only the steps of a carry chain differ there.
//
// A number is eight limbs of 32 bits, and may have any value below 2^256. Every operation takes and
// returns such numbers. What overflows returns as 2^256 = 38. Nothing branches on a value, or
// indexes by one.
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define FORMULA __device__ __forceinline__ static
#define SUBROUTINE __device__ __noinline__ static
#define ROLLED _Pragma("unroll 1")
#define UNROLLED _Pragma("unroll")
#else
#define FORMULA static inline
#define SUBROUTINE static
#define ROLLED
#define UNROLLED
#endif

#ifndef WINDOW_BITS
#define WINDOW_BITS 3
#endif
#define LIMBS 8

// A condition, which is all ones or all zeros.
typedef uint32_t lanes;

typedef struct {
    uint32_t limb[LIMBS];
} field;

// A carry chain. The GPU has one carry flag, so a chain must end before the next begins.
typedef struct {
    uint32_t begun, carry;
} chain;

#ifdef __CUDACC__

// One instruction of a chain. Unrolling settles `begun` when the kernel is compiled.
#define STEP(first, later, ...)                                                                    \
    if (c->begun)                                                                                  \
        asm volatile(later : __VA_ARGS__);                                                         \
    else                                                                                           \
        asm volatile(first : __VA_ARGS__);                                                         \
    c->begun = 1

FORMULA uint32_t add_step(chain *c, uint32_t a, uint32_t b)
{
    STEP("add.cc.u32 %0, %0, %1;", "addc.cc.u32 %0, %0, %1;", "+r"(a) : "r"(b));
    return a;
}

FORMULA uint32_t subtract_step(chain *c, uint32_t a, uint32_t b)
{
    STEP("sub.cc.u32 %0, %0, %1;", "subc.cc.u32 %0, %0, %1;", "+r"(a) : "r"(b));
    return a;
}

// Add a b to two limbs. The assembler joins the two halves into one wide instruction.
FORMULA void product_step(chain *c, uint32_t *pair, uint32_t a, uint32_t b)
{
    STEP("mad.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;",
         "madc.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;", "+r"(pair[0]),
         "+r"(pair[1])
         : "r"(a), "r"(b));
}

#else

FORMULA uint32_t add_step(chain *c, uint32_t a, uint32_t b)
{
    const uint64_t sum = (uint64_t)a + b + c->carry;

    c->carry = (uint32_t)(sum >> 32);
    return (uint32_t)sum;
}

FORMULA uint32_t subtract_step(chain *c, uint32_t a, uint32_t b)
{
    const uint64_t difference = (uint64_t)a - b - c->carry;

    c->carry = (uint32_t)(difference >> 63);
    return (uint32_t)difference;
}

FORMULA void product_step(chain *c, uint32_t *pair, uint32_t a, uint32_t b)
{
    const uint64_t product = (uint64_t)a * b;

    pair[0] = add_step(c, pair[0], (uint32_t)product);
    pair[1] = add_step(c, pair[1], (uint32_t)(product >> 32));
}

#endif

// The condition that a bit is 1. Made as a borrow, it is not seen to have only two values, so the
// compiler does not turn a choice by it into a branch or a conditional load.
FORMULA lanes condition_of(uint32_t bit)
{
    chain c = {0, 0};

    subtract_step(&c, 0, bit);
    return subtract_step(&c, 0, 0);
}

// Four words, the lowest first, without the top bit of the last.
FORMULA field number(uint64_t w0, uint64_t w1, uint64_t w2, uint64_t w3)
{
    const field out = {{(uint32_t)w0, (uint32_t)(w0 >> 32), (uint32_t)w1, (uint32_t)(w1 >> 32),
                        (uint32_t)w2, (uint32_t)(w2 >> 32), (uint32_t)w3,
                        (uint32_t)(w3 >> 32) & 0x7fffffff}};

    return out;
}

FORMULA field small(uint32_t value)
{
    return number(value, 0, 0, 0);
}

// Add b to a modulo 2^256, and give the carry, 0 or 1.
FORMULA uint32_t add_limbs(field *a, field b)
{
    chain c = {0, 0};

    UNROLLED
    for (int i = 0; i < LIMBS; i++)
        a->limb[i] = add_step(&c, a->limb[i], b.limb[i]);
    return add_step(&c, 0, 0);
}

// Subtract b from a modulo 2^256, and give the condition that it borrowed.
FORMULA lanes subtract_limbs(field *a, field b)
{
    chain c = {0, 0};

    UNROLLED
    for (int i = 0; i < LIMBS; i++)
        a->limb[i] = subtract_step(&c, a->limb[i], b.limb[i]);
    return subtract_step(&c, 0, 0);
}

// a + 2^256 top, for a top below 2^6. The bits from 255 up are below 2^7 and return times 19, so
// the sum is below 2^255 + 2^12 and cannot overflow.
FORMULA field fold(field a, uint32_t top)
{
    const uint32_t excess = top << 1 | a.limb[LIMBS - 1] >> 31;

    a.limb[LIMBS - 1] &= 0x7fffffff;
    add_limbs(&a, small(19 * excess));
    return a;
}

// The sum is below 2^257, so its top is 0 or 1.
FORMULA field add(field a, field b)
{
    const uint32_t top = add_limbs(&a, b);

    return fold(a, top);
}

// A borrow adds 2^256, so 38 is taken away for it. If that borrows too, the first limb is left at
// 2^32 - 38 or more, and can give up another 38 by itself.
FORMULA field subtract(field a, field b)
{
    const lanes borrowed = subtract_limbs(&a, b);
    const lanes again = subtract_limbs(&a, small(borrowed & 38));

    a.limb[0] -= again & 38;
    return a;
}

// Add factor times limbs first, first + 2, ... of `a` to the same limbs of `sum`, where the
// products lie end to end. The limb after them takes the carry. It must hold nothing but earlier
// carries.
FORMULA void add_row(uint32_t *sum, const uint32_t *a, int first, uint32_t factor)
{
    chain c = {0, 0};
    const int end = LIMBS + first % 2;

    UNROLLED
    for (int j = first; j < LIMBS; j += 2)
        product_step(&c, sum + j, a[j], factor);
    if (first < LIMBS)
        sum[end] = add_step(&c, sum[end], 0);
}

// A product of two limbs must start at an even register, so those that start at odd places are
// summed apart. Each sum is at most the whole product, below 2^512, so its last limb stays 0.
typedef struct {
    uint32_t even[2 * LIMBS + 1], odd[2 * LIMBS + 1];
} product;

// Add limb i of a factor, times the limbs of `a` from `first` on. Rows come in the order of i, so
// no earlier row has put a product in the limb that takes a carry, which ends as 2 at most.
FORMULA void add_rows(product *sum, field a, int first, uint32_t factor, int i)
{
    add_row(sum->even + i, a.limb, first + (first + i) % 2, factor);
    add_row(sum->odd + i, a.limb, first + (first + i + 1) % 2, factor);
}

// Leave the whole product, which is below 2^512, in `even`.
FORMULA void join(product *sum)
{
    chain c = {0, 0};

    UNROLLED
    for (int i = 1; i < 2 * LIMBS; i++)
        sum->even[i] = add_step(&c, sum->even[i], sum->odd[i]);
}

// The low half of sixteen limbs plus 38 times the high half is below 39 * 2^256.
FORMULA field reduce(const uint32_t *wide)
{
    uint32_t even[LIMBS + 1] = {0}, odd[LIMBS + 2] = {0};
    chain c = {0, 0};
    field out;

    UNROLLED
    for (int i = 0; i < LIMBS; i++)
        even[i] = wide[i];
    add_row(even, wide + LIMBS, 0, 38);
    add_row(odd, wide + LIMBS, 1, 38);
    out.limb[0] = even[0];
    UNROLLED
    for (int i = 1; i < LIMBS; i++)
        out.limb[i] = add_step(&c, even[i], odd[i]);
    return fold(out, add_step(&c, even[LIMBS], odd[LIMBS]));
}

FORMULA field multiply(field a, field b)
{
    product sum = {{0}, {0}};

    UNROLLED
    for (int i = 0; i < LIMBS; i++)
        add_rows(&sum, a, 0, b.limb[i], i);
    join(&sum);
    return reduce(sum.even);
}

// The products of different limbs sum to under 2^511. Doubled, and with the limbs' squares, they
// make the whole square, which is below 2^512.
FORMULA field square(field a)
{
    product sum = {{0}, {0}};
    chain c = {0, 0};

    UNROLLED
    for (int i = 0; i < LIMBS - 1; i++)
        add_rows(&sum, a, i + 1, a.limb[i], i);
    join(&sum);
    UNROLLED
    for (int i = 2 * LIMBS - 1; i > 0; i--)
        sum.even[i] = sum.even[i] << 1 | sum.even[i - 1] >> 31;
    UNROLLED
    for (int i = 0; i < LIMBS; i++)
        product_step(&c, sum.even + 2 * i, a.limb[i], a.limb[i]);
    return reduce(sum.even);
}

FORMULA field choose(lanes condition, field then, field otherwise)
{
    UNROLLED
    for (int i = 0; i < LIMBS; i++)
        then.limb[i] = (then.limb[i] & condition) | (otherwise.limb[i] & ~condition);
    return then;
}

// The value below p. After the fold it is below 2^255 + 19, so subtracting p once is enough.
FORMULA field canonical(field a)
{
    const field folded = fold(a, 0);
    field less = folded;
    const lanes below_p =
        subtract_limbs(&less, number(UINT64_MAX - 18, UINT64_MAX, UINT64_MAX, UINT64_MAX));

    return choose(below_p, folded, less);
}

FORMULA lanes same_limbs(field a, field b)
{
    uint32_t difference = 0;

    UNROLLED
    for (int i = 0; i < LIMBS; i++)
        difference |= a.limb[i] ^ b.limb[i];
    return ~condition_of((difference | -difference) >> 31);
}
