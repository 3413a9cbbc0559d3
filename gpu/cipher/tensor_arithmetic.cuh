// Montgomery products mod s^2 in the residue number system of rns.cuh. The two base extensions are
// byte matrix products, in which a number's two digits are two rows. A team of four warps has 32
// numbers. rns.cuh derives each step, and shows that no word overflows.
#pragma once

#include "gpu/cipher/hopper.cuh"
#include "gpu/cipher/multiply_add.cuh"

namespace vfl
{

// sum / 2^32 mod a prime of the form c 2^16 - 1, for which -1 / prime is prime + 2 mod 2^32.
__device__ __forceinline__ uint32_t reduce_word(uint64_t sum, uint32_t prime)
{
    return uint32_t(multiply_add(uint32_t(sum) * (prime + 2), prime, sum) >> 32);
}

template <unsigned PER_THREAD> class TensorArithmetic
{
    static constexpr unsigned RESIDUES = RnsShape{PER_THREAD}.residues();
    static constexpr unsigned INPUTS = RnsShape{PER_THREAD}.inputs();
    static constexpr unsigned ROW_WORDS = INPUTS / RNS_THREADS;

    // Residues whose column sums a thread holds at once. Registers limit it.
    static constexpr unsigned CHUNK = PER_THREAD == RNS_FOR_N.per_thread ? 6 : PER_THREAD;

  public:
    // What every block keeps in shared memory.
    struct alignas(128) Tables {
        uint8_t to_second[16 * INPUTS * RESIDUES], to_first[16 * INPUTS * RESIDUES];
        uint8_t correction[16 * INPUTS * 2];
        RnsPrime primes[2 * RESIDUES];
        uint32_t cofactors[RESIDUES]; // the c of each prime c 2^16 - 1 in the first base
    };
    using Constants = const Tables *;

    static constexpr unsigned TEAM_THREADS = 128, BLOCK_THREADS = 3 * TEAM_THREADS;
    static constexpr unsigned BLOCKS_PER_SM = 1, SHARED_BYTES = sizeof(Tables);
    static constexpr double PAIR_COST = 3;

    // The low digit is in x and the high digit in y. Words past PER_THREAD are padding.
    struct Number {
        uint2 first[ROW_WORDS] = {}, second[ROW_WORDS] = {};
    };

    __host__ __device__ static unsigned team_size(Constants)
    {
        return TEAM_THREADS / RNS_THREADS;
    }

    __device__ explicit TensorArithmetic(Constants constants)
    {
        hopper::share(&tables(), constants, sizeof(Tables));
    }

    __device__ unsigned member() const
    {
        return threadIdx.x % TEAM_THREADS / RNS_THREADS;
    }

    __device__ __forceinline__ void load(Number &x, const uint4 *slot) const
    {
        Pairs pairs;

        load_pairs(pairs, slot, 0, 2 * PER_THREAD);
#pragma unroll
        for (unsigned l = 0; l < PER_THREAD; l++) {
            x.first[l] = pairs[l];
            x.second[l] = pairs[PER_THREAD + l];
        }
    }

    __device__ __forceinline__ void store(uint4 *slot, const Number &x) const
    {
        const auto pair = [&](unsigned at) {
            return at < PER_THREAD ? x.first[at] : x.second[at - PER_THREAD];
        };

#pragma unroll
        for (unsigned k = 0; k < PER_THREAD; k++) {
            const uint2 a = pair(2 * k), b = pair(2 * k + 1);

            __stcg(slot + RNS_THREADS * k + part(), make_uint4(a.x, a.y, b.x, b.y));
        }
    }

    __device__ __forceinline__ void prefetch(const uint4 *slot) const
    {
        constexpr unsigned LINE = 128 / sizeof(uint4), SIZE = RNS_THREADS * PER_THREAD;

#pragma unroll
        for (unsigned at = 0; at < SIZE; at += RNS_THREADS * LINE)
            if (at + part() * LINE < SIZE)
                hopper::prefetch_line(slot + at + part() * LINE);
    }

    __device__ __forceinline__ void multiply(Number &x, const uint4 *slot) const
    {
        reduce<false>(x, slot);
        restore_first_base(x);
    }

    __device__ __forceinline__ void multiply(Number &x, const uint4 *slot, const uint4 *next) const
    {
        reduce<false>(x, slot);
        prefetch(next);
        restore_first_base(x);
    }

    __device__ __forceinline__ void square(Number &x) const
    {
        reduce<true>(x, nullptr);
        restore_first_base(x);
    }

  private:
    using Pairs = uint2[2 * PER_THREAD]; // a thread's part of a slot
    using Sums = uint32_t[8 * CHUNK];

    // One output word of an extension: low + 2^16 high.
    struct Extended {
        uint32_t low, high;

        __device__ __forceinline__ Extended(const Sums &sums, unsigned residue, unsigned digit)
            : low(join(&sums[8 * residue + 2 * digit])),
              high(join(&sums[8 * residue + 4 + 2 * digit]))
        {
        }

        __device__ __forceinline__ uint64_t wide() const
        {
            return low + (uint64_t(high) << 16);
        }

        // Over 2^16, mod a prime c 2^16 - 1: there, dividing by 2^16 is multiplying by c.
        __device__ __forceinline__ uint32_t folded(uint32_t cofactor) const
        {
            return high + (low >> 16) + (low & 0xffff) * cofactor;
        }
    };

    // A shift whose lost bits are 0. As a rotation, it stays off the busy multiplier.
    __device__ __forceinline__ static uint32_t shift_left(uint32_t word, unsigned bits)
    {
        return __funnelshift_l(word, word, bits);
    }

    // The sums of two neighbouring byte columns.
    __device__ __forceinline__ static uint32_t join(const uint32_t *sums)
    {
        return sums[0] + shift_left(sums[1], 8);
    }

    __device__ __forceinline__ static Tables &tables()
    {
        extern __shared__ __align__(128) uint8_t shared[];

        return *reinterpret_cast<Tables *>(shared);
    }

    __device__ __forceinline__ static unsigned part()
    {
        return threadIdx.x % RNS_THREADS;
    }

    __device__ __forceinline__ static RnsPrime prime_of(unsigned pair)
    {
        return tables().primes[RNS_THREADS * pair + part()];
    }

    // Load the pairs from `begin` to `end`, given those before them.
    __device__ __forceinline__ static void load_pairs(Pairs &pairs, const uint4 *slot,
                                                      unsigned begin, unsigned end)
    {
#pragma unroll
        for (unsigned k = (begin + 1) / 2; k < (end + 1) / 2; k++) {
            const uint4 words = __ldcg(slot + RNS_THREADS * k + part());

            pairs[2 * k] = make_uint2(words.x, words.y);
            pairs[2 * k + 1] = make_uint2(words.z, words.w);
        }
    }

    template <bool SQUARE>
    __device__ __forceinline__ static uint64_t add_low(uint2 x, uint2 y, uint64_t sum)
    {
        return multiply_add(x.x, SQUARE ? x.x : y.x, sum);
    }

    template <bool SQUARE>
    __device__ __forceinline__ static uint64_t add_high(uint2 x, uint2 y, uint64_t sum)
    {
        return SQUARE ? multiply_add(x.x, shift_left(x.y, 1), sum)
                      : multiply_add(x.x, y.y, multiply_add(x.y, y.x, sum));
    }

    // Leave the product over M in the second base.
    template <bool SQUARE>
    __device__ __forceinline__ static void reduce(Number &x, const uint4 *slot)
    {
        Pairs y = {};

        find_quotients<SQUARE>(x, y, slot);
        divide<SQUARE>(x, y, slot);
    }

    // In the first base: the multiples of s that make each digit's product divisible by M.
    template <bool SQUARE>
    __device__ __forceinline__ static void find_quotients(Number &x, Pairs &y, const uint4 *slot)
    {
        if (!SQUARE)
            load_pairs(y, slot, 0, PER_THREAD);
#pragma unroll
        for (unsigned l = 0; l < PER_THREAD; l++) {
            const auto [prime, cross] = prime_of(l);
            const uint32_t low = reduce_word(add_low<SQUARE>(x.first[l], y[l], 0), prime);
            const uint64_t high = add_high<SQUARE>(x.first[l], y[l], 0);

            x.first[l] = make_uint2(low, reduce_word(multiply_add(low, cross, high), prime));
        }
    }

    // In the second base: add those multiples, and divide by M.
    template <bool SQUARE>
    __device__ __forceinline__ static void divide(Number &x, Pairs &y, const uint4 *slot)
    {
#pragma unroll
        for (unsigned begin = 0; begin < PER_THREAD; begin += CHUNK) {
            Sums sums;

            if (!SQUARE)
                load_pairs(y, slot, PER_THREAD + begin, PER_THREAD + begin + CHUNK);
            hopper::multiply(sums, x.first, tables().to_second, 16 * begin);
#pragma unroll
            for (unsigned i = 0; i < CHUNK; i++) {
                const unsigned pair = PER_THREAD + begin + i;
                const auto [prime, cross] = prime_of(pair);
                const Extended low_multiple(sums, i, 0), high_multiple(sums, i, 1);
                uint2 &word = x.second[begin + i];
                const uint64_t low = add_low<SQUARE>(word, y[pair], low_multiple.wide());
                const uint64_t high = add_high<SQUARE>(word, y[pair], high_multiple.wide());
                const uint32_t quotient = low_multiple.folded((prime + 2) >> 16);

                word = make_uint2(reduce_word(low, prime),
                                  reduce_word(multiply_add(quotient, cross, high), prime));
                hopper::hold(word.x);
                hopper::hold(word.y);
            }
        }
    }

    // Extend the result to the first base. A rounded sum of fractions says how many times the
    // second base's product must be taken off, and enters the extension as its last input.
    __device__ __forceinline__ static void restore_first_base(Number &x)
    {
        uint32_t fractions[4];

        hopper::multiply(fractions, x.second, tables().correction, 0);
        if (part() == RNS_THREADS - 1)
            x.second[ROW_WORDS - 1] =
                make_uint2((join(fractions) + 0x8000) >> 16, (join(fractions + 2) + 0x8000) >> 16);
#pragma unroll
        for (unsigned begin = 0; begin < PER_THREAD; begin += CHUNK) {
            Sums sums;

            hopper::multiply(sums, x.second, tables().to_first, 16 * begin);
#pragma unroll
            for (unsigned i = 0; i < CHUNK; i++) {
                const uint32_t cofactor = tables().cofactors[RNS_THREADS * (begin + i) + part()];
                uint2 &word = x.first[begin + i];

                word = make_uint2(Extended(sums, i, 0).folded(cofactor),
                                  Extended(sums, i, 1).folded(cofactor));
                hopper::hold(word.x);
                hopper::hold(word.y);
            }
        }
    }
};

} // namespace vfl
