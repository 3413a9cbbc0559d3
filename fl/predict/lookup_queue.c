#include "fl/predict/lookup_queue.h"

#include "fl/predict/lookup_client.h"

#include <math.h>
#include <string.h>

#define IDLE_SECONDS 0.25 /* between rounds with nothing to ask */
#define AWAY_SECONDS 2.0
#define SHARE_SECONDS 0.02 /* more, for each score that a round must share */
#define PIECE_SECONDS 0.02 /* that a piece of a table may add to a round, even on a short line */
#define LEAST_PIECE_ROWS 32

typedef struct vfl_waiting_request {
    struct vfl_waiting_request *next;
    vfl_names ids;
    vfl_host_scores out;
    size_t place; /* in the round that has it, from 1 */
    bool alone;   /* a round that it shared was over a cap, so it needs one of its own */
    bool done;
    vfl_lookup_refusal refusal;
} waiting_request;

/* A table that replaces another comes in pieces, which are kept as large as they can be without
 * holding up the look-ups. */
typedef struct {
    size_t rows;
    double round_trip; /* the line's, in seconds: the quickest of all the rounds */
    double quickest;   /* of the rounds that have carried a piece of this table */
    double due;        /* when a round of look-ups must next carry a piece */
} piece_size;

static bool wait_until(vfl_lookup_queue *queue, double deadline)
{
    const struct timespec when = {(time_t)deadline, (long)(1e9 * (deadline - floor(deadline)))};

    return pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &when) == 0;
}

static bool has_no_hosts(const vfl_lookup_queue *queue)
{
    return queue->predictor->job->party_count == VFL_FIRST_HOST;
}

void vfl_lookup_queue_start(vfl_lookup_queue *out, const vfl_predictor *predictor)
{
    *out = (vfl_lookup_queue){.predictor = predictor, .met = *predictor};
    pthread_mutex_init(&out->lock, NULL);
    pthread_cond_init(&out->changed, NULL);
    out->state = has_no_hosts(out) ? VFL_HOSTS_READY : VFL_HOSTS_AWAY;
    for (size_t host = 0; host < VFL_MAX_PARTIES; host++)
        out->drift[host] = NAN;
}

/* A request may give up at any time, so the round has copies of its ids. */
static vfl_status take_requests(vfl_names *out, vfl_arena *arena, vfl_lookup_queue *queue,
                                vfl_error *err)
{
    size_t count = 0;
    bool full = false;

    for (waiting_request *r = queue->waiting; r != NULL; r = r->next) {
        r->place = 0;
        if (r->done || full || count + r->ids.count > VFL_MOST_LOOKUPS || (r->alone && count > 0))
            continue;
        full = r->alone;
        r->place = count + 1;
        count += r->ids.count;
    }
    *out = (vfl_names){count, VFL_NEW(arena, const char *, count)};
    VFL_TRY(vfl_arena_check(arena, err));
    for (const waiting_request *r = queue->waiting; r != NULL; r = r->next)
        for (size_t i = 0; i < r->ids.count && r->place > 0; i++)
            out->items[r->place - 1 + i] = vfl_arena_printf(arena, "%s", r->ids.items[i]);
    return vfl_arena_check(arena, err);
}

/* A host counts nothing of a round that it refuses, so a request that shared one may fit yet. */
static void hand_back(vfl_lookup_queue *queue, const vfl_lookup_client *client, vfl_host_scores all,
                      size_t asked)
{
    const vfl_predictor *predictor = queue->predictor;
    const size_t outcomes = client->session.sharing.outcomes;

    for (waiting_request *r = queue->waiting; r != NULL; r = r->next) {
        if (r->place == 0)
            continue;
        r->alone = client->refusal.cause == VFL_OVER_CAP && r->ids.count < asked;
        if (r->alone)
            continue;
        const vfl_host_scores own = vfl_host_scores_from(predictor, all, r->place - 1);
        memcpy(r->out.matched, own.matched, r->ids.count * sizeof *own.matched);
        memcpy(r->out.scores, own.scores, r->ids.count * outcomes * sizeof *own.scores);
        memcpy(r->out.reasons, own.reasons, r->ids.count * predictor->wanted * sizeof *own.reasons);
        r->refusal = client->refusal;
        r->done = true;
    }
    memcpy(queue->drift, client->drift, sizeof queue->drift);
    queue->state = client->ready ? VFL_HOSTS_READY : VFL_HOSTS_LOADING;
    queue->has_been_ready |= client->ready;
    queue->answered = vfl_now();
    pthread_cond_broadcast(&queue->changed);
}

