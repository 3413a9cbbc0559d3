#include "fl/data/join.h"

#include "core/match/hint.h"
#include "core/match/waterfall.h"
#include "fl/job/match_keys.h"

#include <string.h>

#define MOST_MEMBERS (1 + VFL_MAX_HOSTS)

static const vfl_table_options *options_of(const vfl_dataset *data)
{
    return &vfl_dataset_party(data)->table;
}

vfl_status vfl_dataset_keys(vfl_row_keys *out, vfl_arena *arena, const vfl_dataset *data,
                            const vfl_match_rules *rules, vfl_error *err)
{
    VFL_TRY(vfl_row_keys_read(out, arena, data->table, data->path, options_of(data), rules, err));
    if (rules->keys.count > 0)
        VFL_TRY(vfl_dataset_check_unchanged(data, err));
    vfl_note_unusable_keys(data->notes, options_of(data), out->rows, out->blank, out->shared);
    return VFL_OK;
}

typedef struct {
    vfl_arena arena;
    size_t count;
    const vfl_dataset *members[MOST_MEMBERS];
    vfl_row_keys keys[MOST_MEMBERS];
} joining;

static vfl_status search(uint32_t *places, vfl_dictionary *known, vfl_arena *arena,
                         const joining *self, size_t member, size_t k, vfl_error *err)
{
    const vfl_row_keys *host = &self->keys[member];
    const vfl_table_options *options = options_of(self->members[member]);
    uint32_t *row_of = VFL_NEW(arena, uint32_t, host->rows), *number = NULL;
    vfl_ids ours = self->keys[0].values[k];

    VFL_TRY(vfl_arena_check(arena, err));
    for (uint32_t row = 0; row < host->rows; row++) {
        if (!vfl_has_key(host, k, row))
            continue;
        const uint32_t code = vfl_dictionary_add(known, vfl_id_at(host->values[k], row));
        if (code == VFL_NO_CODE)
            return vfl_no_memory(err);
        row_of[code] = row;
    }
    if (options->match.count == 0 && options->id.count < options_of(self->members[0])->id.count)
        VFL_TRY(vfl_ids_shorten(&ours, &number, arena, ours, options->id.count, err));
#pragma omp parallel for if (self->keys[0].rows > 100000)
    for (size_t row = 0; row < self->keys[0].rows; row++) {
        const uint32_t code =
            vfl_dictionary_find(known, vfl_id_at(ours, number != NULL ? number[row] : row));
        places[row] = code != VFL_NO_CODE ? row_of[code] : VFL_NO_ROW;
    }
    return VFL_OK;
}

/* A key's place is the host's row. */
static vfl_status find_rows(void *context, uint32_t *places, size_t host, size_t k,
                            const bool *wanted, vfl_error *err)
{
    vfl_dictionary known = {0};
    vfl_arena arena = {0};
    const vfl_status status = search(places, &known, &arena, context, 1 + host, k, err);

    (void)wanted;
    vfl_dictionary_free(&known);
    vfl_arena_free(&arena);
    return status;
}

static vfl_status settle_claims(vfl_matches *matches, joining *self, vfl_error *err)
{
    uint32_t *winners = VFL_NEW(&self->arena, uint32_t, matches->count);
    bool *lost = VFL_NEW(&self->arena, bool, matches->count);

    VFL_TRY(vfl_arena_check(&self->arena, err));
    for (size_t host = 0; host < matches->hosts; host++) {
        VFL_TRY(vfl_find_winners(winners, matches->places[host], matches->count, err));
        vfl_mark_losers(lost, matches, &self->keys[0], winners);
    }
    vfl_matches_drop(matches, lost);
    return VFL_OK;
}

static vfl_status intersect(vfl_matches *out, vfl_arena *arena, joining *self, vfl_error *err)
{
    const vfl_job *job = self->members[0]->job;
    vfl_party_options options[VFL_GUEST + MOST_MEMBERS];

    /* A host that takes no part stands as the guest's equal. */
    for (size_t party = VFL_GUEST; party < job->party_count; party++)
        options[party] = vfl_job_party_options(job, VFL_GUEST);
    for (size_t m = 1; m < self->count; m++)
        options[self->members[m]->party] = vfl_job_party_options(job, self->members[m]->party);
    for (size_t m = 0; m < self->count; m++) {
        vfl_match_rules rules;
        VFL_TRY(vfl_match_agree(&rules, job, self->members[m]->party, options, err));
        VFL_TRY(vfl_dataset_keys(&self->keys[m], &self->arena, self->members[m], &rules, err));
    }
    VFL_TRY(vfl_waterfall(out, arena, &self->keys[0], self->count - 1, find_rows, self, err));
    return self->keys[0].count > 1 ? settle_claims(out, self, err) : VFL_OK;
}

