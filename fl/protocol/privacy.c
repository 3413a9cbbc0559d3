#include "fl/protocol/privacy.h"

#include "core/base/basics.h"
#include "core/dense/cholesky.h"

#include <cblas.h>
#include <math.h>

#define MAX_LEVERAGE 0.5
#define BLOCK_ROWS 4096

size_t vfl_privacy_min_rows(size_t host_columns)
{
    return vfl_max(1024, 32 * host_columns);
}

void vfl_privacy_warn_small(vfl_notes *notes, const char *host, size_t rows, size_t host_columns)
{
    if (rows < vfl_privacy_min_rows(host_columns))
        vfl_warn(notes,
                 "%zu rows are too few to hide the labels: with its %zu columns, %s may be able to "
                 "work many of them out from its gradients (%zu rows or more are advised)",
                 rows, host_columns, host, vfl_privacy_min_rows(host_columns));
}

void vfl_privacy_warn_singled_out(vfl_notes *notes, const char *host, size_t count)
{
    if (count > 0)
        vfl_warn(notes,
                 "the columns of %s single out %zu row%s (leverage over 0.5), whose label it may "
                 "learn; its winsorise and min_level_rows keys can prevent that",
                 host, count, count == 1 ? "" : "s");
}

/* A standardised column's squares add up to the row count, so entry^2 / rows is its leverage. */
static size_t singled_out_by_one_column(bool *marked, const vfl_matrix *x)
{
    const double limit = sqrt(MAX_LEVERAGE * (double)x->rows - 1);
    size_t count = 0;

    for (size_t at = 0; at < x->rows * x->dense_columns; at++)
        marked[at % x->rows] |= fabs(x->dense[at]) > limit;
    for (size_t k = 0; k < x->sparse_columns; k++)
        for (size_t at = x->start[k]; at < x->start[k + 1]; at++)
            marked[x->row[at]] |= fabs(x->value[at] - x->centre[k]) > limit;
    for (size_t i = 0; i < x->rows; i++)
        count += marked[i];
    return count;
}

/* With X'X = L L', a row's leverage is |L^-1 x|^2, and 1 / rows for the intercept. */
static size_t singled_out_in_block(double *block, size_t rows, const vfl_matrix *x,
                                   const double *factor, const bool *collinear)
{
    const size_t columns = vfl_matrix_columns(x);
    size_t count = 0;

    cblas_dtrsm(CblasColMajor, CblasRight, CblasUpper, CblasNoTrans, CblasNonUnit, (int)rows,
                (int)columns, 1, factor, (int)columns, block, (int)rows);
    for (size_t i = 0; i < rows; i++) {
        double leverage = 1 / (double)x->rows;
        for (size_t j = 0; j < columns; j++)
            leverage += collinear[j] ? 0 : block[j * rows + i] * block[j * rows + i];
        count += leverage > MAX_LEVERAGE;
    }
    return count;
}

static vfl_status count_singled_out(size_t *count, vfl_arena *arena, vfl_dense *dense,
                                    const vfl_matrix *x, vfl_error *err)
{
    const size_t columns = vfl_matrix_columns(x);

    if (columns > VFL_MAX_GRAM_COLUMNS) {
        bool *marked = VFL_NEW(arena, bool, x->rows);
        VFL_TRY(vfl_arena_check(arena, err));
        *count = singled_out_by_one_column(marked, x);
        return VFL_OK;
    }

    double *factor = VFL_NEW(arena, double, (columns * columns));
    double *block = VFL_NEW(arena, double, (columns * BLOCK_ROWS));
    bool *collinear = VFL_NEW(arena, bool, columns);
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_dense_gram(dense, factor, NULL, err));
    vfl_cholesky(factor, columns, collinear);
    for (size_t first = 0; first < x->rows && columns > 0; first += BLOCK_ROWS) {
        const size_t rows = vfl_min(BLOCK_ROWS, x->rows - first);
        vfl_matrix_expand(x, block, first, rows);
        *count += singled_out_in_block(block, rows, x, factor, collinear);
    }
    return VFL_OK;
}

vfl_status vfl_privacy_singled_out(size_t *count, vfl_dense *dense, const vfl_matrix *x,
                                   vfl_error *err)
{
    vfl_arena arena = {0};

    *count = 0;
    const vfl_status status = count_singled_out(count, &arena, dense, x, err);
    vfl_arena_free(&arena);
    return status;
}
