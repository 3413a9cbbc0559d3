// Decryption by the Chinese remainder theorem.
#pragma once

#include "gpu/cipher/ring.cuh"
#include "gpu/cipher/words.cuh"

extern "C" {
#include "core/paillier/key.h"
}

namespace vfl
{

class Decryptor
{
  public:
    vfl_status open(OpenRing *engine, const vfl_private_key *secret, vfl_error *err);

    // From ciphertexts to plaintexts, both as words in device memory. They may start at one
    // address.
    vfl_status decrypt(uint64_t *plain, const uint64_t *ciphertexts, size_t count, vfl_error *err);

  private:
    // The part mod p^2, or mod q^2.
    struct Half {
        std::unique_ptr<Ring> ring;
        DeviceArray<uint64_t> constants; // as the enum in decryptor.cu lists them
        DeviceArray<uint64_t> powers;
        unsigned bits = 0;
    };

    vfl_status open_half(Half &half, OpenRing *engine, const mpz_class &prime,
                         const mpz_class &other, vfl_error *err) const;
    vfl_status raise(Half &half, const uint64_t *ciphertexts, size_t count, vfl_error *err);

    unsigned words_ = 0; // of n
    Half halves_[2];
    DeviceArray<uint64_t> n_;
    Modulus modulus_{};
    DeviceArray<uint4> slots_;
};

} // namespace vfl
