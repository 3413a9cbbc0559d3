/* The commands that are Python programs. They lie in the folder "tools", beside the program. */
#include "fl/cli/commands.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int run_script(const char *script, vfl_names arguments)
{
    char program[PATH_MAX] = "", folder[PATH_MAX] = "", path[2 * PATH_MAX];
    const char **argv = calloc(arguments.count + 6, sizeof *argv);
    vfl_error err;

    if (argv != NULL && realpath("/proc/self/exe", program) != NULL) {
        snprintf(path, sizeof path, "%s/tools/%s", dirname(memcpy(folder, program, sizeof folder)),
                 script);
        memcpy((void *)argv, (const char *[]){"python3", "-B", path, "--program", program},
               5 * sizeof *argv);
        memcpy((void *)(argv + 5), (const void *)arguments.items, arguments.count * sizeof *argv);
        execvp(*argv, (char *const *)argv);
    }
    const vfl_status status =
        vfl_fail(&err, VFL_EIO, "this command needs python3: %s", strerror(errno));
    free((void *)argv);
    return vfl_exit_status(status, "vfl", &err);
}

int vfl_command_experiment(vfl_names arguments)
{
    return run_script("experiment/experiment.py", arguments);
}

int vfl_command_benchmark(vfl_names arguments)
{
    return run_script("benchmark/benchmark.py", arguments);
}
