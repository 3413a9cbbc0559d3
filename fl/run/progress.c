#include "fl/run/progress.h"

#include "core/base/basics.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* mpirun hands its ranks a pipe and copies it out, so it is mpirun's own stream that counts. */
static bool on_terminal(void)
{
    char path[64];
    char target[16] = {0};

    snprintf(path, sizeof path, "/proc/%ld/fd/%d", (long)getppid(), STDERR_FILENO);
    return readlink(path, target, sizeof target - 1) > 0 &&
           (strncmp(target, "/dev/pts/", 9) == 0 || strncmp(target, "/dev/tty", 8) == 0);
}

void vfl_progress_start(vfl_progress *progress)
{
    *progress = (vfl_progress){.terminal = on_terminal(), .last = vfl_now()};
}

static int compare_seconds(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double vfl_progress_median(const vfl_progress *progress)
{
    const size_t count = vfl_min(progress->passes, VFL_TIMED_PASSES);
    double sorted[VFL_TIMED_PASSES];

    if (count == 0)
        return NAN;
    memcpy(sorted, progress->seconds, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_seconds);
    return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

void vfl_progress_pass(vfl_progress *progress, size_t pass, double loss, double passes_left)
{
    const double now = vfl_now();
    const double seconds = now - progress->last;
    char left[48] = "";

    progress->seconds[progress->passes++ % VFL_TIMED_PASSES] = seconds;
    progress->last = now;

    const double to_go = ceil(passes_left * vfl_progress_median(progress));
    if (passes_left > 0 && to_go < 120)
        snprintf(left, sizeof left, ", about %.0f s left", to_go);
    else if (passes_left > 0)
        snprintf(left, sizeof left, ", about %.0f min left", round(to_go / 60));
    fprintf(stderr, "%sguest: pass %zu, loss %.7g, %.2f s%s%s",
            progress->terminal ? "\r\033[K" : "", pass, loss, seconds, left,
            progress->terminal && passes_left > 0 ? "" : "\n");
}
