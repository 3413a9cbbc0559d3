#include "fl/predict/lookup_client.h"

#include "fl/data/join.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define IDLE_SECONDS 0.25 /* between rounds with nothing to ask */
#define AWAY_SECONDS 2.0

/* One request's look-ups at one host. */
typedef struct {
    const char **ids; /* cut down to the host's parts */
    vfl_scalar *blinds;
    vfl_curve_point *points; /* blinded, and then evaluated */
    uint8_t *records;        /* a logged host's: each after a flag */
    vfl_shelf *shelf;        /* that the points were evaluated for */
} asking;

typedef struct vfl_errand {
    struct vfl_errand *next;
    size_t count;
    size_t place; /* in the round that has it, from 1 */
    bool done;
    size_t capped; /* a host's number, or 0 */
    asking at[VFL_MAX_PARTIES];
} errand;

static size_t record_bytes(const vfl_desk *desk, size_t host)
{
    return vfl_record_bytes(&desk->scorer.model,
                            desk->stances[host].disclose_reasons ? VFL_SERVED_REASONS : 0);
}

static bool wait_until(vfl_desk *desk, double deadline)
{
    const struct timespec when = {(time_t)deadline, (long)(1e9 * (deadline - floor(deadline)))};

    return pthread_cond_clockwait(&desk->changed, &desk->lock, CLOCK_MONOTONIC, &when) == 0;
}

static bool has_no_hosts(const vfl_desk *desk)
{
    return desk->scorer.job->party_count == VFL_FIRST_HOST;
}

vfl_status vfl_desk_start(vfl_desk *out, const vfl_job *job, vfl_error *err)
{
    pthread_mutex_init(&out->lock, NULL);
    pthread_cond_init(&out->changed, NULL);
    VFL_TRY(vfl_scorer_open(&out->scorer, job, VFL_GUEST, err));
    out->scorer.wanted = job->parties[VFL_GUEST].reasons;
    if (vfl_encoder_is_sparse(out->scorer.model.encoder))
        return vfl_fail(err, VFL_EINPUT,
                        "a guest that trained on a sparse file cannot serve: use vfl predict");
    out->connected = has_no_hosts(out);
    return has_no_hosts(out) ? vfl_scorer_go_alone(&out->scorer, err) : VFL_OK;
}

typedef struct {
    vfl_desk *desk;
    vfl_party *party;
    vfl_arena arena;
    size_t count;
    asking at[VFL_MAX_PARTIES];
    size_t capped;
    vfl_shelf *incoming[VFL_MAX_PARTIES];
    size_t received[VFL_MAX_PARTIES];
    double drift[VFL_MAX_PARTIES];
} round_trip;

/* Under the lock. A request may give up at any time, so the round has copies. */
static vfl_status take_errands(round_trip *r, vfl_error *err)
{
    r->count = r->capped = 0;
    for (errand *e = r->desk->waiting; e != NULL; e = e->next) {
        e->place = !e->done && r->count + e->count <= VFL_MOST_LOOKUPS ? r->count + 1 : 0;
        r->count += e->place > 0 ? e->count : 0;
    }
    for (size_t host = VFL_FIRST_HOST; host < r->party->job->party_count; host++) {
        asking *all = &r->at[host];
        *all = (asking){VFL_NEW(&r->arena, const char *, r->count), NULL,
                        VFL_NEW(&r->arena, vfl_curve_point, r->count),
                        VFL_NEW(&r->arena, uint8_t, (r->count * (1 + record_bytes(r->desk, host)))),
                        NULL};
        VFL_TRY(vfl_arena_check(&r->arena, err));
        for (const errand *e = r->desk->waiting; e != NULL; e = e->next)
            for (size_t i = 0; i < e->count && e->place > 0; i++) {
                all->points[e->place - 1 + i] = e->at[host].points[i];
                all->ids[e->place - 1 + i] =
                    r->desk->stances[host].logged
                        ? vfl_arena_printf(&r->arena, "%s", e->at[host].ids[i])
                        : NULL;
            }
    }
    return vfl_arena_check(&r->arena, err);
}

