#include "core/privacy/tags.h"

#include <math.h>
#include <stdlib.h>

#define SIZES_AN_OCTAVE 4

enum {
    BY_CLASS,
    BY_VIEW,
    BY_SEGMENT, /* and a step for each further column */
    BY_LABEL = BY_SEGMENT + VFL_MAX_SEGMENT_COLUMNS,
    BY_WEIGHT,
    STEPS
};

typedef struct {
    int32_t key; /* at the current step */
    uint32_t row;
} keyed;

typedef struct {
    const vfl_tag_request *request;
    vfl_tagging *out;
    size_t *seen,
        count; /* by person: the number of the last count that had them; and that number */
    bool classes_merged;
} tagger;

static double weight_of(const vfl_target *target, size_t row)
{
    return target->weight != NULL ? target->weight[row] : 1;
}

static int32_t size_of(double value)
{
    return value > 0 ? (int32_t)rint(SIZES_AN_OCTAVE * log2(value)) : INT32_MIN;
}

static int32_t key_of(const vfl_tag_request *request, size_t step, size_t row)
{
    const double y = request->target.y[row];

    if (step == BY_CLASS)
        return request->classes && y > 0;
    if (step == BY_VIEW)
        return request->view[row];
    if (step < BY_LABEL)
        return request->segments[(step - BY_SEGMENT) * request->target.rows + row];
    return size_of(step == BY_LABEL ? y : weight_of(&request->target, row));
}

static int compare_keys(const void *left, const void *right)
{
    const keyed *a = left, *b = right;

    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

/* How many of the rows it takes to reach enough people, from the first or from the last. It is more
 * than `count` if they all fall short. */
static size_t rows_needed(tagger *t, const keyed *rows, size_t count, bool backwards)
{
    size_t people = 0;

    t->count++;
    for (size_t i = 0; i < count; i++) {
        size_t *seen = &t->seen[t->request->person[rows[backwards ? count - 1 - i : i].row]];
        people += *seen != t->count;
        *seen = t->count;
        if (people >= t->request->least_people)
            return i + 1;
    }
    return count + 1;
}

static void add_tag(tagger *t, const keyed *rows, size_t count)
{
    const vfl_tag_request *request = t->request;
    double weight = 0, total = 0;

    for (const keyed *one = rows; one < rows + count; one++) {
        weight += weight_of(&request->target, one->row);
        total += weight_of(&request->target, one->row) * request->target.y[one->row];
        t->out->of_row[one->row] = (uint32_t)t->out->count;
    }
    t->out->tags[t->out->count++] = (vfl_tag){
        .y = total / weight, .weight = weight / (double)count, .view = request->view[rows->row]};
}

/* The rows are sorted by their keys, which are not all one. */
static void note_merger(tagger *t, size_t step, const keyed *rows, size_t count)
{
    t->classes_merged |= step == BY_CLASS;
    for (size_t i = 0; i < count && step == BY_VIEW; i++)
        t->out->lost[rows[i].key] |= rows[i].key >= VFL_FIRST_SLICE;
}

/* The rows are of enough people. */
static void divide(tagger *t, size_t step, keyed *rows, size_t count) // NOLINT(misc-no-recursion)
{
    if (step == BY_SEGMENT + t->request->segment_columns)
        step = BY_LABEL;
    if (step == STEPS) {
        add_tag(t, rows, count);
        return;
    }
    for (size_t i = 0; i < count; i++)
        rows[i].key = key_of(t->request, step, rows[i].row);
    qsort(rows, count, sizeof *rows, compare_keys);

    const size_t last_cut = count - rows_needed(t, rows, count, true);
    for (size_t first = 0, end = 0; first < count; first = end) {
        end = first + rows_needed(t, rows + first, count - first, false);
        while (end < count && rows[end].key == rows[end - 1].key)
            end++;
        if (end > last_cut)
            end = count;
        if (rows[first].key != rows[end - 1].key)
            note_merger(t, step, rows + first, end - first);
        divide(t, step + 1, rows + first, end - first);
    }
}

vfl_status vfl_tag_rows(vfl_tagging *out, vfl_arena *arena, const vfl_tag_request *request,
                        vfl_error *err)
{
    const vfl_target *target = &request->target;
    keyed *rows = VFL_NEW(arena, keyed, target->rows);
    tagger t = {.request = request, .out = out, .seen = VFL_NEW(arena, size_t, target->rows)};
    size_t count = 0;

    *out = (vfl_tagging){.count = 1,
                         .tags = VFL_NEW(arena, vfl_tag, target->rows + 1),
                         .of_row = VFL_NEW(arena, uint32_t, target->rows)};
    VFL_TRY(vfl_arena_check(arena, err));
    out->tags->y = NAN;
    for (uint32_t row = 0; row < target->rows; row++)
        if (!isnan(target->y[row]) && weight_of(target, row) > 0)
            rows[count++].row = row;
    const bool enough = rows_needed(&t, rows, count, false) <= count;
    if (enough)
        divide(&t, BY_CLASS, rows, count);
    if (enough && !t.classes_merged)
        return VFL_OK;

    out->count = 1;
    for (size_t row = 0; row < target->rows; row++)
        out->of_row[row] = 0;
    for (size_t view = 0; view < VFL_MAX_VIEWS; view++)
        out->lost[view] = true;
    return VFL_OK;
}
