// Montgomery products mod s^2 on the integer units of any card.
//
// A number x is held as two base-s digits of x R, where R = 2^(29 * limbs). A group of threads in
// one warp shares it, LIMBS limbs of each digit to a thread. Limbs have 29 bits, so that 64-bit
// sums need no carries, and R exceeds 2^10 s, so that digits need no final subtraction. The size of
// the group is the only thing that depends on the key.
//
// A group of threads in one warp shares a number, nine limbs of each digit to a thread: eight
// threads at 2048 bits. Montgomery's R is 2^(261 x threads), at least 2^10 s.
//
// - Digits. If the operands' digits are under 16 s, the product's are under
//   2 (16 s)^2 / R + s + 2, which is under 2 s. So nothing is ever subtracted. Reading a
//   ciphertext adds up at most four such products.
// - Sums. A 64-bit sum stays with a thread for nine rows. Each row adds at most three products of
//   limbs, about 2^58 each, and 27 of those with a carry stay under 2^63.
//
// The products are schoolbook ones. In large batches on an H100, Karatsuba breaks even between
// 8,192 and 16,384 bits, and cuFFT between 16,384 and 32,768. Paillier's digits are smaller. A
// thread a number is a little faster on small powers, but does not fit its registers at every key
// size.
#pragma once

#include "gpu/cipher/multiply_add.cuh"
#include "gpu/cipher/ring.cuh"

namespace vfl
{

class LimbArithmetic
{
  public:
    static constexpr unsigned LIMB_BITS = 29, LIMB_MASK = (1u << LIMB_BITS) - 1, LIMBS = 9;
    static constexpr unsigned BLOCK_THREADS = 128, TEAM_THREADS = 32, BLOCKS_PER_SM = 4;
    static constexpr unsigned SHARED_BYTES = 0;
    static constexpr double PAIR_COST = 1.1;
    static_assert(3 * LIMBS + 1 < 1u << (64 - 2 * LIMB_BITS), "a sum must fit 64 bits");

    // A slot is an array of uint2: one limb of the low digit in x, and of the high digit in y.
    __host__ __device__ static unsigned place(unsigned limb, unsigned group)
    {
        return limb % LIMBS * group + limb / LIMBS;
    }

    struct Constants {
        unsigned group;         // threads to a number
        uint32_t minus_inverse; // of s, mod 2^29
        const uint4 *modulus;   // a slot with the digits s and (1 - R) mod s
    };

    struct Number {
        uint2 limbs[LIMBS];
    };

    __host__ __device__ static unsigned team_size(const Constants &constants)
    {
        return TEAM_THREADS / constants.group;
    }

    // Threads that are left over when the groups do not fill a warp mirror the last group.
    __device__ explicit LimbArithmetic(const Constants &constants)
        : group_(constants.group), part_(threadIdx.x % TEAM_THREADS % group_),
          leader_(min(threadIdx.x % TEAM_THREADS / group_, team_size(constants) - 1) * group_),
          minus_inverse_(constants.minus_inverse)
    {
        load(modulus_, constants.modulus);
    }

    __device__ unsigned member() const
    {
        return leader_ / group_;
    }

    __device__ unsigned first_limb() const
    {
        return part_ * LIMBS;
    }

    __device__ void load(Number &x, const uint4 *slot) const
    {
#pragma unroll
        for (unsigned j = 0; j < LIMBS; j++)
            x.limbs[j] = reinterpret_cast<const uint2 *>(slot)[j * group_ + part_];
    }

    __device__ void store(uint4 *slot, const Number &x) const
    {
#pragma unroll
        for (unsigned j = 0; j < LIMBS; j++)
            reinterpret_cast<uint2 *>(slot)[j * group_ + part_] = x.limbs[j];
    }

    // A product takes far longer than a load, and other warps fill the wait.
    __device__ void prefetch(const uint4 *) const
    {
    }

    __device__ __forceinline__ void multiply(Number &x, const uint4 *slot) const
    {
        Number y;

        load(y, slot);
        product<false>(x, y);
    }

    __device__ __forceinline__ void multiply(Number &x, const uint4 *slot, const uint4 *) const
    {
        multiply(x, slot);
    }

    __device__ __forceinline__ void square(Number &x) const
    {
        product<true>(x, x);
    }

