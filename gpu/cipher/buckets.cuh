// The three steps of core/cipher/powers.h on the card, the sort included. The host only sends the
// scalars and queues kernels: it waits for nothing until it reads the results.
#pragma once

#include "gpu/cipher/ring.cuh"

namespace vfl
{

// Its memory grows to what the largest product needs.
class Buckets
{
  public:
    vfl_status start(const Ring &ring, const vfl_powers &powers, vfl_error *err);

    // The scalars are in host memory.
    vfl_status feed(Ring &ring, const vfl_powers &powers, Slots bases, const vfl_i128 *scalars,
                    size_t stride, size_t count, vfl_error *err);

    // The results stay valid until the next product is fed.
    vfl_status finish(Ring &ring, const vfl_powers &powers, Slots &results, vfl_error *err);

  private:
    vfl_status sort(const vfl_powers &powers, const vfl_i128 *scalars, size_t stride, size_t count,
                    vfl_error *err);

    DeviceArray<uint4> buckets_, spills_;
    DeviceArray<vfl_i128> scalars_;
    DeviceArray<uint32_t> places_; // one for each bucket of a column, and then the number of moves
    DeviceArray<Move> moves_, spilled_;
    DeviceArray<uint8_t> scan_space_;
};

} // namespace vfl
