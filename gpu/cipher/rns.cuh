// The tensor engine's residue number system, and the byte matrices that it derives from s.
//
// A number x is held as two base-s digits of x M, where M is the product of the first base's
// primes. Each digit has a 32-bit word for every prime of both bases; words of the second base
// carry a factor 2^32 / M. Four threads share a number, and thread t has the residues 4 l + t.
//
// THE FORM
//
// Every modulus m is a prime c 2^16 - 1 with c from 8,669 to 10,064, just over 2^29. Then -1 / m
// is m + 2 mod 2^32, and dividing by 2^16 mod m is multiplying by c. There are two bases of such
// primes, with products M and M'.
//
//   s       Primes in the bases  M         M'
//   n       72 and 71            2^2097.9  2^2076.8
//   p or q  36 and 36            2^1052.0  2^1053.9
//
// A number x is two integers with x0 + x1 s = x M mod s^2, each held as a 32-bit word for every
// prime. Neither digits nor words are fully reduced. Four threads share a number.
//
// A PRODUCT
//
// 1. Quotients. In the first base, find u and v mod M that make both of these whole:
//
//     t0 = (x0 y0 + u s) / M        t1 = (x0 y1 + x1 y0 - u + v s) / M
//
// Then t0 + t1 s = x y M mod s^2. 2. Extend them to the second base. By the Chinese remainder
// theorem, u is congruent mod M to a sum, over the bytes of its words, of byte x weight x M / m,
// with each weight under its m. That sum is taken as u, with no correction. Its residues are a
// matrix product of bytes with constants. 3. Divide. In the second base M has an inverse, which
// gives t0 and t1 there. 4. Extend those to the first base, by a second matrix product. This one
// must be exact. The same kind of sum is t + k M', and the sum of byte x weight / m is k + t / M'.
// A third, narrow product estimates that with 16-bit fractions. Rounding it gives k, which enters
// the extension as one more input.
//
// A number's two digits are two rows of a wgmma product of bytes, and the constants stay in shared
// memory. Their columns are ordered so that each result arrives in the thread that owns its
// residue.
//
// BOUNDS
//
// The proof is an induction: operands within the bounds below give a product within them. It holds
// for all operands, and Rns::is_sound_for evaluates the inequalities in exact integers for each s
// before use, with the fractions' error in double precision. It also checks that no prime of the
// bases divides s. If n fails, cuda serves. Figures here are for s = n; those for p are smaller.
//
// Words. In units of 2^26, every prime is under 9.85. Reducing a 64-bit sum by one gives at most
// sum / 2^32 + m. Assume that words of the first base are under 20, and those of the second under
// 13 for the low digit and 22 for the high.
//
//   Value                       Is at most                   Which is  Must be under
//   --------------------------  ---------------------------  --------  ---------------------------
//   A word of u                 20^2, reduced                16.1      25: a top byte of at most
//                                                                      99
//
//   A word of v                 2 x 20^2 + 16.1 m, reduced   24.9      25
//
//   S, the sum of the bytes     72 x (3 x 255 + 99)          62,208    2^16
//   that enter an extension
//
//   A column's sum              255 S                        2^23.92   2^24
//
//   Two columns, joined         257 x 255 S                  2^31.93   2^32 - 2^15
//
//   E, all four columns of an                                2^45.25
//   output
//
//   F, that over 2^16 mod m: a  E / 2^16 + c 2^16            19.4      20
//   new word of the first base
//
//   A new low word of the       13^2 + E, reduced            12.5      13
//   second base
//
//   A new high word             2 x 13 x 22 + E + F m,       21.8      22
//                               reduced
//
// The high digit's word is the largest that enters step 4, and is under 25 too. The correction k
// is under S, so it counts as one more word.
//
// Digits. Assume that they are under D = 2^17 s in magnitude. The uncorrected u and v are under
// S M, so both new digits are under 2 D^2 / M + S (s + 1) + 1. With M over 2^49 s, that is under
// 0.48 D. For p, M is over 2^28 s, and it is under 0.25 D.
//
// Rounding. M' is over 16 D, so |t / M'| is under 1/16. Each fraction's error, times the largest
// value of its byte, adds up to 0.236. Together they are under 1/2, so the rounded sum is k.
//
// Conversions. Reading takes each of a ciphertext's 512 bytes times the two digits of its place
// value, so digits start under 512 x 255 s, which is under D. Writing uses the sum of step 4 with
// 32-bit fractions. Each is one more matrix product of bytes.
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
