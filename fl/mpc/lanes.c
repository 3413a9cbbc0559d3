#include "fl/mpc/lanes.h"

#include <math.h>

#define SUM_FRACTION_BITS 42 /* of a residual over the number of rows, in a gradient */
#define LEAST_FRACTION_BITS 20
#define COLUMN_BITS 5      /* bound the mean size of a standardised column */
#define RAW_COLUMN_BITS 12 /* and of one whose statistics are wanted */
#define CHECK_BITS 2
#define MOST_BITS 127
#define TOP_BITS 170 /* for the last lane: a whole share, or a sum that a mask will not wrap */

vfl_lanes vfl_lanes_of(const vfl_layout *layout, size_t rows)
{
    const vfl_design *design = layout->design;
    const size_t row_bits = (size_t)ilogb((double)design->rows) + 1;
    const size_t room = design->party->job->key_bits - TOP_BITS;
    const size_t streams = 2 * vfl_party_hosts(design->party);
    const size_t columns = vfl_max(1, vfl_design_columns(design));
    vfl_lanes lanes = {.fraction_bits = VFL_SHARE_BITS, .whole_bits = (unsigned)row_bits};

    lanes.whole_bits += design->slot == VFL_FOR_STATISTICS ? RAW_COLUMN_BITS : COLUMN_BITS;
    if (layout->bounded)
        lanes.fraction_bits = (unsigned)vfl_min(
            VFL_SHARE_BITS, vfl_max(LEAST_FRACTION_BITS, SUM_FRACTION_BITS - row_bits));
    else
        lanes.whole_bits += VFL_UNBOUNDED_BITS;

    const size_t needed = vfl_min(MOST_BITS, lanes.fraction_bits + VFL_FEATURE_BITS +
                                                 lanes.whole_bits + CHECK_BITS + 1);
    const size_t balanced_squared = rows * streams / columns / layout->reply_cost;
    const size_t balanced = (size_t)sqrt((double)balanced_squared);
    lanes.count = vfl_max(1, vfl_min(balanced, room / needed + 1));
    lanes.plaintexts = vfl_ceil_div(rows, lanes.count);
    lanes.bits = (unsigned)vfl_min(MOST_BITS, room / vfl_max(1, lanes.count - 1));
    return lanes;
}
