#include "fl/predict/lookup_server.h"

#include "core/base/log.h"
#include "core/base/utf8.h"
#include "fl/mpc/align.h"
#include "fl/predict/kept_table.h"
#include "fl/predict/quota.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define MOST_STRANGE_ID_BYTES 256 /* that are logged of an id which we lack */

typedef struct {
    vfl_lookup_server *server; /* NULL in a batch */
    vfl_predictor predictor;
    vfl_lookup_session session;
    vfl_quota quota;
    vfl_score_table *held; /* the one that the guest has whole */
    vfl_score_table *next; /* the one that it is being sent, or else the same */
    size_t sent;           /* rows of that */
    uint64_t nonce;        /* and their seals' */
    uint64_t prepaid;      /* look-ups that a batch has left */
    bool unrecorded;       /* the last look-ups could not be counted */
    bool ended;
} connection;

/* The ids of a round, for a host that sees them. */
typedef struct {
    vfl_names ids;
    uint8_t *found;
    vfl_rows rows; /* of those that were found */
} shown_ids;

static vfl_status hear_shown_ids(shown_ids *out, connection *c, vfl_arena *arena, size_t count,
                                 vfl_error *err)
{
    vfl_party *party = c->session.party;
    uint32_t *index = VFL_NEW(arena, uint32_t, count);

    *out = (shown_ids){.found = VFL_NEW(arena, uint8_t, count), .rows.index = index};
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_pass_names(party, VFL_GUEST, party->self, "ids", &out->ids, arena, err));
    if (out->ids.count != count)
        return vfl_out_of_range(party, VFL_GUEST, "ids", err);
    for (size_t i = 0; i < count; i++) {
        const char *id = out->ids.items[i];
        index[out->rows.count] = vfl_dictionary_find(&c->next->ids, id);
        out->found[i] = index[out->rows.count] != VFL_NO_CODE;
        out->rows.count += out->found[i];
        if (!out->found[i])
            out->ids.items[i] =
                vfl_arena_printf(arena, "%.*s", vfl_utf8_cut(id, MOST_STRANGE_ID_BYTES), id);
        else if (c->next->logged_ids != NULL)
            out->ids.items[i] = c->next->logged_ids[c->next->row_of[index[out->rows.count - 1]]];
    }
    return vfl_arena_check(arena, err);
}

static vfl_status send_records(connection *c, vfl_arena *arena, const shown_ids *shown,
                               vfl_error *err)
{
    vfl_party *party = c->session.party;
    const size_t bytes = vfl_record_bytes(&c->session, party->self);
    uint8_t *records = VFL_NEW(arena, uint8_t, (shown->rows.count * bytes));

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "records", shown->found, shown->ids.count, 1, err));
    VFL_TRY(vfl_score_table_records(records, bytes, &c->session, c->next, shown->rows, err));
    return vfl_net_send(party->net, VFL_GUEST, "records", records, shown->rows.count, bytes, err);
}

/* Each entry is a tag and a sealed record. */
static vfl_status send_piece(connection *c, vfl_arena *arena, const vfl_answer *answer,
                             vfl_error *err)
{
    vfl_party *party = c->session.party;
    const vfl_tagged_row *tagged = c->next->tagged + c->sent;
    const size_t count = answer->piece, bytes = vfl_record_bytes(&c->session, party->self);
    const size_t stride = VFL_TAG_BYTES + bytes;
    uint8_t *entries = VFL_NEW(arena, uint8_t, (count * stride));
    uint32_t *index = VFL_NEW(arena, uint32_t, count);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < count; i++)
        index[i] = tagged[i].entry;
    VFL_TRY(vfl_score_table_records(entries + VFL_TAG_BYTES, stride, &c->session, c->next,
                                    (vfl_rows){count, index}, err));
    for (size_t i = 0; i < count; i++) {
        memcpy(entries + i * stride, tagged[i].output, VFL_TAG_BYTES);
        vfl_record_seal(entries + i * stride + VFL_TAG_BYTES, bytes, tagged[i].output,
                        answer->nonce);
    }
    c->sent += count;
    return vfl_net_send(party->net, VFL_GUEST, "sealed-scores", entries, count, stride, err);
}

/* Sessions share a table's keys but seal different shares, so each sending has its own nonce. */
static void begin_table(connection *c, vfl_score_table *table)
{
    static _Atomic uint64_t tables_begun;

    vfl_score_table_release(c->next);
    c->next = table;
    c->sent = 0;
    c->nonce = ++tables_begun;
}

