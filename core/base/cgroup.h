/* What Linux's control groups allow this process. Containers, systemd and Slurm set their limits
 * there, while the C library goes on reporting the whole machine. */
#ifndef VFL_BASE_CGROUP_H
#define VFL_BASE_CGROUP_H

/* Each is INFINITY where there is no limit. */
typedef struct {
    double cpus; /* processor time, as a number of processors that are always busy */
    double memory_bytes;
} vfl_cgroup_limits;

/* The tightest limits of the process's groups and their ancestors, under version 1 or 2. `root` is
 * put before /proc and /sys, and is "" outside tests. It may be called at any time. */
vfl_cgroup_limits vfl_cgroup_read(const char *root);

#endif
