#include "fl/predict/lookup_queue.h"

#include "fl/predict/lookup_client.h"

#include <math.h>
#include <string.h>

#define IDLE_SECONDS 0.25 /* between rounds with nothing to ask */
#define AWAY_SECONDS 2.0
#define SHARE_SECONDS 0.02 /* more, for each score that a round must share */
#define ROUND_SECONDS 0.1  /* that a piece of a table may add to a round */
#define LEAST_PIECE_ROWS 32

typedef struct vfl_waiting_request {
    struct vfl_waiting_request *next;
    vfl_names ids;
    vfl_host_scores out;
    size_t place; /* in the round that has it, from 1 */
    bool done;
    size_t capped; /* a host's number, or 0 */
} waiting_request;

static bool wait_until(vfl_lookup_queue *queue, double deadline)
{
    const struct timespec when = {(time_t)deadline, (long)(1e9 * (deadline - floor(deadline)))};

    return pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &when) == 0;
}

static bool has_no_hosts(const vfl_lookup_queue *queue)
{
    return queue->predictor.job->party_count == VFL_FIRST_HOST;
}

vfl_status vfl_lookup_queue_start(vfl_lookup_queue *out, const vfl_job *job, vfl_error *err)
{
    vfl_notes notes = {.speaker = job->parties[VFL_GUEST].name};
    const vfl_status status = vfl_predictor_open(&out->predictor, job, VFL_GUEST, &notes, err);

    vfl_notes_free(&notes);
    VFL_TRY(status);
    pthread_mutex_init(&out->lock, NULL);
    pthread_cond_init(&out->changed, NULL);
    if (vfl_encoder_is_sparse(out->predictor.model.encoder))
        return vfl_fail(err, VFL_EINPUT,
                        "a guest that trained on a sparse file cannot serve: use vfl predict");
    out->connected = has_no_hosts(out);
    return has_no_hosts(out) ? vfl_predictor_go_alone(&out->predictor, err) : VFL_OK;
}

/* A request may give up at any time, so the round has copies of its ids. */
static vfl_status take_requests(vfl_names *out, vfl_arena *arena, vfl_lookup_queue *queue,
                                vfl_error *err)
{
    size_t count = 0;

    for (waiting_request *r = queue->waiting; r != NULL; r = r->next) {
        r->place = 0;
        if (r->done || count + r->ids.count > VFL_MOST_LOOKUPS)
            continue;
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

static void hand_back(vfl_lookup_queue *queue, const vfl_lookup_client *client, vfl_host_scores all)
{
    const vfl_predictor *predictor = &queue->predictor;
    const size_t outcomes = client->session.sharing.outcomes;

    for (waiting_request *r = queue->waiting; r != NULL; r = r->next) {
        if (r->place == 0)
            continue;
        const vfl_host_scores own = vfl_host_scores_from(predictor, all, r->place - 1);
        memcpy(r->out.matched, own.matched, r->ids.count * sizeof *own.matched);
        memcpy(r->out.scores, own.scores, r->ids.count * outcomes * sizeof *own.scores);
        memcpy(r->out.reasons, own.reasons, r->ids.count * predictor->wanted * sizeof *own.reasons);
        r->capped = client->capped;
        r->done = true;
    }
    memcpy(queue->drift, client->drift, sizeof queue->drift);
    if (client->ready && !queue->connected)
        vfl_note(client->session.party->notes, "ready to score");
    queue->connected = client->ready;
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

/* It holds the lock but while it speaks. A table that replaces another comes in pieces of *room
 * rows, which are kept as large as they can be without holding up the look-ups. */
static vfl_status run_round(vfl_lookup_queue *queue, vfl_lookup_client *client, vfl_arena *arena,
                            size_t *room, vfl_error *err)
{
    const size_t wanted = queue->connected ? *room : VFL_MOST_PIECE_ROWS;
    vfl_host_scores all;
    vfl_names ids;

    while (queue->connected && !client->loading && !any_waiting(queue) &&
           wait_until(queue, queue->answered + IDLE_SECONDS))
        continue;
    VFL_TRY(take_requests(&ids, arena, queue, err));
    VFL_TRY(vfl_host_scores_new(&all, arena, &queue->predictor, ids.count, err));
    queue->patience = patience_for(&client->session, ids.count);
    pthread_mutex_unlock(&queue->lock);
    const double start = vfl_now();
    const vfl_status status = vfl_lookup_round(client, all, ids, wanted, err);
    const double seconds = vfl_now() - start;
    pthread_mutex_lock(&queue->lock);
    VFL_TRY(status);
    if (!client->loading || !queue->connected)
        *room = LEAST_PIECE_ROWS;
    else if (seconds < ROUND_SECONDS)
        *room = vfl_min(2 * *room, VFL_MOST_PIECE_ROWS);
    else if (seconds > 2 * ROUND_SECONDS)
        *room = vfl_max(*room / 2, LEAST_PIECE_ROWS);
    hand_back(queue, client, all);
    return VFL_OK;
}

vfl_status vfl_lookup_queue_run(vfl_lookup_queue *queue, vfl_party *party, vfl_error *err)
{
    vfl_lookup_client client = {0};
    vfl_status status = vfl_lookup_open(&client.session, &queue->predictor, party, false, err);
    size_t room = LEAST_PIECE_ROWS;

    pthread_mutex_lock(&queue->lock);
    while (status == VFL_OK) {
        vfl_arena arena = {0};
        status = run_round(queue, &client, &arena, &room, err);
        vfl_arena_free(&arena);
    }
    queue->connected = false;
    pthread_cond_broadcast(&queue->changed);
    while (queue->visitors > 0)
        pthread_cond_wait(&queue->changed, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
    vfl_lookup_client_close(&client);
    return status;
}

bool vfl_lookup_queue_enter(vfl_lookup_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    const bool open =
        queue->connected && (has_no_hosts(queue) || vfl_now() < queue->answered + queue->patience);
    queue->visitors += open;
    pthread_mutex_unlock(&queue->lock);
    return open;
}

void vfl_lookup_queue_leave(vfl_lookup_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    if (--queue->visitors == 0 && !queue->connected)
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
    while (!request->done && queue->connected) {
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
        return vfl_fail(err, VFL_EPROTO, "a host is away");
    if (request.capped > 0)
        return vfl_fail(err, VFL_EINPUT, "%s has answered as many look-ups as it allows in a day",
                        queue->predictor.job->parties[request.capped].name);
    return VFL_OK;
}
