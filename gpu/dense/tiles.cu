#include "gpu/dense/tiles.cuh"

namespace vfl
{

constexpr size_t TILE_BYTES = 128 << 20;

vfl_status Tiling::plan(size_t row_count, size_t width, size_t memory, vfl_error *err)
{
    const size_t row_bytes = width * sizeof(double);
    size_t available = 0;

    VFL_TRY(free_memory(&available, err));
    memory = vfl_min(memory, available / 3); // other ranks, and ciphertexts, share the card
    rows = row_count;
    tile_rows = vfl_min(rows, 32 * vfl_max(1, vfl_min(TILE_BYTES, memory / 4) / row_bytes / 32));
    resident_tiles = rows * row_bytes <= memory ? tiles() : memory / (tile_rows * row_bytes);
    return VFL_OK;
}

vfl_status Tiles::open(const Tiling &tiling, const double *host, size_t columns, vfl_error *err)
{
    tiling_ = tiling;
    host_ = host;
    columns_ = columns;
    loaded_ = 0;
    if (host == nullptr)
        return VFL_OK;
    if (tiling.resident_tiles < tiling.tiles())
        VFL_TRY(passing_.reserve(tiling.tile_rows * columns, err));
    return resident_.reserve(vfl_min(tiling.first(tiling.resident_tiles), tiling.rows) * columns,
                             err);
}

vfl_status Tiles::stream(Tiling tiling, const double *host, vfl_error *err)
{
    tiling.resident_tiles = 0;
    return open(tiling, host, 1, err);
}

vfl_status Tiles::fetch(const double **out, size_t tile, vfl_error *err)
{
    const auto send = [&](double *to, size_t which) {
        return upload_runs(to, host_ + tiling_.first(which), tiling_.rows * sizeof(double),
                           tiling_.count(which) * sizeof(double), columns_, err);
    };

    *out = nullptr;
    if (host_ == nullptr)
        return VFL_OK;
    if (tile >= tiling_.resident_tiles) {
        *out = passing_.get();
        return send(passing_.get(), tile);
    }
    for (; loaded_ <= tile; loaded_++)
        VFL_TRY(send(resident_.get() + tiling_.first(loaded_) * columns_, loaded_));
    *out = resident_.get() + tiling_.first(tile) * columns_;
    return VFL_OK;
}

} // namespace vfl
