#include "fl/net/wire.h"

#include "fl/net/pulse.h"
#include "fl/net/rank.h"

#include <math.h>
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

/* MPI's own waits spin, so the thread polls and naps. A nap is a fraction of the time for which
 * nothing has happened: a quick reply is seen quickly, and a long wait costs little. */
#define SHORTEST_NAP 20e-6
#define LONGEST_NAP 1e-3
#define NAP_FRACTION 0.125

/* Pieces fetched before they are asked for: in all, and at least from each rank. */
#define PIECES_AHEAD 192
#define PIECES_AHEAD_OF_EACH 16

/* Allowed for MPI to start or to shut down, beyond the job's timeout. */
#define GRACE_SECONDS 60

typedef struct {
    vfl_piece_queue outbox, inbox;      /* under the lock */
    size_t undelivered;                 /* messages; under the lock */
    vfl_piece_queue sending, receiving; /* with MPI; the thread's own */
} lane;

static struct {
    pthread_t thread;
    vfl_pulse pulse; /* the thread's own, once it has started */
    lane *lanes;     /* by rank */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t for_thread, for_user;
    enum {
        STARTING,
        RUNNING,
        LEAVING,
        LEFT,
    } stage;
    bool called; /* the user has done something since the thread last looked */
    vfl_status failure;
    const vfl_error *reason;
} wire = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .for_thread = PTHREAD_COND_INITIALIZER,
    .for_user = PTHREAD_COND_INITIALIZER,
};

/* With the lock held. False once the deadline, on the clock of vfl_now, has passed. */
static bool wait_until(pthread_cond_t *condition, double deadline)
{
    const struct timespec when = {(time_t)deadline, (long)(1e9 * (deadline - floor(deadline)))};

    return pthread_cond_clockwait(condition, &wire.lock, CLOCK_MONOTONIC, &when) == 0;
}

static bool has_finished(const vfl_piece_queue *queue)
{
    int finished = 0;

    if (queue->first != NULL) {
        MPI_Request request = queue->first->request;
        MPI_Test(&request, &finished, MPI_STATUS_IGNORE);
    }
    return finished;
}

/* This and the next three give whether anything happened. */
static bool start_sends(lane *to, size_t rank)
{
    pthread_mutex_lock(&wire.lock);
    vfl_piece_queue waiting = to->outbox;
    to->outbox = (vfl_piece_queue){0};
    pthread_mutex_unlock(&wire.lock);

    const bool any = waiting.count > 0;
    for (vfl_piece *piece = NULL; (piece = vfl_piece_pop(&waiting)) != NULL;) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Isend(piece->bytes, (int)piece->length, MPI_BYTE, (int)rank, VFL_TAG_PIECE,
                  MPI_COMM_WORLD, &request);
        /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): has_finished tests it */
        piece->request = request;
        vfl_piece_push(&to->sending, piece);
    }
    return any;
}

static bool finish_sends(lane *to)
{
    bool any = false;

    for (; has_finished(&to->sending); any = true) {
        vfl_piece *piece = vfl_piece_pop(&to->sending);
        if (piece->ends_message) {
            pthread_mutex_lock(&wire.lock);
            if (to->undelivered-- > 1) /* nobody waits for room in an empty window */
                pthread_cond_signal(&wire.for_user);
            pthread_mutex_unlock(&wire.lock);
        }
        vfl_piece_free(piece);
    }
    return any;
}

