// Three ways to take an exact dot product modulo a prime, each compiled for the CPU and the GPU.
// A method has a Word, keeps a number as PLANES of them, and reduces only once, at the end.
#pragma once

#include "tests/bench/study.cuh"

#include <cmath>
#include <cstring>

#define ANYWHERE __host__ __device__ __forceinline__

// Unrolling makes each modulus a constant.
#ifdef __CUDA_ARCH__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED _Pragma("GCC unroll 8")
#endif

namespace study
{

constexpr int TERMS = 128; // about as many as the link's dot products have
constexpr int LIMB_BITS = 50;

// The prime 2^(50 LIMBS) - OFFSET.
template <int LIMBS> struct Prime {
    static constexpr int BITS = LIMB_BITS * LIMBS, OFFSET = LIMBS == 1 ? 27 : 15;
    static constexpr vfl_i128 VALUE = (vfl_i128(1) << BITS) - OFFSET;

    // Congruent to x 2^shift, and not much longer than the prime.
    ANYWHERE static vfl_i128 fold(vfl_i128 x, int shift = 0)
    {
        const int kept = BITS - shift;

        return (x >> kept) * OFFSET + ((x & ((vfl_i128(1) << kept) - 1)) << shift);
    }

    // The sum of columns[i] 2^(50 i), modulo the prime.
    template <int COUNT> ANYWHERE static vfl_i128 reduce(const vfl_i128 (&columns)[COUNT])
    {
        vfl_i128 sum = 0;

        for (int i = COUNT - 1; i >= 0; i--)
            sum = fold(fold(fold(sum, LIMB_BITS) + columns[i]));
        return sum < 0 ? sum + VALUE : sum >= VALUE ? sum - VALUE : sum;
    }
};

// 64-bit products into 128-bit columns. Its form of a number is the binary one that all start from.
template <int LIMBS> struct Wide {
    using Word = uint64_t;
    static constexpr int PLANES = LIMBS;

    template <class Binary> ANYWHERE static Word convert(Binary limb, int plane)
    {
        return limb(plane);
    }

    template <class A, class B> ANYWHERE vfl_i128 dot(A a, B b) const
    {
        vfl_i128 columns[2 * LIMBS - 1] = {};

        for (int term = 0; term < TERMS; term++)
            for (int i = 0; i < LIMBS; i++)
                for (int j = 0; j < LIMBS; j++)
                    columns[i + j] += vfl_i128(vfl_u128(a(term, i)) * b(term, j));
        return Prime<LIMBS>::reduce(columns);
    }
};

// One FMA rounds a product to a multiple of 2^50, and a second gives exactly what that lost. Each
// half is then placed in a fixed binade, where a double's bits can be summed as an integer.
template <int LIMBS> struct Fp64 {
    using Word = double;
    static constexpr int PLANES = LIMBS;
    static constexpr double HIGH_BIAS = 0x1p102, LOW_BIAS = 0x1.8p52;

    template <class Binary> ANYWHERE static Word convert(Binary limb, int plane)
    {
        return double(int64_t(limb(plane)));
    }

    ANYWHERE static uint64_t bits_of(double value)
    {
        uint64_t bits;

        memcpy(&bits, &value, sizeof bits);
        return bits;
    }

    template <class A, class B> ANYWHERE vfl_i128 dot(A a, B b) const
    {
        uint64_t highs[LIMBS][LIMBS] = {}, lows[LIMBS][LIMBS] = {};
        vfl_i128 columns[2 * LIMBS] = {};

        for (int term = 0; term < TERMS; term++)
            for (int i = 0; i < LIMBS; i++)
                for (int j = 0; j < LIMBS; j++) {
                    const double x = a(term, i), y = b(term, j), high = fma(x, y, HIGH_BIAS);

                    highs[i][j] += bits_of(high);
                    lows[i][j] += bits_of(fma(x, y, HIGH_BIAS - high) + LOW_BIAS);
                }
        for (int i = 0; i < LIMBS; i++)
            for (int j = 0; j < LIMBS; j++) {
                columns[i + j] += int64_t(lows[i][j] - TERMS * bits_of(LOW_BIAS));
                columns[i + j + 1] += int64_t(highs[i][j] - TERMS * bits_of(HIGH_BIAS));
            }
        return Prime<LIMBS>::reduce(columns);
    }
};

// Residues modulo primes just under 2^28, whose dot products fit 64 bits. Garner's method then
// gives the digits of the whole dot product in the mixed radix of those primes.
template <int LIMBS> struct Rns {
    using Word = uint32_t;
    static constexpr int PLANES = 4 * LIMBS;

    uint32_t inverses[PLANES][PLANES]; // of modulus j, modulo modulus i
    uint64_t places[PLANES][LIMBS];    // of each digit, modulo the prime

    ANYWHERE static constexpr uint32_t modulus(int plane)
    {
        constexpr uint32_t offsets[] = {57, 89, 95, 119, 125, 143, 165, 183};

        return (1u << 28) - offsets[plane];
    }

    Rns()
    {
        vfl_i128 place = 1;

        for (int i = 0; i < PLANES; i++) {
            for (int j = 0; j < i; j++)
                inverses[i][j] = invert(modulus(j), modulus(i));
            for (int limb = 0; limb < LIMBS; limb++)
                places[i][limb] = uint64_t(place >> LIMB_BITS * limb) % (1ull << LIMB_BITS);
            place = vfl_i128(vfl_u128(place) * modulus(i) % Prime<LIMBS>::VALUE);
        }
    }

    // By Fermat's little theorem.
    static uint32_t invert(uint64_t x, uint32_t prime)
    {
        uint64_t power = 1;

        for (uint32_t exponent = prime - 2; exponent > 0; exponent /= 2, x = x * x % prime)
            if (exponent % 2 == 1)
                power = power * x % prime;
        return uint32_t(power);
    }

    // 2^28 is congruent to a small offset, so folding takes the place of division. The result is
    // under 2^28 + 2^18, which still leaves room for the sums.
    template <class Binary> ANYWHERE static Word convert(Binary limb, int plane)
    {
        const uint32_t mask = (1u << 28) - 1, offset = (1u << 28) - modulus(plane);
        const auto fold = [=](uint64_t x) {
            return uint64_t(uint32_t(x >> 28)) * offset + (x & mask);
        };
        uint64_t residue = fold(limb(0));

        if constexpr (LIMBS == 2)
            residue = fold(residue + (fold(fold(limb(1))) << 22) * offset);
        return uint32_t(fold(residue));
    }

    template <class A, class B> ANYWHERE vfl_i128 dot(A a, B b) const
    {
        uint64_t sums[PLANES] = {};
        uint32_t digits[PLANES];
        vfl_i128 columns[LIMBS] = {};

        for (int term = 0; term < TERMS; term++)
            UNROLLED
        for (int i = 0; i < PLANES; i++)
            sums[i] += uint64_t(a(term, i)) * b(term, i);
        UNROLLED
        for (int i = 0; i < PLANES; i++) {
            digits[i] = uint32_t(sums[i] % modulus(i));
            UNROLLED
            for (int j = 0; j < i; j++)
                digits[i] = uint32_t(uint64_t(digits[i] + 2 * modulus(i) - digits[j]) *
                                     inverses[i][j] % modulus(i));
            for (int limb = 0; limb < LIMBS; limb++)
                columns[limb] += vfl_i128(vfl_u128(digits[i]) * places[i][limb]);
        }
        return Prime<LIMBS>::reduce(columns);
    }
};

} // namespace study
