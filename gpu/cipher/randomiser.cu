#include "gpu/cipher/randomiser.cuh"

#include "core/link/chacha.h"
#include "gpu/cipher/comb.cuh"
#include "gpu/cipher/words.cuh"

namespace vfl
{

constexpr unsigned WIDEST_WINDOW = 16;
constexpr unsigned SMALLEST_REAL_KEY = 1024;

static __global__ void draw_kernel(uint4 *out, vfl_chacha_key key, size_t blocks)
{
    const size_t item = own_item();
    uint32_t block[VFL_CHACHA_WORDS];

    if (item >= blocks)
        return;
    vfl_chacha_block(block, &key, 0, item);
#pragma unroll
    for (unsigned i = 0; i < VFL_CHACHA_WORDS; i += 4)
        out[(item * VFL_CHACHA_WORDS + i) / 4] =
            make_uint4(block[i], block[i + 1], block[i + 2], block[i + 3]);
}

// Fill random_ with at least this many words.
vfl_status Randomiser::draw(size_t words, vfl_error *err)
{
    constexpr size_t BLOCK_WORDS = VFL_CHACHA_WORDS / 2;
    const size_t blocks = vfl_ceil_div(words, BLOCK_WORDS);
    vfl_chacha_key key;

    VFL_TRY(random_.reserve(blocks * BLOCK_WORDS, err));
    randombytes_buf(&key, sizeof key);
    draw_kernel<<<item_blocks(blocks), ITEM_THREADS>>>(reinterpret_cast<uint4 *>(random_.get()),
                                                       key, blocks);
    sodium_memzero(&key, sizeof key);
    VFL_CUDA(cudaGetLastError());
    return VFL_OK;
}

// A random integer of twice n's length is uniform mod n, and a unit, but for a chance under
// 2^-500. Under a toy key the chance is real, so the host draws those.
vfl_status Randomiser::draw_units(size_t count, vfl_error *err)
{
    if (key_->bits >= SMALLEST_REAL_KEY)
        return draw(count * 2 * key_->words, err);

    std::vector<mpz_class> units(count);
    for (mpz_class &unit : units)
        vfl_number_random_unit(unit.get_mpz_t(), key_->n);
    return upload_integers(random_, units, 2 * key_->words, err);
}

Exponents Randomiser::short_exponents() const
{
    return {random_.get(), unsigned(key_->words / 2), (key_->bits + 1) / 2};
}

unsigned Randomiser::choose_width(size_t uses, size_t bytes) const
{
    const Exponents exponents = short_exponents();
    unsigned best = 1;

    // An entry costs about four gathered products, since it must be allocated, written and wiped.
    const auto cost = [&](unsigned width) {
        return exponents.windows(width) * (double(uses) + (4 << width));
    };
    for (unsigned width = 2; width <= WIDEST_WINDOW; width++)
        if ((exponents.windows(width) * ring_.slot_bytes() << width) <= bytes &&
            cost(width) < cost(best))
            best = width;
    return best;
}

// h^(2^k) for k under `count`. Each needs the one before, so the host is the faster.
vfl_status Randomiser::read_squares(Slots out, size_t count, vfl_error *err)
{
    const mpz_class modulus(key_->n_squared);
    std::vector<mpz_class> squares(count, mpz_class(key_->h));
    DeviceArray<uint64_t> words;

    for (size_t k = 1; k < count; k++)
        squares[k] = squares[k - 1] * squares[k - 1] % modulus;
    VFL_TRY(upload_integers(words, squares, 2 * key_->words, err));
    return ring_.read(out, words.get(), count, err);
}

vfl_status Randomiser::build_table(size_t uses, size_t bytes, vfl_error *err)
{
    const unsigned width = choose_width(uses, bytes);
    const size_t windows = short_exponents().windows(width);
    DeviceArray<uint4> room;
    Slots table, squares;

    VFL_TRY(ring_.reserve(table, table_, windows << width, err));
    VFL_TRY(ring_.reserve(squares, room, windows * width, err));
    VFL_TRY(read_squares(squares, windows * width, err));
    VFL_TRY(grow_table(ring_, table, squares, windows, width, err));
    width_ = width;
    return VFL_OK;
}

vfl_status Randomiser::apply_table(Slots numbers, size_t count, vfl_error *err)
{
    VFL_TRY(draw(count * short_exponents().stride, err));
    return ring_.gather(TableWalk{numbers, ring_.slots(table_), short_exponents(), width_}, count,
                        err);
}

// A whole wave takes no longer than one number, so that many are made at once.
vfl_status Randomiser::stock(size_t wanted, vfl_error *err)
{
    const size_t wave = key_->bits >= SMALLEST_REAL_KEY ? ring_.wave() : 1;
    const size_t count = vfl_ceil_div(wanted, wave) * wave;
    Slots powers;

    if (stocked_ > 0 || count == 0)
        return VFL_OK;
    if (n_.get() == nullptr)
        VFL_TRY(upload_integers(n_, {mpz_class(key_->n)}, key_->words, err));
    VFL_TRY(ring_.reserve(powers, stock_, count, err));
    VFL_TRY(draw_units(count, err));
    VFL_TRY(ring_.read(powers, random_.get(), count, err));
    VFL_TRY(ring_.power(powers, powers, Exponents{n_.get(), 0, key_->bits}, count, err));
    stocked_ = count;
    return VFL_OK;
}

vfl_status Randomiser::apply_full(Slots numbers, size_t count, vfl_error *err)
{
    while (count > 0) {
        VFL_TRY(stock(count, err));

        const size_t taken = vfl_min(count, stocked_);
        stocked_ -= taken;
        const Slots powers = ring_.slots(stock_).from(stocked_);
        VFL_TRY(ring_.gather(Pairs{numbers, numbers, powers}, taken, err));
        VFL_CUDA(cudaMemsetAsync(powers.first, 0, taken * ring_.slot_bytes()));
        numbers = numbers.from(taken);
        count -= taken;
    }
    return VFL_OK;
}

} // namespace vfl
