#include "fl/net/mpi.h"

#include "fl/job/exit.h"

#include <errno.h>
#include <math.h>
#include <mpi.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* MPI's own waits spin, so the thread polls and naps. A nap is a fraction of the time for which
 * nothing has happened: a quick reply is seen quickly, and a long wait costs little. */
#define SHORTEST_NAP 20e-6
#define LONGEST_NAP 1e-3
#define NAP_FRACTION 0.125

#define SLOTS 4 /* chunks under way in each direction */
#define CHUNK (512 << 10)
#define TURN_SECONDS 2.0 /* for each process that is asked in turn to be the referee */

enum {
    TAG_CHUNK,
    TAG_NOTICE
};

/* Notices are not authenticated: whoever can forge one could as well cut the connection. */
typedef enum {
    NO_NOTICE,
    STOP_FAILED,    /* with exit status 1 */
    STOP_BAD_INPUT, /* with exit status 2 */
    MAY_I_PRINT,
    YOU_MAY_PRINT,
} notice;

typedef struct {
    MPI_Request request; /* null when the slot is the thread's */
    int length, done;
    char bytes[CHUNK];
} slot;

/* The far end of a link's socket. */
typedef struct {
    int socket;
    size_t next_out, next_in;
    slot out[SLOTS], in[SLOTS];
} tunnel;

static struct {
    pthread_t thread;
    vfl_mpi_world world;
    tunnel *_Atomic *tunnels; /* by process; NULL for none */
    struct pollfd *sockets;
    _Atomic enum {
        STARTING,
        RUNNING,
        LEAVING,
        LEFT
    } stage;
    atomic_int ask, announce; /* a referee, plus 1; an exit status */
    atomic_bool may_print;
    bool refereed; /* some process has had our leave to print */
} mpi;

static _Noreturn void die(const vfl_error *err)
{
    _exit(vfl_exit_status(VFL_EPROTO, "vfl", err));
}

static void on_error(MPI_Comm *communicator, int *code, ...)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    vfl_error err;

    (void)communicator;
    MPI_Error_string(*code, text, &length);
    vfl_explain(&err, "the connection to another rank failed: %s", text);
    die(&err);
}

static void tell(int process, notice what)
{
    static const uint8_t bytes[] = {NO_NOTICE, STOP_FAILED, STOP_BAD_INPUT, MAY_I_PRINT,
                                    YOU_MAY_PRINT};
    MPI_Request request = MPI_REQUEST_NULL;

    MPI_Isend(&bytes[what], 1, MPI_BYTE, process, TAG_NOTICE, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
} /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker): a freed request needs no wait */

