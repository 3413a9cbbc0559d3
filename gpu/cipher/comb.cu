#include "gpu/cipher/comb.cuh"

extern "C" {
#include "core/cipher/comb.h"
}

namespace vfl
{
namespace
{

constexpr size_t MOST_ENTRIES = 1 << 22;
constexpr size_t ENTRY_COST = 3; // in gathered products, since it must be written too

// Every `step`th slot.
Slots spaced(Slots slots, size_t step)
{
    return {slots.first, unsigned(slots.size * step)};
}

vfl_status set_to_one(Ring &ring, Slots out, size_t count, vfl_error *err)
{
    const Slots ones{const_cast<uint4 *>(ring.one()), 0};

    return ring.gather(Pairs{out, ones, ones}, count, err);
}

} // namespace

vfl_status grow_table(Ring &ring, Slots table, Slots squares, size_t windows, unsigned width,
                      vfl_error *err)
{
    VFL_TRY(set_to_one(ring, spaced(table, size_t(1) << width), windows, err));
    for (unsigned bit = 0; bit < width; bit++)
        VFL_TRY(ring.gather(TableGrowth{table, squares, width, bit}, windows << bit, err));
    return VFL_OK;
}

vfl_status Comb::start(Ring &ring, unsigned *field_bits, const uint64_t *bases, size_t count,
                       unsigned bits, size_t uses, size_t bytes, vfl_error *err)
{
    const size_t most = vfl_min(MOST_ENTRIES, bytes / ring.slot_bytes());
    const vfl_comb_shape shape = vfl_comb_choose(count, bits, uses, most, ENTRY_COST);
    const unsigned field = *field_bits = shape.field_bits;
    Slots table, squares;

    width_ = shape.width;
    if (width_ == 0)
        return VFL_OK;
    bits_ = unsigned(count * field);

    VFL_TRY(ring.reserve(table, table_, shape.windows << width_, err));
    VFL_TRY(ring.reserve(squares, work_, bits_ + width_, err));
    VFL_TRY(set_to_one(ring, squares.from(bits_), width_, err)); // to fill out the last digit
    VFL_TRY(ring.read(spaced(squares, field), bases, count, err));
    for (unsigned bit = 1; bit < field; bit++) {
        const Slots last = spaced(squares.from(bit - 1), field);

        VFL_TRY(ring.gather(Pairs{spaced(squares.from(bit), field), last, last}, count, err));
    }
    return grow_table(ring, table, squares, shape.windows, width_, err);
}

vfl_status Comb::multiply(Ring &ring, Slots &out, const uint64_t *exponents, size_t count,
                          vfl_error *err)
{
    const unsigned words = unsigned(vfl_ceil_div(bits_, 64));

    VFL_TRY(ring.reserve(out, work_, count, err));
    VFL_TRY(exponents_.reserve(count * words, err));
    VFL_TRY(upload_fast(exponents_.get(), exponents, count * words * sizeof *exponents, err));
    VFL_TRY(set_to_one(ring, out, count, err));
    return ring.gather(
        TableWalk{out, ring.slots(table_), Exponents{exponents_.get(), words, bits_}, width_},
        count, err);
}

} // namespace vfl