    __device__ __forceinline__ void add(Number &x, const Number &y) const
    {
        uint64_t low[LIMBS], high[LIMBS];

#pragma unroll
        for (unsigned j = 0; j < LIMBS; j++) {
            low[j] = x.limbs[j].x + y.limbs[j].x;
            high[j] = x.limbs[j].y + y.limbs[j].y;
        }
        settle(x, low, high);
    }

  private:
    using Sums = uint64_t[LIMBS];
    static constexpr unsigned WARP = ~0u;

    // With x0 y0 + q s = low R, the product is low + s (x0 y1 + x1 y0 - q) / R. Both reductions
    // advance together, a limb of y at a time. To keep sums positive, -q is (R - 1 - q) + (1 - R).
    template <bool SQUARE> __device__ __forceinline__ void product(Number &x, const Number &y) const
    {
        __shared__ uint2 staged[LIMBS][BLOCK_THREADS];
        const unsigned group_start = threadIdx.x / TEAM_THREADS * TEAM_THREADS + leader_;
        Sums low, high;

        __syncwarp();
#pragma unroll
        for (unsigned j = 0; j < LIMBS; j++) {
            staged[j][threadIdx.x] = y.limbs[j];
            low[j] = 0;
            high[j] = modulus_.limbs[j].y;
        }
        __syncwarp();

#pragma unroll 1
        for (unsigned owner = group_start; owner < group_start + group_; owner++) {
#pragma unroll
            for (unsigned i = 0; i < LIMBS; i++)
                add_row<SQUARE>(low, high, x, staged[i][owner]);
        }
        settle(x, low, high);
    }

    template <bool SQUARE>
    __device__ __forceinline__ void add_row(Sums &low, Sums &high, const Number &x, uint2 y) const
    {
#pragma unroll
        for (unsigned j = 0; j < LIMBS; j++) {
            low[j] = multiply_add(x.limbs[j].x, y.x, low[j]);
            high[j] = multiply_add(x.limbs[j].x, SQUARE ? 2 * y.y : y.y, high[j]);
            if (!SQUARE)
                high[j] = multiply_add(x.limbs[j].y, y.x, high[j]);
        }
        const uint32_t q = reduce_limb(low);
        high[0] += part_ == 0 ? LIMB_MASK - q : 0;
        reduce_limb(high);
    }

    // Add the multiple of s that clears the lowest limb, and drop that limb. Gives the multiple.
    __device__ __forceinline__ uint32_t reduce_limb(Sums &sums) const
    {
        const uint32_t q =
            __shfl_sync(WARP, uint32_t(sums[0]) * minus_inverse_ & LIMB_MASK, leader_);

#pragma unroll
        for (unsigned j = 0; j < LIMBS; j++)
            sums[j] = multiply_add(modulus_.limbs[j].x, q, sums[j]);

        // The top thread takes its new limb from the leader, whose limb is now 0.
        const unsigned above = part_ + 1 == group_ ? leader_ : leader_ + part_ + 1;
        const uint32_t arriving = __shfl_sync(WARP, uint32_t(sums[0]) & LIMB_MASK, above);
        sums[1] += sums[0] >> LIMB_BITS;
#pragma unroll
        for (unsigned j = 0; j + 1 < LIMBS; j++)
            sums[j] = sums[j + 1];
        sums[LIMBS - 1] = arriving;
        return q;
    }

    __device__ __forceinline__ void settle(Number &x, Sums &low, Sums &high) const
    {
        carry(low);
        carry(high);
#pragma unroll
        for (unsigned j = 0; j < LIMBS; j++)
            x.limbs[j] = make_uint2(uint32_t(low[j]), uint32_t(high[j]));
    }

    // A carry between threads stops at the second limb, which may pass 2^29 by up to 2^6.
    __device__ __forceinline__ void carry(Sums &sums) const
    {
        uint64_t rest = 0;

#pragma unroll
        for (unsigned j = 0; j < LIMBS; j++) {
            rest += sums[j];
            sums[j] = rest & LIMB_MASK;
            rest >>= LIMB_BITS;
        }
        // The leader takes its carry from the top thread, which has none.
        const unsigned below = leader_ + (part_ == 0 ? group_ : part_) - 1;
        rest = sums[0] + __shfl_sync(WARP, rest, below);
        sums[0] = rest & LIMB_MASK;
        sums[1] += rest >> LIMB_BITS;
    }

    unsigned group_, part_, leader_;
    uint32_t minus_inverse_;
    Number modulus_;
};

} // namespace vfl
