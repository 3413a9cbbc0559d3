#include "fl/data/slices.h"

#include "core/privacy/differencing.h"
#include "core/table/cell.h"
#include "core/table/dates.h"

#include <stdlib.h>

#define LEAST_BLOCKS 3

_Static_assert(VFL_MAX_MONTHS + VFL_MAX_SEGMENTS <= VFL_MAX_SETS, "each slice is a set");
_Static_assert(1 + VFL_MAX_SEGMENT_COLUMNS <= VFL_MAX_DIVISIONS, "in a division");

vfl_status vfl_check_validation_file(const vfl_job *job, size_t party, bool guest_has_one,
                                     vfl_error *err)
{
    if (guest_has_one || job->parties[party].validation == NULL)
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT,
                    "%s has a \"validation\" file, but the guest, who has the labels, has none",
                    job->parties[party].name);
}

static vfl_crowd crowd_of(const vfl_dataset *guest, vfl_rows rows)
{
    return vfl_crowd_of(guest->validation.target.weight, guest->held_out_rows.group, rows);
}

static bool has_hosts(const vfl_dataset *guest)
{
    return guest->job->party_count > VFL_FIRST_HOST;
}

vfl_status vfl_check_held_out_weights(const vfl_dataset *guest, vfl_error *err)
{
    const vfl_crowd crowd = crowd_of(guest, (vfl_rows){guest->validation.target.rows, NULL});

    if (crowd.people == 0 || !vfl_job_hides_scores(guest->job) || vfl_crowd_is_enough(crowd))
        return VFL_OK;
    return vfl_fail(
        err, VFL_EINPUT,
        "the validation rows are of %zu people, but so uneven in weight that they count "
        "as %.1f, and a figure over fewer than %d would give their scores away. "
        "Validate on more people, or on none",
        crowd.people, crowd.effective, VFL_LEAST_PEOPLE);
}

/* People are dealt to the blocks in turn. `index` is room for every row. */
static vfl_rows block_rows(uint32_t *index, vfl_grouped_rows grouped_rows, size_t block,
                           size_t blocks)
{
    size_t count = 0, turn = 0;

    for (uint32_t i = 0; i < grouped_rows.rows.count; i++) {
        const bool next = i > 0 && (grouped_rows.group == NULL ||
                                    grouped_rows.group[i] != grouped_rows.group[i - 1]);
        if (next && ++turn == blocks)
            turn = 0;
        if (turn == block)
            index[count++] = i;
    }
    return (vfl_rows){count, index};
}

static vfl_rows month_rows(uint32_t *index, vfl_grouped_rows grouped_rows, uint32_t month)
{
    size_t count = 0;

    for (uint32_t i = 0; i < grouped_rows.rows.count; i++)
        if (grouped_rows.place[i].month == month)
            index[count++] = i;
    return (vfl_rows){count, index};
}

static uint32_t month_after(vfl_grouped_rows grouped_rows, uint32_t month)
{
    uint32_t next = UINT32_MAX;

    for (size_t i = 0; i < grouped_rows.rows.count && grouped_rows.place != NULL; i++)
        if (grouped_rows.place[i].month > month && grouped_rows.place[i].month < next)
            next = grouped_rows.place[i].month;
    return next;
}

static vfl_status list_slices(vfl_slice **out, size_t *count, vfl_dataset *data, size_t blocks,
                              vfl_error *err)
{
    const vfl_grouped_rows grouped_rows = data->held_out_rows;
    uint32_t *index = VFL_NEW(&data->arena, uint32_t, 2 * grouped_rows.rows.count);
    vfl_slice *slices =
        VFL_NEW(&data->arena, vfl_slice, blocks + VFL_MAX_MONTHS + VFL_MAX_SEGMENTS);
    size_t p = 0;

    VFL_TRY(vfl_arena_check(&data->arena, err));
    for (; p < blocks; p++) {
        slices[p] =
            (vfl_slice){.division = VFL_BLOCKS, .rows = block_rows(index, grouped_rows, p, blocks)};
        index += slices[p].rows.count;
    }
    for (uint32_t month = month_after(grouped_rows, 0);
         month != UINT32_MAX && p < blocks + VFL_MAX_MONTHS;
         month = month_after(grouped_rows, month), p++) {
        slices[p] = (vfl_slice){
            .division = VFL_MONTHS, .month = month, .rows = month_rows(index, grouped_rows, month)};
        index += slices[p].rows.count;
    }
    *out = slices;
    *count = p;
    return VFL_OK;
}

static bool is_enough(const vfl_dataset *guest, vfl_rows rows)
{
    return vfl_crowd_is_enough(crowd_of(guest, rows));
}