static void trade_notices(void)
{
    const int referee = atomic_exchange(&mpi.ask, 0) - 1,
              exit_status = atomic_exchange(&mpi.announce, 0);
    int found = 0;
    uint8_t what = NO_NOTICE;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status from;

    if (referee >= 0)
        tell(referee, MAY_I_PRINT);
    for (size_t process = 0; process < mpi.world.size && exit_status != 0; process++)
        if (process != mpi.world.rank)
            tell((int)process, (notice)exit_status);
    MPI_Improbe(MPI_ANY_SOURCE, TAG_NOTICE, MPI_COMM_WORLD, &found, &message, &from);
    if (found)
        MPI_Mrecv(&what, 1, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    if (what == MAY_I_PRINT && !mpi.refereed)
        tell(from.MPI_SOURCE, YOU_MAY_PRINT);
    mpi.refereed |= what == MAY_I_PRINT;
    if (what == YOU_MAY_PRINT)
        mpi.may_print = true;
    if (what == STOP_FAILED || what == STOP_BAD_INPUT)
        _exit(what);
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): requests are tested on later calls */

/* This and the next give whether anything moved. */
static bool pump_out(tunnel *t, int process, short *events)
{
    slot *s = &t->out[t->next_out % SLOTS];
    int free = 0;

    MPI_Test(&s->request, &free, MPI_STATUS_IGNORE);
    const ssize_t length = free ? recv(t->socket, s->bytes, CHUNK, 0) : -1;
    if (free && length != 0)
        *events |= POLLIN;
    if (length <= 0)
        return false;
    MPI_Isend(s->bytes, (int)length, MPI_BYTE, process, TAG_CHUNK, MPI_COMM_WORLD, &s->request);
    t->next_out++;
    return true;
}

static bool pump_in(tunnel *t, int process, short *events)
{
    slot *s = &t->in[t->next_in % SLOTS];
    MPI_Status envelope;
    int arrived = 0;

    if (s->request != MPI_REQUEST_NULL) {
        MPI_Test(&s->request, &arrived, &envelope);
        if (!arrived)
            return false;
        MPI_Get_count(&envelope, MPI_BYTE, &s->length);
        s->done = 0;
    }
    const ssize_t step = send(t->socket, s->bytes + s->done, (size_t)(s->length - s->done), 0);
    if (step < 0 && errno == EAGAIN) {
        *events |= POLLOUT;
        return false;
    }
    s->done = step < 0 ? s->length : s->done + (int)step; /* nobody reads a finished link */
    if (s->done == s->length) {
        MPI_Irecv(s->bytes, CHUNK, MPI_BYTE, process, TAG_CHUNK, MPI_COMM_WORLD, &s->request);
        t->next_in++;
    }
    return true;
}

static bool pump(void)
{
    bool moved = false;

    for (size_t process = 0; process < mpi.world.size; process++) {
        tunnel *t = mpi.tunnels[process];
        struct pollfd *watched = &mpi.sockets[process];
        watched->events = 0;
        if (t != NULL) {
            moved |= pump_out(t, (int)process, &watched->events);
            moved |= pump_in(t, (int)process, &watched->events);
        }
        watched->fd = watched->events != 0 ? t->socket : -1;
    }
    return moved;
}

static void serve(void)
{
    MPI_Request everyone = MPI_REQUEST_NULL;
    double last_event = vfl_now();

    for (int all_leaving = 0; !all_leaving;) {
        trade_notices();
        if (pump()) {
            last_event = vfl_now();
            continue;
        }
        if (mpi.stage == LEAVING && everyone == MPI_REQUEST_NULL)
            MPI_Ibarrier(MPI_COMM_WORLD, &everyone);
        if (everyone != MPI_REQUEST_NULL)
            MPI_Test(&everyone, &all_leaving, MPI_STATUS_IGNORE);
        const double nap =
            fmin(fmax(NAP_FRACTION * (vfl_now() - last_event), SHORTEST_NAP), LONGEST_NAP);
        ppoll(mpi.sockets, mpi.world.size, &(struct timespec){0, (long)(1e9 * nap)}, NULL);
    }
    for (size_t process = 0; process < mpi.world.size; process++)
        for (size_t i = 0; i < SLOTS && mpi.tunnels[process] != NULL; i++)
            if (mpi.tunnels[process]->in[i].request != MPI_REQUEST_NULL)
                MPI_Cancel(&mpi.tunnels[process]->in[i].request);
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void join_world(void)
{
    int level = 0, rank = 0, size = 0, local_rank = 0, local_size = 0;
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_Comm machine = MPI_COMM_NULL;
    vfl_error err;

    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &local_rank);
    MPI_Comm_size(machine, &local_size);
    MPI_Comm_free(&machine);

    mpi.world =
        (vfl_mpi_world){(size_t)rank, (size_t)size, (unsigned)local_rank, local_size == size};
    mpi.tunnels = calloc((size_t)size, sizeof *mpi.tunnels);
    mpi.sockets = calloc((size_t)size, sizeof *mpi.sockets);
    if (mpi.tunnels == NULL || mpi.sockets == NULL) {
        vfl_explain(&err, "out of memory");
        die(&err);
    }
}

static void *run_thread(void *unused)
{
    prctl(PR_SET_TIMERSLACK, 1000UL); /* in nanoseconds; the default is longer than a short nap */
    join_world();
    mpi.stage = RUNNING;
    serve();
    MPI_Finalize();
    mpi.stage = LEFT;
    return unused;
}

/* There are no signs of life while MPI starts or shuts down, so the caller keeps the time. */
static void wait_out(unsigned stage, const char *doing, double patience)
{
    vfl_error err;

    for (const double deadline = vfl_now() + patience; mpi.stage == stage; usleep(500)) {
        if (vfl_now() > deadline) {
            vfl_explain(&err, "some rank has not %s the job after %g s", doing, patience);
            die(&err);
        }
    }
}

bool vfl_mpi_launched(void)
{
    /* A PMIx rank alone may be inherited from whatever started the user's shell. */
    const char *tasks = getenv("SLURM_STEP_NUM_TASKS");

    return getenv("OMPI_COMM_WORLD_RANK") != NULL ||
           (tasks != NULL && strtoul(tasks, NULL, 10) > 1 &&
            (getenv("PMIX_RANK") != NULL || getenv("PMI_RANK") != NULL));
}

vfl_mpi_world vfl_mpi_start(double patience)
{
    vfl_error err;

    /* On busy cores, each poll would otherwise give away a whole time slice. */
    setenv("OMPI_MCA_mpi_yield_when_idle", "0", 0);
    /* Containers often deny process_vm_readv, and Open MPI then complains at every message. */
    setenv("OMPI_MCA_btl_vader_single_copy_mechanism", "none", 0);
    if (vfl_start_quiet_thread(&mpi.thread, run_thread, NULL, &err) != VFL_OK)
        die(&err);
    wait_out(STARTING, "joined", patience);
    return mpi.world;
}

/* Gives our end of a socket that leads to the process. */
static vfl_status dig_tunnel(int *out, size_t process, vfl_error *err)
{
    const int room = SLOTS * CHUNK;
    tunnel *t = calloc(1, sizeof *t);
    int ends[2];

    if (t == NULL ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
        free(t);
        return vfl_fail(err, VFL_ENOMEM, "out of memory, or of open files");
    }
    for (size_t i = 0; i < 2; i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    for (size_t i = 0; i < SLOTS; i++)
        t->out[i].request = t->in[i].request = MPI_REQUEST_NULL;
    t->socket = ends[0];
    *out = ends[1];
    mpi.tunnels[process] = t;
    return VFL_OK;
}

vfl_status vfl_mpi_link(vfl_mailbox *mailbox, size_t first, const vfl_credentials *ours,
                        vfl_error *err)
{
    /* Every rank takes its peers in rising order, so no two wait for each other. */
    for (size_t rank = first; rank < first + mpi.world.size; rank++) {
        vfl_connection connection;
        int socket = -1;
        if (!vfl_ranks_talk(mailbox->job, rank, mailbox->rank))
            continue;
        VFL_TRY(dig_tunnel(&socket, rank - first, err));
        const vfl_status status =
            vfl_tls_connect(ours, &connection, socket, rank < mailbox->rank ? rank : SIZE_MAX,
                            vfl_now() + mailbox->job->timeout, err);
        if (status == VFL_EIO || (status == VFL_OK && connection.peer != rank))
            return vfl_fail(err, VFL_EPROTO,
                            "%s has been silent for %g s, the job's timeout, or runs another job",
                            vfl_rank_named(mailbox->job, rank).text, mailbox->job->timeout);
        if (status != VFL_OK)
            return VFL_EINPUT;
        VFL_TRY(vfl_stream_open(mailbox, rank, false, err));
        pthread_mutex_lock(mailbox->lock);
        vfl_stream_offer(mailbox->peers[rank].link, vfl_line_of_tls(connection.ssl));
        pthread_mutex_unlock(mailbox->lock);
    }
    return VFL_OK;
}

void vfl_mpi_await_turn(bool heard)
{
    for (size_t turn = heard ? 0 : 2; turn < 4; turn++) {
        if (turn >= 2) /* the first referee may be frozen */
            mpi.ask = (int)((turn - 2) % mpi.world.size) + 1;
        for (const double end = vfl_now() + TURN_SECONDS; vfl_now() < end; usleep(1000))
            if (mpi.may_print)
                return;
    }
}

void vfl_mpi_abort(int exit_status)
{
    /* mpirun ends the others when we exit, but not every launcher does. */
    mpi.announce = exit_status;
    usleep(30000);
    _exit(exit_status);
}

void vfl_mpi_finish(double patience)
{
    mpi.stage = LEAVING;
    wait_out(LEAVING, "left", patience);
    pthread_join(mpi.thread, NULL);
}