/* Once the guest has all that it needs of a table, move on to the newest. */
static vfl_status keep_up(connection *c, bool shows_ids, vfl_error *err)
{
    vfl_score_table *newest = NULL;

    if (c->next != NULL && c->sent < c->next->entries && !shows_ids)
        return VFL_OK;
    if (c->next != NULL && c->held != c->next) {
        vfl_score_table_release(c->held);
        c->held = c->next;
        c->held->users++;
    }
    if (c->server == NULL)
        return VFL_OK;
    VFL_TRY(vfl_table_source_get(&newest, &c->server->tables, err));
    if (newest != c->next)
        begin_table(c, newest);
    else
        vfl_score_table_release(newest);
    return VFL_OK;
}

static vfl_spending spending_of(const connection *c, size_t lookups)
{
    const vfl_party *party = c->session.party;
    const size_t max_scores =
        c->server != NULL ? c->server->max_scores : party->job->parties[party->self].max_scores;

    return (vfl_spending){.scores = (double)(lookups * c->session.sharing.outcomes),
                          .cap = vfl_quota_cap(party->job, max_scores, c->next->file_rows),
                          .run = c->predictor.model.run};
}

/* Nothing is answered before it is on record. A batch was counted whole, before its first round. A
 * service outlasts a failure to record, and says so in *capped. */
static vfl_status record_lookups(uint64_t *capped, connection *c, size_t count,
                                 const shown_ids *shown, vfl_error *err)
{
    const vfl_party *party = c->session.party;
    vfl_spending spending = spending_of(c, count);
    bool over = false;

    if (party->job->parties[party->self].logged) {
        spending.ids = shown->ids;
        spending.found = shown->found;
    }
    if (c->session.batch) {
        if (count > c->prepaid)
            return vfl_out_of_range(party, VFL_GUEST, "query", err);
        c->prepaid -= count;
        spending.scores = 0;
        spending.cap = INFINITY;
        return spending.ids.count > 0 ? vfl_quota_spend(&over, &c->quota, &spending, err) : VFL_OK;
    }
    const bool unrecorded = vfl_quota_spend(&over, &c->quota, &spending, err) != VFL_OK && !over;
    if (unrecorded && !c->unrecorded)
        vfl_log(party->name, "warning: no look-up is answered: %s", err->message);
    c->unrecorded = unrecorded;
    if (over || unrecorded)
        *capped = over ? VFL_OVER_CAP : VFL_UNRECORDED;
    return VFL_OK;
}

static vfl_status answer_round(connection *c, vfl_arena *arena, vfl_error *err)
{
    vfl_party *party = c->session.party;
    const bool shows_ids = vfl_lookup_shows_ids(&c->session, party->self);
    shown_ids shown = {0};
    vfl_query query;
    uint64_t capped = 0;

    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "query", &query, 1, sizeof query, err));
    c->ended = query.room == 0 && c->session.batch;
    if (c->ended)
        return VFL_OK;
    VFL_TRY(keep_up(c, shows_ids, err));
    if (query.count > VFL_MOST_LOOKUPS || query.room > VFL_MOST_PIECE_ROWS ||
        (query.count > 0 && !shows_ids && c->held == NULL))
        return vfl_out_of_range(party, VFL_GUEST, "query", err);
    vfl_curve_point *points = VFL_NEW(arena, vfl_curve_point, query.count);
    VFL_TRY(vfl_arena_check(arena, err));
    if (query.count > 0 && shows_ids) {
        VFL_TRY(hear_shown_ids(&shown, c, arena, query.count, err));
    } else if (query.count > 0) {
        VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "blinded-ids", points, query.count,
                                sizeof *points, err));
        if (!vfl_blind_points(points, query.count, &c->held->key))
            return vfl_out_of_range(party, VFL_GUEST, "blinded-ids", err);
    }
    if (query.count > 0)
        VFL_TRY(record_lookups(&capped, c, query.count, &shown, err));

    const size_t rows = c->next->entries;
    const vfl_answer answer = {.capped = capped,
                               .rows = rows,
                               .nonce = c->nonce,
                               .piece = shows_ids ? 0 : vfl_min(rows - c->sent, query.room),
                               .padded_width = c->next->padded_width,
                               .drift = c->next->drift};
    VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "answer", &answer, 1, sizeof answer, err));
    if (query.count > 0 && !capped && shows_ids)
        VFL_TRY(send_records(c, arena, &shown, err));
    else if (query.count > 0 && !capped)
        VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "reblinded-ids", points, query.count,
                             sizeof *points, err));
    return answer.piece > 0 ? send_piece(c, arena, &answer, err) : VFL_OK;
}

