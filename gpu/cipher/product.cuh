// The encrypted matrix-vector product. Fed rows gather on the device, and each full block of them
// runs through the schedules that were prepared for it.
#pragma once

#include "gpu/cipher/schedule.cuh"

#include <deque>

namespace vfl
{

class Prepared
{
  public:
    // A block of rows, and the work space, each take at most `slot_limit` slots.
    vfl_status open(const vfl_exponents *columns, size_t column_count, size_t rows,
                    size_t slot_limit, size_t wave, vfl_error *err);

    // `space` holds the product under way.
    vfl_status feed(Ring &ring, DeviceArray<uint4> &space, Slots chunk, size_t first_row,
                    size_t count, vfl_error *err) const;
    vfl_status finish(Ring &ring, DeviceArray<uint4> &space, Slots out, vfl_error *err) const;

  private:
    // A Schedule on the device.
    struct Tile {
        size_t block;
        DeviceArray<uint32_t> sources;
        DeviceArray<Run> runs;
        std::vector<size_t> round_ends;
    };

    vfl_status add_tile(const Schedule &schedule, size_t block, vfl_error *err);
    vfl_status start(const Ring &ring, DeviceArray<uint4> &space, vfl_error *err) const;
    vfl_status run_block(Ring &ring, Slots space, size_t block, vfl_error *err) const;

    Layout layout_{};
    size_t rows_ = 0, slots_ = 1;
    std::deque<Tile> tiles_;
};

} // namespace vfl