static bool any_waiting(const vfl_lookup_queue *queue)
{
    const waiting_request *r = queue->waiting;

    while (r != NULL && r->done)
        r = r->next;
    return r != NULL;
}

static double patience_for(const vfl_lookup_session *session, size_t lookups)
{
    size_t rows = 0;

    if (session->predictor->model.shared)
        return AWAY_SECONDS;
    for (size_t host = VFL_FIRST_HOST; host < session->party->job->party_count; host++)
        rows += vfl_lookup_shows_ids(session, host) ? lookups : LEAST_PIECE_ROWS;
    return AWAY_SECONDS + SHARE_SECONDS * (double)(rows * session->sharing.outcomes);
}

static piece_size first_piece(double round_trip)
{
    return (piece_size){.rows = LEAST_PIECE_ROWS, .round_trip = round_trip, .quickest = INFINITY};
}

/* A request may have waited for a piece already, so its own round has none. But under steady
 * look-ups, the table still gets half of the time. */
static size_t room_for(const piece_size *piece, bool ready, size_t lookups)
{
    if (!ready)
        return VFL_MOST_PIECE_ROWS;
    return lookups == 0 || vfl_now() >= piece->due ? piece->rows : 0;
}

/* So that the table moves, a piece may take as long as a long line's round trip, and half as
 * long again as even the smallest does: the lattice cipher's needs a round trip of its own. */
static void adjust(piece_size *piece, bool loading, double seconds)
{
    const double round_trip = fmin(piece->round_trip, seconds);

    if (!loading) {
        *piece = first_piece(round_trip);
        return;
    }
    piece->round_trip = round_trip;
    piece->quickest = fmin(piece->quickest, seconds);
    piece->due = vfl_now() + seconds - round_trip;
    const double allowed =
        fmax(round_trip + fmax(PIECE_SECONDS, round_trip), 1.5 * piece->quickest);
    const double rows = (double)piece->rows * fmin(2, allowed / seconds);
    piece->rows = (size_t)fmax(LEAST_PIECE_ROWS, fmin(rows, VFL_MOST_PIECE_ROWS));
}

/* It holds the lock but while it speaks. */
static vfl_status run_round(vfl_lookup_queue *queue, vfl_lookup_client *client, vfl_arena *arena,
                            piece_size *piece, vfl_error *err)
{
    const bool ready = queue->state == VFL_HOSTS_READY;
    vfl_host_scores all;
    vfl_names ids;

    while (ready && !client->loading && !any_waiting(queue) &&
           wait_until(queue, queue->answered + IDLE_SECONDS))
        continue;
    VFL_TRY(take_requests(&ids, arena, queue, err));
    VFL_TRY(vfl_host_scores_new(&all, arena, queue->predictor, ids.count, err));
    queue->patience = patience_for(&client->session, ids.count);
    pthread_mutex_unlock(&queue->lock);
    const double start = vfl_now();
    const size_t room = room_for(piece, ready, ids.count);
    const vfl_status status = vfl_lookup_round(client, all, ids, room, err);
    const double seconds = vfl_now() - start;
    pthread_mutex_lock(&queue->lock);
    VFL_TRY(status);
    if (room > 0)
        adjust(piece, ready && client->loading, seconds);
    hand_back(queue, client, all, ids.count);
    return VFL_OK;
}

