// The tensor engine's residue number system, and the byte matrices that it derives from s.
//
// A number x is held as two base-s digits of x M, where M is the product of the first base's
// primes. Each digit has a 32-bit word for every prime of both bases; words of the second base
// carry a factor 2^32 / M. Four threads share a number, and thread t has the residues 4 l + t.
// docs/arithmetic.md explains the product and proves its bounds.
#pragma once

#include "gpu/cipher/integers.cuh"

namespace vfl
{

constexpr unsigned RNS_THREADS = 4;
constexpr unsigned STEP_WORDS = 8; // the input words that one matrix instruction takes

// Sizes and places, given the residues that a thread has in each base.
struct RnsShape {
    unsigned per_thread;

    __host__ __device__ constexpr unsigned residues() const
    {
        return RNS_THREADS * per_thread;
    }

    // Words that go into a base extension. The last is the correction, so it has no prime in the
    // second base.
    __host__ __device__ constexpr unsigned inputs() const
    {
        return (residues() + STEP_WORDS - 1) / STEP_WORDS * STEP_WORDS;
    }

    __host__ __device__ constexpr unsigned slot_words() const
    {
        return 4 * residues();
    }

    // A thread has a pair of digits for each residue, first base first, and two pairs make a
    // uint4. The threads' uint4s alternate in the slot.
    constexpr unsigned word(unsigned base, unsigned residue, unsigned digit) const
    {
        const unsigned pair = base * per_thread + residue / RNS_THREADS;

        return (pair / 2 * RNS_THREADS + residue % RNS_THREADS) * 4 + pair % 2 * 2 + digit;
    }
};

constexpr RnsShape RNS_FOR_N{18}, RNS_FOR_PRIME{9}; // of a 2048-bit key

// A linear map from the bytes of some input words to output words, laid out for the tensor cores.
// Each byte of an output word is a column, and blocks of eight columns lie one after another.
class ByteMatrix
{
  public:
    ByteMatrix(unsigned inputs, unsigned outputs) : rows_(4 * inputs), bytes_(rows_ * 4 * outputs)
    {
    }

    // Make byte `byte` of word `input` add `value` to word `output`. The columns are ordered so
    // that all four bytes of output 4 l + t reach thread t.
    void set(unsigned input, unsigned byte, unsigned output, uint32_t value)
    {
        for (unsigned b = 0; b < 4; b++)
            set_column(input, byte, output / 4 * 16 + b / 2 * 8 + output % 4 * 2 + b % 2,
                       uint8_t(value >> 8 * b));
    }

    void set_column(unsigned input, unsigned byte, unsigned column, uint8_t value)
    {
        const unsigned row = 4 * input + byte;

        bytes_[column / 8 * 8 * rows_ + row / 16 * 128 + column % 8 * 16 + row % 16] = value;
    }

    const Wiped<uint8_t> &bytes() const
    {
        return bytes_;
    }

  private:
    unsigned rows_;
    Wiped<uint8_t> bytes_;
};

// The conversions take and give words four to a thread, while a matrix deals them out in turn.
constexpr unsigned dealt(unsigned word)
{
    return word / 16 * 16 + word % 4 * 4 + word / 4 % 4;
}

constexpr unsigned READ_INPUTS = 128;  // a ciphertext
constexpr unsigned WRITE_INPUTS = 144; // the end of a slot, which holds all of the second base
constexpr unsigned SLAB_OUTPUTS = 16;  // the conversions' outputs come in multiples of this

// What a product needs of one prime.
struct alignas(8) RnsPrime {
    uint32_t prime;
    uint32_t cross; // turns what the low digit's reduction leaves into -q, for the high digit
};

class Rns
{
  public:
    explicit Rns(RnsShape shape);

    // Whether s is a unit in both bases, and no sum or rounding can go wrong for any operands.
    bool is_sound_for(const mpz_class &s) const;

    // The parts of a product, for a sound s. Each extension takes shape.inputs() words.
    Wiped<RnsPrime> primes(const mpz_class &s) const; // the first base, then the second
    ByteMatrix to_second(const mpz_class &s) const;   // the quotient q, times s
    ByteMatrix to_first() const;                      // a digit, exactly
    ByteMatrix correction() const;                    // the last input of to_first, times 2^16

    // From a ciphertext to 2^32 times each word of a slot, mod that word's prime.
    ByteMatrix reading(const mpz_class &s) const;
    std::vector<uint32_t> slot_primes() const;

    // From a slot to the 32-bit words of a residue of 2^64 x, and then to two more outputs: how
    // many times, in units of 2^-32, each digit's `writing_correction` must be added to it.
    ByteMatrix writing(const mpz_class &s, unsigned words) const;
    mpz_class writing_correction(const mpz_class &s, unsigned digit) const;

  private:
    struct Base {
        std::vector<uint32_t> primes;
        mpz_class product = 1;
    };

    uint64_t crt_weight(unsigned j, unsigned byte) const;
    mpz_class leaving_factor(const mpz_class &s, unsigned digit) const;
    double correction_error() const;

    RnsShape shape_;
    Base first_, second_;
    std::vector<uint32_t> scales_;  // the factor 2^32 / M, mod each prime of the second base
    std::vector<uint32_t> weights_; // crt_weight of the lowest byte
};

} // namespace vfl
