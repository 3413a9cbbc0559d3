#include "fl/predict/lookup_server.h"

#include "fl/output/csv.h"
#include "fl/predict/quota.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define PIECE_BYTES ((size_t)1 << 18) /* of a shelf in one round, so that look-ups go on */

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           memcmp(&a->st_mtim, &b->st_mtim, sizeof a->st_mtim) == 0;
}

/* A file that changes while it is read is left for next time. */
static vfl_status load(vfl_serving_host *host, vfl_error *err)
{
    const vfl_job_party *own = &host->scorer.job->parties[host->scorer.self];
    vfl_notes notes = {.speaker = own->name};
    vfl_shelf *shelf = NULL;
    struct stat after = {0};

    stat(own->data, &host->loaded);
    const vfl_status status = vfl_shelf_make(&shelf, &host->scorer, &notes, err);
    stat(own->data, &after);
    pthread_mutex_lock(&host->lock);
    if (status == VFL_OK && (host->newest == NULL || same_file(&host->loaded, &after))) {
        vfl_shelf *old = host->newest;
        shelf->generation = old != NULL ? old->generation + 1 : 1;
        host->newest = shelf;
        vfl_note(&notes, "serving %zu rows of %s", shelf->count, own->data);
        shelf = old;
    }
    vfl_shelf_release(shelf);
    pthread_mutex_unlock(&host->lock);
    vfl_notes_free(&notes);
    return status;
}

/* It waits until a changed file has been still for a second. */
static _Noreturn void *watch(void *context)
{
    vfl_serving_host *host = context;
    const vfl_job_party *own = &host->scorer.job->parties[host->scorer.self];
    struct stat before = host->loaded, now = before;
    vfl_error err;

    for (;; before = now) {
        sleep(1);
        if (stat(own->data, &now) == 0 && same_file(&now, &before) &&
            !same_file(&now, &host->loaded) && load(host, &err) != VFL_OK)
            fprintf(stderr, "%s: warning: the earlier rows are still served: %s\n", own->name,
                    err.message);
    }
}

static vfl_status open_log(vfl_serving_host *host, const vfl_job *job, const vfl_job_party *own,
                           vfl_error *err)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s/lookups.csv", job->output, own->name);
    const int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (file < 0 || (host->log = fdopen(file, "a")) == NULL)
        return vfl_fail(err, VFL_EIO, "cannot open %s: %s", path, strerror(errno));
    if (lseek(file, 0, SEEK_END) == 0) {
        fputs("time,", host->log);
        vfl_csv_id_header(host->log, own->table.id);
        fputs(",found\n", host->log);
    }
    return VFL_OK;
}

vfl_status vfl_host_start(vfl_serving_host *out, const vfl_job *job, size_t self, vfl_error *err)
{
    const vfl_job_party *own = &job->parties[self];
    pthread_t watcher;

    pthread_mutex_init(&out->lock, NULL);
    VFL_TRY(vfl_scorer_open(&out->scorer, job, self, err));
    VFL_TRY(vfl_job_need_data(job, self, err));
    out->scorer.wanted = own->disclose_reasons ? VFL_SERVED_REASONS : 0;
    if (own->logged)
        VFL_TRY(open_log(out, job, own, err));
    VFL_TRY(load(out, err));
    return pthread_create(&watcher, NULL, watch, out) == 0 && pthread_detach(watcher) == 0
               ? VFL_OK
               : vfl_no_memory(err);
}

typedef struct {
    vfl_serving_host *host;
    vfl_party *party;
    vfl_shelf *held,
        *next; /* the one that the guest has whole, and the one that it is being sent */
} session;

