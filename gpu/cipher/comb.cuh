// Many products of powers of the same few bases (core/cipher/comb.h). A table has every digit's
// power of every base, so a product takes one multiplication for each digit, and no squaring.
#pragma once

#include "gpu/cipher/ring.cuh"

namespace vfl
{

// Fill the table of TableWalk for `windows` digits of `width` bits. squares[k] is the power for bit
// k.
vfl_status grow_table(Ring &ring, Slots table, Slots squares, size_t windows, unsigned width,
                      vfl_error *err);

class Comb
{
  public:
    // For about `uses` products, with exponents of `bits` bits, within `bytes`. The bases are in
    // wire form, on the device. *field_bits becomes the room for an exponent, or 0 if no table
    // fits.
    vfl_status start(Ring &ring, unsigned *field_bits, const uint64_t *bases, size_t count,
                     unsigned bits, size_t uses, size_t bytes, vfl_error *err);

    // Each product's exponents lie end to end in whole words, in host memory.
    vfl_status multiply(Ring &ring, Slots &out, const uint64_t *exponents, size_t count,
                        vfl_error *err);

  private:
    unsigned width_ = 0, bits_ = 0; // of a digit, and of all of a product's exponents
    DeviceArray<uint4> table_, work_;
    DeviceArray<uint64_t> exponents_;
};

} // namespace vfl