/* It closes the connection, whatever the status. */
static vfl_status answer_rounds(connection *c, vfl_status status, vfl_error *err)
{
    while (status == VFL_OK && !c->ended) {
        vfl_arena arena = {0};
        status = answer_round(c, &arena, err);
        vfl_arena_free(&arena);
    }
    vfl_score_table_release(c->held);
    vfl_score_table_release(c->next);
    vfl_quota_close(&c->quota);
    vfl_lookup_close(&c->session);
    return status;
}

/* The guest's ids come a round's worth at a time. */
static vfl_status hear_ids(vfl_dictionary *out, vfl_party *party, size_t count, vfl_error *err)
{
    vfl_status status = VFL_OK;

    for (size_t first = 0; first < count && status == VFL_OK; first += VFL_MOST_LOOKUPS) {
        vfl_arena arena = {0};
        vfl_names ids = {0};
        status = vfl_pass_names(party, VFL_GUEST, party->self, "ids", &ids, &arena, err);
        for (size_t i = 0; i < ids.count && status == VFL_OK; i++)
            if (vfl_dictionary_add(out, ids.items[i]) == VFL_NO_CODE)
                status = vfl_no_memory(err);
        vfl_arena_free(&arena);
    }
    return status;
}

/* What a batch needs until its table is made. */
typedef struct {
    vfl_host_file file;
    vfl_dictionary asked;
    vfl_table_key kept;
    vfl_ticket ticket;
} preparation;

static vfl_status make_table(connection *c, preparation *p, vfl_error *err)
{
    vfl_party *party = c->session.party;
    const bool shows_ids = vfl_lookup_shows_ids(&c->session, party->self);
    const bool streamed = shows_ids && vfl_streams_file(party);
    vfl_score_table *table = NULL;
    vfl_rows all;

    if (!streamed)
        VFL_TRY(vfl_host_file_read(&p->file, &c->predictor, NULL, party->notes, err));
    if (party->job->same_order)
        VFL_TRY(vfl_align_in_order(&all, &c->predictor.arena, party, p->file.keys.values[0], err));
    VFL_TRY(
        vfl_net_receive(party->net, VFL_GUEST, "query", &c->prepaid, 1, sizeof c->prepaid, err));
    if (shows_ids)
        VFL_TRY(hear_ids(&p->asked, party, c->prepaid, err));
    if (streamed)
        VFL_TRY(vfl_host_file_read(&p->file, &c->predictor, &p->asked, party->notes, err));
    const vfl_status status =
        vfl_score_table_make(&table, &c->predictor, &p->file, shows_ids ? &p->asked : NULL,
                             !shows_ids, party->notes, err);
    begin_table(c, table);
    VFL_TRY(status);
    p->kept = (vfl_table_key){.source = p->kept.source,
                              .key = table->key,
                              .entries = table->entries,
                              .file_rows = p->file.rows,
                              .padded_width = table->padded_width,
                              .drift = table->drift};
    return VFL_OK;
}

/* The guest has the whole table, so ours needs only the key. */
static vfl_status recall_table(connection *c, const vfl_table_key *kept, vfl_error *err)
{
    vfl_party *party = c->session.party;
    vfl_score_table *table = calloc(1, sizeof *table);

    if (table == NULL)
        return vfl_no_memory(err);
    *table = (vfl_score_table){.entries = kept->entries,
                               .file_rows = kept->file_rows,
                               .drift = kept->drift,
                               .padded_width = kept->padded_width,
                               .key = kept->key,
                               .users = 1};
    begin_table(c, table);
    c->sent = table->entries;
    vfl_note(party->notes, "the guest has kept its sealed table");
    return vfl_net_receive(party->net, VFL_GUEST, "query", &c->prepaid, 1, sizeof c->prepaid, err);
}

/* A batch can open no more records than its table has. But each id that is logged counts, so that
 * the cap bounds the log too. */
