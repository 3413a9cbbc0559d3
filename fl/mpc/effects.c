#include "fl/mpc/effects.h"

#include "core/paillier/fixed_point.h"

static void effects_on_column(const void *context, vfl_i128 *out, size_t column)
{
    const vfl_indicators *indicators = context;
    const size_t marks = indicators->marks.sparse_columns;

    for (size_t mark = 0; mark < marks; mark++)
        out[mark] =
            vfl_to_fixed(indicators->effects[mark * (marks - 1) + column], VFL_FEATURE_BITS);
}

static void effects_of_mark(const void *context, vfl_i128 *out, size_t mark)
{
    const vfl_indicators *indicators = context;
    const size_t columns = indicators->marks.sparse_columns - 1;

    for (size_t j = 0; j < columns; j++)
        out[j] = vfl_to_fixed(indicators->effects[mark * columns + j], VFL_FEATURE_BITS);
}

vfl_status vfl_effects_on_sums(vfl_crypt *crypt, uint64_t *out, const uint64_t *sums,
                               const vfl_indicators *indicators, size_t width, vfl_error *err)
{
    const size_t marks = indicators->marks.sparse_columns;

    return vfl_crypt_combine(crypt, out, sums, marks, width, marks - 1, effects_on_column,
                             indicators, err);
}

vfl_status vfl_effects_on_coefficients(vfl_crypt *crypt, uint64_t *out,
                                       const uint64_t *coefficients,
                                       const vfl_indicators *indicators, size_t width,
                                       vfl_error *err)
{
    const size_t marks = indicators->marks.sparse_columns;

    return vfl_crypt_combine(crypt, out, coefficients, marks - 1, width, marks, effects_of_mark,
                             indicators, err);
}
