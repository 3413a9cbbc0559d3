#include "core/match/row_keys.h"

#include <string.h>

typedef struct {
    const vfl_table *table;
    const vfl_match_rules *rules;
    char *text[VFL_MAX_MATCH_KEYS];
    size_t rows;
} gathering;

static vfl_status changed(const vfl_table *table, vfl_error *err)
{
    return vfl_fail(err, VFL_EINPUT, "%s changed while it was read", table->path);
}

static vfl_status gather(void *context, vfl_ids batch, const uint32_t *lines, vfl_error *err)
{
    gathering *self = context;
    const uint32_t *expected = (const uint32_t *)self->table->lines.data + self->rows;

    if (batch.count > self->table->rows - self->rows ||
        memcmp(lines, expected, batch.count * sizeof *lines) != 0)
        return changed(self->table, err);
    for (size_t k = 0; k < self->rules->keys.count; k++)
        vfl_match_keys_of(self->text[k] + self->rows * VFL_MATCH_KEY_BYTES, self->rules, k, batch);
    self->rows += batch.count;
    return VFL_OK;
}

static vfl_status read_values(vfl_row_keys *out, vfl_arena *arena, gathering *self,
                              const char *path, const vfl_table_options *options, vfl_error *err)
{
    size_t *start = VFL_NEW(arena, size_t, out->rows);

    for (size_t k = 0; k < out->count; k++) {
        self->text[k] = vfl_arena_alloc(arena, out->rows, VFL_MATCH_KEY_BYTES);
        out->values[k] = (vfl_ids){out->rows, self->text[k], start};
    }
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t row = 0; row < out->rows; row++)
        start[row] = row * VFL_MATCH_KEY_BYTES;
    VFL_TRY(vfl_table_scan_keys(path, options, gather, self, err));
    return self->rows == out->rows ? VFL_OK : changed(self->table, err);
}

static vfl_status find_people(vfl_row_keys *out, vfl_arena *arena, const vfl_table *table,
                              vfl_error *err)
{
    const vfl_ids groups = vfl_table_texts(table, VFL_ROLE_GROUP);
    uint32_t *person = NULL;
    vfl_ids distinct;

    if (groups.count == 0 && table->id_parts == 1)
        return VFL_OK;
    VFL_TRY(vfl_ids_shorten(&distinct, &person, arena,
                            groups.count > 0 ? groups : vfl_table_ids(table), 1, err));
    uint32_t *first_row = VFL_NEW(arena, uint32_t, distinct.count);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t row = table->rows; row-- > 0;)
        first_row[person[row]] = (uint32_t)row;
    for (uint32_t row = 0; row < table->rows; row++) {
        const bool nameless = groups.count > 0 && *vfl_id_at(groups, row) == '\0';
        person[row] = nameless ? row : first_row[person[row]];
    }
    out->person = person;
    return VFL_OK;
}

static vfl_status find_holders(vfl_row_keys *out, vfl_arena *arena, size_t k, vfl_error *err)
{
    uint32_t *holder = VFL_NEW(arena, uint32_t, out->rows);
    bool *shared = VFL_NEW(arena, bool, out->rows);

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_ids_find_equal(holder, out->values[k], err));
    for (size_t row = 0; row < out->rows; row++)
        if (vfl_person_of(out, row) != vfl_person_of(out, holder[row]))
            shared[holder[row]] = true;
    for (size_t row = 0; row < out->rows; row++) {
        const bool blank = *vfl_id_at(out->values[k], row) == '\0';
        out->blank[k] += blank;
        out->shared[k] += !blank && shared[holder[row]];
        if (blank || shared[holder[row]])
            holder[row] = VFL_NO_ROW;
    }
    out->holder[k] = holder;
    return VFL_OK;
}

vfl_status vfl_row_keys_read(vfl_row_keys *out, vfl_arena *arena, const vfl_table *table,
                             const char *path, const vfl_table_options *options,
                             const vfl_match_rules *rules, vfl_error *err)
{
    gathering gathered = {.table = table, .rules = rules};

    *out = vfl_row_keys_of_ids(vfl_table_ids(table));
    if (rules->keys.count == 0)
        return table->loose_ids ? find_holders(out, arena, 0, err) : VFL_OK;
    out->count = rules->keys.count;
    VFL_TRY(read_values(out, arena, &gathered, path, options, err));
    if (!options->loose_ids)
        VFL_TRY(find_people(out, arena, table, err));
    for (size_t k = 0; k < out->count; k++)
        VFL_TRY(find_holders(out, arena, k, err));
    return VFL_OK;
}

static void warn_of_useless(vfl_notes *notes, const vfl_match_key *key)
{
    const bool hashed = key->digest != VFL_DIGEST_NONE;
    const bool no_country = key->kind == VFL_MATCH_PHONE && !hashed && key->country == NULL;

    vfl_warn(notes, "most cells of \"%s\" are blank, or are no %s%s",
             vfl_excerpt_of(key->column).text,
             hashed ? "digest of that kind" : vfl_match_kind_names[key->kind],
             no_country ? ". A number without a + needs the key's \"country\"" : "");
}

void vfl_note_unusable_keys(vfl_notes *notes, const vfl_table_options *options, size_t rows,
                            const size_t *blank, const size_t *shared)
{
    if (options->match.count == 0 && shared[0] > 0)
        vfl_warn(notes, "%zu of our rows share their id with another, and so join nobody",
                 shared[0]);
    for (size_t k = 0; k < options->match.count; k++) {
        const vfl_match_key *key = &options->match.items[k];
        if (blank[k] + shared[k] > 0)
            vfl_note(notes,
                     "\"%s\" is blank or unusable in %zu of our %zu rows, and shared by several "
                     "people in %zu",
                     vfl_excerpt_of(key->column).text, blank[k], rows, shared[k]);
        if (2 * blank[k] > rows)
            warn_of_useless(notes, key);
        if (!options->loose_ids && !vfl_repeats_are_few(shared[k], rows))
            vfl_warn(notes,
                     "a \"%s\" that several rows share joins none of them. If such rows are one "
                     "person's, set guest.group to the column that names the person",
                     vfl_excerpt_of(key->column).text);
    }
}