/* One piece at a time: within a machine this call does the copying, and others wait their turn. */
static bool start_receive(lane *from, size_t rank)
{
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status envelope;
    int found = 0, length = 0;
    vfl_error err;

    pthread_mutex_lock(&wire.lock);
    const size_t ahead = from->inbox.count + from->receiving.count;
    pthread_mutex_unlock(&wire.lock);
    if (ahead < vfl_max(PIECES_AHEAD / wire.pulse.ranks, PIECES_AHEAD_OF_EACH))
        MPI_Improbe((int)rank, VFL_TAG_PIECE, MPI_COMM_WORLD, &found, &message, &envelope);
    if (!found)
        return false;

    MPI_Get_count(&envelope, MPI_BYTE, &length);
    if ((size_t)length > VFL_PIECE_BYTES)
        vfl_pulse_fail(&wire.pulse,
                       vfl_fail(&err, VFL_EPROTO, "%s sent a piece that is too long",
                                vfl_rank_named(wire.pulse.job, rank).text),
                       &err);
    vfl_piece *piece = vfl_piece_new((size_t)length);
    if (piece == NULL)
        vfl_pulse_fail(&wire.pulse, vfl_no_memory(&err), &err);
    MPI_Imrecv(piece->bytes, length, MPI_BYTE, &message, &request);
    piece->request = request;
    vfl_piece_push(&from->receiving, piece);
    return true;
}

static bool finish_receives(lane *from, size_t rank)
{
    bool any = false;

    for (; has_finished(&from->receiving); any = true) {
        /* On a slow link, heartbeats queue behind the data. */
        wire.pulse.peers[rank].silence = 0;
        pthread_mutex_lock(&wire.lock);
        vfl_piece_push(&from->inbox, vfl_piece_pop(&from->receiving));
        pthread_mutex_unlock(&wire.lock);
        pthread_cond_signal(&wire.for_user);
    }
    return any;
}

static bool move_pieces(void)
{
    bool any = false;

    for (size_t rank = 0; rank < wire.pulse.ranks; rank++) {
        lane *peer = &wire.lanes[rank];
        if (rank == wire.pulse.rank)
            continue;
        any |= start_sends(peer, rank);
        any |= finish_sends(peer);
        any |= start_receive(peer, rank);
        any |= finish_receives(peer, rank);
    }
    return any;
}

/* With the lock held. */
static bool all_delivered(void)
{
    for (size_t rank = 0; rank < wire.pulse.ranks; rank++)
        if (wire.lanes[rank].undelivered > 0)
            return false;
    return true;
}

static void serve(void)
{
    double last_event = vfl_now();

    for (;;) {
        vfl_pulse_tend(&wire.pulse);
        const bool moved = move_pieces();
        const double now = vfl_now();
        const double nap = fmin(fmax(NAP_FRACTION * (now - last_event), SHORTEST_NAP), LONGEST_NAP);

        pthread_mutex_lock(&wire.lock);
        if (!moved && !wire.called)
            wait_until(&wire.for_thread, now + nap);
        if (moved || wire.called)
            last_event = vfl_now();
        wire.called = false;
        const vfl_status failure = wire.failure;
        const bool may_leave = wire.stage == LEAVING && all_delivered();
        pthread_mutex_unlock(&wire.lock);

        if (failure != VFL_OK)
            vfl_pulse_fail(&wire.pulse, failure, wire.reason);
        if (may_leave && vfl_pulse_leave(&wire.pulse))
            return;
    }
}

static void on_mpi_error(MPI_Comm *communicator, int *code, ...)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    vfl_error err;

    (void)communicator;
    MPI_Error_string(*code, text, &length);
    vfl_pulse_die(vfl_rank_named(wire.pulse.job, wire.pulse.rank).text,
                  vfl_fail(&err, VFL_EPROTO, "the connection to another rank failed: %s", text),
                  &err);
}

static void start_mpi(void)
{
    int level = 0, rank = 0, ranks = 0;
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    vfl_error err;

    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_create_errhandler(on_mpi_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);

    wire.pulse.rank = (size_t)rank;
    wire.pulse.ranks = (size_t)ranks;
    wire.pulse.peers = calloc((size_t)ranks, sizeof *wire.pulse.peers);
    wire.lanes = calloc((size_t)ranks, sizeof *wire.lanes);
    if (wire.pulse.peers == NULL || wire.lanes == NULL)
        vfl_pulse_die("vfl", vfl_no_memory(&err), &err);
}

static void advance_stage(void)
{
    pthread_mutex_lock(&wire.lock);
    wire.stage++;
    pthread_cond_signal(&wire.for_user);
    pthread_mutex_unlock(&wire.lock);
}

