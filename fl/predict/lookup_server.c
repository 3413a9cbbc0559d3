#include "fl/predict/lookup_server.h"

#include "fl/mpc/align.h"
#include "fl/output/csv.h"
#include "fl/predict/quota.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    vfl_lookup_server *server;
    vfl_lookup_session session;
    vfl_score_table *held; /* the one that the guest has whole */
    vfl_score_table *next; /* the one that it is being sent, or else the same */
    size_t sent;           /* rows of that */
    uint64_t prepaid;      /* look-ups that a batch has left */
    bool ended;
} connection;

static const vfl_job_party *own_keys(const vfl_lookup_server *server)
{
    return &server->predictor.job->parties[server->predictor.self];
}

static vfl_status open_log(vfl_lookup_server *server, vfl_error *err)
{
    const vfl_job_party *own = own_keys(server);
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s/lookups.csv", server->predictor.job->output, own->name);
    const int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (file < 0 || (server->log = fdopen(file, "a")) == NULL)
        return vfl_fail(err, VFL_EIO, "cannot open %s: %s", path, strerror(errno));
    if (lseek(file, 0, SEEK_END) == 0) {
        fputs("time,", server->log);
        vfl_csv_id_header(server->log, own->table.id);
        fputs(",found\n", server->log);
    }
    return VFL_OK;
}

static vfl_status open_server(vfl_lookup_server *out, const vfl_job *job, size_t self,
                              vfl_notes *notes, vfl_error *err)
{
    pthread_mutex_init(&out->lock, NULL);
    VFL_TRY(vfl_predictor_open(&out->predictor, job, self, notes, err));
    VFL_TRY(vfl_job_need_data(job, self, err));
    VFL_TRY(vfl_quota_prepare(job, self, err));
    return own_keys(out)->logged ? open_log(out, err) : VFL_OK;
}

static vfl_status log_ids(FILE *log, vfl_names ids, const uint8_t *found, vfl_error *err)
{
    const vfl_timestamp now = vfl_timestamp_now();

    for (size_t i = 0; i < ids.count; i++) {
        fprintf(log, "%s,", now.text);
        vfl_csv_id(log, ids.items[i]);
        fputs(found[i] ? ",true\n" : ",false\n", log);
    }
    if (fflush(log) != 0)
        return vfl_fail(err, VFL_EIO, "cannot write lookups.csv: %s", strerror(errno));
    return VFL_OK;
}

/* Nothing is answered before it is on record. */
static vfl_status answer_ids(connection *c, vfl_arena *arena, vfl_names ids, vfl_error *err)
{
    vfl_party *party = c->session.party;
    const size_t bytes = vfl_record_bytes(&c->session, party->self);
    uint8_t *found = VFL_NEW(arena, uint8_t, ids.count);
    uint8_t *records = VFL_NEW(arena, uint8_t, (ids.count * bytes));
    uint32_t *index = VFL_NEW(arena, uint32_t, ids.count);
    size_t count = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < ids.count; i++) {
        index[count] = vfl_dictionary_find(&c->next->ids, ids.items[i]);
        found[i] = index[count] != VFL_NO_CODE;
        count += found[i];
    }
    if (c->server->log != NULL)
        VFL_TRY(log_ids(c->server->log, ids, found, err));
    VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "records", found, ids.count, 1, err));
    VFL_TRY(vfl_score_table_records(records, bytes, &c->session, c->next, (vfl_rows){count, index},
                                    err));
    return vfl_net_send(party->net, VFL_GUEST, "records", records, count, bytes, err);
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
        index[i] = tagged[i].row;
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

/* Once the guest has all that it needs of a table, move on to the newest. */
static void keep_up(connection *c, bool shows_ids)
{
    vfl_lookup_server *server = c->server;

    if (c->next != NULL && c->sent < c->next->ids.count && !shows_ids)
        return;
    pthread_mutex_lock(&server->lock);
    if (c->next != NULL && c->held != c->next) {
        vfl_score_table_release(c->held);
        c->held = c->next;
        c->held->users++;
    }
    if (c->next != server->newest) {
        vfl_score_table_release(c->next);
        c->next = server->newest;
        c->next->users++;
        c->sent = 0;
        server->tables_sent++;
    }
    pthread_mutex_unlock(&server->lock);
}

