// Big integers on the host, for working out a key's constants.
#pragma once

#include "gpu/runtime.cuh"

#include <gmpxx.h>
#include <sodium.h>
#include <vector>

extern "C" {
#include "core/paillier/number.h"
}

namespace vfl
{

// A vector of fixed size that may hold secrets. GMP wipes its own integers.
template <class T> struct Wiped : std::vector<T> {
    using std::vector<T>::vector;
    ~Wiped()
    {
        sodium_memzero(this->data(), this->size() * sizeof(T));
    }
};

inline mpz_class two_to(unsigned bits)
{
    return mpz_class(1) << bits;
}

// Never negative, unlike the % operator.
inline mpz_class modulo(const mpz_class &value, const mpz_class &modulus)
{
    mpz_class result;

    mpz_mod(result.get_mpz_t(), value.get_mpz_t(), modulus.get_mpz_t());
    return result;
}

inline uint64_t residue(const mpz_class &value, uint32_t modulus)
{
    return mpz_fdiv_ui(value.get_mpz_t(), modulus);
}

// The value must be a unit.
inline mpz_class inverse(const mpz_class &value, const mpz_class &modulus)
{
    mpz_class result;

    mpz_invert(result.get_mpz_t(), value.get_mpz_t(), modulus.get_mpz_t());
    return result;
}

// The two base-s digits of value mod s^2, low first.
inline void split_digits(mpz_class (&digits)[2], const mpz_class &value, const mpz_class &s)
{
    mpz_fdiv_qr(digits[1].get_mpz_t(), digits[0].get_mpz_t(), value.get_mpz_t(), s.get_mpz_t());
    digits[1] = modulo(digits[1], s);
}

// Non-negative integers, one after another, in `words` words each.
inline vfl_status upload_integers(DeviceArray<uint64_t> &to, const std::vector<mpz_class> &values,
                                  size_t words, vfl_error *err)
{
    Wiped<uint64_t> packed(values.size() * words);

    for (size_t i = 0; i < values.size(); i++)
        vfl_number_write(&packed[i * words], words, values[i].get_mpz_t());
    return to.upload(packed.data(), packed.size(), err);
}

} // namespace vfl