vfl_status vfl_lookup_queue_run(vfl_lookup_queue *queue, vfl_party *party, vfl_error *err)
{
    vfl_lookup_client client = {0};
    piece_size piece = first_piece(INFINITY);

    pthread_mutex_lock(&queue->lock);
    queue->met = *queue->predictor;
    queue->met.arena = (vfl_arena){0};
    queue->state = VFL_HOSTS_LOADING;
    pthread_mutex_unlock(&queue->lock);
    vfl_status status = vfl_lookup_open(&client.session, &queue->met, party, false, err);
    pthread_mutex_lock(&queue->lock);
    while (status == VFL_OK) {
        vfl_arena arena = {0};
        status = run_round(queue, &client, &arena, &piece, err);
        vfl_arena_free(&arena);
    }
    queue->state = VFL_HOSTS_AWAY;
    pthread_cond_broadcast(&queue->changed);
    while (queue->visitors > 0)
        pthread_cond_wait(&queue->changed, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
    vfl_lookup_client_close(&client);
    vfl_arena_free(&queue->met.arena);
    return status;
}

static vfl_hosts_state state_now(const vfl_lookup_queue *queue)
{
    const bool silent = !has_no_hosts(queue) && vfl_now() >= queue->answered + queue->patience;

    return queue->state == VFL_HOSTS_READY && silent ? VFL_HOSTS_AWAY : queue->state;
}

vfl_hosts_state vfl_lookup_queue_state(vfl_lookup_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    const vfl_hosts_state state = state_now(queue);
    pthread_mutex_unlock(&queue->lock);
    return state;
}

bool vfl_lookup_queue_has_been_ready(vfl_lookup_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    const bool ready = queue->has_been_ready;
    pthread_mutex_unlock(&queue->lock);
    return ready;
}

double vfl_lookup_queue_drift(vfl_lookup_queue *queue, size_t host)
{
    pthread_mutex_lock(&queue->lock);
    const double drift = queue->drift[host];
    pthread_mutex_unlock(&queue->lock);
    return drift;
}

const vfl_predictor *vfl_lookup_queue_enter(vfl_lookup_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    const bool open = state_now(queue) == VFL_HOSTS_READY;
    queue->visitors += open;
    pthread_mutex_unlock(&queue->lock);
    return open ? &queue->met : NULL;
}

void vfl_lookup_queue_leave(vfl_lookup_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    if (--queue->visitors == 0 && queue->state != VFL_HOSTS_READY)
        pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

static void wait_in_line(vfl_lookup_queue *queue, waiting_request *request)
{
    waiting_request **link = &queue->waiting;
    const double start = vfl_now();

    pthread_mutex_lock(&queue->lock);
    while (*link != NULL)
        link = &(*link)->next;
    *link = request;
    pthread_cond_broadcast(&queue->changed);
    while (!request->done && queue->state == VFL_HOSTS_READY) {
        const double deadline = fmax(start, queue->answered) + queue->patience;
        if (vfl_now() >= deadline)
            break;
        wait_until(queue, deadline);
    }
    for (link = &queue->waiting; *link != request;)
        link = &(*link)->next;
    *link = request->next;
    pthread_mutex_unlock(&queue->lock);
}

vfl_status vfl_look_up(vfl_lookup_queue *queue, vfl_host_scores out, vfl_names ids, vfl_error *err)
{
    waiting_request request = {.ids = ids, .out = out};

    if (has_no_hosts(queue))
        return VFL_OK;
    wait_in_line(queue, &request);
    if (!request.done)
        return vfl_fail(err, VFL_EPROTO, "%s is away", vfl_hosts_name(queue->predictor->job));
    const char *host = queue->predictor->job->parties[request.refusal.host].name;
    if (request.refusal.cause == VFL_OVER_CAP)
        return vfl_fail(err, VFL_EINPUT, "%s has answered as many look-ups as it allows in a day",
                        host);
    if (request.refusal.cause != 0)
        return vfl_fail(err, VFL_EPROTO,
                        "%s cannot record look-ups: its disk is full or its state is damaged",
                        host);
    return VFL_OK;
}
