#include "core/privacy/blur.h"

#include "core/encode/bins.h"
#include "core/privacy/exposure.h"
#include "core/solver/vector.h"

#include <stdlib.h>

#define SAMPLE_ROWS 2048
#define SAMPLE_CELLS ((size_t)1 << 22)
#define DISCRETE_BITS 5.0 /* a column with more is continuous */
#define NORMAL_WIDTH 4.13 /* in deviations: an even spread this wide has a normal one's entropy */
#define FINE_BITS 20

/* A sample's scores, column by column. */
typedef struct {
    size_t rows;
    double *cells;  /* features x rows */
    double *scores; /* columns x rows */
    bool *discrete; /* by column */
    double width;   /* of the blur, in deviations of the discrete columns' summed score */
} column_scores;

vfl_status vfl_blur_sample(vfl_matrix *out, const vfl_matrix *x, vfl_error *err)
{
    const size_t most = vfl_min(SAMPLE_ROWS, SAMPLE_CELLS / (vfl_matrix_columns(x) + 1));

    return vfl_matrix_sample(out, x, most) ? VFL_OK : vfl_no_memory(err);
}

static double deviation(const double *centred, size_t count)
{
    return vfl_norm(centred, count) / sqrt((double)count);
}

static vfl_status score_columns(column_scores *out, vfl_arena *arena, vfl_explained sample,
                                vfl_error *err)
{
    const size_t rows = sample.x->rows, columns = vfl_encoder_columns(sample.encoder);
    double *sorted = VFL_NEW(arena, double, rows);
    double bits = 0;

    *out = (column_scores){.rows = rows,
                           .cells = VFL_NEW(arena, double, (vfl_matrix_columns(sample.x) * rows)),
                           .scores = VFL_NEW(arena, double, (columns * rows)),
                           .discrete = VFL_NEW(arena, bool, columns)};
    VFL_TRY(vfl_arena_check(arena, err));
    vfl_column_scores(out->scores, out->cells, sample, 0, rows);
    for (size_t c = 0; c < columns; c++) {
        vfl_scale(sorted, 1, out->scores + c * rows, rows);
        const double own = vfl_entropy(sorted, rows);
        out->discrete[c] = own <= DISCRETE_BITS;
        if (out->discrete[c])
            bits += own;
    }
    out->width = fmin(NORMAL_WIDTH * exp2(-bits / 2), 0.5);
    return VFL_OK;
}

static vfl_status find_rounding(double *out, vfl_arena *arena, vfl_explained sample, bool lenient,
                                vfl_error *err)
{
    const size_t rows = sample.x->rows;
    double *discrete = VFL_NEW(arena, double, rows), *continuous = VFL_NEW(arena, double, rows);
    double *total = VFL_NEW(arena, double, rows);
    column_scores found;

    VFL_TRY(score_columns(&found, arena, sample, err));
    for (size_t c = 0; c < vfl_encoder_columns(sample.encoder); c++) {
        vfl_add_scaled(total, 1, found.scores + c * rows, rows);
        vfl_add_scaled(found.discrete[c] ? discrete : continuous, 1, found.scores + c * rows, rows);
    }
    const double spread = deviation(total, rows);
    double step = found.width * deviation(lenient ? total : discrete, rows);
    if (lenient && deviation(continuous, rows) > step / 8)
        step = 0;
    *out = spread > 0 ? exp2(ceil(log2(fmax(step, ldexp(spread, -FINE_BITS))))) : 0;
    return VFL_OK;
}

vfl_status vfl_safe_rounding(double *out, vfl_explained sample, bool lenient, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = find_rounding(out, &arena, sample, lenient, err);

    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_blur_widths(double *out, const vfl_encoder *encoder, const vfl_matrix *sample,
                           vfl_error *err)
{
    const vfl_feature *features = NULL;
    const size_t size = vfl_encoder_features(encoder, &features);
    vfl_arena arena = {0};
    column_scores found;

    /* Under these coefficients, a column's score differs wherever its features do. */
    for (size_t j = 0; j < size; j++)
        out[j] = 2 + sin((double)j);
    const vfl_status status =
        score_columns(&found, &arena, (vfl_explained){encoder, sample, out}, err);
    for (size_t j = 0; j < size && status == VFL_OK; j++) {
        out[j] = 0;
        if (found.discrete[features[j].column])
            out[j] = found.width * deviation(found.cells + j * found.rows, found.rows);
    }
    vfl_arena_free(&arena);
    return status;
}
