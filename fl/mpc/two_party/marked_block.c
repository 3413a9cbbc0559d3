#include "fl/mpc/two_party/marked_block.h"

#include "fl/mpc/effects.h"
#include "fl/mpc/two_party/two_party.h"

#include <string.h>

#define MOST_PAIRS ((size_t)1 << 23) /* of the rows that are added at once */

static size_t mark_count(const vfl_marked_block *block)
{
    return block->indicators->marks.sparse_columns;
}

static size_t cipher_words(const vfl_marked_block *block)
{
    return 2 * vfl_crypt_key(block->crypt)->words;
}

vfl_status vfl_marked_block_open(vfl_marked_block *out, vfl_arena *arena, vfl_crypt *crypt,
                                 const vfl_indicators *indicators, vfl_error *err)
{
    *out = (vfl_marked_block){.crypt = crypt, .indicators = indicators};
    out->sums = VFL_NEW(arena, uint64_t, (vfl_triangle(mark_count(out)) * cipher_words(out)));
    out->part = VFL_NEW(arena, uint64_t, (vfl_triangle(mark_count(out)) * cipher_words(out)));
    return vfl_sparse_index(&out->by_row, arena, &indicators->marks, err);
}

/* The rows' pairs are walked twice: to count each pair's rows, and then to store them. */
static void walk_pairs(const vfl_matrix *pairs, size_t *next, const vfl_sparse *by_row,
                       size_t first)
{
    for (size_t i = 0; i < pairs->rows; i++) {
        const uint32_t *marks = by_row->column + by_row->start[first + i];
        for (size_t a = 0; a < by_row->start[first + i + 1] - by_row->start[first + i]; a++) {
            for (size_t b = 0; b <= a; b++) {
                const size_t at = next[vfl_triangle(marks[a]) + marks[b]]++;
                if (pairs->row != NULL)
                    pairs->row[at] = (uint32_t)i;
            }
        }
    }
}

/* A matrix with a column for each pair of marks, which marks the rows that have both. */
static vfl_status list_pairs(vfl_matrix *out, vfl_arena *arena, const vfl_marked_block *block,
                             vfl_span rows, vfl_error *err)
{
    const size_t count = vfl_triangle(mark_count(block));
    size_t *next = VFL_NEW(arena, size_t, count);

    *out = (vfl_matrix){.rows = rows.count,
                        .sparse_columns = count,
                        .start = VFL_NEW(arena, size_t, count + 1),
                        .centre = VFL_NEW(arena, double, count)};
    VFL_TRY(vfl_arena_check(arena, err));
    walk_pairs(out, next, &block->by_row, rows.first);
    for (size_t pair = 0; pair < count; pair++) {
        out->start[pair + 1] = out->start[pair] + next[pair];
        next[pair] = out->start[pair];
    }
    out->row = VFL_NEW(arena, uint32_t, out->start[count]);
    out->value = VFL_NEW(arena, double, out->start[count]);
    VFL_TRY(vfl_arena_check(arena, err));
    walk_pairs(out, next, &block->by_row, rows.first);
    for (size_t at = 0; at < out->start[count]; at++)
        out->value[at] = VFL_MARK;
    return VFL_OK;
}

static vfl_status add_rows(vfl_marked_block *block, vfl_arena *arena, const uint64_t *weights,
                           vfl_span rows, vfl_error *err)
{
    const bool begun = block->begun;
    vfl_matrix pairs;

    block->begun = true;
    VFL_TRY(list_pairs(&pairs, arena, block, rows, err));
    VFL_TRY(
        vfl_crypt_product(block->crypt, begun ? block->part : block->sums, weights, &pairs, err));
    return begun ? vfl_crypt_add(block->crypt, block->sums, block->part, pairs.sparse_columns, err)
                 : VFL_OK;
}

vfl_status vfl_marked_block_add(vfl_marked_block *block, const uint64_t *weights, vfl_span rows,
                                vfl_error *err)
{
    const size_t *start = block->by_row.start + rows.first;
    vfl_status status = VFL_OK;

    for (size_t first = 0, end = 0; first < rows.count && status == VFL_OK; first = end) {
        vfl_arena arena = {0};
        for (size_t pairs = 0; end < rows.count && pairs < MOST_PAIRS; end++)
            pairs += vfl_triangle(start[end + 1] - start[end]);
        status = add_rows(block, &arena, weights + first * cipher_words(block),
                          (vfl_span){rows.first + first, end - first}, err);
        vfl_arena_free(&arena);
    }
    return status;
}

static vfl_status apply_effects(uint64_t *out, const vfl_marked_block *block, vfl_arena *arena,
                                vfl_error *err)
{
    const size_t marks = mark_count(block), columns = marks - 1, words = cipher_words(block);
    const size_t bytes = words * sizeof *out;
    uint64_t *before = VFL_NEW(arena, uint64_t, (marks * marks * words));
    uint64_t *after = VFL_NEW(arena, uint64_t, (marks * columns * words));

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t a = 0; a < marks; a++)
        for (size_t b = 0; b < marks; b++)
            memcpy(before + (a * marks + b) * words,
                   block->sums + (vfl_triangle(vfl_max(a, b)) + vfl_min(a, b)) * words, bytes);
    VFL_TRY(vfl_effects_on_sums(block->crypt, after, before, block->indicators, marks, err));
    for (size_t j = 0; j < columns; j++)
        for (size_t b = 0; b < marks; b++)
            memcpy(before + (b * columns + j) * words, after + (j * marks + b) * words, bytes);
    VFL_TRY(vfl_effects_on_sums(block->crypt, after, before, block->indicators, columns, err));
    for (size_t j = 0; j < columns; j++)
        memcpy(out + vfl_triangle(j) * words, after + j * columns * words, (j + 1) * bytes);
    return VFL_OK;
}

vfl_status vfl_marked_block_finish(uint64_t *out, const vfl_marked_block *block, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = apply_effects(out, block, &arena, err);

    vfl_arena_free(&arena);
    return status;
}
