// The kernels that do all modular products, written once for any arithmetic.
//
// A few threads share a number, and a team of threads (a warp, or four) works in step on several
// numbers. Blocks stay on the card and take team after team. An Arithmetic class gives:
//
//   Constants, Number              a kernel argument; a thread's part of a number
//   BLOCK_THREADS, TEAM_THREADS, BLOCKS_PER_SM, SHARED_BYTES
//   PAIR_COST                      as Ring::pair_cost
//   team_size(constants)           the numbers in a team
//   Arithmetic(constants)          which the whole block calls
//   member()                       this thread's number within the team
//   load, store, prefetch          between a slot and registers
//   multiply(x, slot), square(x)   which the whole team calls
//   multiply(x, slot, next)        the same, prefetching `next` at the moment that suits it
#pragma once

#include "gpu/cipher/ring.cuh"

namespace vfl
{

// Which items fall to this thread. Consecutive teams are on different multiprocessors, so that a
// small batch has each to itself.
template <class Arithmetic> struct Share {
    static constexpr unsigned TEAMS = Arithmetic::BLOCK_THREADS / Arithmetic::TEAM_THREADS;
    unsigned start, stride, member, count;

    __device__ Share(const Arithmetic &arithmetic, unsigned team_size, unsigned items)
        : start((blockIdx.x + threadIdx.x / Arithmetic::TEAM_THREADS * gridDim.x) * team_size),
          stride(TEAMS * gridDim.x * team_size), member(arithmetic.member()), count(items)
    {
    }

    // Threads past the end keep their team in step by repeating the last item, and store nothing.
    __device__ unsigned item(unsigned first) const
    {
        return min(first + member, count - 1);
    }

    __device__ bool is_real(unsigned first) const
    {
        return first + member < count;
    }
};

template <class Arithmetic, class Task>
__global__ void __launch_bounds__(Arithmetic::BLOCK_THREADS, Arithmetic::BLOCKS_PER_SM)
    gather_kernel(typename Arithmetic::Constants constants, Task task, unsigned count)
{
    const Arithmetic arithmetic(constants);
    const Share<Arithmetic> share(arithmetic, Arithmetic::team_size(constants), count);
    auto item = task.item(share.item(share.start));
    const uint4 *factor = task.factor(item, 1);

    // Each product prefetches the next one's factor, across items too.
    arithmetic.prefetch(factor);
    for (unsigned first = share.start; first < count; first += share.stride) {
        const unsigned length = task.length(task.item(first));
        const auto coming = task.item(share.item(first + share.stride));
        typename Arithmetic::Number x;

        arithmetic.load(x, task.factor(item, 0));
        for (unsigned k = 2; k <= length; k++) {
            const bool is_last = k == length;
            const uint4 *next = task.factor(is_last ? coming : item, is_last ? 1 : k);

            if (is_last)
                arithmetic.prefetch(task.factor(coming, 0));
            arithmetic.multiply(x, factor, next);
            factor = next;
        }
        if (share.is_real(first))
            arithmetic.store(task.target(item), x);
        item = coming;
    }
}

struct Powers {
    Slots out, in;
    Exponents exponents;
    unsigned width;
    Slots tables; // 2^width slots for each number of a wave
    const uint4 *one;
};

// Fixed windows, from the top. A digit of 0 multiplies by 1.
template <class Arithmetic>
__global__ void __launch_bounds__(Arithmetic::BLOCK_THREADS, Arithmetic::BLOCKS_PER_SM)
    power_kernel(typename Arithmetic::Constants constants, Powers task, unsigned count)
{
    const Arithmetic arithmetic(constants);
    const Share<Arithmetic> share(arithmetic, Arithmetic::team_size(constants), count);
    const unsigned width = task.width, table = (share.start + share.member) << width;

    for (unsigned first = share.start; first < count; first += share.stride) {
        const unsigned item = share.item(first);
        const auto entry = [&](unsigned window) {
            return task.tables[table + task.exponents.digit(item, window, width)];
        };
        typename Arithmetic::Number x;

        arithmetic.load(x, task.one);
        arithmetic.store(task.tables[table], x);
        arithmetic.load(x, task.in[item]);
        arithmetic.store(task.tables[table + 1], x);
        for (unsigned digit = 2; digit < 1u << width; digit++) {
            arithmetic.multiply(x, task.tables[table + 1]);
            arithmetic.store(task.tables[table + digit], x);
        }

        unsigned window = task.exponents.windows(width) - 1;
        arithmetic.load(x, entry(window));
        while (window-- > 0) {
            const uint4 *factor = entry(window);

            arithmetic.prefetch(factor);
#pragma unroll 1
            for (unsigned bit = 0; bit < width; bit++)
                arithmetic.square(x);
            arithmetic.multiply(x, factor);
        }
        if (share.is_real(first))
            arithmetic.store(task.out[item], x);
    }
}

template <class Task> struct WithOne : Task {
    const uint4 *one;
};

// Every member of a team multiplies once for each move. One whose bucket changes first stores its
// product, and loads the next bucket in its place.
template <class Arithmetic>
__global__ void __launch_bounds__(Arithmetic::BLOCK_THREADS, Arithmetic::BLOCKS_PER_SM)
    slice_kernel(typename Arithmetic::Constants constants, WithOne<Slices> task, unsigned count)
{
    const Arithmetic arithmetic(constants);
    const Share<Arithmetic> share(arithmetic, Arithmetic::team_size(constants), count);
    const unsigned moves = task.counted != nullptr ? *task.counted : task.count;
    const unsigned length = (moves + task.slices - 1) / task.slices;
    const auto move_at = [&](unsigned at) {
        return at < moves ? task.moves[at] : Move{Move::NOWHERE, 0};
    };

    for (unsigned first = share.start; first < count; first += share.stride) {
        const unsigned slice = share.item(first) / task.width;
        const unsigned column = share.item(first) % task.width;
        const auto input = [&](Move move) { return task.inputs[move.row * task.width + column]; };
        const bool is_real = share.is_real(first);
        Move move = move_at(slice * length);
        uint32_t bucket = move.bucket;
        uint4 *target = slice == 0 ? task.bucket(bucket, column)
                                   : task.spills[(slice - 1) * task.width + column];
        typename Arithmetic::Number x;

        if (slice > 0 && column == 0 && is_real)
            task.spilled[slice - 1] = {bucket, slice - 1};
        arithmetic.prefetch(input(move));
        arithmetic.load(x, slice == 0 ? target : task.one);
        for (unsigned k = 1; k <= length; k++) {
            const Move next = move_at(slice * length + k);

            if (move.bucket != bucket) {
                if (is_real)
                    arithmetic.store(target, x);
                bucket = move.bucket;
                target = task.bucket(bucket, column);
                arithmetic.load(x, target);
            }
            if (next.bucket != bucket)
                arithmetic.prefetch(task.bucket(next.bucket, column));
            __syncwarp();
            arithmetic.multiply(x, input(move), input(next));
            move = next;
        }
        if (is_real)
            arithmetic.store(target, x);
        __syncwarp();
    }
}

template <class Arithmetic>
__global__ void __launch_bounds__(Arithmetic::BLOCK_THREADS, Arithmetic::BLOCKS_PER_SM)
    horner_kernel(typename Arithmetic::Constants constants, WithOne<Planes> task, unsigned count)
{
    const Arithmetic arithmetic(constants);
    const Share<Arithmetic> share(arithmetic, Arithmetic::team_size(constants), count);

    for (unsigned first = share.start; first < count; first += share.stride) {
        const auto plane = [&](unsigned bit) -> const uint4 * {
            const unsigned bucket = vfl_powers_plane(&task.powers, share.item(first), bit);

            return bucket == 0 ? task.one : task.buckets[bucket];
        };
        unsigned bit = task.powers.bits - 1;
        typename Arithmetic::Number x;

        arithmetic.load(x, plane(bit));
        while (bit-- > 0) {
            const uint4 *factor = plane(bit);

            arithmetic.prefetch(factor);
            arithmetic.square(x);
            arithmetic.multiply(x, factor);
        }
        if (share.is_real(first))
            arithmetic.store(task.out[share.item(first)], x);
    }
}

// A ring that runs these kernels. An engine adds its constants and its conversions.
template <class Arithmetic> class RingOn : public Ring
{
  public:
    vfl_status gather(const Pairs &task, size_t count, vfl_error *err) override
    {
        return launch(gather_kernel<Arithmetic, Pairs>, task, count, err);
    }

    vfl_status gather(const TableGrowth &task, size_t count, vfl_error *err) override
    {
        return launch(gather_kernel<Arithmetic, TableGrowth>, task, count, err);
    }

    vfl_status gather(const TableWalk &task, size_t count, vfl_error *err) override
    {
        return launch(gather_kernel<Arithmetic, TableWalk>, task, count, err);
    }

    vfl_status gather(const Runs &task, size_t count, vfl_error *err) override
    {
        return launch(gather_kernel<Arithmetic, Runs>, task, count, err);
    }

    vfl_status gather(const Fold &task, size_t count, vfl_error *err) override
    {
        return launch(gather_kernel<Arithmetic, Fold>, task, count, err);
    }

    vfl_status accumulate(const Slices &task, vfl_error *err) override
    {
        return launch(slice_kernel<Arithmetic>, WithOne<Slices>{task, one()},
                      size_t(task.slices) * task.width, err);
    }

    vfl_status join(const Planes &task, vfl_error *err) override
    {
        return launch(horner_kernel<Arithmetic>, WithOne<Planes>{task, one()},
                      vfl_powers_results(&task.powers), err);
    }

    vfl_status power(Slots out, Slots in, Exponents exponents, size_t count,
                     vfl_error *err) override
    {
        const unsigned width = window_width(exponents);
        const size_t numbers = vfl_min(wave(), teams(count) * team_size());
        Slots tables;

        VFL_TRY(reserve(tables, tables_, numbers << width, err));
        return launch(power_kernel<Arithmetic>, Powers{out, in, exponents, width, tables, one()},
                      count, err);
    }

    size_t wave() const override
    {
        return most_blocks() * Share<Arithmetic>::TEAMS * team_size();
    }

    double pair_cost() const override
    {
        return Arithmetic::PAIR_COST;
    }

  protected:
    template <class Task>
    vfl_status launch(void (*kernel)(typename Arithmetic::Constants, Task, unsigned),
                      const Task &task, size_t count, vfl_error *err) const
    {
        const unsigned blocks = unsigned(vfl_min(most_blocks(), teams(count)));
        const unsigned shared = Arithmetic::SHARED_BYTES;

        VFL_CUDA(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared));
        kernel<<<blocks, Arithmetic::BLOCK_THREADS, shared>>>(constants_, task, unsigned(count));
        VFL_CUDA(cudaGetLastError());
        return VFL_OK;
    }

