// Schoolbook products and Montgomery powers. LANES threads share a number and hold LIMBS limbs of
// it each, so one lane is "a thread a number". Grids have no spare threads.
#pragma once

#include "tests/bench/study.cuh"

namespace study
{

using Limb = uint32_t;
constexpr unsigned LIMB_BITS = 32, WARP = 32, WHOLE_WARP = ~0u, BLOCK = 128;

// A running sum. What overflows a lane's limbs waits in `top`, so lanes do not wait for carries.
template <unsigned LIMBS, unsigned LANES> struct Accumulator {
    Limb limbs[LIMBS] = {};
    uint64_t top = 0;

    __device__ static unsigned lane()
    {
        return threadIdx.x % LANES;
    }

    __device__ static Limb broadcast(Limb value, unsigned from)
    {
        return LANES == 1 ? value : __shfl_sync(WHOLE_WARP, value, from, LANES);
    }

    __device__ void add_row(const Limb (&row)[LIMBS], Limb factor, Limb carry = 0)
    {
#pragma unroll
        for (unsigned i = 0; i < LIMBS; i++) {
            const uint64_t sum = uint64_t(row[i]) * factor + limbs[i] + carry;

            limbs[i] = Limb(sum);
            carry = Limb(sum >> LIMB_BITS);
        }
        top += carry;
    }

    // Divide by 2^32. Lane 0 gets the limb that drops out.
    __device__ Limb shift()
    {
        const Limb lowest = limbs[0];
        const Limb from_above = LANES == 1 ? 0 : __shfl_down_sync(WHOLE_WARP, lowest, 1, LANES);

        top += lane() == LANES - 1 ? 0 : from_above;
#pragma unroll
        for (unsigned i = 1; i < LIMBS; i++)
            limbs[i - 1] = limbs[i];
        limbs[LIMBS - 1] = Limb(top);
        top >>= LIMB_BITS;
        return lowest;
    }

    // Pass on the waiting carries. The sum must fit the lanes.
    __device__ void settle()
    {
        while (LANES > 1 && __any_sync(WHOLE_WARP, top != 0)) {
            const Limb from_below = __shfl_up_sync(WHOLE_WARP, Limb(top), 1, LANES);

            top = lane() == 0 ? 0 : from_below;
#pragma unroll
            for (unsigned i = 0; i < LIMBS; i++) {
                top += limbs[i];
                limbs[i] = Limb(top);
                top >>= LIMB_BITS;
            }
        }
    }
};

// The lanes take `a` in pieces as wide as they can hold, and multiply each by all of `b`.
template <unsigned LIMBS, unsigned LANES>
__global__ void __launch_bounds__(BLOCK)
    schoolbook_kernel(uint4 *products, const uint4 *__restrict__ a, const uint4 *__restrict__ b,
                      unsigned quads)
{
    constexpr unsigned OWN_QUADS = LIMBS / 4;
    const size_t number = (size_t(blockIdx.x) * BLOCK + threadIdx.x) / LANES;
    const unsigned lane = threadIdx.x % LANES;

    for (unsigned piece = 0; piece < quads; piece += OWN_QUADS * LANES) {
        uint4 *out = products + 2 * number * quads + piece;
        Accumulator<LIMBS, LANES> sum;
        Limb row[LIMBS];

#pragma unroll
        for (unsigned i = 0; i < OWN_QUADS; i++) {
            const uint4 quad = a[number * quads + piece + lane * OWN_QUADS + i];

            memcpy(&row[4 * i], &quad, sizeof quad);
        }
        for (unsigned j = 0; j < quads; j++) {
            const uint4 factors = b[number * quads + j];
            uint4 so_far = piece > 0 && lane == 0 ? out[j] : uint4{};
            const auto step = [&](Limb factor, Limb &limb) {
                sum.add_row(row, factor, limb);
                limb = sum.shift();
            };

            step(factors.x, so_far.x);
            step(factors.y, so_far.y);
            step(factors.z, so_far.z);
            step(factors.w, so_far.w);
            if (lane == 0)
                out[j] = so_far;
        }
        sum.settle();
#pragma unroll
        for (unsigned i = 0; i < OWN_QUADS; i++)
            out[quads + lane * OWN_QUADS + i] = {sum.limbs[4 * i], sum.limbs[4 * i + 1],
                                                 sum.limbs[4 * i + 2], sum.limbs[4 * i + 3]};
        __syncwarp();
    }
}

// `count` products of numbers with `limbs` limbs, all in device memory.
struct Products {
    Limb *out;
    const Limb *a, *b;
    unsigned limbs, count;
};

template <unsigned LIMBS, unsigned LANES> void schoolbook(const Products &p)
{
    schoolbook_kernel<LIMBS, LANES><<<p.count * LANES / BLOCK, BLOCK>>>(
        reinterpret_cast<uint4 *>(p.out), reinterpret_cast<const uint4 *>(p.a),
        reinterpret_cast<const uint4 *>(p.b), p.limbs / 4);
}

inline void thread_a_number(const Products &p)
{
    return p.limbs == 32 ? schoolbook<32, 1>(p) : schoolbook<64, 1>(p);
}

// Sixteen limbs a lane, on as many lanes of a warp as that needs.
template <unsigned LANES = WARP> void cooperative(const Products &p)
{
    if constexpr (LANES > 2)
        if (p.limbs < 16 * LANES)
            return cooperative<LANES / 2>(p);
    schoolbook<16, LANES>(p);
}

// A power is a list of steps, each x = x * slots[factor] / R followed by slots[target] = x.
// Slots 1 to 15 hold those powers of the base.
enum Slot : uint8_t {
    SLOT_LATEST = 0,
    SLOT_R_SQUARED = 16,
    SLOT_ONE,
    SLOTS
};

struct PowerStep {
    uint8_t factor, target;
};

// Every base has the same modulus and exponent, as in decryption. The modulus is under R / 4, so
// that values stay under twice the modulus with no subtraction.
struct Powers {
    Limb *out;
    const Limb *bases, *modulus, *r_squared;
    const PowerStep *steps;
    unsigned step_count;
    Limb negated_inverse; // of the modulus, mod 2^32
};

template <unsigned LIMBS, unsigned LANES> __global__ void __launch_bounds__(BLOCK) powers(Powers p)
{
    using Sum = Accumulator<LIMBS, LANES>;
    const size_t at = (size_t(blockIdx.x) * BLOCK + threadIdx.x) * LIMBS;
    Limb x[LIMBS], modulus[LIMBS], slots[SLOTS][LIMBS];

#pragma unroll
    for (unsigned i = 0; i < LIMBS; i++) {
        x[i] = p.bases[at + i];
        modulus[i] = p.modulus[Sum::lane() * LIMBS + i];
        slots[SLOT_R_SQUARED][i] = p.r_squared[Sum::lane() * LIMBS + i];
        slots[SLOT_ONE][i] = Sum::lane() == 0 && i == 0;
    }
    for (unsigned s = 0; s < p.step_count; s++) {
        const PowerStep step = p.steps[s];
        Sum sum;

#pragma unroll 4
        for (unsigned j = 0; j < LIMBS * LANES; j++) {
            sum.add_row(x, Sum::broadcast(slots[step.factor][j % LIMBS], j / LIMBS));
            sum.add_row(modulus, Sum::broadcast(sum.limbs[0] * p.negated_inverse, 0));
            sum.shift();
        }
        sum.settle();
#pragma unroll
        for (unsigned i = 0; i < LIMBS; i++)
            slots[step.target][i] = x[i] = sum.limbs[i];
    }
#pragma unroll
    for (unsigned i = 0; i < LIMBS; i++)
        p.out[at + i] = x[i];
}

} // namespace study
