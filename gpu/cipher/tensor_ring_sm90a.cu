// The tensor engine: its tables, and the conversions between words and residues, each of which is
// one large byte matrix product.
#include "gpu/cipher/kernels.cuh"
#include "gpu/cipher/tensor_arithmetic.cuh"
#include "gpu/cipher/words.cuh"

namespace vfl
{
namespace
{

// In a conversion, each of the matrix product's rows is a number.
constexpr unsigned CONVERT_THREADS = 128, CONVERT_ITEMS = CONVERT_THREADS / 2;

// Reduces each sum by its prime, to give a slot.
struct IntoSlots {
    static constexpr unsigned INPUTS = READ_INPUTS;
    Slots out;
    const uint32_t *primes;

    __device__ void take(size_t item, unsigned output, const uint64_t (&sums)[4]) const
    {
        const auto word = [&](unsigned i) { return reduce_word(sums[i], primes[output + i]); };

        out[item][output / 4] = make_uint4(word(0), word(1), word(2), word(3));
    }
};

// Keeps the sums for write_kernel, whose threads then read neighbouring addresses.
struct IntoSums {
    static constexpr unsigned INPUTS = WRITE_INPUTS;
    uint64_t *out;
    size_t count;
    unsigned outputs;

    __device__ void take(size_t item, unsigned output, const uint64_t (&sums)[4]) const
    {
#pragma unroll
        for (unsigned i = 0; i < 4; i++)
            if (output + i < outputs)
                out[(output + i) * count + item] = sums[i];
    }
};

// The matrix is too large for shared memory, so it passes through in slabs.
template <class Sink>
__global__ void __launch_bounds__(CONVERT_THREADS, 3)
    convert_kernel(Sink sink, const uint4 *in, unsigned stride, const uint8_t *matrix,
                   unsigned outputs, size_t count)
{
    constexpr unsigned OUTPUT_BYTES = 16 * Sink::INPUTS;
    __shared__ __align__(128) uint8_t slab[SLAB_OUTPUTS * OUTPUT_BYTES];
    const unsigned part = threadIdx.x % RNS_THREADS;
    const size_t upper =
        size_t(blockIdx.x) * CONVERT_ITEMS + threadIdx.x / 32 * 16 + threadIdx.x % 32 / RNS_THREADS;
    const size_t items[2] = {upper, upper + 8};
    uint2 rows[Sink::INPUTS / RNS_THREADS];

#pragma unroll
    for (unsigned k = 0; k < Sink::INPUTS / 16; k++) {
        const uint4 a = in[min(items[0], count - 1) * stride + RNS_THREADS * k + part];
        const uint4 b = in[min(items[1], count - 1) * stride + RNS_THREADS * k + part];

        rows[4 * k] = make_uint2(a.x, b.x);
        rows[4 * k + 1] = make_uint2(a.y, b.y);
        rows[4 * k + 2] = make_uint2(a.z, b.z);
        rows[4 * k + 3] = make_uint2(a.w, b.w);
    }

    for (unsigned output = 0; output < outputs; output += SLAB_OUTPUTS) {
        uint32_t columns[2 * SLAB_OUTPUTS];

        __syncthreads();
        hopper::share(slab, matrix + output * OUTPUT_BYTES, sizeof slab);
        hopper::multiply(columns, rows, slab, 0);
#pragma unroll
        for (unsigned row = 0; row < 2; row++) {
            uint64_t sums[4];

#pragma unroll
            for (unsigned i = 0; i < 4; i++) {
                const uint32_t *bytes = columns + 8 * i + 2 * row;

                sums[i] = bytes[0] + (uint64_t(bytes[1]) << 8) + (uint64_t(bytes[4]) << 16) +
                          (uint64_t(bytes[5]) << 24);
            }
            if (items[row] < count)
                sink.take(items[row], output + 4 * part, sums);
        }
    }
}

// Carry the sums of Rns::writing, add the corrections, and reduce.
template <unsigned WORDS>
__global__ void write_kernel(uint64_t *out, const uint64_t *sums, const uint64_t *corrections,
                             Modulus square, size_t count)
{
    const size_t item = own_item();
    const auto sum = [&](unsigned output) { return sums[output * count + item]; };
    uint64_t value[WORDS + 2];
    vfl_u128 carry = 0;

    if (item >= count)
        return;
    for (unsigned i = 0; i < WORDS; i++) {
        carry += sum(2 * i) + (vfl_u128(sum(2 * i + 1)) << 32);
        value[i] = uint64_t(carry);
        carry >>= 64;
    }
    value[WORDS] = uint64_t(carry);
    value[WORDS + 1] = 0;
    for (unsigned digit = 0; digit < 2; digit++)
        add_multiple(value, WORDS + 2, corrections + digit * WORDS, WORDS,
                     (sum(2 * WORDS + digit) + (1u << 31)) >> 32);
    reduce(out + item * WORDS, value, 1, square);
}

// WORDS is the length of s^2.
template <unsigned PER_THREAD, unsigned WORDS>
class TensorRing : public RingOn<TensorArithmetic<PER_THREAD>>
{
    using Tables = typename TensorArithmetic<PER_THREAD>::Tables;
    static constexpr RnsShape SHAPE{PER_THREAD};

