#include "fl/job/places.h"

#include "core/table/columns.h"
#include "core/table/dates.h"

#include <string.h>

/* By the group's column, or else by the first part of an id of several. */
static vfl_status number_groups(uint32_t *group, const vfl_table *table, vfl_rows joined,
                                vfl_error *err)
{
    const bool named = vfl_table_role(table, VFL_ROLE_GROUP) != NULL;
    const vfl_ids texts = vfl_table_texts(table, named ? VFL_ROLE_GROUP : VFL_ROLE_ID);
    vfl_dictionary seen = {0};
    vfl_status status = VFL_OK;

    for (size_t i = 0; i < joined.count && status == VFL_OK; i++) {
        char text[VFL_MAX_CELL_BYTES + 1];
        const char *cell = vfl_id_at(texts, joined.index[i]);
        *(char *)mempcpy(text, cell, vfl_min(vfl_id_prefix(cell, 1), VFL_MAX_CELL_BYTES)) = '\0';
        if (*text == '\0')
            status =
                vfl_fail(err, VFL_EINPUT, "%s, line %zu: the group \"%s\" is missing", table->path,
                         vfl_table_line(table, joined.index[i]), table->asked[VFL_ROLE_GROUP]);
        else if ((group[i] = vfl_dictionary_add(&seen, text)) == VFL_NO_CODE)
            status = vfl_no_memory(err);
    }
    vfl_dictionary_free(&seen);
    return status;
}

static vfl_status find_months(uint32_t *month, vfl_arena *arena, const vfl_job *job,
                              const vfl_table *table, vfl_rows joined, vfl_error *err)
{
    const uint32_t after = vfl_day_of_setting(job->validation.after);
    uint32_t *days = VFL_NEW(arena, uint32_t, table->rows);

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_table_days(days, table, err));
    for (size_t i = 0; i < joined.count; i++)
        month[i] = days[joined.index[i]] > after ? days[joined.index[i]] / 100 : 0;
    return VFL_OK;
}

vfl_status vfl_places_find(vfl_places *out, vfl_arena *arena, const vfl_job *job,
                           const vfl_table *table, vfl_rows joined, const bool *skip,
                           vfl_error *err)
{
    const vfl_column *weight = vfl_table_role(table, VFL_ROLE_WEIGHT);
    const bool dated = job->validation.after != NULL && !table->later;

    *out = (vfl_places){.grouped =
                            table->id_parts > 1 || vfl_table_role(table, VFL_ROLE_GROUP) != NULL};
    if (!out->grouped && weight == NULL && skip == NULL && !dated)
        return VFL_OK;
    out->group = VFL_NEW(arena, uint32_t, joined.count);
    out->month = dated ? VFL_NEW(arena, uint32_t, joined.count) : NULL;
    VFL_TRY(vfl_arena_check(arena, err));
    if (out->grouped)
        VFL_TRY(number_groups(out->group, table, joined, err));
    for (size_t i = 0; i < joined.count; i++)
        if ((skip != NULL && skip[i]) ||
            (weight != NULL && vfl_column_numbers(weight)[joined.index[i]] == 0))
            out->group[i] = VFL_LEFT_OUT;
    return dated ? find_months(out->month, arena, job, table, joined, err) : VFL_OK;
}

typedef struct {
    vfl_rows joined;
    vfl_places places;
    uint32_t *first, *next; /* a person's first row, and the next of the same person */
    size_t people;
} crowd;

static vfl_status gather(crowd *c, vfl_arena *arena, vfl_error *err)
{
    const size_t count = c->joined.count;
    uint32_t *last = VFL_NEW(arena, uint32_t, count); /* by group: 1 + its latest row */

    c->first = VFL_NEW(arena, uint32_t, count);
    c->next = VFL_NEW(arena, uint32_t, count);
    VFL_TRY(vfl_arena_check(arena, err));
    for (uint32_t i = 0; i < count; i++) {
        if (c->places.group[i] == VFL_LEFT_OUT)
            continue;
        const uint32_t group = c->places.grouped ? c->places.group[i] : i;
        *(last[group] > 0 ? &c->next[last[group] - 1] : &c->first[c->people++]) = i;
        last[group] = i + 1;
    }
    return VFL_OK;
}

/* The rows of the people whose first rows are listed: the later ones, or the others. */
static vfl_status expand(vfl_placed *out, vfl_arena *arena, const crowd *c, vfl_rows firsts,
                         bool later, vfl_error *err)
{
    const uint32_t *months = c->places.month;
    uint32_t *index = VFL_NEW(arena, uint32_t, c->joined.count),
             *group = VFL_NEW(arena, uint32_t, c->joined.count),
             *month = VFL_NEW(arena, uint32_t, c->joined.count);
    size_t count = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    for (uint32_t person = 0; person < firsts.count; person++) {
        uint32_t i = firsts.index[person];
        do {
            if (months == NULL || (months[i] > 0) == later) {
                index[count] = c->joined.index[i];
                month[count] = months != NULL ? months[i] : 0;
                group[count++] = person;
            }
        } while ((i = c->next[i]) > 0);
    }
    *out = (vfl_placed){
        {count, index}, c->places.grouped ? group : NULL, months != NULL && later ? month : NULL};
    return VFL_OK;
}

