#include "gpu/transfer/extension.cuh"

namespace vfl
{
namespace
{

constexpr unsigned SEEDS = VFL_TREES * VFL_LEAVES, HASH_KEY = SEEDS, DELTA = SEEDS + 1;
constexpr unsigned THREADS = 256, WARP = 32;
constexpr unsigned BLOCKS_AT_ONCE = THREADS / VFL_BLOCK; // of transfers, in one block of threads

// Making the AES table takes a while, so each block of threads stays for many items.
unsigned resident_blocks(size_t items)
{
    return unsigned(vfl_min(vfl_ceil_div(items, THREADS), 4 * size_t(card().multiProcessorCount)));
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
    __shared__ uint32_t table[Aes::TABLE_WORDS];
    const Aes aes(table);

    for (size_t at = blockIdx.x * THREADS + threadIdx.x; at < count; at += gridDim.x * THREADS)
        aes.expand(out[at],
                   maker != nullptr ? aes.encipher(*maker, counter(first + at)) : seeds[at]);
}

// A thread makes one tree's columns of one block. A warp has one tree, and so the same round keys.
__global__ void extend_kernel(uint4 *columns, uint4 *request, const uint4 *choices,
                              const RoundKeys *leaves, const uint32_t *delta, uint64_t first,
                              size_t blocks)
{
    __shared__ uint32_t table[Aes::TABLE_WORDS];
    const Aes aes(table);
    const size_t items = (blocks + WARP - 1) / WARP * WARP * VFL_TREES;

    for (size_t at = blockIdx.x * THREADS + threadIdx.x; at < items; at += gridDim.x * THREADS) {
        const unsigned tree = at / WARP % VFL_TREES;
        const size_t block = at / WARP / VFL_TREES * WARP + at % WARP;
        uint4 sums[VFL_TREE_DEPTH] = {}, total = {};

        if (block >= blocks)
            continue;
        for (unsigned leaf = delta != nullptr; leaf < VFL_LEAVES; leaf++) {
            const uint4 stream =
                aes.encipher(leaves[tree * VFL_LEAVES + leaf], counter(first + block));

            total = total ^ stream;
            for (unsigned level = 0; level < VFL_TREE_DEPTH; level++)
                sums[level] = sums[level] ^ if_set(stream, leaf >> level & 1);
        }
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
__global__ void pads_kernel(uint4 *pads0, uint4 *pads1, const __grid_constant__ PadLayout layout,
                            const uint4 *columns, const RoundKeys *permutations, const uint4 *delta,
                            uint64_t first, size_t blocks)
{
    __shared__ uint32_t table[Aes::TABLE_WORDS];
    const Aes aes(table);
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
    expand_kernel<<<resident_blocks(HASH_KEY + 1), THREADS>>>(leaves_.get(), seeds_.get(), nullptr,
                                                              0, HASH_KEY + 1);
    VFL_CUDA(cudaGetLastError());
    return VFL_OK;
}

vfl_status Extension::extend(uint4 *request, const uint4 *choices, uint64_t first, size_t blocks,
                             vfl_error *err)
{
    const uint32_t *delta = holds_ ? &seeds_.get()[DELTA].x : nullptr;

    VFL_TRY(columns_.reserve(blocks * VFL_BLOCK, err));
    extend_kernel<<<resident_blocks(blocks * VFL_TREES), THREADS>>>(
        columns_.get(), request, choices, leaves_.get(), delta, first, blocks);
    VFL_CUDA(cudaGetLastError());
    return VFL_OK;
}

vfl_status Extension::make_pads(uint4 *pads0, uint4 *pads1, const PadLayout &layout, uint64_t first,
                                size_t blocks, vfl_error *err)
{
    const size_t keys = blocks / VFL_BLOCKS_A_KEY + 2;

    VFL_TRY(permutations_.reserve(keys, err));
    expand_kernel<<<resident_blocks(keys), THREADS>>>(
        permutations_.get(), nullptr, leaves_.get() + HASH_KEY, first / VFL_BLOCKS_A_KEY, keys);
    pads_kernel<<<resident_blocks(blocks * VFL_BLOCK), THREADS>>>(
        pads0, pads1, layout, columns_.get(), permutations_.get(), seeds_.get() + DELTA, first,
        blocks);
    VFL_CUDA(cudaGetLastError());
    return VFL_OK;
}

} // namespace vfl
