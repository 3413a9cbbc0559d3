#include "fl/mpc/marked_rows.h"

#include "fl/mpc/effects.h"

#define BAND_REPLIES 128 /* that one thread takes at once */

vfl_status vfl_marked_rows_open(vfl_marked_rows *out, const vfl_sparse_rows *cells,
                                const vfl_indicators *indicators, vfl_error *err)
{
    const vfl_span rows = cells->product->pieces->span;
    const size_t marks = indicators->marks.sparse_columns, count = marks * cells->lanes;
    uint64_t *bases =
        VFL_NEW(&out->arena, uint64_t, (count * 2 * vfl_crypt_key(cells->crypt)->words));
    vfl_cipher *cipher = NULL;

    VFL_TRY(vfl_arena_check(&out->arena, err));
    out->marks = (vfl_packed_product){.columns = marks, .pieces = {{&indicators->marks, rows}}};
    out->sparse = (vfl_sparse_rows){.product = &out->marks,
                                    .crypt = cells->crypt,
                                    .lanes = cells->lanes,
                                    .coefficients = bases};
    VFL_TRY(vfl_effects_on_coefficients(cells->crypt, bases, cells->coefficients, indicators,
                                        cells->lanes, err));
    VFL_TRY(vfl_crypt_cipher(&cipher, cells->crypt, err));
    return vfl_comb_start_subsets(&out->comb, cipher, bases, count, rows.count / cells->lanes, err);
}

/* Set each reply's bit for every mark in each of its lanes. */
static void choose_bases(uint64_t *out, const vfl_marked_rows *self, vfl_span replies)
{
    const vfl_packed_piece *piece = self->marks.pieces;
    const vfl_matrix *marks = piece->x;
    const size_t words = vfl_comb_words(&self->comb);
    const uint32_t lanes = (uint32_t)self->sparse.lanes;
    const size_t first = piece->span.first + replies.first * lanes;
    const size_t end =
        vfl_min(first + replies.count * lanes, piece->span.first + piece->span.count);

    for (size_t mark = 0; mark < marks->sparse_columns; mark++) {
        for (size_t at = vfl_matrix_seek(marks, mark, first);
             at < marks->start[mark + 1] && marks->row[at] < end; at++) {
            const uint32_t place = marks->row[at] - (uint32_t)first;
            const size_t bit = mark * lanes + place % lanes;
            out[place / lanes * words + bit / 64] |= UINT64_C(1) << bit % 64;
        }
    }
}

vfl_status vfl_marked_rows_multiply(uint64_t *out, vfl_marked_rows *self, vfl_span replies,
                                    vfl_error *err)
{
    if (self->comb.field_bits == 0)
        return vfl_sparse_rows_multiply(out, &self->sparse, replies, err);

    const size_t words = vfl_comb_words(&self->comb);
    vfl_arena arena = {0};
    uint64_t *chosen = VFL_NEW(&arena, uint64_t, (replies.count * words));

    VFL_TRY(vfl_arena_check(&arena, err));
#pragma omp parallel for
    for (size_t done = 0; done < replies.count; done += BAND_REPLIES)
        choose_bases(chosen + done * words, self,
                     (vfl_span){replies.first + done, vfl_min(BAND_REPLIES, replies.count - done)});
    const vfl_status status =
        vfl_comb_multiply_subsets(&self->comb, out, chosen, replies.count, err);
    vfl_arena_free(&arena);
    return status;
}

void vfl_marked_rows_free(vfl_marked_rows *self)
{
    vfl_sparse_rows_free(&self->sparse);
    vfl_arena_free(&self->arena);
}