static void *run_thread(void *unused)
{
    prctl(PR_SET_TIMERSLACK, 1000UL); /* in nanoseconds; the default is longer than a short nap */
    start_mpi();
    advance_stage();
    serve();
    MPI_Finalize();
    advance_stage();
    return unused;
}

/* There are no heartbeats while MPI starts or shuts down, so the user's thread keeps the time. */
static void wait_out_stage(unsigned stage, const char *doing)
{
    const double limit = GRACE_SECONDS + (wire.pulse.job != NULL ? wire.pulse.job->timeout : 0);
    const double deadline = vfl_now() + limit;
    vfl_error err;

    pthread_mutex_lock(&wire.lock);
    while (wire.stage == stage)
        if (!wait_until(&wire.for_user, deadline) && wire.stage == stage)
            vfl_pulse_die(
                "vfl",
                vfl_fail(&err, VFL_EPROTO, "some rank has not %s the job after %g s", doing, limit),
                &err);
    pthread_mutex_unlock(&wire.lock);
}

/* With the lock held. */
static void call_thread(void)
{
    wire.called = true;
    pthread_cond_signal(&wire.for_thread);
}

void vfl_wire_start(const vfl_job *job, size_t *rank, size_t *ranks)
{
    vfl_error err;

    /* On busy cores, each poll would otherwise give away a whole time slice. */
    setenv("OMPI_MCA_mpi_yield_when_idle", "0", 0);
    wire.pulse.job = job;
    if (pthread_create(&wire.thread, NULL, run_thread, NULL) != 0)
        vfl_pulse_die("vfl", vfl_fail(&err, VFL_ENOMEM, "cannot start a thread"), &err);
    wait_out_stage(STARTING, "joined");
    *rank = wire.pulse.rank;
    *ranks = wire.pulse.ranks;
}

void vfl_wire_wait_for_room(size_t rank, size_t window)
{
    pthread_mutex_lock(&wire.lock);
    while (wire.lanes[rank].undelivered >= window)
        pthread_cond_wait(&wire.for_user, &wire.lock);
    pthread_mutex_unlock(&wire.lock);
}

void vfl_wire_put(size_t rank, vfl_piece *const *pieces, size_t count)
{
    pthread_mutex_lock(&wire.lock);
    for (size_t i = 0; i < count; i++) {
        wire.lanes[rank].undelivered += pieces[i]->ends_message;
        vfl_piece_push(&wire.lanes[rank].outbox, pieces[i]);
    }
    call_thread();
    pthread_mutex_unlock(&wire.lock);
}

size_t vfl_wire_take(size_t rank, vfl_piece **pieces, size_t most)
{
    vfl_piece_queue *inbox = &wire.lanes[rank].inbox;
    size_t count = 0;

    pthread_mutex_lock(&wire.lock);
    /* The thread should look at once if we must wait, or if a full inbox has held it back. */
    if (inbox->count == 0 || inbox->count >= PIECES_AHEAD_OF_EACH)
        call_thread();
    while (inbox->count == 0)
        pthread_cond_wait(&wire.for_user, &wire.lock);
    while (count < most && inbox->count > 0)
        pieces[count++] = vfl_piece_pop(inbox);
    pthread_mutex_unlock(&wire.lock);
    return count;
}

void vfl_wire_leave(void)
{
    advance_stage();
    wait_out_stage(LEAVING, "left");
    pthread_join(wire.thread, NULL);
    free(wire.pulse.peers);
    free(wire.lanes);
    vfl_piece_free_spares();
}

void vfl_wire_fail(vfl_status status, const vfl_error *err)
{
    pthread_mutex_lock(&wire.lock);
    wire.failure = status;
    wire.reason = err;
    call_thread();
    pthread_mutex_unlock(&wire.lock);

    /* The thread ends the process, unless MPI has hung. */
    sleep(GRACE_SECONDS);
    vfl_pulse_die(vfl_rank_named(wire.pulse.job, wire.pulse.rank).text, status, err);
}
