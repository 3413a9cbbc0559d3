#include "tests/support/emulated_ifma.h"

#define ENGINE_NAME "lattice-emulated-ifma"
#define KERNEL static
#define INLINE static inline
#define BITS_52 ((UINT64_C(1) << 52) - 1)

typedef uint64_t lanes __attribute__((vector_size(64), may_alias));

INLINE lanes add_low(lanes sum, lanes a, lanes b)
{
    return sum + (a * b & BITS_52);
}

INLINE lanes add_high(lanes sum, lanes a, lanes b)
{
    for (int k = 0; k < 8; k++)
        sum[k] += (uint64_t)((vfl_u128)(a[k] & BITS_52) * (b[k] & BITS_52) >> 52);
    return sum;
}

INLINE lanes pick(lanes a, lanes b, lanes places)
{
    for (int k = 0; k < 8; k++)
        places[k] = places[k] & 8 ? b[places[k] & 7] : a[places[k] & 7];
    return places;
}

#include "core/lattice/ifma.inc"

const vfl_lattice_engine *test_emulated_ifma(void)
{
    return &engine;
}
