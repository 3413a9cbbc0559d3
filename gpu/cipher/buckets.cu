#include "gpu/cipher/buckets.cuh"

#include "gpu/cipher/words.cuh"

#include <cub/device/device_scan.cuh>

namespace vfl
{
namespace
{

// Short slices finish a small problem soon, but leave more rounds of spills.
constexpr size_t SHORTEST_SLICE = 4, SPILL_SLICE = 6;

__global__ void fill_kernel(Slots out, const uint4 *value, size_t count)
{
    const size_t item = own_item();

    if (item < count * out.size)
        out.first[item] = value[item % out.size];
}

// Both passes of a counting sort, with a thread for each scalar. Each digit but 0 advances its
// bucket's place, and leaves a move there unless `moves` is null. Threads of a warp that share a
// bucket advance it together, or labels of 0 and 1 would all queue at one address.
__global__ void deal_kernel(Move *moves, uint32_t *places, vfl_powers powers,
                            const vfl_i128 *scalars, unsigned rows)
{
    const size_t item = own_item();
    const vfl_i128 scalar = item < size_t(rows) * powers.sets ? scalars[item] : 0;
    const unsigned set = unsigned(item / rows), row = unsigned(item % rows);
    const unsigned lane = threadIdx.x % warpSize;

    for (unsigned window = 0; window < powers.windows; window++) {
        const unsigned digit = vfl_powers_digit(scalar, vfl_powers_low_bit(&powers, window),
                                                vfl_powers_low_bit(&powers, window + 1));
        const unsigned bucket = ((set * powers.windows + window) << powers.widest) + digit;
        const unsigned peers = __match_any_sync(~0u, bucket), leader = __ffs(peers) - 1;
        unsigned place = 0;

        if (digit != 0 && lane == leader)
            place = atomicAdd(places + bucket, __popc(peers));
        place = __shfl_sync(~0u, place, leader) + __popc(peers & ((1u << lane) - 1));
        if (digit != 0 && moves != nullptr)
            moves[place] = {bucket, row};
    }
}

} // namespace

vfl_status Buckets::start(const Ring &ring, const vfl_powers &powers, vfl_error *err)
{
    const size_t count = size_t(powers.width) * vfl_powers_column_buckets(&powers) + 1;
    Slots buckets;

    VFL_TRY(ring.reserve(buckets, buckets_, count, err));
    fill_kernel<<<item_blocks(count * buckets.size), ITEM_THREADS>>>(buckets, ring.one(), count);
    VFL_CUDA(cudaGetLastError());
    return VFL_OK;
}

vfl_status Buckets::sort(const vfl_powers &powers, const vfl_i128 *scalars, size_t stride,
                         size_t count, vfl_error *err)
{
    const int places = int(vfl_powers_column_buckets(&powers) + 1);
    const size_t items = powers.sets * count;
    size_t scan_bytes = 0;

    VFL_TRY(scalars_.reserve(items, err));
    VFL_TRY(places_.reserve(places, err));
    VFL_TRY(moves_.reserve(items * powers.windows, err));
    VFL_CUDA(cub::DeviceScan::ExclusiveSum(nullptr, scan_bytes, places_.get(), places));
    VFL_TRY(scan_space_.reserve(scan_bytes, err));

    VFL_TRY(upload_runs(scalars_.get(), scalars, stride * sizeof *scalars, count * sizeof *scalars,
                        powers.sets, err));
    VFL_CUDA(cudaMemsetAsync(places_.get(), 0, places * sizeof(uint32_t)));
    deal_kernel<<<item_blocks(items), ITEM_THREADS>>>(nullptr, places_.get(), powers,
                                                      scalars_.get(), unsigned(count));
    VFL_CUDA(cub::DeviceScan::ExclusiveSum(scan_space_.get(), scan_bytes, places_.get(), places));
    deal_kernel<<<item_blocks(items), ITEM_THREADS>>>(moves_.get(), places_.get(), powers,
                                                      scalars_.get(), unsigned(count));
    VFL_CUDA(cudaGetLastError());
    return VFL_OK;
}

vfl_status Buckets::feed(Ring &ring, const vfl_powers &powers, Slots bases, const vfl_i128 *scalars,
                         size_t stride, size_t count, vfl_error *err)
{
    const size_t most_slices = vfl_max(1, ring.wave() / powers.width);
    const size_t most_moves = count * powers.sets * powers.windows;
    Slices round{};
    Slots spills;

    // Each round's spills follow the last one's. Their numbers fall by more than half each time.
    VFL_TRY(ring.reserve(spills, spills_, 2 * most_slices * powers.width, err));
    VFL_TRY(spilled_.reserve(2 * most_slices, err));
    VFL_TRY(sort(powers, scalars, stride, count, err));

    round.buckets = ring.slots(buckets_);
    round.inputs = bases;
    round.spills = spills;
    round.moves = moves_.get();
    round.spilled = spilled_.get();
    round.width = powers.width;
    round.column_buckets = vfl_powers_column_buckets(&powers);
    round.counted = places_.get() + round.column_buckets;
    round.slices = unsigned(vfl_min(most_slices, vfl_ceil_div(most_moves, SHORTEST_SLICE)));
    while (round.slices > 0) {
        VFL_TRY(ring.accumulate(round, err));
        round.counted = nullptr;
        round.count = round.slices - 1;
        round.slices = unsigned(vfl_ceil_div(round.count, SPILL_SLICE));
        round.inputs = round.spills;
        round.moves = round.spilled;
        round.spills = round.spills.from(size_t(round.count) * powers.width);
        round.spilled += round.count;
    }
    return VFL_OK;
}

vfl_status Buckets::finish(Ring &ring, const vfl_powers &powers, Slots &results, vfl_error *err)
{
    const Slots buckets = ring.slots(buckets_);

    VFL_TRY(ring.reserve(results, spills_, vfl_powers_results(&powers), err));
    for (unsigned bit = powers.widest; bit-- > 0;)
        VFL_TRY(ring.gather(Fold{buckets, powers, bit}, vfl_powers_fold_count(&powers, bit), err));
    return ring.join(Planes{results, buckets, powers}, err);
}

} // namespace vfl