static vfl_status spend(const connection *c, size_t held, size_t rows, vfl_error *err)
{
    const vfl_party *party = c->session.party;

    return vfl_quota_spend(party->job, party->self, held,
                           (double)(rows * c->session.sharing.outcomes), err);
}

static vfl_status count_lookups(bool *capped, connection *c, size_t count, vfl_error *err)
{
    if (c->session.batch && count > c->prepaid)
        return vfl_out_of_range(c->session.party, VFL_GUEST, "query", err);
    if (c->session.batch || count == 0) {
        c->prepaid -= count;
        return VFL_OK;
    }
    const vfl_status status = spend(c, c->next->ids.count, count, err);
    *capped = status == VFL_EINPUT;
    return *capped ? VFL_OK : status;
}

static vfl_status answer_round(connection *c, vfl_arena *arena, vfl_error *err)
{
    vfl_party *party = c->session.party;
    const bool shows_ids = vfl_lookup_shows_ids(&c->session, party->self);
    vfl_names ids = {0};
    vfl_query query;
    bool capped = false;

    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "query", &query, 1, sizeof query, err));
    c->ended = query.room == 0 && c->session.batch;
    if (c->ended)
        return VFL_OK;
    keep_up(c, shows_ids);
    if (query.count > VFL_MOST_LOOKUPS || query.room > VFL_MOST_PIECE_ROWS ||
        (query.count > 0 && !shows_ids && c->held == NULL))
        return vfl_out_of_range(party, VFL_GUEST, "query", err);
    vfl_curve_point *points = VFL_NEW(arena, vfl_curve_point, query.count);
    VFL_TRY(vfl_arena_check(arena, err));
    if (query.count > 0 && shows_ids) {
        VFL_TRY(vfl_pass_names(party, VFL_GUEST, party->self, "ids", &ids, arena, err));
        if (ids.count != query.count)
            return vfl_out_of_range(party, VFL_GUEST, "ids", err);
    } else if (query.count > 0) {
        VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "blinded-ids", points, query.count,
                                sizeof *points, err));
        if (!vfl_blind_points(points, query.count, &c->held->key))
            return vfl_out_of_range(party, VFL_GUEST, "blinded-ids", err);
    }
    VFL_TRY(count_lookups(&capped, c, query.count, err));

    const size_t rows = c->next->ids.count;
    const vfl_answer answer = {.capped = capped,
                               .rows = rows,
                               .nonce = c->server->tables_sent,
                               .piece = shows_ids ? 0 : vfl_min(rows - c->sent, query.room),
                               .padded_width = c->next->padded_width,
                               .drift = c->next->drift};
    VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "answer", &answer, 1, sizeof answer, err));
    if (query.count > 0 && !capped && shows_ids)
        VFL_TRY(answer_ids(c, arena, ids, err));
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
    pthread_mutex_lock(&c->server->lock);
    vfl_score_table_release(c->held);
    vfl_score_table_release(c->next);
    pthread_mutex_unlock(&c->server->lock);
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

/* A batch has a table of its own, so it can open no more records than that has. */
static vfl_status prepare_batch(connection *c, vfl_party *party, vfl_table **file,
                                vfl_dictionary *asked, vfl_error *err)
{
    vfl_lookup_server *server = c->server;
    vfl_predictor *predictor = &server->predictor;
    const vfl_job_party *own = &party->job->parties[party->self];
    vfl_rows all;

    VFL_TRY(open_server(server, party->job, party->self, party->notes, err));
    VFL_TRY(vfl_lookup_open(&c->session, predictor, party, true, err));
    predictor->wanted = vfl_record_reasons(&c->session, party->self);
    VFL_TRY(vfl_encoder_read_table(predictor->model.encoder, file, own->data, &own->table,
                                   party->notes, err));
    const vfl_ids ids = vfl_table_ids(*file);
    const bool shows_ids = vfl_lookup_shows_ids(&c->session, party->self);
    if (party->job->same_order)
        VFL_TRY(vfl_align(&all, &predictor->arena, party, ids, err));
    VFL_TRY(
        vfl_net_receive(party->net, VFL_GUEST, "query", &c->prepaid, 1, sizeof c->prepaid, err));
    if (shows_ids)
        VFL_TRY(hear_ids(asked, party, c->prepaid, err));
    VFL_TRY(vfl_score_table_make(&server->newest, predictor, *file, shows_ids ? asked : NULL,
                                 !shows_ids, party->notes, err));
    return spend(c, ids.count, vfl_min(c->prepaid, server->newest->ids.count), err);
}

