#include "fl/job/row_groups.h"

#include "core/table/columns.h"
#include "core/table/dates.h"

#include <math.h>
#include <sodium.h>
#include <string.h>

/* People are named by the group's column, or else by the first part of the id. */
static vfl_ids people_of(const vfl_table *table)
{
    return vfl_table_role(table, VFL_ROLE_GROUP) != NULL ? vfl_table_texts(table, VFL_ROLE_GROUP)
                                                         : vfl_table_ids(table);
}

static bool is_grouped(const vfl_table *table)
{
    return table->id_parts > 1 || vfl_table_role(table, VFL_ROLE_GROUP) != NULL;
}

static vfl_status number_groups(uint32_t *group, const vfl_table *table, vfl_rows joined,
                                vfl_error *err)
{
    const vfl_ids texts = people_of(table);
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

/* SipHash-2-4 of the name, keyed by the seed, puts a person at a point from 0 to 1. The top
 * validation.fraction of that range is held out, and the folds share the rest equally. */
static uint32_t fold_of(const vfl_job *job, const void *name, size_t length)
{
    const uint64_t key[crypto_shorthash_KEYBYTES / sizeof(uint64_t)] = {job->train.seed};
    uint64_t hash = 0;

    crypto_shorthash((uint8_t *)&hash, name, length, (const uint8_t *)key);
    const double point = ldexp((double)(hash >> 11), -53) / (1 - job->validation.fraction);
    return point < 1 ? (uint32_t)(point * (double)vfl_fold_count(job)) : VFL_HELD_OUT;
}

static void find_folds(uint32_t *fold, const vfl_job *job, const vfl_table *table, vfl_rows joined)
{
    const vfl_ids people = people_of(table);

#pragma omp parallel for if (joined.count > 100000)
    for (size_t i = 0; i < joined.count; i++) {
        const char *name = vfl_id_at(people, joined.index[i]);
        fold[i] = fold_of(job, name, vfl_id_prefix(name, 1));
    }
}

static bool asks_for_folds(const vfl_job *job)
{
    return job->validation.fraction > 0 || job->validation.folds > 0;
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

vfl_status vfl_row_groups_find(vfl_row_groups *out, vfl_arena *arena, const vfl_job *job,
                               const vfl_table *table, vfl_rows joined, const bool *skip,
                               vfl_error *err)
{
    const vfl_column *weight = vfl_table_role(table, VFL_ROLE_WEIGHT);
    const bool dated = job->validation.after != NULL && !table->later;

    *out = (vfl_row_groups){.grouped = is_grouped(table)};
    if (!table->later && (asks_for_folds(job) || (dated && out->grouped))) {
        out->fold = VFL_NEW(arena, uint32_t, joined.count);
        VFL_TRY(vfl_arena_check(arena, err));
        find_folds(out->fold, job, table, joined);
    }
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
    vfl_row_groups row_groups;
    uint32_t *first, *next; /* a person's first row, and the next of the same person, or 0 */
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
        if (c->row_groups.group != NULL && c->row_groups.group[i] == VFL_LEFT_OUT)
            continue;
        const uint32_t group =
            c->row_groups.group != NULL && c->row_groups.grouped ? c->row_groups.group[i] : i;
        *(last[group] > 0 ? &c->next[last[group] - 1] : &c->first[c->people++]) = i;
        last[group] = i + 1;
    }
    return VFL_OK;
}

/* Sort the people, given by their first rows, by fold, and take out those who are held out. */
static vfl_status sort_by_fold(vfl_rows *people, vfl_rows *held, vfl_arena *arena,
                               const uint32_t *fold, size_t folds, vfl_error *err)
{
    uint32_t *sorted = VFL_NEW(arena, uint32_t, people->count);
    size_t *next = VFL_NEW(arena, size_t, folds + 2); /* the held out come last */

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < people->count; i++)
        next[vfl_min(fold[people->index[i]], folds) + 1]++;
    for (size_t k = 0; k < folds; k++)
        next[k + 1] += next[k];
    const size_t kept = next[folds];
    for (size_t i = 0; i < people->count; i++)
        sorted[next[vfl_min(fold[people->index[i]], folds)]++] = people->index[i];
    *held = (vfl_rows){people->count - kept, sorted + kept};
    *people = (vfl_rows){kept, sorted};
    return VFL_OK;
}

/* The rows of the people whose first rows are listed: the later ones, or the others. */
static vfl_status expand(vfl_grouped_rows *out, vfl_arena *arena, const crowd *c, vfl_rows firsts,
                         bool later, vfl_error *err)
{
    const uint32_t *months = c->row_groups.month, *folds = c->row_groups.fold;
    uint32_t *index = VFL_NEW(arena, uint32_t, c->joined.count),
             *group = VFL_NEW(arena, uint32_t, c->joined.count);
    vfl_month_and_fold *place = VFL_NEW(arena, vfl_month_and_fold, c->joined.count);
    size_t count = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    for (uint32_t person = 0; person < firsts.count; person++) {
        const uint32_t fold = folds != NULL ? folds[firsts.index[person]] : 0;
        uint32_t i = firsts.index[person];
        do {
            if (months == NULL || (months[i] > 0) == later) {
                index[count] = c->joined.index[i];
                place[count] = (vfl_month_and_fold){months != NULL ? months[i] : 0, fold};
                group[count++] = person;
            }
        } while ((i = c->next[i]) > 0);
    }
    *out = (vfl_grouped_rows){{count, index}, c->row_groups.grouped ? group : NULL, place};
    return VFL_OK;
}

