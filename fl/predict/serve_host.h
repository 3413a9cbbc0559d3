/* `vfl serve --party HOST`: look-ups for the guest that a job names, with any of the runs in the
 * job's output folder, for any number of its replicas. */
#ifndef VFL_PREDICT_SERVE_HOST_H
#define VFL_PREDICT_SERVE_HOST_H

#include "fl/job/job.h"

/* It ends the process itself, even if it cannot start. SIGHUP reads the keys and certificates
 * again, and prepares the latest model ahead of its first use. SIGTERM or SIGINT ends the process
 * with status 0. */
int vfl_serve_host(vfl_job *job);

#endif
