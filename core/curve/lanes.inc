/* What field4.h and field8.h share. Each first defines TARGET, its instructions; LANES, the numbers
 * that it works on at once; and LIMBS. */
#include <stdint.h>

#define FORMULA __attribute__((target(TARGET))) static inline
#define SUBROUTINE __attribute__((target(TARGET), noinline)) static
#define FIELD_INLINE __attribute__((always_inline)) FORMULA
#define ROLLED _Pragma("GCC unroll 1")
#define UNROLLED _Pragma("GCC unroll 10")
#define WINDOW_BITS 4

/* Operators work on each lane. As a condition, a lane is all ones or all zeros. */
typedef uint64_t lanes __attribute__((vector_size(8 * LANES)));

typedef struct {
    lanes limb[LIMBS];
} field;

FIELD_INLINE lanes in_all_lanes(uint64_t word)
{
    return (lanes){0} + word;
}

/* The compiler must take the result as unknown. */
FIELD_INLINE lanes opaque(lanes value)
{
    __asm__("" : "+v"(value));
    return value;
}

/* The condition that a bit is 1. It is opaque, so that a choice by it cannot become a branch. */
FIELD_INLINE lanes condition_of(uint32_t bit)
{
    return opaque(-in_all_lanes(bit));
}

FIELD_INLINE field choose(lanes condition, field then, field otherwise)
{
    UNROLLED
    for (int i = 0; i < LIMBS; i++)
        then.limb[i] = (then.limb[i] & condition) | (otherwise.limb[i] & ~condition);
    return then;
}

FORMULA lanes same_limbs(field a, field b)
{
    lanes difference = {0};

    for (int i = 0; i < LIMBS; i++)
        difference |= a.limb[i] ^ b.limb[i];
    return (lanes)(difference == 0);
}