static vfl_status ask(round_trip *r, size_t host, vfl_error *err)
{
    const vfl_shelf *held = r->desk->shelves[host], *incoming = r->incoming[host];
    const vfl_query query = {r->count, held != NULL ? held->generation : 0,
                             incoming != NULL ? incoming->generation : 0, r->received[host]};

    VFL_TRY(vfl_net_send(r->party->net, host, "query", &query, 1, sizeof query, err));
    if (r->count == 0)
        return VFL_OK;
    return r->desk->stances[host].logged
               ? vfl_pass_names(r->party, VFL_GUEST, host, "ids",
                                &(vfl_names){r->count, r->at[host].ids}, &r->arena, err)
               : vfl_net_send(r->party->net, host, "blinded-ids", r->at[host].points, r->count,
                              sizeof(vfl_curve_point), err);
}

static size_t shelf_bytes(const vfl_shelf *shelf)
{
    return shelf->count * (VFL_TAG_BYTES + shelf->record_bytes);
}

static vfl_status hear(round_trip *r, size_t host, vfl_error *err)
{
    vfl_net *net = r->party->net;
    const size_t bytes = record_bytes(r->desk, host);
    vfl_answer answer;

    VFL_TRY(vfl_net_receive(net, host, "answer", &answer, 1, sizeof answer, err));
    r->capped = answer.capped ? host : r->capped;
    r->drift[host] = answer.drift;
    if (r->count > 0 && !answer.capped)
        VFL_TRY(r->desk->stances[host].logged
                    ? vfl_net_receive(net, host, "records", r->at[host].records, r->count,
                                      1 + bytes, err)
                    : vfl_net_receive(net, host, "reblinded-ids", r->at[host].points, r->count,
                                      sizeof(vfl_curve_point), err));
    if (answer.piece == 0)
        return VFL_OK;
    if (r->incoming[host] == NULL && answer.count <= UINT32_MAX) {
        if ((r->incoming[host] = malloc(sizeof(vfl_shelf))) == NULL)
            return vfl_no_memory(err);
        *r->incoming[host] =
            (vfl_shelf){answer.next, answer.count, bytes,
                        calloc(answer.count + 1, VFL_TAG_BYTES + bytes), .users = 1};
        if (r->incoming[host]->entries == NULL)
            return vfl_no_memory(err);
    }
    if (r->incoming[host] == NULL || r->incoming[host]->generation != answer.next ||
        answer.piece > shelf_bytes(r->incoming[host]) - r->received[host])
        return vfl_out_of_range(r->party, host, "answer", err);
    r->received[host] += answer.piece;
    return vfl_net_receive(net, host, "sealed-scores",
                           r->incoming[host]->entries + r->received[host] - answer.piece,
                           answer.piece, 1, err);
}

/* Under the lock. Gives whether a shelf is still on its way. */
static bool hand_back(round_trip *r)
{
    vfl_desk *desk = r->desk;
    bool whole = true, loading = false;

    for (size_t host = VFL_FIRST_HOST; host < r->party->job->party_count; host++) {
        const size_t size = 1 + record_bytes(desk, host);
        for (errand *e = desk->waiting; e != NULL; e = e->next) {
            if (e->place == 0)
                continue;
            memcpy(e->at[host].points, r->at[host].points + e->place - 1,
                   e->count * sizeof(vfl_curve_point));
            memcpy(e->at[host].records, r->at[host].records + (e->place - 1) * size,
                   e->count * size);
            if ((e->at[host].shelf = desk->shelves[host]) != NULL)
                desk->shelves[host]->users++;
            e->capped = r->capped;
            e->done = true;
        }
        if (r->incoming[host] != NULL && r->received[host] == shelf_bytes(r->incoming[host])) {
            vfl_shelf_release(desk->shelves[host]);
            desk->shelves[host] = r->incoming[host];
            r->incoming[host] = NULL;
            r->received[host] = 0;
        }
        loading |= r->incoming[host] != NULL;
        whole &= desk->stances[host].logged || desk->shelves[host] != NULL;
        desk->drift[host] = r->drift[host];
    }
    if (whole && !desk->connected)
        vfl_note(r->party->notes, "ready to score");
    desk->connected = whole;
    desk->answered = vfl_now();
    pthread_cond_broadcast(&desk->changed);
    return loading;
}

