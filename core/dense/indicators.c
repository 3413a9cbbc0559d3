#include "core/dense/indicators.h"

#include "core/base/arena.h"
#include "core/base/huge_pages.h"
#include "core/dense/blas.h"
#include "core/dense/sparse.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#define MOST_COLUMNS 1000
#define EFFECT_COST 26  /* of applying an effect under encryption, in stored cells */
#define ROWS_A_COLUMN 8 /* with fewer, applying the effects costs more than the marks save */
#define BAND_ROWS 256
#define PARALLEL 20000 /* rows */
#define NONE SIZE_MAX

/* The rows in which a column stores its value. */
typedef struct {
    double value;
    uint64_t *rows; /* a bit for each */
    size_t count;
    size_t inner; /* a neighbour whose rows are some of these, or NONE */
} flag;

/* False if the column stores two values other than 0. */
static bool read_flag(flag *out, const vfl_matrix *x, size_t j)
{
    const bool dense = j < x->dense_columns;
    const size_t first = dense ? 0 : x->start[j - x->dense_columns];
    const size_t end = dense ? x->rows : x->start[j - x->dense_columns + 1];
    const double *values = dense ? x->dense + j * x->rows : x->value;

    for (size_t at = first; at < end; at++) {
        const size_t row = dense ? at : x->row[at];
        if (values[at] == 0)
            continue;
        if (out->count++ > 0 && values[at] != out->value)
            return false;
        out->value = values[at];
        out->rows[row / 64] |= UINT64_C(1) << row % 64;
    }
    return true;
}

static bool holds(const flag *outer, const flag *inner, size_t words)
{
    bool within = inner->count > 0 && inner->count < outer->count;

    for (size_t word = 0; word < words && within; word++)
        within = (inner->rows[word] & ~outer->rows[word]) == 0;
    return within;
}

/* The larger neighbour that column j holds. */
static size_t find_inner(const flag *flags, size_t columns, size_t j, size_t words)
{
    const bool left = j > 0 && holds(&flags[j], &flags[j - 1], words);
    const bool right = j + 1 < columns && holds(&flags[j], &flags[j + 1], words);

    if (left && (!right || flags[j - 1].count > flags[j + 1].count))
        return j - 1;
    return right ? j + 1 : NONE;
}

/* With room for `stored` marks, whose places and rows are still to be written. */
static vfl_indicators *attach(vfl_matrix *x, size_t stored)
{
    const size_t columns = vfl_matrix_columns(x);
    vfl_indicators *out = x->indicators = malloc(sizeof *out);

    if (out == NULL)
        return NULL;
    *out = (vfl_indicators){.marks = {.rows = x->rows,
                                      .sparse_columns = columns + 1,
                                      .start = calloc(columns + 2, sizeof *out->marks.start),
                                      .row = malloc(stored * sizeof *out->marks.row),
                                      .value = malloc(stored * sizeof *out->marks.value),
                                      .centre = calloc(columns + 1, sizeof *out->marks.centre)},
                            .effects = calloc((columns + 1) * columns, sizeof *out->effects)};
    const vfl_matrix *marks = &out->marks;
    if (marks->start == NULL || marks->row == NULL || marks->value == NULL ||
        marks->centre == NULL || out->effects == NULL)
        return NULL;
    vfl_prefer_huge_pages(marks->value, stored * sizeof *marks->value);
#pragma omp parallel for if (x->rows > PARALLEL)
    for (size_t at = 0; at < stored; at++)
        marks->value[at] = VFL_MARK;
    return out;
}

static size_t marked_rows(const flag *flags, size_t j)
{
    return flags[j].count - (flags[j].inner != NONE ? flags[flags[j].inner].count : 0);
}

static void write_marks(const vfl_matrix *marks, const flag *flags, size_t words)
{
    const size_t columns = marks->sparse_columns - 1;

    for (size_t j = 0; j <= columns; j++)
        marks->start[j + 1] = marks->start[j] + (j < columns ? marked_rows(flags, j) : marks->rows);
#pragma omp parallel for schedule(dynamic) if (marks->rows > PARALLEL)
    for (size_t j = 0; j < columns; j++) {
        const uint64_t *inner = flags[j].inner != NONE ? flags[flags[j].inner].rows : NULL;
        uint32_t *row = marks->row + marks->start[j];
        for (size_t word = 0; word < words; word++)
            for (uint64_t bits = flags[j].rows[word] & ~(inner != NULL ? inner[word] : 0);
                 bits != 0; bits &= bits - 1)
                *row++ = (uint32_t)(64 * word) + (uint32_t)__builtin_ctzll(bits);
    }
    for (size_t i = 0; i < marks->rows; i++)
        marks->row[marks->start[columns] + i] = (uint32_t)i;
}

static void write_effects(double *effects, const vfl_matrix *x, const flag *flags)
{
    const size_t columns = vfl_matrix_columns(x);

    for (size_t j = 0; j < columns; j++) {
        for (size_t mark = j; mark != NONE; mark = flags[mark].inner)
            effects[mark * columns + j] = flags[j].value;
        if (j >= x->dense_columns)
            effects[columns * columns + j] = -x->centre[j - x->dense_columns];
    }
}