  public:
    vfl_status open(const mpz_class &s, RingSize size, vfl_error *err)
    {
        const Rns rns(SHAPE);
        const std::vector<uint32_t> slot_primes = rns.slot_primes();

        if (!rns.is_sound_for(s))
            return vfl_fail(err, VFL_EDEVICE, "the tensor back end cannot use this key");
        this->slot_size_ = SHAPE.slot_words() / 4;
        VFL_TRY(upload_tables(rns, s, err));
        VFL_TRY(upload_matrix(reading_, rns.reading(s), err));
        VFL_TRY(upload_matrix(writing_, rns.writing(s, WORDS), err));
        VFL_TRY(slot_primes_.upload(slot_primes.data(), slot_primes.size(), err));
        VFL_TRY(upload_integers(integers_,
                                {rns.writing_correction(s, 0), rns.writing_correction(s, 1), s * s},
                                WORDS, err));
        square_ = modulus_at(integers_.get() + 2 * WORDS, s * s, WORDS);
        return this->make_one(size, err);
    }

    vfl_status read(Slots out, const uint64_t *in, size_t count, vfl_error *err) override
    {
        convert_kernel<<<convert_blocks(count), CONVERT_THREADS>>>(
            IntoSlots{out, slot_primes_.get()}, reinterpret_cast<const uint4 *>(in),
            READ_INPUTS / 4, reading_.get(), SHAPE.slot_words(), count);
        VFL_CUDA(cudaGetLastError());
        return VFL_OK;
    }

    vfl_status write(uint64_t *out, Slots in, size_t count, vfl_error *err) override
    {
        constexpr unsigned OUTPUTS = 2 * WORDS + 2;

        VFL_TRY(sums_.reserve(OUTPUTS * count, err));
        convert_kernel<<<convert_blocks(count), CONVERT_THREADS>>>(
            IntoSums{sums_.get(), count, OUTPUTS}, in[1] - WRITE_INPUTS / 4, in.size,
            writing_.get(), OUTPUTS, count);
        write_kernel<WORDS><<<item_blocks(count), ITEM_THREADS>>>(out, sums_.get(), integers_.get(),
                                                                  square_, count);
        VFL_CUDA(cudaGetLastError());
        return VFL_OK;
    }

  private:
    static unsigned convert_blocks(size_t count)
    {
        return unsigned(vfl_ceil_div(count, CONVERT_ITEMS));
    }

    static vfl_status upload_matrix(DeviceArray<uint8_t> &to, const ByteMatrix &matrix,
                                    vfl_error *err)
    {
        return to.upload(matrix.bytes().data(), matrix.bytes().size(), err);
    }

    vfl_status upload_tables(const Rns &rns, const mpz_class &s, vfl_error *err)
    {
        Wiped<Tables> host(1);
        Tables &tables = host[0];

        memcpy(tables.to_second, rns.to_second(s).bytes().data(), sizeof tables.to_second);
        memcpy(tables.to_first, rns.to_first().bytes().data(), sizeof tables.to_first);
        memcpy(tables.correction, rns.correction().bytes().data(), sizeof tables.correction);
        memcpy(tables.primes, rns.primes(s).data(), sizeof tables.primes);
        for (unsigned i = 0; i < SHAPE.residues(); i++)
            tables.cofactors[i] = (tables.primes[i].prime + 1) >> 16;
        VFL_TRY(tables_.upload(&tables, 1, err));
        this->constants_ = tables_.get();
        return VFL_OK;
    }

    DeviceArray<Tables> tables_;
    DeviceArray<uint8_t> reading_, writing_;
    DeviceArray<uint32_t> slot_primes_;
    DeviceArray<uint64_t> integers_; // the two corrections, then s^2
    DeviceArray<uint64_t> sums_;
    Modulus square_{};
};

constexpr unsigned KEY_BITS = 2048, KEY_WORDS = KEY_BITS / 64;

} // namespace

bool tensor_supports(const mpz_class &n)
{
    return card().major == 9 && card().minor == 0 && mpz_sizeinbase(n.get_mpz_t(), 2) == KEY_BITS &&
           Rns(RNS_FOR_N).is_sound_for(n);
}

vfl_status open_tensor_ring(std::unique_ptr<Ring> &out, const mpz_class &s, RingSize size,
                            vfl_error *err)
{
    if (size.words == KEY_WORDS)
        return open_as<TensorRing<RNS_FOR_N.per_thread, 2 * KEY_WORDS>>(out, s, size, err);
    return open_as<TensorRing<RNS_FOR_PRIME.per_thread, KEY_WORDS>>(out, s, size, err);
}

} // namespace vfl
