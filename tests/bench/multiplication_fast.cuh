// The methods that beat n^2: Karatsuba's over cooperative schoolbook, and a convolution by cuFFT.
// In their linear steps a warp takes a number.
#pragma once

#include "tests/bench/multiplication_schoolbook.cuh"

#include <cmath>
#include <cufft.h>

namespace study
{

__device__ inline size_t warp_number()
{
    return (size_t(blockIdx.x) * BLOCK + threadIdx.x) / WARP;
}

// Write the sum of column(i) 2^(32 i), for signed columns, and give the carry out of the top.
template <class Column> __device__ int64_t carry_columns(Limb *out, unsigned limbs, Column column)
{
    const unsigned lane = threadIdx.x % WARP;
    int64_t carry = 0, ahead = column(lane);

    for (unsigned i = lane; i < limbs; i += WARP) {
        int64_t value = ahead + (lane == 0 ? carry : 0);

        ahead = i + WARP < limbs ? column(i + WARP) : 0;
        carry = 0;
        while (__any_sync(WHOLE_WARP, value >> LIMB_BITS != 0)) {
            const int64_t from_below =
                __shfl_sync(WHOLE_WARP, value >> LIMB_BITS, (lane + WARP - 1) % WARP);

            value = int64_t(Limb(value)) + (lane == 0 ? 0 : from_below);
            carry += from_below; // of use in lane 0, where it comes from the last lane
        }
        out[i] = Limb(value);
    }
    return __shfl_sync(WHOLE_WARP, carry, 0);
}

// A number becomes three of half its length: low, high and |high - low|.
__global__ void karatsuba_split(Limb *halves, bool *negative, const Limb *numbers, unsigned half)
{
    const Limb *low = numbers + warp_number() * 2 * half, *high = low + half;
    Limb *out = halves + warp_number() * 3 * half;
    const int64_t borrow = carry_columns(out + 2 * half, half, [=](unsigned i) {
        return int64_t(out[half + i] = high[i]) - (out[i] = low[i]);
    });

    if (borrow != 0)
        carry_columns(out + 2 * half, half, [=](unsigned i) { return int64_t(low[i]) - high[i]; });
    if (threadIdx.x % WARP == 0)
        negative[warp_number()] = borrow != 0;
}

__global__ void karatsuba_join(Limb *products, const Limb *thirds, const bool *a_negative,
                               const bool *b_negative, unsigned limbs)
{
    const Limb *low = thirds + warp_number() * 3 * limbs, *high = low + limbs;
    const Limb *differences = high + limbs;
    const int64_t sign = a_negative[warp_number()] == b_negative[warp_number()] ? -1 : 1;

    carry_columns(products + warp_number() * 2 * limbs, 2 * limbs, [=](unsigned i) {
        const unsigned j = i - limbs / 2; // wraps below the middle term

        return low[i] + (j < limbs ? sign * differences[j] + low[j] + high[j] : 0);
    });
}

class Karatsuba
{
  public:
    static constexpr unsigned MAX_DEPTH = 4;

    void multiply(const Products &p, unsigned depth, unsigned level = 0)
    {
        if (level == depth)
            return cooperative(p);
        Level &own = levels_[level];
        const size_t limbs = size_t(p.count) * p.limbs * 3 / 2;
        const unsigned blocks = p.count * WARP / BLOCK;

        must(own.a.reserve(limbs, &error));
        must(own.b.reserve(limbs, &error));
        must(own.products.reserve(2 * limbs, &error));
        must(own.negative.reserve(2 * p.count, &error));
        bool *a_negative = own.negative.get(), *b_negative = a_negative + p.count;
        karatsuba_split<<<blocks, BLOCK>>>(own.a.get(), a_negative, p.a, p.limbs / 2);
        karatsuba_split<<<blocks, BLOCK>>>(own.b.get(), b_negative, p.b, p.limbs / 2);
        multiply({own.products.get(), own.a.get(), own.b.get(), p.limbs / 2, 3 * p.count}, depth,
                 level + 1);
        karatsuba_join<<<blocks, BLOCK>>>(p.out, own.products.get(), a_negative, b_negative,
                                          p.limbs);
    }

