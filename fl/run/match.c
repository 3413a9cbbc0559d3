#include "fl/run/match.h"

#include "core/base/json.h"
#include "fl/data/join.h"
#include "fl/job/exit.h"
#include "fl/job/match_keys.h"
#include "fl/mpc/align.h"
#include "fl/mpc/psi.h"
#include "fl/output/csv.h"
#include "fl/output/files.h"
#include "fl/state/run_count.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FORMAT 1

typedef struct {
    vfl_party party;
    bool counting;
    vfl_match_rules rules;
    vfl_dataset data; /* the guest's ids */
    size_t rows;      /* the guest's; or in a count, its people */
    vfl_matches matches;
    vfl_host_tags tags;
    vfl_folder_lock lock;
} run;

static const vfl_job_party *own_keys(const run *self)
{
    return &self->party.job->parties[self->party.self];
}

static cJSON *match_json(const run *self, uint64_t bytes_sent)
{
    cJSON *json = cJSON_CreateObject();
    bool ok = true;

    vfl_json_put_number(&ok, json, "format", FORMAT);
    vfl_json_put_number(&ok, json, "rows", (double)self->rows);
    vfl_json_put_number(&ok, json, "matched", (double)self->matches.count);
    cJSON *by_key = vfl_json_put(&ok, json, "by_key", cJSON_CreateArray());
    for (size_t k = 0; k < vfl_match_key_count(&self->rules); k++)
        vfl_json_put_number(&ok, by_key, NULL, (double)self->matches.by_key[k]);
    vfl_json_put_number(&ok, json, "bytes_sent", (double)bytes_sent);
    if (ok)
        return json;
    cJSON_Delete(json);
    return NULL;
}

/* The matched rows, in the file's order. */
static vfl_status write_matched(FILE *csv, run *self, vfl_error *err)
{
    const vfl_table_options *options = &own_keys(self)->table;
    const vfl_ids ids = vfl_table_ids(self->data.table);
    uint8_t *key_of = VFL_NEW(&self->data.arena, uint8_t, ids.count); /* from 1 */

    VFL_TRY(vfl_arena_check(&self->data.arena, err));
    for (size_t k = 0, i = 0; i < self->matches.count; k++)
        for (const size_t end = i + self->matches.by_key[k]; i < end; i++)
            key_of[self->matches.rows[i]] = (uint8_t)(k + 1);
    vfl_csv_id_header(csv, options->id);
    fputs(",key\n", csv);
    for (size_t row = 0; row < ids.count; row++) {
        if (key_of[row] == 0)
            continue;
        vfl_csv_id(csv, vfl_id_at(ids, row));
        fputc(',', csv);
        vfl_csv_cell(csv, "",
                     options->match.count > 0 ? options->match.items[key_of[row] - 1].column
                                              : options->id.items[0]);
        fputc('\n', csv);
    }
    return VFL_OK;
}

/* A count removes any earlier list, which would seem to go with it. */
static vfl_status write_outputs(run *self, uint64_t bytes_sent, vfl_error *err)
{
    vfl_files files = {.output = self->party.job->output, .party = self->party.name};
    vfl_status status = VFL_OK;
    FILE *csv = NULL;

    if (!self->counting)
        status = vfl_files_add(&files, &csv, "matched.csv", err);
    if (status == VFL_OK && !self->counting)
        status = write_matched(csv, self, err);
    if (status == VFL_OK)
        status = vfl_files_add_json(&files, "match.json", match_json(self, bytes_sent), err);
    VFL_TRY(vfl_files_finish(&files, status, err));
    if (self->counting)
        unlinkat(self->lock.folder, "matched.csv", 0);
    return VFL_OK;
}

/* Other commands say nothing of a join that loses no row, but here it is the answer. */
static void note_if_whole(const run *self, size_t joined, size_t rows)
{
    if (joined == rows)
        vfl_note(self->party.notes, "all %zu of our ids are common to all parties", rows);
}

static vfl_status play_guest(run *self, vfl_error *err)
{
    vfl_party *party = &self->party;
    vfl_matches *matches = &self->matches;
    vfl_dataset *data = &self->data;
    vfl_row_keys keys;

    VFL_TRY(vfl_folder_claim(&self->lock, party->job->output, party->name, err));
    VFL_TRY(vfl_dataset_read_ids(data, err));
    VFL_TRY(vfl_dataset_keys(&keys, &data->arena, data, &self->rules, err));
    self->rows = keys.rows;
    if (!self->counting)
        return vfl_match_guest(matches, &data->arena, party, vfl_table_ids(data->table), &keys,
                               err);
    VFL_TRY(vfl_psi_ask_count(matches->by_key, &self->rows, party, &keys, err));
    if (self->rows < keys.rows)
        vfl_note(party->notes, "our %zu rows are of %zu people, and each counts as one row",
                 keys.rows, self->rows);
    for (size_t k = 0; k < keys.count; k++)
        matches->count += matches->by_key[k];
    vfl_note_join(party->notes, &own_keys(self)->table, matches->count, self->rows,
                  matches->by_key);
    return VFL_OK;
}

