/* Carrying bytes both ways between a caller's TLS session and a worker. */
#ifndef VFL_STANDING_RELAY_H
#define VFL_STANDING_RELAY_H

#include "fl/net/line.h"

/* It returns once either has closed, and what that one sent has been passed on; or once `may_stay`,
 * which it asks at least every second, gives false. It closes neither. */
void vfl_relay(vfl_line caller, vfl_line worker, bool (*may_stay)(void *context), void *context);

#endif
