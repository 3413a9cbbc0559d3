#include "gpu/transfer/extension.cuh"

namespace vfl
{
namespace
{

constexpr unsigned SEEDS = VFL_TREES * VFL_LEAVES, HASH_KEY = SEEDS, DELTA = SEEDS + 1;
constexpr unsigned THREADS = 512, WARP = 32, SECTOR = 32; // the last is in bytes, of the cache
constexpr unsigned BLOCKS_AT_ONCE = THREADS / VFL_BLOCK;  // of transfers, in one block of threads
constexpr unsigned LEAF_BITS_AT_ONCE = 2, LEAVES_AT_ONCE = 1 << LEAF_BITS_AT_ONCE;

// Making the AES table takes a while, so each block of threads stays for many items.
unsigned resident_blocks(size_t items)
{
    return unsigned(vfl_min(vfl_ceil_div(items, THREADS), 2 * size_t(card().multiProcessorCount)));
}

template <class... Parameters, class... Arguments>
vfl_status launch_with_aes(void (*kernel)(Parameters...), dim3 grid, vfl_error *err,
                           Arguments... arguments)
{
    VFL_CUDA(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  Aes::SHARED_BYTES));
    kernel<<<grid, THREADS, Aes::SHARED_BYTES>>>(arguments...);
    VFL_CUDA(cudaGetLastError());
    return VFL_OK;
}

__device__ uint4 counter(uint64_t number)
{
    return {uint32_t(number), uint32_t(number >> 32), 0, 0};
}

__device__ uint4 if_set(uint4 value, uint32_t bit)
{
    return {value.x & -bit, value.y & -bit, value.z & -bit, value.w & -bit};
}

// The round keys of some seeds, or with a `maker` of the keys that it makes from counters.
__global__ void expand_kernel(RoundKeys *out, const uint4 *seeds, const RoundKeys *maker,
                              uint64_t first, size_t count)
{
    const Aes aes;

    for (size_t at = blockIdx.x * THREADS + threadIdx.x; at < count; at += gridDim.x * THREADS)
        aes.expand(out[at],
                   maker != nullptr ? aes.encipher(*maker, counter(first + at)) : seeds[at]);
}

// For each bit of a leaf's number, the sum of the streams of the leaves that have it. It returns
// the sum of them all.
__device__ uint4 sum_streams(uint4 (&sums)[VFL_TREE_DEPTH], const Aes &aes, const RoundKeys *leaves,
                             uint4 text)
{
    uint4 total = {};

    for (unsigned first = 0; first < VFL_LEAVES; first += LEAVES_AT_ONCE) {
        uint4 together = {};

#pragma unroll
        for (unsigned leaf = 0; leaf < LEAVES_AT_ONCE; leaf++) {
            const uint4 stream = aes.encipher(leaves[first + leaf], text);

            together = together ^ stream;
            for (unsigned level = 0; level < LEAF_BITS_AT_ONCE; level++)
                sums[level] = sums[level] ^ if_set(stream, leaf >> level & 1);
        }
        for (unsigned level = LEAF_BITS_AT_ONCE; level < VFL_TREE_DEPTH; level++)
            sums[level] = sums[level] ^ if_set(together, first >> level & 1);
        total = total ^ together;
    }
    return total;
}

// A thread makes one tree's columns of one block of transfers. A multiprocessor keeps to one tree,
// whose round keys then stay in its cache. The holder lacks leaf 0, which is in none of the sums.
__global__ void __launch_bounds__(THREADS)
    extend_kernel(uint4 *__restrict__ columns, uint4 *__restrict__ request, const uint4 *choices,
                  const RoundKeys *__restrict__ leaves, const uint32_t *delta, uint64_t first,
                  size_t blocks)
{
    const unsigned tree = blockIdx.y;
    const size_t warp = threadIdx.x / WARP * gridDim.x + blockIdx.x;

    leaves += tree * VFL_LEAVES;
    for (unsigned at = threadIdx.x; at < VFL_LEAVES * sizeof *leaves / SECTOR; at += THREADS)
        asm volatile(
            "prefetch.global.L1 [%0];" ::"l"(reinterpret_cast<const char *>(leaves) + at * SECTOR));
    const Aes aes;

    for (size_t block = warp * WARP + threadIdx.x % WARP; block < blocks;
         block += gridDim.x * THREADS) {
        uint4 sums[VFL_TREE_DEPTH] = {};
        const uint4 total = sum_streams(sums, aes, leaves, counter(first + block));

        for (unsigned level = 0; level < VFL_TREE_DEPTH; level++) {
            const unsigned k = tree * VFL_TREE_DEPTH + level;

            if (delta != nullptr)
                sums[level] = sums[level] ^ if_set(request[block * VFL_TREES + tree],
                                                   delta[k / 32] >> k % 32 & 1);
            columns[block * VFL_BLOCK + k] = sums[level];
        }
        if (choices != nullptr)
            request[block * VFL_TREES + tree] = total ^ choices[block];
    }
}

// A transfer's key is its bit of each of its block's columns. A warp finds its 32 together.
__device__ uint4 key_of(const uint4 *columns, unsigned transfer)
{
    const uint32_t *words = reinterpret_cast<const uint32_t *>(columns);
    const unsigned lane = transfer % WARP;
    uint32_t key[4] = {};

    for (unsigned part = 0; part < 4; part++) {
        const uint32_t column = words[(part * WARP + lane) * 4 + transfer / WARP];

        for (unsigned bit = 0; bit < WARP; bit++) {
            const uint32_t row = __ballot_sync(~0u, column >> bit & 1);

            key[part] = bit == lane ? row : key[part];
        }
    }
    return {key[0], key[1], key[2], key[3]};
}

// A thread for each transfer.
__global__ void __launch_bounds__(THREADS)
    pads_kernel(uint4 *pads0, uint4 *pads1, const __grid_constant__ PadLayout layout,
                const uint4 *columns, const RoundKeys *permutations, const uint4 *delta,
                uint64_t first, size_t blocks)
{
    const Aes aes;
    const unsigned transfer = threadIdx.x % VFL_BLOCK;

    for (size_t block = blockIdx.x * BLOCKS_AT_ONCE + threadIdx.x / VFL_BLOCK; block < blocks;
         block += gridDim.x * BLOCKS_AT_ONCE) {
        const uint64_t number = first + block;
        const RoundKeys &keys = permutations[number / VFL_BLOCKS_A_KEY - first / VFL_BLOCKS_A_KEY];
        const uint4 key = key_of(columns + block * VFL_BLOCK, transfer);
        const unsigned step = block % layout.steps, start = layout.starts[step];
        const size_t place = (block / layout.steps * VFL_BLOCK + transfer) * layout.stride + start;

        for (unsigned bit = 0; bit < (pads1 != nullptr ? 2 : 1); bit++) {
            const uint4 inner = aes.encipher(keys, key ^ if_set(*delta, bit));
            uint4 *pads = (bit == 0 ? pads0 : pads1) + place;

            for (unsigned part = 0; start + part < layout.starts[step + 1]; part++) {
                const uint4 tweak = {transfer, part, uint32_t(number), uint32_t(number >> 32)};

                pads[part] = aes.encipher(keys, inner ^ tweak) ^ inner;
            }
        }
    }
}

} // namespace