static vfl_status play_host(run *self, vfl_error *err)
{
    vfl_party *party = &self->party;
    const vfl_job_party *own = own_keys(self);
    const vfl_tag_source source = {
        .path = own->data, .rules = &self->rules, .counting = self->counting};
    vfl_rows lines;

    VFL_TRY(vfl_job_need_data(party->job, party->self, err));
    VFL_TRY(vfl_count_run(party->job, self->counting ? vfl_match_count.name : vfl_match.name,
                          vfl_net_run(party->net), err));
    VFL_TRY(vfl_host_tags_open(&self->tags, party, &source, err));
    if (self->counting)
        return vfl_psi_answer_count(party, &self->tags, err);
    VFL_TRY(vfl_psi_answer(&lines, &self->tags.arena, party, &self->tags, false, err));
    VFL_TRY(vfl_distinct_lines(&lines, &self->tags.arena, lines, err));
    vfl_note_join(party->notes, &own->table, lines.count, self->tags.file->head.rows, NULL);
    note_if_whole(self, lines.count, self->tags.file->head.rows);
    if (lines.count >= own->min_rows)
        return VFL_OK;
    return vfl_refuse(err, "the join has fewer people than its hosts[].min_rows",
                      "the join has %zu %s, and hosts.%zu.min_rows is %zu", lines.count,
                      lines.count == 1 ? "person" : "people", party->self - VFL_FIRST_HOST,
                      own->min_rows);
}

static vfl_status check_job(const run *self, vfl_error *err)
{
    if (self->party.job->same_order)
        return vfl_fail(err, VFL_EINPUT, "under align \"same_order\" there is nothing to match");
    if (self->counting && vfl_party_hosts(&self->party) > 1)
        return vfl_fail(err, VFL_EINPUT,
                        "--count takes one host, since the guest cannot tell whether two hosts "
                        "hold the same people: count with each in a job of its own");
    return VFL_OK;
}

static vfl_status play_role(run *self, vfl_error *err)
{
    vfl_party *party = &self->party;
    uint64_t bytes_sent = 0;

    VFL_TRY(check_job(self, err));
    if (vfl_has_data(party)) {
        VFL_TRY(vfl_match_agree(&self->rules, party->job, party->self, party->options, err));
        VFL_TRY(party->self == VFL_GUEST ? play_guest(self, err) : play_host(self, err));
    }
    if (party->self == VFL_GUEST)
        note_if_whole(self, self->matches.count, self->rows);
    VFL_TRY(vfl_barrier(party, &bytes_sent, err));
    return party->self == VFL_GUEST ? write_outputs(self, bytes_sent, err) : VFL_OK;
}

static vfl_status play(const vfl_job *job, vfl_net *net, vfl_notes *notes, bool counting,
                       vfl_error *err)
{
    run self = {.counting = counting, .data = {.job = job, .party = VFL_GUEST, .notes = notes}};
    vfl_status status = vfl_party_open(&self.party, job, net, notes, err);

    if (status == VFL_OK && self.party.leader)
        status = play_role(&self, err);
    vfl_host_tags_close(&self.tags);
    vfl_dataset_free(&self.data);
    vfl_folder_release(&self.lock);
    vfl_party_close(&self.party);
    return status;
}

static vfl_status play_match(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                             vfl_error *err)
{
    (void)context;
    return play(job, net, notes, false, err);
}

static vfl_status play_count(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                             vfl_error *err)
{
    (void)context;
    return play(job, net, notes, true, err);
}

static void name_runs(vfl_call_runs *out, const vfl_job *job)
{
    (void)job;
    vfl_run_id(out->run);
}

const vfl_command vfl_match = {.name = "match", .run = play_match, .name_runs = name_runs};
const vfl_command vfl_match_count = {
    .name = "match --count", .run = play_count, .name_runs = name_runs};

int vfl_command_match(vfl_names arguments)
{
    vfl_names rest = {0, (const char **)calloc(arguments.count + 1, sizeof(const char *))};
    vfl_error err;

    if (rest.items == NULL)
        return vfl_exit_status(vfl_no_memory(&err), "vfl", &err);
    for (size_t i = 0; i < arguments.count; i++)
        if (strcmp(arguments.items[i], "--count") != 0)
            rest.items[rest.count++] = arguments.items[i];
    const int status =
        vfl_launch(rest.count < arguments.count ? &vfl_match_count : &vfl_match, rest);
    free((void *)rest.items);
    return status;
}