/* A host that checks its file alone hears of no folds, and draws some of the same sizes. */
static vfl_status guess_folds(crowd *c, vfl_arena *arena, const vfl_job *job, vfl_error *err)
{
    c->row_groups.fold = VFL_NEW(arena, uint32_t, c->joined.count);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < c->joined.count; i++)
        c->row_groups.fold[i] = fold_of(job, &i, sizeof i);
    return VFL_OK;
}

vfl_status vfl_row_groups_divide(vfl_grouped_rows *training, vfl_grouped_rows *held_out,
                                 vfl_arena *arena, const vfl_job *job, vfl_rows joined,
                                 vfl_row_groups row_groups, vfl_error *err)
{
    const bool shuffle = job->train.solver == VFL_SOLVER_MINIBATCH || row_groups.grouped;
    crowd c = {joined, row_groups, .people = 0};
    vfl_rows kept = {0}, held = {0};

    if (training != NULL && row_groups.group == NULL && !asks_for_folds(job) && !shuffle) {
        *training = (vfl_grouped_rows){.rows = joined};
        *held_out = (vfl_grouped_rows){0};
        return VFL_OK;
    }
    VFL_TRY(gather(&c, arena, err));
    const vfl_rows everyone = {c.people, c.first};
    if (training == NULL)
        return expand(held_out, arena, &c, everyone, true, err);
    kept = everyone;
    if (shuffle)
        VFL_TRY(vfl_rows_shuffle(&kept, arena, job->train.seed, err));
    if (row_groups.fold == NULL && asks_for_folds(job))
        VFL_TRY(guess_folds(&c, arena, job, err));
    if (c.row_groups.fold != NULL)
        VFL_TRY(sort_by_fold(&kept, &held, arena, c.row_groups.fold, vfl_fold_count(job), err));
    if (row_groups.month != NULL && job->validation.fraction == 0)
        held = kept;
    VFL_TRY(expand(held_out, arena, &c, held, true, err));
    return expand(training, arena, &c, kept, false, err);
}

vfl_status vfl_row_groups_everyone(vfl_grouped_rows *out, vfl_arena *arena, const vfl_job *job,
                                   const vfl_table *table, vfl_rows joined, vfl_error *err)
{
    const vfl_job undivided = {.train = job->train};
    vfl_row_groups row_groups = {.grouped = is_grouped(table)};
    vfl_grouped_rows none;

    if (row_groups.grouped) {
        row_groups.group = VFL_NEW(arena, uint32_t, joined.count);
        VFL_TRY(vfl_arena_check(arena, err));
        VFL_TRY(number_groups(row_groups.group, table, joined, err));
    }
    return vfl_row_groups_divide(out, &none, arena, &undivided, joined, row_groups, err);
}

static vfl_status check_people(vfl_grouped_rows held_out, const vfl_job *job, vfl_error *err)
{
    const size_t people = vfl_count_people(held_out, (vfl_span){0, held_out.rows.count});

    if (people == 0 || people >= VFL_LEAST_PEOPLE || !vfl_job_hides_scores(job))
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT,
                    "the validation rows are of %zu %s, and a figure over fewer than %d would give "
                    "their scores away. Validate on more people, or on none",
                    people, people == 1 ? "person" : "people", VFL_LEAST_PEOPLE);
}

vfl_status vfl_row_groups_split(vfl_grouped_rows *training, vfl_grouped_rows *held_out,
                                vfl_arena *arena, const vfl_job *job, vfl_rows joined,
                                vfl_row_groups row_groups, vfl_error *err)
{
    VFL_TRY(vfl_row_groups_divide(training, held_out, arena, job, joined, row_groups, err));
    if (training == NULL)
        return check_people(*held_out, job, err);
    const bool untrained = training->rows.count == 0,
               one_sided = untrained || held_out->rows.count == 0;
    const char *purpose = untrained ? "to train on" : "to validate on";

    if (one_sided && job->validation.fraction > 0)
        return vfl_fail(err, VFL_EINPUT, "validation.fraction%s leaves no row %s, of %zu",
                        row_groups.month != NULL ? " with validation.after" : "", purpose,
                        joined.count);
    if (one_sided && row_groups.month != NULL)
        return vfl_fail(err, VFL_EINPUT, "validation.after leaves no row %s: none is dated %s %s",
                        purpose, untrained ? "up to" : "after", job->validation.after);
    if (untrained)
        return vfl_fail(err, VFL_EINPUT, "the guest's weight is 0 in every row");
    for (size_t fold = 0; fold < job->validation.folds; fold++)
        if (vfl_fold_rows(*training, fold, job->validation.folds).count == 0)
            return vfl_fail(err, VFL_EINPUT, "%zu rows are too few for this many validation.folds",
                            training->rows.count);
    return check_people(*held_out, job, err);
}

size_t vfl_count_people(vfl_grouped_rows grouped_rows, vfl_span span)
{
    size_t people = 0;

    if (grouped_rows.group == NULL)
        return span.count;
    for (size_t i = span.first; i < span.first + span.count; i++)
        people += i == span.first || grouped_rows.group[i] != grouped_rows.group[i - 1];
    return people;
}

vfl_span vfl_fold_rows(vfl_grouped_rows grouped_rows, size_t fold, size_t folds)
{
    vfl_span rows = {0, 0};

    if (folds == 1)
        return (vfl_span){0, grouped_rows.rows.count};
    for (size_t i = 0; i < grouped_rows.rows.count; i++) {
        rows.first += grouped_rows.place[i].fold < fold;
        rows.count += grouped_rows.place[i].fold == fold;
    }
    return rows;
}
