// The portable engine: its constants, and the conversions between words and limbs.
#include "gpu/cipher/kernels.cuh"
#include "gpu/cipher/limb_arithmetic.cuh"
#include "gpu/cipher/words.cuh"

namespace vfl
{
namespace
{

using Limbs = LimbArithmetic;

// An integer is the sum of its pieces c[k] R^k. Each piece, as a low digit, is multiplied by
// R^(k + 2).
struct Reading {
    Slots out;
    const uint64_t *in;
    unsigned words, piece_bits;
    Slots piece_factors;
};

__global__ void __launch_bounds__(Limbs::BLOCK_THREADS, Limbs::BLOCKS_PER_SM)
    read_kernel(Limbs::Constants constants, Reading task, unsigned count)
{
    const Limbs arithmetic(constants);
    const Share<Limbs> share(arithmetic, Limbs::team_size(constants), count);
    const Exponents bits{task.in, task.words, 64 * task.words};

    for (unsigned first = share.start; first < count; first += share.stride) {
        Limbs::Number sum{}, piece;

        for (unsigned k = 0; k * task.piece_bits < bits.bits; k++) {
#pragma unroll
            for (unsigned j = 0; j < Limbs::LIMBS; j++) {
                const unsigned limb =
                    k * Limbs::LIMBS * constants.group + arithmetic.first_limb() + j;

                piece.limbs[j] = make_uint2(0, 0);
                if (limb < bits.windows(Limbs::LIMB_BITS))
                    piece.limbs[j].x = bits.digit(share.item(first), limb, Limbs::LIMB_BITS);
            }
            arithmetic.multiply(piece, task.piece_factors[k]);
            arithmetic.add(sum, piece);
        }
        if (share.is_real(first))
            arithmetic.store(task.out[share.item(first)], sum);
    }
}

// One digit of a slot, in `words` words.
__device__ void pack_digit(uint64_t *out, unsigned words, const uint4 *slot, unsigned group,
                           unsigned digit)
{
    const uint32_t *limbs = reinterpret_cast<const uint32_t *>(slot) + digit;
    vfl_u128 pending = 0;
    unsigned limb = 0, filled = 0;

    for (unsigned i = 0; i < words; i++, filled -= 64) {
        for (; filled < 64; filled += Limbs::LIMB_BITS, limb++)
            if (limb < Limbs::LIMBS * group)
                pending += vfl_u128(limbs[2 * Limbs::place(limb, group)]) << filled;
        out[i] = uint64_t(pending);
        pending >>= 64;
    }
}

// Slots hold the digits of 2^64 x, with no factor R.
__global__ void write_kernel(uint64_t *out, Slots in, unsigned group, const uint64_t *s,
                             Modulus square, size_t count)
{
    const size_t item = own_item();
    const unsigned words = square.words / 2;
    uint64_t value[2 * VFL_MAX_KEY_WORDS + 2], high[VFL_MAX_KEY_WORDS + 1];

    if (item >= count)
        return;
    pack_digit(value, square.words + 2, in[item], group, 0);
    pack_digit(high, words + 1, in[item], group, 1);
    // Words above a row are still 0, so a row carries into two of them at most.
    for (unsigned i = 0; i <= words; i++)
        add_multiple(value + i, words + 2, s, words, high[i]);
    reduce(out + item * square.words, value, 1, square);
}

class LimbRing : public RingOn<Limbs>
{
  public:
    vfl_status open(const mpz_class &s, RingSize size, vfl_error *err)
    {
        constexpr unsigned THREAD_BITS = Limbs::LIMBS * Limbs::LIMB_BITS, SPARE_BITS = 10;

        size_ = size;
        constants_.group = unsigned(vfl_ceil_div(64 * size.words + SPARE_BITS, THREAD_BITS));
        constants_.minus_inverse = uint32_t(inverse(-s, two_to(Limbs::LIMB_BITS)).get_ui());
        slot_size_ = unsigned(vfl_ceil_div(Limbs::LIMBS * constants_.group, 2));
        piece_bits_ = THREAD_BITS * constants_.group;

        VFL_TRY(upload_factors(s, err));
        constants_.modulus = slots(factors_)[MODULUS];
        VFL_TRY(upload_integers(integers_, {s, s * s}, 2 * size.words, err));
        square_ = modulus_at(integers_.get() + 2 * size.words, s * s, 2 * size.words);
        return make_one(size, err);
    }

    vfl_status read(Slots out, const uint64_t *in, size_t count, vfl_error *err) override
    {
        const Reading task{out, in, size_.ciphertext_words, piece_bits_,
                           slots(factors_).from(PIECES)};

        return launch(read_kernel, task, count, err);
    }

    vfl_status write(uint64_t *out, Slots in, size_t count, vfl_error *err) override
    {
        Slots plain;

        VFL_TRY(reserve(plain, plain_, count, err));
        VFL_TRY(gather(Pairs{plain, in, Slots{slots(factors_)[LEAVING], 0}}, count, err));
        write_kernel<<<item_blocks(count), ITEM_THREADS>>>(out, plain, constants_.group,
                                                           integers_.get(), square_, count);
        VFL_CUDA(cudaGetLastError());
        return VFL_OK;
    }

  private:
    enum Factor {
        MODULUS,
        LEAVING,
        PIECES
    };

    vfl_status upload_factors(const mpz_class &s, vfl_error *err)
    {
        const size_t pieces = vfl_ceil_div(64 * size_.ciphertext_words, piece_bits_);
        Wiped<uint4> factors((PIECES + pieces) * slot_size_);
        const Slots host{factors.data(), slot_size_};
        mpz_class digits[2] = {s, modulo(1 - two_to(piece_bits_), s)};

        put_digits(host[MODULUS], digits);
        split_digits(digits, two_to(64), s);
        put_digits(host[LEAVING], digits);
        for (unsigned k = 0; k < pieces; k++) {
            split_digits(digits, two_to((k + 2) * piece_bits_), s);
            put_digits(host[PIECES + k], digits);
        }
        return factors_.upload(factors.data(), factors.size(), err);
    }

    void put_digits(uint4 *slot, const mpz_class (&digits)[2]) const
    {
        for (unsigned limb = 0; limb < Limbs::LIMBS * constants_.group; limb++) {
            const auto limb_of = [&](const mpz_class &digit) {
                return uint32_t(residue(digit >> limb * Limbs::LIMB_BITS, Limbs::LIMB_MASK + 1));
            };
            const uint2 pair = make_uint2(limb_of(digits[0]), limb_of(digits[1]));

            memcpy(reinterpret_cast<uint2 *>(slot) + Limbs::place(limb, constants_.group), &pair,
                   sizeof pair);
        }
    }

    RingSize size_{};
    unsigned piece_bits_ = 0; // R is 2 to this power
    DeviceArray<uint4> factors_, plain_;
    DeviceArray<uint64_t> integers_; // s, then s^2
    Modulus square_{};
};

} // namespace

vfl_status open_limb_ring(std::unique_ptr<Ring> &out, const mpz_class &s, RingSize size,
                          vfl_error *err)
{
    return open_as<LimbRing>(out, s, size, err);
}

} // namespace vfl
