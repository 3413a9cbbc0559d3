// Multiplies ciphertexts by fresh randomisers. Each batch expands a new key from the system's
// generator with ChaCha20 on the device, and each randomiser is used once.
#pragma once

#include "gpu/cipher/ring.cuh"

extern "C" {
#include "core/paillier/key.h"
}

namespace vfl
{

class Randomiser
{
  public:
    // The key and the ring mod n^2 must outlive it.
    Randomiser(const vfl_public_key *key, Ring &ring) : key_(key), ring_(ring)
    {
    }

    // Build the table that serves `uses` fastest within `bytes`.
    vfl_status build_table(size_t uses, size_t bytes, vfl_error *err);

    bool has_table() const
    {
        return width_ != 0;
    }

    vfl_status apply_table(Slots numbers, size_t count, vfl_error *err); // h^a
    vfl_status apply_full(Slots numbers, size_t count, vfl_error *err);  // r^n

    // Make at least that many r^n, if none is left.
    vfl_status stock(size_t wanted, vfl_error *err);

  private:
    Exponents short_exponents() const;
    unsigned choose_width(size_t uses, size_t bytes) const;
    vfl_status read_squares(Slots out, size_t count, vfl_error *err);
    vfl_status draw(size_t words, vfl_error *err);
    vfl_status draw_units(size_t count, vfl_error *err);

    const vfl_public_key *key_;
    Ring &ring_;
    unsigned width_ = 0;
    size_t stocked_ = 0; // the full randomisers, from the start of stock_, that are not used yet
    DeviceArray<uint4> table_, stock_;
    DeviceArray<uint64_t> random_, n_;
};

} // namespace vfl
