// Arithmetic on little-endian 64-bit words, one thread to a number. It serves the few steps before
// and after the modular products, where simplicity matters more than speed. No branch or address
// depends on a value.
#pragma once

#include "gpu/cipher/integers.cuh"

namespace vfl
{

// Launch shape for kernels that give each item a thread.
constexpr unsigned ITEM_THREADS = 128;

inline unsigned item_blocks(size_t count)
{
    return unsigned(vfl_ceil_div(count, ITEM_THREADS));
}

__device__ inline size_t own_item()
{
    return size_t(blockIdx.x) * ITEM_THREADS + threadIdx.x;
}

// An odd number in device memory.
struct Modulus {
    const uint64_t *value;
    unsigned words;
    uint64_t minus_inverse; // mod 2^64
};

// Describe `value`, which lies at `on_device`.
inline Modulus modulus_at(const uint64_t *on_device, const mpz_class &value, unsigned words)
{
    return {on_device, words, inverse(-value, two_to(64)).get_ui()};
}

__device__ inline void clear_words(uint64_t *sum, unsigned words)
{
    for (unsigned i = 0; i < words; i++)
        sum[i] = 0;
}

// sum += a * factor, mod 2^(64 * sum_words), where sum_words >= a_words.
__device__ inline void add_multiple(uint64_t *sum, unsigned sum_words, const uint64_t *a,
                                    unsigned a_words, uint64_t factor)
{
    vfl_u128 carry = 0;

    for (unsigned i = 0; i < a_words; i++) {
        carry += vfl_u128(a[i]) * factor + sum[i];
        sum[i] = uint64_t(carry);
        carry >>= 64;
    }
    for (unsigned i = a_words; i < sum_words; i++) {
        carry += sum[i];
        sum[i] = uint64_t(carry);
        carry >>= 64;
    }
}

// Montgomery's reduction: out = the least residue of value / 2^(64 * steps). The value must be
// under modulus * 2^(64 * steps), in modulus.words + steps + 1 words, and is overwritten.
__device__ inline void reduce(uint64_t *out, uint64_t *value, unsigned steps, Modulus modulus)
{
    const unsigned words = modulus.words;

    for (unsigned i = 0; i < steps; i++)
        add_multiple(value + i, words + steps + 1 - i, modulus.value, words,
                     value[i] * modulus.minus_inverse);
    value += steps;

    vfl_i128 borrow = 0;
    for (unsigned i = 0; i < words; i++)
        borrow = (borrow + value[i] - modulus.value[i]) >> 64;
    const uint64_t too_large = ~uint64_t((borrow + value[words]) >> 64);

    borrow = 0;
    for (unsigned i = 0; i < words; i++) {
        borrow += vfl_i128(value[i]) - (modulus.value[i] & too_large);
        out[i] = uint64_t(borrow);
        borrow >>= 64;
    }
}

} // namespace vfl