    // The last step of opening, once `read` works.
    vfl_status make_one(RingSize size, vfl_error *err)
    {
        DeviceArray<uint64_t> words;
        Slots slot;

        VFL_TRY(upload_integers(words, {mpz_class(1)}, size.ciphertext_words, err));
        VFL_TRY(reserve(slot, one_, 1, err));
        return read(slot, words.get(), 1, err);
    }

    typename Arithmetic::Constants constants_{};

  private:
    static unsigned window_width(Exponents exponents)
    {
        constexpr unsigned WIDEST = 5; // wider ones save under 2%, for twice the memory
        const auto products = [&](unsigned width) {
            return (1u << width) + exponents.windows(width);
        };
        unsigned width = 1;

        while (width < WIDEST && products(width + 1) < products(width))
            width++;
        return width;
    }

    static size_t most_blocks()
    {
        return size_t(card().multiProcessorCount) * Arithmetic::BLOCKS_PER_SM;
    }

    size_t team_size() const
    {
        return Arithmetic::team_size(constants_);
    }

    size_t teams(size_t count) const
    {
        return vfl_ceil_div(count, team_size());
    }

    DeviceArray<uint4> tables_;
};

template <class Engine>
vfl_status open_as(std::unique_ptr<Ring> &out, const mpz_class &s, RingSize size, vfl_error *err)
{
    auto ring = std::make_unique<Engine>();

    VFL_TRY(ring->open(s, size, err));
    out = std::move(ring);
    return VFL_OK;
}

} // namespace vfl
