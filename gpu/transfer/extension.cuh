// The extension of core/transfer/transfer.h and its pads, bit for bit as the CPU makes them.
// Every pointer here is to device memory, and calls return before the device has done them.
#pragma once

#include "gpu/runtime.cuh"
#include "gpu/transfer/aes.cuh"

extern "C" {
#include "core/transfer/steps.h"
}

namespace vfl
{

// Where each step's pad starts among a row's, in values of 16 bytes, as in core/transfer/steps.h.
struct PadLayout {
    unsigned steps, stride;
    uint16_t starts[VFL_MAX_BLOCKS + 1];

    explicit PadLayout(const vfl_steps &of);
};

// The keys of some blocks of transfers, as their columns.
struct Keys {
    uint64_t first = 0;
    size_t blocks = 0;
    DeviceArray<uint4> columns;
};

class Extension
{
  public:
    vfl_status open(const vfl_extension_secrets &secrets, vfl_error *err);

    // Make the keys of `blocks` blocks from number `first`. The holder has heard a `request`. The
    // chooser writes one if it gives its `choices`.
    vfl_status extend(Keys &out, uint4 *request, const uint4 *choices, uint64_t first,
                      size_t blocks, vfl_error *err) const;

    // The pads of those keys, for whole groups of rows. The holder gets both kinds; the chooser
    // passes null for the second.
    vfl_status make_pads(uint4 *pads0, uint4 *pads1, const PadLayout &layout, const Keys &keys,
                         vfl_error *err);

  private:
    bool holds_ = false;
    DeviceArray<uint4> seeds_;      // the leaves, the hash key, and delta
    DeviceArray<RoundKeys> leaves_; // and after them the hash key
    DeviceArray<RoundKeys> permutations_;
};

} // namespace vfl
