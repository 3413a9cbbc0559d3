#include "fl/mpc/design.h"

#include "core/base/huge_pages.h"
#include "core/dense/blas.h"
#include "core/dense/dense.h"
#include "core/dense/indicators.h"
#include "core/solver/vector.h"
#include "fl/mpc/arbiter/masked_columns.h"
#include "fl/mpc/layout.h"
#include "fl/mpc/packed_rows.h"

#include <stdlib.h>
#include <string.h>

#define TAIL_SHARE 64          /* one row in this many is in the tail */
#define LEAST_TAILED_ROWS 4096 /* with fewer, testing every row's range costs little */
#define NORM_STEPS 8           /* to which a declared length is rounded up, in each doubling */
#define NORM_BINS 512
#define BLOCK_ROWS 4096

size_t vfl_columns_before(const vfl_design *design, size_t party)
{
    size_t before = 0;

    for (size_t other = VFL_GUEST; other < party; other++)
        before += design->blocks[other].columns;
    return before;
}

size_t vfl_penalty_rows_before(const vfl_design *design, size_t host)
{
    size_t before = 0;

    for (size_t other = VFL_FIRST_HOST; other < host; other++)
        before += design->blocks[other].penalty_rows;
    return before;
}

bool vfl_design_is_open(const vfl_design *design)
{
    for (size_t host = VFL_FIRST_HOST; host < design->party->job->party_count; host++)
        if (design->blocks[host].closed)
            return false;
    return true;
}

bool vfl_design_subset(vfl_subset *out, const vfl_design *design, uint32_t part)
{
    const vfl_span all = {0, design->rows};

    *out = (vfl_subset){.part = part, .x = design->own.x};
    if (part == VFL_ALL_ROWS) {
        out->span = all;
    } else if (part == VFL_THE_SAMPLE) {
        out->x = design->own.x != NULL ? &design->sample.x : NULL;
        out->span.count = design->sample.rows;
        out->index = design->sample.index;
    } else if (part < design->batches) {
        out->span = vfl_span_part(all, part, design->batches);
    }
    return design->party != NULL && (part == VFL_NO_ROWS || out->span.count > 0);
}

vfl_status vfl_design_space_rows(vfl_subset *out, vfl_design *design, size_t count, vfl_error *err)
{
    *out = (vfl_subset){.part = VFL_SPACED_ROWS, .x = &design->spaced, .span = {0, count}};
    if (design->party->self == VFL_GUEST || design->spaced.rows == count)
        return VFL_OK;

    uint32_t *index = malloc(count * sizeof *index);
    if (index == NULL)
        return vfl_no_memory(err);
    for (size_t i = 0; i < count; i++)
        index[i] = (uint32_t)vfl_spaced_row(design, count, i);
    vfl_matrix_free(&design->spaced);
    const bool selected = vfl_indicators_select(&design->spaced, design->own.x, index, count);
    free(index);
    return selected ? VFL_OK : vfl_no_memory(err);
}

vfl_status vfl_mean_gram(double **out, vfl_arena *arena, const vfl_matrix *x, vfl_error *err)
{
    const size_t size = vfl_matrix_columns(x);
    vfl_dense *dense = NULL;

    *out = VFL_NEW(arena, double, (size * size));
    VFL_TRY(vfl_arena_check(arena, err));
    if (size == 0)
        return VFL_OK;
    VFL_TRY(vfl_dense_open(&dense, VFL_CPU, x, err));
    const vfl_status status = vfl_dense_gram(dense, *out, NULL, err);
    vfl_dense_close(dense);
    vfl_scale(*out, 1 / (double)x->rows, *out, size * size);
    return status;
}

vfl_status vfl_matrix_in_basis(vfl_matrix *out, const vfl_matrix *x, const double *map,
                               vfl_error *err)
{
    if (x->indicators != NULL)
        return vfl_indicators_map(out, x, map) ? VFL_OK : vfl_no_memory(err);

    const size_t size = vfl_matrix_columns(x);
    double *axes = malloc((size * size + 1) * sizeof *axes);
    vfl_dense *dense = NULL;

    *out = (vfl_matrix){.rows = x->rows, .dense_columns = size};
    out->dense = malloc((size * x->rows + 1) * sizeof *out->dense);
    vfl_prefer_huge_pages(out->dense, size * x->rows * sizeof *out->dense);
    vfl_status status = axes != NULL && out->dense != NULL ? vfl_dense_open(&dense, VFL_CPU, x, err)
                                                           : vfl_no_memory(err);
    if (status == VFL_OK && size > 0) {
        for (size_t at = 0; at < size * size; at++)
            axes[at] = map[at % size * size + at / size];
        status = vfl_dense_scores(dense, out->dense, axes, size, 0, x->rows, err);
    }
    vfl_dense_close(dense);
    free(axes);
    return status;
}