PadLayout::PadLayout(const vfl_steps &of) : steps(unsigned(of.count)), starts{}
{
    for (size_t step = 0; step < steps; step++)
        starts[step + 1] = uint16_t(starts[step] + vfl_ceil_div(of.bytes[step], sizeof(uint4)));
    stride = starts[steps] + 1; // a row's functions may read past its last pad
}

vfl_status Extension::open(const vfl_extension_secrets &secrets, vfl_error *err)
{
    holds_ = secrets.holds;
    VFL_TRY(seeds_.reserve(DELTA + 1, err));
    VFL_TRY(leaves_.reserve(HASH_KEY + 1, err));
    VFL_CUDA(cudaMemcpy(seeds_.get(), secrets.leaves, SEEDS * sizeof(uint4), cudaMemcpyDefault));
    VFL_CUDA(
        cudaMemcpy(seeds_.get() + HASH_KEY, secrets.hash_key, sizeof(uint4), cudaMemcpyDefault));
    VFL_CUDA(cudaMemcpy(seeds_.get() + DELTA, secrets.delta, sizeof(uint4), cudaMemcpyDefault));
    return launch_with_aes(expand_kernel, resident_blocks(HASH_KEY + 1), err, leaves_.get(),
                           seeds_.get(), nullptr, 0, HASH_KEY + 1);
}

vfl_status Extension::extend(Keys &out, uint4 *request, const uint4 *choices, uint64_t first,
                             size_t blocks, vfl_error *err) const
{
    const uint32_t *delta = holds_ ? &seeds_.get()[DELTA].x : nullptr;
    const dim3 grid(unsigned(vfl_max(1, size_t(card().multiProcessorCount) / VFL_TREES)),
                    VFL_TREES);

    out.first = first;
    out.blocks = blocks;
    VFL_TRY(out.columns.reserve(blocks * VFL_BLOCK, err));
    return launch_with_aes(extend_kernel, grid, err, out.columns.get(), request, choices,
                           leaves_.get(), delta, first, blocks);
}

vfl_status Extension::make_pads(uint4 *pads0, uint4 *pads1, const PadLayout &layout,
                                const Keys &keys, vfl_error *err)
{
    const size_t count = keys.blocks / VFL_BLOCKS_A_KEY + 2;

    VFL_TRY(permutations_.reserve(count, err));
    VFL_TRY(launch_with_aes(expand_kernel, resident_blocks(count), err, permutations_.get(),
                            nullptr, leaves_.get() + HASH_KEY, keys.first / VFL_BLOCKS_A_KEY,
                            count));
    return launch_with_aes(pads_kernel, resident_blocks(keys.blocks * VFL_BLOCK), err, pads0, pads1,
                           layout, keys.columns.get(), permutations_.get(), seeds_.get() + DELTA,
                           keys.first, keys.blocks);
}

} // namespace vfl
