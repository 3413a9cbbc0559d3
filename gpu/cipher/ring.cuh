// The integers mod s^2, where s is n, p or q: all that the Paillier algorithms ask of an engine.
// An engine keeps each number in a slot of device memory, in a form of its own.
//
// Every pointer here is to device memory, counts are at least 1, and calls return before the
// device has done them.
#pragma once

#include "gpu/cipher/integers.cuh"

#include <memory>

extern "C" {
#include "core/cipher/powers.h"
}

namespace vfl
{

struct Slots {
    uint4 *first;
    unsigned size; // of a slot

    __host__ __device__ uint4 *operator[](size_t index) const
    {
        return first + index * size;
    }

    Slots from(size_t index) const
    {
        return {(*this)[index], size};
    }
};

// An exponent for each item. Only its low `bits` bits count.
struct Exponents {
    const uint64_t *words;
    unsigned stride; // 0 if all items share one exponent
    unsigned bits;

    __host__ __device__ unsigned windows(unsigned width) const
    {
        return (bits + width - 1) / width;
    }

    __device__ unsigned digit(size_t item, unsigned window, unsigned width) const
    {
        const unsigned at = window * width, taken = min(width, bits - at);
        const uint32_t *halves = reinterpret_cast<const uint32_t *>(words + item * stride);

        return __funnelshift_r(halves[at / 32], halves[(at + taken - 1) / 32], at) &
               ((1u << taken) - 1);
    }
};

// A gather multiplies factor(item, 0) ... factor(item, length(item) - 1) into target(item), for
// each item. Lengths never rise from one item to the next, and an item may be asked for factors
// past its own length. A target may be a factor of its own item only. There are five kinds.

// out[i] = a[i] b[i].
struct Pairs {
    Slots out, a, b;

    __device__ unsigned item(unsigned index) const
    {
        return index;
    }
    __device__ unsigned length(unsigned) const
    {
        return 2;
    }
    __device__ const uint4 *factor(unsigned item, unsigned k) const
    {
        return k == 0 ? a[item] : b[item];
    }
    __device__ uint4 *target(unsigned item) const
    {
        return out[item];
    }
};

// A fixed-base table holds h^(digit * 2^(window * width)) at (window << width) + digit.
// This fills in the digits whose highest set bit is `bit`, from those under them.
struct TableGrowth {
    Slots table, squares; // squares[k] = h^(2^k)
    unsigned width, bit;

    struct Item {
        unsigned known, square;
    };

    __device__ Item item(unsigned index) const
    {
        const unsigned window = index >> bit;

        return {(window << width) + (index & ((1u << bit) - 1)), window * width + bit};
    }
    __device__ unsigned length(Item) const
    {
        return 2;
    }
    __device__ const uint4 *factor(Item item, unsigned k) const
    {
        return k == 0 ? table[item.known] : squares[item.square];
    }
    __device__ uint4 *target(Item item) const
    {
        return table[item.known + (1u << bit)];
    }
};

// numbers[i] *= h^exponents[i].
struct TableWalk {
    Slots numbers, table;
    Exponents exponents;
    unsigned width;

    __device__ unsigned item(unsigned index) const
    {
        return index;
    }
    __device__ unsigned length(unsigned) const
    {
        return 1 + exponents.windows(width);
    }
    __device__ const uint4 *factor(unsigned item, unsigned k) const
    {
        return k == 0 ? numbers[item]
                      : table[((k - 1) << width) + exponents.digit(item, k - 1, width)];
    }
    __device__ uint4 *target(unsigned item) const
    {
        return numbers[item];
    }
};

// The product of the slots that sources[first ... first + length - 1] name.
struct Run {
    uint32_t first, length, target;
};

// Runs within one array of slots, of which slot 0 holds the number 1.
struct Runs {
    Slots slots;
    const Run *runs;
    const uint32_t *sources;

    __device__ Run item(unsigned index) const
    {
        return runs[index];
    }
    __device__ unsigned length(Run run) const
    {
        return run.length;
    }
    __device__ const uint4 *factor(Run run, unsigned k) const
    {
        return slots[k < run.length ? sources[run.first + k] : 0];
    }
    __device__ uint4 *target(Run run) const
    {
        return slots[run.target];
    }
};

// One step of folding the buckets of core/cipher/powers.h.
struct Fold {
    Slots buckets;
    vfl_powers powers;
    unsigned bit;