vfl_status vfl_design_gram(const double **out, vfl_design *design, vfl_error *err)
{
    if (design->gram == NULL)
        VFL_TRY(vfl_mean_gram(&design->gram, &design->arena, design->own.x, err));
    *out = design->gram;
    return VFL_OK;
}

/* A row's length is at most 2^(grade / NORM_STEPS). */
static void grade_rows(uint16_t *grades, const vfl_matrix *x)
{
    const double centres = vfl_dot(x->centre, x->centre, x->sparse_columns);

#pragma omp parallel for
    for (size_t first = 0; first < x->rows; first += BLOCK_ROWS) {
        const size_t count = vfl_min(BLOCK_ROWS, x->rows - first);
        double squares[BLOCK_ROWS] = {0};
        for (size_t j = 0; j < x->dense_columns; j++)
            for (size_t i = 0; i < count; i++)
                squares[i] += x->dense[j * x->rows + first + i] * x->dense[j * x->rows + first + i];
        for (size_t k = 0; k < x->sparse_columns; k++)
            for (size_t at = vfl_matrix_seek(x, k, first);
                 at < x->start[k + 1] && x->row[at] < first + count; at++)
                squares[x->row[at] - first] += x->value[at] * (x->value[at] - 2 * x->centre[k]);
        for (size_t i = 0; i < count; i++) {
            const double grade = ceil(NORM_STEPS / 2.0 * log2(fmax(squares[i] + centres, 1)));
            grades[first + i] = (uint16_t)fmin(grade, NORM_BINS - 1);
        }
    }
}

/* List the longest rows, in their own order, and declare the lengths. */
static void find_tail(vfl_design *design, uint32_t *tail, uint16_t *grades)
{
    vfl_block *block = &design->blocks[design->party->self];
    size_t counts[NORM_BINS] = {0}, grade = NORM_BINS - 1, room = design->tail_rows;

    grade_rows(grades, design->own.x);
    for (size_t i = 0; i < design->rows; i++)
        counts[grades[i]]++;
    while (counts[grade] == 0)
        grade--;
    block->longest = exp2((double)grade / NORM_STEPS);
    for (; counts[grade] <= room; grade--)
        room -= counts[grade];
    block->body = exp2((double)grade / NORM_STEPS);
    for (uint32_t i = 0; i < design->rows; i++) {
        const bool fills_room = grades[i] == grade && room > 0;
        room -= fills_room;
        if (grades[i] > grade || fills_room)
            *tail++ = i;
    }
}

static vfl_status make_extra_rows(vfl_design *design, vfl_arena *scratch, vfl_matrix *tail,
                                  vfl_error *err)
{
    const vfl_block *block = &design->blocks[design->party->self];
    const size_t columns = block->columns, rows = block->penalty_rows + design->tail_rows;
    uint32_t *index = VFL_NEW(scratch, uint32_t, design->tail_rows);
    uint16_t *grades = VFL_NEW(scratch, uint16_t, design->rows);
    double *values = VFL_NEW(scratch, double, (columns * design->tail_rows));
    vfl_matrix *extra = &design->extra;

    *extra = (vfl_matrix){.rows = rows, .dense_columns = columns};
    extra->dense = calloc(rows * columns + 1, sizeof *extra->dense);
    if (scratch->failed || extra->dense == NULL)
        return vfl_no_memory(err);
    find_tail(design, index, grades);
    if (!vfl_matrix_select(tail, design->own.x, index, design->tail_rows))
        return vfl_no_memory(err);
    vfl_matrix_expand(tail, values, 0, design->tail_rows);
    for (size_t j = 0; j < columns; j++)
        memcpy(extra->dense + j * rows + block->penalty_rows, values + j * design->tail_rows,
               design->tail_rows * sizeof *values);
    if (block->penalty_rows > 0)
        cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, (int)columns, (int)columns,
                    (int)columns, 1, design->own.basis, (int)columns, design->own.basis,
                    (int)columns, 0, extra->dense, (int)rows);
    vfl_matrix_quantise(extra);
    return VFL_OK;
}

