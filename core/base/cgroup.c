/* The files are described in the kernel's admin-guide/cgroup-v2 and cgroup-v1. */
#include "core/base/cgroup.h"

#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A file's first or second word, as a positive number. NAN, which fmin passes over, stands for a
 * missing file and for the ways of saying that there is no limit: "max" and -1. */
static double number_in(const char *folder, const char *name, size_t word)
{
    char path[2 * PATH_MAX], words[2][32] = {"", ""};

    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return NAN;
    const int count = fscanf(file, "%31s %31s", words[0], words[1]);
    fclose(file);
    const double number = count > 0 ? strtod(words[word], NULL) : 0;
    return number > 0 ? number : NAN;
}

static void read_version_2(vfl_cgroup_limits *limits, const char *folder)
{
    limits->cpus =
        fmin(limits->cpus, number_in(folder, "cpu.max", 0) / number_in(folder, "cpu.max", 1));
    limits->memory_bytes = fmin(limits->memory_bytes, number_in(folder, "memory.max", 0));
    /* Above this one a process is not killed, but slowed almost to a halt. */
    limits->memory_bytes = fmin(limits->memory_bytes, number_in(folder, "memory.high", 0));
}

static void read_version_1(vfl_cgroup_limits *limits, const char *folder)
{
    limits->cpus = fmin(limits->cpus, number_in(folder, "cpu.cfs_quota_us", 0) /
                                          number_in(folder, "cpu.cfs_period_us", 0));
    limits->memory_bytes =
        fmin(limits->memory_bytes, number_in(folder, "memory.limit_in_bytes", 0));
}

/* Read the group's folder and each one above it. A container may have its own group mounted at the
 * top, and then only that last folder exists. */
static void read_hierarchy(vfl_cgroup_limits *limits, const char *root, const char *controllers,
                           char *group)
{
    const bool version_2 = *controllers == '\0';
    char folder[PATH_MAX];

    for (;;) {
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controllers, group);
        (version_2 ? read_version_2 : read_version_1)(limits, folder);
        char *slash = strrchr(group, '/');
        if (slash == NULL)
            return;
        *slash = '\0';
    }
}

vfl_cgroup_limits vfl_cgroup_read(const char *root)
{
    vfl_cgroup_limits limits = {.cpus = INFINITY, .memory_bytes = INFINITY};
    char line[PATH_MAX];

    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(line, "re");
    if (groups == NULL)
        return limits;
    /* A line is NUMBER:CONTROLLERS:GROUP, as in "3:cpu,cpuacct:/slurm/job_7" or "0::/pod". */
    while (fgets(line, sizeof line, groups) != NULL) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        /* Controllers that share a hierarchy each have a link to it, under their own name. */
        if (group != NULL)
            read_hierarchy(&limits, root, strsep(&controllers, ","), group);
    }
    fclose(groups);
    return limits;
}