vfl_status vfl_places_split(vfl_placed *training, vfl_placed *held_out, vfl_arena *arena,
                            const vfl_job *job, vfl_rows joined, vfl_places places, vfl_error *err)
{
    const double fraction = training != NULL ? job->validation.fraction : 0;
    const bool shuffle =
        job->validation.folds > 0 || job->train.solver == VFL_SOLVER_MINIBATCH || places.grouped;
    crowd c = {joined, places, .people = 0};
    vfl_rows kept = joined, held = {0};

    if (places.group != NULL)
        VFL_TRY(gather(&c, arena, err));
    if (training != NULL)
        VFL_TRY(vfl_plan_rows(&kept, &held, arena,
                              places.group != NULL ? (vfl_rows){c.people, c.first} : joined,
                              fraction, shuffle, job->train.seed, err));
    else
        held = places.group != NULL ? (vfl_rows){c.people, c.first} : joined;
    *held_out = (vfl_placed){.rows = held};
    if (places.group != NULL)
        VFL_TRY(expand(held_out, arena, &c, places.month != NULL && fraction == 0 ? kept : held,
                       true, err));
    if (training == NULL)
        return VFL_OK;
    *training = (vfl_placed){.rows = kept};
    if (places.group != NULL)
        VFL_TRY(expand(training, arena, &c, kept, false, err));
    if (places.month != NULL && (training->rows.count == 0 || held_out->rows.count == 0))
        return vfl_fail(err, VFL_EINPUT, "validation.after leaves no row %s: none is dated %s %s",
                        training->rows.count == 0 ? "to train on" : "to validate on",
                        training->rows.count == 0 ? "up to" : "after", job->validation.after);
    if (training->rows.count == 0)
        return vfl_fail(err, VFL_EINPUT, "the guest's weight is 0 in every row");
    if (job->validation.folds > vfl_placed_people(*training, (vfl_span){0, training->rows.count}))
        return vfl_fail(err, VFL_EINPUT, "%zu rows are too few for this many validation.folds",
                        training->rows.count);
    return VFL_OK;
}

size_t vfl_placed_people(vfl_placed placed, vfl_span span)
{
    size_t people = 0;

    if (placed.group == NULL)
        return span.count;
    for (size_t i = span.first; i < span.first + span.count; i++)
        people += i == span.first || placed.group[i] != placed.group[i - 1];
    return people;
}

vfl_span vfl_placed_fold(vfl_placed placed, size_t fold, size_t folds)
{
    const vfl_span all = {0, placed.rows.count},
                   people =
                       vfl_span_part((vfl_span){0, vfl_placed_people(placed, all)}, fold, folds);
    vfl_span rows = {0, 0};

    if (placed.group == NULL)
        return people;
    for (size_t i = 0, person = 0; i < all.count; i++) {
        person += i > 0 && placed.group[i] != placed.group[i - 1];
        rows.first += person < people.first;
        rows.count += vfl_span_holds(people, person);
    }
    return rows;
}

static uint32_t month_after(vfl_placed placed, uint32_t month)
{
    uint32_t next = UINT32_MAX;

    for (size_t i = 0; i < placed.rows.count && placed.month != NULL; i++)
        next = placed.month[i] > month && placed.month[i] < next ? placed.month[i] : next;
    return next;
}

vfl_status vfl_placed_portions(vfl_portion **out, size_t *count, vfl_arena *arena,
                               vfl_placed placed, size_t blocks, vfl_error *err)
{
    uint32_t *index = VFL_NEW(arena, uint32_t, 2 * placed.rows.count), month = 0;

    *out = VFL_NEW(arena, vfl_portion, blocks + VFL_MAX_MONTHS);
    VFL_TRY(vfl_arena_check(arena, err));
    for (*count = 0; *count < blocks + VFL_MAX_MONTHS; ++*count) {
        vfl_portion *portion = &(*out)[*count];
        if (*count >= blocks && (month = month_after(placed, month)) == UINT32_MAX)
            break;
        *portion = (vfl_portion){month, {0, index}};
        for (uint32_t i = 0, person = 0; i < placed.rows.count; i++) {
            person += i > 0 && (placed.group == NULL || placed.group[i] != placed.group[i - 1]);
            if (*count >= blocks ? placed.month[i] == month : person % blocks == *count)
                index[portion->rows.count++] = i;
        }
        index += portion->rows.count;
    }
    return VFL_OK;
}
