#include "fl/net/launch.h"

#include "core/base/arena.h"
#include "fl/net/net.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOT_RUN 127 /* as a shell exits */

bool vfl_launched_as_rank(void)
{
    return getenv("OMPI_COMM_WORLD_RANK") != NULL || getenv("PMIX_RANK") != NULL ||
           getenv("PMI_RANK") != NULL;
}

bool vfl_launched_on_one_machine(size_t ranks)
{
    const char *here = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");

    return here != NULL && strtoul(here, NULL, 10) == ranks;
}

unsigned vfl_net_local_rank(const vfl_net *net)
{
    const char *number = getenv("OMPI_COMM_WORLD_LOCAL_RANK");

    (void)net;
    if (number == NULL)
        number = getenv("SLURM_LOCALID");
    return number != NULL ? (unsigned)strtoul(number, NULL, 10) : 0;
}

/* True if the environment changed. What the user has set stays. */
static bool stop_spinning(void)
{
    static const char *const settings[][2] = {
        {"OMP_WAIT_POLICY", "passive"},
        {"OPENBLAS_THREAD_TIMEOUT", "4"}, /* 2^4 cycles, the least */
    };
    bool changed = false;

    for (size_t i = 0; i < VFL_COUNT(settings); i++)
        changed |= getenv(settings[i][0]) == NULL && setenv(settings[i][0], settings[i][1], 0) == 0;
    return changed;
}

/* The words of `launcher`, this program, the command and its arguments, then NULL. */
static vfl_status command_line(char *const **out, vfl_arena *arena, vfl_names launcher,
                               const char *command, vfl_names arguments, vfl_error *err)
{
    const char **words = VFL_NEW(arena, const char *, launcher.count + arguments.count + 3);
    char *program = VFL_NEW(arena, char, PATH_MAX);
    size_t count = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    if (readlink("/proc/self/exe", program, PATH_MAX - 1) < 0)
        return vfl_fail(err, VFL_EIO, "cannot find this program's path: %s", strerror(errno));
    for (size_t i = 0; i < launcher.count; i++)
        words[count++] = launcher.items[i];
    words[count++] = program;
    words[count++] = command;
    for (size_t i = 0; i < arguments.count; i++)
        words[count++] = arguments.items[i];
    *out = (char *const *)words;
    return VFL_OK;
}

vfl_status vfl_launch_without_spinning(const char *command, vfl_names arguments, vfl_error *err)
{
    vfl_arena arena = {0};
    char *const *words = NULL;

    if (!stop_spinning())
        return VFL_OK;
    vfl_status status = command_line(&words, &arena, (vfl_names){0}, command, arguments, err);
    if (status == VFL_OK) {
        execv(words[0], words);
        status = vfl_fail(err, VFL_EIO, "cannot run %s: %s", words[0], strerror(errno));
    }
    vfl_arena_free(&arena);
    return status;
}

/* mpirun cleans up after one signal, but not after two. So it runs outside the terminal's process
 * group, and hears of signals only from us. */
static volatile sig_atomic_t mpirun_id, interrupted;

static void end_job(int number)
{
    (void)number;
    if (!interrupted)
        kill(mpirun_id, SIGTERM);
    interrupted = 1;
}

static void suspend_job(int number)
{
    kill(mpirun_id, number);
    raise(SIGSTOP);
    kill(mpirun_id, SIGCONT);
}

static vfl_status run_mpirun(int *exit_status, char *const *words, vfl_error *err)
{
    const struct sigaction end = {.sa_handler = end_job, .sa_flags = SA_RESTART};
    const struct sigaction suspend = {.sa_handler = suspend_job, .sa_flags = SA_RESTART};
    int ending = 0;

    mpirun_id = fork();
    if (mpirun_id == 0) {
        setpgid(0, 0);
        prctl(PR_SET_PDEATHSIG, SIGTERM); /* whoever kills us ends the job */
        execvp(words[0], words);
        _exit(NOT_RUN);
    }
    if (mpirun_id < 0 || sigaction(SIGINT, &end, NULL) != 0 ||
        sigaction(SIGTERM, &end, NULL) != 0 || sigaction(SIGTSTP, &suspend, NULL) != 0 ||
        waitpid(mpirun_id, &ending, 0) < 0)
        return vfl_fail(err, VFL_EIO, "cannot run mpirun: %s", strerror(errno));
    if (interrupted)
        return vfl_fail(err, VFL_EPROTO, "interrupted");
    if (WIFSIGNALED(ending))
        return vfl_fail(err, VFL_EPROTO, "mpirun was ended: %s", strsignal(WTERMSIG(ending)));

    *exit_status = WEXITSTATUS(ending);
    if (*exit_status <= 2)
        return VFL_OK;
    if (*exit_status == NOT_RUN)
        return vfl_fail(err, VFL_EIO, "cannot run mpirun: is Open MPI installed, and on the PATH?");
    if (*exit_status > 128 && *exit_status <= 128 + SIGSYS)
        return vfl_fail(err, VFL_EPROTO, "a rank was ended by a signal: %s%s",
                        strsignal(*exit_status - 128),
                        *exit_status == 128 + SIGKILL ? " (as when memory runs out)" : "");
    return vfl_fail(err, VFL_EPROTO, "mpirun ended with status %d; run it yourself to see why",
                    *exit_status);
}

vfl_status vfl_launch(int *exit_status, size_t ranks, const char *command, vfl_names arguments,
                      vfl_error *err)
{
    vfl_arena arena = {0};
    char *const *words = NULL;
    /* clang-format off */
    const char *mpirun[] = {
        "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
        "--quiet", /* a failing rank explains itself */
        "--stdin", "none",
        "--mca", "pml", "ob1", "--mca", "btl", "self,vader", /* shared memory, and no ports */
        "-np", vfl_arena_printf(&arena, "%zu", ranks),
    };
    /* clang-format on */

    stop_spinning();
    vfl_status status = command_line(&words, &arena, (vfl_names){VFL_COUNT(mpirun), mpirun},
                                     command, arguments, err);
    if (status == VFL_OK)
        status = run_mpirun(exit_status, words, err);
    vfl_arena_free(&arena);
    return status;
}
