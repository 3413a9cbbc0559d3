#include "fl/mpc/two_party/marked_sums.h"

#include "fl/mpc/effects.h"
#include "fl/mpc/two_party/two_party.h"

#include <string.h>

#define MOST_TERMS ((size_t)1 << 23) /* that are added at once */

static size_t mark_count(const vfl_marked_sums *self)
{
    return self->indicators->marks.sparse_columns;
}

static size_t cipher_words(const vfl_marked_sums *self)
{
    return 2 * vfl_crypt_key(self->crypt)->words;
}

vfl_status vfl_marked_sums_open(vfl_marked_sums *out, vfl_arena *arena, vfl_crypt *crypt,
                                const vfl_indicators *indicators, size_t width, vfl_error *err)
{
    *out =
        (vfl_marked_sums){.crypt = crypt, .indicators = indicators, .width = width, .arena = arena};
    return vfl_sparse_index(&out->by_row, arena, &indicators->marks, err);
}

/* Which ciphertexts go into which sums: a matrix of marks, with a row for each of the former and a
 * column for each of the latter. The terms are walked twice: to count each sum's, and then to store
 * them. */
typedef struct {
    const vfl_marked_sums *self;
    bool pairs;
    vfl_span rows;
    vfl_matrix terms;
    size_t *next;
} listing;

static void put(const listing *l, size_t sum, size_t ciphertext)
{
    const size_t at = l->next[sum]++;

    if (l->terms.row != NULL) {
        l->terms.row[at] = (uint32_t)ciphertext;
        l->terms.value[at] = VFL_MARK;
    }
}

static void walk(const listing *l)
{
    const size_t *start = l->self->by_row.start + l->rows.first, width = l->self->width;

    for (size_t i = 0; i < l->rows.count; i++) {
        const uint32_t *marks = l->self->by_row.column + start[i];
        for (size_t a = 0; a < start[i + 1] - start[i]; a++) {
            for (size_t b = 0; b <= a && l->pairs; b++)
                put(l, vfl_triangle(marks[a]) + marks[b], i);
            for (size_t k = 0; k < width && !l->pairs; k++)
                put(l, marks[a] * width + k, i * width + k);
        }
    }
}

static vfl_status list_terms(listing *l, vfl_arena *arena, vfl_error *err)
{
    const size_t marks = mark_count(l->self), width = l->self->width;
    const size_t sums = l->pairs ? vfl_triangle(marks) : marks * width;
    size_t *start = VFL_NEW(arena, size_t, sums + 1);

    l->next = VFL_NEW(arena, size_t, sums);
    l->terms = (vfl_matrix){.rows = l->rows.count * (l->pairs ? 1 : width),
                            .sparse_columns = sums,
                            .start = start,
                            .centre = VFL_NEW(arena, double, sums)};
    VFL_TRY(vfl_arena_check(arena, err));
    walk(l);
    for (size_t sum = 0; sum < sums; sum++) {
        start[sum + 1] = start[sum] + l->next[sum];
        l->next[sum] = start[sum];
    }
    l->terms.row = VFL_NEW(arena, uint32_t, start[sums]);
    l->terms.value = VFL_NEW(arena, double, start[sums]);
    VFL_TRY(vfl_arena_check(arena, err));
    walk(l);
    return VFL_OK;
}

static vfl_status add_terms(uint64_t **sums, listing l, vfl_arena *scratch,
                            const uint64_t *ciphertexts, vfl_error *err)
{
    const vfl_marked_sums *self = l.self;
    vfl_arena *arena = *sums != NULL ? scratch : self->arena;

    VFL_TRY(list_terms(&l, scratch, err));
    uint64_t *more = VFL_NEW(arena, uint64_t, (l.terms.sparse_columns * cipher_words(self)));
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_crypt_product(self->crypt, more, ciphertexts, &l.terms, err));
    if (*sums != NULL)
        return vfl_crypt_add(self->crypt, *sums, more, l.terms.sparse_columns, err);
    *sums = more;
    return VFL_OK;
}

static vfl_status add(vfl_marked_sums *self, bool pairs, const uint64_t *ciphertexts, vfl_span rows,
                      vfl_error *err)
{
    const size_t *start = self->by_row.start + rows.first;
    const size_t row_words = (pairs ? 1 : self->width) * cipher_words(self);
    vfl_status status = VFL_OK;

    for (size_t first = 0, end = 0; first < rows.count && status == VFL_OK; first = end) {
        vfl_arena scratch = {0};
        for (size_t terms = 0; end < rows.count && terms < MOST_TERMS; end++) {
            const size_t marks = start[end + 1] - start[end];
            terms += pairs ? vfl_triangle(marks) : marks * self->width;
        }
        const listing l = {.self = self, .pairs = pairs, .rows = {rows.first + first, end - first}};
        status = add_terms(pairs ? &self->by_pair : &self->by_mark, l, &scratch,
                           ciphertexts + first * row_words, err);
        vfl_arena_free(&scratch);
    }
    return status;
}

vfl_status vfl_marked_sums_add_rows(vfl_marked_sums *self, const uint64_t *ciphertexts,
                                    vfl_span rows, vfl_error *err)
{
    return add(self, false, ciphertexts, rows, err);
}

vfl_status vfl_marked_sums_add_weights(vfl_marked_sums *self, const uint64_t *weights,
                                       vfl_span rows, vfl_error *err)
{
    return add(self, true, weights, rows, err);
}

/* The effects apply from both sides, with a transposition between. */
static vfl_status finish_pairs(uint64_t *out, const vfl_marked_sums *self, vfl_error *err)
{
    const size_t marks = mark_count(self), columns = marks - 1, words = cipher_words(self);
    const size_t bytes = words * sizeof *out;
    uint64_t *before = VFL_NEW(self->arena, uint64_t, (marks * marks * words));
    uint64_t *after = VFL_NEW(self->arena, uint64_t, (marks * columns * words));

    VFL_TRY(vfl_arena_check(self->arena, err));
    for (size_t a = 0; a < marks; a++)
        for (size_t b = 0; b < marks; b++)
            memcpy(before + (a * marks + b) * words,
                   self->by_pair + (vfl_triangle(vfl_max(a, b)) + vfl_min(a, b)) * words, bytes);
    VFL_TRY(vfl_effects_on_sums(self->crypt, after, before, self->indicators, marks, err));
    for (size_t j = 0; j < columns; j++)
        for (size_t b = 0; b < marks; b++)
            memcpy(before + (b * columns + j) * words, after + (j * marks + b) * words, bytes);
    VFL_TRY(vfl_effects_on_sums(self->crypt, after, before, self->indicators, columns, err));
    for (size_t j = 0; j < columns; j++)
        memcpy(out + vfl_triangle(j) * words, after + j * columns * words, (j + 1) * bytes);
    return VFL_OK;
}

vfl_status vfl_marked_sums_finish(uint64_t *out, const vfl_marked_sums *self, vfl_error *err)
{
    const size_t count = (mark_count(self) - 1) * self->width;

    VFL_TRY(
        vfl_effects_on_sums(self->crypt, out, self->by_mark, self->indicators, self->width, err));
    return self->by_pair != NULL ? finish_pairs(out + count * cipher_words(self), self, err)
                                 : VFL_OK;
}
