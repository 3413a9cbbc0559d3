// Hopper's own instructions: products of byte matrices on the tensor cores (wgmma).
//
// Four warps multiply 64 rows, from their registers, by a ByteMatrix in shared memory. Thread t of
// each four gives the input words 4 l + t of two rows, as the x and y of rows[l]. It gets the
// column sums of the output words 4 l + t of the same rows.
#pragma once

#include "gpu/cipher/rns.cuh"

namespace vfl::hopper
{

#define VFL_FOUR(i) "+r"(sums[i]), "+r"(sums[i + 1]), "+r"(sums[i + 2]), "+r"(sums[i + 3])

// One instruction takes 32 bytes of each row. Its operands must be spelt out for each width.
template <bool ADD>
__device__ __forceinline__ void step(uint32_t (&sums)[4], uint2 a, uint2 b, uint64_t matrix)
{
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k32.s32.u8.u8 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, %8, %9; "
                 : VFL_FOUR(0)
                 : "r"(a.x), "r"(a.y), "r"(b.x), "r"(b.y), "l"(matrix), "n"(int(ADD)));
}

template <bool ADD>
__device__ __forceinline__ void step(uint32_t (&sums)[24], uint2 a, uint2 b, uint64_t matrix)
{
    asm volatile("wgmma.mma_async.sync.aligned.m64n48k32.s32.u8.u8 "
                 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, "
                 "%17, %18, %19, %20, %21, %22, %23}, {%24, %25, %26, %27}, %28, %29; "
                 : VFL_FOUR(0), VFL_FOUR(4), VFL_FOUR(8), VFL_FOUR(12), VFL_FOUR(16), VFL_FOUR(20)
                 : "r"(a.x), "r"(a.y), "r"(b.x), "r"(b.y), "l"(matrix), "n"(int(ADD)));
}

template <bool ADD>
__device__ __forceinline__ void step(uint32_t (&sums)[32], uint2 a, uint2 b, uint64_t matrix)
{
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k32.s32.u8.u8 "
                 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, "
                 "%17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
                 "{%32, %33, %34, %35}, %36, %37; "
                 : VFL_FOUR(0), VFL_FOUR(4), VFL_FOUR(8), VFL_FOUR(12), VFL_FOUR(16), VFL_FOUR(20),
                   VFL_FOUR(24), VFL_FOUR(28)
                 : "r"(a.x), "r"(a.y), "r"(b.x), "r"(b.y), "l"(matrix), "n"(int(ADD)));
}

template <bool ADD>
__device__ __forceinline__ void step(uint32_t (&sums)[48], uint2 a, uint2 b, uint64_t matrix)
{
    asm volatile("wgmma.mma_async.sync.aligned.m64n96k32.s32.u8.u8 "
                 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, "
                 "%17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
                 "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, "
                 "%47}, {%48, %49, %50, %51}, %52, %53; "
                 : VFL_FOUR(0), VFL_FOUR(4), VFL_FOUR(8), VFL_FOUR(12), VFL_FOUR(16), VFL_FOUR(20),
                   VFL_FOUR(24), VFL_FOUR(28), VFL_FOUR(32), VFL_FOUR(36), VFL_FOUR(40),
                   VFL_FOUR(44)
                 : "r"(a.x), "r"(a.y), "r"(b.x), "r"(b.y), "l"(matrix), "n"(int(ADD)));
}

template <bool ADD>
__device__ __forceinline__ void step(uint32_t (&sums)[72], uint2 a, uint2 b, uint64_t matrix)
{
    asm volatile("wgmma.mma_async.sync.aligned.m64n144k32.s32.u8.u8 "
                 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, "
                 "%17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
                 "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, "
                 "%47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, "
                 "%62, %63, %64, %65, %66, %67, %68, %69, %70, %71}, {%72, %73, %74, %75}, "
                 "%76, %77; "
                 : VFL_FOUR(0), VFL_FOUR(4), VFL_FOUR(8), VFL_FOUR(12), VFL_FOUR(16), VFL_FOUR(20),
                   VFL_FOUR(24), VFL_FOUR(28), VFL_FOUR(32), VFL_FOUR(36), VFL_FOUR(40),
                   VFL_FOUR(44), VFL_FOUR(48), VFL_FOUR(52), VFL_FOUR(56), VFL_FOUR(60),
                   VFL_FOUR(64), VFL_FOUR(68)
                 : "r"(a.x), "r"(a.y), "r"(b.x), "r"(b.y), "l"(matrix), "n"(int(ADD)));
}

#undef VFL_FOUR

// The compiler does not know that the instructions are asynchronous. This keeps it from moving
// work on a register across their fence or their wait.
__device__ __forceinline__ void hold(uint32_t &word)
{
    asm volatile("" : "+r"(word)::"memory");
}

// Multiply by 2 * SUMS columns, from `column` on. All four warps must call it.
template <unsigned SUMS, unsigned WORDS>
__device__ __forceinline__ void multiply(uint32_t (&sums)[SUMS], uint2 (&rows)[WORDS],
                                         const uint8_t *matrix, unsigned column)
{
    // A descriptor gives, in units of 16 bytes, the address and the distances to the next 16 rows
    // and to the next 8 columns.
    constexpr unsigned ROWS = 4 * RNS_THREADS * WORDS, STEP_BYTES = 8 * 4 * STEP_WORDS;
    const uint32_t address = uint32_t(__cvta_generic_to_shared(matrix)) & 0x3ffff;
    const auto describe = [&](unsigned k) {
        const uint32_t start = address / 16 + (column * ROWS + k * STEP_BYTES) / 16;

        return uint64_t(8 * ROWS / 16) << 32 | (start + (128 / 16 << 16));
    };

#pragma unroll
    for (uint2 &pair : rows) {
        hold(pair.x);
        hold(pair.y);
    }
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    step<false>(sums, rows[0], rows[1], describe(0));
#pragma unroll
    for (unsigned k = 1; k < WORDS / 2; k++)
        step<true>(sums, rows[2 * k], rows[2 * k + 1], describe(k));
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
    for (uint32_t &sum : sums)
        hold(sum);
}

// The whole block copies matrices to shared memory, and makes them visible to the tensor cores.
__device__ __forceinline__ void share(void *to, const void *from, unsigned bytes)
{
    const uint32_t address = uint32_t(__cvta_generic_to_shared(to));

    for (unsigned at = 16 * threadIdx.x; at < bytes; at += 16 * blockDim.x)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address + at),
                     "l"(static_cast<const uint8_t *>(from) + at)
                     : "memory");
    asm volatile("cp.async.wait_all;" ::: "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
}

__device__ __forceinline__ void prefetch_line(const void *address)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

} // namespace vfl::hopper
