#include "fl/net/pulse.h"

#include "fl/job/exit.h"
#include "fl/net/rank.h"

#include <math.h>
#include <mpi.h>
#include <unistd.h>

#define BEAT_SECONDS 0.2
#define REFEREE_SECONDS 3.0 /* after which a failing rank prints without leave */

typedef enum {
    ALIVE,
    LEAVING,
    MAY_I_PRINT,
    YOU_MAY_PRINT,
    STOP_FAILED,    /* with exit status 1 */
    STOP_BAD_INPUT, /* with exit status 2 */
} notice;

static void tell(size_t rank, notice what)
{
    static const uint8_t bytes[] = {ALIVE,         LEAVING,     MAY_I_PRINT,
                                    YOU_MAY_PRINT, STOP_FAILED, STOP_BAD_INPUT};
    MPI_Request request = MPI_REQUEST_NULL;

    MPI_Isend(&bytes[what], 1, MPI_BYTE, (int)rank, VFL_TAG_NOTICE, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
} /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker): a freed request needs no wait */

static void tell_others(const vfl_pulse *pulse, notice what)
{
    for (size_t rank = 0; rank < pulse->ranks; rank++)
        if (rank != pulse->rank)
            tell(rank, what);
}

/* Act on the notices that have arrived. True if one gives us leave to print. */
static bool read_notices(vfl_pulse *pulse)
{
    for (;;) {
        int found = 0;
        uint8_t what = ALIVE;
        MPI_Message message = MPI_MESSAGE_NULL;
        MPI_Status from;

        MPI_Improbe(MPI_ANY_SOURCE, VFL_TAG_NOTICE, MPI_COMM_WORLD, &found, &message, &from);
        if (!found)
            return false;
        MPI_Mrecv(&what, 1, MPI_BYTE, &message, MPI_STATUS_IGNORE);
        pulse->peers[from.MPI_SOURCE].silence = 0;
        pulse->peers[from.MPI_SOURCE].left |= what == LEAVING;
        if (what == MAY_I_PRINT && !pulse->refereed) {
            pulse->refereed = true;
            tell((size_t)from.MPI_SOURCE, YOU_MAY_PRINT);
        }
        if (what == YOU_MAY_PRINT)
            return true;
        if (what >= STOP_FAILED)
            _exit(what == STOP_BAD_INPUT ? 2 : 1);
    }
}

static _Noreturn void fail(vfl_pulse *pulse, size_t referee, vfl_status status,
                           const vfl_error *err)
{
    const double asked = vfl_now();

    tell(referee, MAY_I_PRINT);
    while (!read_notices(pulse) && vfl_now() - asked < REFEREE_SECONDS)
        usleep(1000);
    const int code = vfl_exit_status(status, vfl_rank_named(pulse->job, pulse->rank).text, err);

    /* mpirun ends the others when we exit, but not every launcher does. */
    tell_others(pulse, code == 2 ? STOP_BAD_INPUT : STOP_FAILED);
    for (int i = 0; i < 20; i++) {
        read_notices(pulse);
        usleep(1000);
    }
    _exit(code);
}

void vfl_pulse_fail(vfl_pulse *pulse, vfl_status status, const vfl_error *err)
{
    fail(pulse, 0, status, err);
}

void vfl_pulse_die(const char *speaker, vfl_status status, const vfl_error *err)
{
    _exit(vfl_exit_status(status, speaker, err));
}

static _Noreturn void report_frozen(vfl_pulse *pulse, size_t rank)
{
    vfl_error err;

    vfl_explain(&err,
                "%s (rank %zu) has been silent for %g s, the job's timeout: its process or machine "
                "is frozen, or the network is down",
                vfl_rank_named(pulse->job, rank).text, rank, pulse->job->timeout);
    fail(pulse, rank == 0 ? 1 : 0, VFL_EPROTO, &err);
}

void vfl_pulse_tend(vfl_pulse *pulse)
{
    const double now = vfl_now();
    /* Time for which we were suspended ourselves is not the others' silence. */
    const double listened = fmin(now - pulse->last_look, BEAT_SECONDS);

    pulse->last_look = now;
    read_notices(pulse);
    if (now - pulse->last_beat >= BEAT_SECONDS && !pulse->leaving) {
        pulse->last_beat = now;
        tell_others(pulse, ALIVE);
    }
    for (size_t rank = 0; rank < pulse->ranks && pulse->job != NULL; rank++) {
        struct vfl_pulse_peer *peer = &pulse->peers[rank];
        peer->silence += listened;
        if (rank != pulse->rank && !peer->left && peer->silence > pulse->job->timeout)
            report_frozen(pulse, rank);
    }
}

bool vfl_pulse_leave(vfl_pulse *pulse)
{
    size_t left = 0;

    if (!pulse->leaving)
        tell_others(pulse, LEAVING);
    pulse->leaving = true;
    for (size_t rank = 0; rank < pulse->ranks; rank++)
        left += pulse->peers[rank].left;
    return left + 1 == pulse->ranks;
}