static vfl_status describe_own(vfl_design *design, vfl_error *err)
{
    const vfl_columns *own = &design->own;
    vfl_block *block = &design->blocks[design->party->self];
    vfl_arena scratch = {0};
    vfl_matrix tail = {0};

    block->columns = vfl_matrix_columns(own->x);
    block->stored = own->x->dense_columns;
    block->closed = own->closed;
    if (own->closed && own->basis != NULL)
        block->penalty_rows = block->columns;
    if (design->party->self == VFL_GUEST) {
        block->stored = block->columns; /* which rows are in use is its secret */
        return VFL_OK;
    }
    block->marked = own->x->indicators != NULL;
    if (own->x->sparse_columns > 0)
        block->stored += own->x->start[own->x->sparse_columns] / design->rows;
    if (design->slot == VFL_FOR_STATISTICS)
        return VFL_OK;
    const vfl_status status = make_extra_rows(design, &scratch, &tail, err);
    vfl_matrix_free(&tail);
    vfl_arena_free(&scratch);
    return status;
}

static bool is_plausible(const vfl_block *block)
{
    return block->columns <= VFL_MAX_DESIGN_COLUMNS && block->stored <= block->columns &&
           block->closed <= 1 && block->marked <= 1 && block->body >= 0 &&
           block->longest >= block->body && isfinite(block->longest) &&
           (block->penalty_rows == 0 || (block->closed && block->penalty_rows == block->columns));
}

/* The guest gets every host's block, and tells the others all but the lengths. */
static vfl_status trade_blocks(vfl_design *design, vfl_error *err)
{
    vfl_party *party = design->party;
    const size_t parties = party->job->party_count;
    vfl_block told[VFL_MAX_PARTIES] = {0};

    VFL_TRY(vfl_gather_to(party, VFL_GUEST, "row-lengths", design->blocks, sizeof *told, err));
    for (size_t p = VFL_GUEST; p < parties; p++) {
        if (!is_plausible(&design->blocks[p]))
            return vfl_out_of_range(party, p, "row-lengths", err);
        told[p] = design->blocks[p];
        told[p].longest = told[p].body = 0;
    }
    const vfl_block own = told[party->self];
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "column-counts", told, parties,
                          sizeof *told, err));
    if (party->self == VFL_GUEST)
        return VFL_OK;
    for (size_t p = VFL_ARBITER; p < parties; p++) {
        const bool altered =
            p == party->self && (told[p].columns != own.columns || told[p].closed != own.closed ||
                                 told[p].penalty_rows != own.penalty_rows);
        if (!is_plausible(&told[p]) || altered)
            return vfl_out_of_range(party, VFL_GUEST, "column-counts", err);
        design->blocks[p] = told[p];
    }
    return VFL_OK;
}

static vfl_status prepare_scores(vfl_design *design, vfl_error *err)
{
    vfl_party *party = design->party;

    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        if (vfl_masked_columns_pay(design, host))
            VFL_TRY(vfl_masked_columns_open(&design->masked[host], design, host, err));
        else if (vfl_has_data(party))
            VFL_TRY(vfl_packed_rows_prepare(party, err));
    }
    return VFL_OK;
}

vfl_status vfl_design_open(vfl_design *design, vfl_party *party, vfl_columns own,
                           const vfl_request *request, vfl_error *err)
{
    const bool host = party->self >= VFL_FIRST_HOST;

    vfl_design_close(design);
    if (request->part == 0 || request->part > request->count ||
        (host && (own.x == NULL || own.x->rows != request->count)))
        return vfl_bad_request(party, err);
    *design = (vfl_design){.party = party,
                           .slot = (vfl_design_slot)request->design,
                           .own = own,
                           .rows = request->count,
                           .batches = request->part};
    if (design->rows >= LEAST_TAILED_ROWS)
        design->tail_rows = design->rows / TAIL_SHARE;
    if (own.x != NULL)
        VFL_TRY(describe_own(design, err));
    VFL_TRY(trade_blocks(design, err));
    if (request->options & VFL_WITH_SUMS)
        VFL_TRY(vfl_layout_open(design, request, err));
    return design->slot == VFL_FOR_STATISTICS ? VFL_OK : prepare_scores(design, err);
}

void vfl_design_close(vfl_design *design)
{
    vfl_layout_free(design->layout);
    for (size_t host = 0; host < VFL_MAX_PARTIES; host++)
        vfl_masked_columns_free(design->masked[host]);
    vfl_matrix_free(&design->extra);
    vfl_matrix_free(&design->sample.x);
    vfl_matrix_free(&design->spaced);
    vfl_arena_free(&design->arena);
    *design = (vfl_design){0};
}
