#include "fl/mpc/sparse_rows.h"

#include "core/paillier/fixed_point.h"

#include <string.h>

#define SPARSE_COST 4 /* of a stored cell, in cells of a dense product */

bool vfl_sparse_rows_pay(const vfl_packed_product *product)
{
    const vfl_matrix *x = product->pieces[0].x;

    if (x->sparse_columns == 0 || x->rows == 0)
        return false;
    return SPARSE_COST * (x->dense_columns + x->start[x->sparse_columns] / x->rows) <
           product->columns;
}

static size_t base_count(const vfl_sparse_rows *self)
{
    return (self->product->columns + 1) * self->lanes;
}

static void negative_centres(const void *context, vfl_i128 *out, size_t set)
{
    const vfl_matrix *x = context;

    (void)set;
    for (size_t k = 0; k < x->sparse_columns; k++)
        out[k] = -vfl_to_fixed(x->centre[k], VFL_FEATURE_BITS);
}

static vfl_status find_bases(vfl_sparse_rows *self, vfl_error *err)
{
    const vfl_matrix *x = self->product->pieces[0].x;
    const size_t column_words = self->lanes * 2 * vfl_crypt_key(self->crypt)->words;
    const size_t words = self->product->columns * column_words;
    uint64_t *wire = self->bases = VFL_NEW(&self->arena, uint64_t, words + column_words);

    VFL_TRY(vfl_arena_check(&self->arena, err));
    memcpy(wire, self->coefficients, words * sizeof *wire);
    return vfl_crypt_combine(self->crypt, wire + words, wire + x->dense_columns * column_words,
                             x->sparse_columns, self->lanes, 1, negative_centres, x, err);
}

/* The exponents as a matrix, with a row for each base and a sparse column for each reply. The cells
 * are walked twice: to count each reply's, and then to store them. */
typedef struct {
    size_t lanes;
    vfl_span rows; /* of all the pieces together */
    vfl_matrix exponents;
    size_t *next;
} transposing;

/* `place` counts from the first of the rows. */
static void put(transposing *t, size_t column, size_t place, double value)
{
    if (value == 0)
        return;
    const size_t at = t->next[place / t->lanes]++;
    if (t->exponents.value == NULL)
        return;
    t->exponents.row[at] = (uint32_t)(column * t->lanes + place % t->lanes);
    t->exponents.value[at] = value;
}

/* Column j of some rows of x, the first of which is at `place`. The column after the last is the
 * centring, with an exponent of 1. */
static void walk_column(transposing *t, const vfl_matrix *x, size_t j, vfl_span rows, size_t place)
{
    const size_t k = j - x->dense_columns;

    if (j < x->dense_columns) {
        for (size_t i = 0; i < rows.count; i++)
            put(t, j, place + i, x->dense[j * x->rows + rows.first + i]);
    } else if (k < x->sparse_columns) {
        const size_t end = vfl_matrix_seek(x, k, rows.first + rows.count);
        for (size_t at = vfl_matrix_seek(x, k, rows.first); at < end; at++)
            put(t, j, place + x->row[at] - rows.first, x->value[at]);
    } else if (x->sparse_columns > 0) {
        for (size_t i = 0; i < rows.count; i++)
            put(t, j, place + i, ldexp(1, -VFL_FEATURE_BITS));
    }
}

static void walk(transposing *t, const vfl_packed_product *product)
{
    for (size_t j = 0; j <= product->columns; j++) {
        size_t before = 0;
        for (size_t p = 0; p < VFL_PACKED_PIECES; before += product->pieces[p++].span.count) {
            const vfl_packed_piece *piece = &product->pieces[p];
            const size_t first = vfl_max(before, t->rows.first);
            const size_t end = vfl_min(before + piece->span.count, t->rows.first + t->rows.count);
            if (first < end)
                walk_column(t, piece->x, j,
                            (vfl_span){piece->span.first + first - before, end - first},
                            first - t->rows.first);
        }
    }
}

static vfl_status transpose(vfl_matrix *out, const vfl_sparse_rows *self, vfl_arena *arena,
                            vfl_span replies, vfl_error *err)
{
    transposing t = {.lanes = self->lanes,
                     .rows = {replies.first * self->lanes, replies.count * self->lanes},
                     .exponents = {.rows = base_count(self),
                                   .sparse_columns = replies.count,
                                   .start = VFL_NEW(arena, size_t, replies.count + 1),
                                   .centre = VFL_NEW(arena, double, replies.count)},
                     .next = VFL_NEW(arena, size_t, replies.count)};
    size_t *start = t.exponents.start;

    VFL_TRY(vfl_arena_check(arena, err));
    walk(&t, self->product);
    for (size_t reply = 0; reply < replies.count; reply++) {
        start[reply + 1] = start[reply] + t.next[reply];
        t.next[reply] = start[reply];
    }
    t.exponents.row = VFL_NEW(arena, uint32_t, start[replies.count]);
    t.exponents.value = VFL_NEW(arena, double, start[replies.count]);
    VFL_TRY(vfl_arena_check(arena, err));
    walk(&t, self->product);
    *out = t.exponents;
    return VFL_OK;
}

vfl_status vfl_sparse_rows_multiply(uint64_t *out, vfl_sparse_rows *self, vfl_span replies,
                                    vfl_error *err)
{
    vfl_arena arena = {0};
    vfl_matrix exponents;

    if (self->bases == NULL)
        VFL_TRY(find_bases(self, err));
    vfl_status status = transpose(&exponents, self, &arena, replies, err);
    if (status == VFL_OK)
        status = vfl_crypt_product(self->crypt, out, self->bases, &exponents, err);
    vfl_arena_free(&arena);
    return status;
}

void vfl_sparse_rows_free(vfl_sparse_rows *self)
{
    vfl_arena_free(&self->arena);
}
