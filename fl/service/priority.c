#include "fl/service/priority.h"

#include <sched.h>
#include <sys/resource.h>

#define NICENESS 10 /* more than the thread has */

/* On Linux, both calls act on the calling thread alone. */
void vfl_lower_priority(void)
{
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
}
