#include "tests/support/random_matrix.h"

#include "tests/support/harness.h"

#include <math.h>
#include <stdlib.h>

static void *allocate(size_t count, size_t size)
{
    void *items = calloc(count + 1, size);

    if (items == NULL)
        abort();
    return items;
}

vfl_matrix test_design_matrix(size_t rows, size_t dense_columns, size_t sparse_columns,
                              size_t rarity)
{
    vfl_matrix x = {.rows = rows, .dense_columns = dense_columns, .sparse_columns = sparse_columns};
    size_t at = 0;

    x.dense = allocate(rows * dense_columns, sizeof *x.dense);
    for (size_t i = 0; i < rows * dense_columns; i++)
        x.dense[i] = i < rows ? 1 : test_normal();
    if (sparse_columns == 0)
        return x;
    x.start = allocate(sparse_columns + 1, sizeof *x.start);
    x.row = allocate(rows * sparse_columns, sizeof *x.row);
    x.value = allocate(rows * sparse_columns, sizeof *x.value);
    x.centre = allocate(sparse_columns, sizeof *x.centre);
    for (size_t k = 0; k < sparse_columns; k++) {
        for (size_t i = test_random() % rarity; i < rows; i += 1 + test_random() % (2 * rarity)) {
            x.row[at] = (uint32_t)i;
            x.value[at] = 1 + 2 * test_uniform();
            x.centre[k] += x.value[at++] / (double)rows;
        }
        x.start[k + 1] = at;
    }
    return x;
}

static bool is_set(size_t column, size_t bin)
{
    const size_t k = column % TEST_BIN_COLUMNS;

    if (column / TEST_BIN_COLUMNS % 2 == 1)
        return bin == k + 1;
    return k < 2 ? bin <= k : bin > k;
}

vfl_matrix test_binned_matrix(size_t rows, bool intercept, size_t sparse_columns)
{
    vfl_matrix x = test_design_matrix(rows, intercept, sparse_columns, 1);
    size_t *bins = allocate(rows, sizeof *bins);

    for (size_t k = 0, at = 0; k < sparse_columns; x.start[++k] = at) {
        for (size_t i = 0; i < rows; i++) {
            if (k % TEST_BIN_COLUMNS == 0)
                bins[i] = test_random() % (TEST_BIN_COLUMNS + 1);
            if (is_set(k, bins[i]))
                x.row[at++] = (uint32_t)i;
        }
        const double share = (double)(at - x.start[k]) / (double)rows;
        for (size_t entry = x.start[k]; entry < at; entry++)
            x.value[entry] = 1 / sqrt(share * (1 - share));
        x.centre[k] = sqrt(share / (1 - share));
    }
    free(bins);
    return x;
}
