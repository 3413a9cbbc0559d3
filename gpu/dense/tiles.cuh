// Tall matrices in host memory, as the GPU sees them: in tiles of rows. The first tiles stay on the
// device once they have been fetched, and any that do not fit are sent again each time.
#pragma once

#include "gpu/runtime.cuh"

#include <cublas_v2.h>

namespace vfl
{

// How the rows are cut, which is the same for a matrix and for the vectors beside it.
struct Tiling {
    size_t rows, tile_rows, resident_tiles;

    // For rows of `width` doubles, of which at most `memory` bytes may stay on the device.
    vfl_status plan(size_t row_count, size_t width, size_t memory, vfl_error *err);

    size_t tiles() const
    {
        return vfl_ceil_div(rows, tile_rows);
    }
    size_t first(size_t tile) const
    {
        return tile * tile_rows;
    }
    size_t count(size_t tile) const
    {
        return vfl_min(tile_rows, rows - first(tile));
    }
};

class Tiles
{
  public:
    // `host` is column-major. If it is null, so is every tile.
    vfl_status open(const Tiling &tiling, const double *host, size_t columns, vfl_error *err);

    // For a vector that changes between uses: none of it stays. Allocates only the first time.
    vfl_status stream(Tiling tiling, const double *host, vfl_error *err);

    // A tile, column-major and without gaps. It lasts at least until the next fetch.
    vfl_status fetch(const double **out, size_t tile, vfl_error *err);

  private:
    Tiling tiling_{};
    const double *host_ = nullptr;
    size_t columns_ = 0, loaded_ = 0;
    DeviceArray<double> resident_, passing_;
};

// c = op(a) b + keep c, all column-major, where c is m x n. The first call loads cuBLAS.
// Gram matrices come here too: on tall, skinny shapes cublasDsyrk is some 90 times slower.
vfl_status multiply(double *c, double keep, cublasOperation_t op, const double *a, size_t a_stride,
                    const double *b, size_t m, size_t n, size_t k, vfl_error *err);

constexpr unsigned ROW_THREADS = 256;

// The blocks of a kernel that has a thread for each of `count` things.
inline unsigned blocks_for(size_t count)
{
    return unsigned(vfl_ceil_div(count, ROW_THREADS));
}

__device__ inline size_t thread_number()
{
    return size_t(blockIdx.x) * blockDim.x + threadIdx.x;
}

} // namespace vfl