static vfl_status take_in_order(vfl_rows *out, vfl_dataset *members, size_t count, vfl_error *err)
{
    const char *advice = "\"align\": \"same_order\" needs the same ids in the same order, compared "
                         "as text; \"psi\" finds the common ones";
    const vfl_ids ours = vfl_table_ids(members->table);
    uint32_t *index = VFL_NEW(&members->arena, uint32_t, ours.count);

    VFL_TRY(vfl_arena_check(&members->arena, err));
    for (size_t m = 0; m < count; m++) {
        const vfl_ids theirs = vfl_table_ids(members[m].table);
        if (theirs.count != ours.count)
            return vfl_fail(err, VFL_EINPUT, "%s has %zu ids, but %s has %zu: %s", members->path,
                            ours.count, members[m].path, theirs.count, advice);
        for (uint32_t row = 0; row < ours.count; row++) {
            if (strcmp(vfl_id_at(ours, row), vfl_id_at(theirs, row)) != 0)
                return vfl_fail(err, VFL_EINPUT, "%s and %s differ at id number %zu: %s",
                                members->path, members[m].path, (size_t)row + 1, advice);
            index[row] = row;
        }
        out[m] = (vfl_rows){ours.count, index};
    }
    return VFL_OK;
}

static vfl_status review(const vfl_dataset *member, vfl_rows rows, const size_t *by_key,
                         vfl_error *err)
{
    const vfl_ids ids = vfl_table_ids(member->table);
    const vfl_table_options *options = options_of(member);

    if (options->match.count == 0)
        VFL_TRY(vfl_ids_check_zeros(ids, rows, options, err));
    if (rows.count < ids.count)
        vfl_note(member->notes, "%zu of the %zu ids in %s are common to all parties", rows.count,
                 ids.count, member->path);
    vfl_note_join(member->notes, options, ids.count, ids.count, by_key);
    return vfl_warn_of_spellings(member->notes, ids, rows, options, err);
}

vfl_status vfl_join(vfl_rows *out, vfl_dataset *members, vfl_error *err)
{
    const vfl_job *job = members->job;
    joining self = {.count = job->party_count - VFL_GUEST};
    vfl_matches matches;

    if (job->same_order)
        return take_in_order(out, members, self.count, err);
    for (size_t m = 0; m < self.count; m++)
        self.members[m] = &members[m];
    const vfl_status status = intersect(&matches, &members->arena, &self, err);
    vfl_arena_free(&self.arena);
    VFL_TRY(status);
    if (matches.count == 0)
        return vfl_no_common_ids(vfl_table_ids(members->table), options_of(members),
                                 "the hosts' files", err);
    vfl_dataset_count_keys(members, matches.by_key);
    for (size_t m = 0; m < self.count; m++) {
        out[m] = (vfl_rows){matches.count, m == 0 ? matches.rows : matches.places[m - 1]};
        VFL_TRY(review(&members[m], out[m], m == 0 ? matches.by_key : NULL, err));
    }
    return VFL_OK;
}

static vfl_status count_joined(size_t *out, joining *self, vfl_error *err)
{
    bool *joined = VFL_NEW(&self->arena, bool, self->members[1]->table->rows);
    vfl_matches matches;

    VFL_TRY(vfl_arena_check(&self->arena, err));
    VFL_TRY(intersect(&matches, &self->arena, self, err));
    *out = 0;
    for (size_t i = 0; i < matches.count; i++) {
        *out += !joined[matches.places[0][i]];
        joined[matches.places[0][i]] = true;
    }
    return VFL_OK;
}

vfl_status vfl_count_joined(size_t *out, const vfl_dataset *guest, const vfl_dataset *host,
                            vfl_error *err)
{
    joining self = {.count = 2, .members = {guest, host}};
    const vfl_status status = count_joined(out, &self, err);

    vfl_arena_free(&self.arena);
    return status;
}

void vfl_note_join(vfl_notes *notes, const vfl_table_options *options, size_t joined, size_t rows,
                   const size_t *by_key)
{
    if (joined < rows)
        vfl_note(notes, "%zu of our %zu ids are common to all parties", joined, rows);
    for (size_t k = 0; k < options->match.count && by_key != NULL; k++)
        vfl_note(notes, "%zu rows are matched by \"%s\"", by_key[k],
                 vfl_excerpt_of(options->match.items[k].column).text);
}