static bool any_waiting(const vfl_desk *desk)
{
    const errand *e = desk->waiting;

    while (e != NULL && e->done)
        e = e->next;
    return e != NULL;
}

/* It holds the lock but while it speaks. */
static vfl_status run_rounds(round_trip *r, vfl_error *err)
{
    vfl_desk *desk = r->desk;
    const size_t parties = r->party->job->party_count;

    for (bool loading = true;; loading = hand_back(r)) {
        while (!loading && !any_waiting(desk) && wait_until(desk, desk->answered + IDLE_SECONDS))
            continue;
        vfl_arena_free(&r->arena);
        vfl_status status = take_errands(r, err);
        pthread_mutex_unlock(&desk->lock);
        for (size_t host = VFL_FIRST_HOST; host < parties && status == VFL_OK; host++)
            status = ask(r, host, err);
        for (size_t host = VFL_FIRST_HOST; host < parties && status == VFL_OK; host++)
            status = hear(r, host, err);
        pthread_mutex_lock(&desk->lock);
        VFL_TRY(status);
    }
}

vfl_status vfl_desk_run(vfl_desk *desk, vfl_party *party, vfl_error *err)
{
    round_trip r = {.desk = desk, .party = party};

    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
        VFL_TRY(vfl_check_id_parts(party->stances[VFL_GUEST].id_parts,
                                   party->stances[host].id_parts, party->job->parties[host].name,
                                   err));
    VFL_TRY(vfl_scorer_meet(&desk->scorer, party, err));
    pthread_mutex_lock(&desk->lock);
    memcpy(desk->stances, party->stances, sizeof desk->stances);
    const vfl_status status = run_rounds(&r, err);
    desk->connected = false;
    pthread_cond_broadcast(&desk->changed);
    while (desk->visitors > 0)
        pthread_cond_wait(&desk->changed, &desk->lock);
    for (size_t host = 0; host < VFL_MAX_PARTIES; host++) {
        vfl_shelf_release(r.incoming[host]);
        vfl_shelf_release(desk->shelves[host]);
        desk->shelves[host] = NULL;
    }
    pthread_mutex_unlock(&desk->lock);
    vfl_arena_free(&r.arena);
    return status;
}

bool vfl_desk_enter(vfl_desk *desk)
{
    pthread_mutex_lock(&desk->lock);
    const bool open =
        desk->connected && (has_no_hosts(desk) || vfl_now() < desk->answered + AWAY_SECONDS);
    desk->visitors += open;
    pthread_mutex_unlock(&desk->lock);
    return open;
}

void vfl_desk_leave(vfl_desk *desk)
{
    pthread_mutex_lock(&desk->lock);
    if (--desk->visitors == 0 && !desk->connected)
        pthread_cond_broadcast(&desk->changed);
    pthread_mutex_unlock(&desk->lock);
}

static vfl_status prepare(asking *out, const vfl_desk *desk, vfl_arena *arena, vfl_names ids,
                          size_t host, vfl_error *err)
{
    *out = (asking){VFL_NEW(arena, const char *, ids.count), VFL_NEW(arena, vfl_scalar, ids.count),
                    VFL_NEW(arena, vfl_curve_point, ids.count),
                    VFL_NEW(arena, uint8_t, (ids.count * (1 + record_bytes(desk, host)))), NULL};
    for (size_t i = 0; i < ids.count && !arena->failed; i++) {
        const size_t length = vfl_id_prefix(ids.items[i], desk->stances[host].id_parts);
        out->ids[i] = vfl_arena_printf(arena, "%.*s", (int)length, ids.items[i]);
        crypto_core_ristretto255_scalar_random(out->blinds[i].bytes);
        if (!desk->stances[host].logged &&
            !vfl_oprf_blind(&out->points[i], &out->blinds[i], ids.items[i], length))
            return vfl_fail(err, VFL_ENUMERIC, "an id hashes to the identity");
    }
    return vfl_arena_check(arena, err);
}