static bool find_with(vfl_matrix *x, vfl_arena *arena)
{
    const size_t columns = vfl_matrix_columns(x), words = vfl_ceil_div(x->rows, 64);
    flag *flags = VFL_NEW(arena, flag, columns);
    uint64_t *bits = VFL_NEW(arena, uint64_t, (columns * words));
    size_t stored = x->rows;
    bool are_flags = true;

    if (arena->failed)
        return false;
#pragma omp parallel for schedule(dynamic) reduction(&& : are_flags) if (x->rows > PARALLEL)
    for (size_t j = 0; j < columns; j++) {
        flags[j].rows = bits + j * words;
        are_flags = are_flags && read_flag(&flags[j], x, j);
    }
    for (size_t j = 0; j < columns && are_flags; j++) {
        flags[j].inner = find_inner(flags, columns, j, words);
        stored += marked_rows(flags, j);
    }
    if (!are_flags || 2 * stored > columns * x->rows)
        return true;
    const vfl_indicators *found = attach(x, stored);
    if (found == NULL)
        return false;
    write_marks(&found->marks, flags, words);
    write_effects(found->effects, x, flags);
    return true;
}

bool vfl_indicators_find(vfl_matrix *x)
{
    const size_t columns = vfl_matrix_columns(x);
    vfl_arena arena = {0};

    if (x->indicators != NULL || x->sparse_columns == 0 || columns > MOST_COLUMNS ||
        x->start[x->sparse_columns] < EFFECT_COST * columns * columns)
        return true;
    const bool ok = find_with(x, &arena);
    vfl_arena_free(&arena);
    return ok;
}

const vfl_indicators *vfl_indicators_for(const vfl_matrix *x, size_t rows)
{
    return rows >= ROWS_A_COLUMN * vfl_matrix_columns(x) ? x->indicators : NULL;
}

bool vfl_indicators_select(vfl_matrix *out, const vfl_matrix *x, const uint32_t *rows, size_t count)
{
    const size_t columns = vfl_matrix_columns(x), bytes = (columns + 1) * columns * sizeof(double);
    const bool selected = vfl_matrix_select(out, x, rows, count);

    if (!selected || x->indicators == NULL)
        return selected;
    vfl_indicators *some = out->indicators = calloc(1, sizeof *some);
    if (some == NULL || (some->effects = malloc(bytes)) == NULL)
        return false;
    memcpy(some->effects, x->indicators->effects, bytes);
    return vfl_matrix_select(&some->marks, &x->indicators->marks, rows, count);
}

/* A band of rows is added up row after row in `room`, and then turned. */
static void fill_band(const vfl_matrix *x, double *room, size_t first)
{
    const vfl_matrix *marks = &x->indicators->marks;
    const size_t columns = x->dense_columns, count = vfl_min(BAND_ROWS, x->rows - first);

    memset(room, 0, count * columns * sizeof *room);
    for (size_t mark = 0; mark <= columns; mark++) {
        const double *effect = x->indicators->effects + mark * columns;
        for (size_t at = vfl_matrix_seek(marks, mark, first);
             at < marks->start[mark + 1] && marks->row[at] < first + count; at++) {
            double *row = room + (marks->row[at] - first) * columns;
#pragma omp simd
            for (size_t j = 0; j < columns; j++)
                row[j] += effect[j];
        }
    }
    for (size_t j = 0; j < columns; j++)
        for (size_t i = 0; i < count; i++)
            x->dense[j * x->rows + first + i] = room[i * columns + j];
}

static bool fill_cells(vfl_matrix *x)
{
    const size_t band = BAND_ROWS * x->dense_columns,
                 bytes = x->rows * x->dense_columns * sizeof(double);
    double *rooms = malloc((size_t)omp_get_max_threads() * band * sizeof *rooms);
    const bool ok = rooms != NULL && (x->dense = malloc(bytes)) != NULL;

    vfl_prefer_huge_pages(x->dense, bytes);
#pragma omp parallel for if (x->rows > PARALLEL)
    for (size_t first = 0; first < (ok ? x->rows : 0); first += BAND_ROWS)
        fill_band(x, rooms + (size_t)omp_get_thread_num() * band, first);
    free(rooms);
    return ok;
}

bool vfl_indicators_map(vfl_matrix *out, const vfl_matrix *x, const double *map)
{
    const vfl_matrix *marks = &x->indicators->marks;
    const size_t columns = vfl_matrix_columns(x), stored = marks->start[columns + 1];
    const int size = (int)columns;

    *out = (vfl_matrix){.rows = x->rows, .dense_columns = columns};
    const vfl_indicators *mapped = attach(out, stored);
    if (mapped == NULL)
        return false;
    memcpy(mapped->marks.start, marks->start, (columns + 2) * sizeof *marks->start);
    memcpy(mapped->marks.row, marks->row, stored * sizeof *marks->row);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, size + 1, size, size, 1,
                x->indicators->effects, size, map, size, 0, mapped->effects, size);
    vfl_matrix_quantise(
        &(vfl_matrix){.rows = columns + 1, .dense_columns = columns, .dense = mapped->effects});
    return fill_cells(out);
}

vfl_status vfl_indicators_gram(double *gram, const vfl_matrix *x, const double *weights,
                               vfl_error *err)
{
    const vfl_matrix *marks = &x->indicators->marks;
    const size_t count = marks->sparse_columns;
    const int size = (int)count - 1;
    const double *effects = x->indicators->effects;
    vfl_arena arena = {0};
    double *square = VFL_NEW(&arena, double, (count * count));
    double *half = VFL_NEW(&arena, double, (count * count));
    vfl_sparse sparse;
    const vfl_status status = vfl_sparse_index(&sparse, &arena, marks, err);

    if (status == VFL_OK) {
        vfl_sparse_gram(&sparse, square, weights);
        vfl_mirror_lower(square, count);
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, size + 1, size, size + 1,
                    1 / VFL_MARK, square, size + 1, effects, size, 0, half, size);
        cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, size, size, size + 1, 1 / VFL_MARK,
                    effects, size, half, size, 0, gram, size);
        vfl_mirror_lower(gram, count - 1);
    }
    vfl_arena_free(&arena);
    return status;
}
