#include "fl/cli/process.h"

#include "core/base/basics.h"
#include "core/base/cgroup.h"
#include "core/device/device.h"

#include <gmp.h>
#include <limits.h>
#include <malloc.h>
#include <math.h>
#include <omp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* Defaults for the settings that libraries take from the environment. OpenMP and OpenBLAS read
 * theirs before main, when setenv is too late, so this stands in for the C library's getenv. */
VFL_EXPORT char *getenv(const char *name)
{
    static const char *const defaults[][2] = {
        {"OPENBLAS_NUM_THREADS", "1"},   /* no pool of threads, at 128 MB each */
        {"CUDA_MODULE_LOADING", "LAZY"}, /* only the kernels that run; CUDA 12.2 does so unasked */
    };
    char *value = secure_getenv(name);

    /* Idle OpenMP threads would spin, and starve the other parties on the same cores. */
    if (value == NULL && strcmp(name, "GOMP_SPINCOUNT") == 0)
        return secure_getenv("OMP_WAIT_POLICY") == NULL ? "0" : NULL;
    for (size_t i = 0; value == NULL && i < VFL_COUNT(defaults); i++)
        if (strcmp(name, defaults[i][0]) == 0)
            value = (char *)defaults[i][1];
    return value;
}

static bool ended;
static struct rlimit space = {RLIM_INFINITY, RLIM_INFINITY};

/* OpenMP calls exit when it cannot map a thread's stack, and blames "resources". */
static void explain_exit(void)
{
    if (!ended)
        fprintf(stderr, "vfl: error: out of memory, it seems: ulimit -v allows %llu MB\n",
                (unsigned long long)space.rlim_cur >> 20);
}

/* GMP cannot go on from a failed allocation, and by itself would abort. */
static void *allocate_for_gmp(size_t bytes)
{
    void *block = malloc(bytes);

    if (block == NULL) {
        fputs("vfl: error: out of memory\n", stderr);
        _exit(1);
    }
    return block;
}

/* OpenMP has read the variable before main, and omp_set_num_threads would reach this thread alone,
 * not those that the program starts later. */
void vfl_process_fit_cpu_quota(char **argv)
{
    const double cpus = ceil(vfl_cgroup_read("").cpus);
    char program[PATH_MAX], threads[16];

    if (getenv("OMP_NUM_THREADS") != NULL || cpus >= omp_get_max_threads())
        return;
    snprintf(threads, sizeof threads, "%d", (int)cpus);
    if (realpath("/proc/self/exe", program) != NULL && setenv("OMP_NUM_THREADS", threads, 1) == 0)
        execv(program, argv);
}

void vfl_process_start(void)
{
    const struct rlimit none = {0, 0};

    /* The limit alone does not stop a dump that goes to a program, such as systemd-coredump. */
    setrlimit(RLIMIT_CORE, &none);
    prctl(PR_SET_DUMPABLE, 0);
    signal(SIGXFSZ, SIG_IGN); /* so the write fails with EFBIG, as on a full disk */
    mp_set_memory_functions(allocate_for_gmp, NULL, NULL);
    if (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY) {
        mallopt(M_ARENA_MAX, 1); /* each further heap would claim 64 MB of the limit */
        atexit(explain_exit);
    }
}

int vfl_process_end(int status)
{
    ended = true;
    if (status == 0 && (fflush(stdout) != 0 || ferror(stdout))) {
        fputs("vfl: error: cannot write all of the standard output\n", stderr);
        status = 1;
    }
    if (vfl_device_started()) {
        /* Taking CUDA down piece by piece is slow, and another thread may still be starting it. */
        fflush(NULL);
        _exit(status);
    }
    return status;
}