  private:
    struct Level {
        vfl::DeviceArray<Limb> a, b, products;
        vfl::DeviceArray<bool> negative;
    } levels_[MAX_DEPTH];
};

// Digits have 16 bits and a sign, which quarters the rounding error. A limb lends its top bit to
// the next, so a number may gain one digit.
__global__ void fft_spread(double2 *digits, const Limb *numbers, unsigned limbs)
{
    const size_t at = size_t(blockIdx.x) * BLOCK + threadIdx.x;
    const unsigned i = unsigned(at) & (2 * limbs - 1);
    const Limb *number = numbers + (at - i) / 2;
    const Limb limb = i < limbs ? number[i] : 0;
    const int lent = i > 0 && i <= limbs ? int(number[i - 1] >> 31) : 0;

    digits[at] = {double(int16_t(limb) + lent), double(int16_t(limb >> 16) + int(limb >> 15 & 1))};
}

__global__ void fft_pointwise(double2 *a, const double2 *b, double scale)
{
    const size_t at = size_t(blockIdx.x) * BLOCK + threadIdx.x;
    const double2 x = a[at], y = b[at];

    a[at] = {(x.x * y.x - x.y * y.y) * scale, (x.x * y.y + x.y * y.x) * scale};
}

// Also raises *worst to the largest distance from an integer, kept as a float's bits.
__global__ void fft_gather(Products p, const double2 *columns, unsigned *worst)
{
    const size_t number = warp_number(), last = (number + 1) * p.limbs - 1;
    const int64_t wrapped = (p.a[last] & p.b[last]) >> 31; // the product of the two gained digits
    double distance = 0;

    carry_columns(p.out + number * 2 * p.limbs, 2 * p.limbs, [&](unsigned i) {
        const double2 pair = columns[number * 2 * p.limbs + i];

        distance = fmax(distance, fmax(fabs(pair.x - rint(pair.x)), fabs(pair.y - rint(pair.y))));
        return llrint(pair.x) + llrint(pair.y) * 65536 - (i == 0 ? wrapped : 0);
    });
    if (__float_as_uint(float(distance)) > *worst)
        atomicMax(worst, __float_as_uint(float(distance)));
}

class Fft
{
  public:
    Fft(unsigned limbs, unsigned count) : points_(4 * limbs)
    {
        must(digits_.reserve(size_t(count) * points_ / 2, &error));
        must(a_.reserve(size_t(count) * (points_ / 2 + 1), &error));
        must(b_.reserve(size_t(count) * (points_ / 2 + 1), &error));
        upload(worst_, {0u});
        succeed(cufftPlan1d(&forward_, int(points_), CUFFT_D2Z, int(count)));
        succeed(cufftPlan1d(&backward_, int(points_), CUFFT_Z2D, int(count)));
    }

    ~Fft()
    {
        cufftDestroy(forward_);
        cufftDestroy(backward_);
    }

    void multiply(const Products &p)
    {
        transform(a_.get(), p.a, p);
        transform(b_.get(), p.b, p);
        fft_pointwise<<<p.count / BLOCK *(points_ / 2 + 1), BLOCK>>>(a_.get(), b_.get(),
                                                                     1.0 / points_);
        succeed(cufftExecZ2D(backward_, a_.get(), reinterpret_cast<double *>(digits_.get())));
        fft_gather<<<p.count * WARP / BLOCK, BLOCK>>>(p, digits_.get(), worst_.get());
    }

    // No column of a radix-2 convolution is further than this from its integer, if the roots of
    // unity are within 2^-53. Each of the 3 log2(points) levels has an addition, a complex product
    // and a root; one more product lies between the transforms.
    double error_bound() const
    {
        const double levels = 3 * std::log2(points_), norms = (points_ / 2) * 0x1p30 + 1;

        return norms * std::expm1((2 * levels + std::sqrt(5.0) * (levels + 1)) * 0x1p-53);
    }

    float error_seen() const
    {
        unsigned bits;
        float distance;

        must(worst_.download(&bits, 1, &error));
        memcpy(&distance, &bits, sizeof distance);
        return distance;
    }

  private:
    static void succeed(cufftResult result)
    {
        require(result == CUFFT_SUCCESS, "cuFFT failed");
    }

    void transform(double2 *spectra, const Limb *numbers, const Products &p)
    {
        fft_spread<<<p.count / BLOCK * 2 * p.limbs, BLOCK>>>(digits_.get(), numbers, p.limbs);
        succeed(cufftExecD2Z(forward_, reinterpret_cast<double *>(digits_.get()), spectra));
    }

    unsigned points_;
    cufftHandle forward_, backward_;
    vfl::DeviceArray<double2> digits_, a_, b_;
    vfl::DeviceArray<unsigned> worst_;
};

} // namespace study
