#pragma once

#include <cstdint>

namespace vfl
{

// a * b + c as one instruction. From plain C the compiler regroups chains of these into separate
// products and 64-bit additions.
__device__ __forceinline__ uint64_t multiply_add(uint32_t a, uint32_t b, uint64_t c)
{
    uint64_t sum;

    asm("{ .reg .u32 low, high;\n"
        "  mov.b64 {low, high}, %3;\n"
        "  mad.lo.cc.u32 low, %1, %2, low;\n"
        "  madc.hi.u32 high, %1, %2, high;\n"
        "  mov.b64 %0, {low, high}; }"
        : "=l"(sum)
        : "r"(a), "r"(b), "l"(c));
    return sum;
}

} // namespace vfl