static size_t count_blocks(const vfl_dataset *guest, uint32_t *scratch)
{
    const vfl_grouped_rows grouped_rows = guest->held_out_rows;
    const size_t people = vfl_count_people(grouped_rows, (vfl_span){0, grouped_rows.rows.count});

    if (!has_hosts(guest) || guest->labels.family == VFL_BINOMIAL)
        return 0;
    for (size_t blocks = vfl_min(people / VFL_LEAST_PEOPLE, VFL_MAX_SLICE_BLOCKS);
         blocks >= LEAST_BLOCKS; blocks--) {
        size_t block = 0;
        while (block < blocks && is_enough(guest, block_rows(scratch, grouped_rows, block, blocks)))
            block++;
        if (block == blocks)
            return blocks;
    }
    return 0;
}

/* Whether the figures of these slices leave every group that they reach of enough people. */
static vfl_status are_safe(bool *out, vfl_slices slices, const vfl_dataset *guest, vfl_error *err)
{
    const size_t rows = guest->held_out_rows.rows.count;
    uint64_t *sets = calloc(rows, sizeof *sets);

    if (sets == NULL)
        return vfl_no_memory(err);
    for (size_t p = 0; p < slices.count; p++) {
        const vfl_slice *slice = &slices.items[p];
        for (size_t i = 0; i < slice->rows.count && !slice->withheld; i++)
            sets[slice->rows.index[i]] |= (uint64_t)(p + 1) << 8 * (slice->division - VFL_MONTHS);
    }
    const vfl_status status =
        vfl_survives_differencing(out,
                                  &(vfl_row_sets){.rows = rows,
                                                  .sets_of_row = sets,
                                                  .sets = slices.count,
                                                  .weight = guest->validation.target.weight,
                                                  .group = guest->held_out_rows.group},
                                  err);
    free(sets);
    return status;
}

/* The slices from `first` on are of one division, and those before it are safe already. */
static vfl_status withhold_until_safe(vfl_slices slices, size_t first, const vfl_dataset *guest,
                                      vfl_error *err)
{
    for (;;) {
        vfl_slice *smallest = NULL;
        bool safe = false;
        for (vfl_slice *one = slices.items + first; one < slices.items + slices.count; one++)
            if (!one->withheld && (smallest == NULL || one->rows.count < smallest->rows.count))
                smallest = one;
        if (smallest == NULL)
            return VFL_OK;
        VFL_TRY(are_safe(&safe, slices, guest, err));
        if (safe)
            return VFL_OK;
        smallest->withheld = true;
    }
}

static void note_withheld(const vfl_slice *slices, size_t count, vfl_notes *notes)
{
    vfl_listing levels = {0};

    for (const vfl_slice *one = slices; one < slices + count; one++) {
        if (one->withheld && one->division == VFL_MONTHS)
            vfl_note(notes,
                     "%s gets no figures, so that none can be worked out for fewer than %d people",
                     vfl_month_named(one->month).text, VFL_LEAST_PEOPLE);
        else if (one->withheld)
            vfl_listing_add(&levels, one->level, 0);
    }
    if (levels.count > 0)
        vfl_note(notes,
                 "these segments of \"%s\" get no figures, so that none can be worked out for "
                 "fewer than %d people: %s",
                 vfl_excerpt_of(slices->column).text, VFL_LEAST_PEOPLE, levels.text);
}

/* The slices are the months and the segments. Each division yields to those before it. */
static vfl_status withhold(vfl_slices slices, const vfl_dataset *guest, vfl_error *err)
{
    const bool hidden = vfl_job_hides_scores(guest->job);

    for (size_t first = 0, end = 0; first < slices.count; first = end) {
        const size_t division = slices.items[first].division;
        for (; end < slices.count && slices.items[end].division == division; end++)
            slices.items[end].withheld =
                (hidden || division != VFL_MONTHS) && !is_enough(guest, slices.items[end].rows);
        if (hidden)
            VFL_TRY(withhold_until_safe((vfl_slices){end, slices.items}, first, guest, err));
        note_withheld(slices.items + first, end - first, guest->notes);
    }
    return VFL_OK;
}

vfl_status vfl_slices_choose(vfl_run_record *record, vfl_dataset *guest, vfl_error *err)
{
    uint32_t *scratch = VFL_NEW(&guest->arena, uint32_t, guest->held_out_rows.rows.count);
    vfl_slice *slices = NULL;
    size_t count = 0;

    VFL_TRY(vfl_arena_check(&guest->arena, err));
    const size_t blocks = count_blocks(guest, scratch);
    VFL_TRY(list_slices(&slices, &count, guest, blocks, err));
    for (size_t s = 0; s < record->segments.count; s++)
        slices[count++] = record->segments.items[s];
    record->slices = slices;
    record->slice_count = count;
    return withhold((vfl_slices){count - blocks, slices + blocks}, guest, err);
}