static vfl_status prepare_batch(connection *c, vfl_party *party, preparation *p, vfl_error *err)
{
    vfl_predictor *predictor = &c->predictor;
    const vfl_job_party *own = &party->job->parties[party->self];
    bool over = false, recalled = false;

    VFL_TRY(vfl_predictor_open(predictor, party->job, party->self, party->notes, err));
    VFL_TRY(vfl_job_need_data(party->job, party->self, err));
    VFL_TRY(vfl_quota_open(&c->quota, party->job, party->self, err));
    VFL_TRY(vfl_lookup_open(&c->session, predictor, party, true, err));
    predictor->wanted = vfl_record_reasons(&c->session, party->self);
    const bool tickets = vfl_uses_tickets(&c->session);
    if (tickets) {
        const vfl_fingerprint source = p->kept.source = vfl_table_fingerprint(&c->session);
        VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "table-ticket", &p->ticket, 1,
                                sizeof p->ticket, err));
        recalled = vfl_table_key_find(&p->kept, party, p->ticket, &source);
    }
    VFL_TRY(recalled ? recall_table(c, &p->kept, err) : make_table(c, p, err));
    const size_t counted = own->logged ? c->prepaid : vfl_min(c->prepaid, p->kept.entries);
    const vfl_spending spending = spending_of(c, counted);
    VFL_TRY(vfl_quota_spend(&over, &c->quota, &spending, err));
    if (!tickets)
        return VFL_OK;
    if (!recalled)
        p->ticket = vfl_table_key_keep(party, &p->kept);
    return vfl_net_send(party->net, VFL_GUEST, "table-ticket", &p->ticket, 1, sizeof p->ticket,
                        err);
}

vfl_status vfl_answer_batch(vfl_party *party, vfl_error *err)
{
    connection c = {0};
    preparation p = {0};
    vfl_status status = prepare_batch(&c, party, &p, err);

    vfl_host_file_free(&p.file);
    vfl_dictionary_free(&p.asked);
    sodium_memzero(&p, sizeof p);
    status = answer_rounds(&c, status, err);
    vfl_predictor_free(&c.predictor);
    return status;
}

vfl_status vfl_lookup_server_open(vfl_lookup_server *out, const vfl_job *job, size_t self,
                                  const char *run, vfl_error *err)
{
    const vfl_job_party *own = &job->parties[self];
    vfl_notes notes = {.speaker = own->name};

    *out = (vfl_lookup_server){.max_scores = own->max_scores};
    const vfl_status status = vfl_predictor_open_run(&out->predictor, job, self, run, &notes, err);
    vfl_notes_free(&notes);
    VFL_TRY(status);
    VFL_TRY(vfl_job_need_data(job, self, err));
    /* The guest has not yet said how many it wants. */
    out->predictor.wanted = own->disclose_reasons ? VFL_MAX_REASONS : 0;
    return vfl_table_source_start(&out->tables, &out->predictor, err);
}

vfl_status vfl_lookup_server_await(vfl_lookup_server *server, vfl_error *err)
{
    vfl_score_table *table = NULL;
    vfl_quota quota;
    vfl_status status = vfl_quota_open(&quota, server->predictor.job, server->predictor.self, err);

    vfl_quota_close(&quota);
    if (status == VFL_OK)
        status = vfl_table_source_get(&table, &server->tables, err);
    vfl_score_table_release(table);
    return status;
}

vfl_status vfl_lookup_server_start(vfl_lookup_server *out, const vfl_job *job, size_t self,
                                   const char *run, vfl_error *err)
{
    VFL_TRY(vfl_lookup_server_open(out, job, self, run, err));
    return vfl_lookup_server_await(out, err);
}

/* What the parties tell each other when they meet goes into a predictor of the session's own, which
 * borrows the server's model. */
vfl_status vfl_lookup_server_run(vfl_lookup_server *server, vfl_party *party, vfl_error *err)
{
    connection c = {.server = server,
                    .predictor = {.job = party->job,
                                  .self = party->self,
                                  .folder = server->predictor.folder,
                                  .model = server->predictor.model,
                                  .wanted = server->predictor.wanted}};
    vfl_status status = vfl_quota_open(&c.quota, party->job, party->self, err);

    if (status == VFL_OK)
        status = vfl_lookup_open(&c.session, &c.predictor, party, false, err);
    if (status == VFL_OK && c.predictor.rules.md5_keys != server->predictor.rules.md5_keys)
        status = vfl_fail(err, VFL_EINPUT,
                          "a serving host makes its keys before it meets the guest, so its copy of "
                          "the job must show which keys of \"match\" another party has as md5");
    status = answer_rounds(&c, status, err);
    vfl_arena_free(&c.predictor.arena);
    sodium_memzero(&c.predictor, sizeof c.predictor);
    return status;
}

void vfl_lookup_server_stop(vfl_lookup_server *server)
{
    vfl_table_source_stop(&server->tables);
    vfl_predictor_free(&server->predictor);
    sodium_memzero(server, sizeof *server);
}
