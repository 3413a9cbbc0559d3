#include "gpu/cipher/rns.cuh"

#include <algorithm>
#include <cmath>

namespace vfl
{
namespace
{

// Every prime is c 2^16 - 1, with c at most this.
constexpr uint32_t LARGEST_COFACTOR = 10085;

// Every word in a slot is under its bound.
constexpr uint64_t FIRST_BOUND = 20ull << 26, LOW_BOUND = 13ull << 26, HIGH_BOUND = 22ull << 26;

// No word that enters a base extension has a larger top byte.
constexpr unsigned TOP_BYTE = 99;

// Digits are under 2^DIGIT_SLACK s in magnitude.
constexpr unsigned DIGIT_SLACK = 17;

constexpr unsigned FRACTION_BITS = 16;

const std::vector<uint32_t> &all_primes()
{
    static const std::vector<uint32_t> primes = [] {
        std::vector<uint32_t> found;

        for (uint32_t c = LARGEST_COFACTOR; found.size() < 2 * RNS_FOR_N.residues(); c--)
            if (mpz_probab_prime_p(mpz_class((c << 16) - 1).get_mpz_t(), 24) != 0)
                found.push_back((c << 16) - 1);
        return found;
    }();

    return primes;
}

// factor * 2^shift mod prime, for a factor under 2^32 and a shift of at most 32.
uint32_t shifted(uint64_t factor, unsigned shift, uint32_t prime)
{
    return uint32_t((factor << shift) % prime);
}

uint64_t small_inverse(const mpz_class &value, uint32_t prime)
{
    return inverse(residue(value, prime), prime).get_ui();
}

// The nearest multiple of 2^-bits to weight / prime, short of 1.
uint32_t fraction(uint64_t weight, uint32_t prime, unsigned bits)
{
    return uint32_t(std::min(((weight << bits) + prime / 2) / prime, (uint64_t(1) << bits) - 1));
}

// Whether a product keeps words under their bounds and sums within their registers, when the
// bytes that enter an extension add up to `byte_sum` at most.
bool words_are_bounded(uint64_t byte_sum)
{
    const uint64_t prime = (LARGEST_COFACTOR << 16) - 1;
    const auto reduced = [&](uint64_t sum) { return (sum >> 32) + prime + 1; };

    const uint64_t low_quotient = reduced(FIRST_BOUND * FIRST_BOUND);
    const uint64_t high_quotient = reduced(2 * FIRST_BOUND * FIRST_BOUND + low_quotient * prime);
    const uint64_t column = 255 * byte_sum, low_half = column + (column << 8);
    const uint64_t high_half = column + ((prime >> 24) * byte_sum << 8);
    const uint64_t extended = low_half + (high_half << 16);
    const uint64_t folded = high_half + (low_half >> 16) + LARGEST_COFACTOR * 0xffffull;

    return std::max(high_quotient, HIGH_BOUND) >> 24 <= TOP_BYTE && column < 1u << 24 &&
           low_half + (1u << 15) <= UINT32_MAX && folded < FIRST_BOUND &&
           reduced(LOW_BOUND * LOW_BOUND + extended) < LOW_BOUND &&
           reduced(2 * LOW_BOUND * HIGH_BOUND + extended + folded * prime) < HIGH_BOUND;
}

} // namespace

// The second base has the larger primes, since it may have one fewer.
Rns::Rns(RnsShape shape) : shape_(shape)
{
    const auto primes = all_primes().begin();
    const unsigned residues = shape.residues();

    second_.primes.assign(primes, primes + std::min(residues, shape.inputs() - 1));
    first_.primes.assign(primes + residues, primes + 2 * residues);
    for (Base *base : {&first_, &second_})
        for (uint32_t prime : base->primes)
            base->product *= prime;
    for (uint32_t prime : second_.primes) {
        scales_.push_back(shifted(small_inverse(first_.product, prime), 32, prime));
        weights_.push_back(
            uint32_t(small_inverse(second_.product / prime * scales_.back(), prime)));
    }
}

// A digit is congruent to the sum of byte * crt_weight * M' / prime, mod the second base's M'.
uint64_t Rns::crt_weight(unsigned j, unsigned byte) const
{
    return shifted(weights_[j], 8 * byte, second_.primes[j]);
}

// The most by which the rounded fractions can misjudge the multiple of M' in that sum.
double Rns::correction_error() const
{
    double error = 0;

    for (unsigned j = 0; j < second_.primes.size(); j++)
        for (unsigned byte = 0; byte < 4; byte++) {
            const uint32_t prime = second_.primes[j];
            const uint64_t weight = crt_weight(j, byte);
            const double rounded = fraction(weight, prime, FRACTION_BITS);

            error += (byte < 3 ? 255 : TOP_BYTE) *
                     std::abs(rounded / (1 << FRACTION_BITS) - double(weight) / prime);
        }
    return error;
}

bool Rns::is_sound_for(const mpz_class &s) const
{
    const uint64_t words = second_.primes.size() + 1; // with the correction; the first has no more
    const uint64_t byte_sum = words * (3 * 255 + TOP_BYTE);
    const mpz_class digit = s << DIGIT_SLACK;
    const mpz_class product_digit = 2 * digit * digit / first_.product + byte_sum * (s + 1) + 1;

    return gcd(s, first_.product * second_.product) == 1 && words_are_bounded(byte_sum) &&
           byte_sum < 1u << 16 && 4 * READ_INPUTS * 255 <= 1u << DIGIT_SLACK &&
           product_digit <= digit && 16 * digit <= second_.product &&
           correction_error() < 0.5 - 1.0 / 16;
}

std::vector<uint32_t> Rns::slot_primes() const
{
    std::vector<uint32_t> primes(shape_.slot_words());

    for (unsigned i = 0; i < shape_.residues(); i++)
        for (unsigned digit = 0; digit < 2; digit++) {
            primes[shape_.word(0, i, digit)] = first_.primes[i];
            primes[shape_.word(1, i, digit)] = all_primes()[i];
        }
    return primes;
}

Wiped<RnsPrime> Rns::primes(const mpz_class &s) const
{
    const unsigned residues = shape_.residues();
    Wiped<RnsPrime> out(2 * residues);

    for (unsigned i = 0; i < residues; i++) {
        const uint32_t first = first_.primes[i];

        out[i] = {first, shifted(small_inverse(s, first), 32, first)};
    }
    for (unsigned j = 0; j < second_.primes.size(); j++) {
        const uint32_t second = second_.primes[j];

        out[residues + j] = {second, shifted(small_inverse(-s, second), 16, second)};
    }
    return out;
}

// Input i is a product over 2^32, mod prime i. The quotient q, which is minus that product over s
// mod M, is taken as the sum of byte * weight * M / prime, with whatever multiple of M that leaves.
ByteMatrix Rns::to_second(const mpz_class &s) const
{
    ByteMatrix matrix(shape_.inputs(), shape_.residues());

    for (unsigned i = 0; i < shape_.residues(); i++) {
        const uint32_t prime = first_.primes[i];
        const mpz_class term = s * (first_.product / prime);
        const uint64_t weight = shifted(small_inverse(-term, prime), 32, prime);

        for (unsigned j = 0; j < second_.primes.size(); j++) {
            const uint32_t to = second_.primes[j];
            const uint64_t scaled = residue(term, to) * scales_[j] % to * scales_[j] % to;

            for (unsigned byte = 0; byte < 4; byte++)
                matrix.set(i, byte, j, uint32_t(scaled * shifted(weight, 8 * byte, prime) % to));
        }
    }
    return matrix;
}

// Outputs have a factor 2^16, which folding them to 32 bits removes.
ByteMatrix Rns::to_first() const
{
    ByteMatrix matrix(shape_.inputs(), shape_.residues());

    for (unsigned j = 0; j < second_.primes.size(); j++) {
        const mpz_class term = second_.product / second_.primes[j] << 16;

        for (unsigned i = 0; i < shape_.residues(); i++) {
            const uint32_t to = first_.primes[i];
            const uint64_t scaled = residue(term, to);

            for (unsigned byte = 0; byte < 4; byte++)
                matrix.set(j, byte, i, uint32_t(scaled * crt_weight(j, byte) % to));
        }
    }
    for (unsigned i = 0; i < shape_.residues(); i++)
        for (unsigned byte = 0; byte < 2; byte++)
            matrix.set(shape_.inputs() - 1, byte, i,
                       uint32_t(residue(-second_.product << (16 + 8 * byte), first_.primes[i])));
    return matrix;
}

// Eight columns, which give each thread the same two bytes.
ByteMatrix Rns::correction() const
{
    ByteMatrix matrix(shape_.inputs(), 2);

    for (unsigned j = 0; j < second_.primes.size(); j++)
        for (unsigned byte = 0; byte < 4; byte++) {
            const uint32_t value = fraction(crt_weight(j, byte), second_.primes[j], FRACTION_BITS);

            for (unsigned column = 0; column < 8; column++)
                matrix.set_column(j, byte, column, uint8_t(value >> column % 2 * 8));
        }
    return matrix;
}

ByteMatrix Rns::reading(const mpz_class &s) const
{
    ByteMatrix matrix(READ_INPUTS, shape_.slot_words());
    mpz_class value = first_.product, digits[2];

    for (unsigned at = 0; at < 4 * READ_INPUTS; at++) {
        split_digits(digits, value, s);
        value = (digits[0] + digits[1] * s) << 8;
        for (unsigned digit = 0; digit < 2; digit++) {
            const auto set = [&](unsigned base, unsigned i, uint32_t prime, uint64_t scale) {
                matrix.set(dealt(at / 4), at % 4, dealt(shape_.word(base, i, digit)),
                           shifted(residue(digits[digit], prime) * scale % prime, 32, prime));
            };

            for (unsigned i = 0; i < shape_.residues(); i++)
                set(0, i, first_.primes[i], 1);
            for (unsigned j = 0; j < second_.primes.size(); j++)
                set(1, j, second_.primes[j], scales_[j]);
        }
    }
    return matrix;
}

// What one unit of a digit adds to 2^64 x.
mpz_class Rns::leaving_factor(const mpz_class &s, unsigned digit) const
{
    return (digit == 0 ? mpz_class(1) : s) * inverse(first_.product, s * s) << 64;
}

ByteMatrix Rns::writing(const mpz_class &s, unsigned words) const
{
    const unsigned skipped = shape_.slot_words() - WRITE_INPUTS;
    const mpz_class square = s * s;
    ByteMatrix matrix(WRITE_INPUTS, 2 * words + SLAB_OUTPUTS);
    Wiped<uint64_t> row(words);

    for (unsigned digit = 0; digit < 2; digit++) {
        const mpz_class factor = leaving_factor(s, digit);

        for (unsigned j = 0; j < second_.primes.size(); j++) {
            const uint32_t prime = second_.primes[j];
            const unsigned input = dealt(shape_.word(1, j, digit) - skipped);
            const mpz_class term = second_.product / prime * factor % square;

            for (unsigned byte = 0; byte < 4; byte++) {
                const mpz_class value = term * crt_weight(j, byte) % square;

                vfl_number_write(row.data(), words, value.get_mpz_t());
                for (unsigned k = 0; k < 2 * words; k++)
                    matrix.set(input, byte, dealt(k), uint32_t(row[k / 2] >> k % 2 * 32));
                matrix.set(input, byte, dealt(2 * words + digit),
                           fraction(crt_weight(j, byte), prime, 32));
            }
        }
    }
    return matrix;
}

mpz_class Rns::writing_correction(const mpz_class &s, unsigned digit) const
{
    return modulo(-second_.product * leaving_factor(s, digit), s * s);
}

} // namespace vfl
