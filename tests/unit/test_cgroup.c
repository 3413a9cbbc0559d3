/* Reading control groups' limits, from copies of the files that the kernel shows. */
#include "core/base/cgroup.h"
#include "tests/support/harness.h"

#include <ftw.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

typedef struct {
    const char *groups;      /* /proc/self/cgroup */
    const char *files[6][2]; /* each a path under /sys/fs/cgroup, and its text */
    vfl_cgroup_limits expected;
} machine;

static const machine machines[] = {
    /* No limits. */
    {"0::/\n", {{"cpu.max", "max 100000\n"}, {"memory.max", "max\n"}}, {INFINITY, INFINITY}},
    {"nonsense", {{"cpu.max", ""}}, {INFINITY, INFINITY}},
    /* A pod. */
    {"0::/\n", {{"cpu.max", "200000 100000\n"}, {"memory.max", "4096\n"}}, {2, 4096}},
    /* A service of systemd, whose slice is tighter in one way. */
    {"0::/system.slice/vfl.service\n",
     {{"system.slice/cpu.max", "50000 100000\n"},
      {"system.slice/memory.max", "9000\n"},
      {"system.slice/vfl.service/cpu.max", "max 100000\n"},
      {"system.slice/vfl.service/memory.high", "5000\n"},
      {"system.slice/other.service/memory.max", "1\n"}},
     {0.5, 5000}},
    /* Slurm under version 1, which limits the job and not its step. */
    {"4:memory:/slurm/job_7/step_0\n2:cpu,cpuacct:/\n0::/\n",
     {{"memory/slurm/job_7/memory.limit_in_bytes", "8192\n"},
      {"memory/slurm/job_7/step_0/memory.limit_in_bytes", "9223372036854771712\n"},
      {"cpu/cpu.cfs_quota_us", "-1\n"},
      {"cpu/cpu.cfs_period_us", "100000\n"}},
     {INFINITY, 8192}},
    /* Docker under version 1, which mounts the container's own group at the top. */
    {"4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f\n",
     {{"memory/memory.limit_in_bytes", "2048\n"},
      {"cpu/cpu.cfs_quota_us", "150000\n"},
      {"cpu/cpu.cfs_period_us", "100000\n"}},
     {1.5, 2048}},
};

static void write_file(const char *root, const char *folder, const char *name, const char *text)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s/%s", root, folder, name);
    for (char *slash = strchr(path + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    fputs(text, file);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about;
    (void)kind;
    (void)place;
    return remove(path);
}

START_TEST(the_tightest_limit_above_the_process_holds)
{
    const machine *given = &machines[_i];
    char root[] = "/tmp/vfl-cgroup-XXXXXX";

    ck_assert_ptr_nonnull(mkdtemp(root));
    write_file(root, "proc/self", "cgroup", given->groups);
    for (size_t i = 0; given->files[i][0] != NULL; i++)
        write_file(root, "sys/fs/cgroup", given->files[i][0], given->files[i][1]);
    const vfl_cgroup_limits limits = vfl_cgroup_read(root);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    ck_assert_double_eq(limits.cpus, given->expected.cpus);
    ck_assert_double_eq(limits.memory_bytes, given->expected.memory_bytes);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_tightest_limit_above_the_process_holds, 0, VFL_COUNT(machines));
}
