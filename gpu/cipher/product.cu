#include "gpu/cipher/product.cuh"

namespace vfl
{

// Longer blocks would save few products, and leave more to do after the last row arrives.
constexpr size_t MOST_BLOCK_ROWS = 1 << 20;

vfl_status Prepared::open(const vfl_exponents *columns, size_t column_count, size_t rows,
                          size_t slot_limit, size_t wave, vfl_error *err)
{
    const size_t blocks = vfl_max(1, vfl_ceil_div(rows, vfl_min(slot_limit, MOST_BLOCK_ROWS)));

    rows_ = rows;
    layout_ = {column_count, vfl_ceil_div(rows, blocks)};
    for (size_t block = 0; block < blocks; block++) {
        const size_t first = block * layout_.block_rows;
        const Block part{first, vfl_min(layout_.block_rows, rows - first), slot_limit, wave};

        VFL_TRY(schedule_block(columns, layout_, part, [&](const Schedule &schedule) {
            return add_tile(schedule, block, err);
        }));
    }
    return VFL_OK;
}

vfl_status Prepared::add_tile(const Schedule &schedule, size_t block, vfl_error *err)
{
    Tile &tile = tiles_.emplace_back();

    tile.block = block;
    tile.round_ends = schedule.round_ends;
    slots_ = vfl_max(slots_, schedule.slots);
    VFL_TRY(tile.sources.reserve(schedule.source_count, err));
    VFL_TRY(upload_fast(tile.sources.get(), schedule.sources.get(),
                        schedule.source_count * sizeof(uint32_t), err));
    return tile.runs.upload(schedule.runs.data(), schedule.runs.size(), err);
}

vfl_status Prepared::start(const Ring &ring, DeviceArray<uint4> &space, vfl_error *err) const
{
    Slots slots;

    VFL_TRY(ring.reserve(slots, space, slots_, err));
    return ring.copy(slots.from(Layout::ONE), ring.one(), 1, err);
}

vfl_status Prepared::run_block(Ring &ring, Slots space, size_t block, vfl_error *err) const
{
    for (const Tile &tile : tiles_) {
        size_t begin = 0;

        if (tile.block != block)
            continue;
        for (size_t end : tile.round_ends) {
            VFL_TRY(ring.gather(Runs{space, tile.runs.get() + begin, tile.sources.get()},
                                end - begin, err));
            begin = end;
        }
    }
    return VFL_OK;
}

vfl_status Prepared::feed(Ring &ring, DeviceArray<uint4> &space, Slots chunk, size_t first_row,
                          size_t count, vfl_error *err) const
{
    if (first_row == 0)
        VFL_TRY(start(ring, space, err));

    const Slots slots = ring.slots(space);
    for (size_t row = first_row, end = first_row + count; row < end;) {
        const size_t block = row / layout_.block_rows, block_start = block * layout_.block_rows;
        const size_t block_end = vfl_min(block_start + layout_.block_rows, rows_);
        const size_t taken = vfl_min(end, block_end) - row;

        VFL_TRY(ring.copy(slots.from(layout_.first_row() + row - block_start),
                          chunk[row - first_row], taken, err));
        row += taken;
        if (row == block_end)
            VFL_TRY(run_block(ring, slots, block, err));
    }
    return VFL_OK;
}

vfl_status Prepared::finish(Ring &ring, DeviceArray<uint4> &space, Slots out, vfl_error *err) const
{
    if (rows_ == 0) {
        VFL_TRY(start(ring, space, err));
        VFL_TRY(run_block(ring, ring.slots(space), 0, err));
    }
    return ring.copy(out, ring.slots(space)[Layout::TOTALS], layout_.columns, err);
}

} // namespace vfl
