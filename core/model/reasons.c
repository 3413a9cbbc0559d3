#include "core/model/reasons.h"

#include "core/encode/bins.h"
#include "core/solver/vector.h"

#include <omp.h>
#include <string.h>

#define BLOCK_ROWS 256
#define LEAST_COST 1e-6

void vfl_column_scores(double *out, double *room, vfl_explained rows, size_t first, size_t count)
{
    const vfl_feature *features = NULL;
    const size_t size = vfl_encoder_features(rows.encoder, &features),
                 skip = vfl_matrix_columns(rows.x) - size;

    vfl_matrix_expand(rows.x, room, first, count);
    memset(out, 0, vfl_encoder_columns(rows.encoder) * count * sizeof *out);
    for (size_t j = 0; j < size; j++)
        vfl_add_scaled(out + features[j].column * count, rows.w[skip + j],
                       room + (skip + j) * count, count);
}

void vfl_reasons_offer(vfl_reason *reasons, size_t wanted, vfl_reason offered)
{
    size_t place = 0;

    while (place < wanted && reasons[place].cost >= offered.cost)
        place++;
    if (place == wanted || !(offered.cost > LEAST_COST))
        return;
    memmove(reasons + place + 1, reasons + place, (wanted - place - 1) * sizeof *reasons);
    reasons[place] = offered;
}

vfl_status vfl_reasons_find(vfl_reason *out, size_t wanted, vfl_explained rows, vfl_error *err)
{
    const size_t columns = vfl_encoder_columns(rows.encoder), size = vfl_matrix_columns(rows.x),
                 step = vfl_min(BLOCK_ROWS, rows.x->rows);
    const int threads = rows.x->rows > (size_t)16 * BLOCK_ROWS ? omp_get_max_threads() : 1;
    vfl_arena arena = {0};
    double *best = VFL_NEW(&arena, double, columns),
           *rooms = VFL_NEW(&arena, double, ((size_t)threads * (size + columns) * step));
    const vfl_status status = vfl_arena_check(&arena, err);

    for (size_t c = 0; c < columns && status == VFL_OK; c++)
        best[c] = vfl_column_best(rows.encoder, c,
                                  rows.w + size - vfl_encoder_features(rows.encoder, NULL));
#pragma omp parallel for num_threads(threads)
    for (size_t first = 0; first < (status == VFL_OK ? rows.x->rows : 0); first += BLOCK_ROWS) {
        const size_t count = vfl_min(BLOCK_ROWS, rows.x->rows - first);
        double *scores = rooms + (size_t)omp_get_thread_num() * (size + columns) * step;
        vfl_column_scores(scores, scores + columns * step, rows, first, count);
        for (size_t at = 0; at < count * wanted; at++)
            out[first * wanted + at] = (vfl_reason){VFL_NO_REASON, 0};
        for (size_t at = 0; at < columns * count; at++)
            vfl_reasons_offer(
                out + (first + at % count) * wanted, wanted,
                (vfl_reason){(uint32_t)(at / count), (float)(scores[at] - best[at / count])});
    }
    vfl_arena_free(&arena);
    return status;
}
