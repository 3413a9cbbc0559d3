// Pippenger's method as a schedule of runs, worked out on the host once for each matrix.
//
// Rows that share a digit of their exponents fall in one bucket. Raising the buckets to their
// digits is the same problem again with shorter exponents, so the method recurses down to single
// bits. All that is left is products of lists of slots. Empty buckets cost nothing, and long ones
// are cut into pieces, so skewed, sparse and constant columns need no cases of their own.
#pragma once

#include "gpu/cipher/ring.cuh"

#include <functional>

extern "C" {
#include "core/cipher/cipher.h"
}

namespace vfl
{

// A product's slots: the number 1, a total for each column, a block of rows, and then work space.
struct Layout {
    static constexpr uint32_t ONE = 0, TOTALS = 1;
    size_t columns, block_rows;

    size_t first_row() const
    {
        return TOTALS + columns;
    }

    size_t first_work() const
    {
        return first_row() + block_rows;
    }
};

// Multiplies one block of rows into the totals of some columns.
struct Schedule {
    std::unique_ptr<uint32_t[]> sources;
    size_t source_count = 0;
    std::vector<Run> runs;          // round by round, and the longest first within a round
    std::vector<size_t> round_ends; // a run reads only what earlier rounds wrote
    size_t slots = 0;               // in all, work space included
};

struct Block {
    size_t first_row, rows; // the block with row 0 starts the totals
    size_t work_slots;      // a schedule with several columns uses no more
    size_t wave;            // the runs that the card does at once
};

// Hands `take` schedules that cover every column once. It may throw std::bad_alloc.
vfl_status schedule_block(const vfl_exponents *columns, Layout layout, Block block,
                          const std::function<vfl_status(const Schedule &)> &take);

} // namespace vfl