static void queue_up(vfl_desk *desk, errand *e)
{
    errand **link = &desk->waiting;
    const double start = vfl_now();

    pthread_mutex_lock(&desk->lock);
    while (*link != NULL)
        link = &(*link)->next;
    *link = e;
    pthread_cond_broadcast(&desk->changed);
    while (!e->done && desk->connected && vfl_now() < fmax(start, desk->answered) + AWAY_SECONDS)
        wait_until(desk, fmax(start, desk->answered) + AWAY_SECONDS);
    for (link = &desk->waiting; *link != e;)
        link = &(*link)->next;
    *link = e->next;
    pthread_mutex_unlock(&desk->lock);
}

/* Leaves the row's record after its flag, as a logged host would have sent it. */
static vfl_status open_record(const vfl_desk *desk, const asking *at, size_t host, size_t i,
                              vfl_error *err)
{
    uint8_t output[VFL_OPRF_BYTES], *record = at->records + i * (1 + record_bytes(desk, host));

    if (desk->stances[host].logged)
        return VFL_OK;
    if (!vfl_oprf_finalize(output, &at->blinds[i], at->ids[i], strlen(at->ids[i]), &at->points[i]))
        return vfl_fail(err, VFL_EPROTO, "a host's answer is not a point of the group");
    *record = vfl_shelf_open(record + 1, at->shelf, output);
    return VFL_OK;
}

static vfl_status add_row(const vfl_desk *desk, const errand *e, size_t i, vfl_predicted *own,
                          bool *matched, vfl_error *err)
{
    const vfl_scorer *scorer = &desk->scorer;
    const size_t outcomes = vfl_labels_outcomes(&scorer->model.labels);
    double sums[VFL_MAX_CLASSES] = {0}, scores[VFL_MAX_CLASSES], silent_cost = 0;
    vfl_reason reasons[VFL_SERVED_REASONS];

    *matched = true;
    for (size_t host = VFL_FIRST_HOST; host < scorer->job->party_count && *matched; host++) {
        const size_t bytes = record_bytes(desk, host);
        const uint8_t *record = e->at[host].records + i * (1 + bytes);
        VFL_TRY(open_record(desk, &e->at[host], host, i, err));
        *matched = *record++ != 0;
        memcpy(scores, record, outcomes * sizeof *scores);
        memcpy(reasons, record + outcomes * sizeof *scores, bytes - outcomes * sizeof *scores);
        for (size_t k = 0; k < outcomes; k++)
            sums[k] += scores[k];
        silent_cost += vfl_scorer_silent_cost(scorer, host, scores[0]);
        if (*matched && desk->stances[host].disclose_reasons &&
            !vfl_scorer_add_reasons(scorer, own->reasons + i * scorer->wanted, host, reasons))
            return vfl_fail(err, VFL_EPROTO, "a host's reason names no column");
    }
    for (size_t k = 0; k < outcomes; k++)
        vfl_scorer_add_hosts(scorer, own, k * e->count + i, sums[k], silent_cost);
    return VFL_OK;
}

vfl_status vfl_desk_look_up(vfl_desk *desk, vfl_arena *arena, vfl_names ids, vfl_predicted *own,
                            bool *matched, vfl_error *err)
{
    const vfl_job *job = desk->scorer.job;
    errand e = {.count = ids.count, .done = has_no_hosts(desk)};

    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        VFL_TRY(prepare(&e.at[host], desk, arena, ids, host, err));
    if (!e.done)
        queue_up(desk, &e);
    vfl_status status =
        !e.done ? vfl_fail(err, VFL_EPROTO, "a host is away")
        : e.capped > 0
            ? vfl_fail(err, VFL_EINPUT, "%s has answered as many look-ups as it allows in a day",
                       job->parties[e.capped].name)
            : VFL_OK;
    for (size_t i = 0; i < ids.count && status == VFL_OK; i++)
        status = add_row(desk, &e, i, own, &matched[i], err);
    pthread_mutex_lock(&desk->lock);
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        vfl_shelf_release(e.at[host].shelf);
    pthread_mutex_unlock(&desk->lock);
    return status;
}
