#include "fl/data/slices.h"

#include "core/table/dates.h"

#define LEAST_BLOCKS 3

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
    vfl_slice *slices = VFL_NEW(&data->arena, vfl_slice, blocks + VFL_MAX_MONTHS);
    size_t p = 0;

    VFL_TRY(vfl_arena_check(&data->arena, err));
    for (; p < blocks; p++) {
        slices[p] = (vfl_slice){.rows = block_rows(index, grouped_rows, p, blocks)};
        index += slices[p].rows.count;
    }
    for (uint32_t month = month_after(grouped_rows, 0);
         month != UINT32_MAX && p < blocks + VFL_MAX_MONTHS;
         month = month_after(grouped_rows, month), p++) {
        slices[p] = (vfl_slice){.month = month, .rows = month_rows(index, grouped_rows, month)};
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

/* The held-out rows that are in no month with figures. `index` is room for every row. */
static vfl_rows rows_unshown(uint32_t *index, size_t rows, const vfl_slice *months, size_t count)
{
    size_t kept = 0;

    for (size_t i = 0; i < rows; i++)
        index[i] = 1;
    for (const vfl_slice *month = months; month < months + count; month++)
        for (size_t i = 0; i < month->rows.count && !month->withheld; i++)
            index[month->rows.index[i]] = 0;
    for (uint32_t i = 0; i < rows; i++)
        if (index[i] != 0)
            index[kept++] = i;
    return (vfl_rows){kept, index};
}

static void withhold_months(vfl_slice *months, size_t count, const vfl_dataset *guest,
                            uint32_t *scratch)
{
    for (size_t m = 0; m < count; m++)
        months[m].withheld = !is_enough(guest, months[m].rows);
    for (;;) {
        const vfl_rows rest = rows_unshown(scratch, guest->held_out_rows.rows.count, months, count);
        vfl_slice *smallest = NULL;
        for (vfl_slice *month = months; month < months + count; month++)
            if (!month->withheld && (smallest == NULL || month->rows.count < smallest->rows.count))
                smallest = month;
        if (smallest == NULL || rest.count == 0 || is_enough(guest, rest))
            return;
        smallest->withheld = true;
    }
}

vfl_status vfl_slices_choose(vfl_slice **out, size_t *count, vfl_dataset *guest, vfl_error *err)
{
    uint32_t *scratch = VFL_NEW(&guest->arena, uint32_t, guest->held_out_rows.rows.count);

    VFL_TRY(vfl_arena_check(&guest->arena, err));
    const size_t blocks = count_blocks(guest, scratch);
    VFL_TRY(list_slices(out, count, guest, blocks, err));
    if (vfl_job_hides_scores(guest->job))
        withhold_months(*out + blocks, *count - blocks, guest, scratch);
    for (const vfl_slice *month = *out + blocks; month < *out + *count; month++)
        if (month->withheld)
            vfl_note(guest->notes,
                     "%s gets no figures, so that none can be worked out for fewer than %d people",
                     vfl_month_named(month->month).text, VFL_LEAST_PEOPLE);
    return VFL_OK;
}