/* Nothing is answered before it is on record. */
static vfl_status answer_logged(const session *s, vfl_arena *arena, vfl_names ids, vfl_error *err)
{
    const size_t size = 1 + s->next->record_bytes;
    uint8_t *records = VFL_NEW(arena, uint8_t, (ids.count * size));
    const vfl_timestamp now = vfl_timestamp_now();

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < ids.count; i++) {
        const uint32_t row = vfl_dictionary_find(&s->next->ids, ids.items[i]);
        if ((records[i * size] = row != VFL_NO_CODE))
            memcpy(records + i * size + 1, s->next->entries + row * (size - 1), size - 1);
        fprintf(s->host->log, "%s,", now.text);
        vfl_csv_id(s->host->log, ids.items[i]);
        fputs(row != VFL_NO_CODE ? ",true\n" : ",false\n", s->host->log);
    }
    if (fflush(s->host->log) != 0)
        return vfl_fail(err, VFL_EIO, "cannot write lookups.csv: %s", strerror(errno));
    return vfl_net_send(s->party->net, VFL_GUEST, "records", records, ids.count, size, err);
}

static void keep_up(session *s, const vfl_query *query)
{
    pthread_mutex_lock(&s->host->lock);
    if (s->next != NULL && query->generation == s->next->generation) {
        vfl_shelf_release(s->held);
        s->held = s->next;
        s->held->users++;
    }
    if (s->next == NULL || s->next == s->held || s->host->log != NULL) {
        vfl_shelf_release(s->next);
        s->next = s->host->newest;
        s->next->users++;
    }
    pthread_mutex_unlock(&s->host->lock);
}

static vfl_status answer_round(session *s, vfl_arena *arena, vfl_error *err)
{
    vfl_party *party = s->party;
    const bool logged = s->host->log != NULL;
    vfl_names ids = {0};
    vfl_query query;

    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "query", &query, 1, sizeof query, err));
    keep_up(s, &query);
    const size_t whole = logged || s->next == s->held
                             ? 0
                             : s->next->count * (VFL_TAG_BYTES + s->next->record_bytes),
                 sent = query.next == s->next->generation ? vfl_min(query.has, whole) : 0;
    if (query.count > VFL_MOST_LOOKUPS || (query.count > 0 && !logged && s->held == NULL))
        return vfl_out_of_range(party, VFL_GUEST, "query", err);
    vfl_curve_point *points = VFL_NEW(arena, vfl_curve_point, query.count);
    VFL_TRY(vfl_arena_check(arena, err));
    if (query.count > 0)
        VFL_TRY(logged ? vfl_pass_names(party, VFL_GUEST, party->self, "ids", &ids, arena, err)
                       : vfl_net_receive(party->net, VFL_GUEST, "blinded-ids", points, query.count,
                                         sizeof *points, err));
    if (logged ? ids.count != query.count
               : query.count > 0 && !vfl_blind_points(points, query.count, &s->held->key))
        return vfl_out_of_range(party, VFL_GUEST, "query", err);

    const vfl_status counted =
        query.count > 0
            ? vfl_quota_spend(party->job, party->self, s->next->count, (double)query.count, err)
            : VFL_OK;
    const vfl_answer answer = {counted == VFL_EINPUT, s->next->generation, s->next->count,
                               vfl_min(whole - sent, PIECE_BYTES), s->next->drift};
    if (counted != VFL_EINPUT)
        VFL_TRY(counted);
    VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "answer", &answer, 1, sizeof answer, err));
    if (query.count > 0 && !answer.capped)
        VFL_TRY(logged ? answer_logged(s, arena, ids, err)
                       : vfl_net_send(party->net, VFL_GUEST, "reblinded-ids", points, query.count,
                                      sizeof *points, err));
    return answer.piece > 0 ? vfl_net_send(party->net, VFL_GUEST, "sealed-scores",
                                           s->next->entries + sent, answer.piece, 1, err)
                            : VFL_OK;
}

vfl_status vfl_host_answer(vfl_serving_host *host, vfl_party *party, vfl_error *err)
{
    session s = {host, party, NULL, NULL};
    vfl_status status = vfl_scorer_meet(&host->scorer, party, err);

    while (status == VFL_OK) {
        vfl_arena arena = {0};
        status = answer_round(&s, &arena, err);
        vfl_arena_free(&arena);
    }
    pthread_mutex_lock(&host->lock);
    vfl_shelf_release(s.held);
    vfl_shelf_release(s.next);
    pthread_mutex_unlock(&host->lock);
    return status;
}