    __device__ unsigned item(unsigned index) const
    {
        return vfl_powers_fold_target(&powers, bit, index);
    }
    __device__ unsigned length(unsigned) const
    {
        return 2;
    }
    __device__ const uint4 *factor(unsigned item, unsigned k) const
    {
        return buckets[item + (k << bit)];
    }
    __device__ uint4 *target(unsigned item) const
    {
        return buckets[item];
    }
};

// A row of inputs, and the bucket in each column that it is multiplied into.
struct alignas(8) Move {
    static constexpr uint32_t NOWHERE = UINT32_MAX;
    uint32_t bucket, row;
};

// Moves in order of bucket, cut into slices of equal length. An item is one column of one slice.
// Every slice but the first may start among the moves of a bucket that an earlier slice writes. So
// the product of its first bucket's moves goes to a row of `spills` instead, with a move for it in
// `spilled`. Those are the inputs of another, shorter round.
struct Slices {
    Slots buckets, inputs, spills; // the buckets end with a spare one, for moves to NOWHERE
    const Move *moves;
    Move *spilled;
    const uint32_t *counted; // the number of moves, where only the device knows it; else null
    unsigned count, slices, width, column_buckets;

    __device__ uint4 *bucket(uint32_t index, unsigned column) const
    {
        return buckets[index == Move::NOWHERE ? width * column_buckets
                                              : column * column_buckets + index];
    }
};

// Horner's rule over the folded buckets, for each result of core/cipher/powers.h.
struct Planes {
    Slots out, buckets;
    vfl_powers powers;
};

class Ring
{
  public:
    virtual ~Ring() = default;

    // Any integers of a ciphertext's length, which are reduced mod s^2.
    virtual vfl_status read(Slots out, const uint64_t *in, size_t count, vfl_error *err) = 0;

    // Least residues, in twice as many words as s.
    virtual vfl_status write(uint64_t *out, Slots in, size_t count, vfl_error *err) = 0;

    virtual vfl_status gather(const Pairs &task, size_t count, vfl_error *err) = 0;
    virtual vfl_status gather(const TableGrowth &task, size_t count, vfl_error *err) = 0;
    virtual vfl_status gather(const TableWalk &task, size_t count, vfl_error *err) = 0;
    virtual vfl_status gather(const Runs &task, size_t count, vfl_error *err) = 0;
    virtual vfl_status gather(const Fold &task, size_t count, vfl_error *err) = 0;

    virtual vfl_status accumulate(const Slices &task, vfl_error *err) = 0;
    virtual vfl_status join(const Planes &task, vfl_error *err) = 0;

    // out[i] = in[i]^exponents[i], by the same sequence of products for any exponent.
    virtual vfl_status power(Slots out, Slots in, Exponents exponents, size_t count,
                             vfl_error *err) = 0;

    // How many numbers the card works on at once.
    virtual size_t wave() const = 0;

    // The time of a product whose factors and result all cross memory, against one in a long run.
    virtual double pair_cost() const = 0;

    // Make room for `count` numbers in `storage`.
    vfl_status reserve(Slots &out, DeviceArray<uint4> &storage, size_t count, vfl_error *err) const
    {
        VFL_TRY(storage.reserve(count * slot_size_, err));
        out = slots(storage);
        return VFL_OK;
    }

    Slots slots(const DeviceArray<uint4> &storage) const
    {
        return {storage.get(), slot_size_};
    }

    size_t slot_bytes() const
    {
        return slot_size_ * sizeof(uint4);
    }

    vfl_status copy(Slots out, const uint4 *in, size_t count, vfl_error *err) const
    {
        VFL_CUDA(cudaMemcpyAsync(out[0], in, count * slot_bytes(), cudaMemcpyDeviceToDevice));
        return VFL_OK;
    }

    const uint4 *one() const
    {
        return one_.get();
    }

  protected:
    unsigned slot_size_ = 0;
    DeviceArray<uint4> one_;
};

struct RingSize {
    unsigned words;            // of s
    unsigned ciphertext_words; // of what `read` takes
};

// An engine is the function that opens its rings.
using OpenRing = vfl_status(std::unique_ptr<Ring> &out, const mpz_class &s, RingSize size,
                            vfl_error *err);

OpenRing open_limb_ring;   // for any odd s
OpenRing open_tensor_ring; // for the n, p and q of a key that tensor_supports
bool tensor_supports(const mpz_class &n);

} // namespace vfl
