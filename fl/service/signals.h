/* The signals that a long-running command blocks in all its threads, and waits for in one. */
#ifndef VFL_SERVICE_SIGNALS_H
#define VFL_SERVICE_SIGNALS_H

#include <signal.h>

/* SIGHUP asks it to read its files again, and the other two to stop. */
static inline sigset_t vfl_service_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

#endif