vfl_status vfl_answer_batch(vfl_party *party, vfl_error *err)
{
    vfl_lookup_server server = {0};
    connection c = {.server = &server};
    vfl_table *file = NULL;
    vfl_dictionary asked = {0};
    vfl_status status = prepare_batch(&c, party, &file, &asked, err);

    vfl_table_free(file);
    vfl_dictionary_free(&asked);
    status = answer_rounds(&c, status, err);
    vfl_score_table_release(server.newest);
    vfl_predictor_free(&server.predictor);
    if (server.log != NULL)
        fclose(server.log);
    return status;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           memcmp(&a->st_mtim, &b->st_mtim, sizeof a->st_mtim) == 0;
}

/* A file that changes while it is read is left for next time. */
static vfl_status load(vfl_lookup_server *server, vfl_error *err)
{
    const vfl_predictor *predictor = &server->predictor;
    const vfl_job_party *own = own_keys(server);
    vfl_notes notes = {.speaker = own->name};
    vfl_table *file = NULL;
    vfl_score_table *table = NULL;
    struct stat after = {0};

    stat(own->data, &server->loaded);
    vfl_status status = vfl_encoder_read_table(predictor->model.encoder, &file, own->data,
                                               &own->table, &notes, err);
    if (status == VFL_OK)
        status = vfl_score_table_make(&table, predictor, file, NULL, !own->logged, &notes, err);
    vfl_table_free(file);
    stat(own->data, &after);
    pthread_mutex_lock(&server->lock);
    if (status == VFL_OK && (server->newest == NULL || same_file(&server->loaded, &after))) {
        vfl_score_table *old = server->newest;
        server->newest = table;
        vfl_note(&notes, "serving %zu rows of %s", table->ids.count, own->data);
        table = old;
    }
    vfl_score_table_release(table);
    pthread_mutex_unlock(&server->lock);
    vfl_notes_free(&notes);
    return status;
}

/* It waits until a changed file has been still for a second. */
static _Noreturn void *watch(void *context)
{
    vfl_lookup_server *server = context;
    const vfl_job_party *own = own_keys(server);
    struct stat before = server->loaded, now = before;
    vfl_error err;

    for (;; before = now) {
        sleep(1);
        if (stat(own->data, &now) == 0 && same_file(&now, &before) &&
            !same_file(&now, &server->loaded) && load(server, &err) != VFL_OK)
            fprintf(stderr, "%s: warning: the earlier rows are still served: %s\n", own->name,
                    err.message);
    }
}

vfl_status vfl_lookup_server_start(vfl_lookup_server *out, const vfl_job *job, size_t self,
                                   vfl_error *err)
{
    vfl_notes notes = {.speaker = job->parties[self].name};
    const vfl_status status = open_server(out, job, self, &notes, err);
    pthread_t watcher;

    vfl_notes_free(&notes);
    VFL_TRY(status);
    /* The guest has not yet said how many it wants. */
    out->predictor.wanted = job->parties[self].disclose_reasons ? VFL_MAX_REASONS : 0;
    VFL_TRY(load(out, err));
    if (pthread_create(&watcher, NULL, watch, out) != 0 || pthread_detach(watcher) != 0)
        return vfl_no_memory(err);
    return VFL_OK;
}

vfl_status vfl_lookup_server_run(vfl_lookup_server *server, vfl_party *party, vfl_error *err)
{
    connection c = {.server = server};

    return answer_rounds(&c, vfl_lookup_open(&c.session, &server->predictor, party, false, err),
                         err);
}
